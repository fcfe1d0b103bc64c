//! The `notebook` tool: cells to read, edit and run. Its edits take the path of the file editor's,
//! so they are tied to the bytes that were reviewed.

mod document;
mod kernel;
mod reading;

use heartwood_markup::joined;
use heartwood_protocol::Digest;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::document::Document;
pub use self::kernel::Launch;
pub use self::reading::{as_text, is_picture, joined_streams, pictures, readable, results, shown};
use super::edit::EditError;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum CellEdit {
    /// With `source`, it has a first cell.
    Create {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        kernel: Option<String>,
        cell_type: CellType,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        source: Option<String>,
    },
    /// Without `index`, at the end.
    Insert {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        index: Option<usize>,
        cell_type: CellType,
        source: String,
    },
    /// Without `cell_type`, it keeps its own.
    Replace {
        index: usize,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cell_type: Option<CellType>,
        source: String,
    },
    Delete {
        index: usize,
    },
    /// What a run made. No model can ask for this.
    Record {
        cells: Vec<Executed>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CellType {
    Code,
    Markdown,
    Raw,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Executed {
    pub index: usize,
    pub execution_count: Option<u64>,
    pub outputs: Vec<Value>,
}

impl CellEdit {
    pub fn apply(&self, before: Option<&[u8]>) -> Result<Vec<u8>, EditError> {
        let open = || Document::read(before.ok_or(EditError::Missing)?);
        match self {
            Self::Create { .. } if before.is_some_and(|bytes| !bytes.is_empty()) => {
                Err(EditError::NotebookExists)
            }
            Self::Create { kernel, cell_type, source } => {
                let empty = document::empty(kernelspec(kernel.as_deref().unwrap_or("python3")));
                match source {
                    Some(source) => Document::read(&empty)?.insert(0, *cell_type, source),
                    None => Ok(empty),
                }
            }
            Self::Insert { index, cell_type, source } => {
                let document = open()?;
                document.insert(index.unwrap_or(document.len()), *cell_type, source)
            }
            Self::Replace { index, cell_type, source } => {
                open()?.replace(*index, *cell_type, source)
            }
            Self::Delete { index } => open()?.delete(*index),
            Self::Record { cells } => open()?.record(cells),
        }
    }

    /// For a review, where the notebook is not there yet.
    pub fn source(&self) -> &str {
        match self {
            Self::Create { source, .. } => source.as_deref().unwrap_or_default(),
            Self::Insert { source, .. } | Self::Replace { source, .. } => source,
            Self::Delete { .. } | Self::Record { .. } => "",
        }
    }
}

fn kernelspec(name: &str) -> Value {
    match name.to_lowercase().as_str() {
        "r" | "ir" => json!({ "display_name": "R", "language": "R", "name": "ir" }),
        "python" | "python3" => {
            json!({ "display_name": "Python 3", "language": "python", "name": "python3" })
        }
        _ => json!({ "display_name": name, "name": name }),
    }
}

/// The code of every cell that a run would execute.
pub fn code(bytes: &[u8]) -> Result<String, EditError> {
    code_of(&Document::read(bytes)?)
}

fn code_of(document: &Document) -> Result<String, EditError> {
    let shown =
        |(index, cell): (usize, &Value)| match (cell.get("outputs"), cell.get("execution_count")) {
            (Some(_), Some(_)) => {
                Ok(format!("# Cell {index}\n{}\n", joined(&cell["source"]).trim_end()))
            }
            _ => Err(EditError::InvalidCell(index)),
        };
    document
        .cells()
        .iter()
        .enumerate()
        .filter(|(_, cell)| cell["cell_type"] == "code")
        .map(shown)
        .collect()
}

pub fn kernel(bytes: &[u8]) -> Option<String> {
    Some(Document::read(bytes).ok()?.kernel().to_owned())
}

/// Of what a review shows: the kernel, and each cell's type and source. `None` if it is no notebook.
pub fn gist(bytes: Option<&[u8]>) -> Option<Digest> {
    let document = Document::read(bytes?).ok()?;
    let cell = |cell: &Value| json!([cell["cell_type"], joined(&cell["source"])]);
    let cells: Vec<_> = document.cells().iter().map(cell).collect();
    Some(Digest::of(json!([document.kernel(), cells]).to_string()))
}

#[cfg(test)]
mod tests;
