//! The project's files, always inside JSON, so that no browser can take one for a page of ours.

use axum::Json;
use heartwood_protocol::Listing;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Shared;
use crate::extract::Params;
use crate::failure::Answer;
use crate::project::{Project, Which};

const SHOWN_BYTES: u64 = 1 << 20;

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(list_files)).routes(routes!(get_text))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Place {
    /// Relative to the project. By default, the project itself.
    #[serde(default)]
    #[param(required = false)]
    path: String,
}

/// List a folder
#[utoipa::path(get, path = "/api/files", tag = "files", params(Place, Which),
    responses((status = OK, description = "Up to 5,000 entries, by name", body = Listing)))]
async fn list_files(
    project: Project,
    Params(Place { path }): Params<Place>,
) -> Answer<Json<Listing>> {
    project.work(|project| project.listing(path).map(Json)).await
}

#[derive(Serialize, ToSchema)]
struct FileText {
    path: String,
    text: String,
    /// The file is longer than this.
    truncated: bool,
}

/// Read a text file
#[utoipa::path(get, path = "/api/files/content", tag = "files", params(Place, Which),
    responses((status = OK, description = "Its first 1 MiB", body = FileText)))]
async fn get_text(
    project: Project,
    Params(Place { path }): Params<Place>,
) -> Answer<Json<FileText>> {
    let (path, text, is_whole) = project.work(|project| project.text(path, SHOWN_BYTES)).await?;
    Ok(Json(FileText { path, text, truncated: !is_whole }))
}
