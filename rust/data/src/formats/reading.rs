//! How a format hands over its rows.

use std::fs::File;
use std::io::{self, Seek};

use crate::columns::batch::{Batch, CELLS, Value};
use crate::formats::Rows;

const TEXT_BYTES: usize = 16 << 20;
pub(super) const FIRST_ROWS: usize = 400;
const FIRST_CELLS: usize = 1_000_000;

#[derive(Clone, Copy)]
pub(crate) enum Reading<'a> {
    FirstRows,
    /// A wide table may be gone through several times, with some columns each time and these beside them.
    Whole(&'a [usize]),
}

pub(crate) type Sink<'a> = &'a mut dyn FnMut(Batch) -> io::Result<()>;

/// Makes batches for a format that is read a row at a time.
pub(super) struct Filler<'a> {
    batch: Batch,
    at: usize,
    sink: Sink<'a>,
    gauge: Option<Gauge>,
}

impl<'a> Filler<'a> {
    /// `file` is the one that is being read from start to end, if any is.
    pub(super) fn new(width: usize, file: Option<&File>, sink: Sink<'a>) -> Self {
        Self { batch: Batch::new(width), at: 0, sink, gauge: file.and_then(Gauge::of) }
    }

    pub(super) fn push(&mut self, value: Value) {
        self.batch.columns.get_mut(self.at).into_iter().for_each(|column| column.push(value));
        self.at += 1;
    }

    pub(super) fn text(&mut self, text: impl AsRef<[u8]>) {
        let value = self.batch.keep(text.as_ref());
        self.push(value);
    }

    pub(super) fn end_row(&mut self) -> io::Result<()> {
        let width = self.batch.columns.len();
        (self.at..width).for_each(|_| self.push(Value::Missing));
        self.at = 0;
        let is_full = self.batch.rows() * width >= CELLS || self.batch.text.len() >= TEXT_BYTES;
        if is_full { self.flush() } else { Ok(()) }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        let next = Batch::new(self.batch.columns.len());
        let done = self.gauge.as_ref().map_or(0.0, Gauge::done);
        (self.sink)(Batch { done, ..std::mem::replace(&mut self.batch, next) })
    }
}

/// A second handle on a file, which moves with the first.
pub(super) struct Gauge(File, u64);

impl Gauge {
    pub(super) fn of(file: &File) -> Option<Self> {
        Some(Self(file.try_clone().ok()?, file.metadata().ok()?.len().max(1)))
    }

    pub(super) fn done(&self) -> f64 {
        (&self.0).stream_position().unwrap_or(0) as f64 / self.1 as f64
    }
}

pub(super) fn first_rows(rows: &mut Rows) -> io::Result<Vec<Vec<String>>> {
    let (mut first, mut is_enough) = (Vec::new(), false);
    let read = rows(Reading::FirstRows, &mut |batch| {
        let wanted = FIRST_ROWS.min(FIRST_CELLS / batch.fresh.len().max(1));
        let row = |row| batch.fresh.clone().map(|at| batch.cell(at, row).into_owned()).collect();
        first.extend((0..batch.rows().min(wanted - first.len())).map(row));
        is_enough = first.len() == wanted;
        if is_enough { Err(io::ErrorKind::Other.into()) } else { Ok(()) }
    });
    if is_enough { Ok(first) } else { read.map(|()| first) }
}
