//! Tracking where there is no supervisor: the project is copied beforehand, smallest files first, and
//! each difference from its index is put down to whoever was running.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use heartwood_project::Space;
use heartwood_protocol::Result;

use crate::store::{Recorded, Store};
use crate::tracker::failure;
use crate::version::{Copied, Kind, Name, Stamp, Version, same, shown};
use crate::{Exposure, Scope, Tracker, Work, marks, scan};

/// The largest file that is copied.
const MAX_FILE_BYTES: u64 = 32 << 20;
/// What a copy takes in the store beyond its bytes, at most.
const ROW_BYTES: u64 = 4096;

pub(crate) struct Index {
    files: BTreeMap<Name, Version>,
    /// When the last comparison began, in nanoseconds.
    compared_at: i64,
    /// A job was at work then, and may have written since.
    had_job: bool,
    /// These were held then.
    held: HashSet<Name>,
}

type Updates = Vec<(Name, Option<Version>)>;

impl Index {
    pub(crate) fn load(store: &Store) -> rusqlite::Result<Self> {
        // How long ago it was made is not known, but a service takes longer than a tick to start.
        Ok(Self {
            files: store.index()?,
            compared_at: i64::MAX,
            had_job: false,
            held: HashSet::new(),
        })
    }

    /// With the copies that only it needed.
    pub(crate) fn clear(&mut self, store: &Store) -> rusqlite::Result<()> {
        if !self.files.is_empty() {
            store.atomically(|| store.clear_index())?;
            self.files.clear();
        }
        Ok(())
    }

    pub(crate) fn exposed(&self) -> Exposure {
        let exposed = self
            .files
            .iter()
            .filter(|(_, version)| version.stamp.is_partial || !version.is_restorable())
            .filter(|(name, _)| !self.held.contains(*name));
        Exposure::Files(exposed.map(|(name, version)| shown(name, version.stamp.kind)).collect())
    }

    /// A file that appears when its folder is opened was not made just now.
    fn was_out_of_sight(&self, name: &[u8]) -> bool {
        let folders = name.iter().enumerate().filter(|(_, byte)| **byte == b'/');
        folders
            .filter_map(|(at, _)| self.files.get(&name[..at]))
            .any(|folder| folder.stamp.kind == Kind::Folder && folder.stamp.is_partial)
    }

    /// File times move in ticks, so a file that changed just before the last comparison can have
    /// changed again without showing it. Some file systems tick in whole seconds.
    fn is_too_recent(&self, stamp: &Stamp) -> bool {
        let tick = if stamp.changed % 1_000_000_000 == 0 { 2_000_000_000 } else { 20_000_000 };
        stamp.kind != Kind::Folder && stamp.changed.abs_diff(self.compared_at) < tick
    }
}

impl Tracker {
    /// Returns false, changing nothing, if the project is too large to track.
    pub(crate) fn compare(&mut self, scope: &Scope) -> Result<bool> {
        let started_at = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let Some(found) = scan::scan(self, &scope.excluded).map_err(failure(&self.file))? else {
            return Ok(false);
        };
        let is_held = |name: &Name| (scope.is_held)(&self.root.join(OsStr::from_bytes(name)));
        let has_copy = |name, stamp: &Stamp| {
            self.index.files.get(name).is_some_and(|it| it.stamp == *stamp && it.is_restorable())
        };
        let files = found.iter().filter(|(name, stamp)| !has_copy(name, stamp) && is_held(name));
        let held = files.map(|(name, _)| name.clone()).collect();
        let ends = self.interrupted.iter().map(|(work, _)| marks::ended(&self.file, work));
        let ends = Vec::from_iter(ends.map(Result::unwrap_or_default));
        let record = || {
            let updates = self.updates(found, &held, scope)?;
            self.store_updates(&updates, &held, &ends, self.index.had_job || scope.has_job)?;
            self.trim(scope).map(|()| updates)
        };
        for (name, version) in self.store.atomically(record).map_err(failure(&self.file))? {
            match version {
                Some(version) => self.index.files.insert(name, version),
                None => self.index.files.remove(&name),
            };
        }
        let index = &mut self.index;
        (index.compared_at, index.had_job, index.held) =
            (started_at.as_nanos() as i64, scope.has_job, held);
        self.interrupted.drain(..).for_each(|(work, _)| marks::clear(&self.file, &work));
        Ok(true)
    }

    pub(crate) fn compare_after(
        &mut self,
        work: &Work,
        scope: &Scope,
    ) -> Result<Option<Vec<Recorded>>> {
        if !self.compare(scope)? {
            return Ok(None);
        }
        let all =
            self.store.changes(&work.session, Some(&work.set)).map_err(failure(&self.file))?;
        Ok(Some(all.into_iter().filter(|recorded| recorded.action == work.action).collect()))
    }

    /// Makes the copies. A large file gives way to a smaller one that comes later.
    fn updates(
        &self,
        mut found: Vec<(Name, Stamp)>,
        held: &HashSet<Name>,
        scope: &Scope,
    ) -> rusqlite::Result<Updates> {
        let is_gone = |name: &&Name| found.binary_search_by(|(other, _)| other.cmp(name)).is_err();
        let mut updates: Updates =
            self.index.files.keys().filter(is_gone).map(|name| (name.clone(), None)).collect();
        found.sort_by_key(|(_, stamp)| stamp.size);
        let (mut room, mut spare) = (scope.budget_bytes, Space::at(&self.file).spare);
        for (name, stamp) in found {
            let known = self.index.files.get(&name);
            let unchanged =
                known.filter(|it| it.stamp == stamp && !self.index.is_too_recent(&stamp));
            let fits = stamp.kind != Kind::Folder
                && stamp.size <= room.min(MAX_FILE_BYTES)
                && !held.contains(&name);
            let copy = match unchanged.map(|known| &known.copy) {
                Some(Copied::Never) => Copied::Never,
                Some(copy @ Copied::As(_)) if fits => copy.clone(),
                _ if !fits || stamp.size + ROW_BYTES > spare => Copied::No,
                _ => {
                    spare -= stamp.size + ROW_BYTES;
                    self.copy(&name, stamp, scope)?.copy
                }
            };
            let version = Version { stamp, copy };
            room -= version.digest().map_or(0, |_| stamp.size);
            updates.extend((known != Some(&version)).then_some((name, Some(version))));
        }
        Ok(updates)
    }

    /// `ends` says when each interrupted action ended.
    fn store_updates(
        &self,
        updates: &Updates,
        held: &HashSet<Name>,
        ends: &[i64],
        has_job: bool,
    ) -> rusqlite::Result<()> {
        let is_shared = self.running.len() + self.interrupted.len() > 1;
        for (name, new) in updates {
            let (old, new) = (self.index.files.get(name), new.as_ref());
            // No action can have changed a held file, nor any after it had ended.
            let interrupted = self.interrupted.iter().zip(ends).filter(|(_, ended)| {
                new.is_none_or(|new| new.stamp.changed <= **ended) && !held.contains(name)
            });
            let works = self.running.iter().chain(interrupted.map(|((work, _), _)| work));
            let has_changed = !same(old, new) && !self.index.was_out_of_sight(name);
            for work in works.filter(|work| has_changed && can_change(work, name)) {
                let is_uncertain = is_shared || has_job && work.file.is_none();
                self.store.add_change(work, name, old, new, is_uncertain)?;
            }
            self.store.set_file(name, new)?;
        }
        // Only now, since a file's old content may have become another's.
        let mut replaced =
            updates.iter().filter_map(|(name, _)| self.index.files.get(name)?.digest());
        replaced.try_for_each(|digest| self.store.release(digest.hex()))
    }
}

/// An edit also makes the folders above its file.
fn can_change(work: &Work, name: &[u8]) -> bool {
    work.file.as_ref().is_none_or(|file| Path::new(file).starts_with(OsStr::from_bytes(name)))
}
