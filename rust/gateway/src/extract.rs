//! The parts of a request that handlers take. Each fails with a diagnostic, as axum's own do not.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::Uri;
use axum::http::request::Parts;
use heartwood_protocol::{Code, SessionId};
use serde::de::DeserializeOwned;
use url::form_urlencoded;

use crate::failure::{Answer, Failure};

/// The query, but for the `project` that every route takes.
pub(crate) struct Params<T>(pub T);

/// JSON, whatever its declared type. An empty body counts as `{}`.
pub(crate) struct Body<T>(pub T);

/// The session that the path names.
pub(crate) struct Session(pub SessionId);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        query(own_query(&parts.uri).as_bytes()).map(Self)
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Answer<Self> {
        let body =
            Bytes::from_request(request, state).await.map_err(|error| malformed("body", error))?;
        json(&body).map(Self)
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Session {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let id = Path::<String>::from_request_parts(parts, state).await;
        Ok(Self(id.map_err(|error| malformed("path", error))?.parse()?))
    }
}

pub(crate) fn json<T: DeserializeOwned>(body: &[u8]) -> Answer<T> {
    let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let json = if json.is_empty() { b"{}" } else { json };
    serde_json::from_slice(json).map_err(|error| malformed("body", error))
}

pub(crate) fn query<T: DeserializeOwned>(query: &[u8]) -> Answer<T> {
    let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query));
    serde_path_to_error::deserialize(pairs).map_err(|error| malformed("query", error))
}

pub(crate) fn own_query(uri: &Uri) -> String {
    let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs.filter(|(name, _)| name != "project"))
        .finish()
}

pub(crate) fn malformed(part: &str, why: impl ToString) -> Failure {
    Code::MalformedRequest
        .says(
            format!("the request's {part} is not what this route takes: {:.300}", why.to_string()),
            "/api/openapi.json describes each route",
        )
        .into()
}
