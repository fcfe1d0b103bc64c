//! What an operator declares, and the refusal of whatever would be unsafe.

use std::net::{IpAddr, SocketAddr};

use heartwood_protocol::{Code, Diagnostic, Result};
use ipnet::IpNet;

use crate::request::is_ours_to_judge;
use crate::route::{Route, TrustedProxy};
use crate::target::BasePath;
use crate::token::Secret;
use crate::{Ingress, Origin};

pub const DEFAULT_PORT: u16 = 8767;

/// A wider range is no longer a proxy's address.
const SHORTEST_PREFIX: u8 = 8;
const SHORTEST_V6_PREFIX: u8 = 48;
const SHORTEST_SECRET: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    DirectLoopback,
    JupyterProxy,
    TrustedProxy,
}

impl Mode {
    pub const ALL: [Self; 3] = [Self::DirectLoopback, Self::JupyterProxy, Self::TrustedProxy];

    pub fn name(self) -> &'static str {
        match self {
            Self::DirectLoopback => "direct-loopback",
            Self::JupyterProxy => "jupyter-proxy",
            Self::TrustedProxy => "trusted-proxy",
        }
    }
}

/// The flags of `heartwood gateway serve`, unchecked.
#[derive(Clone, Default)]
pub struct Options {
    pub mode: Mode,
    pub host: Option<String>,
    pub port: Option<u16>,
    pub public_origin: Option<String>,
    pub base_path: Option<String>,
    pub trusted_proxy_sources: Vec<String>,
    pub trusted_proxy_uid: Option<u32>,
    pub trusted_identity_header: Option<String>,
    pub trusted_identity: Option<String>,
    pub proxy_strips_prefix: bool,
    pub host_loopback_publication: bool,
    /// For direct loopback. A random one is drawn without it.
    pub token: Option<String>,
}

impl Options {
    /// `uid` is the user that the gateway runs as.
    pub fn check(&self, uid: u32) -> Result<Ingress> {
        self.refuse_idle_flags()?;
        let host = self.host()?;
        let base = base_path(self.base_path.as_deref().unwrap_or("/"))?;
        let origin = self.public_origin.as_deref().map(origin).transpose()?;
        let required = |origin: Option<Origin>| {
            origin.ok_or_else(|| self.lacks("`--public-origin`, the address that browsers see"))
        };
        let mut key = Secret::random();
        let route = match self.mode {
            Mode::DirectLoopback => {
                if let Some(token) = &self.token {
                    key = secret(token, "HEARTWOOD_GATEWAY_TOKEN")?;
                }
                self.direct(host, origin, &base)?
            }
            Mode::JupyterProxy if !host.is_loopback() => return Err(exposed(host)),
            Mode::JupyterProxy if base.is_root() => {
                return Err(self.lacks("`--base-path`, such as /proxy/8767"));
            }
            Mode::JupyterProxy => Route::Jupyter { origin: required(origin)?, uid },
            Mode::TrustedProxy => Route::Trusted(self.trusted(required(origin)?)?),
        };
        let address = Some(SocketAddr::new(host, self.port.unwrap_or(DEFAULT_PORT)));
        Ok(Ingress { address, route, base, secret: key })
    }

    /// A flag that would be ignored suggests a protection that is not there.
    fn refuse_idle_flags(&self) -> Result<()> {
        use Mode::{DirectLoopback, JupyterProxy, TrustedProxy};
        let flags: [(&str, bool, &[Mode]); 6] = [
            ("--trusted-proxy-source", !self.trusted_proxy_sources.is_empty(), &[TrustedProxy]),
            ("--trusted-proxy-uid", self.trusted_proxy_uid.is_some(), &[TrustedProxy]),
            ("--trusted-identity-header", self.trusted_identity_header.is_some(), &[TrustedProxy]),
            ("--trusted-identity", self.trusted_identity.is_some(), &[TrustedProxy]),
            ("--proxy-strips-prefix", self.proxy_strips_prefix, &[TrustedProxy, JupyterProxy]),
            ("--host-loopback-publication", self.host_loopback_publication, &[DirectLoopback]),
        ];
        match flags.iter().find(|(_, is_given, modes)| *is_given && !modes.contains(&self.mode)) {
            None => Ok(()),
            Some((flag, _, modes)) => Err(Code::UnsafeIngress.says(
                format!("`{flag}` has no effect in {} mode", self.mode.name()),
                format!("leave it out, or add `--ingress-mode {}`", modes[0].name()),
            )),
        }
    }

    fn host(&self) -> Result<IpAddr> {
        match self.host.as_deref() {
            None | Some("localhost") => Ok([127, 0, 0, 1].into()),
            Some(host) => host.trim_matches(['[', ']']).parse().map_err(|_| {
                Code::UnsafeIngress.says(
                    format!("`{host}` is not an IP address"),
                    "give `--host` an address, such as 127.0.0.1: a name could lead anywhere",
                )
            }),
        }
    }

    fn direct(&self, host: IpAddr, origin: Option<Origin>, base: &BasePath) -> Result<Route> {
        let is_published = self.host_loopback_publication;
        if !(host.is_loopback() || is_published && host.is_unspecified()) {
            return Err(exposed(host));
        }
        if !base.is_root() || origin.as_ref().is_some_and(|origin| !origin.is_plain_loopback()) {
            return Err(Code::UnsafeIngress.says(
                "a base path, or an origin other than http on loopback, means that there is a proxy",
                "declare it with `--ingress-mode jupyter-proxy` or `trusted-proxy`",
            ));
        }
        Ok(Route::Direct { origin, is_published })
    }

    fn trusted(&self, origin: Origin) -> Result<TrustedProxy> {
        let sources = self.trusted_proxy_sources.iter().map(|source| source_range(source));
        let sources: Vec<_> = sources.collect::<Result<_>>()?;
        if sources.is_empty() {
            return Err(self.lacks("`--trusted-proxy-source`, the proxy's address"));
        }
        let is_local =
            |range: &IpNet| range.network().is_loopback() && range.broadcast().is_loopback();
        if self.trusted_proxy_uid.is_some() && !sources.iter().all(is_local) {
            return Err(Code::UnsafeIngress.says(
                "the user behind a connection is known only on loopback",
                "with `--trusted-proxy-uid`, name only loopback sources",
            ));
        }
        let identity = match (&self.trusted_identity_header, &self.trusted_identity) {
            (None, None) => None,
            (Some(name), Some(value)) => Some(identity(name, value)?),
            _ => {
                return Err(self.lacks(
                    "both of `--trusted-identity-header` and `--trusted-identity`, or neither",
                ));
            }
        };
        let (uid, strips_prefix) = (self.trusted_proxy_uid, self.proxy_strips_prefix);
        Ok(TrustedProxy { origin, sources, uid, identity, strips_prefix })
    }

    fn lacks(&self, what: &str) -> Diagnostic {
        Code::UnsafeIngress.says(
            format!("{} mode needs {what}", self.mode.name()),
            "run `heartwood gateway serve --help` to see what each mode takes",
        )
    }
}

fn exposed(host: IpAddr) -> Diagnostic {
    Code::UnsafeIngress.says(
        format!("listening on {host} would open the gateway to other computers"),
        "keep to 127.0.0.1 and forward the port with ssh, or declare a proxy with `--ingress-mode \
         trusted-proxy`; in a container whose port is published on the host's loopback alone, \
         add `--host-loopback-publication` to `--host 0.0.0.0`",
    )
}

fn origin(text: &str) -> Result<Origin> {
    Origin::parse(text.strip_suffix('/').unwrap_or(text)).ok_or_else(|| {
        Code::UnsafeIngress.says(
            format!("`{text}` is not one exact origin"),
            "give a scheme, a host and any port, such as https://portal.example.org, with no path or wildcard",
        )
    })
}

pub(crate) fn base_path(text: &str) -> Result<BasePath> {
    BasePath::parse(text).ok_or_else(|| {
        Code::UnsafeIngress.says(
            format!("`{text}` cannot be a base path"),
            "give a plain path that starts with `/`, such as /proxy/8767",
        )
    })
}

pub(crate) fn secret(text: &str, what: &str) -> Result<Secret> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte));
    if is_plain && text.len() >= SHORTEST_SECRET {
        return Ok(Secret::from(text));
    }
    Err(Code::UnsafeIngress.says(
        format!("{what} is too short, or cannot go in a link"),
        format!(
            "use at least {SHORTEST_SECRET} letters, digits, `-`, `.`, `_` or `~`, drawn at random"
        ),
    ))
}

fn source_range(text: &str) -> Result<IpNet> {
    let range = text.parse::<IpNet>().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
    let shortest =
        |range: &IpNet| if range.addr().is_ipv4() { SHORTEST_PREFIX } else { SHORTEST_V6_PREFIX };
    range.filter(|range| range.prefix_len() >= shortest(range)).ok_or_else(|| {
        Code::UnsafeIngress.says(
            format!("`{text}` is not a proxy's address or range"),
            format!(
                "give an address, or a range no wider than /{SHORTEST_PREFIX} (/{SHORTEST_V6_PREFIX} in IPv6), such as 10.1.2.0/24"
            ),
        )
    })
}

fn identity(name: &str, value: &str) -> Result<(String, String)> {
    let name = name.to_ascii_lowercase();
    let is_name =
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let is_value = !value.is_empty()
        && value.trim() == value
        && value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if is_name && is_value && !is_ours_to_judge(&name) && name != "cookie" {
        return Ok((name, value.to_owned()));
    }
    Err(Code::UnsafeIngress.says(
        format!("`{name}` and that value cannot be the proxy's identity"),
        "use a header that has no other job, such as X-Proxy-Identity, and a plain value that is no secret",
    ))
}
