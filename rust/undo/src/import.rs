//! Stores changes whose names are known: those in an action's journal, and Heartwood's own.

use std::collections::HashMap;
use std::error::Error;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;

use heartwood_project::private::newer_format;
use heartwood_protocol::{Hasher, Result};
use heartwood_sandbox::journal::{self, Content, Found};
use heartwood_sandbox::{Effect, Footprint};

use crate::store::Recorded;
use crate::tracker::failure;
use crate::version::{Copied, Kind, Name, Stamp, Version, same};
use crate::{Scope, Tracker, Work, marks, scan};

/// Of what an action leaves, which is copied for its diff: the largest file, and the most in all.
const LEFT_BYTES: (u64, u64) = (32 << 20, 64 << 20);
/// A copy is searched for a key in parts of this size, which overlap by more than any key's.
const SEARCHED_BYTES: (u64, usize) = (1 << 20, 16 << 10);

type Fallible<T> = std::result::Result<T, Box<dyn Error>>;

impl Tracker {
    /// Where its supervisor did not see the end, a file is the action's if it has not changed since the action ended.
    pub(crate) fn import(
        &self,
        work: &Work,
        footprint: Option<&Footprint>,
        scope: &Scope,
    ) -> Result<Vec<Recorded>> {
        let is_prompt = footprint.is_some() && self.running.contains(work);
        let ended = if is_prompt { Ok(i64::MAX) } else { marks::ended(&self.file, work) };
        let path = marks::journal(&self.file, work);
        let journal = File::open(&path).map_err(failure(&self.file))?;
        let found = Found::read(&journal).map_err(failure(&self.file))?;
        let found = found.ok_or_else(|| newer_format(&path))?;
        let store = || {
            let others = self.other_names(&found, scope)?;
            let mut changes = self.left(work, &found, footprint, ended?)?;
            let other = |(name, old, new)| Recorded::new(work, name, Some(old), Some(new));
            changes.extend(others.into_iter().map(other));
            let is_held = |name: &[u8]| (scope.is_held)(&self.root.join(OsStr::from_bytes(name)));
            for change in changes.iter_mut().filter(|_| footprint.is_none()) {
                change.is_uncertain |= is_held(&change.name);
            }
            self.copy_left(&mut changes, scope)?;
            self.copy_found(&mut changes, &found, &journal, scope)?;
            self.add(work, changes, scope)
        };
        self.store.atomically(store).map_err(failure(&self.file))
    }

    /// Makes a set of what `write` does to these files, outside the sandbox.
    pub fn record(
        &mut self,
        work: &Work,
        paths: &[&str],
        scope: &Scope,
        write: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.catch_up(scope)?;
        let above =
            |path: &&str| Vec::from_iter(path.match_indices('/').map(|it| path[..it.0].into()));
        let mut names: Vec<Name> = paths.iter().flat_map(above).collect();
        names.extend(paths.iter().map(|path| Name::from(*path)));
        names.sort();
        names.dedup();
        // The first time that a name is stored says what it was, and the last what it is.
        let note = || {
            for name in &names {
                let now = self.tree.stamp(name)?.map(|stamp| self.copy(name, stamp, scope));
                let now = now.transpose()?;
                self.store.add_change(work, name, now.as_ref(), now.as_ref(), false)?;
            }
            Fallible::Ok(self.trim(scope)?)
        };
        self.store.atomically(note).map_err(failure(&self.file))?;
        let written = write();
        self.store.atomically(note).map_err(failure(&self.file)).and(written)
    }

    /// What is at the journal's names now, with no copies yet.
    fn left(
        &self,
        work: &Work,
        found: &Found,
        footprint: Option<&Footprint>,
        ended: i64,
    ) -> io::Result<Vec<Recorded>> {
        let (changed, mut changes) =
            (footprint.map(|it| &it.changed).or(found.changed.as_ref()), Vec::new());
        for (name, old) in &found.names {
            let effect = changed.map(|changed| changed.get(&*journal::spelled(name)));
            let new = match effect {
                Some(Some(Effect::Removed)) => None,
                _ => self.tree.stamp(name)?,
            };
            let is_uncertain = effect == Some(None) || new.is_some_and(|new| new.changed > ended);
            // Of what someone else saved last, only a file that the action overwrote is worth naming.
            if !is_uncertain
                || old.is_some_and(|old| !matches!(found.content(&old), Content::Intact))
            {
                changes.push(Recorded {
                    is_uncertain,
                    ..Recorded::new(work, name.clone(), *old, new)
                });
            }
        }
        Ok(changes)
    }

    /// A write to a file changes it under each of its names, which only a search can find.
    fn other_names(&self, found: &Found, scope: &Scope) -> io::Result<Vec<(Name, Stamp, Stamp)>> {
        let linked = found.names.values().flatten().filter(|old| old.is_partial);
        let linked: HashMap<_, _> = linked.map(|old| (old.inode, *old)).collect();
        let all = if linked.is_empty() { None } else { scan::scan(self, &scope.excluded)? };
        let changed = |(name, new): (Name, Stamp)| {
            let old = *linked.get(&new.inode).filter(|_| !found.names.contains_key(&name))?;
            let differs = (old.size, old.modified, old.mode) != (new.size, new.modified, new.mode);
            differs.then_some((name, old, new))
        };
        Ok(all.into_iter().flatten().filter_map(changed).collect())
    }

    fn copy_left(&self, changes: &mut [Recorded], scope: &Scope) -> rusqlite::Result<()> {
        let (largest, mut room) = (LEFT_BYTES.0, LEFT_BYTES.1.min(self.room(scope)));
        changes.sort_by_key(|change| change.new.as_ref().map(|new| new.stamp.size));
        // What someone else has saved may be held.
        for Recorded { name, new, .. } in changes.iter_mut().filter(|change| !change.is_uncertain) {
            if let Some(new) = new.as_mut().filter(|new| new.stamp.size <= largest.min(room)) {
                room -= new.stamp.size;
                *new = self.copy(name, new.stamp, scope)?;
            }
        }
        Ok(())
    }

    pub(crate) fn copy(
        &self,
        name: &[u8],
        stamp: Stamp,
        scope: &Scope,
    ) -> rusqlite::Result<Version> {
        let copy = match (stamp.kind != Kind::Folder).then(|| self.tree.content(name, &stamp)) {
            None => Copied::No,
            Some(Ok(bytes)) if !(scope.is_secret)(&bytes) => Copied::As(self.store.keep(&bytes)?),
            Some(_) => Copied::Never,
        };
        Ok(Version { stamp, copy })
    }

    fn copy_found(
        &self,
        changes: &mut [Recorded],
        found: &Found,
        journal: &File,
        scope: &Scope,
    ) -> Fallible<()> {
        let left = changes.iter().filter_map(|change| change.new.as_ref());
        let left: HashMap<_, _> =
            left.map(|new| ((new.stamp.inode, new.stamp.size), new.clone())).collect();
        for Recorded { old, new, .. } in changes {
            let Some(old) = old.as_mut().filter(|old| !old.is(Kind::Folder)) else { continue };
            let Stamp { inode, size, .. } = old.stamp;
            old.copy = match found.content(&old.stamp) {
                // It may have been opened for writing, as a database is, and not written.
                Content::At(_) if size > LEFT_BYTES.0 && same(Some(old), new.as_ref()) => {
                    Copied::No
                }
                Content::At(start) => self.copy_part(journal, start, size, scope)?,
                Content::Intact => match left.get(&(inode, size)) {
                    Some(left) if left.is_restorable() => left.copy.clone(),
                    // It is known by its time, which the action may have set.
                    Some(Version { stamp, .. }) => {
                        (old.stamp.modified, old.stamp.changed) = (stamp.modified, stamp.changed);
                        Copied::No
                    }
                    None => Copied::No,
                },
                Content::Lost if same(Some(old), new.as_ref()) => Copied::No,
                Content::Lost => {
                    old.stamp.inode = 0;
                    Copied::No
                }
            };
        }
        Ok(())
    }

    /// In constant memory.
    fn copy_part(
        &self,
        mut journal: &File,
        start: u64,
        size: u64,
        scope: &Scope,
    ) -> Fallible<Copied> {
        journal.seek(SeekFrom::Start(start))?;
        let (mut part, mut hasher, mut seen) = (journal.take(size), Hasher::default(), Vec::new());
        while let fresh @ 1.. = part.by_ref().take(SEARCHED_BYTES.0).read_to_end(&mut seen)? {
            if (scope.is_secret)(&seen) {
                return Ok(Copied::Never);
            }
            hasher.update(&seen[seen.len() - fresh..]);
            seen.drain(..seen.len().saturating_sub(SEARCHED_BYTES.1));
        }
        let digest = hasher.finish().1;
        journal.seek(SeekFrom::Start(start))?;
        if let Some(mut copy) = self.store.reserve(&digest, size)? {
            io::copy(&mut io::BufReader::with_capacity(256 << 10, journal.take(size)), &mut copy)?;
        }
        Ok(Copied::As(digest))
    }

    /// Returns those that are changes, by name.
    fn add(
        &self,
        work: &Work,
        mut changes: Vec<Recorded>,
        scope: &Scope,
    ) -> Fallible<Vec<Recorded>> {
        changes.sort_by(|a, b| a.name.cmp(&b.name));
        let (changes, unchanged): (Vec<_>, _) =
            changes.into_iter().partition(|it| !same(it.old.as_ref(), it.new.as_ref()));
        for Recorded { name, old, new, is_uncertain, .. } in &changes {
            self.store.add_change(work, name, old.as_ref(), new.as_ref(), *is_uncertain)?;
        }
        let versions = unchanged.iter().flat_map(|it| it.old.iter().chain(&it.new));
        versions
            .filter_map(Version::digest)
            .try_for_each(|digest| self.store.release(digest.hex()))?;
        if !changes.is_empty() {
            self.trim(scope)?;
        }
        Ok(Recorded::with_moves(changes))
    }
}
