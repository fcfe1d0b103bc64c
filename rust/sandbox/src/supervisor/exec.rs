//! Starting programs, the one thing that cannot be done on a caller's behalf.
//!
//! The kernel reads the path again, by which time another thread may have changed it, and a
//! script's first line can name any file. So the caller is traced through the call, and what was
//! really loaded is judged before its first instruction runs.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};

use super::caller::Caller;
use super::resolve::Resolver;
use crate::Access;
use crate::process::field;
use crate::sys::{self, Trace};

const MOST_PROGRAMS: usize = 1000;

pub(super) enum Refusal {
    Path(Errno),
    Untraceable(Errno),
}

/// A thread that will stop when its `exec` has succeeded or failed.
pub(super) struct Traced {
    thread: i32,
    /// Which becomes the thread's number if the call succeeds.
    process: i32,
    /// The path that it gave, without following a link at its end.
    named: Option<PathBuf>,
}

pub(super) fn attach(caller: &Caller, resolver: &Resolver) -> Result<Traced, Refusal> {
    // This look protects nothing. It gives an honest caller an error instead of a signal.
    let place = |flags| match caller.number {
        libc::SYS_execve => caller.place(resolver, None, 0, flags),
        _ => caller.place(resolver, Some(0), 1, caller.int(4) | flags),
    };
    let object =
        place(0).and_then(|place| place.object.ok_or(Errno::NOENT)).map_err(Refusal::Path)?;
    if resolver.access(&object).map_err(Refusal::Path)? == Access::Hidden {
        return Err(Refusal::Path(Errno::NOENT));
    }
    resolver.admit(&object, false).map_err(Refusal::Path)?;
    let process =
        field(&format!("/proc/{}/status", caller.thread), "Tgid").and_then(|id| id.parse().ok());
    let process = process.ok_or(Refusal::Path(Errno::SRCH))?;
    let named = place(libc::AT_SYMLINK_NOFOLLOW).and_then(|place| resolver.path_of(&place)).ok();
    sys::trace(caller.thread, Trace::Seize).map_err(Refusal::Untraceable)?;
    Ok(Traced { thread: caller.thread, process, named })
}

impl Traced {
    /// Call it once the `exec` has been let through. Returns the children that ended meanwhile.
    pub(super) fn verify(
        self,
        resolver: &Resolver,
        programs: &mut BTreeSet<PathBuf>,
    ) -> Vec<(Pid, WaitStatus)> {
        // A failed call would otherwise not stop at all.
        let _ = sys::trace(self.thread, Trace::Interrupt);
        let mut ended = Vec::new();
        let any_kind = WaitOptions::from_bits_retain(libc::__WALL.cast_unsigned());
        while let Ok(Some((pid, status))) =
            rustix::io::retry_on_intr(|| rustix::process::wait(any_kind))
        {
            let number = pid.as_raw_pid();
            if !status.stopped() {
                ended.push((pid, status));
                if number == self.thread || number == self.process {
                    break;
                }
                continue;
            }
            let signal = match status.as_raw() >> 16 {
                libc::PTRACE_EVENT_EXEC if !maps_only_readable_files(number, resolver) => {
                    let _ = rustix::process::kill_process(pid, Signal::KILL);
                    continue;
                }
                libc::PTRACE_EVENT_EXEC if programs.len() < MOST_PROGRAMS => {
                    programs.extend(self.program(number, resolver));
                    0
                }
                0 => status.stopping_signal().unwrap_or(0),
                _ => 0,
            };
            // If this fails the thread has been killed, and we have to wait for it.
            if sys::trace(number, Trace::Detach(signal)).is_ok() {
                break;
            }
        }
        ended
    }

    /// What was loaded, by the name that the caller or a script's first line gave it.
    fn program(&self, process: i32, resolver: &Resolver) -> Option<PathBuf> {
        let loaded = fs::read_link(format!("/proc/{process}/exe")).ok()?;
        let is_loaded = |path: &PathBuf| path.canonicalize().is_ok_and(|real| real == loaded);
        let first_argument = || {
            let line = fs::read(format!("/proc/{process}/cmdline")).ok()?;
            let path = Path::new(OsStr::from_bytes(line.split(|byte| *byte == 0).next()?));
            Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
        };
        let named =
            self.named.clone().filter(is_loaded).or_else(|| first_argument().filter(is_loaded));
        // On the real data, a name that it made itself could spell the data out.
        let may_tell = |path: &PathBuf| {
            resolver.policy.visibility.is_some() || resolver.policy.access(path) == Access::Read
        };
        named.into_iter().chain([loaded]).find(may_tell)
    }
}

fn maps_only_readable_files(process: i32, resolver: &Resolver) -> bool {
    let Ok(mapped) = fs::read_dir(format!("/proc/{process}/map_files")) else { return false };
    // The executable is named too, so that a process whose mappings cannot be seen does not pass.
    let mut links = mapped
        .map(|entry| entry.map(|entry| entry.path()))
        .chain([Ok(format!("/proc/{process}/exe").into())]);
    links.all(|link| {
        link.and_then(fs::read_link).is_ok_and(|file| {
            resolver.access_at(&file) != Access::Hidden && !resolver.policy.holds(&file)
        })
    })
}
