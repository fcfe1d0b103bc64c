//! What is stored: everything that happened, in full, in order.
//!
//! These types are the session store's format. A field or variant may be added, with a default
//! where old rows lack it; none may be renamed or given another meaning.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::data::Rule;
use crate::jobs::{JobPlace, JobState};
use crate::local::{Allocation, Runtime};
use crate::provenance::{Mismatch, Trace};
use crate::repair::{Gate, Lane, RepairOutcome, RepairSettings, Seal};
use crate::skills::SkillIdentity;
use crate::{
    Action, ActionId, Actor, Basis, Change, Code, CommandId, CommandKind, Decider, Denial,
    Diagnostic, Digest, JobName, ModelCall, ModelSource, Outcome, PlanItem, Receipt, RepairId,
    SandboxReport, SandboxTier, SessionId, SetId, Specialist, TermsChange,
};

/// An event with its place in the record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamped<E> {
    pub sequence: u64,
    /// UTC, in whole seconds. The order of events is `sequence`, whatever the clock did.
    pub occurred_at: String,
    pub event: E,
}

/// Something that happened in a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Event {
    CommandReceived {
        id: CommandId,
        kind: CommandKind,
        digest: Digest,
        actor: Actor,
    },
    UserMessage {
        text: String,
    },
    /// Committed before the request leaves, so that nothing is sent unrecorded.
    ModelRequested(ModelCall),
    /// The policy does not allow the route, so nothing was sent.
    ModelDenied(ModelCall),
    /// The request failed, and is sent again after the wait.
    ModelRetrying {
        error: Diagnostic,
        attempt: u32,
        attempts: u32,
        wait_ms: u64,
    },
    ModelReplied {
        text: String,
        #[serde(flatten)]
        receipt: Receipt,
        /// What the API wants back with this reply, such as its reasoning. Only the model reads it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        carried: Option<Value>,
    },
    /// The service refused the reasoning that was carried back, so none so far is sent again.
    ReasoningDropped,
    /// A call to the plan tool, which runs nothing. `plan` is set if it replaced the plan.
    Planned {
        call_id: String,
        as_text: bool,
        arguments: Value,
        plan: Option<Vec<PlanItem>>,
        output: String,
    },
    /// The next [`Self::SkillLoaded`] or [`Self::SkillRefused`] answers the oldest of these.
    SkillAsked {
        name: String,
        call: Asked,
    },
    /// `text` is what the model is given.
    SkillLoaded {
        skill: SkillIdentity,
        text: String,
    },
    SkillRefused {
        error: Diagnostic,
    },
    /// It was loaded, and may be used no longer.
    SkillWithdrawn {
        skill: SkillIdentity,
        error: Diagnostic,
    },
    /// Without `call`, the researcher asked. The next [`Self::SpecialistAnswered`] or
    /// [`Self::ConsultationDropped`] ends the oldest of these.
    SpecialistAsked {
        specialist: Specialist,
        question: String,
        call: Option<Asked>,
    },
    SpecialistAnswered {
        specialist: Specialist,
        text: String,
        #[serde(flatten)]
        receipt: Receipt,
    },
    ConsultationDropped {
        why: String,
    },
    ActionProposed {
        action: Action,
        /// The id by which the model expects the result.
        call_id: String,
        /// The model wrote the call into its text, and gets the result back the same way.
        as_text: bool,
        basis: Option<Basis>,
    },
    ReviewRequested {
        set: SetId,
        actions: Vec<ActionId>,
        /// The confirmation of the project under which the previews were made.
        confirmation: String,
        /// The sandbox that the risks were rated for.
        #[serde(default)]
        sandbox: SandboxTier,
    },
    ReviewDecided {
        set: SetId,
        actions: Vec<ActionId>,
        verdict: Verdict,
        reason: Option<String>,
        actor: Decider,
        /// False where no sandbox keeps an earlier action from having sent the decision.
        proven: bool,
    },
    ActionStarted {
        action: ActionId,
        sandbox: SandboxTier,
    },
    ActionFinished {
        action: ActionId,
        outcome: Outcome,
        output: String,
    },
    /// PNG in base64. They go to the model with its next request, and no later one.
    PicturesDrawn {
        action: ActionId,
        pictures: Vec<String>,
    },
    /// `changes` are the first of `count`.
    FilesChanged {
        action: ActionId,
        count: usize,
        changes: Vec<Change>,
    },
    /// What the action read and wrote. A job's comes with its end.
    Traced {
        action: ActionId,
        trace: Trace,
    },
    /// Committed with the action's start, and so before anything is submitted under this name.
    JobNamed {
        action: ActionId,
        job: JobName,
        place: JobPlace,
    },
    /// With `continues`, the session was idle, and a turn begins.
    JobEnded {
        job: JobName,
        state: JobState,
        detail: String,
        output: String,
        /// As the self-test found it where the job ran, if it did run.
        sandbox: Option<SandboxTier>,
        continues: bool,
    },
    EgressDenied {
        action: ActionId,
        denials: Vec<Denial>,
    },
    /// Committed before any file is touched. `paths` are the first of `count`.
    Undone {
        set: SetId,
        count: usize,
        paths: Vec<String>,
        actor: Actor,
    },
    /// Less of the past is sent from here on: about `to_bytes` of it, or half.
    HistoryShortened {
        to_bytes: Option<usize>,
    },
    /// Data has been declared that the past may hold, so none of the past is sent from here on.
    HistoryWithheld {
        generation: u32,
        had_history: bool,
    },
    /// `cause` is set when nobody asked for the pause.
    Paused {
        cause: Option<Diagnostic>,
    },
    Resumed,
    /// The first one makes it the session's engine.
    EngineStarted {
        engine: crate::engine::Engine,
        version: String,
    },
    TurnEnded,
    TurnFailed {
        error: Diagnostic,
    },
    Renamed {
        name: String,
    },
}

/// A call of the model's that is no action, and how it expects the answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asked {
    pub id: String,
    pub as_text: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Allowed,
    Rejected,
}

/// Something that happened to the project as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum ProjectEvent {
    Confirmed {
        confirmation: String,
        actor: Actor,
    },
    ModelChosen {
        source: ModelSource,
        origin: String,
        model: String,
        actor: Actor,
    },
    /// A request that belongs to no session.
    ModelRequested(ModelCall),
    ModelValidated {
        receipt: Receipt,
        actor: Actor,
    },
    KeyRemembered {
        origin: String,
        actor: Actor,
    },
    SignedIn {
        actor: Actor,
    },
    KeyForgotten {
        actor: Actor,
    },
    TakenOver {
        from_host: String,
        to_host: String,
        actor: Actor,
    },
    /// The self-test, at the start of a service.
    SandboxMeasured {
        report: SandboxReport,
    },
    TermsChanged {
        change: TermsChange,
        actor: Actor,
    },
    /// During `sandbox run`, which belongs to no session.
    EgressDenied {
        denials: Vec<Denial>,
        actor: Actor,
    },
    ModelAdded {
        model: String,
        digest: Digest,
        /// The repository and its commit, where Heartwood fetched it. `None` for an import.
        downloaded: Option<(String, String)>,
        actor: Actor,
    },
    ModelRemoved {
        model: String,
        actor: Actor,
    },
    /// Committed before Slurm is asked.
    AllocationRequested {
        allocation: Allocation,
        actor: Actor,
    },
    /// Committed before the runtime runs, once its files have been checked.
    RuntimeStarted {
        runtime: Runtime,
        model: String,
        digest: Digest,
        context_tokens: u32,
    },
    /// `code` is set if it failed.
    RuntimeEnded {
        code: Option<Code>,
    },
    /// Committed once the copy has been checked, and before it counts.
    SkillInstalled {
        skill: SkillIdentity,
        for_controlled_data: bool,
        actor: Actor,
    },
    SkillDeclined {
        tree_sha256: Digest,
        actor: Actor,
    },
    /// An install that was asked for, and failed a check.
    SkillRefused {
        code: Code,
        actor: Actor,
    },
    SkillRemoved {
        skill: SkillIdentity,
        actor: Actor,
    },
    /// `code` is set if it failed.
    SkillSourceRefreshed {
        source: String,
        code: Option<Code>,
        actor: Actor,
    },
    DataAdded {
        name: String,
        has_own_stand_in: bool,
        /// How many columns keep real levels in the stand-in.
        kept_columns: usize,
        actor: Actor,
    },
    DataRemoved {
        name: String,
        actor: Actor,
    },
    /// An approval for controlled data, or its end. `is_listed` if the policy lists the route.
    RouteApproved {
        origin: String,
        model: String,
        is_approved: bool,
        is_listed: bool,
        actor: Actor,
    },
    /// Committed before an approved route's actions can read the data.
    Sealed {
        origin: String,
        model: String,
    },
    /// `run` is the digest of its id, which no action may learn. Without `actor`, it was allowed in
    /// a session.
    DataRunStarted {
        run: Digest,
        command: String,
        actor: Option<Actor>,
        /// The action that it is.
        #[serde(default)]
        action: Option<(SessionId, ActionId)>,
    },
    /// What the run read.
    DataRunTraced {
        run: Digest,
        trace: Trace,
    },
    /// Committed before the output reaches the project.
    OutputReleased {
        run: Digest,
        sha256: Digest,
        is_suppressed: bool,
        rule: Rule,
        findings: usize,
        actor: Actor,
    },
    DataRunDiscarded {
        run: Digest,
        actor: Actor,
    },
    /// Committed before the job is stopped.
    JobCancelled {
        job: JobName,
        actor: Actor,
    },
    /// Committed before the `steps` behind a file run again, in a copy.
    ReproductionStarted {
        path: String,
        steps: usize,
        actor: Actor,
    },
    /// Without `cause`, the bytes matched.
    Reproduced {
        path: String,
        cause: Option<Mismatch>,
    },
    /// `None` switches repair off.
    RepairConfigured {
        settings: Option<RepairSettings>,
        actor: Actor,
    },
    WebhookTokenDrawn {
        actor: Actor,
    },
    RepairQueued {
        repair: RepairId,
        lane: Lane,
        is_webhook: bool,
        actor: Actor,
    },
    /// Committed before the tests first run. In the amber lane, `actor` approved it.
    RepairStarted {
        repair: RepairId,
        lane: Lane,
        actor: Actor,
    },
    RepairTested {
        repair: RepairId,
        gate: Gate,
        held: bool,
    },
    RepairEnded {
        repair: RepairId,
        outcome: RepairOutcome,
        code: Option<Code>,
        seal: Option<Seal>,
    },
    /// Committed before any file is written.
    RepairApplied {
        repair: RepairId,
        proposal_sha256: Digest,
        actor: Actor,
    },
    /// Committed before the forge is sent anything.
    RepairPublished {
        repair: RepairId,
        proposal_sha256: Digest,
        origin: String,
        actor: Actor,
    },
    RepairDiscarded {
        repair: RepairId,
        actor: Actor,
    },
    /// `None` switches them off.
    NotificationsChanged {
        origin: Option<String>,
        actor: Actor,
    },
    /// Committed before it leaves.
    NotificationSent {
        origin: String,
    },
    /// `None` is the registry's default.
    SignerChosen {
        profile: Option<String>,
        actor: Actor,
    },
    /// `key` is the signer's fingerprint.
    Checkpointed {
        chain: SessionId,
        records: u64,
        head: Option<Digest>,
        key: Digest,
        actor: Actor,
    },
    /// The chain goes on from its `found` records, though it once had `noted`.
    LossAccepted {
        chain: SessionId,
        noted: u64,
        noted_head: Option<Digest>,
        found: u64,
        actor: Actor,
    },
    /// `head` is the last hash of the deleted chain, or if that is damaged, the one that was noted.
    SessionDeleted {
        session: SessionId,
        head: Option<Digest>,
        actor: Actor,
    },
}
