//! Where a dataset's stand-in and its index of identifiers are kept.

use std::path::{Path, PathBuf};
use std::{fs, io};

use heartwood_project::{Dataset, Project};
use walkdir::WalkDir;

pub(crate) const MAX_DATASETS: usize = 50;
pub(crate) const LISTED_FILES: usize = 200;

pub(crate) fn folder(project: &Project, id: &str) -> PathBuf {
    project.data_folder().join("sets").join(id)
}

pub(crate) fn files_folder(project: &Project, id: &str) -> PathBuf {
    folder(project, id).join("files")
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
