//! A database's data dictionary, which is made from names and types with no row read.
//!
//! Its stand-in is one text that describes the tables. Rows are invented for each result.

use std::fmt::Write;

use heartwood_project::{Dataset, Project};
use heartwood_protocol::data::{DictionaryEntry, DraftColumn, DraftTable, NewDataset};
use heartwood_protocol::database::{Field, SourceTable, ValueType};
use heartwood_protocol::{Code, Digest, Result, is_in};
use serde::Deserialize;

use super::dictionary::Dictionary;
use crate::columns::column::{Column, Kind, Level, Person, Values};
use crate::columns::dates::DateFormat;
use crate::names;
use crate::profile::{Grain, Table, is_usually_public};

pub(super) const FORMAT: &str = "database";
pub(super) const FILE: &str = "tables.txt";
const DESCRIPTION_CHARS: usize = 300;

/// As it was declared, with the descriptions that the researcher kept.
pub fn source_tables(project: &Project, dataset: &Dataset) -> Result<Vec<SourceTable>> {
    Ok(described(&dictionary(project, dataset)?.tables))
}

/// There is none for a copy of the project, whose address could lead a password anywhere.
pub(super) fn dictionary(project: &Project, dataset: &Dataset) -> Result<Dictionary> {
    let Dataset { name, source, .. } = dataset;
    Dictionary::of(project, dataset)?.ok_or_else(|| {
        Code::NoSuchData.says(
            format!("the database `{name}` was declared before this project was moved or copied"),
            format!("if the address is yours, run `heartwood data add {name} '{source}'`"),
        )
    })
}

pub(super) fn described(tables: &[Table]) -> Vec<SourceTable> {
    let own = |table: &Table| {
        let mut source = SourceTable::deserialize(&table.layout).ok()?;
        let labels = table.columns.iter().map(|it| it.values.label.clone());
        source.fields.iter_mut().zip(labels).for_each(|(field, label)| field.description = label);
        Some(source)
    };
    tables.iter().filter_map(own).collect()
}

/// What a model reads of a table.
pub fn describe_table(table: &SourceTable) -> String {
    let mut text =
        format!("{}{}", table.title, if table.is_reference { " (reference)" } else { "" });
    for Field { name, declared, description, .. } in &table.fields {
        let description = description.iter().map(|it| format!(" -- {it}"));
        let line = format!("{name} {declared}{}", String::from_iter(description));
        let _ = write!(text, "\n  {}", line.replace(char::is_control, " "));
    }
    text
}

/// Settles whose each table's rows are, and which tables are public.
pub(super) fn settle(tables: &mut [SourceTable], wanted: &NewDataset) -> Result<()> {
    let is_named = |table: &SourceTable, name: &str| {
        [&table.title, &table.name].iter().any(|it| it.eq_ignore_ascii_case(name.trim()))
    };
    for table in &mut *tables {
        let people =
            table.fields.iter().enumerate().filter(|(_, it)| names::numbers_people(&it.name));
        let surest = people.min_by_key(|(_, it)| names::rank(&it.name).unwrap_or(usize::MAX));
        let own_key =
            || table.fields.iter().position(|it| is_of_people(table) && is_own_key(table, it));
        table.participant = surest.map(|(at, _)| at).or_else(own_key);
    }
    for choice in &wanted.participants {
        let (name, column) =
            choice.rsplit_once(':').map_or((None, &**choice), |(it, column)| (Some(it), column));
        let mut is_used = false;
        for table in tables.iter_mut().filter(|it| name.is_none_or(|name| is_named(it, name))) {
            let at = table.fields.iter().position(|it| it.name.eq_ignore_ascii_case(column.trim()));
            if at.is_some() || column.trim().eq_ignore_ascii_case("none") {
                (table.participant, is_used) = (at, true);
            }
        }
        is_used.then_some(()).ok_or_else(|| {
            Code::BadDataset.says(
                format!("no table has a column `{choice:.100}`"),
                "give COLUMN or TABLE:COLUMN as the preview spells them, or TABLE:none",
            )
        })?;
    }
    for name in wanted.references.iter().filter(|it| *it != "none") {
        let table = tables.iter_mut().find(|it| is_named(it, name)).ok_or_else(|| {
            Code::BadDataset.says(
                format!("the database has no table `{name:.100}`"),
                "name it as the preview does, or leave `--reference` out",
            )
        })?;
        if let Some(column) = objection(table) {
            return Err(Code::BadDataset.says(
                format!(
                    "{} cannot be a reference table: its column `{column}` may say whose a row is",
                    table.title
                ),
                "leave it out",
            ));
        }
        table.is_reference = true;
    }
    for table in tables {
        table.is_one_each =
            table.participant.is_some() && (is_of_people(table) || names::is_death(&table.name));
    }
    Ok(())
}

fn objection(table: &SourceTable) -> Option<&str> {
    let is_telling = |(at, field): &(usize, &Field)| {
        table.participant == Some(*at)
            || names::is_identifier(&field.name) && !is_in("id name", &field.name.to_lowercase())
            || names::is_key(&field.name)
                && names::mentions(
                    &field.name,
                    "visit encounter hadm stay claim specimen note occurrence exposure",
                )
    };
    table.fields.iter().enumerate().find(is_telling).map(|(_, it)| &*it.name)
}

pub(super) fn suggested(tables: &[SourceTable]) -> Vec<String> {
    let is_likely = |it: &&SourceTable| {
        !it.is_reference && is_usually_public(&it.name.to_lowercase()) && objection(it).is_none()
    };
    tables.iter().filter(is_likely).map(|it| it.title.clone()).collect()
}

fn is_of_people(table: &SourceTable) -> bool {
    is_in(names::TABLES_OF_PEOPLE, &table.name.to_lowercase())
}

/// As `visit_id` or `id` is in `visits`.
fn is_own_key(table: &SourceTable, field: &Field) -> bool {
    let (table, field) = (names::words(&table.name).concat(), names::words(&field.name).concat());
    field
        .strip_suffix("id")
        .is_some_and(|it| it.is_empty() || it == table || Some(it) == table.strip_suffix('s'))
}

/// From its name and type alone.
pub(super) fn column(Field { name, value_type, .. }: &Field, is_key: bool) -> Column {
    let kind = match value_type {
        None => Kind::Empty,
        Some(ValueType::Boolean) => Kind::Flag("true".to_owned(), "false".to_owned()),
        Some(ValueType::Date) => Kind::Date(DateFormat::year_first("-", false)),
        Some(ValueType::Timestamp { .. }) => Kind::Date(DateFormat::year_first("-", true)),
        Some(ValueType::Text | ValueType::Bytes) if is_key => Kind::TextKey { mask: None },
        Some(ValueType::Text | ValueType::Bytes) => Kind::Text { mask: None },
        _ if is_key => Kind::NumberKey { places: 0 },
        Some(
            ValueType::Int32
            | ValueType::Int64
            | ValueType::Time
            | ValueType::Decimal { scale: 0, .. },
        ) => Kind::Integer,
        _ => Kind::Decimal { places: 1, mark: '.' },
    };
    let is_category = match kind {
        Kind::Text { .. } => names::is_attribute(name),
        _ => names::is_coded(name),
    };
    let may_lack = names::is_death(name)
        || names::mentions(name, "value")
        || names::is_end(name) && !names::mentions(name, "period valid");
    let is_flag = kind == Kind::Integer && names::mentions(name, "flag");
    let level = |value: &str| Level { value: value.to_owned(), percent: 50, ..Level::default() };
    Column {
        name: name.clone(),
        values: Values {
            levels: ["0", "1"].into_iter().filter(|_| is_flag).map(level).collect(),
            ..Values::default()
        },
        kind,
        is_typed: true,
        is_category,
        missing: may_lack.then(String::new),
        ..Column::default()
    }
}

/// With each description on offer. The table's own goes with its first column's.
pub(super) fn table((number, source): (usize, &SourceTable)) -> Table {
    let mut columns = Vec::<Column>::new();
    for (at, field) in source.fields.iter().enumerate() {
        let is_person = source.participant == Some(at);
        let mut own = column(field, is_person || names::is_key(&field.name));
        let whole =
            source.description.as_ref().filter(|_| at == 0).map(|it| format!("The table: {it}"));
        let said =
            field.description.iter().chain(&whole).map(|it| it.trim()).filter(|it| !it.is_empty());
        let label = Vec::from_iter(said.map(|it| format!("{it:.DESCRIPTION_CHARS$}"))).join(" ");
        own.values = Values { label: Some(label).filter(|it| !it.is_empty()), ..Values::default() };
        own.person = is_person.then_some(Person::Own);
        own.is_unique = if is_person { source.is_one_each } else { is_own_key(source, field) };
        own.is_category &= !own.is_unique && !is_person;
        if own.kind.is_date() {
            let mut dates = columns.iter().enumerate().filter(|(_, it)| it.kind.is_date());
            let twin = dates.clone().find(|(_, it)| own.name == format!("{}time", it.name));
            own.same_day = twin.map(|(at, _)| at);
            let start = dates.find(|(_, it)| names::is_end(&own.name) && !names::is_end(&it.name));
            own.follows = Vec::from_iter(start.map(|(at, _)| (number, at)));
        }
        columns.push(own);
    }
    let grain = match (source.participant, source.is_one_each) {
        (None, _) => Grain::Nobody,
        (_, true) if is_of_people(source) => Grain::Everyone,
        (_, true) => Grain::Some,
        _ => Grain::Events,
    };
    let (file, layout) = (source.title.clone(), serde_json::json!(source));
    Table {
        file,
        format: FORMAT.to_owned(),
        layout,
        columns,
        participant: source.participant,
        grain,
        ..Table::default()
    }
}

pub(super) fn preview(kept: &[SourceTable], offered: &[Table], sha256: &Digest) -> Vec<DraftTable> {
    let column = |(field, offered): (&Field, &Column)| DraftColumn {
        name: field.name.clone(),
        kind: field.declared.clone(),
        is_kept: field.description.is_some(),
        offer: offered
            .values
            .label
            .clone()
            .map(|label| DictionaryEntry { label: Some(label), ..Default::default() }),
        ..DraftColumn::default()
    };
    let table = |(source, offered): (&SourceTable, &Table)| DraftTable {
        file: source.title.clone(),
        sheet: None,
        sha256: sha256.clone(),
        participant: source.participant.map(|at| source.fields[at].name.clone()),
        rows: if source.is_reference { "public" } else { offered.grain.words() }.to_owned(),
        doubted_heading: None,
        columns: source.fields.iter().zip(&offered.columns).map(column).collect(),
    };
    kept.iter().zip(offered).map(table).collect()
}
