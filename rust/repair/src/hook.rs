//! The door for error webhooks. It only queues, and the token in its URL is all that opens it.

use std::collections::VecDeque;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::header::RETRY_AFTER;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use heartwood_project::Project;
use heartwood_protocol::repair::{Fault, Frame};
use heartwood_protocol::{Code, Diagnostic, Digest, RepairId, Result};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use crate::{credentials, repairs, trace};

pub const PATH: &str = "/hook/";
const MAX_BODY: usize = 1 << 20;
const MAX_FAULTS: usize = 50;
const RATE: (usize, Duration) = (30, Duration::from_secs(60));
const PATIENCE: Duration = Duration::from_secs(10);

type Queue = dyn Fn(Fault) -> Result<RepairId> + Send + Sync;

struct Webhook {
    project: Project,
    queue: Box<Queue>,
    /// Of those with the right token, so that nobody without it can use the allowance up.
    recent: Mutex<VecDeque<Instant>>,
}

/// Listens, unless repair is off or a forge's credential is in sight.
pub fn listen(project: &Project, address: SocketAddr) -> Result<TcpListener> {
    if let Some(place) = credentials::visible(project.root()) {
        return Err(Code::ForgeCredential.says(
            format!("a forge's credential is in {place}, and what listens for errors must not be able to push"),
            "remove it from there; `heartwood repair publish` needs a token only while it runs",
        ));
    }
    project.unattended()?.repair.ok_or_else(repairs::off)?;
    TcpListener::bind(address).map_err(cannot_listen)
}

/// Serves until the process ends.
pub fn serve(project: Project, listener: TcpListener, queue: Box<Queue>) -> Result<()> {
    let door = Arc::new(Webhook { project, queue, recent: Mutex::default() });
    let serving = async {
        listener.set_nonblocking(true)?;
        axum::serve(
            tokio::net::TcpListener::from_std(listener)?,
            Router::new().fallback(answer).with_state(door),
        )
        .await
    };
    heartwood_exec::waiting::block_on(serving)?.map_err(cannot_listen)
}

async fn answer(State(door): State<Arc<Webhook>>, request: Request) -> Response {
    let refuse =
        |status: StatusCode, why: &str| (status, Json(json!({ "error": why }))).into_response();
    let given = Digest::of(request.uri().path().strip_prefix(PATH).unwrap_or_default());
    // Read each time, so that a rotation takes effect at once.
    let wanted = door.project.unattended().ok().and_then(|all| all.repair.and(all.webhook_sha256));
    let is_right = wanted
        .is_some_and(|wanted| wanted.as_str().as_bytes().ct_eq(given.as_str().as_bytes()).into());
    if !is_right || request.method() != Method::POST {
        return refuse(StatusCode::NOT_FOUND, "not found");
    } else if !door.has_room() {
        return (
            [(RETRY_AFTER, RATE.1.as_secs())],
            refuse(StatusCode::TOO_MANY_REQUESTS, "over 30 in a minute"),
        )
            .into_response();
    }
    let Ok(Ok(body)) =
        tokio::time::timeout(PATIENCE, to_bytes(request.into_body(), MAX_BODY)).await
    else {
        return refuse(StatusCode::PAYLOAD_TOO_LARGE, "the body is over 1 MiB, or came too slowly");
    };
    let body: Value = serde_json::from_slice(body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&body))
        .unwrap_or_default();
    // Sentry calls too when an issue is resolved, assigned or archived, and gives up on a hook that refuses.
    let action = body["action"].as_str().filter(|_| body["data"].is_object());
    if action.is_some_and(|action| !["created", "triggered", "unresolved"].contains(&action)) {
        return Json(json!({ "ids": [] })).into_response();
    }
    let faults = faults(&body);
    if faults.is_empty() || faults.len() > MAX_FAULTS {
        return refuse(
            StatusCode::BAD_REQUEST,
            "send JSON with `traceback` or `type`, or Sentry's or GlitchTip's, of up to 50 errors",
        );
    }
    let queue = move || faults.into_iter().map(&door.queue).collect::<Result<Vec<_>>>();
    match tokio::task::spawn_blocking(queue).await {
        Ok(Ok(ids)) => (StatusCode::ACCEPTED, Json(json!({ "ids": ids }))).into_response(),
        Ok(Err(error)) if error.code == Code::BadInput => {
            refuse(StatusCode::BAD_REQUEST, &error.message)
        }
        _ => refuse(StatusCode::SERVICE_UNAVAILABLE, "it cannot be queued now"),
    }
}

impl Webhook {
    fn has_room(&self) -> bool {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        recent.retain(|at| at.elapsed() < RATE.1);
        (recent.len() < RATE.0).then(|| recent.push_back(Instant::now())).is_some()
    }
}

/// Only types, messages and frames are taken. A tracker also sends variables and requests.
fn faults(body: &Value) -> Vec<Fault> {
    let text = |value: &Value, names: &[&str]| {
        names.iter().find_map(|name| value[*name].as_str()).map(str::to_owned)
    };
    let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let frame = |frame: &Value| {
        let line = frame["lineno"]
            .as_u64()
            .or(frame["line"].as_u64())
            .and_then(|line| line.try_into().ok());
        Some(Frame { path: text(frame, &["abs_path", "filename", "path"])?, line })
    };
    let chain = |errors: Vec<Value>| {
        let mut fault = Fault::default();
        for error in &errors {
            let listed = [
                items(&error["stacktrace"]["frames"]),
                items(&error["frames"]),
                vec![error.clone()],
            ]
            .concat();
            let (name, frames): (_, Vec<_>) =
                (text(error, &["type"])?, listed.iter().filter_map(frame).collect());
            fault.text.extend(frames.iter().map(|frame| format!("{frame}\n")));
            fault.text +=
                &format!("{name}: {}\n", text(error, &["value", "message"]).unwrap_or_default());
            fault.types.push(name);
            fault.frames.extend(frames);
        }
        Some(fault).filter(|_| !errors.is_empty())
    };
    // GlitchTip sends each error's title and the place where it was raised.
    let alerts = items(&body["attachments"]).into_iter().filter_map(|alert| {
        let title = text(&alert, &["title"])?;
        let (name, message) = title.split_once(':').unwrap_or((&title, ""));
        chain(vec![
            json!({ "type": name.trim(), "message": message.trim(), "path": alert["text"] }),
        ])
    });
    let events = ["/data/event", "/data/error", "/event", ""]
        .map(|event| body.pointer(&format!("{event}/exception/values")));
    let whole = events.into_iter().flatten().find_map(|errors| chain(items(errors)));
    let whole = whole
        .or_else(|| {
            let mut fault = trace::parse(&text(body, &["traceback"])?);
            let named = text(body, &["type"]).filter(|_| fault.types.is_empty());
            fault.types.extend(named);
            Some(fault)
        })
        .or_else(|| chain(vec![body.pointer("/data/issue/metadata").unwrap_or(body).clone()]));
    whole.map_or_else(|| alerts.collect(), |fault| vec![fault])
}

fn cannot_listen(error: std::io::Error) -> Diagnostic {
    Code::CannotListen.says(format!("cannot listen there: {error}"), "give another `--port`")
}
