//! Holding a job to its memory and process caps.
//!
//! The warden always counts, because resource limits bind each process alone, and root ignores the
//! one on processes. A count comes a moment late, so where a control group has been delegated the
//! kernel holds the line exactly as well.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::process::{Census, Stat, field};
use crate::sys::numbered_entries;
use crate::{Cap, Caps};

/// The kernel counts threads, and numerical libraries start one for each processor.
const THREADS_PER_PROCESS: u64 = 16;

pub(crate) struct Meter<'a> {
    caps: &'a Caps,
    census: Census,
    groups: Vec<Group>,
    /// On the whole host, which is at least as many as this user has.
    threads_before: u64,
}

/// A control group of the job's own, removed when it is dropped.
struct Group {
    folder: PathBuf,
    members: File,
}

impl Caps {
    /// The group that systemd delegates to a user's session, if this process is in one.
    pub fn delegated_cgroup() -> Option<PathBuf> {
        let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = groups.lines().find_map(|line| line.strip_prefix("0::/"))?;
        // A group with processes in it can have no limited children, so the job becomes a sibling.
        let parent = Path::new("/sys/fs/cgroup").join(Path::new(own).parent()?);
        let uid = rustix::process::geteuid().as_raw();
        // Root owns every group, whether it was meant to use it or not.
        (uid != 0 && parent.metadata().ok()?.uid() == uid).then_some(parent)
    }

    /// Whether a job would get a control group that limits something.
    pub fn has_cgroup(&self) -> bool {
        !Meter::new(self).groups.is_empty()
    }

    /// What a job may use when no cap is set: most of the machine, leaving it alive.
    pub fn most_memory() -> u64 {
        let total = field("/proc/meminfo", "MemTotal").and_then(|kib| kib.parse::<u64>().ok());
        total.map_or(u64::MAX, |kib| kib * 1024 / 10 * 9)
    }
}

impl<'a> Meter<'a> {
    pub(crate) fn new(caps: &'a Caps) -> Self {
        let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
        let threads = load.split(['/', ' ']).nth(4).and_then(|count| count.parse().ok());
        let groups =
            caps.cgroups.iter().filter_map(|parent| Group::new(parent, caps).ok()).collect();
        Self {
            caps,
            census: Census::default(),
            groups,
            threads_before: threads.unwrap_or(u64::MAX),
        }
    }

    pub(crate) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.groups.iter().map(|group| group.members.as_fd())
    }

    /// Puts the calling process, and all that it will start, under the caps.
    pub(crate) fn bind_self(&self) -> io::Result<()> {
        self.groups.iter().try_for_each(|group| (&group.members).write_all(b"0"))?;
        lower(Resource::Data, self.caps.memory_bytes)?;
        lower(Resource::Nproc, self.threads_before.saturating_add(threads(self.caps)))
    }

    pub(crate) fn exceeded(&mut self) -> Option<Cap> {
        let ours: Vec<_> = self.census.take().into_iter().map(living_thread).collect();
        let resident: u64 = ours.iter().map(|(_, stat)| stat.resident_pages * 4096).sum();
        // Forked workers share most of their pages. The fair figure is slow to get, so it comes second.
        // It is taken twice, since one that ends during a count leaves its share to be counted again.
        let is_over =
            |_| ours.iter().map(|(pid, _)| share(*pid)).sum::<u64>() > self.caps.memory_bytes;
        // One of them is the keeper.
        if ours.len() > self.caps.processes as usize + 1 {
            Some(Cap::Processes)
        } else if resident > self.caps.memory_bytes && (0..2).all(is_over) {
            Some(Cap::Memory)
        } else {
            None
        }
    }

    /// The cap that a control group enforced by killing, if one did.
    pub(crate) fn finish(self) -> Option<Cap> {
        let counters = self.groups.iter().flat_map(|group| {
            ["memory.events", "memory.oom_control"].map(|name| group.folder.join(name))
        });
        let mut counters = counters.filter_map(|file| fs::read_to_string(file).ok());
        let has_killed = |text: String| {
            text.lines()
                .any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
        };
        counters.any(has_killed).then_some(Cap::Memory)
    }
}

/// A process's part of the pages that it uses. One that hides this is charged for them all, and
/// one that has ended for none.
fn share(pid: i32) -> u64 {
    match field(&format!("/proc/{pid}/smaps_rollup"), "Pss").map(|kib| kib.parse::<u64>()) {
        Some(Ok(kib)) => kib * 1024,
        _ => Stat::of(pid).map_or(0, |stat| stat.resident_pages * 4096),
    }
}

/// A process whose first thread has left shows no memory, however much the others use.
fn living_thread(process: (i32, Stat)) -> (i32, Stat) {
    let (pid, stat) = process;
    let threads = (stat.resident_pages == 0)
        .then(|| numbered_entries(&format!("/proc/{pid}/task")).ok())
        .flatten();
    let mut threads =
        threads.into_iter().flatten().filter_map(|thread| Some((thread, Stat::of(thread)?)));
    threads.find(|(_, stat)| stat.resident_pages > 0).unwrap_or(process)
}

/// Limits that bind the keeper too, since it writes files on the program's behalf.
pub(crate) fn limit_files(caps: &Caps) -> io::Result<()> {
    // The kernel writes a core dump itself, into whatever folder the process is in.
    lower(Resource::Core, 0)?;
    lower(Resource::Fsize, caps.file_bytes)
}

fn lower(resource: Resource, to: u64) -> io::Result<()> {
    let to = Some(getrlimit(resource).current.map_or(to, |current| current.min(to)));
    Ok(setrlimit(resource, Rlimit { current: to, maximum: to })?)
}

fn threads(caps: &Caps) -> u64 {
    u64::from(caps.processes) * THREADS_PER_PROCESS
}

impl Group {
    fn new(parent: &Path, caps: &Caps) -> io::Result<Self> {
        let folder = parent.join(format!("heartwood-{}", heartwood_protocol::random_hex(6)));
        fs::create_dir(&folder)?;
        let open = |name: &str| OpenOptions::new().write(true).open(folder.join(name));
        // The first two are the names in version 2 and version 1 of the interface.
        let limits = [
            ("memory.max", caps.memory_bytes),
            ("memory.limit_in_bytes", caps.memory_bytes),
            ("pids.max", threads(caps)),
        ];
        let is_set = |(name, limit): &(&str, u64)| {
            open(name).and_then(|mut file| file.write_all(limit.to_string().as_bytes())).is_ok()
        };
        match (limits.iter().filter(|limit| is_set(limit)).count(), open("cgroup.procs")) {
            (1.., Ok(members)) => Ok(Self { folder, members }),
            _ => fs::remove_dir(&folder).and(Err(io::ErrorKind::Unsupported.into())),
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.folder);
    }
}
