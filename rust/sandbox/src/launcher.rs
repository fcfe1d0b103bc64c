//! The launcher process: one program, and nothing left over afterwards.

use std::io::{self, BufRead, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::MemfdFlags;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::process::{self, THIS_EXECUTABLE};
use crate::{Ending, Job};

/// The first argument that turns the `heartwood` executable into a launcher.
pub const LAUNCHER_ARGUMENT: &str = "__launcher";

pub fn launcher_main() {
    let ending = launch().unwrap_or_else(|error| Ending::NotStarted(error.to_string()));
    let _ = serde_json::to_writer(io::stderr(), &ending);
}

/// Fails only before the program has started.
fn launch() -> io::Result<Ending> {
    process::name_self();
    let mut order = String::new();
    io::stdin().lock().read_line(&mut order)?;
    let job: Job = serde_json::from_str(&order)?;

    // Orphans come to us instead of init, so neither `setsid` nor a double fork gets away.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let (wake, waker) = UnixStream::pair()?;
    wake.set_nonblocking(true)?;
    // The program shares our process group, and scripts signal their whole group to tidy up
    // (`trap 'kill 0' EXIT`). Such a signal ends the program, and we stay to report it.
    for signal in [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        signal_hook::low_level::pipe::register(signal, waker.try_clone()?)?;
    }

    let program = start(&job)?;
    let mut ending = watch(program, &wake, Instant::now() + job.timeout);
    let left_any = end_descendants();
    if let Ending::Exited { left_processes, .. } = &mut ending {
        *left_processes = left_any;
    }
    Ok(ending)
}

fn start(job: &Job) -> io::Result<Pid> {
    let input = match &job.input {
        None => Stdio::null(),
        Some(input) => {
            let mut file =
                std::fs::File::from(rustix::fs::memfd_create("input", MemfdFlags::CLOEXEC)?);
            file.write_all(input.as_bytes())?;
            file.rewind()?;
            file.into()
        }
    };
    let child = Command::new(&job.program)
        .arg0(if job.program == THIS_EXECUTABLE { "heartwood" } else { &job.program })
        .args(&job.arguments)
        .env_clear()
        .envs(&job.environment)
        .stdin(input)
        .stderr(io::stdout())
        .spawn()?;
    Ok(Pid::from_child(&child))
}

fn watch(program: Pid, mut wake: &UnixStream, deadline: Instant) -> Ending {
    let control = io::stdin();
    loop {
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            if pid == program {
                return ending_of(status);
            }
        }
        let Some(left) = deadline.checked_duration_since(Instant::now()) else {
            return Ending::TimedOut;
        };
        let mut watched =
            [control.as_fd(), wake.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        match rustix::event::poll(&mut watched, Timespec::try_from(left).ok().as_ref()) {
            Ok(_) | Err(Errno::INTR) if watched[0].revents().is_empty() => {}
            _ => return Ending::Stopped,
        }
        let _ = wake.read(&mut [0; 256]);
    }
}

fn ending_of(status: WaitStatus) -> Ending {
    match status.exit_status() {
        Some(status) => Ending::Exited { status, left_processes: false },
        None => Ending::Signalled(status.terminating_signal().unwrap_or_default()),
    }
}

/// Kills children until there are none, and says whether there were any. Each death hands us the
/// next generation. Only our own unreaped children are signalled, so no number can have been reused.
fn end_descendants() -> bool {
    // A process that is stuck in the kernel, or that became another user's, cannot be waited out.
    let give_up = Instant::now() + Duration::from_secs(5);
    let mut found = false;
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) if Instant::now() < give_up => {
                found = true;
                for child in process::children() {
                    let _ = rustix::process::kill_process(child, Signal::KILL);
                }
                std::thread::sleep(Duration::from_millis(1));
            }
            Ok(None) | Err(_) => return found,
        }
    }
}
