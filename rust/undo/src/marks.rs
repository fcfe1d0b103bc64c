//! A small file for each running action, so that its changes are still its own after a crash.
//!
//! The action's warden outlives a killed service, and writes to the mark when it has cleaned up. So
//! the mark's time tells the action's changes from later ones. The journal lies beside it.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::Work;
use crate::version::Stamp;

const MAX_BYTES: u64 = 4096;
/// A warden that is still at work keeps the mark's time ahead, by less than this.
const PATIENCE: Duration = Duration::from_millis(2500);

pub(crate) fn set(store: &Path, work: &Work, has_journal: bool) -> io::Result<()> {
    let create = |path| fs::File::options().write(true).create_new(true).mode(0o600).open(path);
    has_journal.then(|| create(journal(store, work))).transpose()?;
    let made = create(path(store, work))
        .and_then(|mut mark| mark.write_all(&heartwood_protocol::wire::line(work)));
    made.inspect_err(|_| clear(store, work))
}

/// When the action's processes had gone, in nanoseconds.
pub(crate) fn ended(store: &Path, work: &Work) -> io::Result<i64> {
    let (mark, since) = (path(store, work), Instant::now());
    while mark.metadata()?.modified()? > SystemTime::now() && since.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(Stamp::of(&mark.metadata()?).map_or(0, |mark| mark.modified))
}

pub(crate) fn clear(store: &Path, work: &Work) {
    let _ = fs::remove_file(path(store, work));
    let _ = fs::remove_file(journal(store, work));
}

/// The oldest first.
pub(crate) fn left_behind(store: &Path) -> Vec<Work> {
    let read = |file: PathBuf| {
        let mark =
            file.symlink_metadata().ok().filter(|it| it.is_file() && it.len() < MAX_BYTES)?;
        let work = serde_json::from_str(fs::read_to_string(&file).ok()?.lines().next()?).ok();
        Some((mark.modified().ok()?, work.filter(|work| path(store, work) == file)?))
    };
    // By name first: closing the database's own file would drop its locks.
    let mut marks: Vec<_> = beside(store, "running").filter_map(read).collect();
    marks.sort_by_key(|(ended, _)| *ended);
    marks.into_iter().map(|(_, work)| work).collect()
}

/// Every mark and journal.
pub(crate) fn files(store: &Path) -> impl Iterator<Item = PathBuf> {
    beside(store, "running").chain(beside(store, "found"))
}

fn beside(store: &Path, extension: &'static str) -> impl Iterator<Item = PathBuf> {
    let files = store.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten();
    let files = files.flatten().map(|file| file.path());
    files.filter(move |file| file.extension().is_some_and(|it| it == extension))
}

pub(crate) fn path(store: &Path, work: &Work) -> PathBuf {
    store.with_added_extension(format!("{}-{}.running", work.set, work.action.0))
}

pub(crate) fn journal(store: &Path, work: &Work) -> PathBuf {
    path(store, work).with_extension("found")
}
