//! A host that actions may reach: `example.org`, `*.example.org` or `example.org:8443`.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;
use url::{Host, Url};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct HostRule {
    /// In its one spelling: lower case, and with any number turned into the address that it means.
    pub host: Host,
    /// `None` is the web's two, 80 and 443.
    pub port: Option<u16>,
    /// It stands for the names below `host`, and not for `host` itself.
    is_wildcard: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a host is written as example.org, *.example.org or example.org:8443")]
pub struct BadHost;

impl HostRule {
    /// Whether everything that `other` stands for is within this rule.
    pub fn covers(&self, other: &Self) -> bool {
        let is_below = match (&self.host, &other.host) {
            (Host::Domain(above), Host::Domain(name)) => {
                name.strip_suffix(above).is_some_and(|rest| rest.ends_with('.'))
            }
            _ => false,
        };
        let is_same = self.host == other.host && self.is_wildcard == other.is_wildcard;
        self.port == other.port && (is_same || (self.is_wildcard && is_below))
    }
}

impl FromStr for HostRule {
    type Err = BadHost;

    /// A whole URL is taken too, since that is what people have at hand.
    fn from_str(text: &str) -> Result<Self, BadHost> {
        let text = text.trim();
        let text = text.split_once("://").map_or(text, |(_, rest)| rest);
        let (is_wildcard, text) =
            text.strip_prefix("*.").map_or((false, text), |rest| (true, rest));
        let url = Url::parse(&format!("https://{text}"))
            .ok()
            .filter(|url| url.username().is_empty())
            .ok_or(BadHost)?;
        let host = match url.host().ok_or(BadHost)?.to_owned() {
            Host::Domain(name) => {
                let name = name.trim_end_matches('.');
                let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
                // `*.org` would be most of the internet.
                let is_valid = is_plain
                    && (1..=253).contains(&name.len())
                    && (!is_wildcard || name.contains('.'));
                Host::Domain(is_valid.then(|| name.to_owned()).ok_or(BadHost)?)
            }
            _ if is_wildcard => return Err(BadHost),
            address => address,
        };
        Ok(Self { host, port: url.port().filter(|port| *port != 80), is_wildcard })
    }
}

impl TryFrom<String> for HostRule {
    type Error = BadHost;

    fn try_from(text: String) -> Result<Self, BadHost> {
        text.parse()
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        write!(f, "{}{}{port}", if self.is_wildcard { "*." } else { "" }, self.host)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_covers_its_own_names_and_ports_only() {
        let cases = [
            ("example.org", "EXAMPLE.org.:443", true),
            ("https://example.org/simple/", "example.org:80", true),
            ("example.org", "example.org:22", false),
            ("example.org", "files.example.org", false),
            ("*.example.org", "a.b.example.org", true),
            ("*.example.org", "example.org", false),
            ("*.example.org", "badexample.org", false),
            ("files.example.org", "*.files.example.org", false),
            ("127.0.0.1", "0x7f.1", true),
        ];
        for (rule, host, covers) in cases {
            assert_eq!(
                rule.parse::<HostRule>().unwrap().covers(&host.parse().unwrap()),
                covers,
                "{rule} {host}"
            );
        }
        for bad in
            ["", "*", "*.org", "a b", "me@example.org", "*.1.2.3.4", "a;b.org", "example.org:x"]
        {
            assert_eq!(bad.parse::<HostRule>(), Err(BadHost), "{bad}");
        }
    }
}
