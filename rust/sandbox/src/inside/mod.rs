//! The keeper: it builds the sandbox around itself, starts the program in it, and serves it.

mod landlock;
mod mounts;
mod program;

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use heartwood_protocol::wire;
use rustix::event::PollFlags;
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{Pid, WaitOptions, WaitStatus};
use rustix::thread::{CapabilitySet, CapabilitySets};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::caps::{self, Meter};
use crate::journal::Writer;
use crate::supervisor::{Supervisor, poll};
use crate::{Ending, Job, Method, Report, channel, process, sys};

/// Names the step of the set-up that failed.
pub(crate) trait Step<T> {
    fn step(self, what: &str) -> io::Result<T>;
}

impl<T, E: std::fmt::Display> Step<T> for Result<T, E> {
    fn step(self, what: &str) -> io::Result<T> {
        self.map_err(|error| io::Error::other(format!("cannot {what}: {error}")))
    }
}

/// Tells the `warden` how the program ended, once nothing of it is left.
pub(crate) fn keep(
    job: &Job,
    control: &UnixStream,
    mut warden: &UnixStream,
    meter: &Meter,
    warden_pid: Pid,
    builtin: fn() -> i32,
) -> i32 {
    process::name_self();
    let mut supervisor = None;
    let mut run = || {
        let kept: Vec<_> =
            [control.as_fd(), warden.as_fd()].into_iter().chain(meter.descriptors()).collect();
        sys::close_other_descriptors(&kept)?;
        job.policy.visibility.iter().for_each(|visibility| visibility.open_files());
        let journal =
            job.journal.as_ref().map(Writer::open).transpose().step("open the journal")?;
        let proxy = confine_self(job, control)?;
        let (channel, theirs) = UnixStream::pair()?;
        let start = program::Start { job, meter, proxy, warden: warden_pid, builtin };
        let program = sys::fork(|| start.become_program(&theirs))?;
        drop(theirs);
        process::let_go_of_output();
        let supervise = |listener| Supervisor::new(job, listener, proxy, journal);
        serve(program, &channel, warden, supervise, &mut supervisor)
    };
    let mut ending = run().unwrap_or_else(|error| Ending::NotStarted(error.to_string()));
    let left_any = process::end_descendants();
    if let Ending::Exited { left_processes, .. } = &mut ending {
        *left_processes = left_any;
    }
    let footprint = supervisor.as_mut().and_then(Supervisor::finish);
    if supervisor.as_ref().is_some_and(|supervisor| !supervisor.is_sound) {
        ending = Ending::Overwritten;
    }
    let programs =
        supervisor.as_mut().map(|it| std::mem::take(&mut it.programs)).unwrap_or_default();
    let told = warden.write_all(&wire::line(&Report { ending, footprint, programs }));
    i32::from(told.and_then(|()| warden.shutdown(std::net::Shutdown::Write)).is_err())
}

/// Returns where the proxy listens, if the job has one.
fn confine_self(job: &Job, control: &UnixStream) -> io::Result<Option<SocketAddr>> {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    if job.method.has_own_network() {
        let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
        sys::bring_up_loopback(socket).step("bring up loopback")?;
    }
    // Made in here, and served out there: the service accepts on it across the namespaces.
    let listener = job
        .proxy_token
        .as_ref()
        .map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
        .transpose()
        .step("listen for the proxy")?;
    listener.iter().try_for_each(|listener| channel::send(control, listener))?;
    if job.method.has_namespaces() {
        mounts::enter(&job.policy, job.caps.memory_bytes)?;
    }
    caps::limit_files(&job.caps)?;
    if job.method != Method::Unconfined {
        // The program is the same user, and must not read or alter its supervisor.
        process::hide_memory()?;
        let none = CapabilitySet::empty();
        rustix::thread::set_no_new_privs(true)?;
        rustix::thread::set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )?;
        // On the keeper too, so that it stands behind a mistake in the supervisor.
        landlock::restrict_self(&job.policy, job.method).step("apply Landlock")?;
    }
    listener.map(|listener| listener.local_addr()).transpose()
}

fn serve<'a>(
    program: Pid,
    mut channel: &UnixStream,
    warden: &UnixStream,
    supervise: impl FnOnce(OwnedFd) -> io::Result<Supervisor<'a>>,
    supervisor: &mut Option<Supervisor<'a>>,
) -> io::Result<Ending> {
    let mut wake = process::wake_on(&[SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGXFSZ])?;
    let (mut complaint, listener) = channel::receive(channel)?;
    *supervisor = listener.map(supervise).transpose()?;
    let mut serving = supervisor.as_mut();
    let mut is_woken = true;
    let status = loop {
        let reap = || rustix::process::wait(WaitOptions::NOHANG).ok().flatten();
        let mut reaped = std::iter::from_fn(|| is_woken.then(reap).flatten());
        if let Some((_, status)) = reaped.find(|(pid, _)| *pid == program) {
            break status;
        }
        let sources = [warden.as_fd(), wake.as_fd()];
        let ready = match &mut serving {
            Some(supervisor) => supervisor.wait(sources),
            None => poll(sources.into_iter(), None),
        };
        if !ready[0].is_empty() || serving.as_ref().is_some_and(|supervisor| !supervisor.is_sound) {
            return Ok(Ending::Stopped);
        }
        is_woken = !ready[1].is_empty();
        if is_woken {
            let _ = wake.read(&mut [0; 256]);
        }
        // The last process is on its way out. Polling on would spin, on the processor that it needs.
        serving.take_if(|_| ready[2].contains(PollFlags::HUP));
        if let Some(supervisor) = serving.as_mut().filter(|_| ready[2].contains(PollFlags::IN)) {
            // Checking an `exec` means waiting for children, which may turn up the program's end.
            if let Some((_, status)) =
                supervisor.answer_one()?.into_iter().find(|(pid, _)| *pid == program)
            {
                break status;
            }
        }
    };
    // The program's end of the channel closed when it started, or holds why it did not.
    channel.read_to_end(&mut complaint)?;
    match String::from_utf8_lossy(&complaint).trim() {
        "" => Ok(ending_of(status)),
        why => Ok(Ending::NotStarted(why.to_owned())),
    }
}

fn ending_of(status: WaitStatus) -> Ending {
    match status.exit_status() {
        Some(status) => Ending::Exited { status, left_processes: false },
        None => Ending::Signalled(status.terminating_signal().unwrap_or_default()),
    }
}
