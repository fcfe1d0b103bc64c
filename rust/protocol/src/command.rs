//! What a client can ask for, and who the service takes it to be.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ReviewMode, SetId};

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
    /// have changed since are left as they are instead of stopping it.
    Undo {
        set: SetId,
        #[serde(default)]
        skip_edited: bool,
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
}

/// Who decided on a set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Decider {
    Person(Actor),
    Policy { policy: ReviewMode },
}

/// The model that a researcher asks for, not yet checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelChoice {
    pub source: ModelSource,
    pub id: String,
    pub base_url: String,
    #[serde(default)]
    pub tool_calls: ToolCallMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ModelSource {
    /// Any service that speaks OpenAI's chat completions.
    Custom,
}

impl ModelSource {
    pub const ALL: [Self; 1] = [Self::Custom];

    pub fn name(self) -> &'static str {
        match self {
            Self::Custom => "custom",
        }
    }

    /// The environment variable that this source's key is bound to.
    pub fn key_variable(self) -> &'static str {
        match self {
            Self::Custom => "HEARTWOOD_CUSTOM_MODEL_API_KEY",
        }
    }
}

/// How tools are offered to the model and how its calls are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ToolCallMode {
    /// Offered through the API; calls are read from the API or, failing that, from the text.
    #[default]
    Auto,
    /// Offered and read through the API alone.
    Native,
    /// Described in the system prompt and read from the text.
    Text,
}

impl ToolCallMode {
    pub const ALL: [Self; 3] = [Self::Auto, Self::Native, Self::Text];

    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Native => "native",
            Self::Text => "text",
        }
    }
}
