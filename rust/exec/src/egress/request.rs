//! The start of a request to the proxy: a tunnel, or one plain HTTP request.

use heartwood_project::HostRule;
use url::{Position, Url};

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Request {
    pub host: HostRule,
    pub port: u16,
    pub authorization: Vec<u8>,
    /// What to send to the host first. `None` for a tunnel.
    pub head: Option<Vec<u8>>,
}

impl Request {
    pub(super) fn authority(&self) -> String {
        format!("{}:{}", self.host.host, self.port)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Malformed;

/// The request and the length of its head, or `None` if more of it is to come.
pub(super) fn parse(bytes: &[u8]) -> Result<Option<(Request, usize)>, Malformed> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut parsed = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(length) = parsed.parse(bytes).map_err(|_| Malformed)? else {
        return Ok(None);
    };
    let (method, target) = parsed.method.zip(parsed.path).ok_or(Malformed)?;
    let is_tunnel = method == "CONNECT";
    let url = Url::parse(&if is_tunnel { format!("https://{target}") } else { target.to_owned() })
        .map_err(|_| Malformed)?;
    let authority = &url[Position::BeforeHost..Position::AfterPort];
    if !(is_tunnel || url.scheme() == "http") || authority.contains('*') {
        return Err(Malformed);
    }

    let named = |header: &httparse::Header, name: &str| header.name.eq_ignore_ascii_case(name);
    let authorization = parsed.headers.iter().find(|header| named(header, "proxy-authorization"));
    let head = (!is_tunnel).then(|| {
        // Our own `Host`, so that a server with many names is asked for the one that was allowed.
        let start = format!(
            "{method} {} HTTP/1.1\r\nHost: {authority}\r\nConnection: close\r\n",
            &url[Position::BeforePath..Position::AfterQuery]
        );
        let is_ours = |header: &&httparse::Header| {
            ["host", "connection", "proxy-connection", "proxy-authorization"]
                .iter()
                .any(|name| named(header, name))
        };
        let passed = parsed
            .headers
            .iter()
            .filter(|header| !is_ours(header))
            .flat_map(|h| [h.name.as_bytes(), b": ", h.value, b"\r\n"]);
        [start.as_bytes()]
            .into_iter()
            .chain(passed)
            .chain([&b"\r\n"[..]])
            .flatten()
            .copied()
            .collect()
    });
    let request = Request {
        host: authority.parse().map_err(|_| Malformed)?,
        port: url.port_or_known_default().ok_or(Malformed)?,
        authorization: authorization.map(|header| header.value.to_vec()).unwrap_or_default(),
        head,
    };
    Ok(Some((request, length)))
}
