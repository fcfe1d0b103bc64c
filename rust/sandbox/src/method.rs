//! The ways of confining a program.

use heartwood_protocol::SandboxTier;
use serde::{Deserialize, Serialize};

/// One way to enforce a policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    /// User, mount, process, IPC and network namespaces. Sockets are supervised as well, because
    /// a namespace does not hide one that lies in the project.
    Namespaces,
    /// The same on the host's network, for sites that deny only network namespaces.
    NamespacesOnHostNetwork,
    /// No namespace: files, sockets, signals and `exec` are all supervised.
    Supervised,
    /// All the namespaces and no supervisor, for kernels before 5.9.
    NamespacesAlone,
    /// Caps and clean-up only.
    Unconfined,
}

impl Method {
    /// The ones that confine, best first.
    pub(crate) const CONFINING: [Self; 4] =
        [Self::Namespaces, Self::NamespacesOnHostNetwork, Self::Supervised, Self::NamespacesAlone];

    pub fn tier(self) -> SandboxTier {
        match self {
            Self::Namespaces | Self::NamespacesOnHostNetwork | Self::NamespacesAlone => {
                SandboxTier::Namespaces
            }
            Self::Supervised => SandboxTier::Supervised,
            Self::Unconfined => SandboxTier::None,
        }
    }

    /// The methods to try, for a tier that was asked for or for the best there is.
    pub fn candidates(wanted: Option<SandboxTier>) -> impl Iterator<Item = Self> {
        Self::CONFINING
            .into_iter()
            .filter(move |method| wanted.is_none_or(|tier| tier == method.tier()))
    }

    pub(crate) fn has_namespaces(self) -> bool {
        self.tier() == SandboxTier::Namespaces
    }

    pub fn has_own_network(self) -> bool {
        matches!(self, Self::Namespaces | Self::NamespacesAlone)
    }

    pub fn has_supervisor(self) -> bool {
        !matches!(self, Self::NamespacesAlone | Self::Unconfined)
    }
}
