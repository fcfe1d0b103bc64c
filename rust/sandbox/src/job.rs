//! What the service asks a warden for, and what it hears back.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Method, Policy};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub method: Method,
    pub policy: Policy,
    pub caps: Caps,
    pub program: Program,
    /// The whole environment: nothing is inherited.
    pub environment: BTreeMap<String, String>,
    /// If set, the program is pointed at a proxy, and presents this to it.
    pub proxy_token: Option<String>,
    /// Standard error goes to standard output, in the order in which they were written.
    pub merges_output: bool,
    /// A file whose time is set when the last process has gone, even if the service went first.
    pub end_mark: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Program {
    /// A program, looked up on the job's `PATH`, and its arguments.
    Command(Vec<String>),
    /// The function that `launcher_main` was given. It needs no file to be readable.
    Builtin,
    #[doc(hidden)]
    Probe(Box<Canaries>),
}

/// Each applies to all of a job's processes together, except `file_bytes`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caps {
    pub time: Duration,
    pub memory_bytes: u64,
    pub processes: u32,
    pub file_bytes: u64,
    pub output_bytes: u64,
    /// Control groups below which the job may get one of its own.
    pub cgroups: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cap {
    Time,
    Memory,
    Processes,
    Output,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited {
        status: i32,
        /// Processes were still running in the background, and were ended.
        left_processes: bool,
    },
    Signalled(i32),
    Exceeded(Cap),
    Stopped,
    /// A held file was saved over one that the program had open, so it was ended.
    Overwritten,
    /// The sandbox could not be set up, and the program never ran.
    NotStarted(String),
    /// The warden or the keeper was killed before it could say what became of the program.
    Lost,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub ending: Ending,
    /// `None` unless a supervisor saw the program's every use of the project, to its end.
    pub footprint: Option<Footprint>,
    /// The executables that were started, a script's being its interpreter. A link keeps its name, by
    /// which Python finds its virtual environment. Empty if no supervisor saw them.
    pub programs: BTreeSet<PathBuf>,
}

/// What a program did in the project, apart from what anyone else did there meanwhile.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Footprint {
    /// Without the files of package environments. Those of inputs are named in full.
    pub read: BTreeSet<String>,
    /// What it made, changed or removed, and nobody has changed since.
    pub written: BTreeSet<String>,
    /// Someone else had saved these since it started, before it changed them too.
    pub contested: BTreeSet<String>,
    /// The inodes of what it changed that has other names, under which that has changed too.
    pub linked: BTreeSet<u64>,
    pub has_met_held: bool,
}

impl From<Ending> for Report {
    fn from(ending: Ending) -> Self {
        Self { ending, footprint: None, programs: BTreeSet::new() }
    }
}

#[doc(hidden)]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Canaries {
    pub(crate) outside: PathBuf,
    pub(crate) state: PathBuf,
    pub(crate) writable: PathBuf,
    pub(crate) socket: PathBuf,
    pub(crate) name: String,
    pub(crate) tcp: SocketAddr,
    pub(crate) udp: SocketAddr,
}
