//! Commands to a session, and what it has done.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Change, Command, CommandId, SessionId, SessionSummary};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSessions {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Sessions {
    pub sessions: Vec<SessionSummary>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetView {
    pub session: SessionId,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DeleteSession {
    pub session: SessionId,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetTranscript {
    pub session: SessionId,
    /// The `earlier` of the page after the one wanted. Without it, the last page.
    pub before: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListChanges {
    pub session: SessionId,
    /// Only this file, with its diffs in full.
    pub path: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Changes {
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanUndo {
    pub session: SessionId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SendCommand {
    pub session: SessionId,
    /// A command that is sent again under one id takes effect once.
    #[serde(default = "CommandId::random")]
    pub id: CommandId,
    pub command: Command,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FollowCommand(pub SendCommand);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WatchSession {
    pub session: SessionId,
}

impl SendCommand {
    pub fn new(session: &SessionId, command: Command) -> Self {
        Self { session: session.clone(), id: CommandId::random(), command }
    }
}
