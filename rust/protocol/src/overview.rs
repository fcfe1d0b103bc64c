//! How a project stands, for an interface that cannot read its state.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::data::DataAccess;
use crate::{KeySource, ModelChoice, Offer, Permission, Platform, ReviewMode, SandboxReport};

/// What can be known of a folder without a service.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Survey {
    /// The folder's real path.
    pub root: String,
    pub standing: FolderStanding,
    /// The model that its settings name, confirmed or not.
    pub model: Option<ModelChoice>,
    pub platform: Platform,
    /// What the policy lets a model be chosen from.
    pub routes: Vec<Offer>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FolderStanding {
    New,
    /// It holds the Python Heartwood's state, which the set-up keeps aside.
    Python,
    /// It has settings that this user has not confirmed.
    Unconfirmed,
    Confirmed,
}

/// What protects the work, as the running service finds it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    pub sandbox: SandboxReport,
    pub credential_boundary: CredentialBoundary,
    pub credential_source: Option<KeySource>,
    /// Of new sessions.
    pub engine: crate::engine::Engine,
    pub review: ReviewMode,
    /// Without a proven sandbox every action is reviewed, whatever was chosen.
    pub review_in_force: ReviewMode,
    pub permissions: Vec<Permission>,
    /// What the connected model's next action would find. It stays `real` once any model's could.
    pub controlled_data: DataAccess,
    pub sees: crate::visibility::Sees,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CredentialBoundary {
    #[default]
    CredentialFree,
    ApplicationScrubbed,
    SandboxIsolated,
    /// The deployment says that it holds the credential, under another identity.
    PlatformIsolated,
}
