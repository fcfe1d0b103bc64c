//! What a Heartwood process does to protect itself, and what it asks about other processes.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::process::{DumpableBehavior, Pid, Signal, WaitOptions};

pub use crate::sys::end_with_this_thread;
use crate::sys::numbered_entries;

/// The running executable, even after an upgrade has replaced its file.
pub const THIS_EXECUTABLE: &str = "/proc/self/exe";

/// Keeps this process's memory and environment out of core dumps, and from other processes of
/// the same user. Root can still read them.
pub fn hide_memory() -> io::Result<()> {
    Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// A process started as [`THIS_EXECUTABLE`] would otherwise be listed as `exe`.
pub fn name_self() {
    let _ = rustix::thread::set_name(c"heartwood");
}

/// Leaves the caller's terminal, and closes what the caller left open. Call it first, before
/// anything has opened a descriptor.
pub fn detach() -> io::Result<()> {
    let _ = rustix::process::setsid();
    crate::sys::close_other_descriptors(&[])
}

/// Whether the process or thread was started, however indirectly, by this one.
pub fn is_descendant(pid: i32) -> bool {
    let this = rustix::process::getpid().as_raw_pid();
    let parent = |pid: &i32| Stat::of(*pid).map(|stat| stat.parent);
    std::iter::successors(parent(&pid), parent).take(1 << 16).any(|pid| pid == this)
}

/// The fields of `/proc/PID/stat` that are needed here.
#[derive(Clone, Copy)]
pub(crate) struct Stat {
    pub parent: i32,
    pub group: i32,
    pub resident_pages: u64,
}

impl Stat {
    pub(crate) fn of(pid: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name before the last bracket is the process's own choice, and can be any bytes.
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        let fields: Vec<_> =
            str::from_utf8(after_name).ok()?.split_ascii_whitespace().take(22).collect();
        Some(Self {
            parent: fields.get(1)?.parse().ok()?,
            group: fields.get(2)?.parse().ok()?,
            resident_pages: fields.get(21)?.parse().ok()?,
        })
    }
}

/// The value after `name` in a file of `name: value` lines, such as `/proc/PID/status`.
pub(crate) fn field(file: &str, name: &str) -> Option<String> {
    let [value] = fields(file, [name]);
    value
}

pub(crate) fn fields<const N: usize>(file: &str, names: [&str; N]) -> [Option<String>; N] {
    // The file's size is given as 0, from which a buffer would grow by many small reads.
    let mut text = Vec::with_capacity(4 << 10);
    let _ = fs::File::open(file).and_then(|file| file.take(u64::MAX).read_to_end(&mut text));
    let text = String::from_utf8_lossy(&text);
    names.map(|name| {
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        value.split_ascii_whitespace().next().map(str::to_owned)
    })
}

/// Finds this process's descendants, again and again. A cluster node has thousands of other
/// processes, so those are looked at once and then remembered.
#[derive(Default)]
pub(crate) struct Census {
    strangers: std::collections::HashSet<i32>,
}

impl Census {
    pub(crate) fn take(&mut self) -> Vec<(i32, Stat)> {
        let this = rustix::process::getpid().as_raw_pid();
        let all = numbered_entries("/proc").into_iter().flatten();
        let (strangers, unknown): (Vec<_>, Vec<_>) =
            all.partition(|pid| self.strangers.contains(pid));
        self.strangers = strangers.into_iter().collect();
        let mut left: Vec<_> =
            unknown.into_iter().filter_map(|pid| Some((pid, Stat::of(pid)?))).collect();
        let (mut ours, mut parents) = (Vec::new(), std::collections::HashSet::from([this]));
        loop {
            let before = left.len();
            left.retain(|&(pid, stat)| {
                if parents.contains(&stat.parent) {
                    parents.insert(pid);
                    ours.push((pid, stat));
                } else if pid == this || stat.parent == 0 || self.strangers.contains(&stat.parent) {
                    self.strangers.insert(pid);
                } else {
                    // Its parent comes later, or has just died. In that case it waits for the next census.
                    return true;
                }
                false
            });
            if left.len() == before {
                return ours;
            }
        }
    }
}

/// Kills and reaps every descendant, and says whether there were any. This process must be a
/// subreaper or an init, so that none can leave the tree.
pub fn end_descendants() -> bool {
    // A process that is stuck in the kernel, or that became another user's, cannot be waited out.
    let give_up = Instant::now() + Duration::from_secs(5);
    let mut found = false;
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) if Instant::now() < give_up => {
                found = true;
                // Not by `getpgrp`, whose type cannot hold the 0 of a group outside the namespace.
                let own = Stat::of(rustix::process::getpid().as_raw_pid()).map(|own| own.group);
                for (pid, stat) in Census::default().take() {
                    // By group too: that cannot be outrun by a process that keeps forking.
                    let group = Pid::from_raw(stat.group)
                        .filter(|_| own.is_some_and(|own| own != stat.group));
                    let _ =
                        group.map(|group| rustix::process::kill_process_group(group, Signal::KILL));
                    let _ = Pid::from_raw(pid)
                        .map(|pid| rustix::process::kill_process(pid, Signal::KILL));
                }
                std::thread::sleep(Duration::from_micros(500));
            }
            Ok(None) | Err(_) => return found,
        }
    }
}

/// Lets the output end with the program, instead of with the processes that watch it.
pub(crate) fn let_go_of_output() {
    let _ = rustix::stdio::dup2_stdout(io::stdin());
    let _ = rustix::stdio::dup2_stderr(io::stdin());
}

/// A socket that becomes readable when one of these signals arrives, instead of their default.
pub(crate) fn wake_on(signals: &[i32]) -> io::Result<UnixStream> {
    let (wake, waker) = UnixStream::pair()?;
    wake.set_nonblocking(true)?;
    for signal in signals {
        signal_hook::low_level::pipe::register(*signal, waker.try_clone()?)?;
    }
    Ok(wake)
}
