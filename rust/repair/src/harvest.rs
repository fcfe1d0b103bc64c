//! The only way out of a copy: paths and their bytes, checked and bounded.
//!
//! Whatever ran in the copy has ended by now, and every file is opened without following a link.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use heartwood_project::Text;
use heartwood_project::files::ProjectPath;
use heartwood_protocol::{Code, Diagnostic, Result, safe};
use heartwood_sandbox::{Access, Policy};

const MAX_FILES: usize = 50;
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_TOTAL_BYTES: usize = 4 << 20;
const MAX_ENTRIES: usize = 300_000;
/// What running the tests leaves behind. It stays in the copy.
const LITTER: &str = "__pycache__ .pytest_cache .hypothesis .mypy_cache .ruff_cache .ipynb_checkpoints \
    .coverage .Rhistory Rplots.pdf testthat-problems.rds";

/// A file that may leave. Only [`Inventory::harvest`] makes one.
#[derive(Clone)]
pub(crate) struct Written {
    path: String,
    /// In the project. `None` for a new file.
    before: Option<Vec<u8>>,
    after: Vec<u8>,
}

/// What a copy holds, apart from folders and litter.
pub(crate) struct Inventory(BTreeMap<String, Metadata>);

impl Written {
    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    pub(crate) fn before(&self) -> Option<&[u8]> {
        self.before.as_deref()
    }

    pub(crate) fn after(&self) -> &[u8] {
        &self.after
    }
}

impl Inventory {
    pub(crate) fn of(copy: &Path) -> Result<Self> {
        let is_kept = |entry: &walkdir::DirEntry| {
            !LITTER.split_whitespace().any(|name| entry.file_name() == name)
        };
        let mut found = BTreeMap::new();
        for (count, entry) in walkdir::WalkDir::new(copy)
            .min_depth(1)
            .follow_root_links(false)
            .into_iter()
            .filter_entry(is_kept)
            .enumerate()
        {
            let entry = entry.ok().filter(|_| count < MAX_ENTRIES);
            let (entry, metadata) =
                entry.and_then(|entry| Some((entry.clone(), entry.metadata().ok()?))).ok_or_else(
                    || refused("the copy has too many files, or some that cannot be read"),
                )?;
            if let Some(path) = entry.path().strip_prefix(copy).ok().filter(|_| !metadata.is_dir())
            {
                found.insert(path.to_string_lossy().into_owned(), metadata);
            }
        }
        Ok(Self(found))
    }

    /// The paths that have been made, touched or removed since.
    pub(crate) fn touched(&self, now: &Self) -> BTreeSet<String> {
        let stamp = |file: &Metadata| {
            (file.ino(), file.len(), file.modified().ok(), file.ctime(), file.ctime_nsec())
        };
        let paths = self.0.keys().chain(now.0.keys());
        paths
            .filter(|path| self.0.get(*path).map(stamp) != now.0.get(*path).map(stamp))
            .cloned()
            .collect()
    }

    /// What has been written since, but for the files that the tests themselves write. `laid` is
    /// what the copy was given beyond the project, whose policy this is.
    pub(crate) fn harvest(
        &self,
        copy: &Path,
        policy: &Policy,
        laid: &[Written],
        by_tests: &BTreeSet<String>,
    ) -> Result<Vec<Written>> {
        let (now, mut files) = (Self::of(copy)?, Vec::new());
        for path in self.touched(&now).difference(by_tests) {
            let refuse =
                |why: &str| refused(&format!("the agent {why} `{:.200}`", safe::line(path)));
            let (then, Some(file)) = (self.0.get(path), now.0.get(path)) else {
                return Err(refuse("removed"));
            };
            if !file.is_file() || then.is_some_and(|then| !then.is_file()) {
                return Err(refuse("made or replaced a link or a special file at"));
            }
            let original = destination(policy, path)
                .ok_or_else(|| refuse("wrote to a path that cannot be taken,"))?;
            let (after, is_whole) = ProjectPath::resolve(copy, path)?.start(MAX_FILE_BYTES)?;
            let (before, given) = (original.read()?, laid.iter().find(|laid| laid.path == *path));
            if is_whole && given.map(Written::after).or(before.as_deref()) == Some(&after) {
                continue;
            } else if !is_whole || Text::decode(&after).is_none() {
                return Err(refuse("wrote over 1 MiB, or something other than text, to"));
            }
            // A copy has the size and time of its original.
            let stamp = |file: &Metadata| (file.len(), file.modified().ok());
            if given.is_none()
                && then.map(stamp)
                    != original
                        .open_file()
                        .and_then(|file| file.metadata())
                        .ok()
                        .as_ref()
                        .map(stamp)
            {
                return Err(Code::BaseChanged.says(
                    format!("`{path}` was changed in the project during the repair"),
                    "run the repair again",
                ));
            }
            files.push(Written { path: path.clone(), before, after });
            if files.len() > MAX_FILES
                || files.iter().map(|file| file.after.len()).sum::<usize>() > MAX_TOTAL_BYTES
            {
                return Err(refused(&format!(
                    "the agent wrote over {MAX_FILES} files or 4 MiB in one turn"
                )));
            }
        }
        Ok(files)
    }
}

/// The place in the project, if the name says plainly where that is and an action could write there.
fn destination(policy: &Policy, path: &str) -> Option<ProjectPath> {
    let real = policy.project().join(path);
    let is_plain = safe::line(path) == path && !path.contains(['\\', char::REPLACEMENT_CHARACTER]);
    let is_open = policy.access(&real) == Access::Write && !policy.withholds(&real);
    ProjectPath::resolve(policy.project(), path)
        .ok()
        .filter(|place| is_plain && is_open && place.as_str() == path)
}

pub(crate) fn refused(why: &str) -> Diagnostic {
    Code::GateRefused
        .says(why, "nothing was changed; run it again, or fix the error in a conversation")
}
