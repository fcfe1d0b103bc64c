//! Sign in with ChatGPT. A worker with no tools holds the credential, so the service never does.
//! It can write only OpenHands' folder of credentials, and reach only the service's hosts.

use std::time::Duration;

use heartwood_exec::ServiceState;
use heartwood_exec::launch::confinement::WorkerReach;
use heartwood_models::{Failure, ModelError, Reply, ReplyStream, Route};
use heartwood_project::Grant;
use heartwood_project::private::ensure_folder;
use heartwood_protocol::engine::DeviceCode;
use heartwood_protocol::{Api, Code, KeySource, ModelSource, Result, ToolCallMode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::worker::{IdleWorker, PATIENCE, Worker, misspoke};

const SOURCE: &str = include_str!("subscription.py");
const ISSUER: &str = "https://auth.openai.com";
const SIGNING_IN: &str = "signing in";
const SIGNED_OUT: ModelError = ModelError::KeyMissing(ModelSource::OpenaiSubscription);

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Answer {
    /// Of the Responses API.
    Event(Value),
    Waiting(DeviceCode),
    SignedIn(()),
    /// With an HTTP status, or 0 for no answer. Nothing else of a failure leaves the worker.
    Failed(u16),
}

/// As [`Route::complete`], which it calls for any other source.
pub async fn complete(
    (shared, route, idle_worker): (&ServiceState, &Route, &IdleWorker),
    grant: &Grant,
    body: Vec<u8>,
    (mode, silence): (ToolCallMode, Duration),
    mut on_text: impl FnMut(String),
) -> Result<Reply, Failure> {
    if grant.service.source != ModelSource::OpenaiSubscription {
        return route.complete((grant, &shared.keys), body, (mode, silence), on_text).await;
    } else if !shared.project.is_signed_in() {
        return Err(SIGNED_OUT.into());
    }
    let purpose = grant.service.base_url.to_string();
    let exchange = async {
        let worker = idle_worker.take(&purpose).map_or_else(|| start(shared, grant), Ok);
        let mut worker = worker.map_err(ModelError::Own)?;
        worker.send(&json!({ "do": "respond", "body": String::from_utf8_lossy(&body) }));
        let mut stream = ReplyStream::new(Api::Responses, mode);
        // Its first answer says only that it has loaded.
        let mut patience = PATIENCE;
        while !stream.is_done() {
            let heard =
                tokio::time::timeout(std::mem::replace(&mut patience, silence), worker.hear())
                    .await;
            match heard.map_err(|_| ModelError::Silent(silence))?.map_err(ModelError::Own)? {
                Answer::Event(event) => drop(stream.push(format!("data: {event}\n\n").as_bytes())?),
                Answer::Failed(status) => {
                    idle_worker.put_back(&purpose, worker);
                    return Err(category(status));
                }
                _ => return Err(ModelError::Own(misspoke())),
            }
            Some(stream.fresh_text().to_owned())
                .filter(|text| !text.is_empty())
                .into_iter()
                .for_each(&mut on_text);
        }
        idle_worker.put_back(&purpose, worker);
        // The service keeps nothing that reasoning could refer to.
        stream.finish().map(|reply| Reply { carried: None, ..reply })
    };
    tokio::select! {
        biased;
        () = shared.keys.forgetting() => Err(SIGNED_OUT.into()),
        reply = exchange => Ok(reply?),
    }
}

/// Draws a code if it `begins`, and else waits a few seconds for that to be entered. `None` once it has been.
pub async fn sign_in(
    shared: &ServiceState,
    idle_worker: &IdleWorker,
    grant: &Grant,
    begins: bool,
) -> Result<Option<DeviceCode>> {
    let failed = |why: &str| {
        Code::SignInFailed.says(
            format!("you were not signed in: {why}"),
            "check that ChatGPT's security settings allow device codes, and sign in again",
        )
    };
    if grant.service.source != ModelSource::OpenaiSubscription {
        return Err(Code::BadRoute.says(
            "this project's model needs no signing in",
            "run `heartwood models connect openai-subscription MODEL` first",
        ));
    }
    let mut worker = match idle_worker.take(SIGNING_IN).filter(|_| !begins) {
        None if begins => start(shared, grant)?,
        worker => worker.ok_or_else(|| failed("the code has lapsed"))?,
    };
    match worker.ask(&json!({ "do": "sign-in" })).await? {
        Answer::Waiting(code) => {
            idle_worker.put_back(SIGNING_IN, worker);
            Ok(Some(code))
        }
        Answer::SignedIn(()) => Ok(None),
        Answer::Failed(410) => Err(failed("the code has lapsed")),
        Answer::Failed(0) => Err(failed("OpenAI cannot be reached")),
        Answer::Failed(status) => Err(failed(&format!("OpenAI answered with HTTP {status}"))),
        Answer::Event(_) => Err(misspoke()),
    }
}

/// Any address but ChatGPT's own is one that the policy lists, and stands for both of its hosts.
fn start(shared: &ServiceState, Grant { service, .. }: &Grant) -> Result<Worker> {
    let is_listed = service.base_url.address().as_deref() != service.source.address();
    let issuer = if is_listed { service.base_url.origin() } else { ISSUER.to_owned() };
    let hosts = [&issuer, &service.base_url.origin()].map(|origin| origin.parse().ok());
    shared.project.openhands()?;
    let folder = shared.project.sign_in_folder()?;
    ensure_folder(&folder)?;
    let reach = WorkerReach {
        folder: Some(folder),
        hosts: hosts.into_iter().flatten().collect(),
        is_listed,
    };
    Worker::start(
        shared,
        SOURCE,
        &[issuer, service.base_url.operation(Api::Responses.path())],
        reach,
    )
}

fn category(status: u16) -> ModelError {
    match status {
        0 => ModelError::Unreachable("ChatGPT did not answer".to_owned()),
        status => ModelError::classify(
            status,
            &[],
            Api::Responses,
            ModelSource::OpenaiSubscription,
            Some(KeySource::SignIn),
        ),
    }
}
