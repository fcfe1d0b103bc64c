//! The file formats of tables. A new one is a type that implements [`Format`], and a place in
//! [`FORMATS`]: it then gets a stand-in, its identifiers are indexed, and outputs in it are checked.

mod delimited;
mod panics;
mod parquet;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::delimited::Delimited;
pub(crate) use self::delimited::Metered;
pub(crate) use self::panics::guarded;
pub use self::panics::is_catching_panics;
use self::parquet::Parquet;
use crate::columns::column::Column;
use crate::columns::keys::{FirstRows, Keys};
use crate::columns::samples;
use crate::identifiers::Index;

pub(crate) const CSV: &dyn Format = &Delimited { is_tabbed: false };
const FORMATS: [&dyn Format; 3] = [CSV, &Delimited { is_tabbed: true }, &Parquet];
const MAX_COLUMNS: usize = 50_000;

/// By column. `None` is a missing value.
pub(crate) type Cells = Vec<Vec<Option<String>>>;

/// No error quotes the file.
pub(crate) trait Format {
    /// It is stored with each draft's [`Layout`].
    fn name(&self) -> &'static str;

    /// In lower case.
    fn extensions(&self) -> &'static [&'static str];

    /// Reads a table's first rows. `is_headed` is the researcher's word that it names its columns.
    fn open(&self, path: &Path, is_headed: bool) -> io::Result<(Opening, Box<dyn Rows>)>;

    /// Makes a file of these cells, with the `layout` that [`Rows::profile`] found.
    fn write(&self, layout: &Value, columns: &[Column], cells: &Cells) -> io::Result<Vec<u8>>;

    /// How the checks read an output in this format.
    fn output(&self) -> Output;
}

/// A table whose first rows have been read.
pub(crate) trait Rows {
    /// Reads all of it, once. Returns its columns, and what writing a file like it takes.
    fn profile(
        &mut self,
        names: &[String],
        keys: &Keys,
        pass: &mut Pass,
    ) -> io::Result<(Vec<Column>, Value)>;

    /// Reads all of it as text instead, until `each` says to stop.
    fn scan(&mut self, each: &mut dyn FnMut(&csv::StringRecord) -> bool) -> io::Result<()>;
}

pub(crate) type EachRecord<'a> = &'a mut dyn FnMut(&[String]);

#[derive(Clone, Copy)]
pub(crate) enum Output {
    /// Gives the headings and then the rows.
    Records(fn(bytes::Bytes, EachRecord) -> io::Result<()>),
    /// The checks read such text themselves, so that they can write a suppressed copy.
    Delimited { is_tabbed: bool },
}

/// How a file is laid out, under the name of its format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Layout(BTreeMap<String, Value>);

pub(crate) struct Opening {
    /// With the names that the stand-in is to have.
    pub first_rows: FirstRows,
    pub renamed: Vec<usize>,
    /// The real names of the columns that are named after samples.
    pub samples: Vec<String>,
    pub doubted: Option<Vec<String>>,
    pub warning: Option<&'static str>,
}

/// What a pass over a table works with.
pub(crate) struct Pass<'a> {
    pub identifiers: Index,
    /// How many have to share a level for it to be offered.
    pub shared_by: usize,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// The format of a file of this name, compressed or not.
pub(crate) fn of(name: &str) -> Option<&'static dyn Format> {
    let name = name.to_lowercase();
    let (_, extension) = name.trim_end_matches(".gz").trim_end_matches(".bgz").rsplit_once('.')?;
    FORMATS.into_iter().find(|format| format.extensions().contains(&extension))
}

impl Layout {
    pub(crate) fn new(format: &dyn Format, layout: Value) -> Self {
        Self([(format.name().to_owned(), layout)].into())
    }

    pub(crate) fn write(&self, columns: &[Column], cells: &Cells) -> io::Result<Vec<u8>> {
        let known =
            FORMATS.into_iter().find_map(|format| Some((format, self.0.get(format.name())?)));
        let (format, layout) = known.ok_or_else(|| io::Error::other("its format is not known"))?;
        format.write(layout, columns, cells)
    }
}

impl Pass<'_> {
    fn go_on(&self) -> io::Result<()> {
        if (self.is_cancelled)() { Err(io::ErrorKind::ConnectionAborted.into()) } else { Ok(()) }
    }
}

impl Opening {
    fn new(mut first_rows: FirstRows, samples: &[usize]) -> Self {
        let rename = |(at, number)| {
            std::mem::replace::<String>(&mut first_rows.names[at], format!("fake-{number}"))
        };
        let real: Vec<_> = samples.iter().copied().zip(1..).map(rename).collect();
        let warning = (!samples.is_empty()).then_some(samples::WARNING);
        let doubted = warning.map(|_| Vec::clone(&real));
        Self { first_rows, renamed: samples.to_vec(), samples: real, doubted, warning }
    }
}

fn refuse_too_wide(columns: usize) -> io::Result<()> {
    if columns > MAX_COLUMNS { Err(io::Error::other("it has over 50,000 columns")) } else { Ok(()) }
}
