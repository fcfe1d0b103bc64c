//! What a notebook holds besides its cells' sources.
//!
//! A *result* is an output, a pasted picture, or metadata that is not known to be harmless, such as
//! the state of a widget. Each is known by a digest that outlasts Jupyter's saving the file again.

use std::sync::{Mutex, PoisonError};

use heartwood_protocol::{Digest, is_in};
use serde_json::Value;

use crate::{Ground, Made, MadeKind, Subject};

/// As much as the notebook tool reads.
const MAX_BYTES: u64 = 16 << 20;
const REMEMBERED: usize = 500;

const FIELDS: &str = "cells metadata nbformat nbformat_minor";
const CELL_FIELDS: &str = "cell_type id metadata source execution_count outputs";
const METADATA: &str = "kernelspec language_info jupytext authors title celltoolbar toc toc-autonumbering \
    orig_nbformat interpreter vscode tags name collapsed scrolled jupyter editable deletable slideshow \
    execution ExecuteTime trusted raw_mimetype lines_to_next_cell id colab outputId accelerator pycharm";

pub(crate) fn judge(file: &Subject, made: Option<&Made>) -> Ground {
    let known = made.map_or(&[][..], |made| &made.outputs);
    match remembered(file) {
        None => Ground::Unknown,
        Some(results) if results.iter().all(|result| known.contains(result)) => Ground::Notebook,
        Some(_) => Ground::Outputs,
    }
}

/// The service asks about every notebook at every step, and they can be large.
fn remembered(file: &Subject) -> Option<Vec<Digest>> {
    static READ: Mutex<Vec<(MadeKind, Option<Vec<Digest>>)>> = Mutex::new(Vec::new());
    let (thing, read) =
        (MadeKind::of(file.metadata), || READ.lock().unwrap_or_else(PoisonError::into_inner));
    if let Some((_, results)) = read().iter().find(|(known, _)| *known == thing) {
        return results.clone();
    }
    let found = results(&file.content(MAX_BYTES)?);
    // File times move in ticks, so one that has just changed can change again unseen.
    let age = file.metadata.modified().ok().and_then(|at| at.elapsed().ok());
    if age.is_some_and(|age| age.as_secs() > 2) {
        let mut read = read();
        read.insert(0, (thing, found.clone()));
        read.truncate(REMEMBERED);
    }
    found
}

/// `None` if it is not a notebook of format 4.
pub(crate) fn results(bytes: &[u8]) -> Option<Vec<Digest>> {
    let text = str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Some(Vec::new());
    }
    let notebook: Value = serde_json::from_str(text).ok()?;
    let mut found = unknown(&notebook, FIELDS)?;
    for cell in notebook["cells"].as_array()? {
        found.extend(unknown(cell, CELL_FIELDS)?);
        if let Some(outputs) = cell.get("outputs") {
            found.extend(outputs.as_array()?);
        }
    }
    Some(found.into_iter().map(digest).collect())
}

/// The values of an object, and of its metadata, that are neither listed nor empty.
fn unknown<'a>(object: &'a Value, listed: &'static str) -> Option<Vec<&'a Value>> {
    let but = |object: &'a Value, listed: &'static str| {
        let fields = object.as_object()?.iter().filter(move |(name, _)| !is_in(listed, name));
        Some(fields.map(|(_, value)| value))
    };
    let metadata = object.get("metadata").map(|metadata| but(metadata, METADATA));
    let metadata = metadata.map_or(Some(None), |fields| fields.map(Some))?;
    let is_empty = |value: &Value| match value {
        Value::Null | Value::Bool(_) => true,
        other => other.as_object().is_some_and(serde_json::Map::is_empty),
    };
    let all = but(object, listed)?.chain(metadata.into_iter().flatten());
    Some(all.filter(|value| !is_empty(value)).collect())
}

pub fn digest(result: &Value) -> Digest {
    Digest::of(plain(result).to_string())
}

/// The format lets a text be one string or a list of its lines.
fn plain(value: &Value) -> Value {
    match value {
        Value::String(text) => text.trim_end().into(),
        Value::Array(lines) if lines.iter().all(Value::is_string) => {
            String::from_iter(lines.iter().filter_map(Value::as_str)).trim_end().into()
        }
        Value::Array(items) => items.iter().map(plain).collect(),
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(name, _)| *name);
            fields.into_iter().map(|(name, value)| (name.clone(), plain(value))).collect()
        }
        other => other.clone(),
    }
}
