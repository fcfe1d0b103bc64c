//! What is in the project now, by metadata alone. No link is followed.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use heartwood_protocol::Digest;
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};
use serde::{Deserialize, Serialize};

/// Beyond these, a project is not tracked.
pub(crate) const MAX_ENTRIES: usize = 500_000;
const MAX_DEPTH: usize = 100;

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
        self.stamp.kind == Kind::Folder || self.digest().is_some()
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
    let mut found = Vec::new();
    let is_whole =
        descend(fs::open(root, FOLDER, Mode::empty())?, &[], &excluded, MAX_DEPTH, &mut found)?;
    found.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(is_whole.then_some(found))
}

fn descend(
    folder: OwnedFd,
    prefix: &[u8],
    excluded: &[&[u8]],
    depth: usize,
    found: &mut Vec<(Name, Stamp)>,
) -> io::Result<bool> {
    for entry in Dir::read_from(&folder)? {
        let entry = entry?;
        let path = [prefix, entry.file_name().to_bytes()].concat();
        if matches!(entry.file_name().to_bytes(), b"." | b"..") || excluded.contains(&&path[..]) {
            continue;
        }
        let Some(stamp) =
            fs::statat(&folder, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW).ok().and_then(stamp)
        else {
            continue;
        };
        if depth == 0 || found.len() >= MAX_ENTRIES {
            return Ok(false);
        }
        // A folder that cannot be listed counts as empty.
        if let Some(Ok(inner)) = (stamp.kind == Kind::Folder)
            .then(|| fs::openat(&folder, entry.file_name(), FOLDER, Mode::empty()))
            && fs::accessat(&inner, ".", fs::Access::EXEC_OK, AtFlags::empty()).is_ok()
            && !descend(inner, &[&path[..], b"/"].concat(), excluded, depth - 1, found)?
        {
            return Ok(false);
        }
        found.push((path, stamp));
    }
    Ok(true)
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
