//! A session's `undo`: plan it, record it, and only then carry it out.

use heartwood_exec::ServiceState;
use heartwood_protocol::{
    Actor, Change, Code, Event, NextStep, Result, SessionId, SetId, Status, UndoPlan,
};

use crate::ledger::{Ledger, NAMED_FILES};

pub(crate) fn changes(
    shared: &ServiceState,
    session: &SessionId,
    path: Option<&str>,
) -> Result<Vec<Change>> {
    if shared.with_tracker(|tracker| Ok(tracker.is_behind()))? {
        shared.track_alone(|tracker, scope| tracker.catch_up(scope))?;
    }
    shared.with_tracker(|tracker| tracker.changes(session, path))
}

pub(crate) fn plan(shared: &ServiceState, ledger: &Ledger) -> Result<UndoPlan> {
    refuse_while_running(shared, ledger)?;
    shared
        .track_alone(|tracker, scope| Ok(tracker.plan_undo(&ledger.view().session_id, scope)?.plan))
}

pub(crate) fn carry_out(
    shared: &ServiceState,
    ledger: &mut Ledger,
    receipt: Event,
    set: SetId,
    skip_edited: bool,
    pass_over: bool,
    actor: Actor,
) -> Result<()> {
    refuse_while_running(shared, ledger)?;
    // The tracker is held throughout, so no other session's action starts in between.
    shared.track_alone(|tracker, scope| {
        let undo = tracker.plan_undo(&ledger.view().session_id, scope)?;
        if undo.plan.set != set {
            return Err(Code::WrongState.says(
                format!("`{set}` is not the last set that changed files"),
                "run `heartwood undo` again",
            ));
        }
        undo.plan.require_leave(skip_edited, pass_over)?;
        let undone = || undo.plan.files.iter().filter(|item| item.step.acts());
        let paths = undone().take(NAMED_FILES).map(|item| item.path.clone()).collect();
        let count = undone().count();
        ledger.commit(vec![receipt, Event::Undone { set, count, paths, actor }])?;
        tracker.undo(&undo)
    })
}

/// For a repeat of the command, since a crash may have come between its record and its last file.
pub(crate) fn finish(shared: &ServiceState, ledger: &Ledger, set: &SetId) -> Result<()> {
    refuse_while_running(shared, ledger)?;
    shared.track_alone(|tracker, scope| match tracker.plan_undo(&ledger.view().session_id, scope) {
        Ok(undo) if undo.plan.set == *set => tracker.undo(&undo),
        Err(error) if error.code != Code::NothingToUndo => Err(error),
        _ => Ok(()),
    })
}

fn refuse_while_running(shared: &ServiceState, ledger: &Ledger) -> Result<()> {
    match ledger.view().status {
        Status::Running => {
            Err(Code::SessionBusy.says("the agent is working", NextStep::Pause { now: false }))
        }
        // It could take a script or a folder from under one.
        _ => shared.jobs.refuse_beside("undo"),
    }
}
