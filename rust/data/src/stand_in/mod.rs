//! Stand-ins: what is learned of a table in one pass, and the table that is invented from it.

mod column;
mod dates;
mod delimited;
mod file_names;
mod header;
mod invent;
mod keys;
mod parquet;
mod samples;
mod watch;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub(crate) use self::column::{Column, Kind};
use self::delimited::Framing;
pub(crate) use self::file_names::{disguise, disguise_people, long_number};
pub(crate) use self::invent::Inventor;
pub(crate) use self::keys::{Chosen, Joins};
use self::keys::{Glance, Keys};
use crate::identifiers::{self, Index};
use crate::names;

const MAX_COLUMNS: usize = 50_000;

/// By column. `None` is a missing value.
pub(crate) type Cells = Vec<Vec<Option<String>>>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Table {
    /// Below the stand-in's folder.
    pub file: String,
    pub columns: Vec<Column>,
    pub participant: Option<String>,
    /// What was not copied of its first row, since that may be data.
    pub doubted: Option<Vec<String>>,
    format: Format,
}

/// A table whose first rows have been read.
pub(crate) struct Begun {
    opening: Opening,
    reader: Reader,
}

enum Reader {
    Delimited(delimited::Reader),
    Parquet(parquet::Reader, PathBuf),
}

struct Opening {
    /// With the names that the stand-in is to have.
    glance: Glance,
    renamed: Vec<usize>,
    /// The real names of the columns that are named after samples.
    samples: Vec<String>,
    doubted: Option<Vec<String>>,
    warning: Option<&'static str>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Format {
    Delimited(Framing),
    /// The real file, whose schema is read again.
    Parquet(PathBuf),
}

/// What a pass over a table works with.
pub(crate) struct Pass<'a> {
    pub identifiers: Index,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileType {
    Delimited { is_tabbed: bool },
    Parquet,
}

impl FileType {
    pub(crate) fn of(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        match name.trim_end_matches(".gz").trim_end_matches(".bgz").rsplit_once('.')?.1 {
            "csv" => Some(Self::Delimited { is_tabbed: false }),
            "tsv" | "tab" => Some(Self::Delimited { is_tabbed: true }),
            "parquet" | "pq" => Some(Self::Parquet),
            _ => None,
        }
    }
}

impl Pass<'_> {
    fn go_on(&self) -> io::Result<()> {
        if (self.is_cancelled)() { Err(io::ErrorKind::ConnectionAborted.into()) } else { Ok(()) }
    }
}

impl Opening {
    fn new(mut glance: Glance, samples: &[usize]) -> Self {
        let rename = |(at, number)| {
            std::mem::replace::<String>(&mut glance.names[at], format!("fake-{number}"))
        };
        let real: Vec<_> = samples.iter().copied().zip(1..).map(rename).collect();
        let warning = (!samples.is_empty()).then_some(samples::WARNING);
        let doubted = warning.map(|_| Vec::clone(&real));
        Self { glance, renamed: samples.to_vec(), samples: real, doubted, warning }
    }
}

/// No error quotes the file.
impl Begun {
    /// `is_headed` is the researcher's word that its first row holds column names.
    pub(crate) fn new(path: &Path, kind: FileType, is_headed: bool) -> io::Result<Self> {
        let (opening, reader) = match kind {
            FileType::Parquet => parquet::begin(path, is_headed)
                .map(|(opening, reader)| (opening, Reader::Parquet(reader, path.to_owned()))),
            FileType::Delimited { is_tabbed } => delimited::begin(path, is_tabbed, is_headed)
                .map(|(opening, reader)| (opening, Reader::Delimited(reader))),
        }?;
        Ok(Self { opening, reader })
    }

    pub(crate) fn glance(&self) -> &Glance {
        &self.opening.glance
    }

    /// Neither its rows nor its columns say whose it is.
    pub(crate) fn is_keyless(&self) -> bool {
        self.opening.samples.is_empty()
            && Keys::of(self.glance(), &Joins::default(), Chosen::Nothing).participant.is_none()
    }

    pub(crate) fn warning(&self) -> Option<&'static str> {
        self.opening.warning
    }

    /// Reads the rest. Also says whether it has identifiers that are now in the index.
    pub(crate) fn profile(
        self,
        file: String,
        joins: &Joins,
        chosen: Chosen,
        pass: &mut Pass,
    ) -> io::Result<(Table, bool)> {
        let Opening { glance, renamed, samples, doubted, .. } = self.opening;
        samples
            .iter()
            .try_for_each(|name| pass.identifiers.note(identifiers::hash(name.as_bytes())))?;
        // A matrix has its people across, and its rows are something else.
        let is_matrix =
            !samples.is_empty() && !glance.names.iter().any(|name| names::numbers_people(name));
        let has_no_people = is_matrix && samples::has_features(&glance.names, &glance.rows);
        let chosen = if has_no_people && matches!(chosen, Chosen::Nothing) {
            Chosen::NoColumn
        } else {
            chosen
        };
        let (keys, names) = (Keys::of(&glance, joins, chosen), &glance.names);
        let (mut columns, format) = match self.reader {
            Reader::Parquet(reader, path) => {
                (reader.profile(names, &keys, pass)?, Format::Parquet(path))
            }
            Reader::Delimited(mut reader) => {
                (reader.profile(names, &keys, pass)?, Format::Delimited(reader.framing))
            }
        };
        renamed.into_iter().for_each(|at| columns[at].is_renamed = true);
        // One person can have a value in any number of these rows.
        columns
            .iter_mut()
            .filter(|_| is_matrix || keys.is_finer)
            .for_each(|column| column.levels.clear());
        let participant = keys.participant.map(|at| names[at].clone());
        let is_indexed = !(keys.indexed.is_empty() && samples.is_empty());
        Ok((Table { file, columns, participant, doubted, format }, is_indexed))
    }
}

impl Table {
    /// The file, and its cells by column.
    pub(crate) fn invent(&self, inventor: &mut Inventor) -> io::Result<(Vec<u8>, Cells)> {
        let cells = inventor.cells(&self.columns);
        let bytes = match &self.format {
            Format::Delimited(framing) => framing.write(&self.columns, &cells),
            Format::Parquet(real) => parquet::write(real, &self.columns, &cells),
        };
        Ok((bytes?, cells))
    }
}

/// Spells keys of one name, and all that name participants, alike. A table can be too short to tell.
pub(crate) fn align_keys(tables: &mut [Table]) {
    let (mut masks, mut keys) = (HashMap::new(), Vec::new());
    for column in tables.iter_mut().flat_map(|table| &mut table.columns) {
        if let Kind::TextKey { mask } = &mut column.kind {
            let words = if column.is_person || names::is_participant(&column.name) {
                Vec::new()
            } else {
                names::words(&column.name)
            };
            let name = words.concat();
            let shared = masks.entry(name.clone()).or_insert(None);
            *shared = shared.take().or(mask.clone());
            keys.push((name, mask));
        }
    }
    keys.into_iter().for_each(|(name, mask)| mask.clone_from(&masks[&name]));
}

fn refuse_too_wide(columns: usize) -> io::Result<()> {
    if columns > MAX_COLUMNS { Err(io::Error::other("it has over 50,000 columns")) } else { Ok(()) }
}
