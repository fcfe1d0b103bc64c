//! Long jobs, and where files came from.

use axum::Json;
use axum::http::StatusCode;
use heartwood_protocol::jobs::{Job, JobLog, JobOrder};
use heartwood_protocol::provenance::{Provenance, Reproduction};
use heartwood_protocol::wire::Request;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Shared;
use crate::extract::{Body, Params};
use crate::failure::Answer;
use crate::project::{Project, Which};

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(list_jobs))
        .routes(routes!(read_job_log))
        .routes(routes!(cancel_job))
        .routes(routes!(explain_file))
        .routes(routes!(reproduce_file))
        .routes(routes!(stop_reproducing))
}

#[derive(Serialize, ToSchema)]
struct Jobs {
    jobs: Vec<Job>,
}

/// List the project's jobs, the latest first
#[utoipa::path(get, path = "/api/jobs", tag = "jobs", params(Which),
    responses((status = OK, description = "The jobs", body = Jobs)))]
async fn list_jobs(project: Project) -> Answer<Json<Jobs>> {
    project.work(|project| Ok(Json(Jobs { jobs: project.client.jobs()? }))).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct WantedLog {
    /// Without it, the latest.
    job: Option<String>,
    /// The `next` of the part before. Without it, the end of the log.
    from: Option<u64>,
}

/// Read up to 64 KiB of what a job has printed
#[utoipa::path(get, path = "/api/jobs/log", tag = "jobs", params(WantedLog, Which),
    responses((status = OK, description = "The job, and the text", body = JobLog)))]
async fn read_job_log(
    project: Project,
    Params(WantedLog { job, from }): Params<WantedLog>,
) -> Answer<Json<JobLog>> {
    project.work(move |project| project.client.job(JobOrder::Log { job, from }).map(Json)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct WantedJob {
    job: String,
}

/// Cancel a job
#[utoipa::path(post, path = "/api/jobs/cancel", tag = "jobs", params(Which), request_body = WantedJob,
    responses((status = OK, description = "The job", body = Job)))]
async fn cancel_job(
    project: Project,
    Body(WantedJob { job }): Body<WantedJob>,
) -> Answer<Json<Job>> {
    project.work(|project| Ok(Json(project.client.job(JobOrder::Cancel { job })?.job))).await
}

#[derive(Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
pub(crate) struct WantedFile {
    /// Relative to the project.
    pub path: String,
}

/// Show the steps behind a file
#[utoipa::path(get, path = "/api/why", tag = "provenance", params(WantedFile, Which),
    responses((status = OK, description = "The steps", body = Provenance)))]
async fn explain_file(
    project: Project,
    Params(WantedFile { path }): Params<WantedFile>,
) -> Answer<Json<Provenance>> {
    project.work(|project| project.client.why(path).map(Json)).await
}

/// Run those steps again in a copy, and compare the bytes
///
/// It answers when they have run. `/api/reproduce/stop` ends them.
#[utoipa::path(post, path = "/api/reproduce", tag = "provenance", params(Which), request_body = WantedFile,
    responses((status = OK, description = "Whether they match, and if not, why", body = Reproduction)))]
async fn reproduce_file(
    project: Project,
    Body(WantedFile { path }): Body<WantedFile>,
) -> Answer<Json<Reproduction>> {
    project.work(|project| project.client.reproduce(path).map(Json)).await
}

/// End every reproduction that is under way
#[utoipa::path(post, path = "/api/reproduce/stop", tag = "provenance", params(Which),
    responses((status = NO_CONTENT, description = "They have been told to end")))]
async fn stop_reproducing(project: Project) -> Answer<StatusCode> {
    project
        .work(|project| {
            project.client.order(&Request::StopReproducing).map(|()| StatusCode::NO_CONTENT)
        })
        .await
}
