//! What is stored: everything that happened, in full, in order.
//!
//! These types are the session store's format. A field or variant may be added, with a default
//! where old rows lack it; none may be renamed or given another meaning.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::jobs::{JobPlace, JobState};
use crate::provenance::Trace;
use crate::skills::SkillIdentity;
use crate::{
    Action, ActionId, Actor, Basis, Change, CommandId, CommandKind, Decider, Denial, Diagnostic,
    Digest, JobName, ModelCall, Outcome, PlanItem, Receipt, SandboxTier, SetId, Specialist,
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
    /// With `basis`, which stands for the model and its tools, `parts` are a new system prompt.
    /// Without, they have changed since the model was last told.
    Briefed {
        parts: Vec<PromptPart>,
        basis: Option<Digest>,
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
    /// A call to the tool that puts the model's own values in a stand-in.
    Planted {
        call: Asked,
        arguments: Value,
        is_done: bool,
        output: String,
    },
    /// A call to the tool that describes a database, and reads its reference tables.
    LookedUp {
        call: Asked,
        arguments: Value,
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
        /// It read a stand-in, or a file that was made from one.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        invented: bool,
        output: String,
    },
    /// PNG or JPEG in base64, for the model.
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
        /// It runs on the real data, so the model hears nothing of its end.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_real: bool,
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
        /// It is a query that left nothing to release.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        needs_no_review: bool,
    },
    /// The researcher has released `files` of a run on the real data, or with none, has declined. With
    /// `continues`, the session was idle, and a turn begins.
    OutputsDecided {
        action: ActionId,
        files: Vec<ToldFile>,
        note: Option<String>,
        actor: Actor,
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

/// What the model is told of one thing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PromptPart {
    pub topic: String,
    /// Empty once there is nothing to tell.
    pub text: String,
}

impl PromptPart {
    pub fn new(topic: &str, text: &str) -> Self {
        Self { topic: topic.to_owned(), text: text.to_owned() }
    }
}

/// A release, as the model is told of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToldFile {
    pub path: String,
    pub is_suppressed: bool,
    /// `None` unless it is a small text.
    pub text: Option<String>,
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
