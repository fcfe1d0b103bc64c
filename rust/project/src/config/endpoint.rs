//! The address of a model service, checked once.

use std::fmt;
use std::str::FromStr;

use heartwood_protocol::Api;
use serde::Deserialize;
use url::{Host, Url};

/// An HTTP or HTTPS base URL with no place in it for a secret. The default is the model that
/// Heartwood runs itself, which is reached through a socket; no text parses as that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Endpoint(Option<Url>);

/// What the record and the user's confirmation call the default.
const LOCAL: &str = "local";

/// No variant repeats the address, which may hold the very secret that it is refused for.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum EndpointError {
    #[error("the address must be a URL that starts with https:// or http://")]
    NotHttp,
    #[error(
        "the address must not hold a user name, a password, `?` or `#`; a key goes in the environment"
    )]
    MayHoldSecret,
}

impl Endpoint {
    /// The URL of one of the service's operations, such as `chat/completions`.
    pub fn operation(&self, path: &str) -> String {
        format!("{}/{path}", self.address().as_deref().unwrap_or("http://localhost/v1"))
    }

    /// `None` for Heartwood's own model.
    pub fn address(&self) -> Option<String> {
        self.0.as_ref().map(|url| url.as_str().trim_end_matches('/').to_owned())
    }

    /// Scheme, host and port.
    pub fn origin(&self) -> String {
        self.0.as_ref().map_or(LOCAL.to_owned(), |url| url.origin().ascii_serialization())
    }

    pub(crate) fn is_azure_openai(&self) -> bool {
        let domains = [".openai.azure.com", ".cognitiveservices.azure.com", ".openai.azure.us"];
        let host = self.0.as_ref().and_then(Url::host_str);
        host.is_some_and(|host| domains.iter().any(|domain| host.ends_with(domain)))
    }

    pub fn is_encrypted(&self) -> bool {
        self.0.as_ref().is_some_and(|url| url.scheme() == "https")
    }

    pub fn is_loopback(&self) -> bool {
        let Some(url) = &self.0 else { return true };
        match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
            Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
            None => false,
        }
    }
}

impl FromStr for Endpoint {
    type Err = EndpointError;

    fn from_str(text: &str) -> Result<Self, EndpointError> {
        let mut url = Url::parse(text.trim()).map_err(|_| EndpointError::NotHttp)?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(EndpointError::NotHttp);
        }
        let extras = [url.password(), url.query(), url.fragment()];
        if !url.username().is_empty() || extras.iter().any(Option::is_some) {
            return Err(EndpointError::MayHoldSecret);
        }
        // People paste the address of the operation as often as the base.
        let path = url.path().trim_end_matches('/');
        let base =
            Api::ALL.into_iter().find_map(|api| path.strip_suffix(api.path())?.strip_suffix('/'));
        let path = base.unwrap_or(path).to_owned();
        url.set_path(&path);
        Ok(Self(Some(url)))
    }
}

impl TryFrom<String> for Endpoint {
    type Error = EndpointError;

    fn try_from(text: String) -> Result<Self, EndpointError> {
        text.parse()
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.address().as_deref().unwrap_or(LOCAL))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_give_one_endpoint() {
        for text in ["https://h/v1", " HTTPS://H:443/v1/ ", "https://h/v1/chat/completions"] {
            let endpoint: Endpoint = text.parse().unwrap();
            assert_eq!(endpoint.operation("chat/completions"), "https://h/v1/chat/completions");
        }
    }

    #[test]
    fn other_schemes_and_places_for_secrets_are_refused() {
        for text in ["", "localhost:8080/v1", "file:///etc", "ftp://h"] {
            assert_eq!(text.parse::<Endpoint>(), Err(EndpointError::NotHttp), "{text}");
        }
        for text in ["https://me:pw@h", "https://key@h", "https://h/v1?key=1", "https://h#x"] {
            assert_eq!(text.parse::<Endpoint>(), Err(EndpointError::MayHoldSecret), "{text}");
        }
    }

    #[test]
    fn loopback_is_told_from_names_that_resemble_it() {
        let loopback = |text: &str| text.parse::<Endpoint>().unwrap().is_loopback();
        assert!(
            ["http://localhost:1", "http://127.0.0.2", "http://[::1]"].into_iter().all(loopback)
        );
        assert!(
            !["http://localhost.example", "http://127.0.0.1.example"].into_iter().any(loopback)
        );
    }
}
