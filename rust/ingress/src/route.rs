//! The contract of each route: who may connect, and what their headers must say.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::request::{CONTEXT, Headers, TILE_SECRET};
use crate::target::BasePath;
use crate::token::Secret;
use crate::{Origin, Peer, Refusal};

#[derive(Clone, Debug)]
pub(crate) enum Route {
    /// Without `origin`, any port of loopback will do: ssh may forward from another one.
    Direct {
        origin: Option<Origin>,
        is_published: bool,
    },
    /// Terra and Open OnDemand rewrite Host and add forwarding headers of their own, so the secret
    /// proves this route and nothing is decided from those.
    Tile {
        secret: Secret,
    },
    /// jupyter-server-proxy, run by the user `uid`.
    Jupyter {
        origin: Origin,
        uid: u32,
    },
    Trusted(TrustedProxy),
}

#[derive(Clone, Debug)]
pub(crate) struct TrustedProxy {
    pub origin: Origin,
    pub sources: Vec<IpNet>,
    pub uid: Option<u32>,
    /// A header's name in lower case, and its value.
    pub identity: Option<(String, String)>,
    pub strips_prefix: bool,
}

impl Route {
    pub(crate) fn keeps_prefix(&self) -> bool {
        matches!(self, Self::Trusted(proxy) if !proxy.strips_prefix)
    }

    /// Returns the browser's origin, where the route tells it.
    pub(crate) fn check(
        &self,
        base: &BasePath,
        peer: Peer,
        headers: &Headers,
        is_websocket: bool,
    ) -> Result<Option<Origin>, Refusal> {
        let address = peer.address.map(|address| address.to_canonical());
        let is_local = address.is_some_and(|address| address.is_loopback());
        let host = headers.get("host").unwrap_or_default();
        // The proxy sets no context on a WebSocket.
        let has_context = || {
            is_websocket
                || CONTEXT.iter().all(|name| headers.get(name).is_some_and(|path| base.is(path)))
        };
        match self {
            Self::Direct { origin, is_published } => {
                require(is_local || *is_published, Refusal::ForeignPeer)?;
                require(headers.forwarding().next().is_none(), Refusal::UndeclaredForwarding)?;
                let named = Origin::of("http", host).filter(Origin::is_plain_loopback);
                require(
                    named.is_some() && (origin.is_none() || *origin == named),
                    Refusal::ForeignHost,
                )?;
                Ok(named)
            }
            Self::Tile { secret } => {
                require(
                    secret.is(headers.get(TILE_SECRET).unwrap_or_default()),
                    Refusal::UnprovenProxy,
                )?;
                require(Origin::of("http", host).is_some(), Refusal::ForeignHost)?;
                require(has_context(), Refusal::WrongForwarding)?;
                Ok(None)
            }
            Self::Jupyter { origin, uid } => {
                require(is_local && peer.uid == Some(*uid), Refusal::ForeignPeer)?;
                require(origin.has_authority(host), Refusal::ForeignHost)?;
                require(has_context(), Refusal::WrongForwarding)?;
                for (name, value) in headers.forwarding() {
                    let agrees = match name {
                        _ if CONTEXT.contains(&name) => base.is(value),
                        // JupyterHub's proxy, and any before it, each add an address.
                        "x-forwarded-for" => value.split(',').all(is_address),
                        _ => value.split(',').try_fold(true, |all, value| {
                            Ok(all & agrees(origin, name, value.trim(), is_websocket)?)
                        })?,
                    };
                    require(agrees, Refusal::WrongForwarding)?;
                }
                Ok(Some(origin.clone()))
            }
            Self::Trusted(proxy) => {
                let is_source =
                    |address| proxy.sources.iter().any(|range: &IpNet| range.contains(&address));
                let is_user = proxy.uid.is_none() || peer.uid == proxy.uid;
                require(address.is_some_and(is_source) && is_user, Refusal::ForeignPeer)?;
                proxy.check(base, host, headers, is_websocket)?;
                Ok(Some(proxy.origin.clone()))
            }
        }
    }
}

impl TrustedProxy {
    fn check(
        &self,
        base: &BasePath,
        host: &str,
        headers: &Headers,
        is_websocket: bool,
    ) -> Result<(), Refusal> {
        // A proxy may put our own address there. A name other than ours could be a rebound one.
        let is_backend = Origin::of("http", host).is_some_and(|host| host.is_address());
        require(self.origin.has_authority(host) || is_backend, Refusal::ForeignHost)?;
        if let Some((name, value)) = &self.identity {
            require(headers.only(name)? == Some(value), Refusal::UnprovenProxy)?;
        }
        let set =
            ["x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-forwarded-prefix"];
        require(set.iter().all(|name| headers.get(name).is_some()), Refusal::WrongForwarding)?;
        for (name, value) in headers.forwarding() {
            let agrees = match name {
                _ if self.identity.as_ref().is_some_and(|(identity, _)| identity == name) => true,
                // A list means that the proxy passed on what its client claimed.
                "x-forwarded-for" => is_address(value),
                "x-forwarded-prefix" => base.is(value),
                _ => agrees(&self.origin, name, value, is_websocket)?,
            };
            require(agrees, Refusal::WrongForwarding)?;
        }
        Ok(())
    }
}

/// Whether a header that ordinary proxies add is true of `origin`.
fn agrees(origin: &Origin, name: &str, value: &str, is_websocket: bool) -> Result<bool, Refusal> {
    Ok(match name {
        "x-forwarded-host" => origin.has_authority(value),
        "x-forwarded-port" => origin.has_port(value),
        "x-forwarded-proto" | "x-forwarded-scheme" => {
            value == origin.scheme()
                || is_websocket && value == origin.scheme().replace("http", "ws")
        }
        "x-forwarded-server" => Origin::of("http", value).is_some(),
        "x-real-ip" => is_address(value),
        _ => return Err(Refusal::UndeclaredForwarding),
    })
}

fn is_address(text: &str) -> bool {
    text.trim().parse::<IpAddr>().is_ok()
}

fn require(holds: bool, otherwise: Refusal) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(otherwise) }
}
