//! Reaching a name in the project from outside the sandbox. No link is followed.

use std::ffi::OsStr;
use std::fs::{File, ReadDir};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, Mode, OFlags};

use crate::version::{Kind, Stamp};

const HANDLE: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
const SEARCH: u32 = 0o100;
const CHANGE: u32 = 0o300;

pub(crate) struct Tree(OwnedFd);

/// It is given the folder that holds a name, and the last part of that name.
type Work<'a, T> = &'a dyn Fn(&OwnedFd, &OsStr) -> io::Result<T>;

impl Tree {
    pub(crate) fn open(root: &Path) -> io::Result<Self> {
        Ok(Self(fs::open(root, HANDLE | OFlags::DIRECTORY, Mode::empty())?))
    }

    /// `None` if there is nothing there, or a link or a file is in the place of a folder above it.
    pub(crate) fn stamp(&self, name: &[u8]) -> io::Result<Option<Stamp>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match self.reach(name, SEARCH, &|folder, last| File::from(handle(folder, last)?).metadata())
        {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
            found => Ok(Stamp::of(&found?)),
        }
    }

    /// A file's bytes or a link's target, unless it has outgrown its stamp.
    pub(crate) fn content(&self, name: &[u8], stamp: &Stamp) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(stamp.size as usize + 1);
        self.read(name, stamp.kind)?.take(stamp.size + 1).read_to_end(&mut bytes)?;
        (bytes.len() as u64 == stamp.size).then_some(bytes).ok_or(io::ErrorKind::InvalidData.into())
    }

    pub(crate) fn read(&self, name: &[u8], kind: Kind) -> io::Result<Box<dyn Read>> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        self.reach(name, SEARCH, &|folder, last| {
            Ok::<Box<dyn Read>, _>(match kind {
                Kind::Link => Box::new(io::Cursor::new(
                    fs::readlinkat(folder, last, Vec::new())?.into_bytes(),
                )),
                _ => Box::new(File::from(fs::openat(folder, last, flags, Mode::empty())?)),
            })
        })
    }

    /// The empty name is the project's own.
    pub(crate) fn list(&self, name: &[u8]) -> io::Result<ReadDir> {
        let inside = if name.is_empty() { b".".to_vec() } else { [name, b"/."].concat() };
        self.reach(&inside, 0, &|folder, _| std::fs::read_dir(through(folder)))
    }

    pub(crate) fn set_mode(&self, name: &[u8], mode: u32) -> io::Result<()> {
        // The kernel refuses this for a link.
        self.reach(name, SEARCH, &|folder, last| chmod(&handle(folder, last)?, mode))
    }

    /// For making, removing or renaming the name.
    pub(crate) fn change(&self, name: &[u8], work: Work<()>) -> io::Result<()> {
        self.reach(name, CHANGE, work)
    }

    /// An action can leave a folder closed or read-only. Where that is in the way, its owner is given
    /// these `rights` to it for the moment.
    fn reach<T>(&self, name: &[u8], rights: u32, work: Work<T>) -> io::Result<T> {
        match descend(&self.0, name, 0, work) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && rights != 0 => {
                descend(&self.0, name, rights, work)
            }
            done => done,
        }
    }
}

fn descend<T>(top: &OwnedFd, name: &[u8], rights: u32, work: Work<T>) -> io::Result<T> {
    let mut parts = name.split(|byte| *byte == b'/').map(OsStr::from_bytes);
    let (last, mut inner) = (parts.next_back().unwrap_or_default(), None);
    for part in parts {
        let folder = inner.as_ref().unwrap_or(top);
        let open = || Ok(fs::openat(folder, part, HANDLE | OFlags::DIRECTORY, Mode::empty())?);
        inner = Some(with_rights(folder, rights & SEARCH, open)?);
    }
    let folder = inner.as_ref().unwrap_or(top);
    with_rights(folder, rights, || work(folder, last))
}

fn with_rights<T>(
    folder: &OwnedFd,
    rights: u32,
    work: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let mode = if rights == 0 { 0 } else { fs::fstat(folder)?.st_mode & 0o7777 };
    if mode & rights == rights {
        return work();
    }
    chmod(folder, mode | rights)?;
    let done = work();
    chmod(folder, mode).and(done)
}

fn handle(folder: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
    Ok(fs::openat(folder, name, HANDLE, Mode::empty())?)
}

fn chmod(handle: &OwnedFd, mode: u32) -> io::Result<()> {
    Ok(fs::chmod(through(handle), Mode::from_raw_mode(mode))?)
}

fn through(handle: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", handle.as_raw_fd())
}
