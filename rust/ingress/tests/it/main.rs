//! Every rule has a request that passes and one that does not.

#![allow(clippy::unwrap_used)]

mod configuration;
mod properties;
mod routes;

use heartwood_ingress::{Admitted, Ingress, Mode, Options, Peer, Refusal, Request};

const UID: u32 = 1000;
const TOKEN: &str = "launch-token-0123456789";

/// A request that tests change one thing in.
#[derive(Clone)]
struct Probe {
    ingress: Ingress,
    method: &'static str,
    target: String,
    headers: Vec<(String, Vec<u8>)>,
    peer: Peer,
}

impl Probe {
    fn new(ingress: Ingress, target: &str, headers: &[(&str, &str)]) -> Self {
        let headers = headers.iter().map(|(name, value)| (name.to_string(), (*value).into()));
        let peer = Peer { address: Some([127, 0, 0, 1].into()), uid: Some(UID) };
        Self { ingress, method: "GET", target: target.to_owned(), headers: headers.collect(), peer }
    }

    fn add(&self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let mut probe = self.clone();
        probe.headers.push((name.to_owned(), value.as_ref().to_vec()));
        probe
    }

    fn without(&self, name: &str) -> Self {
        let mut probe = self.clone();
        probe.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        probe
    }

    fn set(&self, name: &str, value: &str) -> Self {
        self.without(name).add(name, value)
    }

    fn at(&self, target: &str) -> Self {
        Self { target: target.to_owned(), ..self.clone() }
    }

    fn post(&self) -> Self {
        Self { method: "POST", ..self.clone() }
    }

    fn sent_by(&self, address: &str, uid: Option<u32>) -> Self {
        Self { peer: Peer { address: address.parse().ok(), uid }, ..self.clone() }
    }

    fn verdict(&self) -> Result<Admitted, Refusal> {
        let headers: Vec<_> =
            self.headers.iter().map(|(name, value)| (name.as_str(), value.as_slice())).collect();
        let (method, target, peer) = (self.method, self.target.as_str(), self.peer);
        self.ingress.admit(&Request { method, target, headers: &headers, peer })
    }

    #[track_caller]
    fn passes(&self) -> Admitted {
        self.verdict().unwrap()
    }

    #[track_caller]
    fn fails(&self, refusal: Refusal) {
        assert_eq!(self.verdict(), Err(refusal), "{}", self.target);
    }
}

fn direct_options() -> Options {
    Options { token: Some(TOKEN.to_owned()), ..Options::default() }
}

fn jupyter_options() -> Options {
    Options {
        mode: Mode::JupyterProxy,
        public_origin: Some("https://hub.example.test".to_owned()),
        base_path: Some("/user/a@b/proxy/8767/".to_owned()),
        ..Options::default()
    }
}

fn trusted_options() -> Options {
    Options {
        mode: Mode::TrustedProxy,
        host: Some("0.0.0.0".to_owned()),
        public_origin: Some("https://portal.example.test".to_owned()),
        base_path: Some("/apps/heartwood".to_owned()),
        trusted_proxy_sources: vec!["192.0.2.0/24".to_owned()],
        ..Options::default()
    }
}

fn direct() -> Probe {
    let headers = [("Host", "127.0.0.1:8767"), ("Authorization", &format!("Bearer {TOKEN}"))];
    Probe::new(direct_options().check(UID).unwrap(), "/api/project", &headers)
}

fn with_context(probe: Probe, path: &str) -> Probe {
    probe
        .set("X-Forwarded-Context", path)
        .set("X-Forwarded-Prefix", path)
        .set("X-ProxyContextPath", path)
}

fn tile() -> Probe {
    let ingress = Ingress::tile("/user/a%40b/heartwood", TOKEN).unwrap();
    let probe =
        Probe::new(ingress, "/api/project", &[("Host", "jupyter:8000"), ("X-Hw-Secret", TOKEN)]);
    with_context(probe, "/user/a%40b/heartwood").sent_by("", None)
}

fn jupyter() -> Probe {
    let ingress = jupyter_options().check(UID).unwrap();
    with_context(
        Probe::new(ingress, "/api/project", &[("Host", "hub.example.test")]),
        "/user/a@b/proxy/8767",
    )
}

fn trusted_by(options: &Options) -> Probe {
    let headers = [
        ("Host", "portal.example.test"),
        ("X-Forwarded-For", "198.51.100.7"),
        ("X-Forwarded-Host", "portal.example.test"),
        ("X-Forwarded-Proto", "https"),
        ("X-Forwarded-Prefix", "/apps/heartwood"),
    ];
    Probe::new(options.check(UID).unwrap(), "/apps/heartwood/api/project", &headers)
        .sent_by("192.0.2.9", None)
}

fn trusted() -> Probe {
    trusted_by(&trusted_options())
}
