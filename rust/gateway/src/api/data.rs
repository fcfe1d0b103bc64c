//! Controlled data. These answers can hold real values, and are for the researcher alone.

use axum::Json;
use heartwood_protocol::data::{
    Data, DataOrder, Draft, Released, Rule, Run, RunReview, WantedData,
};
use heartwood_protocol::sent::{Sent, WantedSent};
use heartwood_protocol::visibility::HeldKind;
use heartwood_protocol::{Digest, SessionId};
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
        .routes(routes!(list_data))
        .routes(routes!(inspect_data))
        .routes(routes!(revise_data))
        .routes(routes!(add_data))
        .routes(routes!(open_data))
        .routes(routes!(close_data))
        .routes(routes!(keep_held))
        .routes(routes!(remove_data))
        .routes(routes!(approve_route))
        .routes(routes!(revoke_route))
        .routes(routes!(run_on_data))
        .routes(routes!(stop_run))
        .routes(routes!(review_run))
        .routes(routes!(read_output))
        .routes(routes!(release_output))
        .routes(routes!(discard_run))
        .routes(routes!(list_sent))
}

async fn listed(project: Project, order: DataOrder) -> Answer<Json<Data>> {
    project.work(|project| project.client.data(order).map(Json)).await
}

/// List what the model can see, the held files, the datasets, and the runs in quarantine
#[utoipa::path(get, path = "/api/data", tag = "data", params(Which),
    responses((status = OK, description = "How the data stands", body = Data)))]
async fn list_data(project: Project) -> Answer<Json<Data>> {
    listed(project, DataOrder::List).await
}

/// Read data once, and describe the stand-in that it would get
#[utoipa::path(post, path = "/api/data/inspect", tag = "data", params(Which), request_body = WantedData,
    responses((status = OK, description = "A draft, which is kept for a day", body = Draft)))]
async fn inspect_data(project: Project, Body(wanted): Body<WantedData>) -> Answer<Json<Draft>> {
    project.work(|project| project.client.inspect_data(wanted).map(Json)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct DataAddition {
    draft: String,
    /// Each is `all`, `COLUMN` or `FILE:COLUMN`. Without them, the stand-in is the one last shown.
    keep_levels: Option<Vec<String>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Revision {
    pub draft: String,
    /// Each is `all`, `COLUMN` or `FILE:COLUMN`.
    pub keep_levels: Vec<String>,
}

/// Make a draft's stand-in again, with these columns' common levels
#[utoipa::path(post, path = "/api/data/revise", tag = "data", params(Which), request_body = Revision,
    responses((status = OK, description = "The draft as it is now", body = Draft)))]
async fn revise_data(
    project: Project,
    Body(Revision { draft, keep_levels }): Body<Revision>,
) -> Answer<Json<Draft>> {
    project.work(|project| project.client.revise_data(draft, keep_levels).map(Json)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Paths {
    /// `.` is the project.
    paths: Vec<String>,
}

/// Let the model read files or folders
#[utoipa::path(post, path = "/api/data/open", tag = "data", params(Which), request_body = Paths,
    responses((status = OK, description = "How the data stands", body = Data)))]
async fn open_data(project: Project, Body(Paths { paths }): Body<Paths>) -> Answer<Json<Data>> {
    listed(project, DataOrder::Open { paths }).await
}

/// Hold files or folders from the model
#[utoipa::path(post, path = "/api/data/close", tag = "data", params(Which), request_body = Paths,
    responses((status = OK, description = "How the data stands", body = Data)))]
async fn close_data(project: Project, Body(Paths { paths }): Body<Paths>) -> Answer<Json<Data>> {
    listed(project, DataOrder::Close { paths }).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct KeptGroup {
    folder: String,
    kind: HeldKind,
}

/// Note that a group of held files is to stay held, so that nobody is asked about it again
#[utoipa::path(post, path = "/api/data/keep", tag = "data", params(Which), request_body = KeptGroup,
    responses((status = OK, description = "How the data stands", body = Data)))]
async fn keep_held(
    project: Project,
    Body(KeptGroup { folder, kind }): Body<KeptGroup>,
) -> Answer<Json<Data>> {
    listed(project, DataOrder::Keep { folder, of: kind }).await
}

/// Declare a draft's data controlled
#[utoipa::path(post, path = "/api/data/add", tag = "data", params(Which), request_body = DataAddition,
    responses((status = OK, description = "How the data stands", body = Data)))]
async fn add_data(
    project: Project,
    Body(DataAddition { draft, keep_levels }): Body<DataAddition>,
) -> Answer<Json<Data>> {
    listed(project, DataOrder::Add { draft, keep_levels }).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct DataRemoval {
    name: String,
}

/// Declare that a dataset is not controlled
#[utoipa::path(post, path = "/api/data/remove", tag = "data", params(Which), request_body = DataRemoval,
    responses((status = OK, description = "How the data stands", body = Data)))]
async fn remove_data(
    project: Project,
    Body(DataRemoval { name }): Body<DataRemoval>,
) -> Answer<Json<Data>> {
    listed(project, DataOrder::Remove { name }).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RouteApproval {
    /// As `GET /api/data` showed it.
    route: String,
}

/// Approve the connected model for controlled data
///
/// With its next message, the whole project is controlled for good.
#[utoipa::path(post, path = "/api/data/approve-route", tag = "data", params(Which), request_body = RouteApproval,
    responses((status = OK, description = "How the data stands", body = Data)))]
async fn approve_route(
    project: Project,
    Body(RouteApproval { route }): Body<RouteApproval>,
) -> Answer<Json<Data>> {
    listed(project, DataOrder::ApproveRoute { route }).await
}

/// Take the connected model's approval back
#[utoipa::path(post, path = "/api/data/revoke-route", tag = "data", params(Which),
    responses((status = OK, description = "How the data stands", body = Data)))]
async fn revoke_route(project: Project) -> Answer<Json<Data>> {
    listed(project, DataOrder::RevokeRoute).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewRun {
    /// A program and its arguments.
    command: Vec<String>,
    #[serde(default)]
    skills: Vec<String>,
    /// In seconds.
    timeout: Option<u32>,
}

/// Run a command on the real data, and wait for it
#[utoipa::path(post, path = "/api/data/run", tag = "data", params(Which), request_body = NewRun,
    responses((status = OK, description = "The run, whether it worked or not", body = Run)))]
async fn run_on_data(
    project: Project,
    Body(NewRun { command, skills, timeout }): Body<NewRun>,
) -> Answer<Json<Run>> {
    let order = DataOrder::Run { command, skills, timeout: timeout.map(u64::from) };
    project.work(|project| project.client.run_on_data(order, |_, _| {}).map(Json)).await
}

/// Stop a run that the researcher started; the agent's is stopped by pausing its session
#[utoipa::path(post, path = "/api/data/stop", tag = "data", params(Which),
    responses((status = OK, description = "How the data stands", body = Data)))]
async fn stop_run(project: Project) -> Answer<Json<Data>> {
    listed(project, DataOrder::StopRun).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct WantedReview {
    /// By default, the latest.
    pub run: Option<String>,
    /// `all-of-us`, which is the default, `cms`, `opensafely`, `acro` or a number.
    #[serde(default)]
    #[param(value_type = Option<String>)]
    pub rule: Rule,
}

/// Check a run's outputs
#[utoipa::path(get, path = "/api/data/review", tag = "data", params(WantedReview, Which),
    responses((status = OK, description = "Each output with its findings", body = RunReview)))]
async fn review_run(
    project: Project,
    Params(WantedReview { run, rule }): Params<WantedReview>,
) -> Answer<Json<RunReview>> {
    project.work(move |project| project.client.review_run(run, rule).map(Json)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct WantedOutput {
    run: String,
    /// Of an output, or of its suppressed copy under the rule.
    sha256: Digest,
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    rule: Rule,
}

#[derive(Serialize, ToSchema)]
struct OutputContent {
    base64: String,
    truncated: bool,
}

/// Read an output in quarantine
#[utoipa::path(post, path = "/api/data/content", tag = "data", params(Which), request_body = WantedOutput,
    responses((status = OK, description = "Its first 8 MiB", body = OutputContent)))]
async fn read_output(
    project: Project,
    Body(WantedOutput { run, sha256, rule }): Body<WantedOutput>,
) -> Answer<Json<OutputContent>> {
    let (base64, is_whole) =
        project.work(move |project| project.client.output(run, sha256, rule)).await?;
    Ok(Json(OutputContent { base64, truncated: !is_whole }))
}

/// Let an output into the project, and so to the model
#[utoipa::path(post, path = "/api/data/release", tag = "data", params(Which), request_body = WantedOutput,
    responses((status = OK, description = "Where it is", body = Released)))]
async fn release_output(
    project: Project,
    Body(WantedOutput { run, sha256, rule }): Body<WantedOutput>,
) -> Answer<Json<Released>> {
    project.work(move |project| project.client.release(run, sha256, rule).map(Json)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RunDiscard {
    run: String,
}

/// Delete a run's outputs from the quarantine
#[utoipa::path(post, path = "/api/data/discard", tag = "data", params(Which), request_body = RunDiscard,
    responses((status = OK, description = "How the data stands", body = Data)))]
async fn discard_run(
    project: Project,
    Body(RunDiscard { run }): Body<RunDiscard>,
) -> Answer<Json<Data>> {
    listed(project, DataOrder::Discard { run }).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct WantedRequest {
    /// Without it, every session's requests are listed.
    #[param(value_type = Option<String>)]
    session: Option<SessionId>,
    /// The request whose body is wanted.
    number: Option<usize>,
    /// List only the requests that hold this text.
    search: Option<String>,
}

/// List what was sent to models
#[utoipa::path(get, path = "/api/data/sent", tag = "data", params(WantedRequest, Which),
    responses((status = OK, description = "The requests", body = Sent)))]
async fn list_sent(
    project: Project,
    Params(WantedRequest { session, number, search }): Params<WantedRequest>,
) -> Answer<Json<Sent>> {
    project
        .work(move |project| project.sent(WantedSent { session, number, search }).map(Json))
        .await
}
