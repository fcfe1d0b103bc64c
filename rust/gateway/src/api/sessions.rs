//! A command to a session, which is one of two methods.

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use heartwood_protocol::methods::{FollowCommand, Route, SendCommand, Verb};
use heartwood_protocol::{Command, CommandId, View};
use serde::Deserialize;
use utoipa::ToSchema;

use super::description::{JsonApi, Shape};
use crate::extract::{Body, Session};
use crate::failure::Answer;
use crate::project::Project;

pub(super) fn offer(api: &mut JsonApi) {
    let route = |name, verb, path, doc| Route { name, area: "sessions", verb, path, doc };

    let doc = "Send a message, a decision or another command
        The reply is the view once the session rests, or with `wait` false, nothing.";
    api.offer(
        &route("send_command", Verb::Post, "/api/sessions/{id}/commands", doc),
        &Shape::of::<Order>(),
        &Shape::of::<View>().or_nothing(),
        send_command,
    );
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

async fn send_command(
    project: Project,
    Session(session): Session,
    Body(Order { command, id, wait }): Body<Order>,
) -> Answer<axum::response::Response> {
    let request = SendCommand { session, id: id.unwrap_or_else(CommandId::random), command };
    let work = move |Project { client, .. }| match wait.unwrap_or(true) {
        true => client.call(FollowCommand(request)).map(|view| Json(view).into_response()),
        false => client.call(request).map(|()| StatusCode::NO_CONTENT.into_response()),
    };
    project.work(work).await
}
