//! A Python process of OpenHands' in a sandbox of its own, which takes and gives lines of JSON.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::rc::Rc;
use std::thread::JoinHandle;
use std::time::Duration;

use heartwood_exec::ServiceState;
use heartwood_exec::launch::confinement::{Confinement, WorkerReach};
use heartwood_exec::waiting::block_on;
use heartwood_protocol::{Code, Diagnostic, Result, wire};
use heartwood_sandbox::{Caps, Input, Job, Program, Stream, Warden};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

/// The SDK takes seconds to load, and on a cluster's storage minutes.
pub(super) const PATIENCE: Duration = Duration::from_secs(600);
const LIFE: Duration = Duration::from_secs(365 * 86_400);
const MAX_LINE_BYTES: usize = 256 << 20;

/// These stop its libraries from fetching tables and tokenizers, and from reading a `.env`.
/// Telemetry needs variables that it does not get. The sandbox holds whatever else it may try.
const QUIET: [(&str, &str); 7] = [
    ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
    ("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True"),
    ("LITELLM_MODE", "PRODUCTION"),
    ("HF_HUB_OFFLINE", "1"),
    ("DO_NOT_TRACK", "1"),
    ("OPENHANDS_SUPPRESS_BANNER", "1"),
    ("LOG_LEVEL", "CRITICAL"),
];

/// Dropping it ends the process.
pub(super) struct Worker {
    orders: std::sync::mpsc::Sender<Vec<u8>>,
    answers: mpsc::UnboundedReceiver<Result<Vec<u8>>>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// Holds a worker between its jobs. One that is dropped in the middle of a job never comes back.
#[derive(Clone, Default)]
pub struct IdleWorker(Rc<Cell<Option<(String, Worker)>>>);

impl IdleWorker {
    /// Only one that was put back for the same `purpose`.
    pub(super) fn take(&self, purpose: &str) -> Option<Worker> {
        let (served, worker) = self.0.take()?;
        (served == purpose && !worker.answers.is_closed()).then_some(worker)
    }

    pub(super) fn put_back(&self, purpose: &str, worker: Worker) {
        self.0.set(Some((purpose.to_owned(), worker)));
    }
}

impl Worker {
    pub(super) fn start(
        shared: &ServiceState,
        source: &str,
        arguments: &[String],
        reach: WorkerReach,
    ) -> Result<Self> {
        if !shared.sandbox.report.is_proven() {
            return Err(heartwood_project::engine::needs_sandbox());
        }
        let (programs, scratch) = (shared.project.openhands()?.join("bin"), shared.scratch()?);
        let programs = programs.to_string_lossy();
        let environment = QUIET.into_iter().chain([("PATH", &*programs)]);
        let environment = environment.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let has_network = !reach.hosts.is_empty();
        let confinement =
            Confinement::of_worker(&shared.project, &scratch, environment.collect(), reach)?;
        let words =
            [&format!("{programs}/python"), "-I", "-X", "utf8", "-c", source].map(str::to_owned);
        let job = confinement.job(
            shared.sandbox.method,
            Program::Command([&words, arguments].concat()),
            None,
        );
        let job = Job {
            caps: Caps {
                time: LIFE,
                memory_bytes: Caps::most_memory(),
                processes: 64,
                output_bytes: u64::MAX,
                ..job.caps
            },
            proxy_token: job.proxy_token.filter(|_| has_network),
            merges_output: false,
            ..job
        };

        let cannot_start =
            |error: std::io::Error| failed(&format!("could not be started: {error}"));
        let (input, mut feed) = std::io::pipe().map_err(cannot_start)?;
        let ((orders, unsent), (tell, answers)) =
            (std::sync::mpsc::channel::<Vec<u8>>(), mpsc::unbounded_channel());
        let (keep, kept) = oneshot::channel();
        let thread = || std::thread::Builder::new().name("engine".into());
        thread()
            .spawn(move || unsent.iter().try_for_each(|line| feed.write_all(&line)))
            .map_err(cannot_start)?;
        let attend = move || {
            let (line, complaint) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
            let hear = |stream, bytes: &[u8]| {
                for part in bytes.split_inclusive(|byte| *byte == b'\n') {
                    let mut line =
                        if stream == Stream::Output { &line } else { &complaint }.borrow_mut();
                    if line.ends_with(b"\n") || line.len() > MAX_LINE_BYTES {
                        line.clear();
                    }
                    line.extend(part);
                    if stream == Stream::Output && line.ends_with(b"\n") {
                        let _ = tell.send(Ok(std::mem::take(&mut *line)));
                    }
                }
            };
            let ran = block_on(async {
                let warden = Warden::start(job.policy.project());
                confinement
                    .run(warden, &job, Input::Pipe(&input), hear, async { drop(kept.await) })
                    .await
            });
            let _ = tell.send(
                ran.and_then(|ran| Err(failed(&(ran.words() + &kind_of(&complaint.take()))))),
            );
            drop(scratch);
        };
        let running = Some((keep, thread().spawn(attend).map_err(cannot_start)?));
        Ok(Self { orders, answers, running })
    }

    pub(super) fn send(&self, order: &Value) {
        // If it has ended, its next answer says why.
        let _ = self.orders.send(wire::line(order));
    }

    pub(super) async fn hear<T: DeserializeOwned>(&mut self) -> Result<T> {
        let line = self.answers.recv().await.ok_or_else(|| failed("has ended"))??;
        serde_json::from_slice(&line).map_err(|_| misspoke())
    }

    pub(super) async fn ask<T: DeserializeOwned>(&mut self, order: &Value) -> Result<T> {
        self.send(order);
        tokio::time::timeout(PATIENCE, self.hear()).await.map_err(|_| failed("does not answer"))?
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some((keep, thread)) = self.running.take() {
            drop(keep);
            let _ = thread.join();
        }
    }
}

/// The type of the exception on this line. Its text can hold a token or the conversation.
fn kind_of(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line);
    let name = line.split([':', '\n']).next().unwrap_or_default();
    let is_type = name.ends_with("Error")
        && name.chars().all(|c| c.is_ascii_alphabetic() || "._".contains(c));
    if is_type { format!(" ({name:.80})") } else { String::new() }
}

pub(super) fn misspoke() -> Diagnostic {
    failed("gave an answer that makes no sense")
}

pub(super) fn failed(how: &str) -> Diagnostic {
    Code::EngineFailed.says(
        format!("OpenHands {how}"),
        "if it happens again, run `heartwood engine install openhands`, which mends it",
    )
}
