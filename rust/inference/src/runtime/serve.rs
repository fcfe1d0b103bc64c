//! The service's end: it starts a monitor, here or through Slurm, and gives its model a socket here.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use heartwood_project::private::{storage, write_private};
use heartwood_protocol::wire::KEEPER_ARGUMENT;
use heartwood_protocol::{Code, Result, VERSION, safe};
use heartwood_sandbox::process::{self, THIS_EXECUTABLE};
use rustix::process::{Pid, Signal};

use super::launch::SOCKET;
use super::relay::{self, LaunchRequest, Message, Relay, RelayEvent};
use super::{Launch, output};
use crate::meter::TICK;
use crate::models::{Verified, absent};
use crate::site::make_private;
use crate::{Manifest, Meter, Store};

/// For the monitor to end the runtime, and then for `srun` to give back the allocation.
const FAREWELL: Duration = Duration::from_secs(8);
/// The controller is everyone's, so it is asked less and less often.
const QUEUE_LOOKS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(30)];

pub enum RuntimeUpdate {
    Queued { job: String, reason: String },
    Loading(String),
    Ready { socket: PathBuf, has_tools: bool },
}

/// A launch that has passed every check. Only this can be run.
pub struct Cleared {
    pub launch: Launch,
    model: Verified,
    log: PathBuf,
}

impl Launch {
    /// `agreed` is the request to Slurm that the researcher was shown, if any.
    pub fn clear(self, store: &Store, agreed: Option<&[String]>, meter: &Meter) -> Result<Cleared> {
        let manifest = store.find(&self.shown.model)?.ok_or_else(|| absent(&self.shown.model))?;
        self.shown.require_runtime()?;
        if let Some(allocation) =
            self.shown.allocation.as_ref().filter(|own| Some(&own.command[..]) != agreed)
        {
            return Err(allocation.needs_consent());
        }
        if self.job.is_some() {
            super::last_placement::keep(store.project, &self.placement)?;
        }
        let log = store.project.state().join(output::LOG);
        Ok(Cleared { model: store.verify(manifest, meter)?, launch: self, log })
    }
}

impl Cleared {
    pub fn manifest(&self) -> &Manifest {
        self.model.manifest()
    }

    /// Returns when `meter` is cancelled or the runtime has failed, and nothing of it is left.
    /// Should this thread end first, the monitor ends with it.
    pub fn serve(&self, meter: &Meter, tell: impl FnMut(RuntimeUpdate)) -> Result<()> {
        let Launch { cache, folders: [far, near], job, .. } = &self.launch;
        make_private(&cache.0, &format!("{}/home", cache.1))?;
        write_private(&self.log, b"")?;
        DirBuilder::new().mode(0o700).create(near).map_err(storage("create", near))?;
        let served = self.converse(&near.join(SOCKET), meter, tell);
        job.iter().for_each(super::allocation::Job::cancel);
        let _ = fs::remove_dir_all(near);
        if job.is_none() {
            clear_up(far);
        }
        served
    }

    fn converse(
        &self,
        socket: &Path,
        meter: &Meter,
        tell: impl FnMut(RuntimeUpdate),
    ) -> Result<()> {
        let (sender, heard) = mpsc::channel();
        let listener = listen(socket, sender.clone()).map_err(storage("listen on", socket))?;
        let mut command =
            self.launch.job.as_ref().map_or_else(monitor, super::allocation::Job::command);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        process::end_with_this_thread(&mut command);
        let followed = command
            .spawn()
            .map_err(storage("run", Path::new(command.get_program())))
            .and_then(|mut child| {
                relay::hear_lines(child.stderr.take(), sender.clone());
                let (from, to) =
                    child.stdout.take().zip(child.stdin.take()).expect("they are piped");
                let mut follower = Follower {
                    cleared: self,
                    relay: Relay::new(from, to, sender).0,
                    heard,
                    has_begun: false,
                };
                let followed = follower.follow(socket, meter, tell);
                follower.dismiss(child);
                followed
            });
        // This ends the thread that waits on it.
        let _ = rustix::net::shutdown(&listener, rustix::net::Shutdown::Both);
        followed
    }
}

struct Follower<'a> {
    cleared: &'a Cleared,
    relay: Relay,
    heard: Receiver<RelayEvent>,
    has_begun: bool,
}

impl Follower<'_> {
    fn follow(
        &mut self,
        socket: &Path,
        meter: &Meter,
        mut tell: impl FnMut(RuntimeUpdate),
    ) -> Result<()> {
        let Cleared { launch: Launch { shown, folders, job, .. }, log, .. } = self.cleared;
        let mut log = File::options().append(true).open(log).map_err(storage("write", log))?;
        let (mut complaints, mut callers) = (Vec::new(), 0..);
        let (mut looked, mut interval) = (Instant::now(), QUEUE_LOOKS[0]);
        while !meter.is_cancelled() {
            if let Some(job) =
                job.as_ref().filter(|_| !self.has_begun && looked.elapsed() >= interval)
            {
                job.standing().into_iter().for_each(&mut tell);
                (looked, interval) = (Instant::now(), QUEUE_LOOKS[1].min(interval * 2));
            }
            let Ok(heard) = self.heard.recv_timeout(TICK) else { continue };
            let message = match heard {
                RelayEvent::Message(message) => self.relay.pass(message),
                RelayEvent::Caller(stream) => {
                    let id = callers.next().unwrap_or_default();
                    self.relay.send(Message::Open(id));
                    self.relay.attach(id, Ok(stream));
                    None
                }
                // The monitor prints nothing there, so these are Slurm's words.
                RelayEvent::Line(line) => {
                    let _ = writeln!(log, "{}", safe::line(&line));
                    complaints.push(line);
                    None
                }
                RelayEvent::Gone => {
                    let late =
                        std::iter::from_fn(|| self.heard.recv_timeout(3 * TICK).ok()).take(100);
                    complaints.extend(late.filter_map(|heard| {
                        if let RelayEvent::Line(line) = heard { Some(line) } else { None }
                    }));
                    return Err(match job {
                        Some(job) => job.ending(&complaints, self.has_begun),
                        None => Code::RuntimeEnded
                            .says("the process that watches the model was ended", "try again"),
                    });
                }
            };
            match message {
                Some(Message::Hello { version }) if version != VERSION => {
                    return Err(Code::RuntimeEnded.says(
                        "Heartwood was upgraded while it was running",
                        "run `heartwood stop`, then try again",
                    ));
                }
                Some(Message::Hello { .. }) => {
                    self.has_begun = true;
                    job.iter().filter_map(super::allocation::Job::standing).for_each(&mut tell);
                    let (command, environment) = (shown.command.clone(), shown.environment.clone());
                    self.relay.send(Message::Run(LaunchRequest {
                        runtime: shown.runtime,
                        command,
                        environment,
                        folder: folders[0].clone(),
                    }));
                }
                Some(Message::Loading(step)) => tell(RuntimeUpdate::Loading(step)),
                Some(Message::Said(line)) => drop(writeln!(log, "{}", safe::line(&line))),
                Some(Message::Ready { has_tools }) => {
                    tell(RuntimeUpdate::Ready { socket: socket.to_owned(), has_tools })
                }
                Some(Message::Failed(error)) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// The child is reaped last, so that its number cannot have gone to another group by then.
    fn dismiss(self, mut child: Child) {
        let pid = Pid::from_child(&child);
        self.relay.send(Message::Stop);
        if !self.has_begun {
            let _ = rustix::process::kill_process(pid, Signal::TERM);
        }
        let give_up = Instant::now() + FAREWELL;
        let options = rustix::process::WaitIdOptions::EXITED
            | rustix::process::WaitIdOptions::NOHANG
            | rustix::process::WaitIdOptions::NOWAIT;
        while matches!(
            rustix::process::waitid(rustix::process::WaitId::Pid(pid), options),
            Ok(None)
        ) && Instant::now() < give_up
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        let _ = rustix::process::kill_process_group(pid, Signal::KILL);
        let _ = child.wait();
    }
}

/// The folder is still there if the monitor was killed. Workers that left its process group are then
/// known by that folder, which is theirs alone and in which they were started.
fn clear_up(folder: &Path) {
    let Ok(folder) = folder.canonicalize() else { return };
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    for process in
        processes.filter(|it| it.path().join("cwd").read_link().is_ok_and(|cwd| cwd == folder))
    {
        let pid = process.file_name().to_str().and_then(|pid| Pid::from_raw(pid.parse().ok()?));
        let _ = pid.map(|pid| rustix::process::kill_process(pid, Signal::KILL));
    }
    let _ = fs::remove_dir_all(folder);
}

fn monitor() -> Command {
    let mut command = Command::new(THIS_EXECUTABLE);
    command.arg0("heartwood").arg(KEEPER_ARGUMENT).env_clear().current_dir("/");
    command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|folders| ("LD_LIBRARY_PATH", folders)));
    command
}

/// Only the service itself is let in, so that the socket is closed even to an action with no sandbox.
fn listen(socket: &Path, heard: Sender<RelayEvent>) -> std::io::Result<UnixListener> {
    let listener = UnixListener::bind(socket)?;
    let accepting = listener.try_clone()?;
    std::thread::spawn(move || {
        let callers = accepting.incoming().map_while(Result::ok);
        let mut own = callers.filter(|caller| {
            rustix::net::sockopt::socket_peercred(caller)
                .is_ok_and(|peer| peer.pid == rustix::process::getpid())
        });
        own.try_for_each(|caller| heard.send(RelayEvent::Caller(caller)).ok())
    });
    Ok(listener)
}
