//! The monitor: it runs beside the runtime, starts it again within bounds, and outlives it only to
//! clear up.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use heartwood_project::private::storage;
use heartwood_protocol::{Code, Result, VERSION};
use heartwood_sandbox::process;
use reqwest::blocking::Client;
use rustix::fs::Mode;
use rustix::process::{Pid, Signal};
use serde_json::Value;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::launch::SOCKET;
use super::output::{self, Cause};
use super::relay::{self, LaunchRequest, Message, Relay, RelayEvent};
use crate::meter::TICK;

/// Not `heartwood`, so that whoever kills that by name leaves the monitor to clear up.
const NAME: &std::ffi::CStr = c"hw-runtime";

/// Weights come slowly from cluster storage, and vLLM then compiles.
const LOADING: Duration = Duration::from_secs(3600);
/// It is started again this often within that time.
const RESTARTS: (usize, Duration) = (2, Duration::from_secs(600));
const GRACE: Duration = Duration::from_secs(2);
const MAX_SAID_LINES: usize = 5000;

struct Monitor {
    relay: Relay,
    heard: (Sender<RelayEvent>, Receiver<RelayEvent>),
    is_stopped: Arc<AtomicBool>,
}

/// One life of the runtime.
struct Life {
    is_ready: bool,
    step: &'static str,
    said: usize,
    cause: Option<Cause>,
}

pub fn keeper_main() -> ExitCode {
    let _ = rustix::thread::set_name(NAME);
    rustix::process::umask(Mode::from_raw_mode(0o077));
    // Prompts pass through both processes, and must not end up in a core file.
    let _ = process::hide_memory();
    let none = rustix::process::Rlimit { current: Some(0), maximum: Some(0) };
    let _ = rustix::process::setrlimit(rustix::process::Resource::Core, none);
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
    let is_stopped = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        let _ = signal_hook::flag::register(signal, Arc::clone(&is_stopped));
    }
    let heard = mpsc::channel();
    let (relay, writer) = Relay::new(io::stdin(), io::stdout(), heard.0.clone());
    let mut monitor = Monitor { relay, heard, is_stopped };
    monitor.relay.send(Message::Hello { version: VERSION.to_owned() });
    if let Err(error) = monitor.run() {
        monitor.relay.send(Message::Failed(error));
    }
    drop(monitor);
    let give_up = Instant::now() + GRACE;
    while !writer.is_finished() && Instant::now() < give_up {
        std::thread::sleep(Duration::from_millis(2));
    }
    // A failure has been told in words, and `srun` would add its own.
    ExitCode::SUCCESS
}

impl Monitor {
    fn run(&mut self) -> Result<()> {
        let order = loop {
            match self.next() {
                Some(RelayEvent::Message(Message::Run(order))) => break order,
                _ if self.is_stopped() => return Ok(()),
                _ => {}
            }
        };
        // This fails if the folder is there, so it cannot be one that someone else prepared.
        DirBuilder::new()
            .mode(0o700)
            .create(&order.folder)
            .map_err(storage("create", &order.folder))?;
        let kept = self.keep(&order);
        let _ = fs::remove_dir_all(&order.folder);
        kept
    }

    fn keep(&mut self, order: &LaunchRequest) -> Result<()> {
        let mut deaths: Vec<Instant> = Vec::new();
        loop {
            let mut life = Life { is_ready: false, step: "", said: 0, cause: None };
            let mut child = self.start(order)?;
            let ended = self.watch(order, &mut child, &mut life);
            end(&mut child);
            let Some(status) = ended? else { return Ok(()) };
            // Its last words may still be on their way.
            let give_up = Instant::now() + GRACE;
            while let Some(heard) = self.next().filter(|_| Instant::now() < give_up) {
                self.take(heard, order, &mut life);
            }
            deaths.retain(|death| death.elapsed() < RESTARTS.1);
            deaths.push(Instant::now());
            let when = match life.is_ready {
                _ if self.is_stopped() => return Ok(()),
                true if deaths.len() <= RESTARTS.0 => continue,
                true => "three times in ten minutes",
                false => "while it was loading the model",
            };
            return Err(output::failure(order.runtime, life.cause, Some(status), when));
        }
    }

    fn start(&self, order: &LaunchRequest) -> Result<Child> {
        // Neither runtime clears away the socket of an earlier life.
        let _ = fs::remove_file(socket(order));
        let program = order.command.first().map_or("", String::as_str);
        let mut command = Command::new(program);
        // Slurm says in this variable which GPUs are the job's.
        let allotted = std::env::var_os("CUDA_VISIBLE_DEVICES")
            .map(|devices| ("CUDA_VISIBLE_DEVICES", devices));
        command
            .args(order.command.iter().skip(1))
            .env_clear()
            .envs(allotted)
            .envs(&order.environment);
        command
            .current_dir(&order.folder)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        process::end_with_this_thread(&mut command);
        let mut child = command.spawn().map_err(|error| {
            Code::RuntimeEnded.says(
                format!("cannot start {program}: {error}"),
                "check that it runs, and on a cluster that the compute nodes can see it",
            )
        })?;
        relay::hear_lines(child.stdout.take(), self.heard.0.clone());
        relay::hear_lines(child.stderr.take(), self.heard.0.clone());
        self.relay.send(Message::Loading(format!("starting {}", order.runtime.title())));
        Ok(child)
    }

    /// Returns how it ended, or `None` if it is to be stopped.
    fn watch(
        &mut self,
        order: &LaunchRequest,
        child: &mut Child,
        life: &mut Life,
    ) -> Result<Option<ExitStatus>> {
        let builder = Client::builder().unix_socket(socket(order)).no_proxy().tls_certs_only([]);
        let client = builder.timeout(GRACE).build().map_err(|error| {
            Code::RuntimeEnded.says(
                format!("cannot watch the runtime: {error}"),
                "check `ulimit -a`, then try again",
            )
        })?;
        let (started, mut looked) = (Instant::now(), Instant::now());
        while !self.is_stopped() {
            if let Some(heard) = self.next() {
                self.take(heard, order, life);
            }
            if looked.elapsed() < TICK {
                continue;
            } else if let Ok(Some(status)) = child.try_wait() {
                return Ok(Some(status));
            } else if !life.is_ready
                && let Some(has_tools) = readiness(&client)
            {
                // What it complained of while loading, it has got over.
                (life.is_ready, life.cause) = (true, None);
                self.relay.send(Message::Ready { has_tools });
            } else if !life.is_ready && started.elapsed() > LOADING {
                return Err(Code::RuntimeEnded.says(
                    format!("{} had not loaded the model after an hour", order.runtime.title()),
                    format!("see how far it got in .heartwood/{}", output::LOG),
                ));
            }
            looked = Instant::now();
        }
        Ok(None)
    }

    fn take(&mut self, heard: RelayEvent, order: &LaunchRequest, life: &mut Life) {
        match heard {
            RelayEvent::Line(line) => {
                life.cause = life.cause.into_iter().chain(output::cause(&line)).min();
                if life.is_ready {
                    return;
                }
                if let Some(step) = output::step(&line).filter(|step| *step != life.step) {
                    life.step = step;
                    self.relay.send(Message::Loading(step.to_owned()));
                }
                life.said += 1;
                if life.said <= MAX_SAID_LINES {
                    self.relay.send(Message::Said(line));
                }
            }
            RelayEvent::Message(message) => {
                if let Some(Message::Open(id)) = self.relay.pass(message) {
                    // No request gets in while what the runtime prints is still being logged.
                    let stream = life.is_ready.then(|| UnixStream::connect(socket(order)));
                    self.relay
                        .attach(id, stream.unwrap_or(Err(io::ErrorKind::NotConnected.into())));
                }
            }
            RelayEvent::Gone | RelayEvent::Caller(_) => {}
        }
    }

    fn next(&self) -> Option<RelayEvent> {
        let heard = self.heard.1.recv_timeout(TICK).ok();
        if matches!(heard, Some(RelayEvent::Gone | RelayEvent::Message(Message::Stop))) {
            self.is_stopped.store(true, Ordering::SeqCst);
        }
        heard
    }

    fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::SeqCst)
    }
}

fn socket(order: &LaunchRequest) -> PathBuf {
    order.folder.join(SOCKET)
}

/// Once it is ready, whether the model's template takes tools. Only llama.cpp can say that it does not.
fn readiness(client: &Client) -> Option<bool> {
    let get = |path: &str| {
        client.get(format!("http://localhost/{path}")).send().ok()?.error_for_status().ok()
    };
    get("health")?;
    let properties: Value =
        get("props").and_then(|answer| serde_json::from_reader(answer).ok()).unwrap_or_default();
    Some(properties["chat_template_caps"]["supports_tools"] != false)
}

/// Asks first, so that vLLM can free its shared memory. Its workers go too, wherever they have got to.
fn end(child: &mut Child) {
    let give_up = Instant::now() + GRACE;
    if let Ok(None) = child.try_wait() {
        let _ = rustix::process::kill_process(Pid::from_child(child), Signal::TERM);
    }
    while matches!(child.try_wait(), Ok(None)) && Instant::now() < give_up {
        std::thread::sleep(Duration::from_millis(5));
    }
    process::end_descendants();
}
