//! Datasets that a run on the real data keeps for later runs.
//!
//! The stand-in is what the rehearsal kept, and is declared before the real work starts. All that the
//! real work leaves is in a folder with a secret name. So nothing that a model can find says how it went.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use heartwood_project::private::{ensure_folder, read_versioned, storage, sync_folder_of};
use heartwood_project::{Dataset, Project, Register, Source, write_private};
use heartwood_protocol::data::{KEEP_VARIABLE, NewDataset};
use heartwood_protocol::{Result, random_hex, wire};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::sources::files::Member;
pub use crate::sources::store::ORIGIN;
use crate::sources::store::{self, MAX_DATASETS, copy_files};
use crate::stand_in::dictionary::headings;
use crate::{identifiers, profile};

/// It is copied for each session.
const MAX_STAND_IN_BYTES: u64 = 256 << 20;
const MOST_VERSIONS: usize = 1000;
const REPLACED: &str = "replaced.json";
const STAND_IN: &str = "stand-in";

#[derive(Serialize, Deserialize)]
struct Replaced {
    version: u32,
    dataset: Dataset,
}

/// The datasets that a rehearsal kept in `folder`, having `read` others. The error is for the model.
pub fn names(
    register: &Register,
    folder: &Path,
    read: &BTreeSet<String>,
) -> Result<Vec<String>, String> {
    let entries = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    let entries: Vec<_> = entries.collect::<Result<_, _>>().map_err(|error| error.to_string())?;
    let sizes = entries.iter().filter_map(|entry| entry.metadata().ok()).map(|it| it.len());
    if sizes.fold(0, u64::saturating_add) > MAX_STAND_IN_BYTES {
        return Err(format!("it keeps over 256 MiB of the stand-in in ${KEEP_VARIABLE}"));
    } else if let Some(link) = entries.iter().find(|entry| entry.path_is_symlink()) {
        return Err(format!("{} is a link, which cannot be kept", link.path().display()));
    }
    let mut names = Vec::new();
    for entry in entries.iter().filter(|entry| entry.depth() == 1) {
        let name = entry.file_name().to_string_lossy();
        let why = match objection(register, &name, &names) {
            _ if !entry.file_type().is_dir() => "is no folder: give each dataset one, of its name",
            Some(why) => why,
            None if read.contains(&*name) => "would replace a dataset that it is made from",
            None => {
                names.push(name.into_owned());
                continue;
            }
        };
        return Err(format!("${KEEP_VARIABLE}/{name:.70} {why}"));
    }
    Ok(names)
}

/// Why nothing can be kept under this name, if `others` are kept too.
pub fn objection(register: &Register, name: &str, others: &[String]) -> Option<&'static str> {
    let old = |name: &str| register.datasets.iter().find(|old| old.name == name);
    let count = register.datasets.len() + others.iter().filter(|it| old(it).is_none()).count();
    match old(name) {
        _ if !store::is_name(name) => Some("needs a name of up to 64 letters, digits, `-` and `_`"),
        None if count >= MAX_DATASETS => {
            Some("would be one more than the 50 datasets of a project")
        }
        Some(old) if old.secret().is_none() => Some("has the name of a dataset that was declared"),
        _ => None,
    }
}

/// One with no files of either kind, which no register has yet.
pub fn new(project: &Project, name: &str, generation: u32) -> Result<Dataset> {
    ensure_folder(&project.kept_folder())?;
    Dataset::new(project, name, Source::Kept { secret: random_hex(16), generation })
}

/// Gives it the stand-in at `files`.
pub fn take_stand_in(project: &Project, dataset: &mut Dataset, files: &Path) -> Result<()> {
    let own = store::files_folder(project, &dataset.id);
    ensure_folder(&own)?;
    copy_files(files, &own).map_err(storage("write", &own))?;
    let lower = |names: &Vec<String>| names.iter().take(50).map(|it| it.to_lowercase()).collect();
    dataset.tables = store::stand_in_files(project, dataset)
        .iter()
        .flat_map(|file| headings(project, dataset, file))
        .map(|it| lower(&it))
        .collect();
    Ok(())
}

/// Makes `written` its real files, all at once. Returns those that it leaves out, as no ordinary files.
pub(crate) fn fill(project: &Project, dataset: &Dataset, written: &Path) -> Result<Vec<PathBuf>> {
    let (real, mut left_out) = (project.real_files(dataset), Vec::new());
    real.parent().map(ensure_folder).transpose()?;
    let mut fill = || {
        for entry in WalkDir::new(written) {
            let entry = entry?;
            if entry.file_type().is_file() || entry.file_type().is_dir() {
                File::open(entry.path())?.sync_all()?;
            } else {
                fs::remove_file(entry.path())?;
                left_out.push(entry.into_path());
            }
        }
        fs::rename(written, &real).and_then(|()| sync_folder_of(&real))
    };
    fill().map_err(storage("keep", written)).map(|()| left_out)
}

/// Notes its participants in `home`, as declaring it would have.
pub(crate) fn index_identifiers(home: &Path, dataset: &Dataset, members: &[Member]) -> Result<()> {
    let _ = fs::remove_file(home.join(identifiers::FILE));
    let participants = match &dataset.result {
        Some(result) if result.common.is_some() => return Ok(()),
        result => Vec::from_iter(result.iter().filter_map(|it| it.participant.clone())),
    };
    let chosen = NewDataset { participants, ..NewDataset::default() };
    profile::profile(members, &chosen, home, dataset.shared_by, &|_, _| true).map(drop)
}

/// Puts it in the register. One that it replaces is set aside, until it has real files itself.
pub fn declare(project: &Project, dataset: &Dataset) -> Result<()> {
    let old = project.register()?.datasets.into_iter().find(|old| old.name == dataset.name);
    if let Some(old) = old.filter(|old| old.secret().is_some()) {
        let [own, olds] = [dataset, &old].map(|it| store::index_folder(project, it));
        [&own, &olds].into_iter().try_for_each(|folder| ensure_folder(folder))?;
        let stand_in = store::folder(project, &old.id);
        // Under its secret, so that no action can tell when it goes.
        let _ = copy_files(&stand_in, &olds.join(STAND_IN));
        write_private(&own.join(REPLACED), &wire::line(&Replaced { version: 1, dataset: old }))?;
    }
    swap(project, dataset.clone())
}

/// The last that had real files under its name, if it has none itself.
pub fn earlier(project: &Project, dataset: &Dataset) -> Option<Dataset> {
    versions(project, dataset).skip(1).last().filter(|it| project.real_files(it).exists())
}

/// Puts an [`earlier`] one back, with its stand-in.
pub fn restore(project: &Project, dataset: Dataset) -> Result<()> {
    let (aside, stand_in) = (
        store::index_folder(project, &dataset).join(STAND_IN),
        store::folder(project, &dataset.id),
    );
    fs::rename(&aside, stand_in).map_err(storage("move", &aside))?;
    swap(project, dataset)
}

/// The real files that nothing can bring back. A run that is under way may still use them.
pub fn abandoned(project: &Project) -> Result<Vec<PathBuf>> {
    let datasets = project.register()?.datasets;
    let wanted = datasets.iter().flat_map(|it| versions(project, it));
    let wanted = Vec::from_iter(wanted.map(|it| store::index_folder(project, &it)));
    let folders = fs::read_dir(project.kept_folder()).into_iter().flatten().flatten();
    Ok(folders.map(|it| it.path()).filter(|it| !wanted.contains(it)).collect())
}

/// It, and those that it replaced, back to the first that has real files.
fn versions(project: &Project, dataset: &Dataset) -> impl Iterator<Item = Dataset> {
    let replaced = |later: &Dataset| {
        later.secret().filter(|_| !project.real_files(later).exists())?;
        let file = store::index_folder(project, later).join(REPLACED);
        let Replaced { dataset, .. } = read_versioned(&file).ok()??;
        // The record may have come with the folder.
        let is_sound = dataset.name == later.name
            && [&*dataset.id, dataset.secret()?].into_iter().all(store::is_name);
        is_sound.then_some(dataset)
    };
    std::iter::successors(Some(dataset.clone()), replaced).take(MOST_VERSIONS)
}

fn swap(project: &Project, dataset: Dataset) -> Result<()> {
    store::replace(project, &dataset.name.clone(), Some(dataset), false)
}
