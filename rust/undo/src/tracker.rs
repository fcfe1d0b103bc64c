//! Keeps the index in step with the project, and puts each difference down to whoever was running.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use heartwood_markup::{is_rendered, remote_addresses};
use heartwood_project::Space;
use heartwood_protocol::provenance::Fingerprint;
use heartwood_protocol::{
    ActionId, Change, ChangeKind, Code, Diagnostic, Result, SessionId, SetId,
};

use serde::{Deserialize, Serialize};

use crate::marks;
use crate::scan::{self, Copied, Kind, Name, Stamp, Version, same};
use crate::store::{Recorded, Store};
use crate::{file_diff, runs_later};

/// The largest file that is copied.
const MAX_FILE_BYTES: u64 = 32 << 20;
/// What a copy takes in the store beyond its bytes, at most.
const ROW_BYTES: u64 = 4096;

/// How much diff is made for a list of changes. One file's can always be had by name.
const LISTED_DIFF_BYTES: usize = 64 << 10;
const LISTED_FILE_BYTES: u64 = 1 << 20;

pub struct Tracker {
    pub(crate) root: PathBuf,
    pub(crate) file: PathBuf,
    pub(crate) store: Store,
    pub(crate) index: BTreeMap<Name, Version>,
    pub(crate) running: Vec<Work>,
    interrupted: Vec<Interrupted>,
    /// When the last comparison began, in nanoseconds.
    compared_at: i64,
    /// A job was at work then, and may have written since.
    had_job: bool,
    /// These were held then.
    held: HashSet<Name>,
}

/// An action whose changes were not stored when it ended: the service was killed, or the disk was full.
pub(crate) struct Interrupted {
    pub work: Work,
    /// When its processes had gone, in nanoseconds.
    pub ended: i64,
    /// What it removed, if that is known. A file that has gone has no time to tell by.
    pub removed: Option<BTreeSet<String>>,
}

/// What an action did to the project.
#[derive(Default)]
pub struct Changed {
    pub changes: Vec<Change>,
    /// What the files that it changed or removed had held, where there is a copy of that.
    pub replaced: Vec<Fingerprint>,
}

/// What is tracked.
pub struct Scope<'a> {
    /// Paths that actions cannot change.
    pub excluded: Vec<PathBuf>,
    /// How much of the project's content is copied, smallest files first.
    pub budget_bytes: u64,
    pub is_secret: &'a dyn Fn(&[u8]) -> bool,
    /// No action can change such a file, so it is neither read nor copied.
    pub is_held: &'a dyn Fn(&Path) -> bool,
    /// A job is at work, whose changes cannot be told from a command's.
    pub has_job: bool,
}

/// Which changes were an action's own, as its supervisor saw them.
pub struct Own<'a> {
    pub written: &'a BTreeSet<String>,
    /// Someone else changed these too.
    pub contested: &'a BTreeSet<String>,
    /// Inodes that it changed under another name.
    pub linked: &'a BTreeSet<u64>,
}

/// One action.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    pub session: SessionId,
    pub set: SetId,
    pub action: ActionId,
    /// The one file that it can change, if it is an edit.
    #[serde(default)]
    pub file: Option<String>,
}

impl Work {
    /// An edit also makes the folders above its file.
    fn can_change(&self, name: &[u8]) -> bool {
        self.file.as_ref().is_none_or(|file| Path::new(file).starts_with(OsStr::from_bytes(name)))
    }
}

impl Interrupted {
    /// What changed after it had ended is someone else's doing.
    fn may_have_left(&self, name: &[u8], now: Option<&Version>) -> bool {
        match now {
            Some(now) => now.stamp.changed <= self.ended,
            None => self.removed.as_ref().is_none_or(|removed| is_in(removed, name)),
        }
    }
}

/// What an action could destroy for good.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exposure {
    /// These have no copy, or have another name that a write would change too. Usually there are none.
    Files(BTreeSet<String>),
    /// The project has too many files to be tracked.
    Everything,
}

impl Tracker {
    /// `file` is in a private folder, and is made if it is missing.
    pub fn open(root: &Path, file: &Path) -> Result<Self> {
        if file.symlink_metadata().is_err() {
            heartwood_project::write_private(file, b"")?;
        }
        let newer = |_| heartwood_project::private::newer_format(file);
        let store = Store::open(file).map_err(failure(file))?.map_err(newer)?;
        let index = store.index().map_err(failure(file))?;
        // How long ago the index was made is not known, but a service takes longer than a tick to start.
        Ok(Self {
            root: root.to_owned(),
            file: file.to_owned(),
            store,
            index,
            running: Vec::new(),
            interrupted: marks::left_behind(file),
            compared_at: i64::MAX,
            had_job: false,
            held: HashSet::new(),
        })
    }

    /// Brings the copies up to date, and says what is left without one.
    pub fn exposure(&mut self, scope: &Scope) -> Result<Exposure> {
        Ok(if self.compare(scope)? { self.exposed() } else { Exposure::Everything })
    }

    fn exposed(&self) -> Exposure {
        let exposed = self
            .index
            .iter()
            .filter(|(_, version)| version.stamp.is_partial || !version.is_restorable())
            .filter(|(name, _)| !self.held.contains(*name));
        Exposure::Files(
            exposed.map(|(name, version)| scan::shown(name, version.stamp.kind)).collect(),
        )
    }

    /// From here until [`Self::end`] or [`Self::abandon`], changes are this action's. Returns a file
    /// to be written to when its processes have gone, and what is exposed to it.
    pub fn begin(&mut self, work: Work, scope: &Scope) -> Result<(Option<PathBuf>, Exposure)> {
        if !self.compare(scope)? {
            return Ok((None, Exposure::Everything));
        }
        let in_use =
            |set: &str| self.running.iter().chain([&work]).any(|work| work.set.as_str() == set);
        self.store
            .atomically(|| self.store.trim(2 * scope.budget_bytes, in_use))
            .map_err(failure(&self.file))?;
        let mark = marks::set(&self.file, &work).map_err(failure(&self.file))?;
        self.running.push(work);
        Ok((Some(mark), self.exposed()))
    }

    /// Call it once the action's processes have ended. `None` if the project is not tracked. Without
    /// `own`, every change since it began is taken for the action's.
    pub fn end(&mut self, work: &Work, own: Option<Own>, scope: &Scope) -> Result<Option<Changed>> {
        let is_tracked =
            if self.running.contains(work) { self.compare_with(scope, true) } else { Ok(false) };
        if is_tracked.is_err() {
            // Its mark stays too, so the first comparison that has room puts its changes down to it.
            self.running.retain(|running| running != work);
            let is_gone = |name: &&String| self.root.join(name).symlink_metadata().is_err();
            let removed =
                own.as_ref().map(|own| own.written.iter().filter(is_gone).cloned().collect());
            removed.iter().for_each(|removed| marks::note_removed(&self.file, work, removed));
            self.interrupted.push(Interrupted { work: work.clone(), ended: now(), removed });
        }
        self.abandon(work);
        if !is_tracked? {
            return Ok(None);
        }
        let read = || {
            let mut recorded = self.store.changes(&work.session, Some(&work.set))?;
            recorded.retain(|recorded| recorded.action == work.action);
            let Some(Own { written, contested, linked }) = own else { return Ok(recorded) };
            let is_own = |Recorded { name, new, .. }: &Recorded| {
                is_in(written, name)
                    || new.as_ref().is_some_and(|new| linked.contains(&new.stamp.inode))
            };
            for others in recorded.extract_if(.., |recorded| !is_own(recorded)) {
                self.store.disown(work, &others)?;
            }
            for shared in recorded.iter().filter(|recorded| is_in(contested, &recorded.name)) {
                self.store.doubt(work, &shared.name)?;
            }
            Ok(recorded)
        };
        let recorded = self.store.atomically(read).map_err(failure(&self.file))?;
        Ok(Some(Changed {
            changes: recorded.iter().filter_map(|recorded| self.describe(recorded)).collect(),
            replaced: recorded.iter().filter_map(replaced).collect(),
        }))
    }

    pub fn abandon(&mut self, work: &Work) {
        for work in self.running.extract_if(.., |running| running == work) {
            marks::clear(&self.file, &work);
        }
    }

    /// The session's changes that can still be undone, to all files or to one, with diffs.
    pub fn changes(&self, session: &SessionId, path: Option<&str>) -> Result<Vec<Change>> {
        let mut room = if path.is_some() { usize::MAX } else { LISTED_DIFF_BYTES };
        let mut changes = Vec::new();
        for recorded in self.store.changes(session, None).map_err(failure(&self.file))? {
            let is_wanted =
                |change: &Change| path.is_none_or(|path| change.path.trim_end_matches('/') == path);
            let Some(mut change) = self.describe(&recorded).filter(is_wanted) else { continue };
            let bytes = |version: &Option<Version>| match version {
                None => Some(Vec::new()),
                // Reading and comparing large files would keep every action waiting.
                Some(version) if path.is_none() && version.stamp.size > LISTED_FILE_BYTES => None,
                Some(version) => self.store.bytes(version.digest().filter(|_| room > 0)?).ok(),
            };
            let diff = bytes(&recorded.old)
                .zip(bytes(&recorded.new))
                .and_then(|(old, new)| file_diff(&old, &new));
            let length = diff.as_ref().map_or(0, String::len);
            change.diff = diff.filter(|_| length <= room);
            room = room.saturating_sub(length.min(LISTED_DIFF_BYTES / 8));
            changes.push(change);
        }
        Ok(changes)
    }

    pub fn forget_session(&self, session: &SessionId) -> Result<()> {
        self.store
            .atomically(|| self.store.forget("session", session.as_str()))
            .map_err(failure(&self.file))
    }

    /// Returns false, changing nothing, if the project is too large to track.
    pub(crate) fn compare(&mut self, scope: &Scope) -> Result<bool> {
        self.compare_with(scope, false)
    }

    /// With `is_ending`, an unchanged file that was held is not judged again until the next action.
    fn compare_with(&mut self, scope: &Scope, is_ending: bool) -> Result<bool> {
        let started_at = now();
        let Some(found) = scan::scan(&self.root, &scope.excluded).map_err(failure(&self.file))?
        else {
            return Ok(false);
        };

        let is_held = |name: &Name| (scope.is_held)(&self.root.join(OsStr::from_bytes(name)));
        let (mut updates, mut to_copy, mut room) = (Vec::new(), Vec::new(), scope.budget_bytes);
        let (mut known, mut held) = (self.index.iter().peekable(), HashSet::new());
        for (name, stamp) in found {
            while let Some((gone, _)) = known.next_if(|(known, _)| **known < name) {
                updates.push((gone.clone(), None));
            }
            let before = known.next_if(|(known, _)| **known == name).map(|(_, version)| version);
            match before
                .filter(|before| before.stamp == stamp && !self.is_too_recent(&stamp))
                .map(|before| &before.copy)
            {
                Some(Copied::As(_)) if stamp.size <= room => room -= stamp.size,
                Some(Copied::Never) => {}
                Some(Copied::No) if stamp.kind == Kind::Folder => {}
                Some(Copied::No) if is_ending && self.held.contains(&name) || is_held(&name) => {
                    held.insert(name);
                }
                _ => to_copy.push((name, stamp)),
            }
        }
        updates.extend(known.map(|(gone, _)| (gone.clone(), None)));
        to_copy.sort_by_key(|(_, stamp)| stamp.size);

        held.extend(to_copy.iter().map(|(name, _)| name).filter(|name| is_held(name)).cloned());

        let mut spare = Space::at(&self.file).spare;
        let record = || {
            for (name, stamp) in to_copy {
                let has_room = stamp.size + ROW_BYTES <= spare;
                // Bytes that the store has already, as after an undo, need no room.
                let is_unread = self.index.get(&name) != Some(&Version { stamp, copy: Copied::No });
                let fits = stamp.kind != Kind::Folder
                    && stamp.size <= room.min(MAX_FILE_BYTES)
                    && (has_room || is_unread)
                    && !held.contains(&name);
                let copy = match fits.then(|| scan::content(&self.root, &name, &stamp)) {
                    None => Copied::No,
                    Some(Ok(bytes)) if !has_room && !self.store.has(&bytes)? => Copied::No,
                    Some(Ok(bytes)) if !(scope.is_secret)(&bytes) => {
                        room -= stamp.size;
                        spare = spare.saturating_sub(stamp.size + ROW_BYTES);
                        Copied::As(self.store.keep(&bytes)?)
                    }
                    Some(_) => Copied::Never,
                };
                let version = Some(Version { stamp, copy });
                if self.index.get(&name) != version.as_ref() {
                    updates.push((name, version));
                }
            }
            self.store_updates(&updates, &held, self.had_job || scope.has_job)
        };
        self.store.atomically(record).map_err(failure(&self.file))?;
        for (name, version) in updates {
            match version {
                Some(version) => self.index.insert(name, version),
                None => self.index.remove(&name),
            };
        }
        (self.compared_at, self.had_job, self.held) = (started_at, scope.has_job, held);
        self.interrupted.drain(..).for_each(|action| marks::clear(&self.file, &action.work));
        Ok(true)
    }

    fn store_updates(
        &self,
        updates: &[(Name, Option<Version>)],
        held: &HashSet<Name>,
        has_job: bool,
    ) -> rusqlite::Result<()> {
        for (name, new) in updates {
            let (old, new) = (self.index.get(name), new.as_ref());
            // No action can have changed a held file.
            let interrupted = self
                .interrupted
                .iter()
                .filter(|action| action.may_have_left(name, new) && !held.contains(name));
            let works = self
                .running
                .iter()
                .chain(interrupted.map(|action| &action.work))
                .filter(|work| work.can_change(name));
            for work in works.filter(|_| !same(old, new) && !self.was_out_of_sight(name)) {
                self.store.add_change(
                    work,
                    name,
                    old,
                    new,
                    self.running.len() + self.interrupted.len() > 1
                        || has_job && work.file.is_none(),
                )?;
            }
            self.store.set_file(name, new)?;
        }
        // Only now, since a file's old content may have become another's.
        let mut replaced = updates.iter().filter_map(|(name, _)| self.index.get(name)?.digest());
        replaced.try_for_each(|digest| self.store.release(digest.hex()))
    }

    /// A file that appears when its folder is opened was not made just now.
    fn was_out_of_sight(&self, name: &[u8]) -> bool {
        let folders = name.iter().enumerate().filter(|(_, byte)| **byte == b'/');
        folders
            .filter_map(|(at, _)| self.index.get(&name[..at]))
            .any(|folder| folder.stamp.kind == Kind::Folder && folder.stamp.is_partial)
    }

    /// File times move in ticks, so a file that changed just before the last comparison can have
    /// changed again without showing it. Some file systems tick in whole seconds.
    fn is_too_recent(&self, stamp: &Stamp) -> bool {
        let tick = if stamp.changed % 1_000_000_000 == 0 { 2_000_000_000 } else { 20_000_000 };
        stamp.kind != Kind::Folder && stamp.changed.abs_diff(self.compared_at) < tick
    }

    /// `None` if the action put the file back as it was.
    fn describe(&self, Recorded { action, name, old, new, .. }: &Recorded) -> Option<Change> {
        let (kind, version) = match (old, new) {
            _ if same(old.as_ref(), new.as_ref()) => return None,
            (None, Some(new)) => (ChangeKind::Made, new),
            (Some(_), Some(new)) => (ChangeKind::Changed, new),
            (old, None) => (ChangeKind::Removed, old.as_ref()?),
        };
        let path = scan::shown(name, version.stamp.kind);
        let runs_later = kind != ChangeKind::Removed && runs_later(&path);
        let content = new.as_ref().and_then(Version::digest).filter(|_| is_rendered(&path));
        let content = content.and_then(|digest| self.store.bytes(digest).ok());
        // One that is too large for a copy has not been looked at.
        let fetches = kind != ChangeKind::Removed
            && is_rendered(&path)
            && content.is_none_or(|bytes| !remote_addresses(&path, &bytes).is_empty());
        Some(Change {
            fetches,
            action: *action,
            kind,
            restorable: old.as_ref().is_none_or(Version::is_restorable),
            runs_later,
            path,
            diff: None,
        })
    }
}

fn replaced(Recorded { name, old, .. }: &Recorded) -> Option<Fingerprint> {
    let old = old.as_ref().filter(|old| old.stamp.kind == Kind::File)?;
    let (path, sha256) = (scan::shown(name, Kind::File), Some(old.digest()?.clone()));
    Some(Fingerprint { path, bytes: old.stamp.size, modified: None, sha256 })
}

fn is_in(names: &BTreeSet<String>, name: &[u8]) -> bool {
    names.contains(&*String::from_utf8_lossy(name))
}

/// In nanoseconds.
fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

pub(crate) fn failure<E: Display>(file: &Path) -> impl Fn(E) -> Diagnostic {
    move |error| {
        Code::CannotTrack.says(
            format!("cannot keep the copies that undo needs: {error}"),
            format!(
                "free some space, or lower `limits.undo_mb`; if {} is damaged, run `heartwood stop` and delete it",
                file.display()
            ),
        )
    }
}
