//! Held files, datasets, runs on the real data, and their outputs.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::checks::{Correction, Rule};
use crate::data::{NewDataset, Output, Proposer, Released, RunReview};
use crate::visibility::HeldKind;
use crate::{Digest, SessionId};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListData {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct InspectData(pub NewDataset);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReviseData {
    pub draft: String,
    /// Each is `all`, `COLUMN` or `FILE:COLUMN`.
    pub keep_levels: Vec<String>,
    /// What to leave out of those: `COLUMN` or `FILE:COLUMN`, which `=LEVEL` may follow.
    #[serde(default)]
    pub omit: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AddData {
    pub draft: String,
    /// Each is `all`, `COLUMN` or `FILE:COLUMN`. Without them, the stand-in is the one last shown.
    pub keep_levels: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveData {
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OpenData {
    /// `.` is the project.
    pub paths: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CloseData {
    /// `.` is the project.
    pub paths: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeepHeld {
    pub folder: String,
    pub kind: HeldKind,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ApproveRoute {
    /// As `GET /api/data` showed it.
    pub route: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RevokeRoute {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SealProject {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunOnData {
    /// A program and its arguments.
    pub command: Vec<String>,
    #[serde(default)]
    pub skills: Vec<String>,
    /// In seconds.
    pub timeout: Option<u32>,
    /// Run it in the background. The reply then comes once it has been submitted.
    #[serde(default)]
    pub job: bool,
    /// `sbatch` flags that ask for resources. They make it a job.
    pub slurm: Option<String>,
    /// Without a rehearsal it can keep no dataset. By default, true.
    pub rehearse: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckQuery {
    /// A dataset that is a database.
    pub source: String,
    pub sql: String,
    /// Of the dataset that the result becomes.
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunQuery {
    /// A dataset that is a database.
    pub source: String,
    pub sql: String,
    /// Of the dataset that the result becomes.
    pub name: String,
    /// Reply once it has been sent, and leave it running.
    #[serde(default)]
    pub job: bool,
    /// As its check gave it. By default, what the estimate is then.
    pub most_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StopRun {}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReviewRun {
    /// By default, the latest.
    pub run: Option<String>,
    /// In place of `run`, one that a session's view lists as `quarantined`.
    pub proposed: Option<Proposer>,
    /// `all-of-us`, `cms`, `opensafely`, `acro` or a number. By default, the project's.
    #[schema(value_type = Option<String>)]
    pub rule: Option<Rule>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReadOutput(pub OutputChoice);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReleaseOutput(pub OutputChoice);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OutputChoice {
    pub run: String,
    /// Of an output, or of its suppressed copy under the rule.
    pub sha256: Digest,
    /// `all-of-us`, `cms`, `opensafely`, `acro` or a number. By default, the project's.
    #[schema(value_type = Option<String>)]
    pub rule: Option<Rule>,
    /// Why it may be released despite its findings.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReleaseOutputs {
    pub run: String,
    /// Each of an output, or of its suppressed copy under the rule.
    pub sha256: Vec<Digest>,
    /// By default, the project's.
    #[schema(value_type = Option<String>)]
    pub rule: Option<Rule>,
    /// Why they may be released despite their findings.
    pub reason: Option<String>,
    /// For the agent, if it proposed the run.
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclineRun {
    /// By default, the latest.
    pub run: Option<String>,
    /// With one, the agent goes on.
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Releases {
    pub released: Vec<Released>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CorrectRole {
    pub run: String,
    /// Of an output.
    pub sha256: Digest,
    /// By default, the project's.
    #[schema(value_type = Option<String>)]
    pub rule: Option<Rule>,
    /// Without it, all corrections of the output are taken back.
    pub correction: Option<Correction>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ChooseRule {
    /// `all-of-us`, `cms`, `opensafely`, `acro` or a number.
    #[schema(value_type = String)]
    pub rule: Rule,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct OutputContent {
    pub base64: String,
    /// The output is longer than this.
    pub truncated: bool,
    /// What the rehearsal made under its name, if that was small.
    pub rehearsed_base64: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DiscardRun {
    pub run: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSent {
    /// Without it, every session's requests are listed, and `number` counts in the default one.
    #[schema(value_type = Option<String>)]
    pub session: Option<SessionId>,
    /// The request whose body is wanted.
    pub number: Option<usize>,
    /// Lists only the requests that hold this, in any letter case.
    pub search: Option<String>,
}

impl RunReview {
    /// One of its outputs, or the suppressed copy of one.
    pub fn choose(&self, output: &Output) -> OutputChoice {
        OutputChoice {
            run: self.run.id.clone(),
            sha256: output.sha256.clone(),
            rule: Some(self.rule),
            reason: None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CheckOpening {
    pub paths: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RestoreReleases {
    /// A file or a folder of the project. Without it, all that are missing.
    pub path: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RestoreDataset {
    pub name: String,
}
