//! The settings for work that nobody watches: repair, its webhook, and notifications.
//!
//! They are kept with the user's confirmation, outside the project, so no action can write them and
//! none arrives with a folder.

use heartwood_protocol::repair::RepairSettings;
use heartwood_protocol::{Code, Digest, Platform, Result};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::{HostRule, Project};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unattended {
    pub repair: Option<RepairSettings>,
    /// Of the token in the webhook's URL.
    pub webhook_sha256: Option<Digest>,
    pub callback: Option<Callback>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Callback {
    pub url: String,
    /// It signs notifications, and opens nothing.
    pub secret: String,
}

/// The hosts that Heartwood itself may be told to send to. `None` is the platform's default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct OutboundRules {
    notifications: Option<Vec<HostRule>>,
    forges: Option<Vec<HostRule>>,
}

#[derive(Clone, Copy)]
pub enum Outbound {
    Notifications,
    Forge,
}

impl Project {
    pub fn unattended(&self) -> Result<Unattended> {
        Ok(self.trust()?.map(|trust| trust.unattended).unwrap_or_default())
    }

    pub fn update_unattended(&self, update: impl FnOnce(&mut Unattended)) -> Result<()> {
        self.update_trust(|trust| update(&mut trust.unattended))
    }

    /// The URL, if it is safe to send to and the policy allows its host now.
    pub fn admit_outbound(&self, purpose: Outbound, url: &str) -> Result<Url> {
        let is_safe = |url: &Url| {
            (url.scheme() == "https" || url.scheme() == "http" && is_loopback(url))
                && url.username().is_empty()
                && url.password().is_none()
        };
        // The message does not repeat it, since it may hold a secret.
        let url = Url::parse(url.trim()).ok().filter(is_safe).ok_or_else(|| {
            Code::BadInput.says(
                "that is not an https:// address without a user name or password",
                "give one; http:// is taken only for this computer",
            )
        })?;
        let deployment = self.deployment()?;
        let (hosts, what) = match purpose {
            Outbound::Notifications => (&deployment.outbound.notifications, "notifications"),
            Outbound::Forge => (&deployment.outbound.forges, "pull requests"),
        };
        let origin = url.origin().ascii_serialization();
        let is_allowed = match (hosts, origin.parse()) {
            (Some(hosts), Ok(host)) => hosts.iter().any(|rule| rule.covers(&host)),
            (Some(_), Err(_)) => false,
            (None, _) => deployment.platform() != Platform::Carina,
        };
        is_allowed.then_some(url).ok_or_else(|| {
            Code::Forbidden.says(
                format!("this deployment's policy does not allow {what} to {origin}"),
                "ask whoever administers Heartwood here",
            )
        })
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

impl std::fmt::Debug for Callback {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Callback").finish_non_exhaustive()
    }
}
