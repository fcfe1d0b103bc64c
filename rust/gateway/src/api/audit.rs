//! Exporting, reporting on and checkpointing the record, and accepting a loss.

use axum::Json;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use heartwood_protocol::SessionId;
use heartwood_protocol::evidence::{PROJECT_CHAIN, Published};
use heartwood_protocol::methods::{AuditReport, ExportAudit, Losses, MakeCheckpoint, Route, Verb};

use super::description::{JsonApi, Shape};
use crate::extract::{Body, Params};
use crate::failure::Answer;
use crate::project::Project;

pub(super) fn offer(api: &mut JsonApi) {
    let route = |name, verb, path, doc| Route { name, area: "audit", verb, path, doc };

    let doc = "Export a session's record, or without `session` the project's own
        It holds no message, command, file name or output, and is sent only if all of it verifies.";
    api.offer(
        &route("export_audit", Verb::Get, "/api/audit/export", doc),
        &Shape::of::<ExportAudit>(),
        &Shape::text("application/x-ndjson"),
        export_audit,
    );

    let doc = "Report on a session, or on every session, and on the project
        A record that fails verification has a report too, which says so first.";
    api.offer(
        &route("audit_report", Verb::Get, "/api/audit/report", doc),
        &Shape::of::<AuditReport>(),
        &Shape::text("text/html"),
        audit_report,
    );

    let doc = "Have a record signed by the project's signer, and publish it";
    api.offer(
        &route("make_checkpoint", Verb::Post, "/api/audit/checkpoint", doc),
        &Shape::of::<MakeCheckpoint>(),
        &Shape::of::<Published>(),
        make_checkpoint,
    );

    let doc = "Record the losses, exactly as they were listed, so that work can go on
        This ends the project's service.";
    api.offer(
        &route("accept_losses", Verb::Post, "/api/audit/losses", doc),
        &Shape::of::<Losses>(),
        &Shape::of::<Losses>(),
        accept_losses,
    );
}

async fn export_audit(
    project: Project,
    Params(request): Params<ExportAudit>,
) -> Answer<impl IntoResponse> {
    let name =
        format!("{}.jsonl", request.session.as_ref().map_or(PROJECT_CHAIN, SessionId::as_str));
    let lines = project.call(request).await?;
    Ok(download("application/x-ndjson", &name, lines))
}

async fn audit_report(
    project: Project,
    Params(request): Params<AuditReport>,
) -> Answer<impl IntoResponse> {
    let page = crate::report_page(&project.call(request).await?);
    Ok(download("text/html", "audit-report.html", page))
}

async fn make_checkpoint(
    project: Project,
    Body(wanted): Body<MakeCheckpoint>,
) -> Answer<Json<Published>> {
    project.work(|project| project.client.make_checkpoint(wanted).map(Json)).await
}

async fn accept_losses(project: Project, Body(shown): Body<Losses>) -> Answer<Json<Losses>> {
    project
        .work(|project| project.client.accept_losses(shown.losses.clone()).map(|()| Json(shown)))
        .await
}

fn download(kind: &str, name: &str, content: String) -> impl IntoResponse + use<> {
    let disposition = format!(r#"attachment; filename="{name}""#);
    ([(CONTENT_TYPE, kind.to_owned()), (CONTENT_DISPOSITION, disposition)], content)
}
