//! Paths and queries.
//!
//! No path of ours needs an escape, since file names travel in the query. So a path is either
//! plain or refused, and no proxy's way of decoding it can make it mean something else.

use std::fmt;

use percent_encoding::percent_decode_str;

use crate::Refusal;

const MAX_TARGET_BYTES: usize = 16 << 10;

/// The path under which browsers see the gateway, without a final slash.
#[derive(Clone, Debug)]
pub(crate) struct BasePath {
    spelled: String,
    /// Decoded, because JupyterHub writes `@` where other proxies write `%40`.
    names: Vec<String>,
}

pub(crate) struct Target<'a> {
    pub path: String,
    pub query: Option<&'a str>,
}

impl BasePath {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let spelled = text.strip_suffix('/').unwrap_or(text);
        let mut parts = spelled.split('/');
        parts.next().filter(|before| before.is_empty())?;
        Some(Self {
            spelled: spelled.to_owned(),
            names: parts.map(base_name).collect::<Option<_>>()?,
        })
    }

    pub(crate) fn is_root(&self) -> bool {
        self.names.is_empty()
    }

    pub(crate) fn is(&self, text: &str) -> bool {
        Self::parse(text).is_some_and(|other| other.names == self.names)
    }

    fn strip<'a>(&self, mut path: &'a str) -> Option<&'a str> {
        for expected in &self.names {
            let rest = path.strip_prefix('/')?;
            let name;
            (name, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            base_name(name).filter(|name| name == expected)?;
        }
        Some(path)
    }
}

impl fmt::Display for BasePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelled)
    }
}

fn base_name(spelled: &str) -> Option<String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~@%+=,:".contains(&byte);
    let name = decode(spelled).filter(|_| spelled.bytes().all(is_plain))?;
    let is_one_name = !name.contains(['/', '\\', '%']) && !name.contains(char::is_control);
    (is_one_name && !matches!(name.as_str(), "" | "." | "..")).then_some(name)
}

impl<'a> Target<'a> {
    /// `prefix` is the base path, where the proxy leaves it in place.
    pub(crate) fn read(target: &'a str, prefix: Option<&BasePath>) -> Result<Self, Refusal> {
        if !target.starts_with('/') || target.len() > MAX_TARGET_BYTES {
            return Err(Refusal::BadPath);
        }
        let (path, query) =
            target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        let path =
            prefix.map_or(Some(path), |base| base.strip(path)).ok_or(Refusal::OutsideBase)?;
        let is_name = |name: &str| {
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~@".contains(&byte))
                && !matches!(name, "" | "." | "..")
        };
        if !path.strip_suffix('/').unwrap_or(path).split('/').skip(1).all(is_name) {
            return Err(Refusal::BadPath);
        }
        let is_query = |query: &str| {
            query.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#')
                && decode(query).is_some_and(|text| !text.contains('\0'))
        };
        if !query.is_none_or(is_query) {
            return Err(Refusal::BadQuery);
        }
        Ok(Self { path: if path.is_empty() { "/" } else { path }.to_owned(), query })
    }
}

/// The launch token in a link, which never needs an escape.
pub(crate) fn token(query: &str) -> Option<&str> {
    query.split('&').find_map(|pair| pair.strip_prefix("token="))
}

/// Unlike a browser's decoding, this fails on a stray `%` and on bytes that are not UTF-8.
fn decode(text: &str) -> Option<String> {
    let is_escape = |rest: &str| {
        rest.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    };
    let decoded = percent_decode_str(text).decode_utf8().ok()?;
    text.split('%').skip(1).all(is_escape).then(|| decoded.into_owned())
}
