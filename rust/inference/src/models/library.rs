//! The user's own notes of the files that they have verified, kept outside every project.
//!
//! They spare a second hashing and a second download. A `.heartwood/` that came with a folder
//! cannot vouch for its models, since it cannot bring these.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use heartwood_planner::Files;
use heartwood_project::private::{ensure_folder, read_versioned, storage, write_private};
use heartwood_protocol::{Digest, Result, wire};
use serde::{Deserialize, Serialize};

use super::Manifest;

pub(super) struct Library(pub PathBuf);

/// One file on a disk, by all its known names.
#[derive(Default, Serialize, Deserialize)]
struct Note {
    version: u32,
    stamp: Stamp,
    paths: Vec<PathBuf>,
}

/// Inode, size, and the times of the last write and the last change. Nobody can set the latter. The
/// device is left out, because each host of a cluster numbers it differently.
type Stamp = (u64, u64, [i64; 4]);

/// A model's files, each wherever the user has it.
pub(super) struct Copies {
    sizes: BTreeMap<String, u64>,
    pub paths: BTreeMap<String, PathBuf>,
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    Some((
        file.ino(),
        file.len(),
        [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()],
    ))
}

impl Library {
    pub(super) fn is_unchanged(&self, path: &Path, sha256: &str) -> bool {
        stamp(path).is_some_and(|now| read(&self.note_file(sha256, now)).stamp == now)
    }

    /// Call it for a file that has just been seen to have this hash. A note is only ever a saving, so
    /// one that cannot be written is no failure.
    pub(super) fn note(&self, path: &Path, sha256: &str) {
        let Some(now) = stamp(path) else { return };
        let file = self.note_file(sha256, now);
        let mut paths = read(&file).paths;
        paths.retain(|other| other != path && stamp(other) == Some(now));
        paths.push(path.to_owned());
        if paths.iter().all(|path| path.to_str().is_some()) {
            let _ = write(&file, &Note { version: 1, stamp: now, paths });
        }
    }

    /// Call it for a file that has turned out not to have this hash.
    pub(super) fn disown(&self, path: &Path, sha256: &str) {
        let _ = stamp(path).map(|now| fs::remove_file(self.note_file(sha256, now)));
    }

    /// Drops the notes of files that have gone.
    pub(super) fn tidy(&self) {
        let is_stale = |file: &PathBuf| !read(file).paths.iter().any(|path| path.exists());
        self.entries("files").filter(is_stale).for_each(|file| drop(fs::remove_file(file)));
    }

    pub(super) fn note_download(&self, manifest: &Manifest) {
        let name = format!("{}.json", Digest::of(wire::line(manifest)).hex());
        let _ = write(&self.0.join("downloads").join(name), manifest);
    }

    pub(super) fn downloads(&self) -> impl Iterator<Item = Manifest> {
        let read = self.entries("downloads").filter_map(|file| read_versioned(&file).ok()?);
        read.filter(|manifest: &Manifest| manifest.fault().is_none())
    }

    /// `None` unless every file has a copy. A copy may have changed, so check it as it is taken.
    pub(super) fn copies(&self, manifest: &Manifest) -> Option<Copies> {
        let notes: Vec<_> = self.entries("files").collect();
        let find = |sha256: &str, bytes| {
            let is_for_it = |note: &&PathBuf| {
                note.file_name()
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(sha256.as_bytes()))
            };
            let mut paths =
                notes.iter().filter(is_for_it).map(|note| read(note)).flat_map(|note| {
                    let is_same = move |path: &PathBuf| {
                        stamp(path).is_some_and(|now| (now.0, now.1) == (note.stamp.0, bytes))
                    };
                    note.paths.into_iter().filter(is_same)
                });
            paths.next()
        };
        let paths = manifest
            .files
            .iter()
            .map(|file| Some((file.name.clone(), find(&file.sha256, file.bytes)?)));
        let sizes = manifest.files.iter().map(|file| (file.name.clone(), file.bytes)).collect();
        Some(Copies { sizes, paths: paths.collect::<Option<_>>()? })
    }

    pub(super) fn lock_file(&self, key: &Digest) -> Result<PathBuf> {
        let folder = self.0.join("locks");
        ensure_folder(&folder).map(|()| folder.join(key.hex()))
    }

    fn note_file(&self, sha256: &str, (inode, ..): Stamp) -> PathBuf {
        self.0.join(format!("files/{sha256}-{inode}.json"))
    }

    fn entries(&self, folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = fs::read_dir(self.0.join(folder)).into_iter().flatten().flatten();
        entries
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|end| end == "json"))
    }
}

fn read(file: &Path) -> Note {
    read_versioned(file).ok().flatten().unwrap_or_default()
}

/// One that a newer Heartwood wrote is left as it is.
fn write(file: &Path, value: &impl Serialize) -> Result<()> {
    file.parent().map(ensure_folder).transpose()?;
    read_versioned::<serde_json::Value>(file)?;
    write_private(file, &wire::line(value))
}

impl Files for Copies {
    fn sizes(&self) -> &BTreeMap<String, u64> {
        &self.sizes
    }

    fn open(&self, name: &str) -> Result<Box<dyn Read + '_>> {
        let path = self.paths.get(name).map_or(Path::new(""), PathBuf::as_path);
        Ok(Box::new(BufReader::new(File::open(path).map_err(storage("read", path))?)))
    }
}
