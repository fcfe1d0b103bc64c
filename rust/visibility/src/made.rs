//! The log of what actions made: a line of JSON for each note, of which a path's last one counts.
//!
//! Each action's supervisor appends to it, with or without a service and on any host. A line that is
//! lost or damaged leaves its file held.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::UNIX_EPOCH;

use heartwood_protocol::{Digest, wire};
use serde::{Deserialize, Serialize};

use crate::Subject;

/// The first line of the log.
pub const LOG_HEADER: &str = "{\"version\":1}\n";
/// A larger file is known by its stamp alone.
pub const MAX_DIGESTED_BYTES: u64 = 32 << 20;
/// How many of a file's versions undo can put back as the action's.
const KEPT_DIGESTS: usize = 16;
const KEPT_OUTPUTS: usize = 2000;

/// What an action left at one path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Made {
    pub generation: u32,
    pub thing: MadeKind,
    /// The action had read other files, so this one may hold what they do.
    pub is_derived: bool,
    /// The action had read a stand-in, or a file of which this is true.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_invented: bool,
    /// Of its contents in this generation, the latest last.
    pub(crate) digests: Vec<Digest>,
    /// Of a notebook's outputs, likewise.
    pub outputs: Vec<Digest>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MadeKind {
    /// It is being written, or someone else wrote to it too.
    #[default]
    Unsettled,
    File(Stamp),
    Pipe(u64),
    Folder,
    Link,
    /// Not the action's: it was held, and the action took away the sign of that.
    Withheld,
}

/// Changes with a file's bytes. No program can set `changed` back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    born: Option<u64>,
    size: u64,
    changed: (i64, i64),
}

impl MadeKind {
    pub fn of(metadata: &Metadata) -> Self {
        let born = metadata.created().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        match metadata.file_type() {
            kind if kind.is_dir() => Self::Folder,
            kind if kind.is_symlink() => Self::Link,
            kind if kind.is_fifo() => Self::Pipe(metadata.ino()),
            _ => Self::File(Stamp {
                inode: metadata.ino(),
                born: born.map(|since| since.as_nanos() as u64),
                size: metadata.len(),
                changed: (metadata.ctime(), metadata.ctime_nsec()),
            }),
        }
    }
}

impl Made {
    /// Whether the file is as the action left it.
    pub fn describes(&self, file: &Subject) -> bool {
        let has_same_bytes = || {
            let digest = file.content(MAX_DIGESTED_BYTES).map(Digest::of);
            digest.is_some_and(|digest| self.digests.contains(&digest))
        };
        self.thing == MadeKind::of(file.metadata) || !self.digests.is_empty() && has_same_bytes()
    }

    /// Whether it could be the action's file, however it has changed since.
    pub(crate) fn may_describe(&self, file: &Subject) -> bool {
        match (self.thing, MadeKind::of(file.metadata)) {
            (MadeKind::File(then), MadeKind::File(now)) => {
                (then.inode, then.born) == (now.inode, now.born) || self.describes(file)
            }
            _ => true,
        }
    }

    pub(crate) fn with(mut self, digest: Option<Digest>, outputs: Vec<Digest>) -> Self {
        let add = |kept: &mut Vec<Digest>, new: Vec<Digest>, most: usize| {
            kept.retain(|old| !new.contains(old));
            kept.extend(new);
            kept.drain(..kept.len().saturating_sub(most));
        };
        add(&mut self.digests, Vec::from_iter(digest), KEPT_DIGESTS);
        add(&mut self.outputs, outputs, KEPT_OUTPUTS);
        self
    }
}

#[derive(Debug, Default)]
pub(crate) struct Log {
    has_opened: bool,
    file: Option<File>,
    /// The start of a line that is still being written.
    partial: Vec<u8>,
    /// By the path within the project.
    notes: BTreeMap<String, Made>,
    unsaved: HashSet<String>,
    /// Appending moves a file's position, so that takes another.
    appender: Option<File>,
}

impl Log {
    pub(crate) fn open(&mut self, path: Option<&Path>) {
        if let Some(path) = path.filter(|_| !std::mem::replace(&mut self.has_opened, true)) {
            let mut options = File::options();
            options.custom_flags(libc::O_NOFOLLOW);
            self.file = options.clone().read(true).open(path).ok();
            self.appender = options.append(true).open(path).ok();
        }
    }

    /// With whatever other processes have added.
    pub(crate) fn current(&mut self) -> &BTreeMap<String, Made> {
        let read =
            self.file.as_ref().map(|file| file.take(u64::MAX).read_to_end(&mut self.partial));
        if let Some(Ok(1..)) = read {
            let whole = self.partial.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
            let lines = self.partial[..whole].split(|byte| *byte == b'\n');
            let notes = lines.filter_map(|line| serde_json::from_slice(line).ok());
            self.notes.extend(notes.filter(|(path, _): &(String, _)| !self.unsaved.contains(path)));
            self.partial.drain(..whole);
        }
        &self.notes
    }

    /// A note that is yet to be saved is later than any in the file.
    pub(crate) fn get(&mut self, path: &str) -> Option<Made> {
        let notes = if self.unsaved.contains(path) { &self.notes } else { self.current() };
        notes.get(path).cloned()
    }

    pub(crate) fn update(&mut self, path: String, change: impl FnOnce(Option<Made>) -> Made) {
        let note = change(self.get(&path));
        self.notes.insert(path.clone(), note);
        self.unsaved.insert(path);
    }

    pub(crate) fn save(&mut self) -> io::Result<()> {
        self.current();
        let Some(mut file) = self.appender.as_ref().filter(|_| !self.unsaved.is_empty()) else {
            return Ok(());
        };
        // The break comes first, so that a line which a full disk cut short spoils no other.
        let lines = self.unsaved.iter().flat_map(|path| wire::line(&(path, &self.notes[path])));
        file.write_all(&Vec::from_iter([b'\n'].into_iter().chain(lines)))?;
        self.unsaved.clear();
        Ok(())
    }
}

/// The log at `path`, with only the last note of each file that is still in the project at `root`.
pub fn compact(path: &Path, root: &Path) -> Vec<u8> {
    let mut log = Log::default();
    log.open(Some(path));
    let is_there = |(file, _): &(&String, _)| fs::symlink_metadata(root.join(file)).is_ok();
    let lines = log.current().iter().filter(is_there).flat_map(|note| wire::line(&note));
    LOG_HEADER.bytes().chain(lines).collect()
}
