//! The list of sessions.

use askama::Template;
use heartwood_protocol::{SessionId, SessionSummary};

use super::wording::{self, Worded};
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
    project
        .work(|project| Ok(render(&Sessions { current: session, sessions: project.sessions()? })))
        .await
}

fn title(session: &SessionSummary) -> String {
    let title = session.name.as_deref().or(session.opening.as_deref());
    title.unwrap_or(session.session_id.as_str()).replace('\n', " ").as_prose()
}
