//! Decides what undoing a set may do. When in doubt, a file stays as it is.

use std::collections::{BTreeMap, HashMap, HashSet};

use heartwood_protocol::{Code, NextStep, Result, SessionId, UndoItem, UndoPlan, UndoStep};

use crate::scan::{self, Kind, Name, Version, same};
use crate::tracker::failure;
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
    pub step: UndoStep,
    /// Where a file that has no copy was moved to, and can be moved back from.
    pub moved_to: Option<Name>,
}

impl Tracker {
    /// The plan for the session's last set that changed anything.
    pub fn plan_undo(&mut self, session: &SessionId, scope: &Scope) -> Result<Undo> {
        if !self.running.is_empty() {
            return Err(Code::SessionBusy
                .says("an action is running in this project", "wait for it")
                .or(NextStep::Pause { now: true }));
        }
        let nothing = |why: &str| {
            Code::NothingToUndo.says(why, "run `heartwood changes` to see what is tracked")
        };
        if !self.compare(scope)? {
            return Err(nothing("the project is too large to be tracked"));
        }
        let set = self.store.last_set(session).map_err(failure(&self.file))?;
        let set = set.ok_or_else(|| nothing("this session has no changes to undo"))?;

        let mut steps = BTreeMap::<Name, Step>::new();
        for recorded in self.store.changes(session, Some(&set)).map_err(failure(&self.file))? {
            let first = Step {
                old: recorded.old.clone(),
                new: recorded.old.clone(),
                step: UndoStep::Restore,
                moved_to: None,
            };
            let step = steps.entry(recorded.name).or_insert(first);
            if recorded.is_uncertain {
                step.step = UndoStep::Uncertain;
            } else if !same(step.new.as_ref(), recorded.old.as_ref()) {
                // Someone changed it between two actions of the set, during a pause.
                step.step = UndoStep::Edited;
            }
            step.new = recorded.new;
        }
        steps.retain(|name, step| {
            !same(self.index.get(name), step.old.as_ref())
                && !same(step.old.as_ref(), step.new.as_ref())
        });
        let vanished: HashSet<_> = steps
            .values()
            .filter(|step| step.new.is_none())
            .map(|step| identity(step.old.as_ref()))
            .collect();
        for (name, step) in steps.iter_mut().filter(|(_, step)| step.step == UndoStep::Restore) {
            // Moving a file back loses nothing, so it may have been moved on and back in the meantime.
            let now = self.index.get(name);
            let is_moved = step.old.is_none()
                && now.is_some_and(|now| !now.is_restorable())
                && vanished.contains(&identity(now));
            step.step = match &step.old {
                _ if !same(now, step.new.as_ref()) && !is_moved => UndoStep::Edited,
                None => UndoStep::Remove,
                Some(old) if old.is_restorable() => UndoStep::Restore,
                Some(_) => UndoStep::NotKept,
            };
        }
        find_moves(&mut steps);
        spare_what_may_be_left(&mut steps);
        self.spare_folders_in_use(&mut steps);

        let item = |(name, step): (&Name, &Step)| {
            let kind = step
                .old
                .iter()
                .chain(&step.new)
                .next()
                .map_or(Kind::File, |version| version.stamp.kind);
            UndoItem { path: scan::shown(name, kind), step: step.step }
        };
        Ok(Undo { plan: UndoPlan { set, files: steps.iter().map(item).collect() }, steps })
    }

    /// A folder goes only if everything in it does. And nothing is put back in a folder that is
    /// no longer there, or whose place a link has taken.
    fn spare_folders_in_use(&self, steps: &mut BTreeMap<Name, Step>) {
        let is_folder = |version: Option<&Version>| {
            version.is_some_and(|version| version.stamp.kind == Kind::Folder)
        };
        let names: Vec<_> = steps.keys().cloned().collect();
        for name in names.iter().rev() {
            let (step, inside) = (&steps[name], [name, &b"/"[..]].concat());
            let mut held = self
                .index
                .range(inside.clone()..)
                .take_while(|(held, _)| held.starts_with(&inside));
            let goes =
                step.step.acts() && is_folder(step.new.as_ref()) && !is_folder(step.old.as_ref());
            if goes && held.any(|(held, _)| !steps.get(held).is_some_and(|step| step.step.acts())) {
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
                Some(step) if step.step.acts() => step.old.as_ref(),
                _ => self.index.get(above),
            };
            if !is_folder(will_be)
                && steps.get(name).is_some_and(|step| step.step == UndoStep::Restore)
            {
                mark_edited(steps, name);
            }
        }
    }
}

fn mark_edited(steps: &mut BTreeMap<Name, Step>, name: &Name) {
    let Some(step) = steps.get_mut(name) else { return };
    step.step = UndoStep::Edited;
    // A file that cannot be moved back has to stay where it is.
    if let Some(moved) = step.moved_to.take().and_then(|to| steps.get_mut(&to)) {
        moved.step = UndoStep::MayBeOnlyCopy;
    }
}

/// A renamed file keeps these, so a large one needs no copy to come back.
fn identity(version: Option<&Version>) -> Option<(u64, u64, i64)> {
    version.map(|version| (version.stamp.inode, version.stamp.size, version.stamp.modified))
}

fn find_moves(steps: &mut BTreeMap<Name, Step>) {
    let made = steps.iter().filter(|(_, step)| step.step == UndoStep::Remove);
    let mut made: HashMap<_, _> =
        made.map(|(name, step)| (identity(step.new.as_ref()), name.clone())).collect();
    for step in
        steps.values_mut().filter(|step| step.step == UndoStep::NotKept && step.new.is_none())
    {
        step.moved_to =
            made.remove(&identity(step.old.as_ref().filter(|old| old.stamp.kind == Kind::File)));
        if step.moved_to.is_some() {
            step.step = UndoStep::Restore;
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
