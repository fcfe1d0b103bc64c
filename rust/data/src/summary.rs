//! What the checks are told of a query's result, and the table that a small summary is offered as.

use std::io;
use std::path::Path;

use heartwood_project::QueryResult;
use heartwood_protocol::checks::{DeclaredOutput, Role};
use heartwood_protocol::database::{Nature, ResultShape, SourceTable};

use crate::formats::{self, Output};

pub const MAX_SUMMARY_ROWS: u64 = 1000;
const MAX_SUMMARY_BYTES: u64 = 4 << 20;

pub fn query_result(shape: &ResultShape, tables: &[SourceTable]) -> QueryResult {
    let named = |is_it: fn(&_) -> bool| {
        shape.columns.iter().filter(move |(_, it)| is_it(it)).map(|(it, _)| it.name.clone())
    };
    let origins = shape.columns.iter().filter_map(|(field, it)| {
        let (table, at) = it.origin?;
        Some((field.name.clone(), tables[table].fields[at].name.clone()))
    });
    let people = named(|it| it.nature == Nature::People).next().filter(|_| shape.is_summary());
    let common = named(|it| it.nature <= Nature::Estimate && it.nature != Nature::CountedGroup);
    QueryResult {
        participant: named(|it| it.is_personal && it.origin.is_some()).next(),
        common: shape.is_summary().then(|| common.collect()),
        counted: people.map(|it| (it, named(|it| it.nature == Nature::CountedGroup).collect())),
        origins: origins.collect(),
    }
}

/// The roles that the statement gives its columns. One that may tell of a single participant is unknown.
pub fn declared_summary(name: &str, shape: &ResultShape) -> Option<DeclaredOutput> {
    let has_people = shape.columns.iter().any(|(_, it)| it.nature == Nature::People);
    let columns = shape.columns.iter().filter_map(|(field, it)| {
        let role = match it.nature {
            Nature::Constant | Nature::CountedGroup => Role::Label,
            Nature::Public if has_people => Role::Label,
            Nature::People | Nature::Count => Role::Count,
            Nature::Estimate => return None,
            Nature::Public | Nature::Group | Nature::Blend | Nature::Extreme | Nature::Row => {
                Role::Unknown
            }
        };
        Some((field.name.clone(), role))
    });
    let (file, purpose) = (format!("{name}.csv"), "The query's result".to_owned());
    shape.is_summary().then(|| DeclaredOutput { file, purpose, columns: columns.collect() })
}

/// Writes the Parquet file as CSV, unless it is too large. Says whether it did.
pub fn write_summary(parquet: &Path, csv: &Path) -> io::Result<bool> {
    let output = formats::named("Parquet")?
        .output()
        .filter(|_| parquet.metadata().is_ok_and(|it| it.len() <= MAX_SUMMARY_BYTES));
    let Some(Output::Records(records)) = output else { return Ok(false) };
    let (mut file, mut written) = (csv::Writer::from_path(csv)?, Ok(()));
    // A spreadsheet would run it.
    let as_text = |cell: &String| match cell.starts_with(['=', '+', '-', '@', '\t', '\r'])
        && cell.parse::<f64>().is_err()
    {
        true => format!("'{cell}"),
        false => cell.clone(),
    };
    records(std::fs::read(parquet)?.into(), &mut |record| {
        written = std::mem::replace(&mut written, Ok(()))
            .and(file.write_record(record.iter().map(as_text)));
    })?;
    written.map_err(io::Error::from).and(file.flush()).map(|()| true)
}
