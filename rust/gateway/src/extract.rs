//! The parts of a request that handlers take. Each fails with a diagnostic, as axum's own do not.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use heartwood_protocol::{Code, SessionId};
use serde::de::DeserializeOwned;

use crate::failure::{Answer, Failure};

pub(crate) struct Params<T>(pub T);

/// JSON, whatever its declared type. An empty body counts as `{}`.
pub(crate) struct Body<T>(pub T);

/// The session that the path names.
pub(crate) struct Session(pub SessionId);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let Query(params) =
            Query::try_from_uri(&parts.uri).map_err(|error| malformed("query", error))?;
        Ok(Self(params))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Answer<Self> {
        let body =
            Bytes::from_request(request, state).await.map_err(|error| malformed("body", error))?;
        let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        let json = if json.is_empty() { b"{}" } else { json };
        serde_json::from_slice(json).map(Self).map_err(|error| malformed("body", error))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Session {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let id = Path::<String>::from_request_parts(parts, state).await;
        Ok(Self(id.map_err(|error| malformed("path", error))?.parse()?))
    }
}

pub(crate) fn malformed(part: &str, why: impl ToString) -> Failure {
    Code::MalformedRequest
        .says(
            format!("the request's {part} is not what this route takes: {:.300}", why.to_string()),
            "/api/openapi.json describes each route",
        )
        .into()
}
