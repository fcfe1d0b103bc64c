//! The local signer's HTTP service, on loopback only.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::{fs, io, thread};

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{Method, StatusCode};
use axum::response::IntoResponse;
use axum::{Json, Router};
use heartwood_audit::Statement;
use heartwood_project::User;
use heartwood_protocol::{Code, Diagnostic, Result};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::sync::oneshot;
use url::Url;

use crate::local::{self, LocalSigner};
use crate::registry::Profile;
use crate::{JSON, MAX_BODY, SIGN_PATH, SIGN_REQUEST};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SignRequest {
    schema_version: String,
    statement: Statement,
}

/// A signer that serves until this is dropped.
pub struct Serving {
    pub endpoint: Url,
    _stop: oneshot::Sender<()>,
}

impl LocalSigner {
    /// Port 0 is any that is free.
    pub fn serve(self, port: u16) -> Result<Serving> {
        self.spawn(port).map_err(|error| cannot_listen(port, &error))
    }

    fn spawn(self, port: u16) -> io::Result<Serving> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let endpoint =
            local::endpoint(listener.local_addr()?.port()).parse().map_err(io::Error::other)?;
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let application = Router::new().fallback(answer).with_state(Arc::new(self));
        let (stop, stopped) = oneshot::channel();
        thread::Builder::new().spawn(move || {
            runtime.spawn(axum::serve(listener, application).into_future());
            runtime.block_on(stopped)
        })?;
        Ok(Serving { endpoint, _stop: stop })
    }

    /// Starts the user's signer, if `profile` is for it and the user is not serving it already.
    /// It takes a port of its own: the usual one may be another user's, who must not get the token.
    pub(crate) fn on_demand(profile: &Profile, user: &User) -> Result<Option<Serving>> {
        if !local::is_named(&profile.identity) {
            return Ok(None);
        }
        let is_wanted = |signer: &Self| {
            profile.endpoint.as_str() == local::endpoint(signer.port())
                && !is_listening(signer.port())
        };
        match Self::find(user)?.filter(is_wanted) {
            Some(signer) if signer.identity != profile.identity => Err(Code::NoSigner.says(
                format!("the key of the signer `{}` has been retired", profile.name),
                "run `heartwood audit signer default`, or select another",
            )),
            signer => signer.map(|signer| signer.serve(0)).transpose(),
        }
    }
}

/// Whether a process of this user listens on that port of 127.0.0.1.
fn is_listening(port: u16) -> bool {
    const LISTEN: &str = "0A";
    let address = format!("{:08X}:{port:04X}", u32::from_ne_bytes(Ipv4Addr::LOCALHOST.octets()));
    let own = rustix::process::geteuid().as_raw().to_string();
    fs::read_to_string("/proc/net/tcp").unwrap_or_default().lines().any(|row| {
        let fields: Vec<_> = row.split_ascii_whitespace().collect();
        matches!(fields[..], [_, local, _, LISTEN, _, _, _, uid, ..] if local == address && uid == own)
    })
}

async fn answer(State(signer): State<Arc<LocalSigner>>, request: Request) -> impl IntoResponse {
    match respond(&signer, request).await {
        Ok(body) => (StatusCode::OK, Json(body)),
        Err((status, why)) => (status, Json(json!({ "error": why }))),
    }
}

async fn respond(signer: &LocalSigner, request: Request) -> Result<Value, (StatusCode, String)> {
    let refuse = |status, why: &str| (status, why.to_owned());
    let (request, body) = request.into_parts();
    match (&request.method, request.uri.to_string().as_str()) {
        (&Method::GET, "/healthz") => return Ok(json!({ "status": "ready" })),
        (&Method::POST, SIGN_PATH) => {}
        _ => return Err(refuse(StatusCode::NOT_FOUND, "there is no such route")),
    }
    let header = |name| request.headers.get(name).map(|value| value.as_bytes()).unwrap_or_default();
    let token = header(AUTHORIZATION).strip_prefix(b"Bearer ").unwrap_or_default();
    if !bool::from(token.ct_eq(signer.token.expose_secret().as_bytes())) {
        return Err(refuse(StatusCode::UNAUTHORIZED, "the token is missing or wrong"));
    } else if header(CONTENT_TYPE) != JSON.as_bytes() {
        return Err(refuse(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the content type must be application/json",
        ));
    }
    let body = to_bytes(body, MAX_BODY).await;
    let body =
        body.map_err(|_| refuse(StatusCode::PAYLOAD_TOO_LARGE, "the request is over 64 KiB"))?;
    let request = serde_json::from_slice::<SignRequest>(&body)
        .ok()
        .filter(|request| request.schema_version == SIGN_REQUEST);
    let SignRequest { statement, .. } = request
        .ok_or_else(|| refuse(StatusCode::UNPROCESSABLE_ENTITY, "that is not a request to sign"))?;
    signer.authorize(&statement).map_err(|why| (StatusCode::UNPROCESSABLE_ENTITY, why))?;
    Ok(json!(statement.sign(&signer.identity, |message| signer.key.sign(message))))
}

fn cannot_listen(port: u16, error: &io::Error) -> Diagnostic {
    Code::CannotListen.says(
        format!("the signer cannot listen on port {port}: {}", error.kind()),
        "it may be running already; otherwise run `heartwood signer init-local --port N` with another port",
    )
}
