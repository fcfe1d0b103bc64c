//! Checks on an output before it is shared. They advise a person, and decide nothing.

mod cell;
mod counts;
mod derive;
mod grid;
mod mentions;
mod parts;
mod prose;
mod solve;
mod suppress;

use std::path::PathBuf;

use heartwood_project::Project;
use heartwood_project::private::storage;
use heartwood_protocol::Result;
use heartwood_protocol::data::{Checked, Concern, ConcernKind, Rule};

use self::counts::Counts;
use self::grid::Grid;
use self::mentions::Mentions;
use self::parts::{Content, Part};
pub use self::suppress::suppression_main;
use crate::sources::store;
use crate::{identifiers, names};

pub const MAX_CHECKED_BYTES: u64 = 64 << 20;
const MAX_FINDINGS: usize = 200;
/// With this many rows and nothing counted or estimated, a table is probably not a summary.
const LONG_TABLE: usize = 100;

pub struct Checker {
    rule: Rule,
    /// Each dataset's name, and its index of identifiers.
    indexes: Vec<(String, PathBuf)>,
    headings: Vec<Vec<String>>,
    /// What is not known of the datasets' identifiers.
    gaps: Vec<String>,
}

impl Checker {
    pub fn new(project: Option<&Project>, rule: Rule) -> Result<Self> {
        let mut checker =
            Self { rule, indexes: Vec::new(), headings: Vec::new(), gaps: Vec::new() };
        let Some(project) = project else { return Ok(checker) };
        for dataset in project.register()?.datasets {
            let (name, index) =
                (dataset.name, store::folder(project, &dataset.id).join(identifiers::FILE));
            match (index.exists(), dataset.unindexed) {
                (false, _) => checker.gaps.push(format!(
                    "The identifiers of `{name}` are not known: add the data \
                     again."
                )),
                (true, 0) => {}
                (true, count) => checker.gaps.push(format!(
                    "The identifiers in {count} of the files of `{name}` are not \
                     known, and were not looked for."
                )),
            }
            checker.indexes.extend(index.exists().then_some((name, index)));
            checker.headings.extend(dataset.tables);
        }
        Ok(checker)
    }

    pub fn knows_identifiers(&self) -> bool {
        !self.indexes.is_empty()
    }

    /// Also returns a suppressed copy, if the file is one table and that would clear every finding.
    pub fn check(&self, name: &str, bytes: &[u8]) -> Result<(Checked, Option<Vec<u8>>)> {
        let content = Content::read(name, bytes);
        let checked = self.examine(name, &content)?;
        let copy = match (&content.parts[..], content.separator) {
            ([(_, Part::Table(grid))], Some(separator)) if !checked.findings.is_empty() => {
                suppress::copy(grid, self.rule).and_then(|copy| copy.write(separator))
            }
            _ => None,
        };
        let recheck = |copy: &Vec<u8>| self.examine(name, &Content::read(name, copy));
        let is_clear =
            copy.as_ref().map(recheck).transpose()?.is_some_and(|left| left.findings.is_empty());
        Ok((checked, copy.filter(|_| is_clear)))
    }

    fn examine(&self, name: &str, content: &Content) -> Result<Checked> {
        let (mut findings, mut mentions) = (Vec::new(), Mentions::default());
        findings
            .extend(content.unread.iter().map(|why| concern(ConcernKind::Unchecked, why.clone())));
        mentions.in_text(name.rsplit('/').next().unwrap_or(name), "its name");
        for (place, part) in &content.parts {
            let mut found = self.part(part, place, &mut mentions);
            for concern in found.iter_mut().filter(|_| !place.is_empty()) {
                concern.message = format!("{place}: {}", concern.message);
                (concern.row, concern.column) = (None, None);
            }
            findings.extend(found);
        }
        for (dataset, index) in &self.indexes {
            let found = mentions.of(index).map_err(storage("read", index))?;
            let words = found.map(|found| format!("{found} of the dataset `{dataset}`"));
            findings.splice(..0, words.map(|message| concern(ConcernKind::Identifier, message)));
        }
        let mut notes = [&content.notes[..], &self.gaps].concat();
        if findings.len() > MAX_FINDINGS {
            notes.push(format!("Only {MAX_FINDINGS} of {} findings are listed.", findings.len()));
            findings.truncate(MAX_FINDINGS);
        }
        Ok(Checked { findings, notes })
    }

    fn part(&self, part: &Part, place: &str, mentions: &mut Mentions) -> Vec<Concern> {
        match part {
            Part::Code(text) => {
                mentions.in_text(text, place);
                Vec::new()
            }
            Part::Prose(text) => {
                mentions.in_text(text, place);
                prose::check(text, self.rule)
            }
            Part::Table(grid) => {
                let counts = Counts::of(grid);
                let row_level = self.row_level(grid, &counts);
                mentions.in_table(grid, place, |row, column| {
                    row_level.is_none() && counts.at(row, column).is_some()
                });
                match row_level {
                    Some(why) => vec![concern(
                        ConcernKind::RowLevel,
                        format!("this looks like participants' own rows: {why}"),
                    )],
                    None => {
                        let words =
                            grid.titles.iter().chain([&grid.header]).chain(&grid.rows).flatten();
                        let said = words.flat_map(|text| prose::check(text, self.rule));
                        said.chain(counts.check(grid, self.rule)).collect()
                    }
                }
            }
        }
    }

    fn row_level(&self, grid: &Grid, counts: &Counts) -> Option<String> {
        let is_shared = |table: &Vec<String>| {
            let shared =
                grid.header.iter().filter(|name| table.contains(&name.to_lowercase())).count();
            shared >= 3 && shared * 4 >= grid.header.len() * 3
        };
        let is_summary =
            counts.names_a_count || grid.header.iter().any(|name| cell::is_statistic(name));
        let is_telling = |name: &&String| {
            // Results number their own rows too.
            names::is_participant(name)
                && !(is_summary && names::words(name).len() == 1 && *name != "eid")
        };
        match grid.header.iter().find(is_telling) {
            _ if grid.rows.is_empty() => None,
            Some(name) => Some(format!("it has the column “{name}”")),
            None if counts.names_a_count => None,
            None if self.headings.iter().any(is_shared) => {
                Some("it has the columns of a table in the data".to_owned())
            }
            None if grid.rows.len() >= LONG_TABLE && !is_summary => Some(format!(
                "it has {} rows, and no column of counts or estimates",
                grid.rows.len()
            )),
            None => None,
        }
    }
}

fn concern(kind: ConcernKind, message: String) -> Concern {
    Concern { kind, message, row: None, column: None }
}

#[cfg(test)]
mod tests;
