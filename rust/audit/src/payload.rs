//! What each event contributes to the audit chain.
//!
//! A payload names its fields one by one, so a field added to an event stays out of exports until
//! it is added here. Nothing that a person or a model typed is among them: no prompt, reason,
//! command, path, output, tool-call id or command id.

use heartwood_protocol::{
    Denial, DenialReason, Event, ModelCall, Permission, ProjectEvent, Receipt, TermsChange, Tool,
};
use serde_json::{Value, json};

/// An event that can go on a chain.
pub trait Audited {
    /// The record's type, and its payload as an object.
    fn audit(&self) -> (&'static str, Value);
}

impl Audited for Event {
    fn audit(&self) -> (&'static str, Value) {
        match self {
            Self::CommandReceived { kind, actor, .. } => {
                ("command.received", json!({ "command_kind": kind, "actor": actor }))
            }
            Self::UserMessage { text } => {
                ("user_message.recorded", json!({ "content_chars": text.chars().count() }))
            }
            Self::ModelRequested(call) => decision(call, "allow"),
            Self::ModelDenied(call) => decision(call, "deny"),
            Self::ModelRetrying { error, attempt, wait_ms, .. } => (
                "model_call.retried",
                json!({ "code": error.code, "attempt": attempt, "wait_ms": wait_ms }),
            ),
            Self::ModelReplied { text, receipt, .. } => {
                let mut payload = answer(receipt);
                payload["content_chars"] = json!(text.chars().count());
                ("agent_message.emitted", payload)
            }
            Self::ReasoningDropped => ("history.reasoning_dropped", json!({})),
            Self::Planned { plan, .. } => {
                ("plan.recorded", json!({ "items": plan.as_ref().map(Vec::len) }))
            }
            Self::ActionProposed { action, .. } => (
                "tool_call.proposed",
                json!({
                    "action": action.id,
                    "tool_name": Tool::named(&action.tool).map(Tool::name),
                    "risk": action.risk,
                }),
            ),
            Self::ReviewRequested { set, actions, sandbox, .. } => (
                "confirmation.requested",
                json!({ "set": set, "actions": actions, "sandbox": sandbox }),
            ),
            Self::ReviewDecided { set, actions, verdict, actor, proven, .. } => (
                "confirmation.resolved",
                json!({
                    "set": set,
                    "actions": actions,
                    "decision": verdict,
                    "actor": actor,
                    "proven": proven,
                }),
            ),
            Self::ActionStarted { action, sandbox } => {
                ("tool.execution.started", json!({ "action": action, "sandbox": sandbox }))
            }
            Self::ActionFinished { action, outcome, .. } => {
                ("tool.execution.recorded", json!({ "action": action, "outcome": outcome }))
            }
            Self::FilesChanged { action, count, changes } => {
                let runs_later = changes.iter().any(|change| change.runs_later);
                (
                    "files.changed",
                    json!({ "action": action, "count": count, "runs_later": runs_later }),
                )
            }
            Self::EgressDenied { action, denials } => {
                ("egress.denied", json!({ "action": action, "reasons": reasons(denials) }))
            }
            Self::Undone { set, count, actor, .. } => {
                ("files.undone", json!({ "set": set, "count": count, "actor": actor }))
            }
            Self::HistoryShortened { .. } => ("history.shortened", json!({})),
            Self::Paused { cause } => {
                ("session.paused", json!({ "code": cause.as_ref().map(|cause| cause.code) }))
            }
            Self::Resumed => ("session.resumed", json!({})),
            Self::TurnEnded => ("agent.lifecycle.updated", json!({ "status": "idle" })),
            Self::TurnFailed { error } => ("error.recorded", json!({ "code": error.code })),
            Self::Renamed { .. } => ("session.renamed", json!({})),
        }
    }
}

impl Audited for ProjectEvent {
    fn audit(&self) -> (&'static str, Value) {
        match self {
            Self::Confirmed { actor, .. } => ("project.confirmed", json!({ "actor": actor })),
            Self::ModelChosen { source, origin, model, actor } => (
                "project.model_chosen",
                json!({
                    "source": source,
                    "origin": origin,
                    "model": model_name(model),
                    "actor": actor,
                }),
            ),
            Self::ModelRequested(call) => decision(call, "allow"),
            Self::ModelValidated { receipt, actor } => {
                let mut payload = answer(receipt);
                payload["actor"] = json!(actor);
                ("project.model_validated", payload)
            }
            Self::KeyRemembered { origin, actor } => {
                ("project.key_remembered", json!({ "origin": origin, "actor": actor }))
            }
            Self::KeyForgotten { actor } => ("project.key_forgotten", json!({ "actor": actor })),
            Self::TakenOver { from_host, to_host, actor } => (
                "project.taken_over",
                json!({ "from_host": from_host, "to_host": to_host, "actor": actor }),
            ),
            Self::SandboxMeasured { report } => (
                "sandbox.measured",
                json!({ "tier": report.tier, "properties": report.properties, "has_cgroup": report.has_cgroup }),
            ),
            Self::TermsChanged { change, actor } => {
                let (change, to) = match change {
                    TermsChange::Allow(permission) => ("allow", permission_name(permission)),
                    TermsChange::Revoke(permission) => ("revoke", permission_name(permission)),
                    TermsChange::Review(mode) => ("review", mode.name().to_owned()),
                };
                ("project.terms_changed", json!({ "change": change, "to": to, "actor": actor }))
            }
            Self::EgressDenied { denials, actor } => {
                ("egress.denied", json!({ "reasons": reasons(denials), "actor": actor }))
            }
            Self::ModelAdded { model, digest, downloaded, actor } => {
                let (source, revision) = downloaded.clone().unzip();
                (
                    "project.model_added",
                    json!({ "model": model, "digest": digest, "source": source, "revision": revision, "actor": actor }),
                )
            }
            Self::ModelRemoved { model, actor } => {
                ("project.model_removed", json!({ "model": model, "actor": actor }))
            }
            Self::AllocationRequested { allocation, actor } => (
                "runtime.allocation_requested",
                json!({ "partition": allocation.partition, "gpus": allocation.gpus, "minutes": allocation.minutes, "actor": actor }),
            ),
            Self::RuntimeStarted { runtime, model, digest, context_tokens } => (
                "runtime.started",
                json!({ "runtime": runtime, "model": model, "digest": digest, "context_tokens": context_tokens }),
            ),
            Self::RuntimeEnded { code } => ("runtime.ended", json!({ "code": code })),
            Self::SessionDeleted { session, head, actor } => (
                "project.session_deleted",
                json!({ "session": session, "terminal_event_hash": head, "actor": actor }),
            ),
        }
    }
}

fn decision(call: &ModelCall, decision: &str) -> (&'static str, Value) {
    let payload = json!({
        "decision": decision,
        "rule": call.rule,
        "source": call.source,
        "origin": call.origin,
        "api": call.api,
        "model": model_name(&call.model),
        "purpose": call.purpose,
        "request_bytes": call.request_bytes,
    });
    ("model_call.decision.recorded", payload)
}

fn answer(receipt: &Receipt) -> Value {
    json!({
        "usage": receipt.usage,
        "answered_by": receipt.answered_by.as_deref().map(model_name),
        "response_bytes": receipt.response_bytes,
    })
}

/// The host is left out: an action chose it, and can spell data into a name.
fn reasons(denials: &[Denial]) -> Vec<DenialReason> {
    denials.iter().map(|denial| denial.reason).collect()
}

/// Where data may go belongs on the record. Where it lies does not.
fn permission_name(permission: &Permission) -> String {
    match permission {
        Permission::Input(_) => "input".to_owned(),
        Permission::Host(host) => format!("host {host}"),
        Permission::Gpu => "gpu".to_owned(),
    }
}

/// Local servers name a model by the path of its file; the folders stay out of the record.
fn model_name(id: &str) -> &str {
    id.rsplit('/').find(|part| !part.is_empty()).unwrap_or_default()
}
