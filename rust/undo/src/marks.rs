//! A small file for each running action, so that its changes are still its own after a crash.
//!
//! The action's warden outlives a killed service, and writes to the mark when it has cleaned up. So
//! the mark's time tells the action's changes from later ones.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::Work;

pub(crate) fn set(store: &Path, work: &Work) -> io::Result<PathBuf> {
    let mark = path(store, work);
    let mut file = fs::File::options().write(true).create_new(true).mode(0o600).open(&mark)?;
    file.write_all(&heartwood_protocol::wire::line(work)).map(|()| mark)
}

pub(crate) fn clear(store: &Path, work: &Work) {
    let _ = fs::remove_file(path(store, work));
}

/// Each marked action, with its mark's time in nanoseconds.
pub(crate) fn left_behind(store: &Path) -> Vec<(Work, i64)> {
    let files =
        store.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let read = |file: fs::DirEntry| {
        let mark = file.metadata().ok().filter(|mark| mark.is_file() && mark.len() < 4096)?;
        let work = serde_json::from_slice(&fs::read(file.path()).ok()?)
            .ok()
            .filter(|work| path(store, work) == file.path())?;
        Some((work, mark.mtime() * 1_000_000_000 + mark.mtime_nsec()))
    };
    // By name first: closing the database's own file would drop its locks.
    files
        .filter(|file| file.path().extension().is_some_and(|end| end == "running"))
        .filter_map(read)
        .collect()
}

fn path(store: &Path, work: &Work) -> PathBuf {
    store.with_added_extension(format!("{}-{}.running", work.set, work.action.0))
}
