//! Long jobs: commands that go on in the background, on this host or through Slurm.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ActionId, JobName, SessionId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub name: JobName,
    /// Null for a run on the real data that the researcher started.
    pub session_id: Option<SessionId>,
    /// The action that started it.
    pub action: Option<ActionId>,
    /// Its run in the quarantine, if it runs on the real data.
    pub run: Option<String>,
    pub command: String,
    pub place: JobPlace,
    /// Slurm's own number, once it is known.
    pub slurm_id: Option<String>,
    pub state: JobState,
    /// Why it waits, or how it ended, as a clause that follows its name.
    pub detail: String,
    pub submitted_at: String,
    pub ended_at: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum JobPlace {
    Local,
    Slurm,
    /// It is a query.
    Database,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum JobState {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
    OutcomeUnknown,
}

impl JobState {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

/// A part of what a job has printed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobLog {
    pub job: Job,
    pub text: String,
    /// Where `text` starts in the log, in bytes.
    pub from: u64,
    /// Give it as `from` for what follows.
    pub next: u64,
}
