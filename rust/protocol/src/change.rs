//! What actions did to the project's files, and what undoing it would do.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ActionId, Code, Result, SetId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    /// 0 for an applied repair.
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
    /// It is what applying a repair changed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_repair: bool,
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
    /// Someone else saved it too while the action ran, or with no supervisor may have.
    Uncertain,
}

impl UndoPlan {
    pub fn has_edited(&self) -> bool {
        self.files.iter().any(|item| item.step == UndoStep::Edited)
    }

    /// Whether it would put anything back, or take anything away.
    pub fn acts(&self) -> bool {
        self.files.iter().any(|item| item.step.acts())
    }

    /// Later work leaves nothing of it to undo.
    pub fn is_blocked(&self) -> bool {
        self.has_edited() && !self.acts()
    }

    /// Refuses a plan that meets later work, unless the researcher has said what to do about that.
    pub fn require_leave(&self, skip_edited: bool, pass_over: bool) -> Result<()> {
        if pass_over && !skip_edited && self.acts() {
            return Err(Code::WrongState.says(
                "this set can be undone, so it was not passed over",
                "run `heartwood undo` without `--pass-over`",
            ));
        }
        let edited = self.files.iter().find(|item| item.step == UndoStep::Edited);
        let (has_leave, hint) = match self.acts() {
            true => (
                skip_edited,
                "run `heartwood undo --skip-edited` to undo the rest and leave such files as they are",
            ),
            false => (
                pass_over,
                "this set has nothing else to undo; to keep it for good and reach the set before, run `heartwood undo --pass-over`",
            ),
        };
        edited.filter(|_| !has_leave).map_or(Ok(()), |UndoItem { path, .. }| {
            Err(Code::EditedSince.says(
                format!(
                    "nothing was undone, because `{path}` has changed since and that work would be lost"
                ),
                hint,
            ))
        })
    }
}

impl UndoStep {
    pub fn acts(self) -> bool {
        matches!(self, Self::Restore | Self::Remove)
    }
}

impl ActionId {
    /// Of the changes that applying a repair made. No action has it.
    pub const REPAIR: Self = Self(0);
}
