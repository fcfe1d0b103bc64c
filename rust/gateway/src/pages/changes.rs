//! What the session's actions changed, and what an undo would do.

use askama::Template;
use heartwood_protocol::{Change, ChangeKind, SessionId, UndoPlan, UndoStep};
use serde::Deserialize;

use super::wording::{self, Worded};
use super::{InSession, Page, render};
use crate::content::{Visible, image};
use crate::extract::Params;
use crate::project::Project;

const LISTED_CHANGES: usize = 500;
const LISTED_NAMES: usize = 30;

const STEPS: [(UndoStep, &str, &str); 6] = [
    (
        UndoStep::NotKept,
        "bad",
        "Cannot be restored: it was too large to keep a copy of, or held the key",
    ),
    (UndoStep::Restore, "plain", "Put back as it was"),
    (UndoStep::Remove, "plain", "Removed, since the actions made it"),
    (
        UndoStep::MayBeOnlyCopy,
        "caution",
        "Kept, since it may be all that is left of what cannot be restored",
    ),
    (UndoStep::Edited, "caution", "Left alone, since it has changed again"),
    (
        UndoStep::Uncertain,
        "caution",
        "Left alone, since a job or another session was at work at the time",
    ),
];

#[derive(Deserialize)]
pub(super) struct Wanted {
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
    Params(Wanted { session, path }): Params<Wanted>,
) -> Page {
    let work = |project: Project| {
        let mut changes = project.changes(session, path.clone())?;
        let count = changes.len();
        changes.sort_by_key(|change| (std::cmp::Reverse(change.action.0), !change.runs_later));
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
    fn paths(&self, step: &UndoStep) -> Vec<&str> {
        self.plan
            .files
            .iter()
            .filter(|item| item.step == *step)
            .map(|item| item.path.as_str())
            .collect()
    }

    /// Only files that the researcher was told of are skipped. Any other edit stops the undo.
    fn skips_edited(&self) -> bool {
        !self.paths(&UndoStep::Edited).is_empty()
    }
}

pub(super) async fn plan(
    project: Project,
    Params(InSession { session }): Params<InSession>,
) -> Page {
    project.work(|project| Ok(render(&Undo { plan: project.undo_plan(session)? }))).await
}
