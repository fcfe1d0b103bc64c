//! Which of a project's files a model that is not approved may read.
//!
//! [`Visibility::state`] is the one place that decides. The sandbox asks it at every open, and so
//! does whatever looks at the project from outside the sandbox. It keeps lists of what is known to
//! be harmless and holds the rest. A file's content can get it held, but never makes it visible.

mod environment;
pub mod inodes;
mod kinds;
mod made;
pub mod notebook;
mod survey;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use heartwood_protocol::Digest;
use heartwood_protocol::data::RELEASED_FOLDER;
use serde::{Deserialize, Serialize};

pub use self::environment::is_marker;
use self::kinds::Kind;
pub use self::kinds::VERSION_STORES;
use self::made::Log;
pub use self::made::{LOG_HEADER, MAX_DIGESTED_BYTES, Made, MadeKind, Stamp, compact};
pub use self::survey::{HeldFile, SURVEYED, Survey};

/// A release is known by its digest, which is taken at each opening. So a larger one stays held.
pub const MAX_RELEASED_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileState {
    /// Code, prose and settings; package environments; what actions made; releases.
    Visible,
    /// The researcher has said that the model may read it.
    Open,
    /// Part of a dataset. Actions find its stand-in.
    Controlled,
    /// Everything else. Actions find nothing.
    Held,
}

/// What the researcher has said of a file or a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Declared {
    Open,
    Closed,
    Controlled,
}

/// Every path in it is real: links have been followed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub root: PathBuf,
    /// Those outside the project. An open project's are open with it.
    pub inputs: Vec<PathBuf>,
    pub declared: BTreeMap<PathBuf, Declared>,
    pub releases: Vec<Digest>,
    /// What actions made in another generation may hold what has been hidden since.
    pub generation: u32,
    /// Where it is noted what actions made.
    pub log: Option<PathBuf>,
    /// Where the [`inodes`] of hidden datasets are listed.
    pub censuses: Vec<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Visibility {
    pub rules: Rules,
    #[serde(skip)]
    log: Arc<Mutex<Log>>,
    #[serde(skip)]
    inodes: Arc<inodes::Lists>,
}

/// Why a file is in its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ground {
    Declared(Declared),
    /// It is neither in the project nor in an input, so the sandbox's own policy decides.
    Elsewhere,
    Environment,
    Made,
    Released,
    KnownKind,
    /// A notebook in which actions made every output.
    Notebook,
    /// A notebook with an output that no action made. Its cells are not held.
    Outputs,
    Unknown,
}

impl Ground {
    pub fn state(self) -> FileState {
        match self {
            Self::Declared(Declared::Open) => FileState::Open,
            Self::Declared(Declared::Controlled) => FileState::Controlled,
            Self::Declared(Declared::Closed) | Self::Outputs | Self::Unknown => FileState::Held,
            Self::Elsewhere
            | Self::Environment
            | Self::Made
            | Self::Released
            | Self::KnownKind
            | Self::Notebook => FileState::Visible,
        }
    }

    pub fn is_held(self) -> bool {
        self.state() == FileState::Held
    }
}

/// A file to be judged.
pub struct Subject<'a> {
    /// Where it really is.
    pub path: &'a Path,
    /// A path by which it is read: the same, or one that means a handle on it.
    pub via: &'a Path,
    pub metadata: &'a Metadata,
}

impl Subject<'_> {
    /// `None` unless it is a regular file of at most this size.
    pub fn content(&self, most: u64) -> Option<Vec<u8>> {
        if !self.metadata.is_file() || self.metadata.len() > most {
            return None;
        }
        // A pipe may have taken its place.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(self.via).ok()?;
        let mut bytes = Vec::new();
        file.take(most + 1).read_to_end(&mut bytes).ok()?;
        (bytes.len() as u64 == self.metadata.len()).then_some(bytes)
    }
}

impl Visibility {
    pub fn new(rules: Rules) -> Self {
        Self { rules, log: Arc::default(), inodes: Arc::default() }
    }

    /// Whether any file could be held.
    pub fn is_guarding(&self) -> bool {
        let Rules { root, declared, .. } = &self.rules;
        declared.get(root) != Some(&Declared::Open)
            || declared.values().any(|declared| *declared == Declared::Closed)
    }

    /// Of what is at `path`, which is real but for its last name. A folder is not held, whatever
    /// is in it, and nor is a place where nothing is.
    pub fn state(&self, path: &Path) -> FileState {
        self.ground_at(path).state()
    }

    pub fn ground_at(&self, path: &Path) -> Ground {
        match path.symlink_metadata() {
            Ok(metadata) => self.ground(&Subject { path, via: path, metadata: &metadata }),
            Err(error) if is_absence(&error) => self.by_place(path).unwrap_or(Ground::KnownKind),
            Err(_) => self.by_place(path).unwrap_or(Ground::Unknown),
        }
    }

    /// The ground on which anything at all at `path` would be judged, if there is one.
    pub fn by_place(&self, path: &Path) -> Option<Ground> {
        match self.declaration(path) {
            Some(Declared::Closed) => None,
            Some(declared) => Some(Ground::Declared(declared)),
            None if !self.covers(path) => Some(Ground::Elsewhere),
            None => self.is_environment(path).then_some(Ground::Environment),
        }
    }

    /// Whether a file of this name is visible in the project, if it is of modest size.
    pub fn has_known_name(path: &Path) -> bool {
        Kind::of(path).is_some()
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.area(path).is_some()
    }

    pub fn is_release(&self, file: &Subject) -> bool {
        let Rules { root, releases, .. } = &self.rules;
        let digest = || file.content(MAX_RELEASED_BYTES).map(Digest::of);
        !releases.is_empty()
            && file.path.starts_with(root.join(RELEASED_FOLDER))
            && digest().is_some_and(|digest| releases.contains(&digest))
    }

    pub fn ground(&self, file: &Subject) -> Ground {
        let Subject { path, metadata, .. } = *file;
        let by_place = self.by_place(path);
        if metadata.is_file()
            && metadata.nlink() > 1
            && by_place != Some(Ground::Declared(Declared::Controlled))
            && self.inodes.may_have(&self.rules.censuses, metadata)
        {
            return Ground::Unknown;
        } else if let Some(ground) = by_place {
            return ground;
        } else if metadata.is_dir() || metadata.file_type().is_socket() {
            return Ground::KnownKind;
        }
        let made = self.made(path);
        let own = made.as_ref().filter(|made| made.generation == self.rules.generation);
        let is_suspect = made.as_ref().is_some_and(|made| {
            // Notes are where a model writes down what it has read.
            let may_quote = made.is_derived || Kind::of(path) == Some(Kind::Markdown);
            made.thing == MadeKind::Withheld || may_quote && own.is_none()
        });
        let is_closed = self.declaration(path).is_some();
        let inside = within(path, &self.rules.root);
        // Whoever saves to a file's second name writes this one too.
        let is_plain = !is_closed
            && !is_suspect
            && metadata.nlink() <= 1
            && inside.is_some_and(|inside| !kinds::is_archived(inside));
        match Kind::of(path).filter(|_| is_plain) {
            Some(kind) if kind.admits(file) => Ground::KnownKind,
            _ if own.is_some_and(|made| made.describes(file)) => Ground::Made,
            _ if is_closed => Ground::Declared(Declared::Closed),
            _ if self.is_release(file) => Ground::Released,
            Some(Kind::Notebook) => notebook::judge(file, own),
            // What it leads to is judged when it is followed.
            None if metadata.is_symlink() && kinds::is_ordinary_folder(path) => Ground::KnownKind,
            _ => Ground::Unknown,
        }
    }

    /// The most specific one. Those that hide apply in any letter case, as some file systems do.
    fn declaration(&self, path: &Path) -> Option<Declared> {
        let Rules { root, declared, .. } = &self.rules;
        if declared.is_empty() {
            return None;
        }
        let depth = |path: &Path| path.iter().count();
        let is_open = |above: &&Path| declared.get(*above) == Some(&Declared::Open);
        let open = path.ancestors().find(is_open).map(|above| (depth(above), Declared::Open));
        let hiding = declared.iter().filter(|(above, declared)| {
            **declared != Declared::Open && starts_with_in_any_case(path, above)
        });
        let all = open.into_iter().chain(hiding.map(|(above, declared)| (depth(above), *declared)));
        let inherited =
            || (is_open(&root.as_path()) && self.covers(path)).then_some(Declared::Open);
        let nearest = all.max_by_key(|(depth, _)| *depth);
        // An archive may have a copy of what is closed, unless it was itself opened.
        let has_closed = |folder: &Path| {
            nearest.is_some_and(|(at, is)| is == Declared::Open && at <= depth(folder))
                && declared
                    .iter()
                    .any(|(inner, is)| *is == Declared::Closed && inner.starts_with(folder))
        };
        if kinds::archive_of(path).is_some_and(has_closed) {
            return None;
        }
        nearest.map(|(_, declared)| declared).or_else(inherited)
    }

    /// The project or the input that `path` is in.
    fn area(&self, path: &Path) -> Option<&Path> {
        let mut areas = [&self.rules.root].into_iter().chain(&self.rules.inputs);
        areas.find(|area| within(path, area).is_some()).map(PathBuf::as_path)
    }

    /// Opens its files now, for a process that is about to lose the right to.
    pub fn open_files(&self) {
        self.inodes.open(&self.rules.censuses);
        drop(self.log());
    }

    /// The latest note of what an action left at `path`.
    pub fn made(&self, path: &Path) -> Option<Made> {
        let key = self.key(path)?;
        self.log().get(&key)
    }

    /// The outputs of the notebook at `path` that actions made.
    pub fn own_outputs(&self, path: &Path) -> Vec<Digest> {
        let made = self.made(path).filter(|made| made.generation == self.rules.generation);
        made.map(|made| made.outputs).unwrap_or_default()
    }

    /// Notes what an action has left at `path`. Other processes learn of it at [`Self::save`].
    pub fn note(&self, path: &Path, thing: MadeKind, is_derived: bool) {
        let (Some(key), generation) = (self.key(path), self.rules.generation) else { return };
        self.log().update(key, |earlier| {
            let kept = earlier.filter(|earlier| earlier.generation == generation);
            Made { generation, thing, is_derived, ..kept.unwrap_or_default() }
        });
    }

    /// Whether the file is as an action left it that had read a stand-in.
    pub fn is_invented(&self, file: &Subject) -> bool {
        self.made(file.path).is_some_and(|made| made.is_invented && made.describes(file))
    }

    /// Of a file that has been noted.
    pub fn note_invented(&self, path: &Path, is_invented: bool) {
        let made = self.made(path).filter(|made| made.is_invented != is_invented);
        if let Some((key, made)) = self.key(path).zip(made) {
            self.log().update(key, |_| Made { is_invented, ..made });
        }
    }

    /// Adds that an action made this content, or these outputs of a notebook, at `path`.
    pub fn note_content(&self, path: &Path, digest: Option<Digest>, outputs: Vec<Digest>) {
        let (Some(key), generation) = (self.key(path), self.rules.generation) else { return };
        self.log().update(key, |earlier| {
            let kept = earlier.filter(|earlier| earlier.generation == generation);
            Made { generation, ..kept.unwrap_or_default() }.with(digest, outputs)
        });
    }

    /// Notes the bytes of a file that is as an action left it, so that it stays the action's when
    /// it is touched, copied with its project, or put back by undo.
    pub fn note_bytes(&self, file: &Subject) {
        let is_unchanged = || {
            let now = fs::metadata(file.via).ok().map(|now| MadeKind::of(&now));
            self.made(file.path).is_some_and(|made| Some(made.thing) == now)
        };
        if let Some(bytes) = file.content(MAX_DIGESTED_BYTES).filter(|_| is_unchanged()) {
            let is_notebook = Kind::of(file.path) == Some(Kind::Notebook);
            let outputs = is_notebook.then(|| notebook::results(&bytes)).flatten();
            self.note_content(file.path, Some(Digest::of(bytes)), outputs.unwrap_or_default());
        }
    }

    /// Keeps held what is held because `source` lies beside it, since that is about to go.
    pub fn note_leaving(&self, source: &Path) -> io::Result<()> {
        let knitted = kinds::knitted_from(source).filter(|file| self.ground_at(file).is_held());
        knitted.map_or(Ok(()), |file| {
            self.note(&file, MadeKind::Withheld, false);
            self.save()
        })
    }

    pub fn save(&self) -> io::Result<()> {
        self.log().save()
    }

    fn key(&self, path: &Path) -> Option<String> {
        Some(within(path, &self.rules.root)?.to_string_lossy().into_owned())
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        let mut log = self.log.lock().unwrap_or_else(PoisonError::into_inner);
        log.open(self.rules.log.as_deref());
        log
    }
}

/// As `strip_prefix`. Real paths are spelled one way, so their bytes nearly always settle it.
fn within<'a>(path: &'a Path, folder: &Path) -> Option<&'a Path> {
    match path.as_os_str().as_bytes().strip_prefix(folder.as_os_str().as_bytes()) {
        Some([b'/', rest @ ..]) if !matches!(rest, [] | [b'/' | b'.', ..]) => {
            Some(Path::new(OsStr::from_bytes(rest)))
        }
        _ => path.strip_prefix(folder).ok(),
    }
}

pub fn starts_with_in_any_case(path: &Path, start: &Path) -> bool {
    let mut names = path.iter();
    start.iter().all(|wanted| names.next().is_some_and(|name| name.eq_ignore_ascii_case(wanted)))
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

#[cfg(test)]
mod tests;
