//! A browser's origin, in its one spelling.

use std::fmt;

use url::{Host, Url};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin(Url);

impl Origin {
    /// A scheme, a host and a port, and nothing else: no `null`, login, path or wildcard.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, authority) = text.split_once("://")?;
        Self::of(&scheme.to_ascii_lowercase(), authority)
    }

    pub(crate) fn of(scheme: &str, authority: &str) -> Option<Self> {
        // The URL parser forgives a great deal, and an origin goes into a security policy.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte);
        if !matches!(scheme, "http" | "https") || !authority.bytes().all(is_plain) {
            return None;
        }
        Url::parse(&format!("{scheme}://{authority}")).ok().map(Self)
    }

    /// The origin of this page's WebSockets.
    pub fn websocket(&self) -> String {
        self.to_string().replacen("http", "ws", 1)
    }

    pub(crate) fn scheme(&self) -> &str {
        self.0.scheme()
    }

    pub(crate) fn has_authority(&self, authority: &str) -> bool {
        Self::of(self.scheme(), authority).as_ref() == Some(self)
    }

    pub(crate) fn has_port(&self, port: &str) -> bool {
        port.parse().ok() == self.0.port_or_known_default()
    }

    pub(crate) fn is_plain_loopback(&self) -> bool {
        self.scheme() == "http"
            && match self.0.host() {
                Some(Host::Ipv4(address)) => address.is_loopback(),
                Some(Host::Ipv6(address)) => address.is_loopback(),
                name => name == Some(Host::Domain("localhost")),
            }
    }

    /// Nobody can make such a host lead to us by changing a DNS record.
    pub(crate) fn is_address(&self) -> bool {
        self.0.domain().is_none_or(|name| name == "localhost")
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}
