//! What each event contributes to the audit chain.
//!
//! No prompt, reason, command, path, output, tool-call id or command id is among the fields.

use heartwood_protocol::skills::SkillIdentity;
use heartwood_protocol::{
    Denial, DenialReason, Event, Grounds, ModelCall, Permission, ProjectEvent, Receipt,
    TermsChange, Tool,
};

use crate::exportable::{Name, Payload, payload};

/// An event that can go on a chain.
pub trait Audited {
    /// The record's type, and its payload.
    fn audit(&self) -> (&'static str, Payload);
}

impl Audited for Event {
    fn audit(&self) -> (&'static str, Payload) {
        match self {
            Self::CommandReceived { kind, actor, .. } => {
                ("command.received", payload! { command_kind: kind, actor: actor })
            }
            Self::UserMessage { text } => {
                ("user_message.recorded", payload! { content_chars: text.chars().count() })
            }
            Self::ModelRequested(call) => decision(call, "allow"),
            Self::ModelDenied(call) => decision(call, "deny"),
            Self::ModelRetrying { error, attempt, wait_ms, .. } => (
                "model_call.retried",
                payload! { code: error.code, attempt: attempt, wait_ms: wait_ms },
            ),
            Self::ModelReplied { text, receipt, .. } => (
                "agent_message.emitted",
                answer(receipt).with("content_chars", &text.chars().count()),
            ),
            Self::Briefed { parts, basis } => {
                ("history.briefed", payload! { parts: parts.len(), anew: basis.is_some() })
            }
            Self::ReasoningDropped => ("history.reasoning_dropped", payload! {}),
            Self::Planned { plan, .. } => {
                ("plan.recorded", payload! { items: plan.as_ref().map(Vec::len) })
            }
            Self::Planted { is_done, .. } => ("stand_in.planted", payload! { done: is_done }),
            Self::LookedUp { output, .. } => {
                ("database.looked_up", payload! { content_chars: output.chars().count() })
            }
            // The name is the model's own text, until it has led to a Skill.
            Self::SkillAsked { .. } => ("skill_call.proposed", payload! {}),
            Self::SkillLoaded { skill, .. } => ("skill.loaded", identity(skill)),
            Self::SkillRefused { error } => ("skill.refused", payload! { code: error.code }),
            Self::SkillWithdrawn { skill, error } => {
                ("skill.withdrawn", identity(skill).with("code", &error.code))
            }
            Self::SpecialistAsked { specialist, question, call } => (
                "specialist.asked",
                payload! { specialist: specialist, by_agent: call.is_some(), content_chars: question.chars().count() },
            ),
            Self::SpecialistAnswered { specialist, text, receipt } => (
                "specialist.answered",
                answer(receipt)
                    .with("specialist", specialist)
                    .with("content_chars", &text.chars().count()),
            ),
            Self::ConsultationDropped { .. } => ("specialist.dropped", payload! {}),
            Self::ActionProposed { action, .. } => (
                "tool_call.proposed",
                payload! {
                    action: action.id,
                    tool_name: Tool::named(&action.tool).map(Tool::name),
                    risk: action.risk,
                },
            ),
            Self::ReviewRequested { set, actions, sandbox, .. } => (
                "confirmation.requested",
                payload! { set: set, actions: actions, sandbox: sandbox },
            ),
            Self::ReviewDecided { set, actions, verdict, actor, proven, .. } => (
                "confirmation.resolved",
                payload! {
                    set: set,
                    actions: actions,
                    decision: verdict,
                    actor: actor,
                    proven: proven,
                },
            ),
            Self::ActionStarted { action, sandbox } => {
                ("tool.execution.started", payload! { action: action, sandbox: sandbox })
            }
            Self::ActionFinished { action, outcome, .. } => {
                ("tool.execution.recorded", payload! { action: action, outcome: outcome })
            }
            Self::PicturesDrawn { action, pictures } => {
                ("pictures.drawn", payload! { action: action, count: pictures.len() })
            }
            Self::FilesChanged { action, count, changes } => {
                let runs_later = changes.iter().any(|change| change.runs_later);
                ("files.changed", payload! { action: action, count: count, runs_later: runs_later })
            }
            Self::Traced { action, trace } => (
                "files.traced",
                payload! { action: action, read: trace.read.len(), written: trace.written.len() },
            ),
            Self::JobNamed { action, job, place, .. } => {
                ("job.named", payload! { action: action, job: job, place: place })
            }
            Self::JobEnded { job, state, sandbox, .. } => {
                ("job.ended", payload! { job: job, state: state, sandbox: sandbox })
            }
            Self::OutputsDecided { action, files, actor, .. } => {
                ("outputs.decided", payload! { action: action, count: files.len(), actor: actor })
            }
            Self::EgressDenied { action, denials } => {
                ("egress.denied", payload! { action: action, reasons: reasons(denials) })
            }
            Self::Undone { set, count, actor, .. } => {
                ("files.undone", payload! { set: set, count: count, actor: actor })
            }
            Self::HistoryShortened { .. } => ("history.shortened", payload! {}),
            Self::HistoryWithheld { had_history, .. } => {
                ("history.withheld", payload! { had_history: had_history })
            }
            Self::Paused { cause } => {
                ("session.paused", payload! { code: cause.as_ref().map(|cause| cause.code) })
            }
            Self::Resumed => ("session.resumed", payload! {}),
            Self::TurnEnded => ("agent.lifecycle.updated", payload! { status: "idle" }),
            Self::TurnFailed { error } => ("error.recorded", payload! { code: error.code }),
            Self::EngineStarted { engine, version } => {
                ("engine.started", payload! { engine: engine.name(), version: Name(version) })
            }
            Self::Renamed { .. } => ("session.renamed", payload! {}),
        }
    }
}

impl Audited for ProjectEvent {
    fn audit(&self) -> (&'static str, Payload) {
        match self {
            Self::Confirmed { actor, .. } => ("project.confirmed", payload! { actor: actor }),
            Self::ModelChosen { source, origin, model, actor } => (
                "project.model_chosen",
                payload! {
                    source: source,
                    origin: Name(origin),
                    model: model_name(model),
                    actor: actor,
                },
            ),
            Self::ModelRequested(call) => decision(call, "allow"),
            Self::ModelValidated { receipt, actor } => {
                ("project.model_validated", answer(receipt).with("actor", actor))
            }
            Self::KeyRemembered { origin, actor } => {
                ("project.key_remembered", payload! { origin: Name(origin), actor: actor })
            }
            Self::SignedIn { actor } => ("project.signed_in", payload! { actor: actor }),
            Self::KeyForgotten { actor } => ("project.key_forgotten", payload! { actor: actor }),
            Self::TakenOver { from_host, to_host, actor } => (
                "project.taken_over",
                payload! { from_host: Name(from_host), to_host: Name(to_host), actor: actor },
            ),
            Self::SandboxMeasured { report } => (
                "sandbox.measured",
                payload! { tier: report.tier, properties: report.properties, has_cgroup: report.has_cgroup },
            ),
            Self::TermsChanged { change, actor } => {
                let (change, to) = match change {
                    TermsChange::Allow(permission) => ("allow", permission_name(permission)),
                    TermsChange::Revoke(permission) => ("revoke", permission_name(permission)),
                    TermsChange::Review(mode) => ("review", mode.name().to_owned()),
                    TermsChange::Engine(engine) => ("engine", engine.name().to_owned()),
                };
                ("project.terms_changed", payload! { change: change, to: Name(&to), actor: actor })
            }
            Self::PackageHostsOpened { hosts, packages } => {
                let hosts = Vec::from_iter(hosts.iter().map(|host| Name(host)));
                ("packages.requested", payload! { hosts: hosts, packages: packages.len() })
            }
            Self::EgressDenied { denials, actor } => {
                ("egress.denied", payload! { reasons: reasons(denials), actor: actor })
            }
            Self::ModelAdded { model, digest, downloaded, actor } => {
                let (source, revision) = downloaded
                    .as_ref()
                    .map(|(source, revision)| (Name(source), Name(revision)))
                    .unzip();
                (
                    "project.model_added",
                    payload! { model: Name(model), digest: digest, source: source, revision: revision, actor: actor },
                )
            }
            Self::ModelRemoved { model, actor } => {
                ("project.model_removed", payload! { model: Name(model), actor: actor })
            }
            Self::AllocationRequested { allocation, actor } => (
                "runtime.allocation_requested",
                payload! { partition: Name(&allocation.partition), gpus: allocation.gpus, minutes: allocation.minutes, actor: actor },
            ),
            Self::RuntimeStarted { runtime, model, digest, context_tokens } => (
                "runtime.started",
                payload! { runtime: runtime, model: Name(model), digest: digest, context_tokens: context_tokens },
            ),
            Self::RuntimeEnded { code } => ("runtime.ended", payload! { code: code }),
            Self::SkillInstalled { skill, for_controlled_data, actor } => (
                "skill.installed",
                identity(skill)
                    .with("controlled_data_approved", for_controlled_data)
                    .with("actor", actor),
            ),
            Self::SkillDeclined { tree_sha256, actor } => {
                ("skill.declined", payload! { digest: tree_sha256, actor: actor })
            }
            Self::SkillRefused { code, actor } => {
                ("skill.refused", payload! { code: code, actor: actor })
            }
            Self::SkillRemoved { skill, actor } => {
                ("skill.removed", identity(skill).with("actor", actor))
            }
            Self::SkillSourceRefreshed { source, code, actor } => (
                "skill.source_refreshed",
                payload! { source: Name(source), code: code, actor: actor },
            ),
            Self::DataAdded { name, has_own_stand_in, kept_columns, actor } => (
                "data.added",
                payload! { name: Name(name), own_stand_in: has_own_stand_in, columns_with_real_levels: kept_columns, actor: actor },
            ),
            Self::DictionaryReleased { name, dictionary, columns, references, rule, actor } => (
                "data.dictionary_released",
                payload! { name: Name(name), dictionary_sha256: dictionary, columns: columns, reference_files: references.len(), rule: rule, actor: actor },
            ),
            Self::DataRemoved { name, actor } => {
                ("data.removed", payload! { name: Name(name), actor: actor })
            }
            Self::DataOpened { paths, actor } => (
                "data.opened",
                payload! { paths: paths.len(), whole_project: paths.iter().any(|path| path == "."), actor: actor },
            ),
            Self::DataClosed { paths, withdraws, actor } => (
                "data.closed",
                payload! { paths: paths.len(), history_withdrawn: withdraws, actor: actor },
            ),
            Self::DataKept { files, actor } => {
                ("data.kept", payload! { files: files, actor: actor })
            }
            Self::RouteApproved { origin, model, is_approved, is_listed, actor } => (
                if *is_approved { "data.route_approved" } else { "data.route_revoked" },
                payload! { origin: Name(origin), model: model_name(model), listed_in_policy: is_listed, actor: actor },
            ),
            Self::Sealed { origin, model } => {
                ("data.sealed", payload! { origin: Name(origin), model: model_name(model) })
            }
            // Nothing of how it ended: the code could say anything with that.
            Self::DataRunStarted { run, actor, source, .. } => (
                if source.is_some() { "query.started" } else { "data.run_started" },
                payload! { run_sha256: run, by_agent: actor.is_none(), actor: actor },
            ),
            Self::DatabaseListed { name, dialect, actor } => (
                "database.listed",
                payload! { name: Name(name), engine: dialect.title(), actor: actor },
            ),
            Self::QueryChecked { source, is_lookup, .. } => {
                ("query.checked", payload! { source: Name(source), lookup: is_lookup })
            }
            // Bytes tell of the data.
            Self::QuerySent { job, .. } => ("query.sent", payload! { job: Name(job) }),
            Self::QueryBilled { job, .. } => ("query.billed", payload! { job: Name(job) }),
            Self::DataRunTraced { run, .. } => ("data.run_traced", payload! { run_sha256: run }),
            Self::JobCancelled { job, actor } => {
                ("job.cancelled", payload! { job: job, actor: actor })
            }
            Self::ReproductionStarted { steps, actor, .. } => {
                ("reproduction.started", payload! { steps: steps, actor: actor })
            }
            Self::Reproduced { cause, .. } => {
                ("reproduction.ended", payload! { matches: cause.is_none(), cause: cause })
            }
            Self::RepairConfigured { settings, actor } => {
                ("repair.configured", payload! { is_on: settings.is_some(), actor: actor })
            }
            Self::WebhookTokenDrawn { actor } => ("repair.token_drawn", payload! { actor: actor }),
            Self::RepairQueued { repair, lane, is_webhook, actor } => (
                "repair.queued",
                payload! { repair: repair, lane: lane, by_webhook: is_webhook, actor: actor },
            ),
            Self::RepairStarted { repair, lane, actor } => {
                ("repair.started", payload! { repair: repair, lane: lane, actor: actor })
            }
            Self::RepairTested { repair, gate, held } => {
                ("repair.tested", payload! { repair: repair, gate: gate, held: held })
            }
            Self::RepairEnded { repair, outcome, code, seal } => (
                "repair.ended",
                payload! { repair: repair, outcome: outcome, code: code, seal: seal },
            ),
            Self::RepairApplied { repair, proposal_sha256, actor } => (
                "repair.applied",
                payload! { repair: repair, proposal_sha256: proposal_sha256, actor: actor },
            ),
            Self::RepairTraced { repair, .. } => ("repair.traced", payload! { repair: repair }),
            Self::RepairPublished { repair, proposal_sha256, origin, actor } => (
                "repair.published",
                payload! { repair: repair, proposal_sha256: proposal_sha256, origin: Name(origin), actor: actor },
            ),
            Self::RepairDiscarded { repair, actor } => {
                ("repair.discarded", payload! { repair: repair, actor: actor })
            }
            Self::NotificationsChanged { origin, actor } => (
                "notifications.changed",
                payload! { origin: origin.as_deref().map(Name), actor: actor },
            ),
            Self::NotificationSent { origin } => {
                ("notification.sent", payload! { origin: Name(origin) })
            }
            Self::OutputReleased { run, sha256, is_suppressed, rule, findings, grounds, actor } => {
                let mut payload = payload! { run_sha256: run, digest: sha256, suppressed: is_suppressed, rule: rule, findings: findings, actor: actor };
                // The reason is the researcher's own text, so it is not exported.
                if let Some(Grounds { verdict, reason, corrections, second_check, .. }) = grounds {
                    let second_check = second_check.as_ref().map(|it| {
                        payload! { checker: Name(&it.checker), key: it.key, review_sha256: it.review, signature: Name(&it.signature) }
                    });
                    payload =
                        payload.with("verdict", verdict).with("has_reason", &reason.is_some());
                    payload = payload
                        .with("corrections", corrections)
                        .with("second_check", &second_check);
                }
                ("data.released", payload)
            }
            Self::RuleChosen { rule, actor } => {
                ("data.rule_chosen", payload! { rule: rule, actor: actor })
            }
            Self::DataRunDiscarded { run, actor } => {
                ("data.run_discarded", payload! { run_sha256: run, actor: actor })
            }
            Self::SignerChosen { profile, actor } => (
                "audit.signer_chosen",
                payload! { profile: profile.as_deref().map(Name), actor: actor },
            ),
            Self::Checkpointed { chain, records, head, key, actor } => (
                "audit.checkpointed",
                payload! { chain: chain, records: records, terminal_event_hash: head, public_key_sha256: key, actor: actor },
            ),
            Self::LossAccepted { chain, noted, noted_head, found, actor } => (
                "audit.loss_accepted",
                payload! { chain: chain, noted_records: noted, noted_event_hash: noted_head, found_records: found, actor: actor },
            ),
            Self::SessionDeleted { session, head, actor } => (
                "project.session_deleted",
                payload! { session: session, terminal_event_hash: head, actor: actor },
            ),
        }
    }
}

fn decision(call: &ModelCall, decision: &'static str) -> (&'static str, Payload) {
    let payload = payload! {
        decision: decision,
        rule: call.rule,
        source: call.source,
        origin: Name(&call.origin),
        api: call.api,
        model: model_name(&call.model),
        purpose: call.purpose,
        request_bytes: call.request_bytes,
        controlled_data: call.data,
    };
    ("model_call.decision.recorded", payload)
}

fn answer(receipt: &Receipt) -> Payload {
    payload! {
        usage: receipt.usage,
        answered_by: receipt.answered_by.as_deref().map(model_name),
        response_bytes: receipt.response_bytes,
    }
}

fn identity(SkillIdentity { name, tree_sha256, origin, source }: &SkillIdentity) -> Payload {
    payload! { name: Name(name), digest: tree_sha256, origin: origin, source: source.as_deref().map(Name) }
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
pub(crate) fn model_name(id: &str) -> Name<'_> {
    Name(id.rsplit('/').find(|part| !part.is_empty()).unwrap_or_default())
}
