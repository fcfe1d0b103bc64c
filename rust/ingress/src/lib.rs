//! Decides which HTTP requests reach the gateway, before any routing.
//!
//! Nothing here opens a socket or reads a clock: a request and what the kernel says of its sender
//! go in, and a verdict comes out. An [`Ingress`] can be made only from a safe configuration.

mod options;
mod origin;
mod refusal;
mod request;
mod route;
mod target;
mod token;

use std::net::SocketAddr;

pub use options::{DEFAULT_PORT, Mode, Options};
pub use origin::Origin;
pub use refusal::Refusal;
pub use request::{Peer, Request};

use crate::request::Headers;
use crate::route::Route;
use crate::target::{BasePath, Target};
use crate::token::Secret;

pub const MAX_BODY_BYTES: usize = 1 << 20;

/// Behind a proxy, this header carries the page's token on every write.
pub const PAGE_TOKEN_HEADER: &str = "x-heartwood-token";

/// The one write that needs no token. Only a page of the caller's own origin can read its answer.
pub const PAGE_TOKEN_PATH: &str = "/api/page-token";

/// The one way by which requests may arrive.
#[derive(Clone, Debug)]
pub struct Ingress {
    /// `None` for the tile, which has a Unix socket.
    address: Option<SocketAddr>,
    route: Route,
    base: BasePath,
    /// The launch token on direct loopback; elsewhere, the key of the pages' tokens.
    secret: Secret,
}

/// A request that may be routed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admitted {
    /// Below the base path, starting with a slash.
    pub path: String,
    pub query: Option<String>,
    /// The browser's origin. Behind the tile it is known only when the request states it.
    pub origin: Option<Origin>,
    /// Its first message must still pass [`Ingress::check_token`].
    pub is_websocket: bool,
    /// What the page's own addresses start with. A declared base path is given as the proxy spells
    /// it, so that the page works without its final slash. Terra shows the tile under two paths, so
    /// there it is empty.
    pub page_base: String,
}

impl Ingress {
    /// The route from JupyterLab's tile: a private socket, and a secret that the proxy adds.
    pub fn tile(base_path: &str, secret: &str) -> heartwood_protocol::Result<Self> {
        Ok(Self {
            address: None,
            route: Route::Tile { secret: options::secret(secret, "the tile's secret")? },
            base: options::base_path(base_path)?,
            secret: Secret::random(),
        })
    }

    /// Judges everything but the body.
    pub fn admit(&self, request: &Request) -> Result<Admitted, Refusal> {
        let headers = Headers::read(request.headers)?;
        let is_websocket = headers.is_websocket(request.method)?;
        let known_origin = self.route.check(&self.base, request.peer, &headers, is_websocket)?;
        let prefix = self.route.keeps_prefix().then_some(&self.base);
        let Target { path, query } = Target::read(request.target, prefix)?;
        headers.check_length()?;

        let stated = headers.get("origin").map(Origin::parse);
        let stated = stated.map(|origin| origin.ok_or(Refusal::ForeignOrigin)).transpose()?;
        let reads = matches!(request.method, "GET" | "HEAD") && !is_websocket;
        let is_page = reads && path == "/";
        if stated.as_ref().zip(known_origin.as_ref()).is_some_and(|(said, known)| said != known)
            || headers.is_from_another_site() && !(is_page && headers.is_navigation())
        {
            return Err(Refusal::ForeignOrigin);
        }

        if is_websocket {
            stated.as_ref().ok_or(Refusal::MissingOrigin)?;
        } else if self.is_direct() {
            // The scripts and styles are the same for everyone, and a tag cannot send a token.
            if !(reads && path.starts_with("/assets/")) {
                let linked = query.filter(|_| is_page).and_then(target::token);
                self.check_token(None, headers.bearer().or(linked).unwrap_or_default())?;
            }
        } else if !reads {
            let origin = stated.as_ref().ok_or(Refusal::MissingOrigin)?;
            if path != PAGE_TOKEN_PATH {
                self.check_token(Some(origin), headers.get(PAGE_TOKEN_HEADER).unwrap_or_default())?;
            }
        }
        let query = query.map(str::to_owned);
        let is_declared = matches!(self.route, Route::Jupyter { .. } | Route::Trusted(_));
        let prefix = headers.get("x-forwarded-prefix").filter(|_| is_declared);
        let page_base =
            prefix.map(|prefix| format!("{}/", prefix.trim_end_matches('/'))).unwrap_or_default();
        Ok(Admitted { path, query, origin: stated.or(known_origin), is_websocket, page_base })
    }

    pub fn check_body(body: &[u8]) -> Result<(), Refusal> {
        if body.len() > MAX_BODY_BYTES {
            return Err(Refusal::TooLarge);
        }
        str::from_utf8(body).map(drop).map_err(|_| Refusal::NotUtf8)
    }

    /// The token of a page of this origin. One that another origin obtained is of no use to it.
    pub fn page_token(&self, origin: &Origin) -> String {
        if self.is_direct() { self.secret.expose().to_owned() } else { self.secret.sign(origin) }
    }

    pub fn check_token(&self, origin: Option<&Origin>, token: &str) -> Result<(), Refusal> {
        let is_right = match origin {
            _ if self.is_direct() => self.secret.is(token),
            Some(origin) => token::equal(&self.secret.sign(origin), token),
            None => false,
        };
        if is_right { Ok(()) } else { Err(Refusal::WrongToken) }
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.address
    }

    /// What to open in a browser, once the gateway listens on `port`.
    pub fn link(&self, port: u16) -> Option<String> {
        let token = self.secret.expose();
        match &self.route {
            Route::Direct { origin: Some(origin), .. } => Some(format!("{origin}/?token={token}")),
            Route::Direct { .. } => {
                let bound = self.address?.ip();
                let host = if bound.is_loopback() { bound } else { [127, 0, 0, 1].into() };
                Some(format!("http://{}/?token={token}", SocketAddr::new(host, port)))
            }
            Route::Jupyter { origin, .. } => Some(format!("{origin}{}/", self.base)),
            Route::Trusted(proxy) => Some(format!("{}{}/", proxy.origin, self.base)),
            Route::Tile { .. } => None,
        }
    }

    pub fn is_direct(&self) -> bool {
        matches!(self.route, Route::Direct { .. })
    }

    /// Terra's proxy refuses a request that has no Referer.
    pub fn needs_referrer(&self) -> bool {
        matches!(self.route, Route::Tile { .. } | Route::Jupyter { .. })
    }

    /// Whether [`Peer::uid`] is looked at.
    pub fn needs_peer_uid(&self) -> bool {
        match &self.route {
            Route::Jupyter { .. } => true,
            Route::Trusted(proxy) => proxy.uid.is_some(),
            Route::Direct { .. } | Route::Tile { .. } => false,
        }
    }
}
