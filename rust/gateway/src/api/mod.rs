//! The JSON API. Programs may rely on it, unlike on the routes under `/ui`.
//!
//! Routes and their description come from the same declarations, so neither can lack the other.

mod audit;
mod data;
mod files;
mod jobs;
mod local;
mod project;
mod repairs;
mod sessions;
mod skills;

use std::collections::HashSet;
use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Json, Router};
use heartwood_ingress::{Admitted, PAGE_TOKEN_HEADER, Refusal};
use serde::Serialize;
use utoipa::openapi::security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};
use utoipa::{OpenApi, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) use self::audit::NewCheckpoint;
pub(crate) use self::data::{Revision, WantedReview};
pub(crate) use self::jobs::WantedFile;
use crate::Shared;
use crate::extract::malformed;
use crate::failure::{Answer, Failure};

#[derive(OpenApi)]
#[openapi(
    info(title = "Heartwood", description = "Later versions add routes, fields and values, and remove none."),
    servers((url = "..", description = "Wherever the gateway is, behind any proxy")),
    security(("launch-token" = []), ("page-token" = [])),
    components(schemas(Failure))
)]
struct Description;

pub(crate) fn routes() -> Router<Shared> {
    let (router, mut description) = OpenApiRouter::with_openapi(Description::openapi())
        .routes(routes!(page_token))
        .merge(project::routes())
        .merge(local::routes())
        .merge(sessions::routes())
        .merge(files::routes())
        .merge(jobs::routes())
        .merge(repairs::routes())
        .merge(data::routes())
        .merge(skills::routes())
        .merge(audit::routes())
        .split_for_parts();

    let components = description.components.get_or_insert_default();
    components.add_security_scheme(
        "launch-token",
        SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)),
    );
    components.add_security_scheme(
        "page-token",
        SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::new(PAGE_TOKEN_HEADER))),
    );
    let failure = ResponseBuilder::new()
        .description("What went wrong, and what to do next")
        .content(
            "application/json",
            ContentBuilder::new().schema(Some(Ref::from_schema_name("Failure"))).build(),
        )
        .build();
    for item in description.paths.paths.values_mut() {
        for operation in [&mut item.get, &mut item.post, &mut item.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".to_owned(), failure.clone().into());
        }
    }
    let parameters = Arc::new(parameters(&description));
    router
        .route_layer(middleware::from_fn_with_state(parameters, refuse_unknown_parameters))
        .route("/api/openapi.json", get(async || Json(description)))
}

/// Each route's path, with the name of one of its parameters.
type Parameters = HashSet<(String, String)>;

fn parameters(description: &utoipa::openapi::OpenApi) -> Parameters {
    let described = serde_json::json!(description.paths);
    let mut known = Parameters::new();
    for (path, item) in described.as_object().into_iter().flatten() {
        let operations = item.as_object().into_iter().flat_map(|item| item.values());
        let all = operations.filter_map(|operation| operation["parameters"].as_array()).flatten();
        let names = all
            .filter(|parameter| parameter["in"] == "query")
            .filter_map(|parameter| parameter["name"].as_str());
        known.extend(names.map(|name| (path.clone(), name.to_owned())));
    }
    known
}

/// A misspelt `project` would otherwise act on another one.
async fn refuse_unknown_parameters(
    State(known): State<Arc<Parameters>>,
    path: MatchedPath,
    request: Request,
    next: Next,
) -> Answer<Response> {
    let query = request.uri().query().unwrap_or_default();
    let mut names =
        url::form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name.into_owned());
    match names.find(|name| !known.contains(&(path.as_str().to_owned(), name.clone()))) {
        Some(name) => Err(malformed("query", format!("unknown parameter `{name}`"))),
        None => Ok(next.run(request).await),
    }
}

#[derive(Serialize, ToSchema)]
struct PageToken {
    token: String,
}

/// Get the token that writes need behind a proxy
///
/// It is good for the `Origin` that this request states, until the gateway ends.
#[utoipa::path(post, path = "/api/page-token", tag = "gateway", responses((status = OK, description = "The token", body = PageToken)))]
async fn page_token(
    State(gateway): State<Shared>,
    Extension(request): Extension<Admitted>,
) -> Answer<Json<PageToken>> {
    let origin = request.origin.ok_or(Refusal::MissingOrigin)?;
    Ok(Json(PageToken { token: gateway.config.ingress.page_token(&origin) }))
}
