//! What a Heartwood process does to protect itself, and what it asks about other processes.

use std::fs;
use std::io;
use std::os::fd::RawFd;

use rustix::process::{DumpableBehavior, Pid};

/// The running executable, even after an upgrade has replaced its file.
pub const THIS_EXECUTABLE: &str = "/proc/self/exe";

/// Keeps this process's memory and environment out of core dumps, and from other processes of
/// the same user. Root can still read them.
pub fn hide_memory() -> io::Result<()> {
    Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// A process started as [`THIS_EXECUTABLE`] would otherwise be listed as `exe`.
pub fn name_self() {
    let _ = fs::write("/proc/self/comm", "heartwood");
}

/// Leaves the caller's terminal, and keeps what the caller left open from reaching anything that
/// this process starts. Call it first, before anything has opened a descriptor.
pub fn detach() -> io::Result<()> {
    let _ = rustix::process::setsid();
    let open: Vec<RawFd> = numbered_entries("/proc/self/fd")?.filter(|&fd| fd > 2).collect();
    // The listing's own descriptor is in the list, and closed already.
    for fd in open.into_iter().filter(|fd| fs::read_link(format!("/proc/self/fd/{fd}")).is_ok()) {
        #[expect(unsafe_code)]
        // SAFETY: the descriptor is open, and it was inherited, so no value in this process owns it.
        unsafe {
            rustix::io::close(fd);
        }
    }
    Ok(())
}

/// Whether the process was started, however indirectly, by this one.
pub fn is_descendant(pid: i32) -> bool {
    let this = rustix::process::getpid().as_raw_pid();
    std::iter::successors(parent_of(pid), |&pid| parent_of(pid)).take(4096).any(|pid| pid == this)
}

pub(crate) fn children() -> impl Iterator<Item = Pid> {
    let this = rustix::process::getpid().as_raw_pid();
    let all = numbered_entries("/proc").into_iter().flatten();
    all.filter(move |&pid| parent_of(pid) == Some(this)).filter_map(Pid::from_raw)
}

fn parent_of(pid: i32) -> Option<i32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before the last bracket is the process's own choice, and can be any bytes.
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_ascii_whitespace().nth(1)?.parse().ok()
}

fn numbered_entries(folder: &str) -> io::Result<impl Iterator<Item = i32>> {
    Ok(fs::read_dir(folder)?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()))
}
