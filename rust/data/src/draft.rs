//! Declaring data: a draft for the researcher to look at, and then its stand-in.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use heartwood_project::private::{ensure_folder, read_versioned, storage};
use heartwood_project::{Dataset, Project, write_private};
use heartwood_protocol::data::{Draft, DraftColumn, DraftTable, WantedData};
use heartwood_protocol::{Code, Diagnostic, Result, random_hex, wire};
use serde::{Deserialize, Serialize};

use crate::contents::{self, Member};
use crate::identifiers::{self, Index};
use crate::staging::copy_files;
use crate::stand_in::{self, FileType, Inventor, Pass, Table};

const MAX_DATASETS: usize = 50;
const MAX_TABLES: usize = 2000;
/// It is copied for each session.
const MAX_OWN_BYTES: u64 = 1 << 30;
const LISTED_FILES: usize = 200;
const DRAFT_LIFE: Duration = Duration::from_secs(24 * 3600);
const DRAFT_FILE: &str = "draft.json";

const EARLIER_COPIES: &str = "Only this is hidden. Copies, extracts and notebook outputs that were made \
    earlier stay readable, so move them out of the project or declare them too.";

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    dataset: Dataset,
    tables: Vec<Table>,
}

/// A stand-in that is ready, and counts once its dataset is in the register.
pub struct Prepared {
    pub dataset: Dataset,
    pub kept_columns: usize,
}

pub(crate) fn folder(project: &Project, id: &str) -> PathBuf {
    project.data_folder().join("sets").join(id)
}

pub(crate) fn files_folder(project: &Project, id: &str) -> PathBuf {
    folder(project, id).join("files")
}

/// Reads the data once. It gives up soon after `is_cancelled` says so.
pub fn inspect(
    project: &Project,
    wanted: &WantedData,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<Draft> {
    let real = project.admit_data(&project.typed_path(&wanted.path))?;
    let dataset = Dataset {
        name: wanted.name.clone(),
        path: real.strip_prefix(project.root()).unwrap_or(&real).to_owned(),
        id: random_hex(8),
        has_own_stand_in: wanted.stand_in.is_some(),
        tables: Vec::new(),
        confirmation: project.confirmation()?,
    };
    refuse_conflicts(project, &dataset)?;
    let members = contents::members(&real)?;
    sweep(project);
    let home = folder(project, &dataset.id);
    ensure_folder(&home.join("files"))?;
    let draft = || {
        let own = wanted.stand_in.as_ref().map(|own| take_own(project, own, &dataset, &members));
        let own_files = own.transpose()?.unwrap_or_default();
        let (tables, mut warnings) = profile(&members, &home, is_cancelled)?;
        warnings.retain(|_| !dataset.has_own_stand_in);
        warnings.extend(copies_warning(project, &real, &members));
        warnings.push(EARLIER_COPIES.to_owned());
        let shown = if dataset.has_own_stand_in { &[] } else { &tables[..] };
        let draft = Draft {
            id: dataset.id.clone(),
            name: dataset.name.clone(),
            path: dataset.path.to_string_lossy().into_owned(),
            tables: shown.iter().map(preview).collect(),
            hidden_files: if dataset.has_own_stand_in { 0 } else { members.len() - shown.len() },
            own_files,
            warnings,
        };
        let stored = Stored { version: 1, dataset: dataset.clone(), tables };
        write_private(&home.join(DRAFT_FILE), &wire::line(&stored)).map(|()| draft)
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
    let is_replaced =
        |old: &Dataset| old.path == new.path || !project.root().join(&old.path).exists();
    others.retain(|old| old.name != new.name || !is_replaced(old));
    let overlapping = project.overlapping_data(&project.root().join(&new.path))?;
    let overlaps = |old: &Dataset| overlapping.iter().any(|other| other.id == old.id);
    match others.iter().find(|old| old.name == new.name || overlaps(old)) {
        Some(old) => Err(Code::BadDataset.says(
            format!("the dataset `{}` is declared already, at {}", old.name, old.path.display()),
            "give each dataset a name and a place of its own, or remove that one first",
        )),
        None if others.len() >= MAX_DATASETS => Err(Code::BadDataset.says(
            "this project has 50 datasets, which is the limit",
            "declare a folder that holds several",
        )),
        None => Ok(()),
    }
}

/// The tables, and what the researcher should know about them.
fn profile(
    members: &[Member],
    home: &Path,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<(Vec<Table>, Vec<String>)> {
    let index = home.join(identifiers::FILE);
    let identifiers = Index::create(&index).map_err(storage("write", &index))?;
    let mut pass = Pass { identifiers, is_cancelled, warnings: Vec::new() };
    let typed =
        members.iter().filter_map(|member| Some((member, FileType::of(member.name.to_str()?)?)));
    let (typed, names): (Vec<_>, Vec<_>) =
        typed.map(|(member, kind)| ((member, kind), member.name.as_path())).unzip();
    let shown = stand_in::disguise(&names);
    let (mut tables, mut warnings) = (Vec::<Table>::new(), Vec::new());
    if names.iter().zip(&shown).any(|(name, shown)| name.to_str() != shown.as_deref()) {
        warnings.push("Files or folders that are named after numbers or values get invented names, and only three of each kind are kept.".to_owned());
    }
    let kept = names
        .iter()
        .zip(&shown)
        .filter_map(|(name, shown)| name.to_str().filter(|name| Some(*name) == shown.as_deref()));
    let numbered = kept.filter(|name| stand_in::long_number(name).is_some());
    warnings.extend(
        numbered.take(3).map(|name| {
            format!("The name {name} is kept: check that its number identifies nobody.")
        }),
    );
    if shown.iter().flatten().count() > MAX_TABLES {
        return Err(Code::BadDataset.says(
            "it has over 2,000 different tables",
            "declare the part that this project needs",
        ));
    }
    for ((member, kind), file) in typed.into_iter().zip(shown) {
        let name = member.name.display();
        // One with no stand-in is still read, for its identifiers.
        match Table::profile(&member.path, kind, file.clone().unwrap_or_default(), &mut pass) {
            Err(_) if is_cancelled() => {
                return Err(
                    Code::Interrupted.says("the data was not read to its end", "add it again")
                );
            }
            _ if file.is_none() => {}
            Ok(table) => {
                warnings.extend(pass.warnings.iter().map(|warning| format!("{name} {warning}.")));
                tables.push(table);
            }
            Err(error) => warnings.push(format!("{name} is hidden with no stand-in: {error}.")),
        }
        pass.warnings.clear();
    }
    pass.identifiers.finish().map_err(storage("write", &index))?;
    stand_in::align_keys(&mut tables);
    Ok((tables, warnings))
}

fn preview(table: &Table) -> DraftTable {
    let mut unticked = table.columns.clone();
    unticked.iter_mut().for_each(|column| column.levels.clear());
    let cells = Inventor::new(&[]).cells(&unticked, 2);
    let columns = table.columns.iter().zip(cells).map(|(column, cells)| DraftColumn {
        name: column.name.clone(),
        kind: column.kind_in_words().to_owned(),
        examples: cells.into_iter().flatten().collect(),
        levels: column.levels.clone(),
    });
    DraftTable { file: table.file.clone(), columns: columns.collect() }
}

fn copies_warning(project: &Project, real: &Path, members: &[Member]) -> Option<String> {
    let copies =
        contents::copies(members, project.root(), |path| path == real || path == project.state());
    let first = copies.first()?.strip_prefix(project.root()).ok()?.display();
    let others = if copies.len() > 1 {
        format!(", like {} other files", copies.len() - 1)
    } else {
        String::new()
    };
    Some(format!("{first} is a copy of part of this data{others}, and the model can read it."))
}

/// Copies it now, so that what was shown is what is used. Returns its files.
fn take_own(
    project: &Project,
    own: &str,
    dataset: &Dataset,
    members: &[Member],
) -> Result<Vec<String>> {
    let (own, real) =
        (project.admit_data(&project.typed_path(own))?, project.root().join(&dataset.path));
    let refuse = |why: &str| {
        Err(Code::BadDataset.says(
            format!("{} cannot be the stand-in: {why}", own.display()),
            "supply made-up data that is laid out like the real data, or let Heartwood invent it",
        ))
    };
    let sizes =
        walkdir::WalkDir::new(&own).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    if own.starts_with(&real)
        || real.starts_with(&own)
        || !project.overlapping_data(&own)?.is_empty()
    {
        return refuse("it holds or lies in controlled data");
    } else if own.is_dir() != real.is_dir() {
        return refuse("one of the two is a file, and the other a folder");
    } else if sizes.map(|file| file.len()).sum::<u64>() > MAX_OWN_BYTES {
        return refuse("it is over 1 GiB");
    } else if let Some(copy) = contents::copies(members, &own, |_| false).first() {
        return refuse(&format!("{} is a copy of the real data", copy.display()));
    }
    let files = files_folder(project, &dataset.id);
    let copy = if own.is_dir() { files } else { files.join(real.file_name().unwrap_or_default()) };
    copy_files(&own, &copy).map_err(storage("copy", &own))?;
    Ok(stand_in_files(project, dataset))
}

impl Prepared {
    /// Each of `keep_levels` is a column's name, or `FILE:COLUMN` for one table's.
    pub fn new(project: &Project, draft: &str, keep_levels: &[String]) -> Result<Self> {
        let file = folder(project, draft).join(DRAFT_FILE);
        let stored =
            draft.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| read_versioned(&file));
        let confirmation = project.confirmation()?;
        let is_ours = |stored: &Stored| stored.dataset.confirmation == confirmation;
        let Stored { mut dataset, mut tables, .. } =
            stored.transpose()?.flatten().filter(is_ours).ok_or_else(|| {
                Code::NoSuchData
                    .says("that draft of a stand-in is no longer kept", "add the data again")
            })?;
        refuse_conflicts(project, &dataset)?;
        let kept_columns =
            tick(if dataset.has_own_stand_in { &mut [] } else { &mut tables }, keep_levels)?;
        let mut inventor = Inventor::new(&tables);
        for table in tables.iter().filter(|_| !dataset.has_own_stand_in) {
            let path = files_folder(project, draft).join(&table.file);
            path.parent().map(ensure_folder).transpose()?;
            write_private(
                &path,
                &table.invent(&mut inventor).map_err(|error| cannot_invent(table, &error))?,
            )?;
        }
        let headings = |table: &Table| {
            table.columns.iter().take(50).map(|column| column.name.to_lowercase()).collect()
        };
        dataset.tables = tables.iter().map(headings).collect();
        dataset.tables.dedup();
        dataset.tables.truncate(100);
        Ok(Self { dataset, kept_columns })
    }

    /// Puts the dataset in the register, in place of any of its name.
    pub fn declare(self, project: &Project) -> Result<()> {
        let draft = folder(project, &self.dataset.id).join(DRAFT_FILE);
        replace(project, &self.dataset.name.clone(), Some(self.dataset))?;
        fs::remove_file(&draft).map_err(storage("remove", &draft))
    }
}

/// Takes the dataset out of the register, and deletes its stand-in.
pub fn remove(project: &Project, name: &str) -> Result<()> {
    replace(project, name, None)
}

fn replace(project: &Project, name: &str, new: Option<Dataset>) -> Result<()> {
    let mut old = None;
    project.update_register(|register| {
        old = register.datasets.extract_if(.., |old| old.name == name).next();
        register.generation += u32::from(new.is_some());
        register.datasets.extend(new);
    })?;
    old.iter().for_each(|old| drop(fs::remove_dir_all(folder(project, &old.id))));
    Ok(())
}

/// Drops the levels that were not asked for, and returns how many columns keep theirs.
fn tick(tables: &mut [Table], wanted: &[String]) -> Result<usize> {
    let (mut unused, mut kept): (Vec<_>, _) = (wanted.iter().collect(), 0);
    for Table { file, columns, .. } in tables {
        for column in columns.iter_mut().filter(|column| !column.levels.is_empty()) {
            let spellings = [column.name.clone(), format!("{file}:{}", column.name)];
            let is_it =
                |asked: &String| spellings.iter().any(|name| name.eq_ignore_ascii_case(asked));
            unused.retain(|asked| !is_it(asked));
            match wanted.iter().any(is_it) {
                true => kept += 1,
                false => column.levels.clear(),
            }
        }
    }
    unused.first().map_or(Ok(kept), |asked| {
        Err(Code::BadDataset.says(
            format!("no column `{asked}` has levels that 21 or more participants share"),
            "name a column whose levels the stand-in's preview shows",
        ))
    })
}

fn cannot_invent(table: &Table, error: &io::Error) -> Diagnostic {
    Code::BadDataset
        .says(format!("cannot make the stand-in for {}: {error}", table.file), "add the data again")
}

/// The first of them, by name.
pub fn stand_in_files(project: &Project, dataset: &Dataset) -> Vec<String> {
    let files = files_folder(project, &dataset.id);
    let entries = walkdir::WalkDir::new(&files).sort_by_file_name().into_iter().flatten();
    let name = |entry: walkdir::DirEntry| {
        Some(entry.path().strip_prefix(&files).ok()?.to_string_lossy().into_owned())
    };
    entries
        .filter(|entry| entry.file_type().is_file())
        .filter_map(name)
        .take(LISTED_FILES)
        .collect()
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
