//! How actions are confined, and what a researcher can relax.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Ordered from the weakest.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxTier {
    /// Actions have the researcher's own permissions.
    #[default]
    None,
    Supervised,
    Namespaces,
}

impl SandboxTier {
    pub const ALL: [Self; 3] = [Self::Namespaces, Self::Supervised, Self::None];

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Supervised => "supervised",
            Self::Namespaces => "namespaces",
        }
    }
}

/// The result of the self-test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SandboxReport {
    pub tier: SandboxTier,
    pub properties: Vec<Property>,
    /// A control group holds the caps, besides resource limits and counting.
    pub has_cgroup: bool,
    /// Why the ways that were tried first do not work here.
    pub obstacles: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Property {
    pub name: String,
    pub enforced: bool,
}

impl SandboxReport {
    pub fn is_proven(&self) -> bool {
        self.tier != SandboxTier::None && self.properties.iter().all(|property| property.enforced)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReviewMode {
    #[default]
    AskEveryTime,
    AutoApproveLowRisk,
}

impl ReviewMode {
    pub const ALL: [Self; 2] = [Self::AskEveryTime, Self::AutoApproveLowRisk];

    pub fn name(self) -> &'static str {
        match self {
            Self::AskEveryTime => "ask-every-time",
            Self::AutoApproveLowRisk => "auto-approve-low-risk",
        }
    }
}

/// One thing that a project's actions may have beyond the default.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", content = "name", rename_all = "kebab-case")]
pub enum Permission {
    /// A file or folder to read and never change.
    Input(String),
    Host(String),
    Gpu,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "change", content = "to", rename_all = "kebab-case")]
pub enum TermsChange {
    Allow(Permission),
    Revoke(Permission),
    Review(ReviewMode),
    /// For new sessions.
    Engine(crate::engine::Engine),
}

/// A connection that the proxy refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Denial {
    /// As it would be given to `sandbox allow --host`.
    pub host: String,
    pub reason: DenialReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DenialReason {
    NotAllowed,
    InternalAddress,
}

impl std::fmt::Display for Denial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let host = &self.host;
        match self.reason {
            DenialReason::NotAllowed => write!(
                f,
                "Heartwood blocked a connection to {host}, which is not an allowed host. \
                 The researcher can allow it with `heartwood sandbox allow --host {host}`."
            ),
            DenialReason::InternalAddress => write!(
                f,
                "Heartwood blocked a connection to {host}, which is on this computer or an internal \
                 network. Only an administrator can name such a host, as a mirror."
            ),
        }
    }
}
