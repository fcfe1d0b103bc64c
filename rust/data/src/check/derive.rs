//! Small counts that a table does not show, and that its totals or percentages give away.

mod shares;

use std::collections::HashMap;

use heartwood_protocol::data::Rule;

use super::cell::{is_total, without_total};
use super::counts::Counts;
use super::grid::Grid;
use super::solve::{Equation, solve};

/// A row and a column.
pub(super) type Place = (usize, usize);

const MOST_TOTAL_ROWS: usize = 500;
/// Looking for a remedy reads every sum.
const MOST_SOLVED: usize = 200;

pub(super) struct Leak {
    pub cell: Place,
    /// Completes a sentence about the cell.
    pub what: String,
    /// Cells of which hiding one may stop it, best first.
    pub remedies: Vec<Place>,
}

/// The parts add up to the total.
struct Sum {
    parts: Vec<Place>,
    total: Total,
    /// The parts are all there is under the total, so a remainder is a group too.
    is_whole: bool,
}

#[derive(Clone, Copy)]
enum Total {
    Cell(Place),
    Stated(u64),
}

struct Table<'a> {
    counts: &'a Counts,
    grid: &'a Grid,
    rule: Rule,
}

pub(super) fn leaks(counts: &Counts, grid: &Grid, rule: Rule) -> Vec<Leak> {
    let table = Table { counts, grid, rule };
    let (mut leaks, mut sums) = (Vec::new(), table.sums());
    for column in &counts.columns {
        table.through_shares(*column, &mut sums, &mut leaks);
    }
    counts.lone_shares.iter().for_each(|at| table.through_lone_shares(*at, &mut leaks));
    // Rounded counts do not add up, which is why they are rounded.
    if rule.rounding().is_none() {
        table.through_sums(&sums, &mut leaks);
    }
    let mut seen = std::collections::HashSet::new();
    leaks.retain(|leak| seen.insert(leak.cell));
    leaks.sort_by_key(|leak| leak.cell);
    leaks
}

impl Table<'_> {
    fn value(&self, (row, column): Place) -> Option<u64> {
        self.counts.at(row, column)?.value
    }

    fn is_small(&self, value: f64) -> bool {
        value > -0.5 && self.rule.small().contains(&(value.round() as u64))
    }

    fn label(&self, row: usize, column: usize) -> &str {
        self.grid.rows[row][column].trim()
    }

    fn is_total_row(&self, row: usize) -> bool {
        self.counts.labels.iter().any(|at| is_total(self.label(row, *at)) || self.is_size(row, *at))
    }

    /// `N` heads a row of sizes, unless it is one of a few letters with a `Y` among them.
    fn is_size(&self, row: usize, column: usize) -> bool {
        let has_yes = |rows: &mut dyn Iterator<Item = usize>| {
            let labels = rows.take(3).map(|row| self.label(row, column));
            labels
                .take_while(|label| (1..=2).contains(&label.len()))
                .any(|label| label.eq_ignore_ascii_case("y"))
        };
        self.label(row, column).eq_ignore_ascii_case("n")
            && !has_yes(&mut (0..row).rev())
            && !has_yes(&mut (row + 1..self.grid.rows.len()))
    }

    /// Whether the row has counts at all, unlike a subheading or a mean.
    fn is_counted(&self, row: usize) -> bool {
        self.counts
            .columns
            .iter()
            .any(|column| self.counts.at(row, *column).is_some_and(|count| !count.is_blank))
            || self.counts.shares.iter().any(|(at, _)| self.counts.percents[row][*at].is_some())
    }

    /// A single blank row among others that are all counted was blanked to hide it. Several are
    /// subheadings.
    fn blanked_row(&self) -> Option<usize> {
        let mut uncounted = self.counts.rows().filter(|row| !self.is_counted(*row));
        uncounted.next().filter(|_| uncounted.next().is_none())
    }

    /// The sets of rows that may each make up a column's total: all of them first, then each
    /// variable's, as in a table of characteristics.
    fn groups(&self) -> Vec<Vec<usize>> {
        let (mut all, mut sections) = (Vec::new(), vec![Vec::<usize>::new()]);
        let blanked = self.blanked_row();
        for row in self.counts.rows() {
            let could_count = |column: &usize| self.counts.at(row, *column).is_some();
            let is_hidden = blanked == Some(row) && self.counts.columns.iter().all(could_count);
            let is_part = !self.is_total_row(row) && (self.is_counted(row) || is_hidden);
            let last = sections.last().and_then(|section| section.first());
            let starts_variable = self.counts.labels.len() > 1
                && last.is_some_and(|first| {
                    !["", self.label(*first, 0)].contains(&self.label(row, 0))
                });
            if !is_part || starts_variable {
                sections.push(Vec::new());
            }
            all.extend(is_part.then_some(row));
            sections
                .last_mut()
                .into_iter()
                .for_each(|section| section.extend(is_part.then_some(row)));
        }
        sections.retain(|section| section.len() > 1 && *section != all);
        [all].into_iter().chain(sections).collect()
    }

    fn sums(&self) -> Vec<Sum> {
        let (counts, groups, mut sums) = (self.counts, self.groups(), Vec::new());
        let mut down = |rows: &[usize], column, total, is_whole| {
            sums.push(Sum {
                parts: rows.iter().map(|row| (*row, column)).collect(),
                total,
                is_whole,
            });
        };
        for column in counts.columns.iter().copied() {
            if let (_, Some(total)) = without_total(&self.grid.header[column]) {
                groups
                    .iter()
                    .for_each(|rows| down(rows, column, Total::Stated(total), groups.len() == 1));
            }
        }
        for (column, total) in counts
            .columns
            .iter()
            .flat_map(|column| self.title_totals().map(move |total| (*column, total)))
        {
            groups.iter().for_each(|rows| down(rows, column, Total::Stated(total), false));
        }
        // A subtotal is over the rows that agree with it in every other label.
        let others = |row, over| {
            counts
                .labels
                .iter()
                .filter(|at| **at != over)
                .map(|at| self.label(row, *at))
                .collect::<Vec<_>>()
        };
        let mut by_others = HashMap::<_, Vec<_>>::new();
        for (row, over) in
            counts.rows().flat_map(|row| counts.labels.iter().map(move |over| (row, *over)))
        {
            if counts.labels.len() > 1 && !is_total(self.label(row, over)) {
                by_others.entry((over, others(row, over))).or_default().push(row);
            }
        }
        for row in counts.rows().filter(|row| self.is_total_row(*row)).take(MOST_TOTAL_ROWS) {
            let over = counts.labels.iter().filter(|over| is_total(self.label(row, **over)));
            let subtotalled: Vec<_> =
                over.filter_map(|over| by_others.get(&(*over, others(row, *over)))).collect();
            let is_whole = !subtotalled.is_empty() || groups.len() == 1;
            for rows in if subtotalled.is_empty() { groups.iter().collect() } else { subtotalled } {
                counts
                    .columns
                    .iter()
                    .for_each(|column| down(rows, *column, Total::Cell((row, *column)), is_whole));
            }
        }
        let is_margin = |column: &usize| {
            is_total(&self.grid.header[*column])
                || self.grid.header[*column].trim().eq_ignore_ascii_case("n")
        };
        let (margins, inner): (Vec<usize>, Vec<_>) =
            counts.columns.iter().partition(|column| is_margin(column));
        for (row, margin) in
            counts.rows().flat_map(|row| margins.iter().map(move |margin| (row, *margin)))
        {
            let parts = inner.iter().map(|column| (row, *column)).collect();
            sums.push(Sum { parts, total: Total::Cell((row, margin)), is_whole: true });
        }
        sums.retain(|sum| {
            !sum.parts.is_empty()
                && sum.places().all(|(row, column)| counts.at(row, column).is_some())
        });
        sums.retain(|sum| self.remainder(sum).is_none_or(|left| left >= 0.0));
        sums
    }

    /// The total less the parts that are shown.
    fn remainder(&self, sum: &Sum) -> Option<f64> {
        let total = match sum.total {
            Total::Cell(place) => self.value(place)?,
            Total::Stated(total) => total,
        };
        Some(
            total as f64
                - sum
                    .parts
                    .iter()
                    .filter_map(|part| self.value(*part))
                    .map(|value| value as f64)
                    .sum::<f64>(),
        )
    }

    fn remedies(&self, sum: &Sum) -> Vec<Place> {
        let mut shown: Vec<_> = sum
            .places()
            .filter(|place| self.value(*place).is_some_and(|value| value > 0))
            .collect();
        shown.sort_by_key(|place| self.value(*place));
        shown
    }

    fn through_sums(&self, sums: &[Sum], leaks: &mut Vec<Leak>) {
        let hidden = |sum: &Sum| {
            sum.places().filter(|place| self.value(*place).is_none()).collect::<Vec<_>>()
        };
        let mut equations = Vec::new();
        for sum in sums {
            let (unknown, left) = (hidden(sum), self.remainder(sum));
            let each = left.map(|left| left / unknown.len() as f64);
            let are_small = unknown.iter().all(|(row, column)| {
                self.counts.at(*row, *column).is_some_and(|count| count.is_marked_small)
            });
            // Zeros are shown, so each hidden count is at least 1.
            let is_pinned = each == Some(1.0) && !self.is_small(0.0)
                || are_small && each == Some(*self.rule.small().end() as f64);
            match (&unknown[..], left) {
                ([], Some(left)) if sum.is_whole && left > 0.0 && self.is_small(left) => {
                    let cell =
                        if let Total::Cell(place) = sum.total { place } else { sum.parts[0] };
                    leaks.push(Leak {
                        cell,
                        what: format!("leaves a group of {left} that is not shown"),
                        remedies: self.remedies(sum),
                    });
                }
                ([], _) => {}
                ([cell, _, ..], _) if is_pinned => {
                    leaks.push(worked_out(*cell, each.unwrap_or_default(), self.remedies(sum)))
                }
                _ => equations.push(self.equation(sum)),
            }
        }
        let mut solved = solve(equations);
        solved.retain(|(_, value)| self.is_small(*value));
        solved.sort_by_key(|(cell, _)| *cell);
        solved.truncate(MOST_SOLVED);
        // A sum that lacks one cell gives it away, and that cell then gives away others.
        let lonely: Vec<_> = sums.iter().filter(|sum| hidden(sum).len() == 1).collect();
        let mut mends = HashMap::<_, usize>::new();
        lonely
            .iter()
            .flat_map(|sum| sum.places())
            .for_each(|place| *mends.entry(place).or_default() += 1);
        for (at, (cell, value)) in solved.into_iter().enumerate() {
            let own = || sums.iter().filter(|sum| sum.places().any(|place| place == cell));
            let near: Vec<_> = own().filter(|sum| hidden(sum).len() == 1).collect();
            let far =
                || lonely.iter().copied().chain(own()).take(if at == 0 { usize::MAX } else { 0 });
            let remedies = |sum| Some(self.remedies(sum)).filter(|remedies| !remedies.is_empty());
            let mut remedies = near.into_iter().chain(far()).find_map(remedies).unwrap_or_default();
            remedies.sort_by_key(|place| std::cmp::Reverse(mends.get(place)));
            leaks.push(worked_out(cell, value, remedies));
        }
    }

    fn equation(&self, sum: &Sum) -> Equation {
        let mut equation = Equation::default();
        let total = match sum.total {
            Total::Cell(place) => Some((place, -1.0)),
            Total::Stated(total) => {
                equation.constant = total as f64;
                None
            }
        };
        for (place, sign) in sum.parts.iter().map(|part| (*part, 1.0)).chain(total) {
            match self.value(place) {
                Some(value) => equation.constant -= sign * value as f64,
                None => drop(equation.terms.insert(place, sign)),
            }
        }
        equation
    }
}

impl Sum {
    fn places(&self) -> impl Iterator<Item = Place> {
        let total = if let Total::Cell(place) = self.total { Some(place) } else { None };
        self.parts.iter().copied().chain(total)
    }
}

fn worked_out(cell: Place, value: f64, remedies: Vec<Place>) -> Leak {
    Leak {
        cell,
        what: format!(
            "is hidden, but the rest of the table shows it to be {}",
            value.abs().round()
        ),
        remedies,
    }
}
