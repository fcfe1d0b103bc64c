//! What is in the project now, by metadata alone. No link is followed.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use heartwood_protocol::Digest;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RawDir};
use serde::{Deserialize, Serialize};

/// With more entries, a project is not tracked.
const MAX_ENTRIES: usize = 500_000;

/// Deeper folders are not looked into.
const MAX_DEPTH: usize = 100;

const THREADS: usize = 4;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Relative to the project, in bytes. In this order a folder comes before what is in it.
pub(crate) type Name = Vec<u8>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    File,
    Folder,
    Link,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub kind: Kind,
    pub mode: u32,
    pub size: u64,
    pub inode: u64,
    /// In nanoseconds.
    pub modified: i64,
    /// Unlike `modified`, no program can set this back.
    pub changed: i64,
    /// There is more to it than we see: a folder that cannot be listed, or a file with another name.
    pub is_partial: bool,
}

/// A file, folder or link as it was at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub stamp: Stamp,
    pub copy: Copied,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Copied {
    As(Digest),
    /// A folder, or too large for now.
    No,
    /// Unreadable, or holds a key.
    Never,
}

impl Version {
    pub(crate) fn digest(&self) -> Option<&Digest> {
        if let Copied::As(digest) = &self.copy { Some(digest) } else { None }
    }

    pub(crate) fn is_restorable(&self) -> bool {
        if self.stamp.kind == Kind::Folder {
            !self.stamp.is_partial
        } else {
            self.digest().is_some()
        }
    }
}

/// Whether two moments show the same thing. A file that was rewritten as it was has not changed.
pub(crate) fn same(a: Option<&Version>, b: Option<&Version>) -> bool {
    let (Some(a), Some(b)) = (a, b) else { return a.is_none() && b.is_none() };
    match a.digest().zip(b.digest()) {
        Some((first, second)) => {
            first == second && (a.stamp.kind, a.stamp.mode) == (b.stamp.kind, b.stamp.mode)
        }
        None => a.stamp == b.stamp,
    }
}

/// Everything but the `excluded` paths, sorted. `None` if there is too much.
pub(crate) fn scan(root: &Path, excluded: &[PathBuf]) -> io::Result<Option<Vec<(Name, Stamp)>>> {
    let excluded: Vec<_> = excluded
        .iter()
        .filter_map(|path| path.strip_prefix(root).ok())
        .map(|path| path.as_os_str().as_bytes())
        .collect();
    let (mut found, mut folders) = (Vec::new(), vec![Name::new()]);
    let seen = AtomicUsize::new(0);
    for depth in 1.. {
        let (mut inner, mut closed) = (Vec::new(), Vec::new());
        for (folder, entries) in folders.iter().zip(list_all(root, &folders, &excluded, &seen)) {
            match entries {
                Err(error) if depth == 1 => return Err(error),
                Ok(entries) if depth <= MAX_DEPTH => {
                    inner.extend(
                        entries
                            .iter()
                            .filter(|(_, stamp)| stamp.kind == Kind::Folder)
                            .map(|(name, _)| name.clone()),
                    );
                    found.extend(entries);
                }
                _ => closed.push(folder),
            }
        }
        if !closed.is_empty() {
            closed.sort_unstable();
            found.iter_mut().for_each(|(name, stamp)| {
                stamp.is_partial |= closed.binary_search(&&*name).is_ok()
            });
        }
        if inner.is_empty() || seen.load(Relaxed) > MAX_ENTRIES {
            break;
        }
        folders = inner;
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok((seen.into_inner() <= MAX_ENTRIES).then_some(found))
}

type Listing = io::Result<Vec<(Name, Stamp)>>;

/// Several at a time where there are many: on network storage each entry is a round trip.
fn list_all(root: &Path, folders: &[Name], excluded: &[&[u8]], seen: &AtomicUsize) -> Vec<Listing> {
    let list_each = |folders: &[Name]| {
        folders.iter().map(|folder| list(root, folder, excluded, seen)).collect::<Vec<_>>()
    };
    if folders.len() < 4 * THREADS {
        return list_each(folders);
    }
    std::thread::scope(|scope| {
        let shares = folders.chunks(folders.len().div_ceil(THREADS));
        let threads: Vec<_> = shares
            .map(|share| {
                (share, std::thread::Builder::new().spawn_scoped(scope, move || list_each(share)))
            })
            .collect();
        threads
            .into_iter()
            .flat_map(|(share, thread)| {
                thread
                    .ok()
                    .and_then(|thread| thread.join().ok())
                    .unwrap_or_else(|| list_each(share))
            })
            .collect()
    })
}

/// `seen` counts the entries of all folders, so that a huge project is given up early.
fn list(root: &Path, name: &[u8], excluded: &[&[u8]], seen: &AtomicUsize) -> Listing {
    let prefix = if name.is_empty() { Vec::new() } else { [name, b"/"].concat() };
    // Opening `.` in it takes the right to search as well as to list.
    let folder =
        fs::openat(parent(root, &[&prefix[..], b"."].concat())?.0, ".", FOLDER, Mode::empty())?;
    let (mut entries, mut buffer) = (Vec::new(), vec![MaybeUninit::uninit(); 32 << 10]);
    let mut names = RawDir::new(&folder, &mut buffer);
    while let Some(entry) = names.next().transpose()?.filter(|_| seen.load(Relaxed) <= MAX_ENTRIES)
    {
        let path = [&prefix[..], entry.file_name().to_bytes()].concat();
        if !matches!(entry.file_name().to_bytes(), b"." | b"..") && !excluded.contains(&&path[..]) {
            seen.fetch_add(1, Relaxed);
            // A file that was passed over for any other reason would later look like an action's own.
            let stamp = match fs::statat(&folder, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW) {
                Err(rustix::io::Errno::NOENT) => None,
                found => stamp(found?),
            };
            entries.extend(stamp.map(|stamp| (path, stamp)));
        }
    }
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

/// `None` for a pipe, a socket or a device, which hold nothing.
fn stamp(stat: fs::Stat) -> Option<Stamp> {
    let nanoseconds = |seconds: i64, part: u64| {
        seconds.saturating_mul(1_000_000_000).saturating_add_unsigned(part)
    };
    let (modified, changed) = (
        nanoseconds(stat.st_mtime, stat.st_mtime_nsec),
        nanoseconds(stat.st_ctime, stat.st_ctime_nsec),
    );
    let whole = |kind| Stamp {
        kind,
        mode: stat.st_mode & 0o7777,
        size: stat.st_size.cast_unsigned(),
        inode: stat.st_ino,
        modified,
        changed,
        is_partial: kind == Kind::File && stat.st_nlink > 1,
    };
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => Some(whole(Kind::File)),
        FileType::Symlink => Some(whole(Kind::Link)),
        // A folder's times and size only echo what happened in it.
        FileType::Directory => {
            Some(Stamp { size: 0, inode: 0, modified: 0, changed: 0, ..whole(Kind::Folder) })
        }
        _ => None,
    }
}

/// The folder that holds `name`, reached without following a link, and the last part of the name.
pub(crate) fn parent<'a>(root: &Path, name: &'a [u8]) -> io::Result<(OwnedFd, &'a OsStr)> {
    let mut parts = name.split(|byte| *byte == b'/').map(OsStr::from_bytes);
    let last = parts.next_back().unwrap_or_default();
    let top = fs::open(root, FOLDER | OFlags::PATH, Mode::empty())?;
    Ok((
        parts.try_fold(top, |folder, part| {
            fs::openat(folder, part, FOLDER | OFlags::PATH, Mode::empty())
        })?,
        last,
    ))
}

/// A file's bytes or a link's target, unless it has outgrown its stamp.
pub(crate) fn content(root: &Path, name: &[u8], stamp: &Stamp) -> io::Result<Vec<u8>> {
    let (folder, name) = parent(root, name)?;
    if stamp.kind == Kind::Link {
        return Ok(fs::readlinkat(folder, name, Vec::new())?.into_bytes());
    }
    let file = File::from(fs::openat(
        folder,
        name,
        OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    )?);
    let mut bytes = Vec::with_capacity(stamp.size as usize + 1);
    file.take(stamp.size + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == stamp.size {
        Ok(bytes)
    } else {
        Err(io::ErrorKind::InvalidData.into())
    }
}

pub(crate) fn shown(name: &[u8], kind: Kind) -> String {
    String::from_utf8_lossy(name).into_owned() + if kind == Kind::Folder { "/" } else { "" }
}
