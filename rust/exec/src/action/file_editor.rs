//! The `file_editor` tool. It runs in the sandbox, in a process of its own, so that it can
//! never reach more than a command can.

use std::fmt::Write as _;
use std::io::{self, Write as _};
use std::path::Path;

use heartwood_project::files::{MAX_TEXT_BYTES, ProjectPath};
use heartwood_protocol::{Basis, Code, Diagnostic, Digest, FileKind, Result};
use serde::{Deserialize, Serialize};

use super::edit::EditError;
use super::{Edit, Operation, notebook};

/// A view ends after the line that passes this, and says how to go on.
const VIEW_BYTES: usize = 12_000;
const LINE_CHARS: usize = 1000;

/// What the tool reads on its standard input.
#[derive(Serialize, Deserialize)]
pub struct FileRequest {
    pub operation: Operation,
    /// What the call's path led to when it was reviewed, and what the file must hold now.
    pub basis: Basis,
    /// For a notebook that is held, the only outputs that may be shown.
    pub shown_outputs: Option<Vec<Digest>>,
}

/// Returns the exit status.
pub fn file_tool_main() -> i32 {
    let order = serde_json::from_reader(io::stdin().lock()).map_err(io::Error::from);
    let done = match order.and_then(|order| Ok((std::env::current_dir()?, order))) {
        Ok((root, order)) => carry_out(&root, &order),
        Err(error) => Err(Code::CannotLaunch.says(error.to_string(), "run `heartwood doctor`")),
    };
    let (text, status) = match done {
        Ok(text) => (text, 0),
        Err(error) => (refusal(&error), 1),
    };
    if io::stdout().write_all(text.as_bytes()).is_ok() { status } else { 1 }
}

fn carry_out(
    root: &Path,
    FileRequest { operation, basis, shown_outputs }: &FileRequest,
) -> Result<String> {
    let file = ProjectPath::resolve(root, &format!("./{}", basis.path))?;
    if file.as_str() != basis.path {
        return Err(file.conflict());
    }
    match operation {
        Operation::View { .. } if file.is_folder() => list(&file),
        Operation::View { view_range } => view(&file, view_range.unwrap_or((1, -1))),
        Operation::Read { index } => {
            let bytes = file.read()?.ok_or_else(|| EditError::Missing.about(file.as_str()))?;
            notebook::shown(&bytes, index.unwrap_or(0), shown_outputs.as_deref())
                .map_err(|error| error.about(file.as_str()))
        }
        Operation::Run { .. } => {
            unreachable!("a kernel runs it, and this tool only saves its outputs")
        }
        Operation::Edit(edit) => {
            let before = file.read()?;
            if before.as_ref().map(Digest::of) != basis.digest {
                return Err(file.conflict());
            }
            let after = edit
                .apply_to(file.as_str(), before.as_deref())
                .map_err(|error| error.about(file.as_str()))?;
            file.replace(&after, basis.digest.as_ref())?;
            let done = match (edit, before) {
                (_, None) => "Created",
                (Edit::Create { .. }, Some(_)) => "Replaced",
                _ => "Edited",
            };
            Ok(format!("{done} {}.", file.as_str()))
        }
    }
}

fn list(folder: &ProjectPath) -> Result<String> {
    let mut text = format!("{} holds:\n", folder.as_str());
    for entry in folder.list(usize::MAX)? {
        let _ = match (entry.kind, entry.bytes) {
            (FileKind::Folder, _) => writeln!(text, "{}/", entry.name),
            (_, Some(bytes)) => writeln!(text, "{} ({bytes} bytes)", entry.name),
            _ => writeln!(text, "{}", entry.name),
        };
    }
    Ok(text)
}

fn view(file: &ProjectPath, (first, last): (i64, i64)) -> Result<String> {
    let excerpt = file.excerpt(MAX_TEXT_BYTES)?;
    let wanted = (1..).zip(excerpt.text.lines()).skip_while(|(number, _)| *number < first);
    let mut text = String::new();
    for (number, line) in wanted.take_while(|(number, _)| last == -1 || *number <= last) {
        if text.len() > VIEW_BYTES {
            return Ok(text + &format!("[There is more: use view_range [{number}, -1] to go on.]"));
        }
        let cut = if line.chars().nth(LINE_CHARS).is_some() { " [line cut]" } else { "" };
        let _ = writeln!(text, "{number:>6}\t{line:.LINE_CHARS$}{cut}");
    }
    let reached_the_end = last == -1 || excerpt.text.lines().nth(last as usize).is_none();
    if reached_the_end && !excerpt.is_whole {
        text += "[Only the first 16 MiB can be viewed; use the terminal for the rest.]";
    } else if text.is_empty() {
        text = format!("[The file has {} lines.]", excerpt.text.lines().count());
    }
    Ok(text)
}

/// A tool's refusal, as the model reads it.
pub fn refusal(error: &Diagnostic) -> String {
    format!("Error: {error}\nNext: {}", error.hint)
}
