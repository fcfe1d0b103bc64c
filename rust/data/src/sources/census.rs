//! Checking that a large dataset is still hidden, without going through all its files for each step.
//!
//! While none of its folders and links has changed, it has the same files. All that can have happened
//! is that one got a second name elsewhere, and the supervisor holds that by its inode.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use heartwood_project::{Dataset, Project, write_private};
use heartwood_protocol::{Result, wire};
use heartwood_visibility::inodes;
use serde::{Deserialize, Serialize};

use super::files::{self, Contents};
use super::store;

/// A dataset with fewer files is gone through each time.
const LEAST_FILES: usize = 500;
const VERSION: u32 = 1;

/// The first line of the file. The inodes follow.
#[derive(Serialize, Deserialize)]
struct Census {
    version: u32,
    /// Each folder and link, the dataset's own first, with how it looked.
    places: Vec<(PathBuf, Option<Look>)>,
}

/// A device, an inode, and its time of change.
type Look = (u64, u64, Duration);

pub fn file(project: &Project, dataset: &Dataset) -> PathBuf {
    store::folder(project, &dataset.id).join("census")
}

/// As [`files::members`] would fail, but for a second name that a supervisor holds.
pub(super) fn check(file: &Path, root: &Path) -> Result<()> {
    if is_current(file, root) == Some(true) {
        return Ok(());
    }
    let began = UNIX_EPOCH.elapsed().unwrap_or_default();
    let Contents { members, places } = files::contents(root)?;
    let places = Vec::from_iter(places.into_iter().map(|place| (place.clone(), look(&place))));
    // File times move in ticks, which on some file systems are whole seconds.
    let is_settled = |(.., changed): &Look| {
        *changed + Duration::from_millis(if changed.subsec_nanos() == 0 { 2000 } else { 20 })
            < began
    };
    let is_sound = |(place, look): &(PathBuf, Option<Look>)| {
        place.to_str().is_some() && look.as_ref().is_none_or(is_settled)
    };
    let saved = (members.len() >= LEAST_FILES && places.iter().all(is_sound)).then(|| {
        let inodes = inodes::encode(members.iter().map(|member| &member.metadata));
        write_private(file, &[wire::line(&Census { version: VERSION, places }), inodes].concat())
    });
    if !matches!(saved, Some(Ok(()))) {
        let _ = fs::remove_file(file);
    }
    Ok(())
}

fn is_current(file: &Path, root: &Path) -> Option<bool> {
    let line = BufReader::new(File::open(file).ok()?).lines().next()?.ok()?;
    let Census { version, places } = serde_json::from_str(&line).ok()?;
    let is_unchanged = |(place, then): &(PathBuf, _)| look(place) == *then;
    Some(version == VERSION && places.first()?.0 == root && places.iter().all(is_unchanged))
}

/// Of what a link leads to.
fn look(place: &Path) -> Option<Look> {
    let found = fs::metadata(place).ok()?;
    let changed = Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec() as u32);
    Some((found.dev(), found.ino(), changed))
}
