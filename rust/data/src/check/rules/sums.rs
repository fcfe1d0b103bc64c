//! Which counts of a table add up to which others.

use foldhash::HashMap;
use heartwood_protocol::checks::ConcernKind;

use super::{Examination, Variables};
use crate::check::cell::Cell;
use crate::check::meaning::{Meaning, is_total, without_size};
use crate::check::roles::Role;
use crate::check::table::Place;
use crate::names;

/// Every pair of them may be compared.
const MOST_COLUMNS: usize = 200;
const MOST_TOTAL_ROWS: usize = 500;
pub(super) const MOST_STATED: usize = 100;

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
        self.find_subsets(&columns);
        self.at_risk_across(&columns);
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
            // No total is named by a number, or has a share that is short of all.
            let (reading, mut cells) = (&self.reading, 0..self.reading.table.width);
            let is_part =
                cells.any(|at| match (reading.role((total, at)), reading.cell((total, at))) {
                    (Role::Label, Cell::Number(_)) => !reading.is_numbering(at),
                    (Role::Share, Cell::Number(it)) | (Role::Count, Cell::Pair(_, it)) => {
                        ![1.0, 100.0].contains(&it.value)
                    }
                    _ => false,
                });
            let is_less =
                |size: &u64| columns.iter().all(|it| reading.count((total, *it)) < Some(*size));
            let is_shown = columns.iter().any(|it| reading.count((total, *it)).is_some());
            let is_total =
                shown.is_empty() && is_shown && !is_part && !self.sizes.iter().any(is_less);
            for column in open.into_iter().filter(|_| is_total) {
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
        let repeats = |size: u64| {
            self.reading.columns[column] == Meaning::Size
                && self.reading.count((row, column)) == Some(size)
        };
        let nearby =
            self.sizes.iter().filter(|it| !repeats(**it)).map(|size| (Total::Stated(*size), false));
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
