//! What actions did to the project's files, and what undoing it would do.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ActionId, SetId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub action: ActionId,
    /// Relative to the project. A folder's ends in `/`.
    pub path: String,
    pub kind: ChangeKind,
    /// False if what was there before was too large, or too secret, to keep a copy of.
    pub restorable: bool,
    /// Other programs run such a file by themselves, outside the sandbox.
    pub runs_later: bool,
    /// Opening it in JupyterLab would have the browser fetch an address that it names.
    #[serde(default)]
    pub fetches: bool,
    /// Unified diff hunks, where they were asked for and both sides are text that was kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    Made,
    Changed,
    Removed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct UndoPlan {
    pub set: SetId,
    pub files: Vec<UndoItem>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct UndoItem {
    pub path: String,
    pub step: UndoStep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum UndoStep {
    Restore,
    Remove,
    /// It has changed again since, so undoing would overwrite later work.
    Edited,
    /// There is no copy of what it was.
    NotKept,
    /// The set made it, but also destroyed something that has no copy, and this may be what is left.
    MayBeOnlyCopy,
    /// A job or another session's action was running, and may have made the change.
    Uncertain,
}

impl UndoPlan {
    pub fn has_edited(&self) -> bool {
        self.files.iter().any(|item| item.step == UndoStep::Edited)
    }
}

impl UndoStep {
    pub fn acts(self) -> bool {
        matches!(self, Self::Restore | Self::Remove)
    }
}
