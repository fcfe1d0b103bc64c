//! What the session's actions changed, and what an undo would do.

use askama::Template;
use heartwood_present as present;
use heartwood_present::Label;
use heartwood_protocol::methods::{ListChanges, PlanUndo};
use heartwood_protocol::{Change, ChangeKind, SessionId, UndoPlan};
use serde::Deserialize;

use super::{InSession, Page, render};
use crate::content::{Visible, image};
use crate::extract::Params;
use crate::project::Project;

const LISTED_CHANGES: usize = 500;

#[derive(Deserialize)]
pub(super) struct ChangesQuery {
    #[serde(default)]
    session: SessionId,
    path: Option<String>,
}

#[derive(Template)]
#[template(path = "changes.html")]
struct Changes {
    /// The last action's first.
    changes: Vec<Change>,
    count: usize,
    only: Option<String>,
}

pub(super) async fn list(
    project: Project,
    Params(ChangesQuery { session, path }): Params<ChangesQuery>,
) -> Page {
    let work = |project: Project| {
        let mut changes = project.client.call(ListChanges { session, path: path.clone() })?.changes;
        let count = changes.len();
        let actions = changes.chunk_by_mut(|a, b| a.action == b.action);
        actions.for_each(|action| action.sort_by_key(|change| !change.runs_later));
        let mut changes =
            Vec::from_iter(changes.chunk_by(|a, b| a.action == b.action).rev().flatten().cloned());
        changes.truncate(LISTED_CHANGES);
        Ok(render(&Changes { changes, count, only: path }))
    };
    project.work(work).await
}

#[derive(Template)]
#[template(path = "undo.html")]
struct Undo {
    plan: UndoPlan,
}

impl Undo {
    /// Only files that the researcher was told of are skipped. Any other edit stops the undo.
    fn skips_edited(&self) -> bool {
        self.plan.has_edited()
    }
}

pub(super) async fn plan(
    project: Project,
    Params(InSession { session }): Params<InSession>,
) -> Page {
    Ok(render(&Undo { plan: project.call(PlanUndo { session }).await? }))
}
