//! The files that an action opened, and the trace that is made of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use heartwood_protocol::data::DataAccess;
use heartwood_protocol::provenance::{Fingerprint, Trace};
use heartwood_sandbox::{Effect, Footprint};

use super::fingerprint;

/// Of each kind, in one trace.
const MAX_FILES: usize = 1000;
pub(super) const MAX_ENTRIES: usize = 100_000;
const BYTECODE: &str = "__pycache__";

#[derive(Default)]
pub(super) struct Seen {
    /// Each as it was when it was first read.
    pub read: BTreeMap<String, Fingerprint>,
    pub written: BTreeSet<String>,
    /// What the files that it changed or removed had held, where that is known.
    pub replaced: BTreeMap<String, Fingerprint>,
    pub folders: BTreeSet<String>,
    pub is_partial: bool,
    /// What it chose to read could spell out the data, so no file's access time may show that.
    pub is_secret: bool,
}

impl Seen {
    pub(super) fn of(root: &Path, Footprint { read, changed, .. }: &Footprint) -> Self {
        let (mut seen, mut ignored) = (Self::default(), HashMap::new());
        let mut is_wanted = |path: &str| {
            let mut folders =
                Path::new(path).ancestors().skip(1).filter(|it| it.file_name().is_some());
            !folders.any(|it| {
                *ignored.entry(it.to_owned()).or_insert_with(|| is_ignored(&root.join(it)))
            })
        };
        for (path, &(bytes, modified)) in read.iter().filter(|(path, _)| is_wanted(path)) {
            let (path, modified) = (path.clone(), Some(modified.div_euclid(1000)));
            let found = match source_of_bytecode(path.as_ref()) {
                // Bytecode can outlast its source.
                Some(source) => source.to_str().and_then(|path| fingerprint::glance(root, path)),
                None => Some(Fingerprint { path, bytes, modified, sha256: None }),
            };
            seen.read.extend(found.map(|found| (found.path.clone(), found)));
        }
        let filled = changed.iter().filter(|(_, effect)| **effect == Effect::Filled);
        for (path, _) in filled.filter(|(path, _)| source_of_bytecode(path.as_ref()).is_none()) {
            if seen.written.len() > MAX_FILES {
                break;
            } else if is_wanted(path) {
                let is_folder = root.join(path).symlink_metadata().is_ok_and(|it| it.is_dir());
                if is_folder { &mut seen.folders } else { &mut seen.written }.insert(path.clone());
            }
        }
        seen
    }

    /// Adds what is in the folders that it made, where nothing was watching.
    pub(super) fn look_inside(&mut self, root: &Path) {
        let inside = self.folders.iter().flat_map(|folder| {
            let entries = walkdir::WalkDir::new(root.join(folder)).follow_root_links(false);
            entries.into_iter().filter_entry(|entry| !is_derived(entry.path()))
        });
        let inside = inside
            .flatten()
            .take(MAX_ENTRIES)
            .filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_str()?.to_owned()));
        self.written.extend(inside.collect::<Vec<_>>());
    }

    pub(super) fn settle(mut self, root: &Path, data: DataAccess) -> Trace {
        self.folders.retain(|folder| !is_derived(&root.join(folder)));
        let as_read = |(path, found): (String, Fingerprint)| match self.written.contains(&path)
            || fingerprint::glance(root, &path).is_none()
        {
            true => self.replaced.remove(&path).unwrap_or_else(|| fingerprint::unknown(&path)),
            false => found,
        };
        let mut read: Vec<_> = self.read.into_iter().take(MAX_FILES + 1).map(as_read).collect();
        let mut written: Vec<_> = self
            .written
            .iter()
            .filter_map(|path| fingerprint::glance(root, path))
            .take(MAX_FILES + 1)
            .collect();
        let is_partial = self.is_partial || read.len().max(written.len()) > MAX_FILES;
        read.truncate(MAX_FILES);
        written.truncate(MAX_FILES);
        let may_read = |file: &&mut Fingerprint| {
            !self.is_secret || fingerprint::can_read_unnoticed(&root.join(&file.path))
        };
        fingerprint::add_digests(root, read.iter_mut().chain(&mut written).filter(may_read));
        let folders = self.folders.into_iter().take(MAX_FILES).collect();
        Trace { read, written, folders, is_partial, data, environment: None }
    }
}

/// What is in these belongs to the environment or to a tool, and is no input.
pub(super) fn is_ignored(folder: &Path) -> bool {
    [".git", ".ipynb_checkpoints"].iter().any(|name| folder.ends_with(name))
        || is_installation(folder)
}

fn is_derived(folder: &Path) -> bool {
    folder.ends_with(BYTECODE) || is_ignored(folder)
}

/// Python opens `__pycache__/helper.cpython-310.pyc` in place of `helper.py`.
pub(super) fn source_of_bytecode(file: &Path) -> Option<PathBuf> {
    let folder = file.parent().filter(|folder| folder.ends_with(BYTECODE))?;
    let module = file.file_name()?.to_str()?.split('.').next()?;
    Some(folder.with_file_name(format!("{module}.py")))
}

/// Python, conda, R or Node packages, of which there are too many to copy or to watch.
pub fn is_installation(folder: &Path) -> bool {
    ["node_modules", "renv/library"].iter().any(|name| folder.ends_with(name))
        || ["pyvenv.cfg", "conda-meta"].iter().any(|sign| folder.join(sign).exists())
}
