//! Declaring data: a draft for the researcher to look at, and then its stand-in.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use heartwood_project::private::{ensure_folder, read_versioned, storage};
use heartwood_project::{Address, Dataset, Project, Reference, Source, write_private};
use heartwood_protocol::data::{Draft, NewDataset};
use heartwood_protocol::database::{Billing, SourceTable};
use heartwood_protocol::{Code, Diagnostic, Digest, Result, wire};
use serde::{Deserialize, Serialize};

use crate::profile::{Profile, Table, Watcher, profile};
use crate::sources::files::{self, Member};
use crate::sources::store::ORIGIN;
use crate::sources::store::{LISTED_FILES, MAX_DATASETS, files_folder, folder, is_name, replace};
use crate::stand_in::dictionary::{Dictionary, Keeping};
use crate::stand_in::invent::{self, Inventor, Written};
use crate::stand_in::preview::Preview;
use crate::stand_in::{database, own};

const DRAFT_LIFE: Duration = Duration::from_secs(24 * 3600);
const DRAFT_FILE: &str = "draft.json";
const EXAMPLES: usize = 2;
const NOTES: usize = 20;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// As it was last shown. Its files are in the dataset's folder.
    prepared: Prepared,
    /// With all the values that are offered.
    offered: Dictionary,
    doubted: Vec<Option<Vec<String>>>,
}

/// A stand-in that is ready, and counts once its dataset is in the register.
#[derive(Serialize, Deserialize)]
pub struct Prepared {
    pub dataset: Dataset,
    pub draft: Draft,
    /// Of the dictionary that it was made from.
    pub dictionary: Digest,
}

/// Reads the data once. If it has been declared before, what was chosen then holds where it still can.
pub fn inspect(project: &Project, wanted: &NewDataset, watcher: Watcher) -> Result<Prepared> {
    let result =
        wanted.path.is_empty().then(|| filled_result(project, &wanted.name)).transpose()?;
    let (real, source) = match &result {
        Some(result) => (project.real_files(result), result.source.clone()),
        None => {
            let real = project.admit_data(&project.typed_path(&wanted.path))?;
            let path = real.strip_prefix(project.root()).unwrap_or(&real).to_owned();
            (real, Source::Files { path })
        }
    };
    let dataset = Dataset {
        has_own_stand_in: wanted.stand_in.is_some(),
        result: result.as_ref().and_then(|it| it.result.clone()),
        ..Dataset::new(project, &wanted.name, source)?
    };
    refuse_conflicts(project, &dataset)?;
    if !wanted.references.is_empty()
        && (dataset.has_own_stand_in || result.is_some() || !real.is_dir())
    {
        return Err(Code::BadDataset.says(
            "only a folder with an invented stand-in can have reference files",
            "let the model read a public file with `heartwood data open`",
        ));
    }
    let members = files::members(&real)?;
    sweep(project);
    let home = folder(project, &dataset.id);
    ensure_folder(&home.join("files"))?;
    let mut wanted = wanted.clone();
    if let Some(result) = result {
        let origin = folder(project, &result.id).join(ORIGIN);
        fs::copy(&origin, home.join(ORIGIN)).map_err(storage("read", &origin))?;
        wanted.participants.splice(..0, result.result.and_then(|it| it.participant));
    }
    draft(project, &wanted, dataset, (&real, &members), watcher)
        .inspect_err(|_| drop(fs::remove_dir_all(&home)))
}

fn filled_result(project: &Project, name: &str) -> Result<Dataset> {
    let is_it =
        |it: &Dataset| it.name == name && it.result.is_some() && project.real_files(it).exists();
    project.register()?.datasets.into_iter().find(is_it).ok_or_else(|| {
        Code::NoSuchData.says(
            format!("no place was given, and no query has left a result `{name:.70}`"),
            "name the data's file, folder or database",
        )
    })
}

/// The same, from the names and types that a database gave.
pub fn inspect_database(
    project: &Project,
    wanted: &NewDataset,
    (address, billing): (Address, Option<Billing>),
    mut tables: Vec<SourceTable>,
) -> Result<Prepared> {
    let is_earlier = |old: &Dataset| old.name == wanted.name && old.address() == Some(&address);
    let earlier = project.register()?.datasets.into_iter().find(is_earlier);
    let before = earlier.as_ref().map(|old| Dictionary::of(project, old)).transpose()?.flatten();
    let (mut chosen, mut warnings) = (wanted.clone(), Vec::new());
    if let Some(Dictionary { chosen: then, .. }) = &before {
        chosen.participants.splice(
            ..0,
            then.participants.iter().filter(|it| !wanted.participants.contains(it)).cloned(),
        );
        chosen
            .references
            .extend(then.references.iter().filter(|_| wanted.references.is_empty()).cloned());
    }
    if let Err(error) = database::settle(&mut tables.clone(), &chosen) {
        warnings.push(format!("What you chose before no longer applies: {}.", error.message));
        chosen = wanted.clone();
    }
    database::settle(&mut tables, &chosen)?;
    warnings.extend(billing.iter().map(|Billing { project, location }| {
        format!("Queries run in {location}, and are charged to the Google project {project}.")
    }));
    let public =
        Vec::from_iter(tables.iter().filter(|it| it.is_reference).map(|it| it.title.clone()));
    let (dialect, references) = (Some(address.dialect()), public.clone());
    let dataset =
        Dataset::new(project, &wanted.name, Source::Database { address, billing, public })?;
    refuse_conflicts(project, &dataset)?;
    sweep(project);
    let draft = Draft {
        id: dataset.id.clone(),
        name: dataset.name.clone(),
        path: dataset.place(),
        suggested_references: database::suggested(&tables),
        shared_by: dataset.shared_by,
        references,
        warnings,
        dialect,
        ..Draft::default()
    };
    let offered = Dictionary::new(chosen, tables.iter().enumerate().map(database::table).collect());
    let mut kept = offered.clone();
    kept.keep_as(before.as_ref());
    let prepared = Prepared { dataset, draft, dictionary: Digest::of("") };
    Stored { version: 1, prepared, offered, doubted: Vec::new() }.make(project, &kept)
}

fn draft(
    project: &Project,
    wanted: &NewDataset,
    mut dataset: Dataset,
    (real, members): (&Path, &[Member]),
    watcher: Watcher,
) -> Result<Prepared> {
    let own =
        wanted.stand_in.as_ref().map(|own| own::take(project, own, (&dataset, real), members));
    let own_files = own.transpose()?.unwrap_or_default();
    let is_earlier = |old: &Dataset| old.name == dataset.name;
    let earlier = project.register()?.datasets.into_iter().find(is_earlier);
    let before = earlier.as_ref().map(|old| Dictionary::of(project, old)).transpose()?.flatten();
    let mut chosen = wanted.clone();
    if let Some((old, Dictionary { chosen: then, .. })) = earlier.as_ref().zip(before.as_ref()) {
        chosen.participants.splice(
            ..0,
            then.participants.iter().filter(|it| !wanted.participants.contains(it)).cloned(),
        );
        // A file that has changed may have lost its headings.
        let is_same = old.fingerprint == Some(files::fingerprint(members));
        chosen.headings.extend(
            then.headings.iter().filter(|it| is_same && !wanted.headings.contains(it)).cloned(),
        );
        let unchanged = old.references.iter().filter(|it| {
            it.holds(real) && wanted.references.is_empty() && !dataset.has_own_stand_in
        });
        chosen.references.extend(unchanged.map(|it| it.file.display().to_string()));
    }
    let home = folder(project, &dataset.id);
    let read = |chosen: &NewDataset| profile(members, chosen, &home, dataset.shared_by, watcher);
    let Profile {
        mut tables,
        doubted,
        references,
        suggested,
        mut warnings,
        mut notes,
        mut unindexed,
        mut without_stand_in,
        ..
    } = match read(&chosen) {
        // An earlier choice may name what is no longer there. That is found before the long read.
        Err(error) if error.code == Code::BadDataset && chosen != *wanted => {
            chosen = wanted.clone();
            let mut profile = read(&chosen)?;
            profile
                .warnings
                .push(format!("What you chose before no longer applies: {}.", error.message));
            profile
        }
        read => read?,
    };
    invent::name_samples(&mut tables);
    if dataset.has_own_stand_in {
        [&mut warnings, &mut notes, &mut without_stand_in].into_iter().for_each(Vec::clear);
    }
    warnings.extend(own::copies_warning(project, real, members)?);
    let headings =
        |table: &Table| table.columns.iter().take(50).map(|it| it.name.to_lowercase()).collect();
    dataset.tables = tables.iter().map(headings).collect();
    dataset.tables.dedup();
    dataset.tables.truncate(100);
    dataset.references =
        references.iter().map(|it| Reference::new(it.name.clone(), &it.metadata)).collect();
    dataset.fingerprint = Some(files::fingerprint(members));
    notes.truncate(NOTES);
    (dataset.notes, dataset.unindexed) = (notes, unindexed.len());
    let with_stand_in = tables.chunk_by(|a, b| a.file == b.file).count() + references.len();
    unindexed.truncate(LISTED_FILES);
    without_stand_in.truncate(LISTED_FILES);
    let draft = Draft {
        id: dataset.id.clone(),
        name: dataset.name.clone(),
        path: dataset.place(),
        tables: Vec::new(),
        hidden_files: if dataset.has_own_stand_in { 0 } else { members.len() - with_stand_in },
        without_stand_in,
        references: references.iter().map(|it| it.name.display().to_string()).collect(),
        suggested_references: if dataset.has_own_stand_in { Vec::new() } else { suggested },
        own_files,
        unindexed,
        withdraws: false,
        warnings,
        notes: dataset.notes.clone(),
        shared_by: dataset.shared_by,
        dialect: None,
    };
    let offered =
        Dictionary::new(chosen, if dataset.has_own_stand_in { Vec::new() } else { tables });
    let mut kept = offered.clone();
    // What passed a looser rule has to be looked at again.
    kept.keep_as(
        before.as_ref().filter(|_| earlier.is_some_and(|old| old.shared_by >= dataset.shared_by)),
    );
    let prepared = Prepared { dataset, draft, dictionary: Digest::of("") };
    Stored { version: 1, prepared, offered, doubted }.make(project, &kept)
}

fn refuse_conflicts(project: &Project, new: &Dataset) -> Result<()> {
    if !is_name(&new.name) {
        return Err(Code::BadDataset.says(
            format!("`{:.70}` cannot be a dataset's name", new.name),
            "use up to 64 letters (a to z), digits, `-` and `_`",
        ));
    }
    let mut others = project.register()?.datasets;
    // The same data can be added again, for a new stand-in. So can data that has moved.
    let is_replaced = |old: &Dataset| {
        old.source == new.source
            || old.address().is_some() && new.address().is_some()
            || old.path().is_some_and(|path| !project.root().join(path).exists())
    };
    others.retain(|old| old.name != new.name || !is_replaced(old));
    let overlapping = new
        .path()
        .map_or(Ok(Vec::new()), |path| project.overlapping_data(&project.root().join(path)))?;
    let overlaps = |old: &Dataset| overlapping.iter().any(|other| other.id == old.id);
    match others.iter().find(|old| old.name == new.name || overlaps(old)) {
        Some(old) => Err(Code::BadDataset.says(
            format!("the dataset `{}` is declared already, at {}", old.name, old.place()),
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
    /// Writes the stand-in, from `kept` alone.
    fn make(mut self, project: &Project, kept: &Dictionary) -> Result<Prepared> {
        let Prepared { dataset, draft, dictionary } = &mut self.prepared;
        let home = folder(project, &dataset.id);
        // If this fails, no draft is left whose files are other than it says.
        let _ = fs::remove_file(home.join(DRAFT_FILE));
        let write = |file: &str, bytes: &[u8]| {
            let path = files_folder(project, &dataset.id).join(file);
            path.parent().map(ensure_folder).transpose()?;
            write_private(&path, bytes).map(|()| Digest::of(bytes))
        };
        draft.tables.clear();
        if dataset.address().is_some() {
            let tables = database::described(&kept.tables);
            let text =
                String::from_iter(tables.iter().map(|it| database::describe_table(it) + "\n\n"));
            let sha256 = write(database::FILE, text.as_bytes())?;
            draft.tables = database::preview(&tables, &self.offered.tables, &sha256);
        } else {
            let inventor = Inventor::new(&kept.tables, &[]);
            let preview =
                Preview { tables: [&kept.tables, &self.offered.tables], inventor: &inventor };
            for (file, tables) in inventor.files() {
                let Written { bytes, examples } = inventor
                    .write(tables.clone(), EXAMPLES)
                    .map_err(|error| cannot_invent(file, &error))?;
                let sha256 = write(file, &bytes)?;
                draft.tables.extend(
                    tables
                        .zip(examples)
                        .map(|(at, cells)| preview.table(at, sha256.clone(), cells)),
                );
            }
        }
        draft
            .tables
            .iter_mut()
            .zip(&self.doubted)
            .for_each(|(table, row)| table.doubted_heading.clone_from(row));
        dataset.kept_columns = kept.columns().filter(|column| !column.values.is_empty()).count();
        *dictionary = kept.digest();
        kept.save(project, dataset)?;
        write_private(&home.join(DRAFT_FILE), &wire::line(&self))?;
        Ok(self.prepared)
    }
}

impl Prepared {
    /// Without `keeping`, the stand-in stays as it was last shown.
    pub fn new(project: &Project, draft: &str, keeping: Option<Keeping>) -> Result<Self> {
        let file = folder(project, draft).join(DRAFT_FILE);
        let stored =
            draft.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| read_versioned(&file));
        let confirmation = project.confirmation()?;
        let is_ours = |stored: &Stored| stored.prepared.dataset.confirmation == confirmation;
        let stored = stored.transpose()?.flatten().filter(is_ours).ok_or_else(|| {
            Code::NoSuchData
                .says("that draft of a stand-in is no longer kept", "add the data again")
        })?;
        refuse_conflicts(project, &stored.prepared.dataset)?;
        let Some(keeping) = keeping else { return Ok(stored.prepared) };
        let mut kept = stored.offered.clone();
        kept.keep(keeping, stored.prepared.dataset.shared_by)?;
        stored.make(project, &kept)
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

fn cannot_invent(file: &str, error: &io::Error) -> Diagnostic {
    Code::BadDataset.says(
        format!("cannot make the stand-in for {file}: {error}"),
        "save that file in another format, such as CSV, or move it out of the dataset",
    )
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
