//! A notebook's file, changed in place: no byte moves but those of the fields that an edit is about.

use std::collections::BTreeMap;
use std::ops::Range;

use heartwood_protocol::Digest;
use serde::{Deserialize, Serialize};
use serde_json::ser::PrettyFormatter;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{CellType, EditError, Executed};

pub(super) struct Document<'a> {
    text: &'a str,
    list: &'a RawValue,
    cells: Vec<&'a RawValue>,
    values: Vec<Value>,
    /// From format 4.5 on a cell must have one, and before it none may.
    has_ids: bool,
    metadata: Value,
}

#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(borrow)]
    cells: Option<&'a RawValue>,
    #[serde(default)]
    metadata: Value,
    nbformat: u32,
    #[serde(default)]
    nbformat_minor: u32,
}

type Splice = (Range<usize>, String);

pub(super) fn empty(kernelspec: Value) -> Vec<u8> {
    let notebook = json!({ "cells": [], "metadata": { "kernelspec": kernelspec }, "nbformat": 4, "nbformat_minor": 5 });
    (pretty(&notebook, " ") + "\n").into_bytes()
}

impl<'a> Document<'a> {
    pub(super) fn read(bytes: &'a [u8]) -> Result<Self, EditError> {
        let text = str::from_utf8(bytes).map_err(|_| EditError::NotNotebook)?;
        let outline = match text.trim_start_matches('\u{feff}').trim() {
            "" => return Err(EditError::EmptyNotebook),
            json => serde_json::from_str(json).map_err(|_| EditError::NotNotebook)?,
        };
        let (list, metadata, has_ids) = match outline {
            Outline { cells: Some(list), metadata, nbformat: 4, nbformat_minor } => {
                (list, metadata, nbformat_minor >= 5)
            }
            Outline { nbformat: old @ ..4, .. } => return Err(EditError::OldNotebook(old)),
            _ => return Err(EditError::NotNotebook),
        };
        let cells: Vec<&RawValue> =
            serde_json::from_str(list.get()).map_err(|_| EditError::NotNotebook)?;
        // Python reads more than JSON allows, and would run a cell that no review could show.
        let value = |(index, cell): (usize, &&RawValue)| {
            serde_json::from_str(cell.get())
                .ok()
                .filter(Value::is_object)
                .ok_or(EditError::InvalidCell(index))
        };
        let values = cells.iter().enumerate().map(value).collect::<Result<_, _>>()?;
        Ok(Self { text, list, cells, values, has_ids, metadata })
    }

    pub(super) fn kernel(&self) -> &str {
        self.metadata["kernelspec"]["name"].as_str().unwrap_or("python3")
    }

    pub(super) fn len(&self) -> usize {
        self.cells.len()
    }

    pub(super) fn cells(&self) -> &[Value] {
        &self.values
    }

    /// All that a run needs. The kernel shares a sandbox with whatever is given this, so it has none of
    /// the old outputs.
    pub(super) fn for_running(&self) -> String {
        let cell = |cell: &Value| {
            let kind = serde_json::from_value(cell["cell_type"].clone()).unwrap_or(CellType::Raw);
            let tags =
                cell["metadata"].get("tags").map_or(json!({}), |tags| json!({ "tags": tags }));
            new_cell(kind, &heartwood_markup::joined(&cell["source"]), tags)
        };
        let cells: Vec<_> = self.values.iter().map(cell).collect();
        json!({ "cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4 }).to_string()
    }

    pub(super) fn insert(
        &self,
        index: usize,
        kind: CellType,
        source: &str,
    ) -> Result<Vec<u8>, EditError> {
        let mut cell = new_cell(kind, source, json!({}));
        if self.has_ids {
            // Not random, since the review and the edit each make it, and must agree.
            cell["id"] =
                Digest::of_parts([self.text, source, &index.to_string()]).hex()[..8].into();
        }
        let (cell, gap) = (self.spell(&cell, 2), self.line_break(2));
        let splice = match (self.cells.get(index), self.cells.last()) {
            _ if index > self.len() => return Err(EditError::NoSuchCell(self.len())),
            (Some(next), _) => {
                (self.span(next).start..self.span(next).start, format!("{cell},{gap}"))
            }
            (None, Some(last)) => {
                (self.span(last).end..self.span(last).end, format!(",{gap}{cell}"))
            }
            (None, None) => (self.span(self.list), format!("[{gap}{cell}{}]", self.line_break(1))),
        };
        Ok(self.spliced(vec![splice]))
    }

    /// Its outputs go, since other code made them.
    pub(super) fn replace(
        &self,
        index: usize,
        kind: Option<CellType>,
        source: &str,
    ) -> Result<Vec<u8>, EditError> {
        let old = self.values.get(index).ok_or(EditError::NoSuchCell(self.len()))?;
        let own = serde_json::from_value(old["cell_type"].clone()).ok();
        let kind = kind.or(own).unwrap_or(CellType::Code);
        let mut new = new_cell(kind, source, old.get("metadata").cloned().unwrap_or(json!({})));
        let changed = ["source", "outputs", "execution_count"]
            .into_iter()
            .filter_map(|key| Some((key, new.get(key)?.clone())));
        if let Some(splices) = self.set(index, changed).filter(|_| own == Some(kind)) {
            return Ok(self.spliced(splices));
        }
        for kept in ["id"].into_iter().chain((kind != CellType::Code).then_some("attachments")) {
            if let Some(value) = old.get(kept) {
                new[kept] = value.clone();
            }
        }
        Ok(self.spliced(vec![(self.span(self.cell(index)?), self.spell(&new, 2))]))
    }

    pub(super) fn delete(&self, index: usize) -> Result<Vec<u8>, EditError> {
        let own = self.span(self.cell(index)?);
        let splice = match (self.cells.get(index + 1), index.checked_sub(1)) {
            (Some(next), _) => (own.start..self.span(next).start, ""),
            (None, Some(before)) => (self.span(self.cells[before]).end..own.end, ""),
            (None, None) => (self.span(self.list), "[]"),
        };
        Ok(self.spliced(vec![(splice.0, splice.1.to_owned())]))
    }

    pub(super) fn record(&self, cells: &[Executed]) -> Result<Vec<u8>, EditError> {
        let by_index: BTreeMap<_, _> = cells.iter().map(|cell| (cell.index, cell)).collect();
        let splices = by_index.into_iter().map(|(index, cell)| {
            self.set(
                index,
                [
                    ("execution_count", json!(cell.execution_count)),
                    ("outputs", json!(cell.outputs)),
                ],
            )
        });
        Ok(self
            .spliced(splices.collect::<Option<Vec<_>>>().ok_or(EditError::NotNotebook)?.concat()))
    }

    fn cell(&self, index: usize) -> Result<&'a RawValue, EditError> {
        self.cells.get(index).copied().ok_or(EditError::NoSuchCell(self.len()))
    }

    /// `None` if the cell lacks one of the fields.
    fn set(
        &self,
        index: usize,
        values: impl IntoIterator<Item = (&'static str, Value)>,
    ) -> Option<Vec<Splice>> {
        let fields: BTreeMap<String, &RawValue> =
            serde_json::from_str(self.cells.get(index)?.get()).ok()?;
        values
            .into_iter()
            .map(|(key, value)| Some((self.span(fields.get(key)?), self.spell(&value, 3))))
            .collect()
    }

    fn span(&self, part: &RawValue) -> Range<usize> {
        let start = part.get().as_ptr().addr() - self.text.as_ptr().addr();
        start..start + part.get().len()
    }

    fn spliced(&self, mut splices: Vec<Splice>) -> Vec<u8> {
        splices.sort_by_key(|(span, _)| span.start);
        let (mut text, mut kept) = (String::new(), 0);
        for (span, new) in splices {
            text.extend([&self.text[kept..span.start], &new]);
            kept = span.end;
        }
        (text + &self.text[kept..]).into_bytes()
    }

    /// The file's line end and its unit of indentation. Both are empty if it is all on one line.
    fn layout(&self) -> (&str, &str) {
        let inside = self.text.split_once('{').map_or("", |(_, inside)| inside);
        let gap = &inside[..inside.len() - inside.trim_start().len()];
        gap.rfind('\n')
            .map_or(("", ""), |at| (if gap.contains('\r') { "\r\n" } else { "\n" }, &gap[at + 1..]))
    }

    fn line_break(&self, depth: usize) -> String {
        let (end, unit) = self.layout();
        end.to_owned() + &unit.repeat(depth)
    }

    fn spell(&self, value: &Value, depth: usize) -> String {
        match self.layout() {
            ("", _) => value.to_string(),
            (_, unit) => pretty(value, unit).replace('\n', &self.line_break(depth)),
        }
    }
}

fn new_cell(kind: CellType, source: &str, metadata: Value) -> Value {
    let source = source.replace("\r\n", "\n");
    let mut cell = json!({ "cell_type": kind, "metadata": metadata, "source": Vec::from_iter(source.split_inclusive('\n')) });
    if kind == CellType::Code {
        (cell["execution_count"], cell["outputs"]) = (Value::Null, json!([]));
    }
    cell
}

fn pretty(value: &Value, unit: &str) -> String {
    let mut writer = serde_json::Serializer::with_formatter(
        Vec::new(),
        PrettyFormatter::with_indent(unit.as_bytes()),
    );
    value.serialize(&mut writer).expect("a value has string keys");
    String::from_utf8_lossy(&writer.into_inner()).into_owned()
}
