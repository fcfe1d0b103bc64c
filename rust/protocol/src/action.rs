//! An action: one tool call, as it is shown for review and as it ends.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{ActionId, Digest};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Action {
    pub id: ActionId,
    /// The name that the model used, which may be no tool of ours.
    pub tool: String,
    /// Exactly what will run: arguments that the tool ignores have been dropped.
    pub arguments: Value,
    pub risk: Risk,
    pub risk_reason: String,
    pub preview: Preview,
}

/// The tools that exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Terminal,
    FileEditor,
    Notebook,
    Job,
    Browser,
    DataRun,
    Query,
    Install,
}

impl Tool {
    /// Those that every project has.
    pub const BASIC: [Self; 4] = [Self::Terminal, Self::FileEditor, Self::Notebook, Self::Job];

    pub fn name(self) -> &'static str {
        match self {
            Self::Terminal => "terminal",
            Self::FileEditor => "file_editor",
            Self::Notebook => "notebook",
            Self::Job => "job",
            Self::Browser => "browser",
            Self::DataRun => "data_run",
            Self::Query => "query",
            Self::Install => "install",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::BASIC
            .into_iter()
            .chain([Self::Browser, Self::DataRun, Self::Query, Self::Install])
            .find(|tool| tool.name() == name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Risk {
    Low,
    Medium,
    High,
}

/// What a reviewer reads. It is never sent to the model, which has not been allowed the file yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    pub title: String,
    pub command: Option<String>,
    /// Unified diff hunks, without file headers.
    pub diff: Option<String>,
    pub warning: Option<String>,
    /// What a run on the real data is said to write.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<crate::checks::DeclaredOutput>,
    /// The code that a run on the real data names. It runs only while that is as it is shown here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scripts: Vec<ReviewedScript>,
    /// When those were read, in microseconds. It runs no other code that has changed since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_at: Option<i64>,
    /// What a query reads, and what it costs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<Box<crate::database::QueryPlan>>,
    /// The files and folders that it may destroy for good. The sandbox keeps it from any others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub at_stake: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ReviewedScript {
    pub path: String,
    pub sha256: Digest,
    pub text: String,
    /// It goes on after `text`.
    pub is_cut: bool,
    /// It may hold data, which is kept out of the conversation's record, so `text` is empty.
    pub is_held: bool,
    /// Unified diff hunks, from when it last ran on the real data. Null if it never has.
    pub changes: Option<String>,
}

/// The file that a proposal was made against.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Basis {
    /// Relative to the project, with links followed.
    pub path: String,
    /// `None` if there was no such file, or if the action only reads it.
    pub digest: Option<Digest>,
    /// For a notebook, the cells that the action is to find, after the set's earlier edits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cells: Option<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Succeeded,
    Failed,
    /// It never started: the call was malformed, or its approval lapsed.
    NotRun,
    /// It started, and the service ended before the result was recorded.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ActionState {
    AwaitingReview,
    Approved,
    Rejected,
    Running,
    Succeeded,
    Failed,
    OutcomeUnknown,
}

impl From<Outcome> for ActionState {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Succeeded => Self::Succeeded,
            Outcome::Failed | Outcome::NotRun => Self::Failed,
            Outcome::Unknown => Self::OutcomeUnknown,
        }
    }
}
