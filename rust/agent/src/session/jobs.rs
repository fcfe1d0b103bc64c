//! A session takes up the results of its jobs. One commit both records a result and strikes the job
//! from the view, so it is taken exactly once.

use heartwood_exec::ServiceState;
use heartwood_protocol::jobs::JobState;
use heartwood_protocol::notice::Notice;
use heartwood_protocol::{ActionState, Code, Event, NextStep, Result, StartedJob, Status};

use crate::ledger::Ledger;

/// `can_go_on` says that the session still has the key and the environment for a turn.
pub(crate) fn take_up(shared: &ServiceState, ledger: &mut Ledger, can_go_on: bool) -> Result<()> {
    for StartedJob { name, action, .. } in ledger.view().jobs.clone() {
        let state = ledger.view().actions.get(action.0 - 1).map(|action| action.state);
        if state == Some(ActionState::Running) {
            continue;
        }
        let redactor = shared.keys.redactor();
        let Some((end, output)) = shared.jobs.result(&name, &redactor)? else { continue };
        shared.settle_job(&name)?;
        let continues = ledger.view().status == Status::Idle
            && end.state != JobState::Cancelled
            && ledger.conversation().awaits(&name);
        let detail = redactor.text(&end.detail);
        let paused = (continues && !can_go_on).then(|| Event::Paused {
            cause: Some(Code::JobEnded.says(
                format!("{name} {detail}, and the agent has not been told yet"),
                NextStep::resume(" to go on"),
            )),
        });
        let traced = end.trace.map(|trace| ledger.traced(action, trace, &redactor));
        let ended = Event::JobEnded {
            job: name.clone(),
            state: end.state,
            detail,
            output,
            sandbox: end.sandbox,
            continues,
            needs_no_review: end.needs_no_review,
        };
        ledger.commit(traced.into_iter().chain([ended]).chain(paused).collect())?;
        let _ = shared.notices.send(Notice::JobEnded { id: name, state: end.state });
    }
    Ok(())
}
