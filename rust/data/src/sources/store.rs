//! Where a dataset's stand-in and its index of identifiers are kept.

use std::path::{Path, PathBuf};
use std::{fs, io};

use heartwood_project::private::read_versioned;
use heartwood_project::{Dataset, Project};
use heartwood_protocol::{Digest, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::files;

/// Beside its stand-in: what it was made from.
pub const ORIGIN: &str = "stage.json";
pub(crate) const MAX_DATASETS: usize = 50;
pub(crate) const LISTED_FILES: usize = 200;

pub(crate) fn is_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    (1..=64).contains(&name.len()) && name.chars().all(is_plain) && !name.starts_with('-')
}

/// Has the indexes of its real values.
pub(crate) fn index_folder(project: &Project, dataset: &Dataset) -> PathBuf {
    let kept = dataset.secret().map(|secret| project.kept_folder().join(secret));
    kept.unwrap_or_else(|| folder(project, &dataset.id))
}

pub(crate) fn folder(project: &Project, id: &str) -> PathBuf {
    project.dataset_folder(id)
}

pub(crate) fn files_folder(project: &Project, id: &str) -> PathBuf {
    folder(project, id).join("files")
}

pub(crate) const PLANTED_FILE: &str = "planted.json";

/// What the agent has put in a stand-in.
#[derive(Serialize, Deserialize)]
pub(crate) struct Planted<T> {
    pub version: u32,
    /// What was planted in another may quote something that has been hidden since.
    pub generation: u32,
    /// Has the files that take the place of the stand-in's own. Each planting makes a new one.
    pub folder: String,
    pub plantings: T,
}

impl<T: DeserializeOwned> Planted<T> {
    pub(crate) fn of(project: &Project, dataset: &Dataset, generation: u32) -> Option<Self> {
        let planted =
            read_versioned::<Self>(&folder(project, &dataset.id).join(PLANTED_FILE)).ok()??;
        // The record may have come with the folder.
        let is_plain =
            planted.folder.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        (planted.generation == generation && is_plain && planted.folder.starts_with("planted-"))
            .then_some(planted)
    }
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

/// Whether the data has changed since its stand-in was made.
pub fn is_out_of_date(project: &Project, dataset: &Dataset) -> bool {
    dataset.fingerprint.as_ref().zip(look(project, dataset)).is_some_and(|(then, now)| *then != now)
}

/// Of the names, sizes and times of a declared dataset's files, as they are now.
pub fn look(project: &Project, dataset: &Dataset) -> Option<Digest> {
    files::members(&project.root().join(dataset.path()?)).ok().map(|it| files::fingerprint(&it))
}

/// Copies a file, or a folder's files and folders. It follows no link, and keeps no time.
pub fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from).follow_root_links(false) {
        let entry = entry?;
        let copy: PathBuf =
            to.iter().chain(entry.path().iter().skip(from.iter().count())).collect();
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}

/// Puts `new` in the register, in place of any dataset of that name, whose stand-in goes.
pub(crate) fn replace(
    project: &Project,
    name: &str,
    new: Option<Dataset>,
    withdraws: bool,
) -> Result<()> {
    let mut old = None;
    project.hide(withdraws, |register| {
        old = register.datasets.extract_if(.., |old| old.name == name).next();
        register.datasets.extend(new);
    })?;
    old.iter().for_each(|old| drop(fs::remove_dir_all(folder(project, &old.id))));
    Ok(())
}
