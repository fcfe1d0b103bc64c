//! Counts that follow one group from step to step, whose differences are counts too.

use super::sums::MOST_STATED;
use super::{Examination, Relation, Total, Variables};
use crate::check::meaning::{Meaning, Word, mentions};
use crate::check::roles::{Reading, Role};
use crate::check::table::Place;
use crate::names;

/// Of which the conditions for being in a study are made.
const CRITERIA: &str =
    "with without no has have had known recorded available complete valid least age aged adults";
/// These name a variable, or the steps of a selection.
const AMBIGUOUS: &str = "stage phase status description label level reason";

fn names_steps(reading: &Reading) -> bool {
    reading.naming().any(|column| mentions(&reading.headings[column], Word::Step))
}

impl Examination<'_> {
    /// Says whether the column follows one group from step to step.
    pub(super) fn steps(
        &mut self,
        column: usize,
        columns: &[usize],
        variables: &Variables,
    ) -> bool {
        let (reading, table) = (&self.reading, self.reading.table);
        let is_removal = |row: usize| {
            let name = reading.row_name(row);
            mentions(&name, Word::Removal) && !names::mentions(&name, "after remaining")
        };
        let is_entry = |row: usize| table.statements.get(row).is_none_or(|it| it.is_entry);
        let all = reading.down(column).filter(|it| {
            reading.role(*it) == Role::Count && !reading.cell(*it).is_empty() && is_entry(it.0)
        });
        let mut all = Vec::from_iter(all);
        // A spreadsheet adds up even what makes no sense to add.
        let above = all.iter().rev().skip(1).map(|it| reading.count(*it)).sum::<Option<u64>>();
        all.pop_if(|last| {
            self.is_total_row(last.0) && reading.count(*last) == above && names_steps(reading)
        });
        let counts =
            |places: &[Place]| Vec::from_iter(places.iter().filter_map(|it| reading.count(*it)));
        let falls = |places: &[Place]| counts(places).is_sorted_by(|a, b| a >= b);
        let mut chain = all.clone();
        chain.retain(|place| falls(&all) || !is_removal(place.0));
        let beside = |a: Place, b: Place| {
            let explains = |other: &usize, row: fn(&[Place]) -> usize| {
                let fits = |it: &[Place]| {
                    Some(
                        reading.count(it[0])?.abs_diff(reading.count(it[1])?)
                            == reading.count((row(it), *other))?,
                    )
                };
                *other != column
                    && chain.len() > 2
                    && chain.windows(2).filter_map(fits).all(|fits| fits)
                    && chain.windows(2).any(|it| fits(it).is_some())
            };
            let later =
                columns.iter().find(|it| explains(it, |pair| pair[1].0)).map(|it| (b.0, *it));
            later.or_else(|| {
                columns.iter().find(|it| explains(it, |pair| pair[0].0)).map(|it| (a.0, *it))
            })
        };
        let meaning = reading.columns[column];
        let is_steady = falls(&chain) || counts(&chain).is_sorted();
        let beside = if is_steady && chain.len() > 1 && chain.len() <= MOST_STATED {
            beside(chain[0], chain[1]).map(|it| (it.1, it.0 == chain[1].0))
        } else {
            None
        };
        let is_declared =
            matches!(meaning, Meaning::AtRisk | Meaning::Cumulative) || beside.is_some();
        let values = counts(&chain);
        let rest: u64 = values.iter().skip(1).sum();
        let is_split = !names_steps(reading)
            && chain.first().is_some_and(|first| self.is_total_row(first.0))
            && values.first() >= Some(&rest);
        if chain.len() < 2
            || !is_declared
                && (!falls(&chain)
                    || is_split
                    || meaning == Meaning::Count
                        && mentions(&reading.headings[column], Word::Removal))
        {
            return false;
        }
        let stubs = || reading.naming().map(|it| &reading.headings[it]);
        let names = Vec::from_iter(chain.iter().map(|place| reading.row_name(place.0)));
        let texts = || {
            names.iter().chain(stubs()).chain([&reading.headings[column]]).chain([&table.caption])
        };
        let is_criterion = |name: &&String| name.contains(' ') && names::mentions(name, CRITERIA);
        let is_chain = is_declared
            || names.len() > 2
                && names[1..].iter().filter(is_criterion).count() * 2 > names.len() - 1
            || texts().any(|text| mentions(text, Word::Step))
            || names.first().is_some_and(|first| mentions(first, Word::Total))
                && self.sections.len() == 1
                && self.sections[0].is_variable
                && names.iter().any(|it| it.contains(' '));
        if !is_chain {
            let is_level = |name: &String| {
                (1..=2).contains(&name.chars().count())
                    || mentions(name, Word::Level) && names::words(name).len() <= 2
                    || name.starts_with(|c: char| c.is_ascii_digit())
            };
            // Levels have short names, and steps are phrases.
            let is_phrased =
                names.iter().filter(|it| names::words(it).len() > 2).count() * 2 >= names.len();
            let is_partition = names.iter().any(is_level) && !is_phrased
                || names.iter().all(|it| variables.has(it))
                || !self.total_rows.is_empty()
                || stubs().any(|it| {
                    (variables.has(it) || names::is_attribute(it))
                        && !(names::mentions(it, AMBIGUOUS)
                            && names.iter().any(|it| it.contains(' ')))
                })
                || reading.headings[column] == "count"
                || table.statements.len() == 2;
            let is_close = |pair: &&[Place]| {
                counts(pair).len() == 2
                    && counts(pair)[0] > counts(pair)[1]
                    && self.is_small((counts(pair)[0] - counts(pair)[1]) as f64)
                    && !self.is_small(counts(pair)[1] as f64)
            };
            if let Some(pair) =
                chain.windows(2).find(is_close).filter(|_| !is_partition && columns[0] == column)
            {
                self.doubt(pair[1], "is a little less than the count above it: if these are steps, the difference is a small count");
            }
            return false;
        }
        let rises = meaning == Meaning::Cumulative || !falls(&chain) && meaning != Meaning::AtRisk;
        // A running total starts as its first part.
        if let Some((other, true)) = beside.filter(|_| rises) {
            self.add(vec![(chain[0].0, other)], Total::Cell(chain[0]), Relation::Partition);
        }
        for pair in chain.windows(2) {
            let (whole, part) = if rises { (pair[1], pair[0]) } else { (pair[0], pair[1]) };
            let between = all.iter().copied().filter(|it| it.0 > pair[0].0 && it.0 < pair[1].0);
            let beside = beside.map(|(other, is_later)| (pair[usize::from(is_later)].0, other));
            let parts = Vec::from_iter(between.chain(beside).chain([part]));
            let is_explained =
                parts.len() > 1 && self.add(parts, Total::Cell(whole), Relation::Partition);
            if !is_explained {
                self.add(vec![part], Total::Cell(whole), Relation::Step);
            }
        }
        true
    }

    /// Under a survival curve, time runs along the rows.
    pub(super) fn at_risk_across(&mut self, columns: &[usize]) {
        let reading = &self.reading;
        let is_at_risk = |text: &str| text.lines().any(|it| Meaning::of(it) == Meaning::AtRisk);
        let is_time = |column: &usize| reading.headings[*column].contains(char::is_numeric);
        if !columns.iter().all(is_time) {
            return;
        }
        let is_all = reading.table.topic == Meaning::AtRisk
            || is_at_risk(&reading.table.caption)
            || reading.headings.first().is_some_and(|it| is_at_risk(it));
        let starts_at_zero = columns.len() > 2 && reading.headings[columns[0]] == "0";
        for row in reading.table.rows() {
            let counts =
                Vec::from_iter(columns.iter().filter_map(|it| self.reading.count((row, *it))));
            let is_close = |it: &[u64]| it[0] > it[1] && self.is_small((it[0] - it[1]) as f64);
            if is_all || self.reading.rows[row] == Meaning::AtRisk {
                for pair in columns.windows(2) {
                    self.add(vec![(row, pair[1])], Total::Cell((row, pair[0])), Relation::Step);
                }
            } else if starts_at_zero
                && counts.is_sorted_by(|a, b| a >= b)
                && let Some(at) = counts.windows(2).position(is_close)
            {
                self.doubt((row, columns[at + 1]), "is a little less than the count before it: if these are numbers at risk, the difference is a small count");
            }
        }
    }
}
