//! Values that the agent wants to find in a stand-in. They come from the model, so they disclose nothing.
//!
//! The files that they change are kept beside the stand-in that the researcher accepted, and laid over it.

use std::fs;
use std::path::Path;

use heartwood_project::private::ensure_folder;
use heartwood_project::{Project, write_private};
use heartwood_protocol::{random_hex, wire};
use serde::{Deserialize, Serialize};

use crate::columns::column::{Column, Kind, Place};
use crate::names;
use crate::profile::{Grain, Table};
use crate::sources::store::{self, PLANTED_FILE, folder};
use crate::stand_in::dictionary::Dictionary;
use crate::stand_in::invent::Inventor;

const MOST_VALUES: usize = 50;
const VALUE_BYTES: usize = 200;

type Planted = store::Planted<Vec<Planting>>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Planting {
    pub place: Place,
    pub values: Vec<String>,
}

/// Makes `values` common in a column, in place of any that were planted there. `file` is `DATASET/FILE`,
/// or the end of that. What it returns either way is for the model.
pub fn plant(
    project: &Project,
    file: &str,
    column: &str,
    values: Vec<String>,
) -> Result<String, String> {
    let register = project.register().map_err(|error| error.message)?;
    crate::require_stand_ins(project, &register.datasets).map_err(|error| error.message)?;
    if values.len() > MOST_VALUES
        || values
            .iter()
            .any(|it| it.is_empty() || it.len() > VALUE_BYTES || it.contains(char::is_control))
    {
        return Err("give up to 50 values, each of 1 to 200 bytes on one line".to_owned());
    }
    let mut found = Vec::new();
    for dataset in register.datasets.iter().filter(|dataset| !dataset.has_own_stand_in) {
        let Some(Dictionary { tables, .. }) =
            Dictionary::of(project, dataset).map_err(|error| error.message)?
        else {
            continue;
        };
        let is_it = |(_, table): &(usize, &Table)| {
            let is_called = |own: String| {
                let (own, file) = (
                    format!("/{}/{own}", dataset.name).to_lowercase(),
                    format!("/{file}").to_lowercase(),
                );
                own.ends_with(&file) || file.ends_with(&own)
            };
            is_called(table.title()) || is_called(table.file.clone())
        };
        let place = |(number, table): (usize, &Table)| {
            Some((
                number,
                table.columns.iter().position(|it| it.name.eq_ignore_ascii_case(column))?,
            ))
        };
        let places = Vec::from_iter(tables.iter().enumerate().filter(is_it).filter_map(place));
        found.extend((!places.is_empty()).then_some((dataset, tables, places)));
    }
    let [(dataset, tables, places)] = &found[..] else {
        return Err(
            "no invented stand-in, or more than one, has that file and column; give DATASET/FILE. An older one takes values once the researcher has added its data again"
                .to_owned(),
        );
    };
    places.iter().try_for_each(|(table, at)| admit(&tables[*table].columns[*at], &values))?;
    // The files of one chromosome list the same variants.
    let is_of_set = |(_, it): &(usize, &Table)| {
        it.grain == Grain::Variants
            && names::chromosome(&it.file) == names::chromosome(&tables[places[0].0].file)
    };
    let mut places = places.clone();
    if tables[places[0].0].grain == Grain::Variants {
        places =
            tables.iter().enumerate().filter(is_of_set).map(|(number, _)| (number, 0)).collect();
    }
    let home = folder(project, &dataset.id);
    let earlier = Planted::of(project, dataset, register.generation());
    let mut plantings = earlier.as_ref().map(|it| it.plantings.clone()).unwrap_or_default();
    plantings.retain(|it| !places.contains(&it.place));
    plantings.extend(places.iter().map(|&place| Planting { place, values: values.clone() }));
    let planted = Planted {
        version: 1,
        generation: register.generation(),
        folder: format!("planted-{}", random_hex(4)),
        plantings,
    };
    planted
        .write(&home, tables)
        .inspect_err(|_| drop(fs::remove_dir_all(home.join(&planted.folder))))?;
    earlier.iter().for_each(|earlier| drop(fs::remove_dir_all(home.join(&earlier.folder))));
    let when = match dataset.address() {
        Some(_) => "The stand-ins of later queries have them",
        None => "From the next action on, the stand-in has them",
    };
    Ok(format!("{when}. That says nothing of the real data."))
}

pub(super) fn admit(column: &Column, values: &[String]) -> Result<(), String> {
    let is_whole = matches!(column.kind, Kind::Integer | Kind::NumberKey { .. });
    let fits = |value: &String| match &column.kind {
        Kind::Flag(yes, no) => value == yes || value == no,
        kind if kind.is_number() => value
            .replace(',', ".")
            .parse()
            .is_ok_and(|it: f64| it.abs() < 1e15 && (!is_whole || it.fract() == 0.0)),
        _ => true,
    };
    match column.kind {
        _ if column.person.is_some() => Err("a column of participants takes no values".to_owned()),
        Kind::Date(_) | Kind::Empty | Kind::Zero => {
            Err("a column of dates, or an empty one, takes no values".to_owned())
        }
        _ if values.iter().all(fits) => Ok(()),
        _ => Err(format!(
            "the values have to be of the column's type, in the real data too: {}",
            if is_whole { "whole number" } else { column.kind_in_words() }
        )),
    }
}

impl Planted {
    fn write(&self, home: &Path, tables: &[Table]) -> Result<(), String> {
        // A database's take effect in the results of later queries.
        let tables = if tables[0].format == super::database::FORMAT { &[] } else { tables };
        ensure_folder(&home.join(&self.folder)).map_err(|error| error.message)?;
        let inventor = Inventor::new(tables, &self.plantings);
        // A table of codes gains those that point to it.
        let differs = |number: usize| {
            self.plantings
                .iter()
                .any(|it| it.place.0 == number || tables[it.place.0].columns[it.place.1].is_unique)
                || (0..tables[number].columns.len())
                    .any(|at| !inventor.referred_to((number, at)).is_empty())
        };
        for (file, numbers) in inventor.files().filter(|(_, numbers)| numbers.clone().any(differs))
        {
            let (path, written) = (
                home.join(&self.folder).join(file),
                inventor.write(numbers, 0).map_err(|error| error.to_string())?,
            );
            path.parent()
                .map(ensure_folder)
                .transpose()
                .and_then(|_| write_private(&path, &written.bytes))
                .map_err(|error| error.message)?;
        }
        write_private(&home.join(PLANTED_FILE), &wire::line(self)).map_err(|error| error.message)
    }
}
