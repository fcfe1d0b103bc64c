//! The institution's own proxy, as `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` name it.

use std::io;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::MAX_HEAD_BYTES;
use super::request::Request;

pub(super) struct Upstream(Intercept);

impl Upstream {
    pub(super) fn of(request: &Request) -> Option<Self> {
        let scheme = if request.head.is_none() { "https" } else { "http" };
        let address = format!("{scheme}://{}", request.authority()).parse().ok()?;
        let proxy = Matcher::from_env().intercept(&address)?;
        (proxy.uri().scheme_str() == Some("http")).then_some(Self(proxy))
    }

    /// A connection that has been sent the request's head, or is a tunnel to its host.
    pub(super) async fn open(&self, request: &Request) -> io::Result<TcpStream> {
        let (proxy, authority) = (self.0.uri(), request.authority());
        let host = proxy.host().unwrap_or_default().trim_matches(['[', ']']);
        let mut stream = TcpStream::connect((host, proxy.port_u16().unwrap_or(80))).await?;
        let login = self
            .0
            .basic_auth()
            .map(|it| [b"Proxy-Authorization: ", it.as_bytes(), b"\r\n"].concat());
        let login = login.unwrap_or_default();
        if let Some(head) = &request.head {
            // A proxy is given the whole address, and the empty line has to stay last.
            let (method, rest) =
                head.split_at(head.iter().position(|it| *it == b' ').map_or(0, |at| at + 1));
            let rest = rest.strip_suffix(b"\r\n").unwrap_or(rest);
            stream
                .write_all(
                    &[method, b"http://", authority.as_bytes(), rest, &login, b"\r\n"].concat(),
                )
                .await?;
            return Ok(stream);
        }
        let start = format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n");
        stream.write_all(&[start.as_bytes(), &login, b"\r\n"].concat()).await?;
        // A byte at a time, since what follows is the host's.
        let mut answer = Vec::new();
        while !answer.ends_with(b"\r\n\r\n") && answer.len() < MAX_HEAD_BYTES {
            answer.push(stream.read_u8().await?);
        }
        match answer.split(|it| *it == b' ').nth(1) {
            Some([b'2', ..]) => Ok(stream),
            _ => Err(io::ErrorKind::ConnectionRefused.into()),
        }
    }
}
