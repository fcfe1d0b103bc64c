//! A result's rows as they arrive, gathered by column a group at a time.

use heartwood_protocol::database::{Field, ValueType};
use heartwood_protocol::{Diagnostic, Result};

/// Three groups are in memory at most: one fills, one waits and one is written.
const GROUP_BYTES: usize = 16 << 20;

/// Takes a result, a group of rows at a time.
pub trait Sink {
    fn take(&mut self, rows: usize, columns: Vec<Column>) -> Result<()>;
}

/// A date is its days from 1970, and a time its microseconds.
pub(crate) enum Cell<'a> {
    Null,
    Boolean(bool),
    Int32(i32),
    Int64(i64),
    Float(f32),
    Double(f64),
    Decimal(i128),
    Bytes(&'a [u8]),
    Owned(Vec<u8>),
}

/// Only the list of its own type has values.
#[derive(Default)]
pub struct Column {
    pub(crate) booleans: Vec<bool>,
    pub(crate) int32s: Vec<i32>,
    pub(crate) int64s: Vec<i64>,
    pub(crate) floats: Vec<f32>,
    pub(crate) doubles: Vec<f64>,
    /// Those of all values, and where each ends.
    pub(crate) bytes: Vec<u8>,
    pub(crate) ends: Vec<usize>,
    /// Parquet's levels. Only an array has repetitions.
    pub(crate) definitions: Vec<i16>,
    pub(crate) repetitions: Vec<i16>,
}

pub(crate) struct Rows<'a> {
    pub fields: &'a [&'a Field],
    pub columns: Vec<Column>,
    count: usize,
    sink: &'a mut dyn Sink,
}

impl Column {
    /// Says whether there was a value.
    #[inline]
    fn add(&mut self, cell: Cell) -> bool {
        match cell {
            Cell::Null => return false,
            Cell::Boolean(value) => self.booleans.push(value),
            Cell::Int32(value) => self.int32s.push(value),
            Cell::Int64(value) => self.int64s.push(value),
            Cell::Float(value) => self.floats.push(value),
            Cell::Double(value) => self.doubles.push(value),
            Cell::Decimal(value) => self.add_bytes(&value.to_be_bytes()),
            Cell::Bytes(value) => self.add_bytes(value),
            Cell::Owned(value) => self.add_bytes(&value),
        }
        true
    }

    fn add_bytes(&mut self, value: &[u8]) {
        self.bytes.extend_from_slice(value);
        self.ends.push(self.bytes.len());
    }

    #[inline]
    pub(crate) fn push(&mut self, cell: Cell) {
        let level = self.add(cell).into();
        self.definitions.push(level);
    }

    pub(crate) fn push_array(&mut self, items: Option<Vec<Cell>>) {
        if items.as_ref().is_none_or(Vec::is_empty) {
            self.definitions.push(items.is_some().into());
            self.repetitions.push(0);
        }
        for (at, item) in items.into_iter().flatten().enumerate() {
            let level = 2 + i16::from(self.add(item));
            self.definitions.push(level);
            self.repetitions.push((at > 0).into());
        }
    }

    /// Of a column of text, with nothing for a null.
    pub(crate) fn texts(&self) -> impl Iterator<Item = String> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        let mut values = starts.zip(&self.ends).map(|(start, end)| &self.bytes[start..*end]);
        let cells =
            self.definitions.iter().map(move |level| (*level > 0).then(|| values.next())?);
        cells.map(|cell| String::from_utf8_lossy(cell.unwrap_or_default()).into_owned())
    }

    /// About as much as it takes in memory.
    fn size(&self) -> usize {
        self.bytes.len() + 10 * self.definitions.len()
    }
}

impl<'a> Rows<'a> {
    pub(crate) fn new(fields: &'a [&'a Field], sink: &'a mut dyn Sink) -> Self {
        Self { fields, columns: fields.iter().map(|_| Column::default()).collect(), count: 0, sink }
    }

    /// Call it once each column has been given its cell.
    #[inline]
    pub(crate) fn end_row(&mut self) -> Result<()> {
        self.count += 1;
        let is_full = self.columns.iter().map(Column::size).sum::<usize>() >= GROUP_BYTES;
        if is_full { self.flush() } else { Ok(()) }
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        let columns = self.columns.iter_mut().map(std::mem::take).collect();
        match std::mem::take(&mut self.count) {
            0 => Ok(()),
            rows => self.sink.take(rows, columns),
        }
    }
}

/// A value that would be changed is refused.
pub(crate) fn unstorable(Field { name, value_type, is_array, .. }: &Field) -> Diagnostic {
    let (what, cure) = match value_type {
        _ if *is_array => {
            ("an array of arrays, or a value past its type's bounds", "cast it to text")
        }
        Some(ValueType::Decimal { .. }) => (
            "a number that is too large, too small or not finite for a decimal",
            "cast it to a floating-point type",
        ),
        Some(ValueType::Date | ValueType::Timestamp { .. }) => {
            ("an infinite date", "make that null, with NULLIF")
        }
        _ => ("a value that is not of its type", "cast it to text"),
    };
    heartwood_protocol::Code::QueryFailed.says(format!("the column `{name}` has {what}"), cure)
}
