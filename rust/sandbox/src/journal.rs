//! What an action found in the project, written down by its supervisor just before each change.
//!
//! Each entry is a line of JSON and then the bytes that it announces. An entry is whole before its
//! change is made, so one that a crash cut short is of no consequence.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use heartwood_protocol::wire;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// A sync for each of thousands of copies would hold the action up.
const SYNCED_COPIES: usize = 32;

/// What a job is to keep a journal in, and on which terms.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Journal {
    /// It exists, and is added to.
    pub file: PathBuf,
    /// For copies. A change that would take more is refused.
    pub room_bytes: u64,
    /// The researcher has agreed to lose what is at and below these names, so it gets only a little room of its own.
    pub at_stake: Vec<String>,
}

/// What an action did at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    /// It made what is there, moved it there, or wrote to it.
    Filled,
    /// At most its mode or its times have changed.
    Touched,
    Removed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    File,
    Folder,
    Link,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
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

#[derive(Serialize, Deserialize)]
enum Entry {
    Version(u32),
    /// The name follows. A later entry for it means that someone else saved it in between.
    Name {
        length: u64,
        found: Option<Stamp>,
    },
    /// The file's bytes, or the link's target, follow.
    Copy(Stamp),
    Lost(Stamp),
    /// As in the footprint, which a service that was killed does not get.
    End(BTreeMap<String, Effect>),
}

/// What became of the content that an action found.
#[derive(Clone, Copy)]
pub enum Content {
    /// The copy starts at this place in the journal.
    At(u64),
    Lost,
    /// The file may have another name or mode now, but has the same bytes.
    Intact,
}

/// A journal, read.
#[derive(Default)]
pub struct Found {
    /// What was at each name that the action set out to change, relative to the project.
    pub names: HashMap<Vec<u8>, Option<Stamp>>,
    /// `None` if the supervisor could not write to the end.
    pub changed: Option<BTreeMap<String, Effect>>,
    contents: HashMap<Stamp, Content>,
    latest: HashMap<u64, Stamp>,
}

pub(crate) struct Writer {
    file: File,
    /// Of its whole entries.
    length: u64,
    copies: usize,
}

impl Stamp {
    /// `None` for a pipe, a socket or a device, which hold nothing.
    pub fn of(file: &Metadata) -> Option<Self> {
        let nanoseconds =
            |seconds: i64, part: i64| seconds.saturating_mul(1_000_000_000).saturating_add(part);
        let whole = |kind| Self {
            kind,
            mode: file.mode() & 0o7777,
            size: file.len(),
            inode: file.ino(),
            modified: nanoseconds(file.mtime(), file.mtime_nsec()),
            changed: nanoseconds(file.ctime(), file.ctime_nsec()),
            is_partial: kind == Kind::File && file.nlink() > 1,
        };
        if file.is_dir() {
            // A folder's times and size only echo what happened in it.
            return Some(Self {
                size: 0,
                inode: 0,
                modified: 0,
                changed: 0,
                ..whole(Kind::Folder)
            });
        }
        file.is_file().then(|| whole(Kind::File)).or(file.is_symlink().then(|| whole(Kind::Link)))
    }
}

impl Found {
    /// `None` if it is in a newer format.
    pub fn read(file: &File) -> io::Result<Option<Self>> {
        let (length, mut reader) = (file.metadata()?.len(), BufReader::new(file));
        let (mut found, mut line, mut at) = (Self::default(), Vec::new(), 0);
        loop {
            line.clear();
            at += reader.read_until(b'\n', &mut line)? as u64;
            let entry = serde_json::from_slice(&line).ok();
            let follows = match entry {
                Some(Entry::Name { length, .. } | Entry::Copy(Stamp { size: length, .. })) => {
                    length
                }
                _ => 0,
            };
            match entry.filter(|_| follows <= length.saturating_sub(at)) {
                None => return Ok(Some(found)),
                Some(Entry::Version(VERSION)) => {}
                Some(Entry::Version(_)) => return Ok(None),
                Some(Entry::Name { found: stamp, .. }) => {
                    let mut name = vec![0; follows as usize];
                    reader.read_exact(&mut name)?;
                    found.names.insert(name, stamp);
                    found.latest.extend(stamp.map(|stamp| (stamp.inode, stamp)));
                }
                Some(Entry::Copy(stamp)) => {
                    reader.seek_relative(follows.cast_signed())?;
                    found.contents.insert(stamp, Content::At(at));
                }
                Some(Entry::End(changed)) => found.changed.get_or_insert_default().extend(changed),
                Some(Entry::Lost(stamp)) => drop(found.contents.insert(stamp, Content::Lost)),
            }
            at += follows;
        }
    }

    pub fn content(&self, of: &Stamp) -> Content {
        let is_latest = self.latest.get(&of.inode) == Some(of);
        let otherwise = if is_latest { Content::Intact } else { Content::Lost };
        self.contents.get(of).copied().unwrap_or(otherwise)
    }
}

impl Writer {
    pub(crate) fn open(journal: &Journal) -> io::Result<Self> {
        // Not for appending, which would keep the kernel from doing the copying.
        let mut file = File::options().write(true).open(&journal.file)?;
        Ok(Self { length: file.seek(SeekFrom::End(0))?, file, copies: 0 })
    }

    pub(crate) fn name(&mut self, name: &[u8], found: Option<Stamp>) -> io::Result<()> {
        let entry = wire::line(&Entry::Name { length: name.len() as u64, found });
        let version = (self.length == 0).then(|| wire::line(&Entry::Version(VERSION)));
        self.add(&[&version.unwrap_or_default(), &entry, name].concat(), io::empty(), 0)
    }

    pub(crate) fn copy(&mut self, of: Stamp, content: impl Read) -> io::Result<()> {
        self.add(&wire::line(&Entry::Copy(of)), content, of.size)?;
        self.copies += 1;
        if self.copies <= SYNCED_COPIES { self.file.sync_data() } else { Ok(()) }
    }

    pub(crate) fn lost(&mut self, of: Stamp) -> io::Result<()> {
        self.add(&wire::line(&Entry::Lost(of)), io::empty(), 0)
    }

    pub(crate) fn end(&mut self, changed: BTreeMap<String, Effect>) -> io::Result<()> {
        self.add(&wire::line(&Entry::End(changed)), io::empty(), 0)
    }

    /// All of it, or none.
    fn add(&mut self, start: &[u8], rest: impl Read, length: u64) -> io::Result<()> {
        let added = self.file.write_all(start).and_then(|()| {
            let copied = io::copy(&mut rest.take(length), &mut self.file)?;
            (copied == length).then_some(()).ok_or(io::ErrorKind::UnexpectedEof.into())
        });
        if added.is_ok() {
            self.length += start.len() as u64 + length;
        } else {
            self.file.set_len(self.length)?;
            self.file.seek(SeekFrom::Start(self.length))?;
        }
        added
    }
}

/// A name as a footprint has it. No two are spelled alike, even if they are not UTF-8.
pub fn spelled(name: &[u8]) -> Cow<'_, str> {
    str::from_utf8(name).map_or_else(|_| format!("\0{}", name.escape_ascii()).into(), Cow::from)
}
