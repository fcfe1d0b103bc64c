//! The warden: it stays outside the sandbox, holds the clock and the caps, and cleans up.
//!
//! It is apart from the keeper so that a supervisor stalled on slow storage cannot hold up a timeout.

use std::ffi::CStr;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant, SystemTime};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Signal, WaitOptions};
use rustix::thread::UnshareFlags;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::caps::Meter;
use crate::inside::{self, Step};
use crate::{Cap, Ending, Job, Report, channel, process, sys};

/// The first argument that turns the `heartwood` executable into a warden.
pub const LAUNCHER_ARGUMENT: &str = "__launcher";

/// Not `heartwood`, so that whoever kills that by name leaves the warden to clean up.
pub(crate) const NAME: &CStr = c"hw-warden";

/// How often processes and memory are counted.
const TICK: Duration = Duration::from_millis(25);
const WINDING_UP: Duration = Duration::from_secs(2);
/// How often the end mark is moved on, and half of how far.
const BEAT: Duration = Duration::from_secs(1);

/// `builtin` is what [`Program::Builtin`](crate::Program::Builtin) runs; it returns an exit status.
pub fn launcher_main(builtin: fn() -> i32) {
    let _ = rustix::thread::set_name(NAME);
    let Ok(control) = process::detach().and_then(|()| io::stdin().as_fd().try_clone_to_owned())
    else {
        return;
    };
    let control = UnixStream::from(control);
    let failed = |error: io::Error| Ending::NotStarted(error.to_string()).into();
    tell(&control, &launch(&control, builtin).unwrap_or_else(failed));
}

/// Fails only before the program has started.
fn launch(control: &UnixStream, builtin: fn() -> i32) -> io::Result<Report> {
    let input = channel::receive(control)?.1.ok_or(io::ErrorKind::UnexpectedEof)?;
    rustix::stdio::dup2_stdin(input)?;
    let mut order = String::new();
    BufReader::new(control).read_line(&mut order)?;
    let job: Job = serde_json::from_str(&order)?;
    if job.merges_output {
        rustix::stdio::dup2_stderr(io::stdout())?;
    }

    // Orphans come to us instead of init, so neither `setsid` nor a double fork gets away.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let mut meter = Meter::new(&job.caps);
    if job.method.has_namespaces() {
        enter_namespaces(&job)?;
    }
    mark_alive(&job);
    let warden = rustix::process::getpid();
    let (keeper_line, reporter) = UnixStream::pair()?;
    let keeper = sys::fork(|| inside::keep(&job, control, &reporter, &meter, warden, builtin))?;
    drop(reporter);
    process::let_go_of_output();

    let report = watch(&job, control, &keeper_line, &mut meter)
        .map_or_else(|| hear(&keeper_line), |ending| wind_up(&job, &keeper_line, ending));
    // A keeper that has reported has cleaned up, and taking its namespaces down need not be waited for.
    if job.caps.cgroups.is_empty()
        && matches!(report.ending, Ending::Exited { .. } | Ending::Signalled(_))
    {
        mark_end(&job);
        tell(control, &report);
        // It is on its way out. Looking for it among all processes would only slow it.
        let _ = rustix::process::waitpid(Some(keeper), WaitOptions::empty());
    } else {
        // In a process namespace, the keeper's death takes everything with it.
        let _ = rustix::process::kill_process(keeper, Signal::KILL);
    }
    process::end_descendants();
    mark_end(&job);
    let exceeded = meter.finish().filter(|_| report.ending != Ending::Overwritten);
    Ok(Report { ending: exceeded.map_or(report.ending, Ending::Exceeded), ..report })
}

fn hear(mut keeper: &UnixStream) -> Report {
    let mut said = Vec::new();
    let _ = keeper.read_to_end(&mut said);
    serde_json::from_slice(&said).unwrap_or(Ending::Lost.into())
}

/// Gives the keeper a moment to end the program and note what that wrote, or it would all be held.
fn wind_up(job: &Job, keeper: &UnixStream, ending: Ending) -> Report {
    let has_notes = job.method.has_supervisor() && job.policy.visibility.is_some();
    let asked =
        keeper.set_read_timeout(Some(WINDING_UP)).and(keeper.shutdown(std::net::Shutdown::Write));
    match asked.ok().filter(|()| has_notes).map(|()| hear(keeper)) {
        Some(report) if report.ending == Ending::Overwritten => report,
        Some(report) => Report { ending, ..report },
        None => ending.into(),
    }
}

/// Only the first report is heard.
fn tell(mut control: &UnixStream, report: &Report) {
    let _ = control.write_all(&heartwood_protocol::wire::line(report));
    let _ = control.shutdown(std::net::Shutdown::Write);
}

fn mark_alive(job: &Job) {
    let _ = end_mark(job).map(|mark| mark.set_modified(SystemTime::now() + 2 * BEAT));
}

/// By writing, so that the time is the file system's own.
fn mark_end(job: &Job) {
    let _ = end_mark(job).map(|mut mark| mark.write_all(b"\n"));
}

fn end_mark(job: &Job) -> Option<fs::File> {
    fs::File::options().append(true).open(job.end_mark.as_ref()?).ok()
}

/// The keeper, forked next, is the first process of the new process namespace. It makes its own
/// mount namespace, so that we keep seeing the host's `/proc`.
fn enter_namespaces(job: &Job) -> io::Result<()> {
    let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let mut flags = UnshareFlags::NEWUSER | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
    flags.set(UnshareFlags::NEWNET, job.method.has_own_network());
    sys::unshare(flags).step("make namespaces")?;
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{uid} {uid} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{gid} {gid} 1")))
        .step("map the user into the namespace")
}

/// Why the program has to be ended, or `None` once the keeper has something to say.
fn watch(
    job: &Job,
    control: &UnixStream,
    keeper: &UnixStream,
    meter: &mut Meter,
) -> Option<Ending> {
    let (deadline, mut marked_at) = (Instant::now() + job.caps.time, Instant::now());
    let Ok(signalled) = process::wake_on(&[SIGHUP, SIGINT, SIGTERM]) else {
        return Some(Ending::Lost);
    };
    loop {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else {
            return Some(Ending::Exceeded(Cap::Time));
        };
        let mut watched =
            [keeper, control, &signalled].map(|socket| PollFd::new(socket, PollFlags::IN));
        match rustix::event::poll(&mut watched, Timespec::try_from(left.min(TICK)).ok().as_ref()) {
            Ok(0) | Err(Errno::INTR) => {}
            Ok(_) if !watched[0].revents().is_empty() => return None,
            _ => return Some(Ending::Stopped),
        }
        if marked_at.elapsed() > BEAT {
            mark_alive(job);
            marked_at = Instant::now();
        }
        if let Some(cap) = meter.exceeded() {
            return Some(Ending::Exceeded(cap));
        }
    }
}
