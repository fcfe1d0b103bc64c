//! Models that Heartwood fetches and runs itself.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::local::{DownloadRequest, Placement, Task};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetLocalStatus {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BeginTask(pub Task);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunTask(pub Task);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelTask {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StartRuntime {
    #[serde(default)]
    pub placement: Placement,
    /// The plan's `allocation.command`. Slurm is asked for exactly that, or for nothing.
    pub agreed: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AwaitRuntime(pub StartRuntime);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StopRuntime {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListManagedModels {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PlanDownload(pub DownloadRequest);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PlanStart(pub Placement);
