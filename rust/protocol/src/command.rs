//! What a client can ask for, and who the service takes it to be.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{SetId, Specialist};

/// The longest message or reason. Anything longer belongs in a file.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// A command to one session. It has no field for an actor: the service works that out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Command {
    /// Starts a turn, or guides the one that is running.
    Prompt {
        text: String,
    },
    /// Without `set`, applies to the set that is waiting when the command arrives.
    Allow {
        set: Option<SetId>,
    },
    Reject {
        set: Option<SetId>,
        reason: Option<String>,
    },
    /// With `now`, also ends the action that is running.
    Pause {
        #[serde(default)]
        now: bool,
    },
    Resume,
    Rename {
        name: String,
    },
    /// Undoes this set, which must be the last that changed anything. With `skip_edited`, files that
    /// have changed since are left as they are instead of stopping it. If that leaves nothing to undo,
    /// it takes `pass_over`, which keeps the set's changes for good.
    Undo {
        set: SetId,
        #[serde(default)]
        skip_edited: bool,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pass_over: bool,
    },
    /// Puts one question to a specialist, between turns.
    Consult {
        specialist: Specialist,
        question: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CommandKind {
    Prompt,
    Allow,
    Reject,
    Pause,
    Resume,
    Rename,
    Undo,
    Consult,
}

impl Command {
    pub fn kind(&self) -> CommandKind {
        match self {
            Self::Prompt { .. } => CommandKind::Prompt,
            Self::Allow { .. } => CommandKind::Allow,
            Self::Reject { .. } => CommandKind::Reject,
            Self::Pause { .. } => CommandKind::Pause,
            Self::Resume => CommandKind::Resume,
            Self::Rename { .. } => CommandKind::Rename,
            Self::Undo { .. } => CommandKind::Undo,
            Self::Consult { .. } => CommandKind::Consult,
        }
    }
}

/// Who did something, from the kernel's account of the connection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Actor {
    pub uid: u32,
    /// `None` where the account has no name, as in some containers.
    pub user: Option<String>,
    pub interface: Interface,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Interface {
    Terminal,
    /// The browser or the JSON API.
    Web,
    /// A script or a notebook.
    Python,
}

/// Who decided on a set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Decider {
    Person(Actor),
    Policy { policy: ApprovalPolicy },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ApprovalPolicy {
    AutoApproveLowRisk,
    /// The actions could change only a repair's copy of the project.
    RepairCopy,
}
