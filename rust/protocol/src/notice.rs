//! What a notification can say. There is no field that text from a person, a model or a file could fill.

use serde::{Deserialize, Serialize};

use crate::jobs::JobState;
use crate::repair::RepairOutcome;
use crate::{JobName, RepairId, SetId};

/// Each id is one that Heartwood drew at random.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", content = "data")]
pub enum Notice {
    #[serde(rename = "review.waiting")]
    ReviewWaiting { id: SetId },
    #[serde(rename = "job.ended")]
    JobEnded { id: JobName, state: JobState },
    #[serde(rename = "repair.ended")]
    RepairEnded { id: RepairId, state: RepairOutcome },
    #[serde(rename = "test")]
    Test {},
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notifications {
    /// Of the URL, whose path may be a secret. Null while they are off.
    pub origin: Option<String>,
    /// What tells this project's notifications from another's.
    pub project: String,
    /// Only in the reply that sets the URL.
    pub secret: Option<String>,
}
