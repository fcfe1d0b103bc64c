//! What to do about a failure, as values that each interface words in its own terms.
//!
//! The command line's words are here, because they are every diagnostic's `hint`. These values are
//! stored with a session's events.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "step", rename_all = "kebab-case")]
pub enum NextStep {
    /// The same words everywhere.
    Advice {
        text: String,
    },
    /// What follows is another way, and not a further step.
    Or,
    /// `purpose` follows the command, as in ` to go on`.
    Resume {
        purpose: String,
    },
    Pause {
        now: bool,
    },
    /// Allow or reject the set that waits.
    Decide,
    ShowStatus,
    /// The session has closed under the request.
    Reopen,
    EnterKey {
        variable: String,
    },
    ReplaceKey,
    SignIn,
    CheckAddress,
    CheckToolCalls,
    CheckModelRuns,
    ListData,
    ListHeld,
    DeclareAgain {
        name: String,
    },
    /// Let the model read everything.
    OpenProject,
    RefreshSkills,
}

impl NextStep {
    pub fn resume(purpose: &str) -> Self {
        Self::Resume { purpose: purpose.to_owned() }
    }

    /// `heartwood` is how a command line for the session starts.
    pub fn on_command_line(&self, heartwood: &str) -> String {
        match self {
            Self::Advice { text } => text.clone(),
            Self::Or => String::new(),
            Self::Resume { purpose } => format!("run `{heartwood} resume`{purpose}"),
            Self::Pause { now: false } => format!("run `{heartwood} pause` first"),
            Self::Pause { now: true } => format!("run `{heartwood} pause --now`"),
            Self::Decide => format!(
                "run `{heartwood} allow`, or `{heartwood} reject --reason TEXT` to say what to do instead"
            ),
            Self::ShowStatus => format!("run `{heartwood} status` to see where the session stands"),
            Self::Reopen => "run the command again".to_owned(),
            Self::EnterKey { variable } => {
                format!("set {variable} to a working key, or enter one with `heartwood setup`")
            }
            Self::ReplaceKey => {
                "run `heartwood models forget`, and enter a working key with `heartwood setup`"
                    .to_owned()
            }
            Self::SignIn => "run `heartwood models sign-in`".to_owned(),
            Self::CheckAddress => {
                "check the model's name and base URL (it often ends in /v1) with `heartwood setup`"
                    .to_owned()
            }
            Self::CheckToolCalls => "check the model's name; if it has no tool support, run \
     `heartwood setup --tool-calls text`"
                .to_owned(),
            Self::CheckModelRuns => {
                "check that the service is running at the address that `heartwood doctor` shows"
                    .to_owned()
            }
            Self::ListData => "run `heartwood data list` to see those that there are".to_owned(),
            Self::ListHeld => "run `heartwood data list` to see what is held".to_owned(),
            Self::DeclareAgain { name } => format!(
                "declare where it is with `heartwood data add {name} PATH`, or if \
     it is gone, run `heartwood data remove {name}`"
            ),
            Self::OpenProject => {
                "if the model may read everything here, run `heartwood data open .`".to_owned()
            }
            Self::RefreshSkills => "run `heartwood skills refresh`".to_owned(),
        }
    }
}

impl<Text: Into<String>> From<Text> for NextStep {
    fn from(text: Text) -> Self {
        Self::Advice { text: text.into() }
    }
}

/// The steps as one clause. Those for which `words` has none are left out.
pub fn join_steps(steps: &[NextStep], words: impl Fn(&NextStep) -> String) -> String {
    let way = |steps: &[NextStep]| joined(steps.iter().map(&words), ", then ");
    joined(steps.split(|step| *step == NextStep::Or).map(way), ", or ")
}

fn joined(parts: impl Iterator<Item = String>, link: &str) -> String {
    Vec::from_iter(parts.filter(|part| !part.is_empty())).join(link)
}
