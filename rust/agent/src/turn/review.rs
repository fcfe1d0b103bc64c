//! From a model's reply to a set that waits for a person, or that policy has allowed.

use heartwood_models::{Reply, ToolCall};
use heartwood_protocol::database::QueryPlan;
use heartwood_protocol::{ActionId, ApprovalPolicy, Event, Outcome, Result, Risk, SetId};
use heartwood_undo::Exposure;

use crate::ledger::{Approved, Ledger};
use crate::tools::database::Heard;
use crate::tools::risk::{self, Situation};
use crate::tools::{self, Proposal};
use crate::turn::TurnSetup;

/// Commits the reply in one transaction, so that a crash cannot leave a call without its review.
/// `heard` is what databases said of its calls, if any is for one. Returns the actions that may run now.
pub(crate) fn take_reply(
    reply: Reply,
    heard: Vec<Option<Heard>>,
    setup: &TurnSetup,
    ledger: &mut Ledger,
) -> Result<Vec<Approved>> {
    let Reply { text, calls, receipt, carried, .. } = reply;
    let redactor = setup.runner.redactor();
    let mut events = vec![Event::ModelReplied { text: redactor.text(&text), receipt, carried }];
    // Guidance that came while the model was writing has not been answered, or heeded.
    let has_guidance = ledger.conversation().has_guidance();
    if calls.is_empty() {
        events.extend((!has_guidance).then_some(Event::TurnEnded));
        return ledger.commit(events).map(|()| Vec::new());
    }
    // In the model's own order, in which the calls have to go back to it. `None` is an action's place.
    let (mut order, mut for_review, mut plan) =
        (Vec::new(), Vec::new(), ledger.view().plan.clone());
    let mut heard = heard.into_iter();
    for call in calls {
        let (aside, checked) = match heard.next().flatten() {
            Some(Heard::LookedUp(event)) => (Some(event), None),
            Some(Heard::Checked(checked)) => (None, Some(checked)),
            None => (tools::aside::event(&call, &redactor), None),
        };
        if call.name == tools::plan::NAME {
            order.push(Some(tools::plan::answer(call, &mut plan)));
        } else if call.name == tools::plant::NAME && setup.runner.copy.is_none() {
            order.push(Some(tools::plant::answer(call, &setup.runner.shared.project, &redactor)));
        } else {
            for_review.extend(aside.is_none().then_some((call, checked)));
            order.push(aside);
        }
    }
    let (mut proposals, is_automatic) =
        match propose(for_review, setup, ActionId(ledger.view().actions.len() + 1)) {
            Ok((proposals, is_automatic)) => (proposals.into_iter(), is_automatic),
            Err(error) => {
                return ledger.commit(vec![Event::TurnFailed { error }]).map(|()| Vec::new());
            }
        };

    let mut actions = Vec::new();
    for aside in order {
        if let Some(event) = aside {
            events.push(event);
        } else if let Some(Proposal { action, call_id, as_text, basis, fault }) = proposals.next() {
            let id = action.id;
            actions.extend(fault.is_none().then(|| action.clone()));
            events.push(Event::ActionProposed { action, call_id, as_text, basis });
            events.extend(fault.map(|fault| Event::ActionFinished {
                invented: false,
                action: id,
                outcome: Outcome::NotRun,
                output: format!("Error: {fault}. Nothing was run."),
            }));
        }
    }
    if actions.is_empty() {
        return ledger.commit(events).map(|()| Vec::new());
    }
    let set = SetId::random();
    events.push(Event::ReviewRequested {
        set: set.clone(),
        actions: actions.iter().map(|action| action.id).collect(),
        confirmation: setup.confirmation.clone(),
        sandbox: ledger.view().sandbox,
    });
    let is_low =
        is_automatic && !has_guidance && actions.iter().all(|action| action.risk == Risk::Low);
    match setup.runner.copy {
        Some(_) => ledger.allow_by_policy(events, &set, &actions, ApprovalPolicy::RepairCopy),
        None if is_low => {
            ledger.allow_by_policy(events, &set, &actions, ApprovalPolicy::AutoApproveLowRisk)
        }
        None => ledger.commit(events).map(|()| Vec::new()),
    }
}

/// The calls with their ratings, and whether low-risk ones may go ahead without a person.
fn propose(
    calls: Vec<(ToolCall, Option<Result<QueryPlan, String>>)>,
    setup: &TurnSetup,
    first: ActionId,
) -> Result<(Vec<Proposal>, bool)> {
    let runner = &setup.runner;
    let confinement = runner.confinement()?;
    let exposure =
        match calls.iter().any(|(call, _)| tools::read(call).is_ok_and(|call| call.may_write())) {
            // Nothing in a copy is worth keeping.
            _ if runner.copy.is_some() => Exposure::Files(Default::default()),
            true => runner.shared.track(&confinement, |tracker, scope| tracker.exposure(scope))?,
            false => Exposure::Everything,
        };
    let is_alone = calls.len() == 1;
    let propose = |situation: &Situation| {
        tools::propose(&runner.shared.project, situation, calls, first, &runner.redactor())
    };
    Ok((
        risk::in_situation(runner, &confinement, &exposure, is_alone, propose),
        runner.automates(&confinement),
    ))
}
