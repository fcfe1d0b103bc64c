//! What must happen before a session goes on, if the project's data has changed since it last did.

use heartwood_exec::ServiceState;
use heartwood_project::{Register, shown_paths};
use heartwood_protocol::{ActionState, Event, Outcome, ProjectEvent, Result};

use crate::ledger::Ledger;

const WITHDRAWN: &str = "Not run: files were hidden from you after this was proposed.";

/// Seals the project for an approved model. For any other, it ends the session's past if
/// something has been hidden since, and then says whether there was any.
pub(crate) fn seal_or_withhold(shared: &ServiceState, ledger: &mut Ledger) -> Result<Option<bool>> {
    let project = &shared.project;
    let Some(model) = project.settings()?.model else { return Ok(None) };
    if project.grant(model.service()).is_ok() {
        shared.seal_for(&model)?;
    }
    let mut register = project.register()?;
    if !register.lapsed.is_empty() {
        let closed = ProjectEvent::DataClosed {
            paths: shown_paths(&register.lapsed),
            withdraws: true,
            actor: None,
        };
        shared.project_log.record(closed, |project| {
            shared.forget_changes()?;
            project.hide(false, |_| {})
        })?;
        register = project.register()?;
    }
    // A route that a sealed project refuses is sent nothing, so the past can stay for another.
    let is_shown_stand_ins =
        register.sealed_at.is_none() && !project.is_approved(&register, Some(&model))?;
    if !(is_shown_stand_ins && ledger.conversation().is_outdated(register.access(false), &register))
    {
        return Ok(None);
    }
    let had_past = !ledger.conversation().messages().is_empty();
    ledger.commit(withholding(ledger, &register, had_past)).map(|()| Some(had_past))
}

/// What ends the session's past.
fn withholding(ledger: &Ledger, register: &Register, had_history: bool) -> Vec<Event> {
    let open = ledger.view().actions.iter().filter(|action| {
        matches!(action.state, ActionState::AwaitingReview | ActionState::Approved)
    });
    let lapsed = open.map(|action| Event::ActionFinished {
        invented: false,
        action: action.id,
        outcome: Outcome::NotRun,
        output: WITHDRAWN.to_owned(),
    });
    lapsed
        .chain([Event::HistoryWithheld { generation: register.generation(), had_history }])
        .collect()
}
