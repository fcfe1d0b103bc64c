//! Datasets that a run on the real data keeps for later runs.
//!
//! The stand-in is what the rehearsal kept, and is declared before the real work starts. All that the
//! real work leaves is in a folder with a secret name. So nothing that a model can find says how it went.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use heartwood_project::private::{ensure_folder, storage, sync_folder_of};
use heartwood_project::{Dataset, Project, Register, Source};
use heartwood_protocol::data::{KEEP_VARIABLE, NewDataset};
use heartwood_protocol::{Result, random_hex};
use walkdir::WalkDir;

use crate::sources::files::Member;
use crate::sources::store::{self, LISTED_FILES, MAX_DATASETS, copy_files};
use crate::{formats, identifiers, profile};

/// It is copied for each session.
const MAX_STAND_IN_BYTES: u64 = 256 << 20;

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
    let (mut names, mut count) = (Vec::new(), register.datasets.len());
    for entry in entries.iter().filter(|entry| entry.depth() == 1) {
        let name = entry.file_name().to_string_lossy();
        let old = register.datasets.iter().find(|old| old.name == name);
        count += usize::from(old.is_none());
        let why = match old {
            _ if !entry.file_type().is_dir() => "is no folder: give each dataset one, of its name",
            _ if !store::is_name(&name) => "needs a name of up to 64 letters, digits, `-` and `_`",
            _ if count > MAX_DATASETS => "would be one more than the 50 datasets of a project",
            Some(old) if old.secret().is_none() => "has the name of a dataset that was declared",
            Some(_) if read.contains(&*name) => "would replace a dataset that it is made from",
            _ => {
                names.push(name.into_owned());
                continue;
            }
        };
        return Err(format!("${KEEP_VARIABLE}/{name:.70} {why}"));
    }
    Ok(names)
}

/// One with no files of either kind, which no register has yet.
pub fn new(project: &Project, name: &str, generation: u32) -> Result<Dataset> {
    Dataset::new(project, name, Source::Kept { secret: random_hex(16), generation })
}

/// Gives it the stand-in at `files`.
pub fn take_stand_in(project: &Project, dataset: &mut Dataset, files: &Path) -> Result<()> {
    let own = store::files_folder(project, &dataset.id);
    ensure_folder(&own)?;
    ensure_folder(&project.kept_folder())?;
    copy_files(files, &own).map_err(storage("write", &own))?;
    let lower = |names: &Vec<String>| names.iter().take(50).map(|it| it.to_lowercase()).collect();
    dataset.tables = headings(project, dataset).iter().map(lower).collect();
    Ok(())
}

/// Of the tables in its stand-in.
pub(crate) fn headings(project: &Project, dataset: &Dataset) -> Vec<Vec<String>> {
    let files = WalkDir::new(store::files_folder(project, &dataset.id)).sort_by_file_name();
    let files = files.into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let tables = files
        .take(LISTED_FILES)
        .filter_map(|file| formats::of_file(file.path())?.open(file.path(), false).ok());
    tables.flatten().map(|table| table.first_rows.names).collect()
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
    profile::profile(members, &NewDataset::default(), home, dataset.shared_by, &|_, _| true)
        .map(drop)
}

/// The real files of those that have been replaced or removed. A run that is under way may use them.
pub fn abandoned(project: &Project) -> Result<Vec<PathBuf>> {
    let datasets = project.register()?.datasets;
    let mut folders = Vec::from_iter(
        fs::read_dir(project.kept_folder()).into_iter().flatten().flatten().map(|it| it.path()),
    );
    folders.retain(|it| !datasets.iter().filter_map(Dataset::secret).any(|own| it.ends_with(own)));
    Ok(folders)
}
