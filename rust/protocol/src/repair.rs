//! Unattended repair: an error, the lane that it falls in, and the proposal that may come of it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Diagnostic, Digest, RepairId, SandboxTier, SessionId};

/// A repair's turns are recorded in the session of this name followed by its id.
const SESSION_PREFIX: &str = "heartwood.";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RepairSettings {
    /// A command that exits with 0 if the tests pass.
    pub tests: String,
    /// The folder of tests, relative to the project.
    pub test_path: String,
    /// Types of error.
    pub green: Vec<String>,
    /// Types, and folders (with a final `/`) in which a green error is amber.
    pub amber: Vec<String>,
}

/// An error, as it was read. All of it is untrusted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Fault {
    /// Of every error in the text, in order.
    pub types: Vec<String>,
    pub frames: Vec<Frame>,
    /// The end of the text. It plays no part in the choice of a lane.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Frame {
    pub path: String,
    #[serde(default)]
    pub line: Option<u32>,
}

/// Ordered from the most trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Lane {
    Green,
    Amber,
    Red,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RepairOutcome {
    /// A webhook brought it, and nothing has been done about it.
    Queued,
    Running,
    NeedsApproval,
    /// Its lane is red, or the agent's work broke a rule of the gate.
    Refused,
    Failed,
    Proposed,
    Applied,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Repair {
    pub id: RepairId,
    pub created_at: String,
    pub outcome: RepairOutcome,
    pub lane: Lane,
    pub lane_reason: String,
    pub fault: Fault,
    /// Why it was refused, or failed.
    pub error: Option<Diagnostic>,
    /// The runs of the tests, in order.
    pub evidence: Vec<TestRun>,
    pub proposal: Option<RepairProposal>,
    /// The address of its draft pull request.
    pub pull_request: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Gate {
    Untouched,
    Reproduced,
    Fixed,
    OldTests,
    Canary,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TestRun {
    pub gate: Gate,
    /// Whether the tests did what this gate asks of them.
    pub held: bool,
    pub output: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RepairProposal {
    pub files: Vec<ProposedFile>,
    /// The model's last words. Nothing has checked them.
    pub summary: Option<String>,
    pub seal: Seal,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProposedFile {
    pub path: String,
    /// Null for a new file.
    pub before: Option<Digest>,
    pub after: Digest,
    /// Unified diff hunks.
    pub diff: String,
}

/// Who made a proposal, where, and from what. The same is on the project's record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Seal {
    pub endpoint: String,
    pub model: String,
    /// The models that the responses named.
    pub answered_by: Vec<String>,
    pub sandbox: SandboxTier,
    /// Of the names and digests of the files that the tests read and the proposal replaces.
    pub base_sha256: Digest,
    /// Of the names and new digests of its files.
    pub proposal_sha256: Digest,
}

/// The policy, as it falls on the project's files.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Lanes {
    /// Null while repair is off.
    pub settings: Option<RepairSettings>,
    /// The files and folders that are red, whatever the error.
    pub red: Vec<RedPath>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RedPath {
    pub path: String,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RepairList {
    /// Null while repair is off.
    pub settings: Option<RepairSettings>,
    /// The latest first.
    pub repairs: Vec<Repair>,
}

impl RepairId {
    pub fn session(&self) -> SessionId {
        format!("{SESSION_PREFIX}{self}").try_into().unwrap_or_default()
    }
}

impl SessionId {
    /// Nobody can give it commands: its actions were allowed for a copy of the project.
    pub fn is_of_repair(&self) -> bool {
        self.as_str().strip_prefix(SESSION_PREFIX).is_some_and(|rest| rest.starts_with("repair-"))
    }
}

impl Lane {
    pub fn name(self) -> &'static str {
        match self {
            Self::Green => "green",
            Self::Amber => "amber",
            Self::Red => "red",
        }
    }
}

impl std::fmt::Display for Frame {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.path)?;
        self.line.map_or(Ok(()), |line| write!(f, ", line {line}"))
    }
}

impl Gate {
    /// What has to be so.
    pub fn claim(self) -> &'static str {
        match self {
            Self::Untouched => "The tests pass before any change",
            Self::Reproduced => "With the new test and no fix, they fail",
            Self::Fixed => "With the fix they all pass, and no more are skipped",
            Self::OldTests => "The tests as they were also pass with the fix",
            Self::Canary => "A failure planted in the new test is noticed",
        }
    }
}
