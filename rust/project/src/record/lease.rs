//! Which service may write to a project, decided without file locks.
//!
//! Cluster file systems may grant one lock to two nodes, but they all refuse to create a name
//! twice. So owners are numbered: whoever creates `owner-(n+1).json` holds the project, and
//! removes the records before it. An owner that finds its record gone has been displaced.

use std::fs;
use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::{Path, PathBuf};

use heartwood_protocol::{Code, Diagnostic, Result, wire};
use serde::{Deserialize, Serialize};

use crate::Project;
use crate::disk::private::{draft, read_versioned, storage};

/// Where a service runs, as precisely as is needed to know that its socket can be reached.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    pub boot_id: String,
    pub network: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Owner {
    version: u32,
    host: Host,
    pid: u32,
    /// The abstract socket that the owner listens on for exactly as long as it lives.
    socket: String,
    /// Device and inode of the folder, to tell a copy of a live project from the project.
    folder: (u64, u64),
    since: String,
    released: bool,
}

/// The right to write to a project.
#[derive(Debug)]
pub struct Lease {
    file: PathBuf,
    owner: Owner,
    record: Vec<u8>,
    /// The host that the project was taken from, if it was.
    pub displaced: Option<String>,
}

impl Host {
    pub fn this() -> Self {
        let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Self {
            name: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            boot_id: boot_id.trim().to_owned(),
            network: fs::read_link("/proc/self/ns/net").unwrap_or_default().display().to_string(),
        }
    }

    /// Whether an owner on `other` can be known dead or alive from here.
    fn can_judge(&self, other: &Self) -> bool {
        let has_restarted = self.boot_id != other.boot_id;
        self.name == other.name && (has_restarted || self.network == other.network)
    }
}

impl Lease {
    /// Claims the project for a service that already listens on `socket`. An owner on another
    /// host gives way only to `take_over`, never to age. `None` means that a live service on this
    /// host holds it.
    pub fn claim(
        project: &Project,
        host: &Host,
        socket: &str,
        take_over: bool,
    ) -> Result<Option<Self>> {
        let runtime = project.state().join("runtime");
        let metadata = fs::metadata(&runtime).map_err(storage("read", &runtime))?;
        let owner = Owner {
            version: 1,
            host: host.clone(),
            pid: std::process::id(),
            socket: socket.to_owned(),
            folder: (metadata.dev(), metadata.ino()),
            since: crate::record::journal::now(),
            released: false,
        };
        let last = latest(&runtime)?;
        let displaced = match holder(&runtime, last)? {
            Some(other) if !host.can_judge(&other.host) => match take_over {
                true => Some(other.host.name),
                false => return Err(other.holds_the_project()),
            },
            Some(other) if other.folder == owner.folder && other.is_listening() => {
                return Ok(None);
            }
            _ => None,
        };
        let next = last.saturating_add(1);
        let lease = Self {
            file: record_file(&runtime, next),
            record: wire::line(&owner),
            owner,
            displaced,
        };
        match create_new(&lease.file, &lease.record) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Ok(None);
            }
            created => created.map_err(storage("write", &lease.file))?,
        }
        // A claimant that stalled may have recreated a number that has since come and gone.
        if latest(&runtime)? != next {
            let _ = fs::remove_file(&lease.file);
            return Ok(None);
        }
        for earlier in numbers(&runtime)?.filter(|&number| number < next) {
            let file = record_file(&runtime, earlier);
            match fs::remove_file(&file) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(storage("remove", &file)(error));
                }
                _ => {}
            }
        }
        Ok(Some(lease))
    }

    /// Fails if another host holds the project. Writes nothing.
    pub fn refuse_other_host(project: &Project, host: &Host) -> Result<()> {
        let runtime = project.state().join("runtime");
        if !runtime.is_dir() {
            return Ok(());
        }
        match holder(&runtime, latest(&runtime)?)? {
            Some(other) if !host.can_judge(&other.host) => Err(other.holds_the_project()),
            _ => Ok(()),
        }
    }

    /// Called before every write. Opening the file makes an NFS client ask the server.
    pub fn check(&self) -> Result<()> {
        match fs::read(&self.file) {
            Ok(record) if record == self.record => return Ok(()),
            // Storage that falters has not displaced us.
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(storage("read", &self.file)(error));
            }
            _ => {}
        }
        Err(Code::TakenOver.says(
            "this project was taken over from another host, or its folder was moved",
            "run `heartwood status` in the project to see where it stands",
        ))
    }

    /// Lets any host claim the project next, with no takeover. The record stays, so that the
    /// numbers never start again.
    pub fn release(&self) -> Result<()> {
        self.check()?;
        crate::write_private(
            &self.file,
            &wire::line(&Owner { released: true, ..self.owner.clone() }),
        )
    }
}

impl Owner {
    fn is_listening(&self) -> bool {
        let stream =
            SocketAddr::from_abstract_name(&self.socket).and_then(|a| UnixStream::connect_addr(&a));
        // Once the owner has died, any user can listen under its socket's name.
        let peer =
            stream.ok().and_then(|stream| rustix::net::sockopt::socket_peercred(stream).ok());
        peer.is_some_and(|peer| peer.uid == rustix::process::geteuid())
    }

    fn holds_the_project(&self) -> Diagnostic {
        Code::OtherHost.says(
            format!(
                "Heartwood on the host {} holds this project (process {}, since {})",
                self.host.name, self.pid, self.since
            ),
            "run `heartwood stop` there; if that host or job has gone, run `heartwood stop --take-over` here",
        )
    }
}

fn holder(runtime: &Path, number: u64) -> Result<Option<Owner>> {
    Ok(read_versioned::<Owner>(&record_file(runtime, number))?.filter(|owner| !owner.released))
}

fn record_file(runtime: &Path, number: u64) -> PathBuf {
    runtime.join(format!("owner-{number}.json"))
}

fn numbers(runtime: &Path) -> Result<impl Iterator<Item = u64>> {
    let entries = fs::read_dir(runtime).map_err(storage("read", runtime))?;
    Ok(entries.flatten().filter_map(|entry| {
        entry.file_name().to_str()?.strip_prefix("owner-")?.strip_suffix(".json")?.parse().ok()
    }))
}

fn latest(runtime: &Path) -> Result<u64> {
    Ok(numbers(runtime)?.max().unwrap_or(0))
}

/// The record appears whole or not at all, so nobody takes a half-written one for a dead one.
fn create_new(file: &Path, record: &[u8]) -> io::Result<()> {
    let mut draft = draft(file)?;
    draft.write_all(record)?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(file).map(drop).map_err(|failed| failed.error)
}
