//! A session's history as people read it. Programs may rely on this shape, unlike stored events.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::jobs::JobState;
use crate::skills::SkillIdentity;
use crate::{
    Action, ActionId, Actor, Change, Decider, Denial, Diagnostic, JobName, Outcome, PlanItem,
    SandboxTier, SetId, Specialist, Usage, Verdict,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Entry {
    /// The number of the audit record that binds this entry.
    pub sequence: u64,
    pub at: String,
    #[serde(flatten)]
    pub kind: EntryKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum EntryKind {
    Message {
        text: String,
    },
    Reply {
        text: String,
    },
    Proposal {
        set: Pending,
    },
    Decision {
        set: SetId,
        verdict: Verdict,
        reason: Option<String>,
        actor: Decider,
        proven: bool,
    },
    Started {
        action: ActionId,
        title: String,
        command: Option<String>,
    },
    Result {
        action: ActionId,
        outcome: Outcome,
        output: String,
        /// It was a run on the real data, and `output` is only the notice of that.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        quarantined: bool,
        /// It was a query, which has only been sent. Its end comes as a job's.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        sent: bool,
        /// It read a stand-in, so its numbers are not findings.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        invented: bool,
    },
    Changes {
        action: ActionId,
        count: usize,
        changes: Vec<Change>,
    },
    Denials {
        action: ActionId,
        denials: Vec<Denial>,
    },
    JobEnded {
        job: JobName,
        state: JobState,
        detail: String,
        output: String,
        /// It ran on the real data, so what it printed is not here.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        quarantined: bool,
    },
    /// With no `paths`, the researcher declined to release anything.
    Release {
        action: ActionId,
        paths: Vec<String>,
        note: Option<String>,
        actor: Actor,
    },
    Undo {
        set: SetId,
        count: usize,
        actor: Actor,
    },
    Plan {
        items: Vec<PlanItem>,
    },
    /// The agent made these values common in a stand-in.
    Planted {
        file: String,
        column: String,
        values: Vec<String>,
    },
    /// The agent looked at a database's tables and columns, or in a reference table.
    LookedUp {
        table: Option<String>,
        text: Option<String>,
    },
    SkillLoaded {
        skill: SkillIdentity,
    },
    SkillRefused {
        error: Diagnostic,
    },
    SkillWithdrawn {
        skill: SkillIdentity,
        error: Diagnostic,
    },
    Question {
        specialist: Specialist,
        text: String,
        by_agent: bool,
    },
    Opinion {
        specialist: Specialist,
        text: String,
        usage: Option<Usage>,
    },
    Unanswered {
        why: String,
    },
    Retry {
        error: Diagnostic,
        attempt: u32,
        attempts: u32,
        wait_ms: u64,
    },
    Shortened,
    Withheld,
    Paused {
        cause: Option<Diagnostic>,
    },
    Resumed,
    Failure {
        error: Diagnostic,
    },
}

/// The set of actions that waits for one decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pending {
    pub id: SetId,
    pub actions: Vec<Action>,
    pub sandbox: SandboxTier,
}
