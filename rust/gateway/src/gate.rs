//! What every request passes before it is routed, and what every response gets on its way out.

use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{ACCEPT, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use heartwood_ingress::{Ingress, MAX_BODY_BYTES, Origin, Refusal};
use heartwood_protocol::Diagnostic;

use crate::failure::Failure;
use crate::headers::{PAGE_HEADER, content_policy, referrer_policy};
use crate::listen::Connection;
use crate::{Shared, live, pages};

const BODY_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn guard(
    State(gateway): State<Shared>,
    ConnectInfo(connection): ConnectInfo<Connection>,
    request: Request,
    next: Next,
) -> Response {
    let ingress = &gateway.config.ingress;
    let accepts = request.headers().get(ACCEPT).and_then(|accept| accept.to_str().ok());
    let is_navigation = accepts.is_some_and(|accept| accept.starts_with("text/html"))
        && !request.uri().path().contains("/api/");
    let wants_html = is_navigation || request.headers().contains_key(PAGE_HEADER);
    let is_page = request.uri().path() == "/";

    let (origin, mut response) = match admit(ingress, &connection, request).await {
        Ok((origin, request)) => (origin, next.run(request).await),
        // A tab that is reloaded has its token in its storage. The page itself holds nothing.
        Err(Refusal::WrongToken) if is_page && wants_html => {
            (None, (StatusCode::UNAUTHORIZED, pages::shell(ingress, None)).into_response())
        }
        Err(refusal) => (None, Failure::from(refusal).into_response()),
    };
    if let Some(error) = response.extensions().get::<Diagnostic>().filter(|_| wants_html) {
        // By this header the page tells our failures from a proxy's.
        let mark = [("x-heartwood-error", error.code.as_str())];
        response = (response.status(), mark, pages::problem(error)).into_response();
    }
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    let policy = format!("{}; frame-ancestors 'self'", content_policy(origin.as_ref()));
    for (name, value) in [
        ("content-security-policy", policy.as_str()),
        ("x-frame-options", "SAMEORIGIN"),
        ("referrer-policy", referrer_policy(ingress)),
        ("x-content-type-options", "nosniff"),
        ("permissions-policy", "camera=(), geolocation=(), microphone=()"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().insert(name, value.parse().expect("an origin is plain ASCII"));
    }
    response
}

/// Returns the request with its path below the base, and its body read and checked.
async fn admit(
    ingress: &Ingress,
    connection: &Connection,
    request: Request,
) -> Result<(Option<Origin>, Request), Refusal> {
    let (mut parts, body) = request.into_parts();
    let peer = connection.peer(ingress.needs_peer_uid()).await;
    let headers: Vec<_> =
        parts.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
    let (method, target) = (parts.method.as_str(), &parts.uri.to_string());
    let admitted =
        ingress.admit(&heartwood_ingress::Request { method, target, headers: &headers, peer })?;

    // A handshake has shown no token yet, so it must reach no route but the one that asks for it.
    if admitted.is_websocket && admitted.path != live::SOCKET_PATH {
        return Err(Refusal::WrongToken);
    }

    let body = tokio::time::timeout(BODY_PATIENCE, to_bytes(body, MAX_BODY_BYTES)).await;
    let body = body.map_err(|_| Refusal::Stalled)?.map_err(|_| Refusal::TooLarge)?;
    Ingress::check_body(&body)?;

    let query = admitted.query.as_ref().map(|query| format!("?{query}")).unwrap_or_default();
    parts.uri = format!("{}{query}", admitted.path).parse().map_err(|_| Refusal::BadPath)?;
    let origin = admitted.origin.clone();
    parts.extensions.insert(admitted);
    Ok((origin, Request::from_parts(parts, Body::from(body))))
}
