//! The record. Where a session is optional, its absence means the project's own chain, unless it says otherwise.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::SessionId;
use crate::evidence::{Claims, Loss, Sealed};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListRecords {
    pub session: Option<SessionId>,
    pub before: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Records {
    /// Oldest first.
    pub records: Vec<Value>,
    pub earlier: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportAudit {
    #[schema(value_type = Option<String>)]
    pub session: Option<SessionId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct VerifyAudit {
    /// Without it, every session.
    #[schema(value_type = Option<String>)]
    pub session: Option<SessionId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditReport {
    /// Without it, every session.
    #[schema(value_type = Option<String>)]
    pub session: Option<SessionId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListSigners {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CreateLocalSigner {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChooseSigner {
    /// `None` is the registry's default.
    pub profile: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MakeCheckpoint {
    /// Without it, the project's own record is signed.
    pub session: Option<SessionId>,
    /// A new folder, outside every project, on the gateway's host.
    pub output: String,
    #[serde(flatten)]
    pub claims: Claims,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordCheckpoint(pub Sealed);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListLosses {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Losses {
    pub losses: Vec<Loss>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AcceptLosses(pub Losses);
