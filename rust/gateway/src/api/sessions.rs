//! Sessions: the same commands and the same view as in every other interface.

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use heartwood_protocol::wire::{Request, Response};
use heartwood_protocol::{Change, Command, CommandId, History, SessionSummary, UndoPlan, View};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Shared;
use crate::extract::{Body, Params, Session};
use crate::failure::Answer;
use crate::project::{Project, Which};

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(list_sessions))
        .routes(routes!(get_view, delete_session))
        .routes(routes!(send_command))
        .routes(routes!(get_transcript))
        .routes(routes!(list_changes))
        .routes(routes!(plan_undo))
}

#[derive(Serialize, ToSchema)]
struct Sessions {
    sessions: Vec<SessionSummary>,
}

/// List the sessions, the last used first
#[utoipa::path(get, path = "/api/sessions", tag = "sessions", params(Which),
    responses((status = OK, description = "The sessions", body = Sessions)))]
async fn list_sessions(project: Project) -> Answer<Json<Sessions>> {
    project.work(|project| Ok(Json(Sessions { sessions: project.sessions()? }))).await
}

fn view(response: Response) -> Option<Json<View>> {
    if let Response::View { view } = response { Some(Json(*view)) } else { None }
}

/// Show where a session stands
///
/// Any valid id names a session, which is empty until its first command.
#[utoipa::path(get, path = "/api/sessions/{id}", tag = "sessions", params(("id" = String, Path), Which),
    responses((status = OK, description = "The view", body = View)))]
async fn get_view(project: Project, Session(session): Session) -> Answer<Json<View>> {
    project.work(|project| project.client.ask(&Request::View { session }, view)).await
}

/// Delete a session's conversation and record
#[utoipa::path(delete, path = "/api/sessions/{id}", tag = "sessions", params(("id" = String, Path), Which),
    responses((status = NO_CONTENT, description = "Deleted, and the deletion recorded")))]
async fn delete_session(project: Project, Session(session): Session) -> Answer<StatusCode> {
    project.work(|project| project.client.order(&Request::DeleteSession { session })).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Order {
    command: Command,
    /// For retries: a command sent again under one id takes effect once.
    id: Option<CommandId>,
    /// Answer only when the session next rests. True by default.
    wait: Option<bool>,
}

/// Send a message, a decision or another command
#[utoipa::path(post, path = "/api/sessions/{id}/commands", tag = "sessions",
    params(("id" = String, Path), Which), request_body = Order,
    responses(
        (status = OK, description = "The view, once the session rests", body = View),
        (status = NO_CONTENT, description = "Recorded; sent when `wait` is false"),
    ))]
async fn send_command(
    project: Project,
    Session(session): Session,
    Body(Order { command, id, wait }): Body<Order>,
) -> Answer<axum::response::Response> {
    let (id, follow) = (id.unwrap_or_else(CommandId::random), wait.unwrap_or(true));
    let work = move |project: Project| {
        let mut responses =
            project.client.request(&Request::Command { session, id, command, follow })?;
        responses.try_fold(None, |last, response| Ok(view(response?).or(last)))
    };
    Ok(project
        .work(work)
        .await?
        .map_or(StatusCode::NO_CONTENT.into_response(), Json::into_response))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Page {
    /// The `earlier` of the page after the one wanted. Without it, the last page.
    before: Option<u64>,
}

/// Read a page of the transcript
#[utoipa::path(get, path = "/api/sessions/{id}/transcript", tag = "sessions", params(("id" = String, Path), Page, Which),
    responses((status = OK, description = "The page", body = History)))]
async fn get_transcript(
    project: Project,
    Session(session): Session,
    Params(Page { before }): Params<Page>,
) -> Answer<Json<History>> {
    project.work(move |project| project.history(session, before).map(Json)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct OneFile {
    /// Only this file, with its diffs in full.
    path: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Changes {
    changes: Vec<Change>,
}

/// List what the session's actions made, changed and removed
#[utoipa::path(get, path = "/api/sessions/{id}/changes", tag = "sessions", params(("id" = String, Path), OneFile, Which),
    responses((status = OK, description = "The changes that can still be undone", body = Changes)))]
async fn list_changes(
    project: Project,
    Session(session): Session,
    Params(OneFile { path }): Params<OneFile>,
) -> Answer<Json<Changes>> {
    project.work(|project| Ok(Json(Changes { changes: project.changes(session, path)? }))).await
}

/// Show what an undo would do
///
/// Nothing is undone. Send the `undo` command with the plan's `set` for that.
#[utoipa::path(get, path = "/api/sessions/{id}/undo", tag = "sessions", params(("id" = String, Path), Which),
    responses((status = OK, description = "The plan", body = UndoPlan)))]
async fn plan_undo(project: Project, Session(session): Session) -> Answer<Json<UndoPlan>> {
    project.work(|project| project.undo_plan(session).map(Json)).await
}
