//! Counts that follow from percentages and rates.

use super::{Leak, Place, Sum, Table, Total};
use crate::check::cell::{Heading, Share, whole, without_total};

impl Table<'_> {
    /// Adds the sums whose totals the percentages give, too.
    pub(super) fn through_shares(&self, column: usize, sums: &mut Vec<Sum>, leaks: &mut Vec<Leak>) {
        let counts = self.counts;
        for row in counts.rows() {
            if let Some((value, all)) =
                counts.at(row, column).and_then(|count| count.value.zip(count.of))
                && all > value
                && self.is_small((all - value) as f64)
            {
                leaks.push(Leak {
                    cell: (row, column),
                    what: format!("leaves a group of {} that is not shown", all - value),
                    remedies: vec![(row, column)],
                });
            }
        }
        let beside =
            counts.shares.iter().filter(|(_, beside)| *beside == column).map(|(at, _)| Some(*at));
        for at in [None].into_iter().chain(beside) {
            let share = |row: usize| {
                at.map_or_else(|| counts.at(row, column)?.share, |at| counts.percents[row][at])
            };
            let shares: Vec<_> = counts.rows().filter_map(|row| Some((row, share(row)?))).collect();
            let pairs: Vec<_> = shares
                .iter()
                .filter_map(|(row, share)| Some((*row, self.value((*row, column))? as f64, *share)))
                .collect();
            let mut tell = |row: usize, value| {
                leaks.extend(self.given_away((row, at.unwrap_or(column)), value))
            };
            let is_hidden = |row: &&(usize, Share)| {
                counts.at(row.0, column).is_some_and(|count| count.value.is_none())
            };
            let fits = |(_, value, share): &(usize, f64, Share), all: f64| {
                (share.value * all - value).abs() <= share.slack * all + 0.5
            };
            let by_row = counts.columns.iter().find(|other| {
                let fits_row = |pair: &(usize, f64, Share)| {
                    self.value((pair.0, **other)).is_none_or(|all| fits(pair, all as f64))
                };
                **other != column && !pairs.is_empty() && pairs.iter().all(fits_row)
            });
            // Each row's rate has a denominator of its own.
            let is_rate =
                at.is_some_and(|at| Heading::of(&self.grid.header[at]) == Heading::Statistic);
            if let Some(all) = self
                .denominator(column, &pairs)
                .filter(|all| !is_rate && pairs.iter().all(|pair| fits(pair, *all)))
            {
                shares
                    .iter()
                    .filter(is_hidden)
                    .for_each(|(row, share)| tell(*row, share.value * all));
                let groups = self.groups().into_iter().filter(|_| !shares.is_empty());
                let parts = groups
                    .map(|rows| rows.into_iter().map(|row| (row, column)).collect::<Vec<_>>());
                let parts = parts.filter(|parts| {
                    parts.iter().all(|(row, column)| counts.at(*row, *column).is_some())
                });
                let implied = parts.map(|parts| Sum {
                    parts,
                    total: Total::Stated(all.round() as u64),
                    is_whole: false,
                });
                // With a total to go by, an estimate of it could only contradict it.
                if self.stated_total(column).is_none() {
                    sums.extend(
                        implied.filter(|sum| self.remainder(sum).is_some_and(|left| left >= 0.0)),
                    );
                }
            } else if let Some(other) = by_row {
                for (row, share) in shares.iter().filter(is_hidden) {
                    self.value((*row, *other))
                        .into_iter()
                        .for_each(|all| tell(*row, share.value * all as f64));
                }
            } else if at.is_some() && !adds_up(&shares) {
                // The count is the denominator, as in `n, percent with diabetes`.
                for (row, all, share) in
                    pairs.iter().filter(|(.., share)| share.value > 0.0 && share.value < 1.0)
                {
                    tell(*row, (share.value.min(1.0 - share.value) * all).max(1.0));
                }
            }
        }
    }

    pub(super) fn through_lone_shares(&self, at: usize, leaks: &mut Vec<Leak>) {
        let (totals, parts): (Vec<_>, Vec<_>) =
            self.counts.rows().partition(|row| self.is_total_row(*row));
        let in_rows = totals
            .iter()
            .filter_map(|row| whole(self.label(*row, at), false))
            .filter(|all| *all > 100);
        let Some(all) = without_total(&self.grid.header[at])
            .1
            .into_iter()
            .chain(in_rows)
            .chain(self.title_totals())
            .next()
        else {
            return;
        };
        for (row, share) in
            parts.into_iter().filter_map(|row| Some((row, self.counts.percents[row][at]?)))
        {
            leaks.extend(self.given_away((row, at), share.value * all as f64));
        }
    }

    fn given_away(&self, cell: Place, value: f64) -> Option<Leak> {
        let what =
            || format!("has a percentage that gives away a count of about {}", value.round());
        self.is_small(value).then(|| Leak { cell, what: what(), remedies: vec![cell] })
    }

    /// The numbers in its titles that may be how many there are in all.
    pub(super) fn title_totals(&self) -> impl Iterator<Item = u64> {
        let words =
            self.grid.titles.iter().flatten().flat_map(|title| title.split([' ', '=', '(', ')']));
        let numbers = words.filter_map(|word| whole(word.trim_end_matches(['.', ',', ':']), false));
        numbers
            .filter(|number| *number > *self.rule.small().end() && !(1990..2050).contains(number))
            .take(3)
    }

    fn stated_total(&self, column: usize) -> Option<u64> {
        let totals = self
            .counts
            .rows()
            .filter(|row| self.is_total_row(*row))
            .filter_map(|row| self.value((row, column)));
        without_total(&self.grid.header[column]).1.or(totals.max())
    }

    /// Of a column's percentages, if they all have the same.
    fn denominator(&self, column: usize, pairs: &[(usize, f64, Share)]) -> Option<f64> {
        let shown = pairs.iter().filter(|(.., share)| share.value > 0.0);
        let largest =
            shown.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(_, value, share)| value / share.value);
        self.stated_total(column).map(|total| total as f64).or(largest)
    }
}

/// They make up one or more wholes, as the shares within each group do.
fn adds_up(shares: &[(usize, Share)]) -> bool {
    let (sum, slack) = shares.iter().fold((0.0, 0.0), |(sum, slack): (f64, f64), (_, share)| {
        (sum + share.value, slack + share.slack)
    });
    sum > 0.5 && (sum - sum.round()).abs() <= slack
}
