//! Notifications, signed as Standard Webhooks. They go to the one URL that the researcher set, if the
//! policy still allows it, and each is on the project's record before it leaves.

use std::sync::mpsc::Receiver;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_exec::ProjectLog;
use heartwood_project::unattended::{Outbound, is_loopback};
use heartwood_protocol::notice::Notice;
use heartwood_protocol::{Code, ProjectEvent, Result, VERSION, random_hex};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Url, blocking, redirect};
use serde_json::json;

use crate::log;

const SECRET_PREFIX: &str = "whsec_";
const PATIENCE: Duration = Duration::from_secs(10);
/// Before the second attempt, and before the third.
const WAITS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];

pub(crate) fn new_secret() -> String {
    format!("{SECRET_PREFIX}{}", BASE64_STANDARD.encode(random_hex(24)))
}

/// Delivers them in order, until the service ends. Nothing waits for it.
pub(crate) fn deliver_all(project_log: &ProjectLog, notices: Receiver<Notice>) {
    for notice in notices {
        if let Err(error) = deliver(project_log, &notice, &WAITS) {
            log::note(&error.to_string());
        }
    }
}

pub(crate) fn deliver(project_log: &ProjectLog, notice: &Notice, waits: &[Duration]) -> Result<()> {
    let project = &project_log.project;
    let Some(callback) = project.unattended()?.callback else { return Ok(()) };
    let url = project.admit_outbound(Outbound::Notifications, &callback.url)?;
    let origin = url.origin().ascii_serialization();
    project_log.note(ProjectEvent::NotificationSent { origin: origin.clone() })?;

    let mut body = json!(notice);
    body["timestamp"] = heartwood_project::now().into();
    body["data"]["project"] = project.tag().into();
    let (id, body) = (format!("msg_{}", random_hex(16)), body.to_string());
    let mut sent = post(&url, &callback.secret, &id, &body);
    for wait in waits {
        if sent.is_err() {
            std::thread::sleep(*wait);
            sent = post(&url, &callback.secret, &id, &body);
        }
    }
    sent.map_err(|why| {
        Code::NotDelivered.says(
            format!("a notification to {origin} was not taken: {why}"),
            "check the URL and whatever receives it, then run `heartwood notify test`",
        )
    })
}

fn post(url: &Url, secret: &str, id: &str, body: &str) -> Result<(), String> {
    let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let key = BASE64_STANDARD.decode(secret.trim_start_matches(SECRET_PREFIX)).ok();
    let mac = key.and_then(|key| Hmac::<sha2::Sha256>::new_from_slice(&key).ok());
    let mac = mac.ok_or("its secret is damaged")?.chain_update(format!("{id}.{time}.{body}"));
    let builder = blocking::Client::builder()
        .user_agent(format!("heartwood/{VERSION}"))
        .redirect(redirect::Policy::none())
        .timeout(PATIENCE);
    let client = if is_loopback(url) { builder.no_proxy() } else { builder }.build();
    let response = client.and_then(|client| {
        client
            .post(url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", time)
            .header(
                "webhook-signature",
                format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())),
            )
            .body(body.to_owned())
            .send()
    });
    match response.map_err(|error| error.without_url().to_string())?.status() {
        status if status.is_success() => Ok(()),
        status => Err(format!("the answer was {status}")),
    }
}
