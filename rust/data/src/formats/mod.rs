//! The file formats of tables. A new one is a type that implements [`Format`], and a place in
//! [`FORMATS`]: it then gets a stand-in, and its identifiers and rare values are indexed.

mod delimited;
mod excel;
mod export;
mod grid;
mod packing;
mod panics;
mod parquet;
mod pdf;
mod plink;
mod reading;
mod sas;
mod splitting;
mod spss;
mod sqlite;
mod stata;
mod vcf;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use heartwood_protocol::is_in;
use serde::Serialize;
use serde_json::Value as Json;

use self::delimited::Delimited;
pub use self::export::export_main;
pub(crate) use self::panics::guarded;
pub use self::panics::is_catching_panics;
pub use self::pdf::pdf_pages;
use self::reading::Filler;
pub(crate) use self::reading::{Reading, Sink};
pub(crate) use self::splitting::Metered;
use crate::columns::batch::{Batch, Value};
use crate::columns::column::{Column, Declared, Kind};
use crate::columns::keys::FirstRows;
use crate::columns::samples;

/// Text of a kind that its name does not give away. It has to look like a table.
const TEXT: &dyn Format = &Delimited::Unnamed;
const FORMATS: [&dyn Format; 14] = [
    &Delimited::Commas,
    &Delimited::Tabs,
    TEXT,
    &parquet::Parquet,
    &excel::Excel,
    &stata::Stata,
    &spss::Spss,
    &sas::Transport,
    &sas::Sas7bdat,
    &sqlite::Sqlite,
    &plink::Samples,
    &plink::Variants,
    &plink::Genotypes,
    &vcf::Vcf,
];
const MAX_COLUMNS: usize = 50_000;
/// Files with these extensions are not delimited text, however regular their lines are.
const NOT_TABLES: &str = "json jsonl ndjson xml html htm svg md rmd qmd ipynb py r do sas sql sh log \
    yaml yml toml ini pdf doc docx dcm nii png jpg jpeg tif tiff fa fasta fq fastq sam bam cram gitkeep \
    gitignore hl7 md5 ped";

/// By column. `None` is a missing value.
pub(crate) type Cells = Vec<Vec<Option<String>>>;

/// No error quotes the file.
pub(crate) trait Format {
    /// It is stored in each dictionary.
    fn name(&self) -> &'static str;

    /// In lower case, with spaces between.
    fn extensions(&self) -> &'static str;

    /// Reads the first rows of each of its tables. `is_headed` is the researcher's word that they
    /// name their columns.
    fn open(&self, path: &Path, is_headed: bool) -> io::Result<Vec<Source>>;

    /// Makes one file of these tables, of which there is at least one.
    fn write(&self, tables: &[Invented]) -> io::Result<Vec<u8>>;

    /// The extension of the stand-in, if a file with this one cannot be written.
    fn written_as(&self, _extension: &str) -> Option<&'static str> {
        None
    }

    /// How the checks read an output in this format, unless they have a reader of their own.
    fn output(&self) -> Option<Output> {
        None
    }
}

/// Reads a table from its first row of data.
pub(crate) type Rows = Box<dyn FnMut(Reading, Sink) -> io::Result<()>>;

/// A table whose first rows have been read.
pub(crate) struct Source {
    /// Its name, in a file that can have several.
    pub sheet: Option<String>,
    /// With the names that the stand-in is to have.
    pub first_rows: FirstRows,
    /// For each column, or for none.
    pub declared: Vec<Declared>,
    pub renamed: Vec<usize>,
    /// The real names of the columns that are named after samples.
    pub samples: Vec<String>,
    pub doubted: Option<Vec<String>>,
    pub warning: Option<&'static str>,
    pub holds: Holds,
    /// What writing a file like it takes.
    pub layout: Json,
    pub rows: Rows,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holds {
    Rows,
    /// The people of a set of genotypes.
    Samples,
    /// Variants or genotypes. Nothing is learned of them.
    Variants,
}

/// A table of a stand-in, to be written.
pub(crate) struct Invented<'a> {
    pub file: &'a str,
    pub sheet: Option<&'a str>,
    pub layout: &'a Json,
    pub columns: &'a [Column],
    pub cells: Cells,
    /// Everyone's identifier.
    pub people: &'a [String],
}

pub(crate) type EachRecord<'a> = &'a mut dyn FnMut(&[String]);

#[derive(Clone, Copy)]
pub(crate) enum Output {
    /// Gives the headings and then the rows.
    Records(fn(bytes::Bytes, EachRecord) -> io::Result<()>),
    /// The checks read such text themselves, so that they can write a suppressed copy.
    Delimited { is_tabbed: bool },
}

/// What the name of a file has after its stem, and the extension in that, in lower case.
pub(crate) fn extension(name: &str) -> (&str, String) {
    let name = name.rsplit('/').next().unwrap_or(name);
    let packed =
        name.rsplit_once('.').filter(|(_, it)| is_in(packing::EXTENSIONS, &it.to_lowercase()));
    let plain = packed.map_or(name, |(plain, _)| plain);
    let (stem, extension) = plain.rsplit_once('.').unwrap_or((plain, ""));
    (&name[stem.len()..], extension.to_lowercase())
}

/// A file's name, without its folders and its [`extension`].
pub(crate) fn stem(name: &str) -> &str {
    let name = name.rsplit('/').next().unwrap_or(name);
    &name[..name.len() - extension(name).0.len()]
}

/// The format that a file's name says it has, compressed or not.
pub(crate) fn of(name: &str) -> Option<&'static dyn Format> {
    let (_, extension) = extension(name);
    FORMATS.into_iter().find(|format| is_in(format.extensions(), &extension))
}

/// As [`of`], or else text that starts as a table does.
pub(crate) fn of_file(path: &Path) -> Option<&'static dyn Format> {
    let name = path.file_name()?.to_str()?;
    // macOS and Excel leave such files beside the real ones.
    if name.starts_with("._") || name.starts_with("~$") {
        return None;
    }
    of(name).or_else(|| {
        let (ending, extension) = extension(name);
        if is_in(NOT_TABLES, &extension) {
            return None;
        }
        let mut start = Vec::new();
        File::open(path).ok()?.take(512).read_to_end(&mut start).ok()?;
        let is_packed =
            ending.len() > extension.len() + 1 || extension.is_empty() && !ending.is_empty();
        let may_be_text = is_packed || !start.contains(&0) || start.starts_with(&[0xff, 0xfe]);
        (may_be_text && TEXT.open(path, false).is_ok()).then_some(TEXT)
    })
}

pub(crate) fn named(name: &str) -> io::Result<&'static dyn Format> {
    let found = FORMATS.into_iter().find(|format| format.name() == name);
    found.ok_or_else(|| io::Error::other("its format is not known"))
}

impl Source {
    fn new(first_rows: FirstRows, samples: &[usize]) -> Self {
        let mut first_rows = first_rows;
        let rename = |(at, number)| {
            std::mem::replace::<String>(&mut first_rows.names[at], format!("fake{number}"))
        };
        let real: Vec<_> = samples.iter().copied().zip(1..).map(rename).collect();
        let warning = (!samples.is_empty()).then_some(samples::WARNING);
        Self {
            sheet: None,
            first_rows,
            declared: Vec::new(),
            renamed: samples.to_vec(),
            doubted: warning.map(|_| real.clone()),
            samples: real,
            warning,
            holds: Holds::Rows,
            layout: Json::Null,
            rows: Box::new(|_, _| Ok(())),
        }
    }

    /// Of a format that keeps its columns' names apart from its rows.
    fn typed(
        names: Vec<String>,
        declared: Vec<Declared>,
        mut rows: Rows,
        is_headed: bool,
    ) -> io::Result<Self> {
        refuse_too_wide(names.len())?;
        let first = reading::first_rows(&mut rows)?;
        let samples = if is_headed { Vec::new() } else { samples::find(&names, &first) };
        Ok(Self { declared, rows, ..Self::new(FirstRows { names, rows: first }, &samples) })
    }

    fn with_layout(self, layout: impl Serialize) -> io::Result<Self> {
        Ok(Self { layout: serde_json::to_value(layout)?, ..self })
    }
}

impl Invented<'_> {
    fn rows(&self) -> usize {
        self.cells.first().map_or(0, Vec::len)
    }

    fn text(&self, at: usize, row: usize) -> &str {
        self.cells[at][row].as_deref().or(self.columns[at].missing.as_deref()).unwrap_or_default()
    }

    /// In bytes, of a column's longest cell.
    fn width(&self, at: usize) -> usize {
        (0..self.rows()).map(|row| self.text(at, row).len()).fold(1, usize::max)
    }

    /// A date is its days.
    fn number(&self, at: usize, row: usize) -> Option<f64> {
        let cell = self.cells[at][row].as_deref()?;
        cell.parse().ok().or_else(|| crate::columns::dates::moment(cell))
    }

    /// A column's values with their labels. If it has labels and none was kept, they are invented.
    fn labels(&self, at: usize) -> BTreeMap<&str, String> {
        let column = &self.columns[at];
        let kept =
            column.values.levels.iter().filter_map(|it| Some((&*it.value, it.label.clone()?)));
        let kept = BTreeMap::from_iter(kept);
        if !kept.is_empty() || !column.is_labelled {
            return kept;
        }
        let has_few = column.is_category || matches!(column.kind, Kind::Flag(..));
        let values = self.cells[at].iter().flatten().map(String::as_str).filter(|_| has_few);
        let values = values.chain((!has_few).then_some("0"));
        values.map(|value| (value, format!("label {value}"))).collect()
    }
}

fn refuse_too_wide(columns: usize) -> io::Result<()> {
    if columns > MAX_COLUMNS { Err(io::Error::other("it has over 50,000 columns")) } else { Ok(()) }
}

fn label(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|label| !label.is_empty())
}
