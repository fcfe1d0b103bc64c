//! Some rows of a table, by column, as every format hands them over.

use std::ops::Range;

use crate::columns::cell;
use crate::columns::dates::DateFormat;
use crate::identifiers;

/// With their text, a batch of so many stays in a core's cache.
pub(crate) const CELLS: usize = 100_000;
/// No more of a text is looked at.
const CELL_BYTES: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(crate) enum Value {
    Missing,
    /// Where it is in the batch's text.
    Text([u32; 2]),
    Whole(i64),
    Number(f64),
    /// In days from 1970.
    Date(f64),
}

pub(crate) struct Batch {
    pub(crate) text: Vec<u8>,
    /// One that is not being read is empty.
    pub columns: Vec<Vec<Value>>,
    /// The columns whose cells come for the first time. Others are there to say whose the rows are.
    pub fresh: Range<usize>,
    /// How much of the file has been read, from 0 to 1, if that is known.
    pub done: f64,
    /// What code has to know in order to read these rows.
    pub note: Option<&'static str>,
}

impl Value {
    pub(crate) fn number(number: f64) -> Self {
        match number as i64 {
            _ if !number.is_finite() => Self::Missing,
            whole if whole as f64 == number => Self::Whole(whole),
            _ => Self::Number(number),
        }
    }

    /// With the digits that were typed, and not those of its binary fraction.
    pub(crate) fn single(number: f32) -> Self {
        let short = (f64::from(number) * 1e3).round() / 1e3;
        Self::number(if short as f32 == number { short } else { number.into() })
    }

    /// Of a number that counts so many units a day, from a day that lies `start` days after 1970.
    pub(crate) fn moment(self, per_day: f64, start: i32) -> Self {
        match self {
            Self::Whole(units) => Self::Date(units as f64 / per_day + f64::from(start)),
            Self::Number(units) => Self::Date(units / per_day + f64::from(start)),
            other => other,
        }
    }

    /// Empty for text.
    pub(crate) fn spelled(self) -> String {
        match self {
            Self::Missing | Self::Text(_) => String::new(),
            Self::Whole(whole) => itoa::Buffer::new().format(whole).to_owned(),
            Self::Number(number) => number.to_string(),
            Self::Date(days) => DateFormat::year_first("-", false).spell(days.floor() as i32, 0),
        }
    }
}

impl Batch {
    pub(crate) fn new(width: usize) -> Self {
        let columns = (0..width).map(|_| Vec::with_capacity(CELLS / width)).collect();
        Self { text: Vec::new(), columns, fresh: 0..width, done: 0.0, note: None }
    }

    pub(crate) fn rows(&self) -> usize {
        self.columns.get(self.fresh.start).map_or(0, Vec::len)
    }

    #[inline]
    pub(crate) fn keep(&mut self, text: &[u8]) -> Value {
        let start = self.text.len();
        self.text.extend_from_slice(&text[..text.len().min(CELL_BYTES)]);
        Value::Text([start as u32, self.text.len() as u32])
    }

    #[inline]
    pub(crate) fn text(&self, [start, end]: [u32; 2]) -> &[u8] {
        &self.text[start as usize..end as usize]
    }

    pub(crate) fn cell(&self, at: usize, row: usize) -> std::borrow::Cow<'_, str> {
        match self.columns[at].get(row) {
            Some(Value::Text(span)) => cell::text(self.text(*span)),
            other => other.map(|it| it.spelled()).unwrap_or_default().into(),
        }
    }

    /// Of each of a column's cells as an identifier, and 0 for one that is empty.
    pub(crate) fn hashes(&self, at: usize) -> Vec<u64> {
        let mut digits = itoa::Buffer::new();
        let hash = |value: &Value| match *value {
            Value::Missing => 0,
            Value::Text([start, end]) if start == end => 0,
            Value::Text(span) => identifiers::hash(self.text(span)),
            Value::Whole(whole) => identifiers::hash(digits.format(whole).as_bytes()),
            other => identifiers::hash(other.spelled().as_bytes()),
        };
        self.columns[at].iter().map(hash).collect()
    }
}
