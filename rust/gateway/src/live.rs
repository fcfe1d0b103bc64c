//! A feed's way to a page: a WebSocket, or polling where a proxy lets none through.
//!
//! Both send the same updates from the same cursor, so a page can change between them at any time.

use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Json, Router};
use heartwood_ingress::{Admitted, Origin, Refusal};
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::Shared;
use crate::extract::Params;
use crate::failure::Answer;
use crate::feed::{Cursor, Feed, Update};
use crate::pages::InSession;
use crate::project::{Project, blocking};

pub(crate) const SOCKET_PATH: &str = "/ui/socket";

/// The longest that a page hears nothing. Terra's proxy gives a request sixty seconds.
const SILENCE: Duration = Duration::from_secs(20);
/// For a socket's greeting, and for a page to take an update.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_GREETING_BYTES: usize = 16 << 10;

pub(crate) fn routes() -> Router<Shared> {
    Router::new().route("/ui/poll", get(poll)).route(SOCKET_PATH, get(upgrade))
}

async fn poll(
    State(gateway): State<Shared>,
    project: Project,
    Params(InSession { session }): Params<InSession>,
    Params(cursor): Params<Cursor>,
) -> Json<Update> {
    Json(next(&mut gateway.feeds.subscribe(&project, &session), &cursor).await)
}

async fn next(feed: &mut watch::Receiver<Feed>, cursor: &Cursor) -> Update {
    let mut update = None;
    let news = feed.wait_for(|feed| {
        update = feed.since(cursor);
        update.is_some()
    });
    drop(timeout(SILENCE, news).await);
    update.unwrap_or_else(|| cursor.unchanged())
}

/// A socket's first message. A browser can put no token in the handshake, so until this has passed
/// nothing is looked up, not even whether the folder exists.
#[derive(Deserialize)]
struct Greeting {
    token: String,
    project: String,
    session: heartwood_protocol::SessionId,
    cursor: Cursor,
}

async fn upgrade(
    State(gateway): State<Shared>,
    Extension(request): Extension<Admitted>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Answer<Response> {
    let upgrade = upgrade.map_err(|_| Refusal::BadHeader)?;
    let upgrade = upgrade
        .max_message_size(MAX_GREETING_BYTES)
        .max_frame_size(MAX_GREETING_BYTES)
        .read_buffer_size(4096);
    Ok(upgrade.on_upgrade(async |socket| _ = converse(gateway, request.origin, socket).await))
}

async fn converse(gateway: Shared, origin: Option<Origin>, mut socket: WebSocket) -> Option<()> {
    let greeting = timeout(PATIENCE, socket.recv()).await.ok()??.ok()?;
    let Greeting { token, project, session, mut cursor } =
        serde_json::from_slice(&greeting.into_data()).ok()?;
    gateway.config.ingress.check_token(origin.as_ref(), &token).ok()?;
    let feeds = gateway.feeds.clone();
    let project = blocking(move || Project::at(&gateway.config, &project)).await.ok()?;
    let mut feed = feeds.subscribe(&project, &session);

    // Tells the page at once that the socket works, however long the session takes to open.
    let mut update = cursor.unchanged();
    loop {
        let text = Message::text(serde_json::to_string(&update).ok()?);
        timeout(PATIENCE, socket.send(text)).await.ok()?.ok()?;
        if update.must_reload || update.ended.is_some() {
            return timeout(PATIENCE, socket.send(Message::Close(None))).await.ok()?.ok();
        }
        cursor = update.cursor;
        update = loop {
            tokio::select! {
                update = next(&mut feed, &cursor) => break update,
                // Reading answers the proxy's pings, and notices that the page has gone.
                message = socket.recv() => drop(message?.ok()?),
            }
        };
    }
}
