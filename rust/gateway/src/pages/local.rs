//! The panel for local models, and the two plans that it asks consent to.

use askama::Template;
use heartwood_present as present;
use heartwood_present::Label;
use heartwood_protocol::ModelSource;
use heartwood_protocol::local::{
    DownloadPlan, DownloadRequest, LocalStatus, Managed, ManagedModel, Placement, Stage, StartPlan,
    Task, size,
};
use heartwood_protocol::methods::{GetLocalStatus, ListManagedModels, PlanDownload, PlanStart};
use serde_json::json;

use super::{Page, render};
use crate::content::Visible;
use crate::extract::Body;
use crate::project::Project;

#[derive(Template)]
#[template(path = "local.html")]
struct Panel<'a> {
    is_allowed: bool,
    managed: &'a Managed,
    /// The id in the settings, and its row once it is downloaded.
    chosen: Option<(&'a str, Option<&'a ManagedModel>)>,
    status: &'a LocalStatus,
}

#[derive(Template)]
#[template(path = "local-status.html")]
struct Standing<'a> {
    status: &'a LocalStatus,
}

#[derive(Template)]
#[template(path = "download.html")]
struct Downloading {
    plan: DownloadPlan,
}

#[derive(Template)]
#[template(path = "launch.html")]
struct Launching {
    plan: StartPlan,
    placement: Placement,
}

pub(super) async fn panel(project: Project) -> Page {
    let work = |project: Project| {
        // In this order, so that a task which ends in between is still shown as under way.
        let status = &project.client.call(GetLocalStatus {})?;
        let (survey, managed) = (project.survey()?, &project.client.call(ListManagedModels {})?);
        let model = survey.model.as_ref().filter(|model| model.source == ModelSource::Heartwood);
        let chosen = model.map(|model| {
            (
                model.id.as_str(),
                managed.models.iter().find(|row| row.is_downloaded && row.card.id == model.id),
            )
        });
        let is_allowed = survey.routes.iter().any(|offer| offer.source == ModelSource::Heartwood);
        Ok(render(&Panel { is_allowed, managed, chosen, status }))
    };
    project.work(work).await
}

pub(super) async fn standing(project: Project) -> Page {
    Ok(render(&Standing { status: &project.call(GetLocalStatus {}).await? }))
}

pub(super) async fn download(project: Project, Body(wanted): Body<DownloadRequest>) -> Page {
    Ok(render(&Downloading { plan: project.call(PlanDownload(wanted)).await? }))
}

pub(super) async fn launch(project: Project, Body(placement): Body<Placement>) -> Page {
    let plan = project.call(PlanStart(placement.clone())).await?;
    plan.require_runtime()?;
    Ok(render(&Launching { plan, placement }))
}

impl Downloading {
    fn request(&self) -> String {
        json!(Task::Download { wanted: self.plan.wanted.clone() }).to_string()
    }
}

impl Launching {
    fn request(&self) -> String {
        let agreed = self.plan.allocation.as_ref().map(|allocation| &allocation.command);
        json!({ "placement": self.placement, "agreed": agreed }).to_string()
    }
}

fn is_busy(status: &LocalStatus) -> bool {
    status.task.progress.is_some() || status.runtime.stage.is_starting()
}

fn is_running(status: &LocalStatus) -> bool {
    status.runtime.stage == Stage::Ready || status.runtime.stage.is_starting()
}

fn bytes(bytes: &u64) -> String {
    size(*bytes)
}
