//! The proxy that is an action's only way out.
//!
//! It looks a name up only once the name is allowed, so a lookup cannot carry data away. It then
//! connects to the very address that it checked, so a name cannot change its answer in between. An
//! institution's own proxy is given the name, since it is often all that can look one up.

mod address;
mod request;
mod upstream;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_project::HostRule;
use heartwood_protocol::{Denial, DenialReason};
use subtle::ConstantTimeEq;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use url::Host;

use self::address::{Reach, reach};
use self::request::Request;
use self::upstream::Upstream;

const PATIENCE: Duration = Duration::from_secs(20);
const MAX_HEAD_BYTES: usize = 32 << 10;
const MAX_CONNECTIONS: usize = 128;
const MAX_DENIALS: usize = 20;

pub(crate) struct Proxy {
    /// Without a network namespace the port is open to every user of the host.
    authorization: String,
    hosts: Vec<HostRule>,
    mirrors: Vec<HostRule>,
    denials: Mutex<Vec<Denial>>,
}

#[derive(Debug, PartialEq, Eq)]
enum Refusal {
    Denied(DenialReason),
    Unreachable,
}

impl Proxy {
    pub(crate) fn new(token: &str, hosts: Vec<HostRule>, mirrors: Vec<HostRule>) -> Self {
        let authorization =
            format!("Basic {}", BASE64_STANDARD.encode(format!("heartwood:{token}")));
        Self { authorization, hosts, mirrors, denials: Mutex::default() }
    }

    pub(crate) fn denials(&self) -> Vec<Denial> {
        self.denials.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Dropping the future closes every connection.
    pub(crate) async fn serve(self: &Arc<Self>, listener: std::net::TcpListener) {
        let Ok(listener) =
            listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener))
        else {
            return;
        };
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((client, _)) => drop(connections.spawn(Arc::clone(self).relay(client))),
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                },
                Some(_) = connections.join_next() => {}
            }
        }
    }

    async fn relay(self: Arc<Self>, mut client: TcpStream) -> io::Result<()> {
        let Some((request, early)) = timeout(PATIENCE, read_request(&mut client)).await?? else {
            return refuse(client, "400 Bad Request", "This is not a request for a proxy.").await;
        };
        if !bool::from(request.authorization.ct_eq(self.authorization.as_bytes())) {
            let status = "407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=\"heartwood\"";
            return refuse(client, status, "Use the address in HTTPS_PROXY as it is.").await;
        }
        let mut server = match self.connect(&request).await {
            Ok(server) => server,
            Err(Refusal::Unreachable) => {
                return refuse(
                    client,
                    "502 Bad Gateway",
                    "The host is allowed, but cannot be reached.",
                )
                .await;
            }
            Err(Refusal::Denied(reason)) => {
                let denial = Denial { host: request.host.to_string(), reason };
                let explanation = denial.to_string();
                self.note(denial);
                return refuse(client, "403 Blocked by Heartwood", &explanation).await;
            }
        };
        if request.head.is_none() {
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
        }
        server.write_all(&early).await?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
    }

    /// To the host, which has been sent the request's head if it has one.
    async fn connect(&self, request: &Request) -> Result<TcpStream, Refusal> {
        let look_up = |name: String| async move {
            Some(tokio::net::lookup_host((name, request.port)).await.ok()?.collect())
        };
        let vetted = self.vet(&request.host, request.port, look_up).await;
        let is_elsewhere = match &vetted {
            Ok(addresses) => !addresses.iter().any(|it| it.ip().is_loopback()),
            Err(refusal) => *refusal == Refusal::Unreachable,
        };
        if let Some(upstream) = Upstream::of(request).filter(|_| is_elsewhere) {
            let opened = timeout(PATIENCE, upstream.open(request)).await;
            return opened.ok().and_then(Result::ok).ok_or(Refusal::Unreachable);
        }
        for address in vetted? {
            let Ok(Ok(mut server)) = timeout(PATIENCE, TcpStream::connect(address)).await else {
                continue;
            };
            // A workstation's own address can be a public one.
            let is_this_computer =
                server.local_addr().is_ok_and(|local| local.ip() == address.ip());
            return match is_this_computer && !self.is_mirror(&request.host) {
                true => Err(Refusal::Denied(DenialReason::InternalAddress)),
                false => {
                    let sent = server.write_all(request.head.as_deref().unwrap_or_default()).await;
                    sent.map(|()| server).map_err(|_| Refusal::Unreachable)
                }
            };
        }
        Err(Refusal::Unreachable)
    }

    /// The addresses that may be connected to for this host.
    async fn vet<F>(
        &self,
        host: &HostRule,
        port: u16,
        look_up: impl FnOnce(String) -> F,
    ) -> Result<Vec<SocketAddr>, Refusal>
    where
        F: Future<Output = Option<Vec<SocketAddr>>>,
    {
        let is_open = |address: &SocketAddr| match reach(address.ip()) {
            Reach::Public => true,
            Reach::Internal => self.is_mirror(host),
            Reach::Forbidden => false,
        };
        let is_allowed = self.hosts.iter().any(|rule| rule.covers(host));
        let addresses = match &host.host {
            Host::Ipv4(address) => vec![(*address, port).into()],
            Host::Ipv6(address) => vec![(*address, port).into()],
            Host::Domain(name) if is_allowed => {
                look_up(name.clone()).await.ok_or(Refusal::Unreachable)?
            }
            Host::Domain(_) => Vec::new(),
        };
        // One internal answer spoils the rest: an honest public name has none.
        match addresses.iter().all(is_open) {
            true if is_allowed => Ok(addresses),
            true => Err(Refusal::Denied(DenialReason::NotAllowed)),
            false => Err(Refusal::Denied(DenialReason::InternalAddress)),
        }
    }

    fn is_mirror(&self, host: &HostRule) -> bool {
        self.mirrors.iter().any(|mirror| mirror.covers(host))
    }

    fn note(&self, denial: Denial) {
        let mut denials = self.denials.lock().unwrap_or_else(PoisonError::into_inner);
        if denials.len() < MAX_DENIALS && !denials.contains(&denial) {
            denials.push(denial);
        }
    }
}

/// The request, and whatever followed its head. `None` if it is malformed.
async fn read_request(client: &mut TcpStream) -> io::Result<Option<(Request, Vec<u8>)>> {
    let mut bytes = Vec::with_capacity(4096);
    while bytes.len() < MAX_HEAD_BYTES && client.read_buf(&mut bytes).await? > 0 {
        match request::parse(&bytes) {
            Ok(Some((request, length))) => return Ok(Some((request, bytes.split_off(length)))),
            Ok(None) => {}
            Err(request::Malformed) => break,
        }
    }
    Ok(None)
}

async fn refuse(mut client: TcpStream, status: &str, why: &str) -> io::Result<()> {
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{why}\n",
        why.len() + 1
    );
    client.write_all(response.as_bytes()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the proxy would do with `CONNECT target`, if the name had these addresses. Nothing is
    /// looked up or connected to.
    async fn vetted(allowed: &str, target: &str, answers: &str) -> Result<usize, Refusal> {
        let proxy =
            Proxy::new("", vec![allowed.parse().unwrap()], vec!["mirror.test".parse().unwrap()]);
        let (request, _) = request::parse(format!("CONNECT {target} HTTP/1.1\r\n\r\n").as_bytes())
            .unwrap()
            .unwrap();
        let look_up = |_| async {
            assert!(!answers.is_empty(), "{target} was looked up");
            Some(
                answers
                    .split(' ')
                    .map(|address| SocketAddr::new(address.parse().unwrap(), 443))
                    .collect(),
            )
        };
        proxy.vet(&request.host, request.port, look_up).await.map(|addresses| addresses.len())
    }

    #[tokio::test]
    async fn only_an_allowed_name_is_looked_up_and_only_a_public_answer_is_used() {
        let (unlisted, internal) = (
            || Err(Refusal::Denied(DenialReason::NotAllowed)),
            || Err(Refusal::Denied(DenialReason::InternalAddress)),
        );
        assert_eq!(vetted("a.test", "a.test:443", "8.8.8.8 2606:4700::1").await, Ok(2));
        assert_eq!(vetted("a.test", "secret.a.test:443", "").await, unlisted());
        assert_eq!(vetted("a.test", "a.test:22", "").await, unlisted());
        assert_eq!(vetted("a.test", "a.test@b.test:443", "").await, unlisted());
        assert_eq!(vetted("a.test", "8.8.8.8:443", "").await, unlisted());
        assert_eq!(vetted("a.test", "a.test:443", "8.8.8.8 10.0.0.1").await, internal());
        assert_eq!(vetted("mirror.test", "mirror.test:443", "10.0.0.1").await, Ok(1));
        assert_eq!(vetted("mirror.test", "mirror.test:443", "169.254.169.254").await, internal());
        assert_eq!(vetted("a.test", "mirror.test:443", "").await, unlisted());
        for spelling in [
            "2852039166",
            "0xa9fea9fe",
            "0251.0376.0251.0376",
            "169.254.43518",
            "[::ffff:a9fe:a9fe]",
            "127.1",
            "0",
            "%31%32%37.0.0.1",
        ] {
            assert_eq!(
                vetted(spelling, &format!("{spelling}:80"), "").await,
                internal(),
                "{spelling}"
            );
        }
    }

    #[test]
    fn a_plain_request_loses_the_token_and_names_the_allowed_host() {
        let sent = b"GET http://a.test/x?y HTTP/1.1\r\nHost: b.test\r\nProxy-Authorization: t\r\nAccept: */*\r\n\r\n";
        let (request, _) = request::parse(sent).unwrap().unwrap();
        assert_eq!(
            request.head.unwrap(),
            b"GET /x?y HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\nAccept: */*\r\n\r\n"
        );
        assert!(
            request::parse(b"GET /x HTTP/1.1\r\n\r\n").is_err()
                && request::parse(b"CONNECT *.a.test:443 HTTP/1.1\r\n\r\n").is_err()
        );
    }
}
