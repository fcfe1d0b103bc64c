//! Declaring data: a draft for the researcher to look at, and then its stand-in.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use heartwood_project::private::{ensure_folder, read_versioned, storage};
use heartwood_project::{Dataset, Project, Source, write_private};
use heartwood_protocol::data::{DataAccess, Draft, DraftColumn, DraftTable, NewDataset};
use heartwood_protocol::{Code, Diagnostic, Digest, Result, random_hex, wire};
use heartwood_visibility::FileState;
use serde::{Deserialize, Serialize};

use crate::columns::column::Column;
use crate::formats::Cells;
use crate::profile::{Profile, Table, profile};
use crate::sources::files::{self, Member};
use crate::sources::store::{
    LISTED_FILES, MAX_DATASETS, copy_files, files_folder, folder, stand_in_files,
};
use crate::stand_in::invent::Inventor;

/// It is copied for each session.
const MAX_OWN_BYTES: u64 = 1 << 30;
const DRAFT_LIFE: Duration = Duration::from_secs(24 * 3600);
const DRAFT_FILE: &str = "draft.json";

const EXAMPLES: usize = 2;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    dataset: Dataset,
    /// With all the levels that are offered.
    tables: Vec<Table>,
    /// As it was last shown. Its files are in the dataset's folder.
    draft: Draft,
}

/// A stand-in that is ready, and counts once its dataset is in the register.
pub struct Prepared {
    pub dataset: Dataset,
    pub draft: Draft,
}

/// Reads the data once. It gives up soon after `is_cancelled` says so.
pub fn inspect(
    project: &Project,
    wanted: &NewDataset,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<Prepared> {
    let real = project.admit_data(&project.typed_path(&wanted.path))?;
    let dataset = Dataset {
        name: wanted.name.clone(),
        source: Source::Files {
            path: real.strip_prefix(project.root()).unwrap_or(&real).to_owned(),
        },
        id: random_hex(8),
        has_own_stand_in: wanted.stand_in.is_some(),
        kept_levels: Vec::new(),
        unindexed: 0,
        shared_by: project.rule(None)?.least_shared(),
        tables: Vec::new(),
        confirmation: project.confirmation()?,
    };
    refuse_conflicts(project, &dataset)?;
    let members = files::members(&real)?;
    sweep(project);
    let home = folder(project, &dataset.id);
    ensure_folder(&home.join("files"))?;
    let draft = || {
        let own =
            wanted.stand_in.as_ref().map(|own| take_own(project, own, (&dataset, &real), &members));
        let own_files = own.transpose()?.unwrap_or_default();
        let Profile { tables, mut warnings, mut unindexed } =
            profile(&members, wanted, &home, dataset.shared_by, is_cancelled)?;
        warnings.retain(|_| !dataset.has_own_stand_in);
        warnings.extend(copies_warning(project, &real, &members)?);
        let dataset = Dataset { unindexed: unindexed.len(), ..dataset.clone() };
        unindexed.truncate(LISTED_FILES);
        let draft = Draft {
            id: dataset.id.clone(),
            name: dataset.name.clone(),
            path: dataset.source.to_string(),
            tables: Vec::new(),
            hidden_files: if dataset.has_own_stand_in { 0 } else { members.len() - tables.len() },
            own_files,
            unindexed,
            withdraws: false,
            warnings,
            shared_by: dataset.shared_by,
        };
        Stored { version: 1, dataset, tables, draft }.make(project, &[])
    };
    draft().inspect_err(|_| drop(fs::remove_dir_all(&home)))
}

fn refuse_conflicts(project: &Project, new: &Dataset) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    if !(1..=64).contains(&new.name.len())
        || !new.name.chars().all(is_plain)
        || new.name.starts_with('-')
    {
        return Err(Code::BadDataset.says(
            format!("`{:.70}` cannot be a dataset's name", new.name),
            "use up to 64 letters (a to z), digits, `-` and `_`",
        ));
    }
    let mut others = project.register()?.datasets;
    // The same data can be added again, for a new stand-in. So can data that has moved.
    let is_replaced = |old: &Dataset| {
        old.source == new.source
            || old.path().is_some_and(|path| !project.root().join(path).exists())
    };
    others.retain(|old| old.name != new.name || !is_replaced(old));
    let overlapping = new
        .path()
        .map_or(Ok(Vec::new()), |path| project.overlapping_data(&project.root().join(path)))?;
    let overlaps = |old: &Dataset| overlapping.iter().any(|other| other.id == old.id);
    match others.iter().find(|old| old.name == new.name || overlaps(old)) {
        Some(old) => Err(Code::BadDataset.says(
            format!("the dataset `{}` is declared already, at {}", old.name, old.source),
            "give each dataset a name and a place of its own, or remove that one first",
        )),
        None if others.len() >= MAX_DATASETS => Err(Code::BadDataset.says(
            "this project has 50 datasets, which is the limit",
            "declare a folder that holds several",
        )),
        None => Ok(()),
    }
}

impl Stored {
    /// Writes the stand-in. Its preview is made of the very cells that were written.
    fn make(mut self, project: &Project, keep_levels: &[String]) -> Result<Prepared> {
        let Self { dataset, tables: offered, draft, .. } = &mut self;
        let mut tables = if dataset.has_own_stand_in { Vec::new() } else { offered.clone() };
        tick(&mut tables, keep_levels, dataset.shared_by)?;
        let mut inventor = Inventor::new(&tables);
        draft.tables.clear();
        for (table, offered) in tables.iter().zip(&*offered) {
            let path = files_folder(project, &dataset.id).join(&table.file);
            let (bytes, cells) =
                table.invent(&mut inventor).map_err(|error| cannot_invent(table, &error))?;
            path.parent().map(ensure_folder).transpose()?;
            write_private(&path, &bytes)?;
            draft.tables.push(DraftTable {
                file: table.file.clone(),
                sha256: Digest::of(bytes),
                participant: table.participant.clone(),
                doubted_heading: table.doubted.clone(),
                columns: preview(table, offered, cells, &inventor),
            });
        }
        let columns = tables.iter().flat_map(|table| &table.columns);
        dataset.kept_levels = columns.flat_map(|column| column.levels.clone()).collect();
        let headings = |table: &Table| {
            table.columns.iter().take(50).map(|column| column.name.to_lowercase()).collect()
        };
        dataset.tables = offered.iter().map(headings).collect();
        dataset.tables.dedup();
        dataset.tables.truncate(100);
        write_private(&folder(project, &self.dataset.id).join(DRAFT_FILE), &wire::line(&self))?;
        Ok(Prepared { dataset: self.dataset, draft: self.draft })
    }
}

fn preview(table: &Table, offered: &Table, cells: Cells, inventor: &Inventor) -> Vec<DraftColumn> {
    let column = |((column, offered), cells): ((&Column, &Column), Vec<_>)| DraftColumn {
        name: column.name.clone(),
        kind: column.kind_in_words().to_owned(),
        is_renamed: column.is_renamed,
        examples: cells.into_iter().take(EXAMPLES).flatten().collect(),
        real: inventor.real(column),
        is_kept: !column.levels.is_empty(),
        levels: offered.levels.clone(),
    };
    table.columns.iter().zip(&offered.columns).zip(cells).map(column).collect()
}

/// A copy that is held does no harm.
fn copies_warning(project: &Project, real: &Path, members: &[Member]) -> Result<Option<String>> {
    let visibility = project.visibility(&project.terms()?, DataAccess::StandIn);
    let mut copies =
        files::copies(members, project.root(), |path| path == real || path == project.state());
    copies.retain(|copy| matches!(visibility.state(copy), FileState::Visible | FileState::Open));
    let others = match copies.len() {
        0 | 1 => String::new(),
        2 => ", like one other file".to_owned(),
        count => format!(", like {} other files", count - 1),
    };
    let first = copies.first().and_then(|first| first.strip_prefix(project.root()).ok());
    Ok(first.map(|first| {
        format!(
            "{} is a copy of part of this data{others}, and the model can read it.",
            first.display()
        )
    }))
}

/// Copies it now, so that what was shown is what is used. Returns its files.
fn take_own(
    project: &Project,
    own: &str,
    (dataset, real): (&Dataset, &Path),
    members: &[Member],
) -> Result<Vec<String>> {
    let own = project.admit_data(&project.typed_path(own))?;
    let refuse = |why: &str| {
        Err(Code::BadDataset.says(
            format!("{} cannot be the stand-in: {why}", own.display()),
            "supply made-up data that is laid out like the real data, or let Heartwood invent it",
        ))
    };
    let sizes =
        walkdir::WalkDir::new(&own).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    if own.starts_with(real)
        || real.starts_with(&own)
        || !project.overlapping_data(&own)?.is_empty()
    {
        return refuse("it holds or lies in controlled data");
    } else if own.is_dir() != real.is_dir() {
        return refuse("one of the two is a file, and the other a folder");
    } else if sizes.map(|file| file.len()).sum::<u64>() > MAX_OWN_BYTES {
        return refuse("it is over 1 GiB");
    } else if let Some(copy) = files::copies(members, &own, |_| false).first() {
        return refuse(&format!("{} is a copy of the real data", copy.display()));
    }
    let files = files_folder(project, &dataset.id);
    let copy = if own.is_dir() { files } else { files.join(real.file_name().unwrap_or_default()) };
    copy_files(&own, &copy).map_err(storage("copy", &own))?;
    Ok(stand_in_files(project, dataset))
}

impl Prepared {
    /// Each of `keep_levels` is `all`, a column's name, or `FILE:COLUMN` for one table's. Without them,
    /// the stand-in stays as it was last shown.
    pub fn new(project: &Project, draft: &str, keep_levels: Option<&[String]>) -> Result<Self> {
        let file = folder(project, draft).join(DRAFT_FILE);
        let stored =
            draft.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| read_versioned(&file));
        let confirmation = project.confirmation()?;
        let is_ours = |stored: &Stored| stored.dataset.confirmation == confirmation;
        let stored = stored.transpose()?.flatten().filter(is_ours).ok_or_else(|| {
            Code::NoSuchData
                .says("that draft of a stand-in is no longer kept", "add the data again")
        })?;
        refuse_conflicts(project, &stored.dataset)?;
        match keep_levels {
            Some(keep_levels) => stored.make(project, keep_levels),
            None => Ok(Self { dataset: stored.dataset, draft: stored.draft }),
        }
    }

    pub fn kept_columns(&self) -> usize {
        self.draft.columns().filter(|(_, column)| column.is_kept).count()
    }

    /// Puts the dataset in the register, in place of any of its name.
    pub fn declare(self, project: &Project) -> Result<()> {
        let (draft, paths) = (
            folder(project, &self.dataset.id).join(DRAFT_FILE),
            Vec::from_iter(self.dataset.path().map(Path::to_owned)),
        );
        replace(project, &self.dataset.name.clone(), Some(self.dataset), self.draft.withdraws)?;
        project.forget_openings(&paths)?;
        fs::remove_file(&draft).map_err(storage("remove", &draft))
    }
}

/// Takes the dataset out of the register, and deletes its stand-in.
pub fn remove(project: &Project, name: &str) -> Result<()> {
    replace(project, name, None, false)
}

fn replace(project: &Project, name: &str, new: Option<Dataset>, withdraws: bool) -> Result<()> {
    let mut old = None;
    project.hide(withdraws, |register| {
        old = register.datasets.extract_if(.., |old| old.name == name).next();

        register.datasets.extend(new);
    })?;
    old.iter().for_each(|old| drop(fs::remove_dir_all(folder(project, &old.id))));
    Ok(())
}

/// Drops the levels that were not asked for.
fn tick(tables: &mut [Table], wanted: &[String], shared_by: usize) -> Result<()> {
    let mut unused: Vec<_> = wanted.iter().filter(|asked| *asked != "all").collect();
    for Table { file, columns, .. } in tables {
        for column in columns.iter_mut().filter(|column| !column.levels.is_empty()) {
            let spellings =
                [column.name.clone(), format!("{file}:{}", column.name), "all".to_owned()];
            let is_it =
                |asked: &String| spellings.iter().any(|name| name.eq_ignore_ascii_case(asked));
            unused.retain(|asked| !is_it(asked));
            if !wanted.iter().any(is_it) {
                column.levels.clear();
            }
        }
    }
    unused.first().map_or(Ok(()), |asked| {
        Err(Code::BadDataset.says(
            format!("no column `{asked}` has levels that {shared_by} or more participants share"),
            "name a column whose levels the stand-in's preview shows",
        ))
    })
}

fn cannot_invent(table: &Table, error: &io::Error) -> Diagnostic {
    Code::BadDataset
        .says(format!("cannot make the stand-in for {}: {error}", table.file), "add the data again")
}

/// Removes the drafts that nobody came back to.
fn sweep(project: &Project) {
    let Ok(register) = project.register() else { return };
    for entry in fs::read_dir(folder(project, "")).into_iter().flatten().flatten() {
        let age = entry.metadata().ok().and_then(|folder| folder.modified().ok()?.elapsed().ok());
        let is_declared = register.datasets.iter().any(|dataset| entry.file_name() == *dataset.id);
        if !is_declared && age.is_some_and(|age| age > DRAFT_LIFE) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
