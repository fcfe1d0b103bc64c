//! Which cells of a table count people, and which percentages belong to them.

use heartwood_protocol::data::{Concern, ConcernKind, Rule};

use super::cell::{self, Cell, Heading, Share};
use super::derive;
use super::grid::Grid;

#[derive(Clone, Copy, Debug)]
pub(super) struct Count {
    /// `None` if it is hidden.
    pub value: Option<u64>,
    pub is_marked_small: bool,
    pub is_blank: bool,
    pub share: Option<Share>,
    /// Its own denominator.
    pub of: Option<u64>,
}

pub(super) struct Counts {
    cells: Vec<Vec<Option<Count>>>,
    /// The columns that hold counts.
    pub columns: Vec<usize>,
    /// Those before them, which say what each row is.
    pub labels: Vec<usize>,
    /// Each column of percentages, with the column of counts that it stands by.
    pub shares: Vec<(usize, usize)>,
    /// Those of a table that has no counts.
    pub lone_shares: Vec<usize>,
    /// Every cell of those, by row and column.
    pub percents: Vec<Vec<Option<Share>>>,
    /// A heading says that its column counts.
    pub names_a_count: bool,
}

impl Counts {
    pub(super) fn of(grid: &Grid) -> Self {
        let read = |row: &Vec<String>| {
            row.iter().map(|cell| Cell::read(cell, grid.has_decimal_comma)).collect()
        };
        let cells: Vec<Vec<Cell>> = grid.rows.iter().map(read).collect();
        let headings: Vec<_> = grid.header.iter().map(|name| Heading::of(name)).collect();
        let column = |at: usize| cells.iter().map(move |row| row[at]);
        let is_worded =
            |at: usize| column(at).filter(|cell| *cell == Cell::Words).count() * 2 > cells.len();
        let is_label = |at: usize| {
            let is_first = at == 0 && headings.len() > 1 && headings[0] != Heading::Count;
            is_first
                && (headings[0] == Heading::Label
                    || !headings.iter().all(|heading| *heading == Heading::Unknown)
                    || grid.header[0].is_empty()
                    || grid.rows.len() > 1)
                || is_worded(at)
                || headings[at] == Heading::Label
        };
        let labels: Vec<_> = (0..headings.len()).take_while(|at| is_label(*at)).collect();
        let said = |row: &Vec<String>| {
            Heading::of(&labels.iter().map(|at| &*row[*at]).collect::<Vec<_>>().join(" "))
        };
        let row_headings: Vec<_> = grid.rows.iter().map(said).collect();

        let mut counts = Self {
            cells: vec![vec![None; headings.len()]; cells.len()],
            percents: vec![vec![None; headings.len()]; cells.len()],
            columns: Vec::new(),
            shares: Vec::new(),
            lone_shares: Vec::new(),
            names_a_count: headings.contains(&Heading::Count),
            labels,
        };
        let mut share_columns = Vec::new();
        for (at, heading) in headings.iter().enumerate().skip(counts.labels.len()) {
            let is_percent = |cell| matches!(cell, Cell::Percent(_));
            let is_fraction = |cell| {
                !matches!(
                    cell,
                    Cell::Decimal(Share { value: 1.0.., .. }) | Cell::Whole { value: 2.., .. }
                )
            };
            let name = &grid.header[at];
            let is_rate = cell::per(name).is_some()
                || crate::names::mentions(name, "rate") && column(at).all(is_fraction);
            if is_rate
                || *heading == Heading::Share
                    && !column(at).any(|cell| matches!(cell, Cell::Whole { share: Some(_), .. }))
                || column(at).filter(|cell| is_percent(*cell)).count() * 2 > cells.len()
            {
                counts.read_shares(at, &grid.header[at], column(at));
                share_columns.push(at);
            } else {
                counts.read_counts(
                    at,
                    *heading,
                    column(at).zip(row_headings.iter().copied()).collect(),
                );
            }
        }
        for at in share_columns {
            let beside =
                counts.columns.iter().rfind(|column| **column < at).or(counts.columns.first());
            match beside {
                Some(beside) => counts.shares.push((at, *beside)),
                None => counts.lone_shares.push(at),
            }
        }
        counts
    }

    fn read_counts(&mut self, at: usize, heading: Heading, cells: Vec<(Cell, Heading)>) {
        let plain = || {
            cells
                .iter()
                .filter(|(_, row)| matches!(row, Heading::Unknown | Heading::Label))
                .map(|(cell, _)| cell)
        };
        let decimals = plain().filter(|cell| matches!(cell, Cell::Decimal(_))).count();
        let wholes =
            plain().filter(|cell| matches!(cell, Cell::Whole { is_decimal: false, .. })).count();
        let has_decimals = cells.iter().any(|(cell, _)| {
            matches!(cell, Cell::Decimal(_) | Cell::Whole { is_decimal: true, .. })
        });
        for (row, (cell, said)) in cells.iter().enumerate() {
            let is_counted = match (heading, said, cell) {
                // South Dakota, in a column of plain counts.
                (Heading::Count, _, Cell::Whole { is_decimal: false, share: None, .. })
                    if !has_decimals =>
                {
                    true
                }
                (Heading::Statistic, ..) | (_, Heading::Statistic, _) => false,
                (.., Cell::Whole { share: Some(_), is_decimal: false, .. })
                | (_, Heading::Count, _) => true,
                (Heading::Label, ..) | (_, Heading::Share, _) => false,
                (Heading::Count, ..) => true,
                // `age: 54` and `seed 1`, which have no heading to say otherwise.
                (_, Heading::Label, _) if self.cells[row].len() == 2 && cells.len() <= 2 => false,
                (.., Cell::Whole { is_decimal: true, .. }) => decimals == 0,
                _ => decimals <= wholes,
            };
            let hidden = Count {
                value: None,
                is_marked_small: false,
                is_blank: false,
                share: None,
                of: None,
            };
            self.cells[row][at] = match *cell {
                _ if !is_counted => None,
                Cell::Whole { value, share, of, .. } => {
                    Some(Count { value: Some(value), share, of, ..hidden })
                }
                Cell::Hidden { is_small, share } => {
                    Some(Count { is_marked_small: is_small, share, ..hidden })
                }
                Cell::Blank => Some(Count { is_blank: true, ..hidden }),
                _ => None,
            };
        }
        match self.cells.iter().any(|row| row[at].is_some_and(|count| !count.is_blank)) {
            true => self.columns.push(at),
            false => self.cells.iter_mut().for_each(|row| row[at] = None),
        }
    }

    fn read_shares(&mut self, at: usize, heading: &str, cells: impl Iterator<Item = Cell> + Clone) {
        let number = |cell| match cell {
            Cell::Whole { value, is_decimal, .. } => {
                Some(Share { value: value as f64, slack: if is_decimal { 0.05 } else { 0.5 } })
            }
            Cell::Decimal(number) => Some(number),
            _ => None,
        };
        let is_fraction = !heading.contains('%')
            && !crate::names::mentions(heading, "percent percentage pct perc")
            && cells.clone().filter_map(number).all(|number| number.value <= 1.0);
        let scale = cell::per(heading).map_or(if is_fraction { 1.0 } else { 0.01 }, f64::recip);
        for (row, cell) in cells.enumerate() {
            self.percents[row][at] = match cell {
                Cell::Percent(share) => Some(share),
                other => number(other).map(|number| number.scaled(scale)),
            };
        }
    }

    pub(super) fn at(&self, row: usize, column: usize) -> Option<Count> {
        self.cells[row][column]
    }

    pub(super) fn rows(&self) -> std::ops::Range<usize> {
        0..self.cells.len()
    }

    /// The counts that are shown, each with its row and column.
    pub(super) fn shown(&self) -> impl Iterator<Item = (usize, usize, u64)> {
        let row = move |row| {
            self.columns
                .iter()
                .filter_map(move |column| Some((row, *column, self.at(row, *column)?.value?)))
        };
        self.rows().flat_map(row)
    }

    pub(super) fn check(&self, grid: &Grid, rule: Rule) -> Vec<Concern> {
        let at = |kind, (row, column): (usize, usize), what: String| Concern {
            kind,
            message: format!("{} {what}", self.place(grid, row, column)),
            row: Some(row + 1),
            column: Some(column + 1),
        };
        let shown = self.shown().filter_map(|(row, column, value)| match rule.rounding() {
            _ if rule.small().contains(&value) => Some(at(
                ConcernKind::SmallCount,
                (row, column),
                format!("is {value}, a small count"),
            )),
            Some(to) if value % to != 0 => Some(at(
                ConcernKind::NotRounded,
                (row, column),
                format!("is {value}, which is not rounded to {to}"),
            )),
            _ => None,
        });
        let derived = derive::leaks(self, grid, rule)
            .into_iter()
            .map(|leak| at(ConcernKind::Derivable, leak.cell, leak.what));
        shown.chain(derived).collect()
    }

    fn place(&self, grid: &Grid, row: usize, column: usize) -> String {
        let label: Vec<_> = self
            .labels
            .iter()
            .map(|at| grid.rows[row][*at].trim())
            .filter(|label| !label.is_empty())
            .collect();
        let row = if label.is_empty() {
            format!("row {}", row + 1)
        } else {
            format!("“{:.60}”", label.join(", "))
        };
        match grid.header[column].trim() {
            "" if self.columns.len() == 1 => row,
            "" => format!("{row} in column {}", column + 1),
            heading => format!("{row} under “{heading:.60}”"),
        }
    }
}
