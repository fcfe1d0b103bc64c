//! The conversation on the service's socket: one JSON value per line, each way.
//!
//! A connection carries a [`Hello`] and its [`Greeting`], then one
//! [`Request`](crate::methods::Request) and its [`Response`]s. Only the first two and the
//! [`Address`] must keep their shape between versions.

use serde::{Deserialize, Serialize};

use crate::local::LocalStatus;
use crate::methods::Json;
use crate::repair::Repair;
use crate::{Code, Diagnostic, Entry, Handover, Profile, Result, View};

/// Where, below the state folder, a running service leaves its [`Address`].
pub const ADDRESS_FILE: &str = "runtime/service.json";

/// The first argument that turns the `heartwood` executable into the service.
pub const SERVICE_ARGUMENT: &str = "__service";

/// The second argument, if the service may displace one on another host.
pub const TAKE_OVER_ARGUMENT: &str = "--take-over";

/// The first argument that has the executable answer one standalone method, on its standard streams.
pub const STANDALONE_ARGUMENT: &str = "__standalone";

/// The first argument that turns the executable into the keeper of a local model.
pub const KEEPER_ARGUMENT: &str = "__runtime";

/// The first argument that has the executable run one job, whose name follows.
pub const JOB_ARGUMENT: &str = "__job";

/// The first argument that has the executable tell a Skill's script which counts to hide.
pub const SUPPRESSION_ARGUMENT: &str = "__suppress";
/// Makes the executable print a table as CSV, for the bundled Skills.
pub const EXPORT_ARGUMENT: &str = "__table";

/// The name that a gateway gives its process, by which the record tells the browser's commands
/// from the terminal's.
pub const GATEWAY_NAME: &std::ffi::CStr = c"hw-gateway";

/// The longest line that a service reads: the longest message, with every byte escaped.
pub const MAX_REQUEST_BYTES: usize = 8 * crate::MAX_MESSAGE_BYTES;

/// How to reach the service. The file is readable by its owner alone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    /// A name in Linux's abstract socket namespace.
    pub socket: String,
    pub token: String,
    pub version: String,
    #[serde(default)]
    pub profile: Profile,
    /// Of the project's real path: a copied folder must not lead to the original's service.
    pub root: crate::Digest,
}

/// The one line that a starting service writes to the client that started it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Startup {
    Ready,
    /// Another service on this host holds the project, and may still be starting or ending.
    AlreadyRunning,
    Failed {
        error: Diagnostic,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub token: String,
    pub version: String,
    /// Asks the service to end, whatever its version and whatever it is doing.
    #[serde(default)]
    pub stop: bool,
    #[serde(default)]
    pub handover: Handover,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Greeting {
    Welcome,
    /// The service is ending, because it was asked to or to make way for the client's version.
    Leaving,
    Failed {
        error: Diagnostic,
    },
}

/// Any number of updates, and then a reply or a failure.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Response {
    Update(Update),
    Reply(Json),
    Failed(Diagnostic),
}

/// What a client is told while its request is under way.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Update {
    /// No entry that follows has a lower sequence number, and none from there on is left out.
    Position {
        next: u64,
    },
    /// The model or the terms have changed.
    ProjectChanged,
    /// Sent whenever the status, the name, the plan or the jobs change.
    View {
        view: Box<View>,
    },
    Entry {
        entry: Box<Entry>,
    },
    /// A piece of the reply being written, starting at byte `offset` of it. Pieces are not
    /// stored, and a slow client may miss some: the reply's entry has the whole text.
    Text {
        offset: usize,
        text: String,
    },
    /// Also sent to whoever watches or follows a session, when the runtime's part of it changes.
    Local {
        status: Box<LocalStatus>,
    },
    /// A piece of what a run on the real data prints.
    Printed {
        is_error: bool,
        base64: String,
    },
    /// How much of a dataset has been read.
    Reading {
        progress: crate::local::Progress,
    },
    /// After each step of an attempt.
    Repair {
        repair: Box<Repair>,
    },
}

impl From<Result<Json>> for Response {
    fn from(reply: Result<Json>) -> Self {
        reply.map_or_else(Self::Failed, Self::Reply)
    }
}

pub fn gone() -> Diagnostic {
    Code::ServiceGone.says(
        "the connection to the project service ended",
        "nothing that was recorded is lost: run `heartwood status` to see where the session stands",
    )
}

/// One message as a line.
pub fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("messages have string keys");
    line.push(b'\n');
    line
}

pub fn too_long() -> Diagnostic {
    Code::BadInput.says(
        "the message is over 1 MiB",
        "save the text as a file in the project, and name the file",
    )
}
