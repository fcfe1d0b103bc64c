//! Long jobs. One goes by its name, or by as much of the name's start as tells it from the others.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::jobs::Job;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListJobs {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Jobs {
    pub jobs: Vec<Job>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadJobLog {
    /// Without it, the latest.
    pub job: Option<String>,
    /// The `next` of the part before. Without it, the end of the log.
    pub from: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelJob {
    pub job: String,
}
