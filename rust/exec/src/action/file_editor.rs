//! The `file_editor` tool. It runs in the sandbox, in a process of its own, so that it can
//! never reach more than a command can.

use std::fmt::Write as _;
use std::io::{self, Write as _};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_project::files::{Excerpt, MAX_TEXT_BYTES, ProjectPath};
use heartwood_protocol::{Basis, Code, Diagnostic, Digest, FileKind, Result};
use heartwood_sandbox::Policy;
use serde::{Deserialize, Serialize};

use super::edit::EditError;
use super::{Edit, Operation, notebook};

/// A view ends after the line that passes this, and says how to go on.
const VIEW_BYTES: usize = 12_000;
const PDF_BYTES: u64 = 64 << 20;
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
    let file = match operation {
        Operation::View { .. } if basis.path.starts_with('/') => ProjectPath::outside(&basis.path),
        _ => ProjectPath::resolve(root, &format!("./{}", basis.path))?,
    };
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

/// The real path of `path`, if it is in an input outside the project. Only the names are compared
/// before that is known, since why a path elsewhere cannot be followed is a fact about the outside.
pub fn in_input(policy: &Policy, path: &str) -> Option<String> {
    let inputs = policy.visibility.iter().flat_map(|it| &it.rules.inputs);
    let outside = inputs.filter(|input| !input.starts_with(policy.project()));
    let mut found = outside.filter_map(|input| {
        let root = if input.is_dir() { input } else { input.parent()? };
        let real = root.join(
            ProjectPath::resolve(root, &policy.project().join(path).to_string_lossy())
                .ok()?
                .as_str(),
        );
        real.starts_with(input).then(|| real.components().as_path().to_string_lossy().into_owned())
    });
    found.next().filter(|_| ProjectPath::resolve(policy.project(), path).is_err())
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

fn pdf_text(file: &ProjectPath) -> Result<Excerpt> {
    let (bytes, _) = file.start(PDF_BYTES)?;
    let pages = heartwood_data::pdf_pages(&bytes).map_err(|error| {
        Code::NotText.says(
            format!("`{}` cannot be read: {error}, or over 64 MiB", file.as_str()),
            "ask the researcher for its text",
        )
    })?;
    let page = |(number, text): (u32, io::Result<String>)| {
        let text = text.ok().filter(|it| !it.trim().is_empty());
        format!(
            "[page {number}]\n{}\n",
            text.as_deref().map_or("[No text could be read.]", str::trim_end)
        )
    };
    let text =
        String::from_iter(pages.map(page)) + "[Layout and symbols such as ≥ may have been lost.]";
    Ok(Excerpt { text, is_whole: true })
}

/// A picture is given in base64, and anything else as numbered lines.
fn view(file: &ProjectPath, (first, last): (i64, i64)) -> Result<String> {
    let (start, _) = file.start(9)?;
    if notebook::is_picture(&BASE64_STANDARD.encode(&start)) {
        let digits = BASE64_STANDARD.encode(file.start(MAX_TEXT_BYTES)?.0);
        return Some(digits).filter(|it| notebook::is_picture(it)).ok_or_else(|| {
            Code::NotText.says(
                format!("`{}` is a picture of over 750 KB", file.as_str()),
                "save a smaller copy, and view that",
            )
        });
    }
    let excerpt =
        if start.starts_with(b"%PDF-") { pdf_text(file)? } else { file.excerpt(MAX_TEXT_BYTES)? };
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
