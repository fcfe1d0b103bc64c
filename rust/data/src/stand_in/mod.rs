//! Stand-ins: what is learned of a table in one pass, and the table that is invented from it.

mod column;
mod dates;
mod delimited;
mod file_names;
mod header;
mod invent;
mod parquet;
mod watch;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::column::{Column, Kind};
use self::delimited::Framing;
pub(crate) use self::file_names::{disguise, long_number};
pub(crate) use self::invent::Inventor;
use crate::identifiers::Index;
use crate::names;

const MAX_COLUMNS: usize = 50_000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Table {
    /// Below the stand-in's folder.
    pub file: String,
    pub columns: Vec<Column>,
    format: Format,
}

#[derive(Serialize, Deserialize)]
enum Format {
    Delimited(Framing),
    /// The real file, whose schema is read again.
    Parquet(PathBuf),
}

/// What a pass over a table works with.
pub(crate) struct Pass<'a> {
    pub identifiers: Index,
    pub is_cancelled: &'a dyn Fn() -> bool,
    /// About the table being read.
    pub warnings: Vec<&'static str>,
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

impl Table {
    /// No error quotes the file.
    pub(crate) fn profile(
        path: &Path,
        kind: FileType,
        file: String,
        pass: &mut Pass,
    ) -> io::Result<Self> {
        let (columns, format) = match kind {
            FileType::Parquet => (parquet::profile(path, pass)?, Format::Parquet(path.to_owned())),
            FileType::Delimited { is_tabbed } => {
                let (columns, framing) = delimited::profile(path, is_tabbed, pass)?;
                (columns, Format::Delimited(framing))
            }
        };
        Ok(Self { file, columns, format })
    }

    pub(crate) fn invent(&self, inventor: &mut Inventor) -> io::Result<Vec<u8>> {
        let cells = inventor.cells(&self.columns, usize::MAX);
        match &self.format {
            Format::Delimited(framing) => framing.write(&self.columns, &cells),
            Format::Parquet(real) => parquet::write(real, &self.columns, &cells),
        }
    }
}

/// Spells keys of one name, and all that name participants, alike. A table can be too short to tell.
pub(crate) fn align_keys(tables: &mut [Table]) {
    let (mut masks, mut keys) = (HashMap::new(), Vec::new());
    for column in tables.iter_mut().flat_map(|table| &mut table.columns) {
        if let Kind::TextKey { mask } = &mut column.kind {
            let words = if names::is_participant(&column.name) {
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
