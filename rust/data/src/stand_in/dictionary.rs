//! A dataset's data dictionary: all that its stand-in is made from.

use std::collections::{HashMap, HashSet};

use heartwood_project::private::read_versioned;
use heartwood_project::{Dataset, Project, write_private};
use heartwood_protocol::data::NewDataset;
use heartwood_protocol::{Code, Digest, Result, wire};
use serde::{Deserialize, Serialize};

use crate::columns::column::{Column, Values};
use crate::profile::Table;
use crate::sources::store::{folder, stand_in_files};

const FILE: &str = "dictionary.json";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Dictionary {
    version: u32,
    /// What the researcher said of the tables.
    pub chosen: NewDataset,
    pub tables: Vec<Table>,
}

/// What the researcher keeps of the values that are offered.
#[derive(Clone, Copy)]
pub struct Keeping<'a> {
    /// Each is `all`, `none`, `COLUMN` or `FILE:COLUMN`.
    pub keep: &'a [String],
    /// Each is `COLUMN` or `FILE:COLUMN`, which `=LEVEL` may follow.
    pub omit: &'a [String],
}

impl Dictionary {
    pub(super) fn new(chosen: NewDataset, tables: Vec<Table>) -> Self {
        Self { version: 1, chosen, tables }
    }

    /// One that was declared with version 0.1.0 has none. Nor has one that came with a copy of the
    /// project, whose dictionary could say anything.
    pub(super) fn of(project: &Project, dataset: &Dataset) -> Result<Option<Self>> {
        match dataset.confirmation == project.confirmation()? {
            true => read_versioned(&folder(project, &dataset.id).join(FILE)),
            false => Ok(None),
        }
    }

    pub(super) fn save(&self, project: &Project, dataset: &Dataset) -> Result<()> {
        project
            .save_kept_values(dataset, self.columns().flat_map(|column| column.values.texts()))?;
        write_private(&folder(project, &dataset.id).join(FILE), &wire::line(self))
    }

    pub(super) fn digest(&self) -> Digest {
        Digest::of(wire::line(&self.tables))
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = &Column> {
        self.tables.iter().flat_map(|table| &table.columns)
    }

    /// Drops the values that were not asked for.
    pub(super) fn keep(&mut self, Keeping { keep, omit }: Keeping, shared_by: usize) -> Result<()> {
        let kept = HashSet::<_>::from_iter(keep.iter().map(|it| it.to_lowercase()));
        let mut omitted = HashMap::<_, Vec<_>>::new();
        for asked in omit {
            omitted.entry(asked.to_lowercase()).or_default().push((asked, None));
            for (at, _) in asked.match_indices('=') {
                omitted
                    .entry(asked[..at].to_lowercase())
                    .or_default()
                    .push((asked, Some(&asked[at + 1..])));
            }
        }
        let mut used = HashSet::from(["all", "none"].map(str::to_owned));
        for table in &mut self.tables {
            let (file, title) = (table.file.clone(), table.title());
            for Column { name, values, .. } in
                table.columns.iter_mut().filter(|it| !it.values.is_empty())
            {
                let spellings = [name.clone(), format!("{file}:{name}"), format!("{title}:{name}")]
                    .map(|it| it.to_lowercase());
                let mut is_kept =
                    kept.contains("all") || spellings.iter().any(|it| kept.contains(it));
                for (asked, level) in spellings.iter().filter_map(|it| omitted.get(it)).flatten() {
                    let before = values.levels.len();
                    values.levels.retain(|it| Some(&*it.value) != *level);
                    is_kept &= level.is_some();
                    used.extend(
                        (level.is_none() || values.levels.len() < before)
                            .then(|| asked.to_lowercase()),
                    );
                }
                used.extend(spellings);
                if !is_kept {
                    *values = Values::default();
                }
            }
        }
        keep.iter().chain(omit).find(|asked| !used.contains(&asked.to_lowercase())).map_or(Ok(()), |asked| {
            Err(Code::BadDataset.says(
                format!("the data dictionary does not offer `{asked:.200}`: it has only what {shared_by} or more participants share"),
                "name a column, or COLUMN=LEVEL, as the stand-in's preview shows it",
            ))
        })
    }

    /// Keeps what was kept `before` and would be offered still, and nothing new.
    pub(super) fn keep_as(&mut self, before: Option<&Self>) {
        let tables = before.iter().flat_map(|before| &before.tables);
        let earlier = tables.flat_map(|table| {
            table.columns.iter().map(|it| ((table.title(), &it.name), &it.values))
        });
        let earlier = HashMap::<_, _>::from_iter(earlier.filter(|(_, values)| !values.is_empty()));
        for table in &mut self.tables {
            let title = table.title();
            for Column { name, values, .. } in &mut table.columns {
                let offered = std::mem::take(values);
                let Some(&earlier) = earlier.get(&(title.clone(), name)) else { continue };
                let levels =
                    HashSet::<_>::from_iter(offered.levels.iter().map(|it| (&it.value, &it.label)));
                *values = Values {
                    label: offered.label.clone().filter(|_| offered.label == earlier.label),
                    headings: if offered.headings == earlier.headings {
                        offered.headings.clone()
                    } else {
                        Vec::new()
                    },
                    levels: earlier
                        .levels
                        .iter()
                        .filter(|it| levels.contains(&(&it.value, &it.label)))
                        .cloned()
                        .collect(),
                    range: offered.range.and(earlier.range),
                    missing_percent: offered.missing_percent.and(earlier.missing_percent),
                };
            }
        }
    }
}

/// Of all the stand-ins' files and columns.
pub(crate) fn stand_in_names(project: &Project) -> Result<HashSet<String>> {
    let mut names = HashSet::new();
    let register = project.register()?;
    for dataset in register.datasets.iter().filter(|dataset| !dataset.is_withheld(&register)) {
        if dataset.secret().is_some() && dataset.result.is_none() {
            names.extend(
                stand_in_files(project, dataset)
                    .iter()
                    .flat_map(|file| headings(project, dataset, file).concat()),
            );
        }
        let files = stand_in_files(project, dataset).into_iter();
        names.extend(files.filter_map(|file| file.rsplit('/').next().map(str::to_owned)));
        let tables = Dictionary::of(project, dataset)?.into_iter().flat_map(|it| it.tables);
        names.extend(tables.flat_map(|table| table.columns).map(|column| column.name));
    }
    names.remove("");
    Ok(names)
}

/// Of each table in a file of the dataset's stand-in.
pub fn headings(project: &Project, dataset: &Dataset, file: &str) -> Vec<Vec<String>> {
    let file = crate::sources::store::files_folder(project, &dataset.id).join(file);
    let tables = crate::formats::of_file(&file).and_then(|format| format.open(&file, false).ok());
    tables.into_iter().flatten().map(|table| table.first_rows.names).collect()
}
