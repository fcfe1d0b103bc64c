//! The gateway's own validator, for `heartwood.ingress`.

use std::net::IpAddr;

use heartwood_ingress::{Mode, Options, Origin, Peer, Refusal, Request};
use heartwood_protocol::Code;
use pyo3::prelude::*;

use crate::raise;

#[pyclass(frozen, module = "heartwood._native")]
pub(crate) struct Ingress(heartwood_ingress::Ingress);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Declared {
    mode: String,
    host: Option<String>,
    public_origin: Option<String>,
    base_path: Option<String>,
    trusted_proxy_sources: Vec<String>,
    trusted_proxy_uid: Option<u32>,
    trusted_identity_header: Option<String>,
    trusted_identity: Option<String>,
    proxy_strips_prefix: bool,
    host_loopback_publication: bool,
    token: Option<String>,
}

#[pymethods]
impl Ingress {
    #[staticmethod]
    fn declared(declared: Declared, uid: u32) -> PyResult<Self> {
        let mode =
            Mode::ALL.into_iter().find(|mode| mode.name() == declared.mode).ok_or_else(|| {
                raise(Code::UnsafeIngress.says(
                    format!("`{}` is not an ingress mode", declared.mode),
                    format!("use one of {}", Mode::ALL.map(Mode::name).join(", ")),
                ))
            })?;
        let options = Options {
            mode,
            host: declared.host,
            port: None,
            public_origin: declared.public_origin,
            base_path: declared.base_path,
            trusted_proxy_sources: declared.trusted_proxy_sources,
            trusted_proxy_uid: declared.trusted_proxy_uid,
            trusted_identity_header: declared.trusted_identity_header,
            trusted_identity: declared.trusted_identity,
            proxy_strips_prefix: declared.proxy_strips_prefix,
            host_loopback_publication: declared.host_loopback_publication,
            token: declared.token,
        };
        options.check(uid).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn tile(base_path: &str, secret: &str) -> PyResult<Self> {
        heartwood_ingress::Ingress::tile(base_path, secret).map(Self).map_err(raise)
    }

    /// Returns the path, the query, the origin, and whether it is a WebSocket.
    fn check(
        &self,
        method: &str,
        target: &str,
        headers: Vec<(String, Vec<u8>)>,
        body: &[u8],
        peer: (Option<String>, Option<u32>),
    ) -> PyResult<(String, Option<String>, Option<String>, bool)> {
        let headers: Vec<_> =
            headers.iter().map(|(name, value)| (name.as_str(), &value[..])).collect();
        let address = peer.0.and_then(|address| address.parse::<IpAddr>().ok());
        let request =
            Request { method, target, headers: &headers, peer: Peer { address, uid: peer.1 } };
        let admitted = self.0.admit(&request).map_err(raise)?;
        heartwood_ingress::Ingress::check_body(body).map_err(raise)?;
        let origin = admitted.origin.map(|origin| origin.to_string());
        Ok((admitted.path, admitted.query, origin, admitted.is_websocket))
    }

    fn page_token(&self, origin: &str) -> PyResult<String> {
        let origin = Origin::parse(origin).ok_or_else(|| raise(Refusal::ForeignOrigin))?;
        Ok(self.0.page_token(&origin))
    }

    fn check_token(&self, origin: Option<&str>, token: &str) -> PyResult<()> {
        self.0.check_token(origin.and_then(Origin::parse).as_ref(), token).map_err(raise)
    }
}
