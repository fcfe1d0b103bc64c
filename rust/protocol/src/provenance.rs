//! Where a file came from, and whether it can be made again.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::data::DataAccess;
use crate::{ActionId, Actor, Decider, Digest, SandboxTier, SessionId};

/// What an action read and wrote. This is part of the session store's format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    pub read: Vec<Fingerprint>,
    pub written: Vec<Fingerprint>,
    /// The folders that it made.
    pub folders: Vec<String>,
    /// It may have read or written more.
    pub is_partial: bool,
    pub data: DataAccess,
    /// `None` if no code ran, or if it is the same as in the session's last trace that has one.
    pub environment: Option<Environment>,
}

/// Enough to know a file's content again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// Relative to the project, or absolute for an input outside it.
    pub path: String,
    pub bytes: u64,
    /// In microseconds. `None` if the action changed or removed the file that it read.
    pub modified: Option<i64>,
    /// `None` for a large file, and for one that was gone before it could be known.
    pub sha256: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Environment {
    pub heartwood: String,
    pub host: String,
    pub sandbox: SandboxTier,
    /// The Python and R that ran. With no supervisor to say, the first of each on the action's `PATH`.
    pub interpreters: Vec<String>,
    /// What is installed for them, such as `numpy 2.1.3 (Python)`.
    pub packages: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Provenance {
    /// As the last step left it.
    pub file: Used,
    /// The name that the last step gave it, if it has been moved since.
    pub moved_from: Option<String>,
    /// In the order in which they ran. The last wrote the file, and the others what it needed.
    pub steps: Vec<Step>,
    /// Who let it out of the quarantine, if it is the output of a run on the real data.
    pub released_by: Option<Actor>,
    /// What the checks had said of it then, and the reason that was given.
    pub release: Option<crate::checks::Grounds>,
    /// The other files that have stood at the path of a release, from the latest.
    pub other_versions: Vec<crate::data::ReleaseVersion>,
    /// Why `reproduce` cannot try this file. Null if it can.
    pub not_reproducible: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Step {
    /// Null, as are `action` and `request`, for a repair or a run that the researcher started.
    pub session_id: Option<SessionId>,
    pub action: Option<ActionId>,
    /// What the researcher had asked for.
    pub request: Option<String>,
    pub at: String,
    pub title: String,
    pub command: Option<String>,
    pub approver: Decider,
    pub proven: bool,
    pub code: Vec<Used>,
    pub inputs: Vec<Used>,
    /// It may have read more than these.
    pub incomplete: bool,
    /// It failed or was cancelled.
    pub failed: bool,
    /// It was a job, or ran beside other work, whose files may be put down to it.
    pub concurrent: bool,
    /// What it wrote was undone afterwards.
    pub undone: bool,
    pub controlled_data: DataAccess,
    /// Null for an edit, which runs no code.
    pub environment: Option<Environment>,
}

/// A file as a step found it or left it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Used {
    pub path: String,
    /// Null for a large file, which is known by its size and time. A notebook's is of its cells.
    pub sha256: Option<Digest>,
    pub changed_since: bool,
    /// The step itself changed or removed it, so what it held is not known.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaced: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reproduction {
    pub path: String,
    pub matches: bool,
    /// Null if the bytes match.
    pub cause: Option<Mismatch>,
    /// One or two sentences for the researcher.
    pub explanation: String,
    /// Of the file as it is now, and of the one that the steps made again.
    pub sha256: Option<Digest>,
    pub reproduced_sha256: Option<Digest>,
    /// The code, inputs and packages that are no longer as they were.
    pub changed: Vec<String>,
    /// What a step printed, if one failed.
    pub output: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mismatch {
    /// The steps give the recorded bytes, and the file has been changed since.
    FileChanged,
    /// Code or data that the steps read.
    InputChanged,
    StepFailed,
    /// Two runs on the same inputs differ from each other.
    NotRepeatable,
    EnvironmentChanged,
    Unexplained,
}
