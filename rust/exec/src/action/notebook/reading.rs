//! A notebook as text: for the model to read, and for a review to compare.

use heartwood_markup::{Page, joined};
use heartwood_protocol::{Digest, Screen};
use heartwood_visibility::notebook::digest;
use serde_json::Value;

use super::document::Document;
use super::{EditError, Executed};

/// A reading ends after the cell that passes this, and says how to go on.
const READING_BYTES: usize = 12_000;

const OUTPUT_BYTES: usize = 2000;
const MOST_PICTURES: usize = 4;
/// In base64.
const PICTURE_BYTES: usize = 1 << 20;

/// Sources alone, and unnumbered, so that a new cell does not change those after it.
pub fn as_text(bytes: &[u8]) -> Option<String> {
    let cell = |cell: &Value| {
        let kind = cell["cell_type"].as_str().unwrap_or("unknown");
        format!("── {kind} cell ──\n{}\n", joined(&cell["source"]).trim_end_matches('\n'))
    };
    Some(Document::read(bytes).ok()?.cells().iter().map(cell).collect())
}

/// The cells from `first` on, with their outputs, or `only` those that have these digests.
pub fn shown(bytes: &[u8], first: usize, only: Option<&[Digest]>) -> Result<String, EditError> {
    let document = Document::read(bytes)?;
    let mut text =
        format!("{} cells, counted from 0; kernel {:.80}\n", document.len(), document.kernel());
    if first > 0 && first >= document.len() {
        return Err(EditError::NoSuchCell(document.len()));
    }
    for (index, cell) in document.cells().iter().enumerate().skip(first) {
        if text.len() > READING_BYTES {
            return Ok(text + &format!("[There is more: read from index {index} to go on.]"));
        }
        let (kind, source) =
            (cell["cell_type"].as_str().unwrap_or("unknown"), joined(&cell["source"]));
        text += &format!("[cell {index}, {kind:.20}]\n{}\n", cut(&source, READING_BYTES));
        if source.trim_end().len() > READING_BYTES {
            text += "[Use file_editor on this cell: replacing it would lose what was left out.]\n";
        }
        let is_shown = |output: &Value| only.is_none_or(|only| only.contains(&digest(output)));
        let (own, held): (Vec<_>, Vec<_>) =
            cell["outputs"].as_array().into_iter().flatten().cloned().partition(is_shown);
        text += &outputs(index, &own);
        if !held.is_empty() {
            text += "[Its output is held, since no action made it.]\n";
        }
    }
    Ok(text)
}

/// A file's text, or if it is a notebook, its cells with their outputs.
pub fn readable(name: &str, text: String) -> String {
    let cells =
        name.to_lowercase().ends_with(".ipynb").then(|| shown(text.as_bytes(), 0, None).ok());
    cells.flatten().unwrap_or(text)
}

/// What a run made. Its last cell is never left out, since that is the one that may have failed.
pub fn results(cells: &[Executed]) -> String {
    let Some(at) = cells.iter().rposition(|cell| !cell.outputs.is_empty()) else {
        return String::new();
    };
    let (last, before) = (&cells[at], &cells[..at]);
    let mut text = String::new();
    for cell in before {
        if text.len() > READING_BYTES {
            text += &format!("[There is more: read from index {} to see it.]\n", cell.index);
            break;
        }
        text += &outputs(cell.index, &cell.outputs);
    }
    text + &outputs(last.index, &last.outputs)
}

/// A kernel sends an output for each time that a stream is flushed, which a progress bar does hundreds of times.
pub fn joined_streams(outputs: &[Value]) -> Vec<Value> {
    let is_stream = |it: &Value| it["output_type"] == "stream";
    let mut kept = Vec::<(Value, String)>::new();
    for output in outputs {
        let text = joined(&output["text"]);
        let mut streams = kept
            .iter_mut()
            .rev()
            .take_while(|(it, _)| is_stream(it) && is_stream(output))
            .enumerate();
        match streams.find(|(_, (it, _))| it["name"] == output["name"]) {
            // A bar goes on past what the other stream has printed meanwhile.
            Some((back, (_, earlier)))
                if back == 0 || earlier.contains('\r') && !earlier.ends_with('\n') =>
            {
                *earlier += &text
            }
            _ => kept.push((output.clone(), text)),
        }
    }
    let settle = |(mut output, text): (Value, String)| {
        if is_stream(&output) {
            output["text"] = Screen::whole(&text).split_inclusive('\n').collect();
        }
        output
    };
    kept.into_iter().map(settle).collect()
}

fn outputs(index: usize, outputs: &[Value]) -> String {
    let text: String = joined_streams(outputs).iter().map(output).collect();
    if text.is_empty() {
        text
    } else {
        format!("[output of cell {index}]\n{}\n", cut(&text, OUTPUT_BYTES))
    }
}

fn output(output: &Value) -> String {
    let picture = ["image/png", "image/jpeg", "image/svg+xml"]
        .into_iter()
        .find(|media| !output["data"][media].is_null());
    let text = match (output["traceback"].as_array(), picture) {
        (Some(lines), _) => {
            let lines: Vec<_> = lines.iter().filter_map(Value::as_str).collect();
            format!(
                "{}\n{}: {}",
                lines.join("\n"),
                joined(&output["ename"]),
                joined(&output["evalue"])
            )
        }
        (None, Some(media)) => format!("[a picture, {media}]"),
        (None, None) => {
            let words =
                output["data"].get("text/markdown").unwrap_or(&output["data"]["text/plain"]);
            let (words, html) = (joined(words), joined(&output["data"]["text/html"]));
            // The plain text of a styled table is only the name of its class.
            match html.contains("<table") && words.trim().lines().count() < 2
                || !html.is_empty() && words.trim_end().ends_with(" object>")
            {
                true => Page::read(&html).text.trim().to_owned(),
                false => joined(&output["text"]) + &words,
            }
        }
    };
    heartwood_protocol::safe::without_escapes(&text).trim_end().to_owned() + "\n"
}

/// The start of a table and the end of a traceback are what tell most.
fn cut(text: &str, room: usize) -> String {
    let text = text.trim_end();
    if text.len() <= room {
        return text.to_owned();
    }
    let (head, tail) =
        (text.floor_char_boundary(room / 2), text.ceil_char_boundary(text.len() - room / 2));
    format!("{}\n[... {} bytes left out ...]\n{}", &text[..head], tail - head, &text[tail..])
}

/// A service refuses the whole request over one that is no PNG or JPEG in base64, or is too large.
pub fn is_picture(digits: &str) -> bool {
    ["iVBORw0KGgo", "/9j/"].iter().any(|start| digits.starts_with(start))
        && digits.len() <= PICTURE_BYTES
        && digits.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
}

/// The last few that a run drew, as PNG in base64.
pub fn pictures(cells: &[Executed]) -> Vec<String> {
    let drawn = cells
        .iter()
        .flat_map(|cell| &cell.outputs)
        .map(|output| joined(&output["data"]["image/png"]).replace('\n', ""));

    let mut pictures: Vec<_> = drawn.filter(|digits| is_picture(digits)).collect();
    pictures.split_off(pictures.len().saturating_sub(MOST_PICTURES))
}
