//! Models that Heartwood fetches and runs itself. Long work is begun here, and followed by its status.

use axum::Json;
use heartwood_protocol::local::{
    DownloadPlan, LocalOrder, LocalStatus, Managed, Placement, StartPlan, Task, Wanted,
};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Shared;
use crate::extract::Body;
use crate::failure::Answer;
use crate::project::{Project, Which};

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(local_status))
        .routes(routes!(managed_models))
        .routes(routes!(plan_download))
        .routes(routes!(begin_task))
        .routes(routes!(cancel_task))
        .routes(routes!(plan_start))
        .routes(routes!(start_runtime))
        .routes(routes!(stop_runtime))
}

async fn order(project: Project, order: LocalOrder) -> Answer<Json<LocalStatus>> {
    project.work(|project| project.client.order_local(order, |_| {}).map(Json)).await
}

/// Show how the task and the runtime stand
#[utoipa::path(get, path = "/api/local", tag = "local", params(Which),
    responses((status = OK, description = "The status", body = LocalStatus)))]
async fn local_status(project: Project) -> Answer<Json<LocalStatus>> {
    order(project, LocalOrder::Status).await
}

/// List the catalog and the project's models, and which fit here
#[utoipa::path(get, path = "/api/local/models", tag = "local", params(Which),
    responses((status = OK, description = "The best of the catalog first", body = Managed)))]
async fn managed_models(project: Project) -> Answer<Json<Managed>> {
    project.work(|project| project.managed().map(Json)).await
}

/// Show what a download would involve
#[utoipa::path(post, path = "/api/local/inspect", tag = "local", params(Which), request_body = Wanted,
    responses((status = OK, description = "The plan", body = DownloadPlan)))]
async fn plan_download(project: Project, Body(wanted): Body<Wanted>) -> Answer<Json<DownloadPlan>> {
    project.work(|project| project.download_plan(wanted).map(Json)).await
}

/// Begin to download, import, export or remove a model, or to install a runtime
///
/// This is the consent to it. A model that is downloaded or imported becomes the project's.
#[utoipa::path(post, path = "/api/local/task", tag = "local", params(Which), request_body = Task,
    responses((status = OK, description = "It has begun", body = LocalStatus)))]
async fn begin_task(project: Project, Body(task): Body<Task>) -> Answer<Json<LocalStatus>> {
    order(project, LocalOrder::Do { task, follow: false }).await
}

/// Stop the task; a download can be resumed
#[utoipa::path(post, path = "/api/local/cancel", tag = "local", params(Which),
    responses((status = OK, description = "It has ended", body = LocalStatus)))]
async fn cancel_task(project: Project) -> Answer<Json<LocalStatus>> {
    order(project, LocalOrder::Cancel).await
}

/// Show how the project's model would be started
#[utoipa::path(post, path = "/api/local/plan", tag = "local", params(Which), request_body = Placement,
    responses((status = OK, description = "The plan", body = StartPlan)))]
async fn plan_start(project: Project, Body(placement): Body<Placement>) -> Answer<Json<StartPlan>> {
    project.work(|project| project.start_plan(placement).map(Json)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Start {
    #[serde(default)]
    placement: Placement,
    /// The plan's `allocation.command`. Slurm is asked for exactly that, or for nothing.
    agreed: Option<Vec<String>>,
}

/// Begin to start the project's model
#[utoipa::path(post, path = "/api/local/start", tag = "local", params(Which), request_body = Start,
    responses((status = OK, description = "It has begun", body = LocalStatus)))]
async fn start_runtime(
    project: Project,
    Body(Start { placement, agreed }): Body<Start>,
) -> Answer<Json<LocalStatus>> {
    order(project, LocalOrder::Start { placement, agreed, follow: false }).await
}

/// End the model, and give back its allocation
#[utoipa::path(post, path = "/api/local/stop", tag = "local", params(Which),
    responses((status = OK, description = "It has ended", body = LocalStatus)))]
async fn stop_runtime(project: Project) -> Answer<Json<LocalStatus>> {
    order(project, LocalOrder::Stop).await
}
