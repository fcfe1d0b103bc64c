//! Verifying and exporting the record.

use axum::Json;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use heartwood_protocol::{SessionId, Verification};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Shared;
use crate::extract::Params;
use crate::failure::Answer;
use crate::project::{Project, Which};

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(verify_audit)).routes(routes!(export_audit))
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
    let name = session.as_ref().map_or("heartwood.project", SessionId::as_str);
    let disposition = format!(r#"attachment; filename="{name}.jsonl""#);
    let lines = project.work(|project| project.export(session)).await?;
    Ok((
        [(CONTENT_TYPE, "application/x-ndjson".to_owned()), (CONTENT_DISPOSITION, disposition)],
        lines,
    ))
}
