//! Turns a caller's path into handles, and says what the policy allows with them.
//!
//! A mistake here is an escape, so the two halves are kept apart. Resolving goes wherever the
//! path leads and opens nothing for reading or writing. Judging never looks at the path: it asks
//! the kernel where a handle is.

use std::cell::{RefCell, RefMut};
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use heartwood_visibility::{Ground, Subject};
use rustix::fs::{self, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, fcntl_dupfd_cloexec};

use super::Result;
use super::authorship::Authorship;
use crate::policy::MAX_LINKS;
use crate::process::{field, is_descendant};
use crate::{Access, Policy};

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// The parts of `/proc` that describe the machine, and no process or connection.
const MACHINE: [&str; 11] = [
    "cpuinfo",
    "meminfo",
    "stat",
    "vmstat",
    "loadavg",
    "uptime",
    "version",
    "filesystems",
    "cgroups",
    "devices",
    "sys",
];

/// Where a relative path starts: at a thread's descriptor, or else at its working folder.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub thread: i32,
    pub descriptor: Option<i32>,
}

/// A handle that grants nothing by itself.
pub(super) struct Object {
    pub handle: File,
    pub kind: FileType,
}

pub(super) struct Place {
    /// The folder and the last name. `None` if the path ended in `.`, `..` or a descriptor.
    pub entry: Option<(OwnedFd, OsString)>,
    /// `None` if nothing has that name.
    pub object: Option<Object>,
    /// The path ended in a slash.
    pub must_be_folder: bool,
}

pub(super) struct Resolver<'a> {
    pub policy: &'a Policy,
    /// Mounts enforce the policy's paths, and leave only held files and `/proc` to be judged here.
    pub has_mounts: bool,
    pub authorship: Option<RefCell<Authorship<'a>>>,
    own_descriptors: OwnedFd,
    root: OwnedFd,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(policy: &'a Policy) -> Result<Self> {
        let own_descriptors = fs::open("/proc/self/fd", HANDLE, Mode::empty())?;
        let root = fs::open("/", HANDLE, Mode::empty())?;
        Ok(Self { policy, has_mounts: false, authorship: None, own_descriptors, root })
    }

    pub(super) fn authorship(&self) -> Option<RefMut<'_, Authorship<'a>>> {
        self.authorship.as_ref().map(RefCell::borrow_mut)
    }

    /// Refuses a held file. Returns where any other is, how it was, and why it is not held.
    pub(super) fn admit(
        &self,
        object: &Object,
        writes: bool,
    ) -> Result<Option<(PathBuf, Metadata, Ground)>> {
        let Some(mut own) = self.authorship().filter(|_| !object.kind.is_dir()) else {
            return Ok(None);
        };
        let (path, metadata) = (self.location(&object.handle)?, object.metadata()?);
        let file = Subject { path: &path, via: &PathBuf::from(object.path()), metadata: &metadata };
        own.admit(&file, writes).map(|ground| Some((path, metadata, ground)))
    }

    pub(super) fn is_being_written(&self, path: &Path) -> bool {
        let now = path.symlink_metadata().ok();
        self.authorship().zip(now).is_some_and(|(own, now)| own.is_being_written(&now))
    }

    /// Where the name at `place` is.
    pub(super) fn path_of(&self, place: &Place) -> Result<PathBuf> {
        let (folder, name) = place.entry.as_ref().ok_or(Errno::INVAL)?;
        Ok(self.location(folder)?.join(name))
    }

    /// What `origin` itself refers to.
    pub(super) fn held(&self, origin: Origin) -> Result<Place> {
        Ok(Place { entry: None, object: Some(Object::new(start(origin)?)?), must_be_folder: false })
    }

    pub(super) fn resolve(
        &self,
        origin: Origin,
        path: &[u8],
        follows_last_link: bool,
    ) -> Result<Place> {
        let path = self.with_private_shared_memory(path);
        let mut must_be_folder = path.ends_with(b"/");
        let mut folder = match path.first() {
            None => return Err(Errno::NOENT),
            Some(b'/') => fcntl_dupfd_cloexec(&self.root, 0)?,
            Some(_) => start(origin)?,
        };
        let (mut names, mut links) = (split(&path), 0);
        skip_plain_folders(&mut folder, &mut names)?;
        while let Some(name) = names.pop() {
            let is_last = names.is_empty();
            let mut object =
                match fs::openat(&folder, &name, HANDLE | OFlags::NOFOLLOW, Mode::empty()) {
                    Err(Errno::NOENT) if is_last => {
                        return Ok(Place {
                            entry: Some((folder, name)),
                            object: None,
                            must_be_folder,
                        });
                    }
                    opened => Object::new(opened?)?,
                };
            let mut entry = (name != "." && name != "..").then_some(name);
            if let Some(link) = entry
                .as_ref()
                .filter(|_| object.kind.is_symlink() && (!is_last || follows_last_link))
            {
                links += 1;
                match self
                    .follow(origin.thread, &folder, link, &object)
                    .and_then(|led| if links > MAX_LINKS { Err(Errno::LOOP) } else { Ok(led) })?
                {
                    Led::Straight(to) => (object, entry) = (to, None),
                    Led::Along(target) => {
                        must_be_folder |= is_last && target.ends_with(b"/");
                        if target.starts_with(b"/") {
                            folder = fcntl_dupfd_cloexec(&self.root, 0)?;
                        }
                        names.extend(split(&target));
                        continue;
                    }
                }
            }
            if (!is_last || must_be_folder) && !object.kind.is_dir() {
                return Err(Errno::NOTDIR);
            } else if is_last {
                return Ok(Place {
                    entry: entry.map(|name| (folder, name)),
                    object: Some(object),
                    must_be_folder,
                });
            }
            folder = object.handle.into();
        }
        Ok(Place { entry: None, object: Some(Object::new(folder)?), must_be_folder })
    }

    /// Links in `/proc` would mean the supervisor if it followed them, and most are no paths at all.
    fn follow(&self, thread: i32, folder: &OwnedFd, name: &OsStr, link: &Object) -> Result<Led> {
        let text = || Ok(Led::Along(fs::readlinkat(&link.handle, "", Vec::new())?.into_bytes()));
        if fs::fstatfs(folder)?.f_type != fs::PROC_SUPER_MAGIC {
            return text();
        }
        let location = self.location(folder)?;
        let process = || field(&format!("/proc/{thread}/status"), "Tgid").ok_or(Errno::SRCH);
        match name.as_bytes() {
            b"self" if location == Path::new("/proc") => Ok(Led::Along(process()?.into_bytes())),
            b"thread-self" if location == Path::new("/proc") => {
                Ok(Led::Along(format!("{}/task/{thread}", process()?).into_bytes()))
            }
            _ if location == Path::new("/proc") => text(),
            _ if self.access_at(&location) == Access::Hidden => Err(Errno::NOENT),
            // A working folder can be anywhere, since `chdir` is not supervised: see `start`.
            b"cwd" | b"root" => text(),
            _ => Ok(Led::Straight(Object::new(fs::openat(folder, name, HANDLE, Mode::empty())?)?)),
        }
    }

    fn with_private_shared_memory(&self, path: &[u8]) -> Vec<u8> {
        let is_granted = || {
            self.has_mounts
                || self.policy.access(Path::new(OsStr::from_bytes(path))) != Access::Hidden
        };
        match path
            .strip_prefix(b"/dev/shm")
            .filter(|rest| matches!(rest, [] | [b'/', ..]) && !is_granted())
        {
            Some(rest) => [self.policy.scratch.as_os_str().as_bytes(), b"/shm", rest].concat(),
            None => path.to_vec(),
        }
    }

    /// Where the kernel says that a handle is.
    pub(super) fn location(&self, handle: impl AsFd) -> Result<PathBuf> {
        let location = fs::readlinkat(
            &self.own_descriptors,
            handle.as_fd().as_raw_fd().to_string(),
            Vec::new(),
        )?;
        Ok(OsString::from_vec(location.into_bytes()).into())
    }

    pub(super) fn access(&self, object: &Object) -> Result<Access> {
        let access = self.access_at(&self.location(&object.handle)?);
        let is_device = matches!(object.kind, FileType::CharacterDevice | FileType::BlockDevice);
        Ok(if is_device && access != Access::Device && !self.has_mounts {
            Access::Hidden
        } else {
            access
        })
    }

    pub(super) fn access_at(&self, location: &Path) -> Access {
        match location.as_os_str().as_bytes() {
            // It has no name, so only a process that holds it can have led us to it.
            pipe if pipe.starts_with(b"pipe:[") => return Access::Write,
            // This makes a new terminal, whose other end comes by `ioctl`. No other terminal is open.
            b"/dev/ptmx" | b"/dev/pts/ptmx" => return Access::Device,
            _ => {}
        }
        let Ok(in_proc) = location.strip_prefix("/proc") else {
            return match self.has_mounts {
                true if self.policy.is_reserved(location) => Access::Read,
                true => Access::Write,
                false => self.policy.access(location),
            };
        };
        let mut names = in_proc.iter().map(|name| name.to_str().unwrap_or("?"));
        let is_readable = match names.next() {
            None => true,
            // The first process is the supervisor, which may open what is its own.
            Some(name) if self.has_mounts => name.parse().map_or(true, is_descendant),
            Some("driver") => self.policy.has_gpu,
            Some(name) if MACHINE.contains(&name) => true,
            Some(name) => {
                name.parse().is_ok_and(is_descendant)
                    && !names.any(|name| matches!(name, "mem" | "net" | "ns"))
            }
        };
        if is_readable { Access::Read } else { Access::Hidden }
    }

    /// The folder, name and path of `place`, if the policy lets that name be made, removed or renamed.
    pub(super) fn changeable<'p>(&self, place: &'p Place) -> Result<Changeable<'p>> {
        let (folder, name) = place.entry.as_ref().ok_or(Errno::INVAL)?;
        let path = self.path_of(place)?;
        match self.has_mounts && !self.policy.is_reserved(&path)
            || self.policy.may_change_entry(&path)
        {
            true => Ok((folder, name, path)),
            false => Err(Errno::ACCESS),
        }
    }

    /// A handle on an open file, which does not keep it open.
    pub(super) fn handle_on(&self, file: &OwnedFd) -> Result<Object> {
        let number = file.as_raw_fd().to_string();
        Object::new(fs::openat(&self.own_descriptors, number, HANDLE, Mode::empty())?)
    }

    /// Opens the very object that was judged, whatever has happened to its name since.
    pub(super) fn reopen(&self, object: &Object, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        fs::openat(
            &self.own_descriptors,
            object.handle.as_raw_fd().to_string(),
            flags | OFlags::CLOEXEC | OFlags::NOCTTY,
            mode,
        )
    }
}

pub(super) type Changeable<'p> = (&'p OwnedFd, &'p OsStr, PathBuf);

enum Led {
    Along(Vec<u8>),
    Straight(Object),
}

impl Object {
    pub(super) fn new(handle: OwnedFd) -> Result<Self> {
        Ok(Self {
            kind: FileType::from_raw_mode(fs::fstat(&handle)?.st_mode),
            handle: handle.into(),
        })
    }

    pub(super) fn again(&self) -> Result<Self> {
        Ok(Self { handle: fcntl_dupfd_cloexec(&self.handle, 0)?.into(), kind: self.kind })
    }

    pub(super) fn metadata(&self) -> Result<Metadata> {
        self.handle.metadata().map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }

    /// A path that means this very object, for calls that take no handle.
    pub(super) fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd())
    }
}

fn start(Origin { thread, descriptor }: Origin) -> Result<OwnedFd> {
    match descriptor {
        // Every descriptor that the program has came from us, or is a pipe or socket of its own.
        Some(fd) => fs::open(format!("/proc/{thread}/fd/{fd}"), HANDLE, Mode::empty())
            .map_err(|_| Errno::BADF),
        // By name, because a process can `chdir` into another mount namespace through /proc, where
        // the locations that we judge by would mean other files.
        None => fs::openat(
            CWD,
            fs::readlink(format!("/proc/{thread}/cwd"), Vec::new())?,
            HANDLE | OFlags::DIRECTORY,
            Mode::empty(),
        ),
    }
}

/// Last first, to be popped.
fn split(path: &[u8]) -> Vec<OsString> {
    path.rsplit(|byte| *byte == b'/')
        .filter(|name| !name.is_empty())
        .map(|name| OsStr::from_bytes(name).to_owned())
        .collect()
}

/// Goes to the last name's folder in one step if there is no link on the way, as is usual.
fn skip_plain_folders(folder: &mut OwnedFd, names: &mut Vec<OsString>) -> Result<()> {
    if names.len() > 1 {
        let folders: PathBuf = names[1..].iter().rev().collect();
        match fs::openat2(
            &*folder,
            folders,
            HANDLE | OFlags::DIRECTORY,
            Mode::empty(),
            ResolveFlags::NO_SYMLINKS,
        ) {
            Ok(last) => (*folder, _) = (last, names.drain(1..)),
            Err(Errno::NOENT) => return Err(Errno::NOENT),
            Err(_) => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
