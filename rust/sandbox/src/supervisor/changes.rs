//! What the action changes in the project, with a copy of each file just before its first change.
//!
//! Files are followed by inode, so one that is moved needs no copy until its bytes are at risk. One
//! that is not as the action left it has been saved by someone else, and is a new original.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use rustix::io::Errno;

use super::Result;
use super::resolve::Object;
use crate::Effect;
use crate::journal::{self, Journal, Kind, Stamp, Writer};

/// How many of the files that it was refused are named.
const MOST_SPARED: usize = 5;

pub(super) struct Changes<'a> {
    root: &'a Path,
    journal: Option<(&'a Journal, Writer)>,
    /// Of what has to be kept, and of what is at stake.
    copied_bytes: [u64; 2],
    /// Within the project.
    names: HashMap<OsString, Name>,
    files: HashMap<Identity, Followed>,
    pub spared: BTreeSet<String>,
}

/// An inode's number is used again, but not with its time of birth.
type Identity = (u64, u64, Option<SystemTime>);
/// The size and the time, which a new name or mode leaves as they are.
type Look = (u64, i64);

struct Name {
    found: Option<Identity>,
    is_removed: bool,
}

struct Followed {
    /// `None` if the action made it.
    original: Option<Stamp>,
    /// How it looks while it has the original's bytes.
    unwritten: Option<Look>,
    /// The journal has its bytes, or says that they are lost.
    is_settled: bool,
    /// By the name under which it was found.
    is_at_stake: bool,
    left: Left,
}

#[derive(PartialEq)]
enum Left {
    As(Look),
    Open,
    /// The action may have a descriptor of whose closing nothing will be heard.
    Unwatched,
}

impl<'a> Changes<'a> {
    pub(super) fn new(root: &'a Path, journal: Option<(&'a Journal, Writer)>) -> Self {
        let (names, files, spared) = Default::default();
        Self { root, journal, copied_bytes: [0; 2], names, files, spared }
    }

    /// Call it before the action changes what is at `path`, which is `now`, or puts something there.
    pub(super) fn before(&mut self, path: &Path, now: Option<&Metadata>) -> Result<()> {
        let Some(name) = self.name(path) else { return Ok(()) };
        let strangers = now.filter(|now| self.own(now).is_none());
        if strangers.is_none() && self.names.contains_key(name) {
            return Ok(());
        }
        let found = now.and_then(|now| self.own(now).map_or(Stamp::of(now), |own| own.original));
        if let Some((_, writer)) = &mut self.journal {
            writer.name(name.as_bytes(), found).map_err(errno)?;
        }
        self.names.insert(name.to_owned(), Name { found: now.map(identity), is_removed: false });
        let mut stakes = self.journal.iter().flat_map(|(terms, _)| &terms.at_stake);
        let is_at_stake = stakes.any(|it| it == "." || Path::new(name).starts_with(it));
        self.files.extend(strangers.map(|now| {
            let (unwritten, left) = (Some(look(now)), Left::As(look(now)));
            (
                identity(now),
                Followed { original: found, unwritten, is_settled: false, is_at_stake, left },
            )
        }));
        Ok(())
    }

    /// Call it before the bytes of the file at `path` can change or go. Refuses unless they have been
    /// copied, or may be lost. `open` opens it for reading.
    pub(super) fn keep(
        &mut self,
        path: &Path,
        object: &Object,
        open: impl FnOnce() -> io::Result<File>,
    ) -> Result<()> {
        let now = object.metadata()?;
        let Some(name) = self.name(path).filter(|_| now.nlink() > 0) else { return Ok(()) };
        self.before(path, Some(&now))?;
        let file = self.files.get_mut(&identity(&now)).filter(|file| !file.is_settled);
        let original = file.as_ref().and_then(|file| file.original);
        let (Some((terms, writer)), Some(file), Some(original)) =
            (&mut self.journal, file, original)
        else {
            return Ok(());
        };
        let room = if file.is_at_stake { terms.room_bytes / 8 } else { terms.room_bytes };
        let copied = &mut self.copied_bytes[usize::from(file.is_at_stake)];
        let written = match original.kind {
            Kind::Folder => return Ok(()),
            _ if *copied + original.size > room => Err(io::ErrorKind::PermissionDenied.into()),
            Kind::File => open().and_then(|content| writer.copy(original, content)),
            Kind::Link => rustix::fs::readlinkat(&object.handle, "", Vec::new())
                .map_err(io::Error::from)
                .and_then(|target| writer.copy(original, target.as_bytes())),
        };
        *copied += if written.is_ok() { original.size } else { 0 };
        let written = written
            .or_else(|error| if file.is_at_stake { writer.lost(original) } else { Err(error) });
        file.is_settled = written.is_ok();
        if written.is_err() && self.spared.len() < MOST_SPARED {
            self.spared.insert(name.to_string_lossy().into_owned());
        }
        written.map_err(errno)
    }

    /// The action has put this file at `path`. One that is new here may have been opened elsewhere.
    pub(super) fn put(&mut self, path: &Path, now: &Metadata) {
        let Some(name) = self.name(path).and_then(|name| self.names.get_mut(name)) else { return };
        name.is_removed = false;
        self.files.entry(identity(now)).or_insert(Followed::made(Left::Unwatched));
    }

    pub(super) fn removed(&mut self, path: &Path) {
        if let Some(name) = self.name(path).and_then(|name| self.names.get_mut(name)) {
            name.is_removed = true;
        }
    }

    /// The action has been given a descriptor for writing.
    pub(super) fn opened(&mut self, now: &Metadata, is_watched: bool) {
        let file = self.files.entry(identity(now)).or_insert(Followed::made(Left::Open));
        file.unwritten.take_if(|_| now.len() == 0);
        let is_watched = is_watched && file.left != Left::Unwatched;
        file.left = if is_watched { Left::Open } else { Left::Unwatched };
    }

    pub(super) fn closed(&mut self, now: &Metadata) {
        if let Some(file) = self.files.get_mut(&identity(now)).filter(|it| it.left == Left::Open) {
            file.left = Left::As(look(now));
        }
    }

    /// Someone else has written to it.
    pub(super) fn overwritten(&mut self, now: &Metadata) {
        if self.files.get(&identity(now)).is_some_and(|file| file.left != Left::Unwatched) {
            self.files.remove(&identity(now));
        }
    }

    /// The action has set its times or its mode.
    pub(super) fn touched(&mut self, then: &Metadata, now: &Metadata) {
        let Some(file) = self.files.get_mut(&identity(now)) else { return };
        file.unwritten = file.unwritten.filter(|it| *it == look(then)).map(|_| look(now));
        if let Left::As(left) = &mut file.left {
            *left = look(now);
        }
    }

    /// Whether what is at `path` is there, or has its bytes, by the action's doing.
    pub(super) fn is_filled(&self, path: &Path, now: &Metadata) -> bool {
        let name = self.name(path).and_then(|name| self.names.get(name));
        name.zip(self.own(now)).is_some_and(|(name, file)| {
            name.found != Some(identity(now)) || file.unwritten != Some(look(now))
        })
    }

    /// What it did to each name that nobody has changed since. Call it once its processes have gone.
    pub(super) fn finish(&mut self) -> BTreeMap<String, Effect> {
        let effect = |(name, Name { is_removed, .. }): (&OsString, &Name)| {
            let path = self.root.join(name);
            let effect = match path.symlink_metadata() {
                _ if *is_removed => Effect::Removed,
                Ok(now) if self.is_filled(&path, &now) => Effect::Filled,
                Ok(now) => self.own(&now).map(|_| Effect::Touched)?,
                // It has closed a folder on the way.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Effect::Filled,
                Err(_) => return None,
            };
            Some((journal::spelled(name.as_bytes()).into_owned(), effect))
        };
        let changed: BTreeMap<_, _> = self.names.iter().filter_map(effect).collect();
        if let Some((_, writer)) = self.journal.as_mut().filter(|_| !self.names.is_empty()) {
            let _ = writer.end(changed.clone());
        }
        changed
    }

    /// The file, if it is as the action left it.
    fn own(&self, now: &Metadata) -> Option<&Followed> {
        let file = self.files.get(&identity(now));
        file.filter(|file| !matches!(file.left, Left::As(left) if left != look(now)))
    }

    fn name<'p>(&self, path: &'p Path) -> Option<&'p OsStr> {
        let inside = path.as_os_str().as_bytes().strip_prefix(self.root.as_os_str().as_bytes())?;
        inside.strip_prefix(b"/").map(OsStr::from_bytes)
    }
}

impl Followed {
    fn made(left: Left) -> Self {
        Self { original: None, unwritten: None, is_settled: true, is_at_stake: false, left }
    }
}

fn identity(file: &Metadata) -> Identity {
    (file.dev(), file.ino(), file.created().ok())
}

fn look(file: &Metadata) -> Look {
    Stamp::of(file).map_or((0, 0), |stamp| (stamp.size, stamp.modified))
}

fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::ACCESS)
}
