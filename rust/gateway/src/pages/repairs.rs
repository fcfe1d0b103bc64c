//! The Repairs panel.

use askama::Template;
use heartwood_protocol::repair::{Lane, Repair, RepairList, RepairOrder, RepairOutcome};
use serde::Deserialize;

use super::wording::Worded;
use super::{Page, render};
use crate::content::Visible;
use crate::extract::Params;
use crate::project::Project;

#[derive(Deserialize)]
pub(super) struct Wanted {
    id: Option<String>,
}

#[derive(Template)]
#[template(path = "repairs.html")]
struct Panel {
    list: RepairList,
    wanted: Option<String>,
}

impl Panel {
    fn is_open(&self, repair: &Repair) -> bool {
        let repairs = &self.list.repairs;
        let wanted =
            repairs.iter().find(|repair| self.wanted.as_deref() == Some(repair.id.as_str()));
        wanted.or(repairs.first()).is_some_and(|open| open.id == repair.id)
    }

    fn is_live(&self) -> bool {
        self.list.repairs.iter().any(|repair| repair.outcome == RepairOutcome::Running)
    }
}

fn tone(outcome: &RepairOutcome) -> &'static str {
    match outcome {
        RepairOutcome::Queued | RepairOutcome::Applied => "plain",
        RepairOutcome::Running | RepairOutcome::Proposed => "good",
        RepairOutcome::NeedsApproval => "caution",
        RepairOutcome::Refused | RepairOutcome::Failed => "bad",
    }
}

pub(super) async fn panel(project: Project, Params(Wanted { id }): Params<Wanted>) -> Page {
    project
        .work(|project| {
            Ok(render(&Panel { list: project.client.repairs(RepairOrder::List)?, wanted: id }))
        })
        .await
}
