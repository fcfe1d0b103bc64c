//! The list of sessions.

use askama::Template;
use heartwood_present as present;
use heartwood_present::Label;
use heartwood_protocol::methods::ListSessions;
use heartwood_protocol::{SessionId, SessionSummary};

use super::{InSession, Page, render};
use crate::content::Visible;
use crate::extract::Params;
use crate::project::Project;

#[derive(Template)]
#[template(path = "sessions.html")]
struct Sessions {
    current: SessionId,
    sessions: Vec<SessionSummary>,
}

pub(super) async fn list(
    project: Project,
    Params(InSession { session }): Params<InSession>,
) -> Page {
    let sessions = project.call(ListSessions {}).await?.sessions;
    Ok(render(&Sessions { current: session, sessions }))
}

fn title(session: &SessionSummary) -> String {
    let title = session.name.as_deref().or(session.opening.as_deref());
    title.unwrap_or(session.session_id.as_str()).replace('\n', " ").as_prose()
}
