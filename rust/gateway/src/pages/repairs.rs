//! The Repairs panel.

use askama::Template;
use heartwood_present as present;
use heartwood_present::Label;
use heartwood_protocol::methods::ListRepairs;
use heartwood_protocol::repair::{Lane, Repair, RepairList, RepairOutcome};
use serde::Deserialize;

use super::{Page, render};
use crate::content::Visible;
use crate::extract::Params;
use crate::project::Project;

#[derive(Deserialize)]
pub(super) struct RepairsQuery {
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

pub(super) async fn panel(
    project: Project,
    Params(RepairsQuery { id }): Params<RepairsQuery>,
) -> Page {
    Ok(render(&Panel { list: project.call(ListRepairs {}).await?, wanted: id }))
}
