//! What the service asks a warden for, and what it hears back.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::journal::{Effect, Journal};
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
    /// A file whose time is set when the last process has gone, even if the service went first. Until
    /// then it is kept a little ahead, in case the warden goes too.
    pub end_mark: Option<PathBuf>,
    /// Only a supervisor keeps one.
    pub journal: Option<Journal>,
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
    /// What it read, moved or linked, with the size and the time in nanoseconds that each had then.
    /// Without the files of package environments. Those of inputs are named in full.
    pub read: BTreeMap<String, (u64, i64)>,
    /// Without what someone else has changed since.
    pub changed: BTreeMap<String, Effect>,
    /// The first files that it was kept from changing, since they could not be copied.
    pub spared: BTreeSet<String>,
    pub has_met_held: bool,
    /// It read a stand-in, or a file that was made from one.
    pub has_read_invented: bool,
    /// The datasets whose stand-ins it read.
    pub datasets: BTreeSet<String>,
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
