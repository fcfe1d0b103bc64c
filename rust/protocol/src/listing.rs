//! Lists of a project's sessions, of a session's entries, and of a folder's files.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Diagnostic, Entry, SessionId, Status};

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
