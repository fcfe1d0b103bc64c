//! The stand-in for a query's result, which is made before the query runs.
//!
//! A column that comes from a table of the source takes its cells from that table as it would be
//! invented. So the results of two queries join, and have the codes that were planted in the source.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_project::private::{ensure_folder, storage};
use heartwood_project::{Dataset, Project, write_private};
use heartwood_protocol::Result;
use heartwood_protocol::database::{Derivation, Field, Nature, ResultShape};

use super::database;
use super::dictionary::Dictionary;
use super::invent::Inventor;
use super::planting::{self, Planting};
use crate::columns::column::{Column, Kind, Level, Person};
use crate::names;
use crate::profile::{Grain, Table};
use crate::sources::store::{self, Planted};

const GROUPS: usize = 4;
/// No rule finds a count of this size small.
const COUNTS: (f64, f64) = (100.0, 900.0);

/// Gives `result` its stand-in. `empty` is a Parquet file with its columns and no row.
pub fn invent_result(
    project: &Project,
    (source, result): (&Dataset, &mut Dataset),
    shape: &ResultShape,
    empty: &[u8],
) -> Result<()> {
    let tables = database::dictionary(project, source)?.tables;
    let planted = Planted::<Vec<Planting>>::of(project, source, project.register()?.generation());
    let planted = planted.map(|it| it.plantings).unwrap_or_default();
    let mut columns = Vec::from_iter(shape.columns.iter().map(column));
    let origins = shape.columns.iter().zip(&columns).map(|((_, it), own)| {
        it.origin.filter(|(table, at)| can_take(&own.kind, &tables[*table].columns[*at].kind))
    });
    let origins = Vec::from_iter(origins);
    let wanted = Vec::from_iter(origins.iter().flatten().map(|(table, _)| *table));
    let (mut whose, cells) =
        Inventor::of_some(&tables, &planted, &wanted).join(&origins, shape.is_one_each);
    columns.iter_mut().zip(cells).for_each(|(column, cells)| column.copied = cells);
    if shape.is_summary() || shape.is_one_row {
        whose = (0..group(&mut columns, shape)).collect();
    }
    let sought =
        columns.iter().zip(&shape.columns).enumerate().filter_map(|(at, (column, (_, own)))| {
            let is_open =
                !column.copied.is_empty() && !own.literals.is_empty() && !shape.is_summary();
            let fits = is_open && planting::admit(column, &own.literals).is_ok();
            fits.then(|| Planting { place: (0, at), values: own.literals.clone() })
        });
    let sought = Vec::from_iter(sought);

    let participant = columns.iter().position(|it| it.person.is_some());
    let grain = match participant {
        None => Grain::Nobody,
        Some(_) if shape.is_one_each => Grain::Everyone,
        Some(_) => Grain::Events,
    };
    // The checks take these for what each participant has, which a summary's figures are not.
    let is_figure = |it: Nature| it.is_count() || matches!(it, Nature::Estimate | Nature::Blend);
    let variables =
        shape.columns.iter().filter(|(_, it)| !(shape.is_summary() && is_figure(it.nature)));
    result.tables = vec![variables.take(50).map(|(it, _)| it.name.to_lowercase()).collect()];
    let (file, layout) = (format!("{}.parquet", result.name), BASE64_STANDARD.encode(empty).into());
    let path = store::files_folder(project, &result.id).join(&file);
    let mut table = [Table {
        file,
        sheet: None,
        format: "Parquet".to_owned(),
        layout,
        columns,
        participant,
        grain,
        whose,
    }];
    // What was sought stays, whatever is planted in another column later.
    let cells = Inventor::new(&table, &sought).cells(0);
    table[0].columns.iter_mut().zip(cells).for_each(|(column, cells)| column.copied = cells);
    let written = Inventor::new(&table, &[]).write(0..1, 0).map_err(storage("write", &path))?;
    path.parent().map(ensure_folder).transpose()?;
    write_private(&path, &written.bytes)?;
    Dictionary::new(Default::default(), table.into()).save(project, result)
}

/// As its name and type make it, unless the statement says more.
fn column((field, derivation): &(Field, Derivation)) -> Column {
    let Derivation { nature, literals, is_personal, origin } = derivation;
    let is_person = *is_personal || names::numbers_people(&field.name) && !nature.is_count();
    let mut column =
        database::column(field, is_person || names::is_key(&field.name) && *nature == Nature::Row);
    if is_person && column.kind.is_key() {
        (column.person, column.is_category) = (Some(Person::Own), false);
    } else if nature.is_count() {
        (column.values.range, column.missing) = (Some(COUNTS), None);
    } else if origin.is_none() && planting::admit(&column, literals).is_ok() {
        let mut seen = HashSet::new();
        let level =
            |value: &String| Level { value: value.clone(), percent: 50, ..Level::default() };
        column.values.levels = literals.iter().filter(|it| seen.insert(*it)).map(level).collect();
    }
    column
}

/// Whether a column of one kind can hold the cells of another.
fn can_take(own: &Kind, other: &Kind) -> bool {
    match own {
        Kind::Date(_) => other.is_date(),
        Kind::Flag(..) => own == other,
        Kind::Decimal { .. } => other.is_number(),
        _ if own.is_number() => other.is_number() && !matches!(other, Kind::Decimal { .. }),
        _ => true,
    }
}

/// Leaves each column a cell for each of a few groups, and says how many those are.
fn group(columns: &mut [Column], shape: &ResultShape) -> usize {
    for (column, (_, derivation)) in columns.iter_mut().zip(&shape.columns) {
        let (mut seen, copied) = (HashSet::new(), std::mem::take(&mut column.copied));
        let literals = derivation
            .literals
            .iter()
            .filter(|it| planting::admit(column, &[(*it).clone()]).is_ok());
        let values = literals
            .cloned()
            .chain(copied.into_iter().flatten())
            .filter(|it| seen.insert(it.clone()));
        let most = if derivation.origin.is_some() {
            GROUPS.max(derivation.literals.len())
        } else {
            usize::MAX
        };
        column.copied = values.take(most).map(Some).collect();
        column.missing = None;
    }
    let most =
        columns.iter().map(|it| it.copied.len()).max().filter(|it| *it > 0).unwrap_or(GROUPS);
    let rows = if shape.is_one_row { 1 } else { most };
    for column in columns {
        column.copied = column.copied.iter().cycle().take(rows).cloned().collect();
    }
    rows
}
