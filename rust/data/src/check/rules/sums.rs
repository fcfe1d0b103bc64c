//! Which counts of a table add up to, or lie within, which others.

use foldhash::HashMap;
use heartwood_protocol::checks::ConcernKind;

use super::{Examination, Variables};
use crate::check::cell::Cell;
use crate::check::meaning::{Meaning, Word, is_total, mentions, without_size};
use crate::check::roles::Role;
use crate::check::table::Place;
use crate::names;

/// Every pair of them may be compared.
const MOST_COLUMNS: usize = 200;
const MOST_TOTAL_ROWS: usize = 500;
const MOST_STATED: usize = 100;

/// The parts and a remainder, which is never negative, add up to the total.
#[derive(Clone, Debug)]
pub(in crate::check) struct Sum {
    pub parts: Vec<Place>,
    pub total: Total,
    pub relation: Relation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::check) enum Total {
    Cell(Place),
    /// By a heading or a title.
    Stated(u64),
    /// By shares. It numbers one of [`Examination::implied`].
    Implied(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::check) enum Relation {
    /// The parts are all there is, or the remainder is a group that is not listed.
    Partition,
    /// The remainder is those without a trait.
    Subset,
    /// The remainder is those who left between two steps.
    Step,
    /// The parts may add up. If they do not, the remainder means nothing.
    Guess,
}

impl Examination<'_> {
    pub(super) fn find_sums(&mut self, variables: &Variables) {
        let columns = self.reading.columns_with(Role::Count);
        if columns.len() > MOST_COLUMNS {
            return self.flag_table(
                None,
                "it has over 200 columns of counts, so their sums were not checked",
            );
        }
        self.across(&columns);
        if self.reading.table.rows_before.is_some() {
            let is_stated = |column: &usize| self.reading.size_in_heading(*column).is_some();
            let is_chained = |column: &usize| {
                matches!(self.reading.columns[*column], Meaning::AtRisk | Meaning::Cumulative)
            };
            if columns.iter().any(|it| is_stated(it) || is_chained(it))
                || !columns.is_empty() && !self.total_rows.is_empty()
            {
                self.flag_table(None, "it is too long for its totals to be checked");
            }
            return;
        } else if self.total_rows.len() > MOST_TOTAL_ROWS {
            return self.flag_table(None, "it has over 500 totals, so they were not checked");
        }
        self.find_unnamed_total(&columns);
        for column in &columns {
            if !self.steps(*column, &columns, variables) {
                self.down(*column);
            }
        }
        self.non_missing(&columns, variables);
        self.between_statements();
    }

    pub(in crate::check) fn total(&self, total: Total) -> Option<f64> {
        match total {
            Total::Cell(place) => self.reading.count(place).map(|count| count as f64),
            Total::Stated(count) => Some(count as f64),
            Total::Implied(at) => Some(self.implied[at].0),
        }
    }

    /// The total less the parts that are shown.
    pub(super) fn remainder(&self, parts: &[Place], total: Total) -> Option<f64> {
        Some(
            self.total(total)?
                - parts.iter().filter_map(|it| self.reading.count(*it)).sum::<u64>() as f64,
        )
    }

    pub(super) fn are_shown(&self, parts: &[Place]) -> bool {
        parts.iter().all(|part| self.reading.count(*part).is_some())
    }

    /// Says whether it can hold.
    pub(super) fn add(&mut self, mut parts: Vec<Place>, total: Total, relation: Relation) -> bool {
        parts.retain(|part| self.reading.role(*part) == Role::Count);
        let is_total =
            !matches!(total, Total::Cell(place) if self.reading.role(place) != Role::Count);
        let slack = self
            .rule
            .rounding()
            .filter(|_| relation == Relation::Partition)
            .map_or(0.0, |to| (to as usize * parts.len()) as f64 / 2.0);
        let holds = is_total
            && !parts.is_empty()
            && self.remainder(&parts, total).is_none_or(|left| left >= -slack);
        self.sums.extend(holds.then_some(Sum { parts, total, relation }));
        holds
    }

    /// In how many rows the parts add up exactly. `None` if they fail to in one.
    fn exact_rows(&self, parts: &[usize], total: usize) -> Option<usize> {
        let count = |row, column: &usize| self.reading.count((row, *column));
        let fits = |row| {
            Some(parts.iter().map(|it| count(row, it)).sum::<Option<u64>>()? == count(row, &total)?)
        };
        self.reading
            .table
            .rows()
            .filter_map(fits)
            .try_fold(0, |rows, fits| fits.then_some(rows + 1))
    }

    fn across(&mut self, columns: &[usize]) {
        let table = self.reading.table;
        for (at, margin) in columns.iter().copied().enumerate().filter(|_| columns.len() > 1) {
            let levels = table.levels(margin);
            let is_named = levels.iter().any(|level| is_total(level));
            let is_size = self.reading.columns[margin] == Meaning::Size;
            // A subtotal is over the columns that agree with it in every other heading.
            let is_kin = |column: &usize| {
                let theirs = table.levels(*column);
                *column != margin
                    && !(is_named
                        && theirs.iter().filter(|it| is_total(it)).count()
                            >= levels.iter().filter(|it| is_total(it)).count())
                    && (!is_named
                        || theirs.len() != levels.len()
                        || levels
                            .iter()
                            .zip(&theirs)
                            .all(|(ours, theirs)| ours == theirs || is_total(ours)))
            };
            let kin = |columns: &[usize]| Vec::from_iter(columns.iter().copied().filter(is_kin));
            let unmissed = Vec::from_iter(
                kin(columns)
                    .into_iter()
                    .filter(|it| !names::mentions(&self.reading.headings[*it], "missing")),
            );
            let mut sets =
                vec![kin(columns), unmissed.clone(), kin(&columns[at..]), kin(&columns[..at])];
            sets.extend(
                [2, 3]
                    .into_iter()
                    .flat_map(|size| {
                        [
                            columns.get(at + 1..at + 1 + size),
                            at.checked_sub(size).map(|from| &columns[from..at]),
                        ]
                    })
                    .flatten()
                    .map(kin),
            );
            let least = if is_named || is_size { 1 } else { 2 };
            let is_exact = |set: &Vec<usize>| {
                set.len() > 1 && self.exact_rows(set, margin).is_some_and(|rows| rows >= least)
            };
            let exact = sets.iter().find(|set| is_exact(set)).cloned();
            let is_nearly = unmissed.len() > 1
                && table.rows().all(|row| {
                    let parts = Vec::from_iter(unmissed.iter().map(|it| (row, *it)));
                    let (left, all) = (
                        self.remainder(&parts, Total::Cell((row, margin))),
                        self.reading.count((row, margin)),
                    );
                    !self.are_shown(&parts)
                        || left.zip(all).is_none_or(|(left, all)| {
                            (-self.limit()..=self.limit().max(all as f64 / 20.0)).contains(&left)
                        })
                });
            let whole =
                exact.or_else(|| ((is_named || is_size) && is_nearly).then(|| unmissed.clone()));
            let within = |column: &usize| {
                !whole.as_ref().is_some_and(|whole| whole.contains(column))
                    && (is_named || self.reading.columns[*column] != Meaning::Size)
                    && table.rows().all(|row| {
                        self.remainder(&[(row, *column)], Total::Cell((row, margin)))
                            .is_none_or(|left| left >= 0.0)
                    })
            };
            let subsets = Vec::from_iter(
                kin(columns).into_iter().filter(|it| (is_named || is_size) && within(it)),
            );
            for row in table.rows() {
                let total = Total::Cell((row, margin));
                if let Some(whole) = &whole {
                    self.add(
                        whole.iter().map(|it| (row, *it)).collect(),
                        total,
                        Relation::Partition,
                    );
                }
                for column in subsets
                    .iter()
                    .filter(|it| self.reading.cell((row, **it)) != Cell::Blank)
                    .copied()
                    .collect::<Vec<_>>()
                {
                    self.add(vec![(row, column)], total, Relation::Subset);
                }
            }
        }
        for row in table.rows().filter(|_| table.rows_before.is_none()) {
            if let (_, Some(size)) = without_size(&self.reading.row_name(row)) {
                self.add(
                    columns.iter().map(|it| (row, *it)).collect(),
                    Total::Stated(size),
                    Relation::Partition,
                );
            }
        }
    }

    /// A first or last row that is the sum of the others is their total, whatever it is called.
    fn find_unnamed_total(&mut self, columns: &[usize]) {
        let ([section], []) = (&self.sections[..], &self.total_rows[..]) else { return };
        let rows = section.rows.clone();
        let (&[first, _, .., last], false) = (&rows[..], columns.is_empty()) else { return };
        for (total, others) in [(last, &rows[..rows.len() - 1]), (first, &rows[1..])] {
            let parts = |column: usize| Vec::from_iter(others.iter().map(|row| (*row, column)));
            let left = |column: usize| self.remainder(&parts(column), Total::Cell((total, column)));
            let (shown, open): (Vec<_>, Vec<_>) =
                columns.iter().copied().partition(|it| self.are_shown(&parts(*it)));
            let is_exact = |column: &usize| left(*column).is_none_or(|left| left == 0.0);
            if shown.iter().any(|it| left(*it).is_some()) && shown.iter().all(is_exact) {
                self.total_rows.push(total);
                return self.sections[0].rows.retain(|row| *row != total);
            }
            for column in open.into_iter().filter(|_| shown.is_empty()) {
                self.add(parts(column), Total::Cell((total, column)), Relation::Guess);
            }
        }
    }

    /// The totals that a column's rows may be parts of, and whether the table itself says so.
    pub(super) fn totals_of(&self, column: usize, row: usize) -> Vec<(Total, bool)> {
        let naming = Vec::from_iter(self.reading.naming());
        let is_over = |total: &&usize| {
            let is_general = |it: &usize| {
                ["", self.reading.label(row, *it)].contains(&self.reading.label(**total, *it))
                    || is_total(self.reading.label(**total, *it))
            };
            self.reading.rows[**total] == Meaning::Size
                && naming.iter().all(|it| {
                    Meaning::of(self.reading.label(**total, *it)) == Meaning::Size || is_general(it)
                })
                || naming.iter().all(is_general)
        };
        let mut rows = Vec::from_iter(
            self.total_rows
                .iter()
                .filter(is_over)
                .filter(|it| self.reading.role((**it, column)) == Role::Count),
        );
        // Its own subtotal comes before a grand one, and of equals the nearest.
        let shared = |total: usize| {
            naming
                .iter()
                .filter(|it| self.reading.label(total, **it) == self.reading.label(row, **it))
                .count()
        };
        let is_below = self.total_rows.last() == Some(&(self.reading.table.height() - 1));
        rows.sort_by_key(|total| {
            (std::cmp::Reverse(shared(**total)), (**total > row) != is_below, total.abs_diff(row))
        });
        let own = rows.first().map(|total| Total::Cell((**total, column)));
        let stated = self.reading.size_in_heading(column).map(Total::Stated);
        let nearby = self.reading.table.sizes.iter().map(|size| (Total::Stated(*size), false));
        own.into_iter().chain(stated).map(|total| (total, true)).chain(nearby).collect()
    }

    fn down(&mut self, column: usize) {
        let places = |rows: &[usize]| Vec::from_iter(rows.iter().map(|row| (*row, column)));
        for at in 0..self.sections.len() {
            let (parts, is_variable) =
                (places(&self.sections[at].rows), self.sections[at].is_variable);
            for (total, is_own) in self.totals_of(column, parts[0].0) {
                let left = self.remainder(&parts, total);
                let is_sole = self.reading.columns_with(Role::Count).len() == 1;
                let is_whole = is_variable
                    && (is_own || is_sole || left == Some(0.0))
                    && parts.len() > 1
                    && self.add(parts.clone(), total, Relation::Partition);
                if !is_whole {
                    self.guess(&parts, total);
                }
                let is_covered = is_whole && (left == Some(0.0) || !self.are_shown(&parts));
                for part in parts.iter().filter(|_| !is_covered && (is_own || is_sole)) {
                    self.add(vec![*part], total, Relation::Subset);
                }
            }
        }
        // Subtotals over an outer label, and the grand total over those or over every row.
        let naming = Vec::from_iter(self.reading.naming());
        if naming.len() < 2 || self.total_rows.is_empty() {
            return;
        }
        let others = |row, over| {
            Vec::from_iter(
                naming
                    .iter()
                    .filter(|it| **it != over)
                    .map(|it| self.reading.label(row, *it).to_owned()),
            )
        };
        let mut by_others = HashMap::<_, Vec<_>>::default();
        for (row, over) in
            self.reading.table.rows().flat_map(|row| naming.iter().map(move |it| (row, *it)))
        {
            if !is_total(self.reading.label(row, over)) {
                by_others.entry((over, others(row, over))).or_default().push(row);
            }
        }
        let every = Vec::from_iter(self.sections.iter().flat_map(|it| it.rows.iter().copied()));
        let mut sums = Vec::new();
        for row in self.total_rows.iter().copied() {
            let overs = naming[..naming.len() - 1]
                .iter()
                .filter(|it| is_total(self.reading.label(row, **it)));
            let subtotalled = overs.filter_map(|over| by_others.get(&(*over, others(row, *over))));
            let is_grand = naming.iter().all(|it| {
                self.reading.label(row, *it).is_empty() || is_total(self.reading.label(row, *it))
            });
            sums.extend(
                subtotalled.chain(is_grand.then_some(&every)).map(|rows| (places(rows), row)),
            );
        }
        for (parts, row) in sums.into_iter().filter(|(parts, _)| parts.len() > 1) {
            self.add(parts, Total::Cell((row, column)), Relation::Partition);
        }
    }

    /// Any run of rows may be one variable's. It matters if it adds up, or has something to hide.
    pub(super) fn guess(&mut self, places: &[Place], total: Total) {
        let Some(all) = self.total(total) else { return };
        for start in 0..places.len().min(MOST_STATED) {
            let mut sum = 0.0;
            let fits = |place: &&Place| {
                sum += self.reading.count(**place).unwrap_or(0) as f64;
                sum <= all
            };
            let run = Vec::from_iter(places[start..].iter().take_while(fits).copied());
            let is_at_stake = |place: &Place| {
                self.reading.count(*place).is_none_or(|it| self.is_small(it as f64))
            };
            let left = self.remainder(&run, total).unwrap_or_default();
            if run.len() > 1 && (left == 0.0 || left <= self.limit() && run.iter().any(is_at_stake))
            {
                self.add(run, total, Relation::Guess);
            }
        }
    }

    /// Says whether the column follows one group from step to step.
    fn steps(&mut self, column: usize, columns: &[usize], variables: &Variables) -> bool {
        let (reading, table) = (&self.reading, self.reading.table);
        let is_removal = |row: usize| {
            let name = reading.row_name(row);
            mentions(&name, Word::Removal) && !names::mentions(&name, "after remaining")
        };
        let is_entry = |row: usize| table.statements.get(row).is_none_or(|it| it.is_entry);
        let all = reading.down(column).filter(|it| {
            reading.role(*it) == Role::Count && !reading.cell(*it).is_empty() && is_entry(it.0)
        });
        let all = Vec::from_iter(all);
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
        let beside = if chain.len() > 1 && chain.len() <= MOST_STATED {
            beside(chain[0], chain[1]).map(|it| (it.1, it.0 == chain[1].0))
        } else {
            None
        };
        let is_declared =
            matches!(meaning, Meaning::AtRisk | Meaning::Cumulative) || beside.is_some();
        let values = counts(&chain);
        let rest: u64 = values.iter().skip(1).sum();
        let is_split = !reading.naming().any(|it| mentions(&reading.headings[it], Word::Step))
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
        let is_chain = is_declared
            || texts().any(|text| mentions(text, Word::Step))
            || names.first().is_some_and(|first| mentions(first, Word::Total))
                && self.sections.len() == 1
                && self.sections[0].is_variable
                && names.iter().any(|it| it.contains(' '));
        if !is_chain {
            let is_level = |name: &String| {
                name.chars().count() <= 2
                    || mentions(name, Word::Level) && names::words(name).len() <= 2
                    || name.starts_with(|c: char| c.is_ascii_digit())
            };
            let is_partition = names.iter().any(is_level)
                || names.iter().all(|it| variables.has(it))
                || !self.total_rows.is_empty()
                || stubs().any(|it| variables.has(it) || names::is_attribute(it))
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

    /// Where each variable has its own count, the greatest is everyone, and the rest miss some.
    fn non_missing(&mut self, columns: &[usize], variables: &Variables) {
        let reading = &self.reading;
        let mut lines = Vec::new();
        for column in columns {
            let is_variable = |place: &Place| variables.has(&reading.row_name(place.0));
            let places = Vec::from_iter(reading.down(*column));
            let is_described =
                places.iter().filter(|it| is_variable(it)).count() * 2 > places.len();
            lines.extend(
                (is_described && !names::mentions(&reading.headings[*column], "missing unique"))
                    .then_some(places),
            );
        }
        for row in reading.table.rows().filter(|row| reading.rows[*row] == Meaning::Size) {
            let is_described = columns.iter().any(|it| reading.columns[*it] == Meaning::Measure);
            lines.extend(is_described.then(|| columns.iter().map(|it| (row, *it)).collect()));
        }
        for line in lines {
            let Some(most) = line.iter().copied().max_by_key(|it| self.reading.count(*it)) else {
                continue;
            };
            for place in line
                .into_iter()
                .filter(|it| self.reading.count(*it) < self.reading.count(most))
                .collect::<Vec<_>>()
            {
                self.add(vec![place], Total::Cell(most), Relation::Step);
            }
        }
    }

    /// In sentences, a count that speaks of everyone holds those that follow it.
    fn between_statements(&mut self) {
        let (reading, statements) = (&self.reading, &self.reading.table.statements);
        let counted =
            Vec::from_iter((0..statements.len()).filter(|row| reading.count((*row, 1)).is_some()));
        let speaks = |row: usize, kind| mentions(reading.table.text((row, 0)), kind);
        let is_everyone = |row: usize| {
            speaks(row, Word::Total)
                || speaks(row, Word::Step)
                || names::mentions(
                    reading.table.text((row, 0)),
                    "of among loaded observations obs entries rows cohort",
                )
        };
        let mut pairs = Vec::new();
        for (at, row) in counted.iter().copied().enumerate() {
            let earlier = counted[..at].iter().rev().take(MOST_STATED).copied();
            let is_larger = |other: &usize| reading.count((*other, 1)) > reading.count((row, 1));
            let holds = |other: &usize| {
                statements[*other].meaning == Meaning::Size
                    && (is_everyone(*other) || statements[row].meaning != Meaning::Size)
                    || speaks(row, Word::Step) && !speaks(*other, Word::Removal)
            };
            let wholes = earlier.filter(|other| {
                is_larger(other)
                    && holds(other)
                    && !(statements[row].is_entry
                        && statements[*other].is_entry
                        && self.is_total_row(*other))
            });
            pairs.extend(wholes.take(3).map(|other| (row, other, speaks(row, Word::Step))));
        }
        let lists = counted
            .iter()
            .enumerate()
            .filter(|(_, row)| statements[**row].meaning == Meaning::Size)
            .map(|(at, row)| {
                let is_listed = |it: &&usize| {
                    statements[**it].line == statements[*row].line
                        && reading.count((**it, 1)) < reading.count((*row, 1))
                };
                (
                    Vec::from_iter(
                        counted[at + 1..].iter().take_while(is_listed).map(|it| (*it, 1)),
                    ),
                    *row,
                )
            });
        for (parts, row) in Vec::from_iter(lists.filter(|(parts, _)| parts.len() > 1)) {
            self.add(parts, Total::Cell((row, 1)), Relation::Partition);
        }
        for (part, whole, is_step) in pairs {
            self.add(
                vec![(part, 1)],
                Total::Cell((whole, 1)),
                if is_step { Relation::Step } else { Relation::Subset },
            );
        }
    }

    pub(super) fn check_sums(&mut self) {
        let mut told = foldhash::HashSet::default();
        for at in 0..self.sums.len() {
            let Sum { parts, total, relation } = &self.sums[at];
            let (Some(left), place) = (self.remainder(parts, *total), parts[parts.len() - 1])
            else {
                continue;
            };
            let has_small = parts.iter().any(|it| {
                self.reading
                    .count(*it)
                    .is_some_and(|count| count > 0 && self.is_small(count as f64))
            });
            match (relation, total, self.rule.rounding()) {
                // Its total would be nearer to the truth than its parts are.
                (Relation::Partition, Total::Cell(total), Some(to)) => {
                    if left != 0.0
                        && left.abs() <= (to as usize * parts.len()) as f64
                        && told.insert(*total)
                    {
                        self.flag(ConcernKind::NotRounded, *total, || {
                            "is not the sum of the rounded counts that are shown".to_owned()
                        });
                    }
                }
                (_, _, Some(_)) | (Relation::Guess, ..) | (_, Total::Implied(_), _) => {}
                _ if left == 0.0
                    || has_small
                    || !self.is_small(left)
                    || !self.are_shown(parts)
                    || !told.insert(place) => {}
                (Relation::Step, ..) => {
                    let kind = if self.reading.meaning(place) == Meaning::AtRisk {
                        ConcernKind::SurvivalStep
                    } else {
                        ConcernKind::Difference
                    };
                    let is_first = matches!(total, Total::Cell(other) if *other > place);
                    let side = if is_first { "after" } else { "before" };
                    self.flag(kind, place, || {
                        format!("differs by {left} from the count {side} it")
                    });
                }
                _ => self.flag(ConcernKind::Derivable, place, || {
                    format!("leaves a group of {left} that is not shown")
                }),
            }
        }
        // Rounded counts do not add up, which is why they are rounded.
        if self.rule.rounding().is_none() {
            self.check_hidden();
        }
    }
}
