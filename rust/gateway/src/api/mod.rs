//! The JSON API. Programs may rely on it, unlike on the routes under `/ui`.
//!
//! Most routes are one method each, and follow from the table. The others are listed here: each
//! takes a key, several methods, or a reply that is not JSON.

mod audit;
mod description;
mod project;
mod sessions;
mod table;

use std::collections::HashSet;
use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Json, Router};
use heartwood_ingress::{Admitted, Refusal};
use heartwood_protocol::methods::{self, Route, Verb};
use heartwood_protocol::{ListedSpecialist, Specialist};
use serde::Serialize;
use utoipa::ToSchema;

use self::description::{JsonApi, Shape};
use crate::Shared;
use crate::extract::malformed;
use crate::failure::Answer;

pub(crate) fn routes() -> Router<Shared> {
    let mut api = JsonApi::new();
    methods::routes(&mut api);
    project::offer(&mut api);
    sessions::offer(&mut api);
    audit::offer(&mut api);
    let doc = "Get the token that writes need behind a proxy
        It is good for the `Origin` that this request states, until the gateway ends.";
    let route = Route {
        name: "page_token",
        area: "gateway",
        verb: Verb::Post,
        path: "/api/page-token",
        doc,
    };
    api.offer(&route, &Shape::of::<()>(), &Shape::of::<PageToken>(), page_token);
    let doc = "List the specialists, whom the command `consult` asks";
    let route = Route {
        name: "list_specialists",
        area: "skills",
        verb: Verb::Get,
        path: "/api/specialists",
        doc,
    };
    api.offer(&route, &Shape::of::<()>(), &Shape::of::<Specialists>(), list_specialists);

    let JsonApi { router, document, parameters } = api;
    let document = Arc::new(document);
    router
        .route_layer(middleware::from_fn_with_state(
            Arc::new(parameters),
            refuse_unknown_parameters,
        ))
        .route("/api/openapi.json", get(async || Json(document)))
}

/// A misspelt `project` would otherwise act on another one.
async fn refuse_unknown_parameters(
    State(known): State<Arc<HashSet<(&'static str, String)>>>,
    path: MatchedPath,
    request: Request,
    next: Next,
) -> Answer<Response> {
    let query = request.uri().query().unwrap_or_default();
    let mut names =
        url::form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name.into_owned());
    match names.find(|name| !known.contains(&(path.as_str(), name.clone()))) {
        Some(name) => Err(malformed("query", format!("unknown parameter `{name}`"))),
        None => Ok(next.run(request).await),
    }
}

#[derive(Serialize, ToSchema)]
struct PageToken {
    token: String,
}

async fn page_token(
    State(gateway): State<Shared>,
    Extension(request): Extension<Admitted>,
) -> Answer<Json<PageToken>> {
    let origin = request.origin.ok_or(Refusal::MissingOrigin)?;
    Ok(Json(PageToken { token: gateway.config.ingress.page_token(&origin) }))
}

#[derive(Serialize, ToSchema)]
struct Specialists {
    specialists: Vec<ListedSpecialist>,
}

async fn list_specialists() -> Json<Specialists> {
    Json(Specialists { specialists: Specialist::ALL.map(Specialist::listed).into() })
}
