//! Unattended repair. A repair goes by its id, or by the start of that.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Digest;
use crate::repair::{Fault, RepairSettings};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfigureRepair {
    /// `None` switches repair off.
    pub settings: Option<RepairSettings>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListLanes {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SetWebhookToken {
    pub sha256: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListRepairs {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ShowRepair {
    pub id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QueueRepair {
    pub fault: Fault,
    /// Then an error that is known already is not noted again.
    pub is_webhook: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunRepair {
    pub id: String,
    /// Lets an amber error through.
    #[serde(default)]
    pub approve: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StopRepair {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ApplyRepair {
    pub id: String,
    /// From the seal that was shown.
    pub proposal_sha256: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DiscardRepair {
    pub id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExportRepair {
    pub id: String,
    pub proposal_sha256: Digest,
    /// Of the forge that is to get the files.
    pub origin: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NotePullRequest {
    pub id: String,
    pub address: String,
}
