//! Verifying, exporting, reporting on and checkpointing the record.

use axum::Json;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use heartwood_protocol::SessionId;
use heartwood_protocol::evidence::{Claims, Loss, PROJECT_CHAIN, Published, Verification};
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
        .routes(routes!(verify_audit))
        .routes(routes!(export_audit))
        .routes(routes!(audit_report))
        .routes(routes!(make_checkpoint))
        .routes(routes!(list_losses, accept_losses))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Chain {
    #[param(value_type = Option<String>)]
    session: Option<SessionId>,
}

/// Check a session's record, or every session's, and the project's
#[utoipa::path(get, path = "/api/audit/verify", tag = "audit", params(Chain, Which),
    responses((status = OK, description = "Every chain is intact", body = Verification)))]
async fn verify_audit(
    project: Project,
    Params(Chain { session }): Params<Chain>,
) -> Answer<Json<Verification>> {
    project.work(|project| project.verification(session).map(Json)).await
}

/// Export a session's record, or without `session` the project's own
///
/// It holds no message, command, file name or output, and is sent only if all of it verifies.
#[utoipa::path(get, path = "/api/audit/export", tag = "audit", params(Chain, Which),
    responses((status = OK, description = "One record on each line", body = String, content_type = "application/x-ndjson")))]
async fn export_audit(
    project: Project,
    Params(Chain { session }): Params<Chain>,
) -> Answer<impl IntoResponse> {
    let name = format!("{}.jsonl", session.as_ref().map_or(PROJECT_CHAIN, SessionId::as_str));
    let lines = project.work(|project| project.export(session)).await?;
    Ok(download("application/x-ndjson", &name, lines))
}

/// Report on a session, or on every session, and on the project
///
/// A record that fails verification has a report too, which says so first.
#[utoipa::path(get, path = "/api/audit/report", tag = "audit", params(Chain, Which),
    responses((status = OK, description = "One self-contained page", body = String, content_type = "text/html")))]
async fn audit_report(
    project: Project,
    Params(Chain { session }): Params<Chain>,
) -> Answer<impl IntoResponse> {
    let page = project
        .work(|project| project.report(session).map(|report| crate::report_page(&report)))
        .await?;
    Ok(download("text/html", "audit-report.html", page))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewCheckpoint {
    /// Without it, the project's own record is signed.
    pub session: Option<SessionId>,
    /// A new folder, outside every project, on the gateway's host.
    pub output: String,
    #[serde(flatten)]
    pub claims: Claims,
}

/// Have a record signed by the project's signer, and publish it
#[utoipa::path(post, path = "/api/audit/checkpoint", tag = "audit", params(Which), request_body = NewCheckpoint,
    responses((status = OK, description = "It is published", body = Published)))]
async fn make_checkpoint(
    project: Project,
    Body(wanted): Body<NewCheckpoint>,
) -> Answer<Json<Published>> {
    project.work(|project| project.checkpoint(wanted).map(Json)).await
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Losses {
    losses: Vec<Loss>,
}

/// List the records that no longer reach their noted ends
#[utoipa::path(get, path = "/api/audit/losses", tag = "audit", params(Which),
    responses((status = OK, description = "The losses", body = Losses)))]
async fn list_losses(project: Project) -> Answer<Json<Losses>> {
    project.work(|project| project.losses().map(|losses| Json(Losses { losses }))).await
}

/// Record the losses, exactly as they were listed, so that work can go on
///
/// This ends the project's service.
#[utoipa::path(post, path = "/api/audit/losses", tag = "audit", params(Which), request_body = Losses,
    responses((status = OK, description = "Those that were accepted", body = Losses)))]
async fn accept_losses(project: Project, Body(shown): Body<Losses>) -> Answer<Json<Losses>> {
    project
        .work(|project| project.client.accept_losses(shown.losses.clone()).map(|()| Json(shown)))
        .await
}

fn download(kind: &str, name: &str, content: String) -> impl IntoResponse + use<> {
    let disposition = format!(r#"attachment; filename="{name}""#);
    ([(CONTENT_TYPE, kind.to_owned()), (CONTENT_DISPOSITION, disposition)], content)
}
