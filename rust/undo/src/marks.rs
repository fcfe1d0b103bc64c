//! A small file for each running action, so that its changes are still its own after a crash.
//!
//! The action's warden outlives a killed service, and writes to the mark when it has cleaned up. So
//! the mark's time tells the action's changes from later ones.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::Work;
use crate::tracker::Interrupted;

/// A mark is no larger, so a full disk still has room for the whole of it.
const BLOCK_BYTES: u64 = 4096;

pub(crate) fn set(store: &Path, work: &Work) -> io::Result<PathBuf> {
    let mark = path(store, work);
    let mut file = fs::File::options().write(true).create_new(true).mode(0o600).open(&mark)?;
    file.write_all(&heartwood_protocol::wire::line(work)).map(|()| mark)
}

/// Adds what an action that has ended removed, if that fits in the space that its mark has already.
pub(crate) fn note_removed(store: &Path, work: &Work, removed: &BTreeSet<String>) {
    let (mark, line) = (path(store, work), heartwood_protocol::wire::line(removed));
    let fits = mark.metadata().is_ok_and(|it| it.len() + (line.len() as u64) < BLOCK_BYTES);
    let _ = fits.then(|| fs::File::options().append(true).open(mark)?.write_all(&line));
}

pub(crate) fn clear(store: &Path, work: &Work) {
    let _ = fs::remove_file(path(store, work));
}

pub(crate) fn left_behind(store: &Path) -> Vec<Interrupted> {
    let files =
        store.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let read = |file: fs::DirEntry| {
        let mark =
            file.metadata().ok().filter(|mark| mark.is_file() && mark.len() < BLOCK_BYTES)?;
        let text = fs::read_to_string(file.path()).ok()?;
        let (work, rest) = text.split_once('\n')?;
        let work =
            serde_json::from_str(work).ok().filter(|work| path(store, work) == file.path())?;
        let ended = mark.mtime() * 1_000_000_000 + mark.mtime_nsec();
        Some(Interrupted { work, ended, removed: serde_json::from_str(rest).ok() })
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
