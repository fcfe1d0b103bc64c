//! A request as it arrived, and its headers once each is known to have one meaning.

use std::net::IpAddr;

use crate::{MAX_BODY_BYTES, PAGE_TOKEN_HEADER, Refusal};

pub(crate) const TILE_SECRET: &str = "x-hw-secret";

/// jupyter-server-proxy sets each of these to the path that it removed.
pub(crate) const CONTEXT: [&str; 3] =
    ["x-forwarded-context", "x-forwarded-prefix", "x-proxycontextpath"];

pub struct Request<'a> {
    pub method: &'a str,
    /// The path and query, exactly as in the request line.
    pub target: &'a str,
    /// In any letter case, with repeats kept.
    pub headers: &'a [(&'a str, &'a [u8])],
    pub peer: Peer,
}

/// The other end of the connection, by the kernel's account.
#[derive(Clone, Copy, Debug, Default)]
pub struct Peer {
    /// `None` on a Unix socket.
    pub address: Option<IpAddr>,
    pub uid: Option<u32>,
}

/// Names are in lower case. A value that is not printable ASCII is `None`.
pub(crate) struct Headers<'a>(Vec<(String, Option<&'a str>)>);

impl<'a> Headers<'a> {
    pub(crate) fn read(raw: &[(&str, &'a [u8])]) -> Result<Self, Refusal> {
        let printable = |value: &&str| value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        let headers = Self(
            raw.iter()
                .map(|(name, value)| {
                    let value = str::from_utf8(value).ok().map(str::trim_ascii).filter(printable);
                    (name.to_ascii_lowercase(), value)
                })
                .collect(),
        );
        for (name, _) in headers.0.iter().filter(|(name, _)| is_ours_to_judge(name)) {
            headers.only(name)?;
        }
        Ok(headers)
    }

    /// For a header that [`is_ours_to_judge`], and so is there at most once.
    pub(crate) fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().find(|(other, _)| other == name)?.1
    }

    pub(crate) fn only(&self, name: &str) -> Result<Option<&'a str>, Refusal> {
        let mut values = self.0.iter().filter(|(other, _)| other == name);
        match (values.next(), values.next()) {
            (None, _) => Ok(None),
            (Some((_, value)), None) => value.ok_or(Refusal::BadHeader).map(Some),
            (Some(_), Some(_)) => Err(Refusal::RepeatedHeader),
        }
    }

    /// Every header by which a proxy speaks of the request that it got.
    pub(crate) fn forwarding(&self) -> impl Iterator<Item = (&str, &'a str)> {
        let named = self.0.iter().filter(|(name, _)| is_forwarding(name));
        named.map(|(name, value)| (name.as_str(), value.unwrap_or_default()))
    }

    pub(crate) fn is_websocket(&self, method: &str) -> Result<bool, Refusal> {
        match self.get("upgrade").is_some_and(|upgrade| upgrade.eq_ignore_ascii_case("websocket")) {
            true if method != "GET" => Err(Refusal::BadHeader),
            is_websocket => Ok(is_websocket),
        }
    }

    /// Refuses a body by its declared length, before any of it is read.
    pub(crate) fn check_length(&self) -> Result<(), Refusal> {
        let Some(length) = self.get("content-length") else { return Ok(()) };
        let is_number = !length.is_empty() && length.bytes().all(|byte| byte.is_ascii_digit());
        if !is_number || self.get("transfer-encoding").is_some() {
            return Err(Refusal::BadHeader);
        }
        match length.parse::<usize>() {
            Ok(..=MAX_BODY_BYTES) => Ok(()),
            _ => Err(Refusal::TooLarge),
        }
    }

    /// Browsers say so themselves. A sibling host or port is another site to us.
    pub(crate) fn is_from_another_site(&self) -> bool {
        self.get("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"))
    }

    pub(crate) fn is_navigation(&self) -> bool {
        self.get("sec-fetch-mode") == Some("navigate")
    }

    pub(crate) fn bearer(&self) -> Option<&'a str> {
        let (scheme, token) = self.get("authorization")?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim_ascii())
    }
}

/// Whether the header has a say in who gets in, or in where a request ends.
pub(crate) fn is_ours_to_judge(name: &str) -> bool {
    let decides = matches!(
        name,
        "authorization"
            | "content-length"
            | "content-type"
            | "host"
            | "origin"
            | "sec-fetch-mode"
            | "sec-fetch-site"
            | "sec-websocket-key"
            | "transfer-encoding"
            | "upgrade"
            | PAGE_TOKEN_HEADER
            | TILE_SECRET
    );
    // A portal's name for its user is a natural identity header.
    decides || is_forwarding(name) && name != "x-forwarded-user"
}

fn is_forwarding(name: &str) -> bool {
    name.starts_with("x-forwarded-")
        || name.starts_with("x-original-")
        || matches!(
            name,
            "forwarded" | "x-proxycontextpath" | "x-real-ip" | "x-rewrite-url" | "x-script-name"
        )
}
