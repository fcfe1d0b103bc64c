//! Questions about a project's files and records. None of them changes anything.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{Diagnostic, Entry, SessionId, Status};

/// Each is answered by the [`Finding`] of its name. Where a session is optional, its absence means
/// the project's own chain.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "about", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Inquiry {
    Sessions,
    History { session: SessionId, before: Option<u64> },
    Folder { path: String },
    Text { path: String, limit: u64 },
    Bytes { path: String },
    Records { session: Option<SessionId>, before: Option<u64> },
    Export { session: Option<SessionId> },
    Sent { wanted: crate::sent::WantedSent },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Finding {
    Sessions(Vec<SessionSummary>),
    History(History),
    Folder(Listing),
    Text {
        path: String,
        text: String,
        is_whole: bool,
    },
    Bytes {
        base64: String,
    },
    /// Audit records, oldest first.
    Records {
        records: Vec<Value>,
        earlier: Option<u64>,
    },
    Export(String),
    Sent(crate::sent::Sent),
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SessionSummary {
    pub session_id: SessionId,
    pub name: Option<String>,
    /// The start of its first message.
    pub opening: Option<String>,
    pub status: Status,
    pub updated_at: Option<String>,
    pub error: Option<Diagnostic>,
}

/// One page of a transcript.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct History {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// Give it as `before` for the page before this one. Null on the first page.
    pub earlier: Option<u64>,
    /// The sequence number that follows this page.
    pub next: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Listing {
    pub path: String,
    pub entries: Vec<Listed>,
    /// The folder has more entries than these.
    pub truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Listed {
    pub name: String,
    pub kind: FileKind,
    /// For files only.
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FileKind {
    Folder,
    File,
    Link,
    Other,
}

impl Listed {
    /// The size as people write it, or nothing for what is not a file.
    pub fn size(&self) -> String {
        self.bytes.map(crate::local::size).unwrap_or_default()
    }
}
