//! Which of the files that an action names undo could not bring back.

use std::fs::File;
use std::path::Path;

use heartwood_sandbox::Access;
use heartwood_undo::Exposure;
use walkdir::WalkDir;

use super::Situation;

/// With more than this at stake, the folders that hold them are named instead.
const MOST_NAMED: usize = 20;
/// A key is kept in a file of settings.
const SEARCHED_BYTES: u64 = 64 << 10;

/// A file or folder that a command may change, within the project.
pub(super) struct Target {
    pub path: String,
    /// What is in it may go too.
    pub is_whole: bool,
}

impl Situation<'_> {
    /// The smallest have the copies.
    pub(super) fn at_stake(&self, targets: &[Target]) -> Vec<String> {
        let Exposure::Named { room_bytes } = *self.exposure else { return Vec::new() };
        let mut files: Vec<_> = targets.iter().flat_map(|target| self.costs(target)).collect();
        files.sort_unstable();
        files.dedup();
        let mut room = Some(room_bytes);
        files.retain(|(bytes, _)| {
            room = room.and_then(|room| room.checked_sub(*bytes));
            room.is_none()
        });
        let mut named: Vec<_> = files.into_iter().rev().map(|(_, path)| path).collect();
        if named.len() > MOST_NAMED {
            let holds_any = |path: &&String| {
                *path == "." || named.iter().any(|it| Path::new(it).starts_with(path))
            };
            named = targets.iter().map(|target| &target.path).filter(holds_any).cloned().collect();
            named.sort_unstable();
            named.dedup();
        }
        named
    }

    /// The room that a copy of each file takes. None is enough for one that cannot be read, or has the key.
    fn costs(&self, Target { path, is_whole }: &Target) -> impl Iterator<Item = (u64, String)> {
        let entries = WalkDir::new(self.root().join(path).components().as_path());
        let entries = entries.max_depth(if *is_whole { usize::MAX } else { 0 }).into_iter();
        let entries = entries.filter_entry(|it| self.policy.access(it.path()) == Access::Write);
        entries.flatten().filter_map(|entry| {
            let (file, bytes) =
                (entry.path(), entry.metadata().ok().filter(|it| it.is_file())?.len());
            if self.policy.holds(file) {
                return None;
            }
            let has_key = || std::fs::read(file).is_ok_and(|content| (self.is_secret)(&content));
            let is_lost = File::open(file).is_err() || bytes <= SEARCHED_BYTES && has_key();
            let name = file.strip_prefix(self.root()).ok()?.to_string_lossy().into_owned();
            Some((if is_lost { u64::MAX } else { bytes }, name))
        })
    }
}
