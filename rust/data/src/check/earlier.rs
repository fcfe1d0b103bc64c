//! The counts that have been released, which a new output's counts can be subtracted from.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::PathBuf;

use heartwood_project::private::{ensure_folder, read_versioned};
use heartwood_project::{Project, write_private};
use heartwood_protocol::checks::{Checked, Concern, ConcernKind, Rule};
use heartwood_protocol::data::RELEASED_FOLDER;
use heartwood_protocol::{Digest, Result, wire};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::cell::Cell;
use super::meaning::{Meaning, Word, is_any, is_total, without_size};
use super::report::{self, MAX_LISTED};
use super::roles::Role;
use super::rules::{Examination, Relation, Sum};
use super::table::Place;
use super::{Checker, Context};
use crate::{identifiers, names};

const MAX_FACTS: usize = 20_000;
/// The key of a sum that a copy does not show, and that would give one of its small counts back.
const TELLING: u64 = 0;
const MAX_LEVELS: usize = 10;

/// A count, known by the words of its row and its column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fact {
    key: u64,
    /// `None` if it is hidden.
    count: Option<u64>,
    /// How a finding names it.
    name: String,
    is_total: bool,
}

#[derive(Serialize, Deserialize)]
struct Release {
    version: u32,
    path: String,
    facts: Vec<Fact>,
}

#[derive(Default)]
pub(crate) struct Earlier(Vec<(Digest, Release)>);

pub(super) fn gather(examined: &Examination, facts: &mut Vec<Fact>) {
    let (reading, table) = (&examined.reading, examined.reading.table);
    // How many were tested differs from variant to variant, and says nothing of who they are.
    if examined.is_row_level || reading.columns.contains(&Meaning::Position) {
        return;
    }
    let topic = |text: &str| {
        let is_plain = |word: &String| {
            is_any(word, &[Word::Size, Word::People, Word::Total, Word::Filler]) && word != "no"
        };
        Vec::from_iter(
            names::words(without_size(text).0).into_iter().filter(|word| !is_plain(word)),
        )
        .join(" ")
    };
    let key = |row: &str, column: &str| {
        // A table may have been turned on its side.
        let mut both = [row, column];
        both.sort_unstable();
        identifiers::hash(both.join("\t").as_bytes())
    };
    for column in reading.columns_with(Role::Count) {
        let heading = topic(&reading.headings[column]);
        let name = report::within(
            &table.place,
            &format!("the size of “{:.60}”", reading.headings[column]),
        );
        facts.extend(reading.size_in_heading(column).map(|size| Fact {
            key: key("", &heading),
            count: Some(size),
            name,
            is_total: true,
        }));
        for place @ (row, _) in reading.down(column).take(MAX_FACTS.saturating_sub(facts.len())) {
            let label = reading.row_name(row);
            let is_general = label.chars().count() <= 1
                || ["yes", "no", "true", "false", "other", "unknown", "missing"]
                    .contains(&&*label.to_lowercase());
            let stub = reading
                .naming()
                .last()
                .filter(|_| is_general)
                .map_or("", |it| &reading.headings[it]);
            let is_everyone = is_total(&label) || reading.rows[row] == Meaning::Size;
            let label = if is_everyone { String::new() } else { topic(&format!("{stub} {label}")) };
            let is_hidden = matches!(reading.cell(place), Cell::Hidden { .. });
            if reading.role(place) == Role::Count
                && (is_hidden || reading.count(place).is_some())
                && (is_everyone || !label.is_empty() || table.height() == 1)
            {
                facts.push(Fact {
                    key: key(&label, &heading),
                    count: reading.count(place),
                    name: report::name(reading, place),
                    is_total: is_everyone || !table.statements.is_empty() || table.height() == 1,
                });
            }
        }
    }
}

/// For each variable with one small count, where nothing covers that: its total, and that less one level.
pub(super) fn telling_sums(examined: &Examination) -> Vec<Fact> {
    let (reading, mut facts) = (&examined.reading, Vec::new());
    let is_small = |count: &u64| *count > 0 && examined.rule.small().contains(count);
    let is_covered = |run: &[Place]| {
        let covers = |sum: &&Sum| sum.relation != Relation::Subset && sum.parts.len() > 1;
        examined.sums.iter().filter(covers).any(|sum| {
            sum.parts
                .iter()
                .any(|it| run.contains(it) && reading.count(*it).is_some_and(|it| is_small(&it)))
        })
    };
    for run in reading.columns_with(Role::Count).into_iter().flat_map(|it| examined.runs(it)) {
        let counts = Vec::from_iter(run.iter().filter_map(|it| reading.count(*it)));
        let Some(at) = counts
            .iter()
            .position(is_small)
            .filter(|_| counts.len() == run.len() && run.len() > 1 && !is_covered(&run))
        else {
            continue;
        };
        let (all, name) = (counts.iter().sum::<u64>(), report::name(reading, run[at]));
        let less = counts.iter().filter(|it| !is_small(it)).take(MAX_LEVELS).map(|it| all - it);
        let sums = less.chain([all]).filter(|it| !is_small(it));
        facts.extend(sums.map(|sum| Fact {
            key: TELLING,
            count: Some(sum),
            name: name.clone(),
            is_total: false,
        }));
    }
    facts
}

impl Earlier {
    /// The counts that are of everyone, or of all of a group.
    pub(super) fn totals(&self) -> impl Iterator<Item = u64> {
        let facts = self.0.iter().flat_map(|(_, release)| &release.facts);
        facts.filter(|fact| fact.is_total).filter_map(|fact| fact.count)
    }

    pub(super) fn of(project: &Project, rule: Rule) -> Result<Self> {
        let mut earlier = Self::default();
        let mut missing = Vec::new();
        for sha256 in project.register()?.releases.into_iter().flatten() {
            match read_versioned(&file(project, &sha256))? {
                Some(release) => earlier.0.push((sha256, release)),
                None => missing.push(sha256),
            }
        }
        // Those of format version 1 were not noted, so they are read from where they were put.
        let files = WalkDir::new(project.root().join(RELEASED_FOLDER))
            .follow_root_links(false)
            .into_iter()
            .flatten();
        for entry in files.filter(|entry| entry.file_type().is_file()).take(if missing.is_empty() {
            0
        } else {
            usize::MAX
        }) {
            let Some(sha256) =
                crate::digest::digest(entry.path()).filter(|it| missing.contains(it))
            else {
                continue;
            };
            let (Ok(mut content), Ok(path)) =
                (File::open(entry.path()), entry.path().strip_prefix(project.root()))
            else {
                continue;
            };
            let path = path.to_string_lossy();
            let facts =
                Checker::new(None, rule)?.examine(&path, &mut content, Context::default())?.facts;
            Self::note(project, &sha256, &path, &facts)?;
            earlier.add(&sha256, &path, &facts);
        }
        Ok(earlier)
    }

    /// Call it before the output reaches the project.
    pub(crate) fn note(
        project: &Project,
        sha256: &Digest,
        path: &str,
        facts: &[Fact],
    ) -> Result<()> {
        let file = file(project, sha256);
        file.parent().map(ensure_folder).transpose()?;
        write_private(
            &file,
            &wire::line(&Release { version: 1, path: path.to_owned(), facts: facts.to_vec() }),
        )
    }

    pub(crate) fn add(&mut self, sha256: &Digest, path: &str, facts: &[Fact]) {
        self.0.push((
            sha256.clone(),
            Release { version: 1, path: path.to_owned(), facts: facts.to_vec() },
        ));
    }

    /// Adds what follows from an output beside them. `own` is its digest, if it may be one of them.
    pub(crate) fn compare(
        &self,
        own: Option<&Digest>,
        facts: &[Fact],
        rule: Rule,
        checked: &mut Checked,
    ) {
        // Rounded counts differ by a multiple that says little.
        let others =
            self.0.iter().filter(|(sha256, _)| Some(sha256) != own && rule.rounding().is_none());
        for (_, Release { path, facts: theirs, .. }) in others {
            let mut by_key = HashMap::<_, Vec<_>>::new();
            theirs.iter().for_each(|fact| by_key.entry(fact.key).or_default().push(fact.count));
            let then = |fact: &Fact| by_key.get(&fact.key).map_or(&[][..], Vec::as_slice);
            let is_same_table = facts.iter().any(|fact| {
                fact.key != TELLING && fact.count.is_some() && then(fact).contains(&fact.count)
            });
            let shown = HashSet::<_>::from_iter(
                theirs.iter().filter(|it| it.key != TELLING).map(|it| it.count),
            );
            let sums = Vec::from_iter(theirs.iter().filter(|it| it.key == TELLING));
            for fact in facts {
                let telling = match fact.key {
                    TELLING => shown
                        .contains(&fact.count)
                        .then(|| format!("is hidden, but follows from a count in {path}")),
                    _ => sums
                        .iter()
                        .find(|it| it.count == fact.count)
                        .map(|it| format!("gives back {}, which {path} hides", it.name)),
                };
                let is_new = fact.key != TELLING && !then(fact).contains(&fact.count);
                let differing = then(fact).iter().filter(|_| is_new).find_map(|then| {
                    match (fact.count, *then) {
                        (Some(now), Some(then)) if rule.small().contains(&now.abs_diff(then)) => {
                            Some(format!(
                                "differs by {} from the same count in {path}",
                                now.abs_diff(then)
                            ))
                        }
                        (Some(_), None) if is_same_table => {
                            Some(format!("is hidden in {path}, where it may cover a small count"))
                        }
                        (None, Some(_)) if is_same_table => {
                            Some(format!("is hidden here, but {path} shows it"))
                        }
                        _ => None,
                    }
                });
                let concern = telling.or(differing).map(|what| Concern {
                    kind: ConcernKind::Difference,
                    message: format!("{} {what}", fact.name),
                    row: None,
                    column: None,
                });
                checked
                    .findings
                    .extend(concern.filter(|_| checked.findings.len() < 2 * MAX_LISTED));
            }
        }
        if facts.len() >= MAX_FACTS && !self.0.is_empty() {
            checked.unexamined.push(
                "only its first 20,000 counts were compared with earlier releases".to_owned(),
            );
        }
        checked.verdict = report::verdict(checked);
    }
}

fn file(project: &Project, sha256: &Digest) -> PathBuf {
    project.data_folder().join("released").join(sha256.hex()).with_extension("json")
}
