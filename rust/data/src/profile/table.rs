//! What is learned of one table in one pass.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::columns::column::{Column, Kind};
use crate::columns::keys::{Chosen, FirstRows, Joins, Keys};
use crate::columns::samples;
use crate::formats::{Format, Layout, Opening, Pass, Rows};
use crate::{identifiers, names};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Table {
    /// Below the stand-in's folder.
    pub file: String,
    pub columns: Vec<Column>,
    pub participant: Option<String>,
    /// What was not copied of its first row, since that may be data.
    pub doubted: Option<Vec<String>>,
    pub format: Layout,
}

/// A table whose first rows have been read.
pub(crate) struct OpenedTable {
    opening: Opening,
    rows: Box<dyn Rows>,
    format: &'static dyn Format,
}

impl OpenedTable {
    /// `is_headed` is the researcher's word that its first row holds column names.
    pub(crate) fn new(
        path: &Path,
        format: &'static dyn Format,
        is_headed: bool,
    ) -> io::Result<Self> {
        format.open(path, is_headed).map(|(opening, rows)| Self { opening, rows, format })
    }

    pub(crate) fn first_rows(&self) -> &FirstRows {
        &self.opening.first_rows
    }

    /// Neither its rows nor its columns say whose it is.
    pub(crate) fn is_keyless(&self) -> bool {
        self.opening.samples.is_empty()
            && Keys::of(self.first_rows(), &Joins::default(), Chosen::Nothing).participant.is_none()
    }

    pub(crate) fn warning(&self) -> Option<&'static str> {
        self.opening.warning
    }

    /// Reads the rest. Also says whether it has identifiers that are now in the index.
    pub(crate) fn profile(
        mut self,
        file: String,
        joins: &Joins,
        chosen: Chosen,
        pass: &mut Pass,
    ) -> io::Result<(Table, bool)> {
        let Opening { first_rows, renamed, samples, doubted, .. } = self.opening;
        samples
            .iter()
            .try_for_each(|name| pass.identifiers.note(identifiers::hash(name.as_bytes())))?;
        // A matrix has its people across, and its rows are something else.
        let is_matrix =
            !samples.is_empty() && !first_rows.names.iter().any(|name| names::numbers_people(name));
        let has_no_people = is_matrix && samples::has_features(&first_rows.names, &first_rows.rows);
        let chosen = if has_no_people && matches!(chosen, Chosen::Nothing) {
            Chosen::NoColumn
        } else {
            chosen
        };
        let (keys, names) = (Keys::of(&first_rows, joins, chosen), &first_rows.names);
        let (mut columns, layout) = self.rows.profile(names, &keys, pass)?;
        let format = Layout::new(self.format, layout);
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
