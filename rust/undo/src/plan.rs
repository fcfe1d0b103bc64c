//! Decides what undoing a set may do. When in doubt, a file stays as it is.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::error::Error;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

use heartwood_protocol::{
    Code, Hasher, NextStep, Result, SessionId, SetId, UndoItem, UndoPlan, UndoStep,
};

use crate::tracker::failure;
use crate::version::{Copied, Kind, Name, Version, same, shown};
use crate::{Scope, Tracker};

/// A plan, with what is needed to carry it out.
pub struct Undo {
    pub plan: UndoPlan,
    pub(crate) steps: BTreeMap<Name, Step>,
}

/// What a whole set did to one name.
pub(crate) struct Step {
    pub old: Option<Version>,
    pub new: Option<Version>,
    pub now: Option<Version>,
    pub step: UndoStep,
    /// Where a file that has no copy was moved to, and can be moved back from.
    pub moved_to: Option<Name>,
}

impl Step {
    /// Whether it is now as it was `then`. A file with no copy may have been moved on and back since.
    fn is_as(&self, then: Option<&Version>) -> bool {
        let look = |version: &Version| Some((version.identity()?, version.stamp.mode));
        let uncopied = then.filter(|then| !then.is_restorable()).and_then(look);
        same(self.now.as_ref(), then)
            || uncopied.is_some() && uncopied == self.now.as_ref().and_then(look)
    }
}

impl Tracker {
    /// The plan for the session's last set that changed anything.
    pub fn plan_undo(&mut self, session: &SessionId, scope: &Scope) -> Result<Undo> {
        if !self.running.is_empty() {
            return Err(Code::SessionBusy
                .says("an action is running in this project", "wait for it")
                .or(NextStep::Pause { now: true }));
        }
        self.catch_up(scope)?;
        let set = self.store.last_set(session).map_err(failure(&self.file))?.ok_or_else(|| {
            Code::NothingToUndo.says(
                "this session has no changes to undo",
                "run `heartwood changes` to see what is tracked",
            )
        })?;
        let mut steps = self.steps(session, &set, scope).map_err(failure(&self.file))?;
        for step in steps.values_mut().filter(|step| step.step == UndoStep::Restore) {
            step.step = match &step.old {
                _ if !step.is_as(step.new.as_ref()) => UndoStep::Edited,
                None => UndoStep::Remove,
                Some(old) if old.is_restorable() => UndoStep::Restore,
                Some(_) => UndoStep::NotKept,
            };
        }
        find_moves(&mut steps);
        spare_what_was_moved(&mut steps);
        spare_what_may_be_left(&mut steps);
        self.spare_folders_in_use(&mut steps);
        spare_what_was_moved(&mut steps);

        let item = |(name, step): (&Name, &Step)| {
            let kind = step
                .old
                .iter()
                .chain(&step.new)
                .next()
                .map_or(Kind::File, |version| version.stamp.kind);
            UndoItem { path: shown(name, kind), step: step.step }
        };
        let is_repair = self.store.is_repair(&set).map_err(failure(&self.file))?;
        Ok(Undo {
            plan: UndoPlan { set, is_repair, files: steps.iter().map(item).collect() },
            steps,
        })
    }

    /// What the set changed that is not back already.
    fn steps(
        &self,
        session: &SessionId,
        set: &SetId,
        scope: &Scope,
    ) -> Result<BTreeMap<Name, Step>, Box<dyn Error>> {
        self.store
            .atomically(|| self.store.share_copies(&self.store.changes(session, Some(set))?))?;
        let mut steps = BTreeMap::<Name, Step>::new();
        for recorded in self.store.changes(session, Some(set))? {
            let (old, new) = (recorded.old.clone(), recorded.old.clone());
            let first = Step { old, new, now: None, step: UndoStep::Restore, moved_to: None };
            let step = steps.entry(recorded.name).or_insert(first);
            if recorded.is_uncertain {
                step.step = UndoStep::Uncertain;
            } else if !is_unedited(step.new.as_ref(), recorded.old.as_ref()) {
                // Someone changed it between two actions of the set, during a pause.
                step.step = UndoStep::Edited;
            }
            step.new = recorded.new;
        }
        steps.retain(|name, step| {
            let path = self.root.join(OsStr::from_bytes(name));
            !scope.excluded.iter().any(|fixed| path.starts_with(fixed))
                && !same(step.old.as_ref(), step.new.as_ref())
        });
        for (name, step) in &mut steps {
            step.now = self.present(name, step)?;
        }
        steps.retain(|_, step| !step.is_as(step.old.as_ref()));
        Ok(steps)
    }

    /// What is at `name` now. It is read only if that could show it to be as the set found or left it.
    fn present(&self, name: &[u8], step: &Step) -> io::Result<Option<Version>> {
        let Some(stamp) = self.tree.stamp(name)? else { return Ok(None) };
        let mut known = step.old.iter().chain(&step.new).filter(|known| known.digest().is_some());
        let digest = || {
            let mut hasher = Hasher::default();
            io::copy(&mut self.tree.read(name, stamp.kind).ok()?, &mut hasher).ok()?;
            Some(hasher.finish().1)
        };
        let may_match = known.any(|it| (it.stamp.kind, it.stamp.size) == (stamp.kind, stamp.size));
        Ok(Some(Version {
            stamp,
            copy: may_match.then(digest).flatten().map_or(Copied::No, Copied::As),
        }))
    }

    /// A folder goes only if everything in it does. And nothing is put back in a folder that is
    /// no longer there, or whose place a link has taken.
    fn spare_folders_in_use(&self, steps: &mut BTreeMap<Name, Step>) {
        let is_folder = |version: Option<&Version>| {
            version.is_some_and(|version| version.stamp.kind == Kind::Folder)
        };
        let names: Vec<_> = steps.keys().cloned().collect();
        for name in names.iter().rev() {
            let step = &steps[name];
            let stays = |entry: io::Result<std::fs::DirEntry>| {
                let inner =
                    entry.map(|entry| [name, &b"/"[..], entry.file_name().as_bytes()].concat());
                let step = inner.ok().and_then(|inner| steps.get(&inner));
                !step.is_some_and(|step| step.step.acts())
            };
            let goes =
                step.step.acts() && is_folder(step.new.as_ref()) && !is_folder(step.old.as_ref());
            if goes && self.tree.list(name).is_ok_and(|mut entries| entries.any(stays)) {
                match step.old {
                    None => drop(steps.remove(name)),
                    Some(_) => mark_edited(steps, name),
                }
            }
        }
        for name in &names {
            let Some(above) = name.iter().rposition(|byte| *byte == b'/').map(|at| &name[..at])
            else {
                continue;
            };
            let will_be = match steps.get(above) {
                Some(step) if step.step.acts() => step.old.clone(),
                _ => self.tree.stamp(above).ok().flatten().map(Version::uncopied),
            };
            if !is_folder(will_be.as_ref())
                && steps.get(name).is_some_and(|step| step.step == UndoStep::Restore)
            {
                mark_edited(steps, name);
            }
        }
    }
}

fn mark_edited(steps: &mut BTreeMap<Name, Step>, name: &Name) {
    if let Some(step) = steps.get_mut(name) {
        (step.step, step.moved_to) = (UndoStep::Edited, None);
    }
}

/// A file's time of change also moves with its other names, and one whose bytes are lost has no inode.
fn is_unedited(left: Option<&Version>, found: Option<&Version>) -> bool {
    let look =
        |Version { stamp, .. }: &Version| (stamp.kind, stamp.mode, stamp.size, stamp.modified);
    let is_alike =
        |(a, b): (&Version, &Version)| a.digest().and(b.digest()).is_none() && look(a) == look(b);
    same(left, found) || left.zip(found).is_some_and(is_alike)
}

fn identity(version: &Option<Version>) -> Option<(u64, u64, i64)> {
    version.as_ref()?.identity()
}

/// A file that has no copy can be moved back, or given its mode back, unless a folder is in the way, or
/// another such file that has to stay.
fn find_moves(steps: &mut BTreeMap<Name, Step>) {
    let is_clear =
        |version: &Option<Version>| !version.as_ref().is_some_and(|it| it.is(Kind::Folder));
    let is_unedited = |step: &Step| step.step.acts() || step.step == UndoStep::NotKept;
    let places = steps.iter().filter(|(_, step)| is_unedited(step) && is_clear(&step.old));
    let mut places: HashMap<_, _> =
        places.filter_map(|(name, step)| Some((identity(&step.new)?, name.clone()))).collect();
    for (name, step) in steps.iter_mut().filter(|(_, step)| step.step == UndoStep::NotKept) {
        let old = identity(&step.old).filter(|_| is_clear(&step.new));
        let is_here = old.is_some() && old == identity(&step.new);
        step.moved_to =
            if is_here { Some(name.clone()) } else { old.and_then(|old| places.remove(&old)) };
        step.step = if step.moved_to.is_some() { UndoStep::Restore } else { UndoStep::NotKept };
    }
}

/// A file that the set moved stays where it is, unless it also comes back where it was. One that was to
/// be moved to its place then has to stay too.
fn spare_what_was_moved(steps: &mut BTreeMap<Name, Step>) {
    let left_alone = steps.values().filter(|step| !step.step.acts());
    let mut staying = Vec::from_iter(left_alone.filter_map(|step| identity(&step.old)));
    let places = steps.iter().filter_map(|(name, step)| Some((identity(&step.new)?, name.clone())));
    let places: HashMap<_, _> = places.collect();
    while let Some(file) = staying.pop() {
        if let Some(step) =
            places.get(&file).and_then(|name| steps.get_mut(name)).filter(|it| it.step.acts())
        {
            (step.step, step.moved_to) = (UndoStep::MayBeOnlyCopy, None);
            staying.extend(identity(&step.old));
        }
    }
}

/// After `gzip reads.fastq`, removing what the set made would destroy the reads.
fn spare_what_may_be_left(steps: &mut BTreeMap<Name, Step>) {
    let is_lost = |step: &Step| {
        !step.step.acts()
            && step
                .old
                .as_ref()
                .is_some_and(|old| old.stamp.kind == Kind::File || !old.is_restorable())
    };
    // An edit that is skipped has not lost its file, as long as the set left it in place.
    if !steps
        .values()
        .any(|step| is_lost(step) && (step.new.is_none() || step.step == UndoStep::NotKept))
    {
        return;
    }
    let moved: HashSet<_> = steps.values().filter_map(|step| step.moved_to.clone()).collect();
    for (_, step) in
        steps.iter_mut().filter(|(name, step)| step.step.acts() && !moved.contains(*name))
    {
        let new = step.new.as_ref().filter(|new| new.stamp.kind == Kind::File);
        if new.is_some_and(|new| step.step == UndoStep::Remove || !new.is_restorable()) {
            step.step = UndoStep::MayBeOnlyCopy;
        }
    }
}
