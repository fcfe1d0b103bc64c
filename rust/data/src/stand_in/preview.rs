//! A table of a draft, as the researcher is shown it.

use std::collections::HashSet;

use heartwood_protocol::Digest;
use heartwood_protocol::data::{DictionaryEntry, DraftColumn, DraftLevel, DraftTable};

use crate::columns::column::{Column, Kind, Place, Values};
use crate::formats::Cells;
use crate::profile::Table;
use crate::stand_in::invent::Inventor;

pub(super) struct Preview<'a> {
    /// With the values that are kept, and with all that are offered.
    pub tables: [&'a [Table]; 2],
    pub inventor: &'a Inventor<'a>,
}

impl Preview<'_> {
    /// `examples` are the very cells that were written.
    pub(super) fn table(&self, number: usize, sha256: Digest, examples: Cells) -> DraftTable {
        let table = &self.tables[0][number];
        DraftTable {
            file: table.file.clone(),
            sheet: table.sheet.clone(),
            sha256,
            participant: table.participant.map(|at| table.columns[at].name.clone()),
            rows: table.grain.words().to_owned(),
            doubted_heading: None,
            columns: examples
                .into_iter()
                .enumerate()
                .map(|(at, cells)| self.column((number, at), cells))
                .collect(),
        }
    }

    fn column(&self, place @ (number, at): Place, examples: Vec<Option<String>>) -> DraftColumn {
        let [column, offered] = self.tables.map(|tables| &tables[number].columns[at]);
        let values = |column: &Column| {
            Vec::from_iter(column.values.levels.iter().map(|it| it.value.clone()))
        };
        let flags = match &column.kind {
            Kind::Flag(yes, no) if column.values.levels.is_empty() => vec![yes.clone(), no.clone()],
            _ => Vec::new(),
        };
        let missing =
            Vec::from_iter(column.missing.clone().filter(|spelling| !spelling.is_empty()));
        DraftColumn {
            name: column.name.clone(),
            kind: column.kind_in_words().to_owned(),
            is_renamed: column.is_renamed,
            examples: examples.into_iter().flatten().collect(),
            real: [values(column), self.inventor.referred_to(place).to_vec(), flags, missing]
                .concat(),
            is_kept: !column.values.is_empty(),
            levels: values(offered),
            offer: (!offered.values.is_empty()).then(|| offer(&offered.values, &column.values)),
            relation: self.relation(place, column),
        }
    }

    fn relation(&self, (number, _): Place, column: &Column) -> Option<String> {
        let tables = self.tables[0];
        let name = |&(table, at): &Place| match table == number {
            true => tables[table].columns[at].name.clone(),
            false => format!("{}:{}", tables[table].title(), tables[table].columns[at].name),
        };
        // One that another of them follows goes without saying.
        let implied = HashSet::<_>::from_iter(
            column.follows.iter().flat_map(|(table, at)| &tables[*table].columns[*at].follows),
        );
        let earlier =
            Vec::from_iter(column.follows.iter().filter(|it| !implied.contains(it)).map(name));
        match (column.same_day, &column.reference) {
            (Some(twin), _) => Some(format!("the same day as {}", name(&(number, twin)))),
            (_, Some((file, _))) if column.values.levels.is_empty() => {
                Some(format!("codes from {file}"))
            }
            _ => (!earlier.is_empty()).then(|| format!("not before {}", earlier.join(", "))),
        }
    }
}

/// What is kept is shown as it is kept, which is as an earlier review had it if the data was added again.
fn offer(offered: &Values, kept: &Values) -> DictionaryEntry {
    let own =
        std::collections::HashMap::<_, _>::from_iter(kept.levels.iter().map(|it| (&it.value, it)));
    let levels = offered.levels.iter().map(|level| {
        let kept = own.get(&level.value).copied();
        let level = kept.unwrap_or(level);
        DraftLevel {
            value: level.value.clone(),
            label: level.label.clone(),
            percent: level.percent,
            is_kept: kept.is_some(),
        }
    });
    let shown = if kept.is_empty() { offered } else { kept };
    DictionaryEntry {
        label: shown.label.clone(),
        levels: levels.collect(),
        range: shown.range.map(|(low, high)| [low, high]),
        missing_percent: shown.missing_percent,
    }
}
