//! Follows each action from its start until its changes are stored.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};

use heartwood_project::Space;
use heartwood_protocol::{ActionId, Code, Diagnostic, Result, SessionId, SetId};
use heartwood_sandbox::Footprint;
use heartwood_sandbox::journal::Journal;
use serde::{Deserialize, Serialize};

use crate::changes::Changed;
use crate::index::Index;
use crate::marks;
use crate::store::{MAX_COPY_BYTES, Recorded, Store};
use crate::tree::Tree;

pub struct Tracker {
    pub(crate) tree: Tree,
    pub(crate) root: PathBuf,
    pub(crate) file: PathBuf,
    pub(crate) store: Store,
    pub(crate) index: Index,
    pub(crate) running: Vec<Work>,
    /// Actions whose changes were not stored when they ended: the service was killed, or the disk was full.
    pub(crate) interrupted: Vec<(Work, Option<Footprint>)>,
}

/// What is tracked.
pub struct Scope<'a> {
    /// Actions have a supervisor, which keeps a journal.
    pub is_supervised: bool,
    /// Paths that actions cannot change.
    pub excluded: Vec<PathBuf>,
    pub budget_bytes: u64,
    pub is_secret: &'a dyn Fn(&[u8]) -> bool,
    /// No action can change such a file, so it is neither read nor copied.
    pub is_held: &'a dyn Fn(&Path) -> bool,
    /// A job is at work, whose changes only a supervisor can tell from a command's.
    pub has_job: bool,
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

/// What an action could destroy for good.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exposure {
    /// Only what its review names: the sandbox refuses any other change that goes past this room for copies.
    Named { room_bytes: u64 },
    /// These have no copy, or have another name that a write would change too. Usually there are none.
    Files(BTreeSet<String>),
    /// The project has too many files to be tracked.
    Everything,
}

/// What the job of an action that has begun has to be given.
pub struct Begun {
    pub end_mark: Option<PathBuf>,
    pub journal: Option<Journal>,
    pub exposure: Exposure,
}

impl Tracker {
    /// `file` is in a private folder, and is made if it is missing.
    pub fn open(root: &Path, file: &Path) -> Result<Self> {
        if file.symlink_metadata().is_err() {
            heartwood_project::write_private(file, b"")?;
        }
        let newer = |_| heartwood_project::private::newer_format(file);
        let store = Store::open(file).map_err(failure(file))?.map_err(newer)?;
        Ok(Self {
            tree: Tree::open(root).map_err(failure(file))?,
            root: root.to_owned(),
            file: file.to_owned(),
            index: Index::load(&store).map_err(failure(file))?,
            store,
            running: Vec::new(),
            interrupted: marks::left_behind(file).into_iter().map(|work| (work, None)).collect(),
        })
    }

    pub fn exposure(&mut self, scope: &Scope) -> Result<Exposure> {
        self.catch_up(scope)?;
        if !scope.is_supervised {
            return Ok(if self.compare(scope)? {
                self.index.exposed()
            } else {
                Exposure::Everything
            });
        }
        self.index.clear(&self.store).map_err(failure(&self.file))?;
        Ok(Exposure::Named { room_bytes: self.room(scope) })
    }

    /// From here until [`Self::end`] or [`Self::abandon`], it is running. Its review said that what is
    /// `at_stake` could not be restored.
    pub fn begin(&mut self, work: &Work, at_stake: &[String], scope: &Scope) -> Result<Begun> {
        let exposure = self.exposure(scope)?;
        let journal = match exposure {
            Exposure::Everything => return Ok(Begun { end_mark: None, journal: None, exposure }),
            Exposure::Files(_) => None,
            Exposure::Named { room_bytes } => {
                let file = marks::journal(&self.file, work);
                let made = self.made_by_set(work).map_err(failure(&self.file))?;
                Some(Journal { file, room_bytes, at_stake: [at_stake, &made].concat() })
            }
        };
        marks::set(&self.file, work, journal.is_some()).map_err(failure(&self.file))?;
        self.running.push(work.clone());
        Ok(Begun { end_mark: Some(marks::path(&self.file, work)), journal, exposure })
    }

    /// Call it once the action's processes have ended. `None` if the project is not tracked.
    pub fn end(
        &mut self,
        work: &Work,
        footprint: Option<&Footprint>,
        scope: &Scope,
    ) -> Result<Option<Changed>> {
        let recorded = match self.running.contains(work) {
            false => return Ok(None),
            true if self.has_journal(work) => self.import(work, footprint, scope).map(Some),
            true => self.compare_after(work, scope),
        };
        self.running.retain(|running| running != work);
        match &recorded {
            Ok(_) => marks::clear(&self.file, work),
            Err(_) => self.interrupted.push((work.clone(), footprint.cloned())),
        }
        Ok(recorded?.map(|recorded| self.summarize(&recorded)))
    }

    /// For an action whose end will not be waited for.
    pub fn abandon(&mut self, work: &Work) {
        let was_running = self.running.extract_if(.., |running| running == work).count() > 0;
        if was_running && self.has_journal(work) {
            self.interrupted.push((work.clone(), None));
        } else if was_running {
            marks::clear(&self.file, work);
        }
    }

    pub fn is_behind(&self) -> bool {
        !self.interrupted.is_empty()
    }

    /// Stores the changes of the actions that were interrupted.
    pub fn catch_up(&mut self, scope: &Scope) -> Result<()> {
        while let Some(at) = self.interrupted.iter().position(|(work, _)| self.has_journal(work)) {
            let (work, footprint) = &self.interrupted[at];
            self.import(work, footprint.as_ref(), scope)?;
            marks::clear(&self.file, &self.interrupted.remove(at).0);
        }
        self.is_behind().then(|| self.compare(scope)).transpose().map(drop)
    }

    pub fn forget_session(&self, session: &SessionId) -> Result<()> {
        self.store
            .atomically(|| self.store.forget("session", session.as_str()))
            .map_err(failure(&self.file))
    }

    /// For the copies of what one action finds. They are on the disk twice for a moment, and beside
    /// copies of what it leaves. A disk that is short still has a little for scripts.
    pub(crate) fn room(&self, scope: &Scope) -> u64 {
        let Space { free, spare } = Space::at(&self.file);
        (spare.max(free / 32) / 3).min(scope.budget_bytes).min(MAX_COPY_BYTES)
    }

    /// Forgets the oldest sets, if there are too many or they take too much.
    pub(crate) fn trim(&self, scope: &Scope) -> rusqlite::Result<()> {
        let in_use = |set: &str| self.running.iter().any(|work| work.set.as_str() == set);
        self.store.trim(2 * scope.budget_bytes, in_use)
    }

    /// The files that the set's earlier actions made and that have no copy. Undo will need none.
    fn made_by_set(&self, work: &Work) -> rusqlite::Result<Vec<String>> {
        let earlier = self.store.changes(&work.session, Some(&work.set))?;
        let found = earlier.iter().filter_map(|change| change.old.as_ref());
        let found: HashSet<_> = found.map(|old| old.stamp.inode).collect();
        let made = earlier.into_iter().filter_map(|Recorded { name, old, new, .. }| {
            let new = new.filter(|new| old.is_none() && !new.is_restorable())?;
            let is_own = !found.contains(&new.stamp.inode)
                && self.tree.stamp(&name).ok()? == Some(new.stamp);
            String::from_utf8(name).ok().filter(|_| is_own)
        });
        Ok(made.collect())
    }

    fn has_journal(&self, work: &Work) -> bool {
        marks::journal(&self.file, work).is_file()
    }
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
