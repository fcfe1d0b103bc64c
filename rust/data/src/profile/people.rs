//! A sample of a table's participants, from which it is learned how many rows they have and in what
//! order their dates come. It is drawn by their identifiers, so every table has the same people in it.

use foldhash::HashMap;

use crate::columns::batch::{Batch, Value};
use crate::columns::cell::Cell;
use crate::columns::dates::{self, DateFormat};
use crate::columns::keys::FirstRows;
use crate::names;

const SAMPLED: usize = 2000;
/// With so many rows, fewer people will do.
const SAMPLED_ROWS: usize = 100_000;
const LEAST_SAMPLED: usize = 200;
/// The order of a table's further dates is guessed from their names.
const MOST_DATES: usize = 16;

pub(super) struct People {
    /// Each column of dates, with how it spells them.
    dates: Vec<(usize, Option<DateFormat>)>,
    /// Whoever's lot is above this is not in the sample.
    bar: u32,
    /// By lot, the earliest and the latest of each of `dates`.
    sampled: HashMap<u32, Vec<Option<(i32, i32)>>>,
    rows: usize,
    /// For each two of `dates`, how they compare in a row.
    pairs: Vec<Comparison>,
    pub has_repeats: bool,
}

/// Of one date with another, in rows or in people.
#[derive(Clone, Copy, Default)]
pub(super) struct Comparison {
    pub both: usize,
    pub no_later: usize,
    pub same: usize,
}

impl Comparison {
    fn add(&mut self, first: i32, second: i32) {
        self.both += 1;
        self.no_later += usize::from(first <= second);
        self.same += usize::from(first == second);
    }
}

impl People {
    pub(super) fn new(table: &FirstRows) -> Self {
        let is_date = |at: &usize| {
            table.mostly(*at, |cell| matches!(Cell::read(cell.as_bytes()), Cell::Date(_)))
                || names::is_date(&table.names[*at])
                || names::is_death(&table.names[*at])
        };
        let mut dates = Vec::from_iter((0..table.names.len()).filter(is_date));
        dates.sort_by_key(|at| {
            !names::is_birth(&table.names[*at]) && !names::is_death(&table.names[*at])
        });
        let dates = Vec::from_iter(
            dates.into_iter().take(MOST_DATES).map(|at| (at, table.date_format(at))),
        );
        let pairs = vec![Comparison::default(); dates.len().pow(2)];
        Self {
            dates,
            bar: u32::MAX,
            sampled: HashMap::default(),
            rows: 0,
            pairs,
            has_repeats: false,
        }
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = usize> {
        self.dates.iter().map(|(at, _)| *at)
    }

    /// `whose` has the hash of each row's participant.
    pub(super) fn see(&mut self, batch: &Batch, whose: &[u64]) {
        for (row, hash) in whose.iter().enumerate().filter(|(_, hash)| **hash != 0) {
            let lot = (hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32;
            if lot <= self.bar {
                self.see_row(batch, row, lot);
            }
        }
    }

    fn see_row(&mut self, batch: &Batch, row: usize, lot: u32) {
        let mut days = [None; MOST_DATES];
        for (day, (at, format)) in days.iter_mut().zip(&mut self.dates) {
            *day = match batch.columns[*at][row] {
                Value::Date(days) => Some(days as i32),
                Value::Text(span) => match Cell::read(batch.text(span).trim_ascii()) {
                    Cell::Date(spelled) => Some(spelled.refine(format)),
                    Cell::Number(number) => Some(dates::unpack(number.value)),
                    _ => None,
                },
                _ => None,
            };
        }
        let days = &days[..self.dates.len()];
        self.has_repeats |= self.sampled.contains_key(&lot);
        let spans = self.sampled.entry(lot).or_insert_with(|| vec![None; days.len()]);
        for (first, day) in days.iter().enumerate().filter_map(|(at, day)| Some((at, (*day)?))) {
            let (earliest, latest) = spans[first].unwrap_or((day, day));
            spans[first] = Some((earliest.min(day), latest.max(day)));
            for (pair, other) in self.pairs[first * days.len()..].iter_mut().zip(days) {
                other.iter().for_each(|other| pair.add(day, *other));
            }
        }
        self.rows += 1;
        if self.sampled.len() > if self.rows > SAMPLED_ROWS { LEAST_SAMPLED } else { SAMPLED } {
            (self.bar, self.rows) = (self.bar / 2, 0);
            self.sampled.retain(|lot, _| *lot <= self.bar);
        }
    }

    /// About how many there are.
    pub(super) fn count(&self) -> f64 {
        self.sampled.len() as f64 * f64::from(u32::MAX) / f64::from(self.bar.max(1))
    }

    fn place(&self, column: usize) -> Option<usize> {
        self.columns().position(|at| at == column)
    }

    /// Of two columns, in each row.
    pub(super) fn within(&self, first: usize, second: usize) -> Option<Comparison> {
        Some(self.pairs[self.place(first)? * self.dates.len() + self.place(second)?])
    }

    /// Of each person's latest date in a column with their earliest in a column of another table.
    pub(super) fn across(&self, first: usize, other: &Self, second: usize) -> Option<Comparison> {
        let (first, second, mut found) =
            (self.place(first)?, other.place(second)?, Comparison::default());
        for (lot, spans) in &self.sampled {
            if let Some((ours, theirs)) =
                spans[first].zip(other.sampled.get(lot).and_then(|it| it[second]))
            {
                found.add(ours.1, theirs.0);
            }
        }
        Some(found)
    }
}
