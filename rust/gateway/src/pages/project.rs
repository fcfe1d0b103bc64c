//! What a folder opens as, the header that says what protects the work, and the settings.

use askama::Template;
use axum::extract::State;
use axum::response::Html;
use heartwood_present as present;
use heartwood_present::Label;
use heartwood_protocol::engine::Engine;
use heartwood_protocol::{
    Api, Code, CredentialBoundary, Diagnostic, FolderStanding, ModelSource, Offer, Overview,
    Permission, Result, ReviewMode, SandboxTier, Survey, ToolCallMode, VERSION,
};

use super::{Page, folders, render};
use crate::content::Visible;
use crate::project::Project;
use crate::{Config, Shared};

#[derive(Template)]
#[template(path = "setup.html")]
struct Setup<'a> {
    project: &'a Project,
    survey: &'a Survey,
}

#[derive(Template)]
#[template(path = "takeover.html")]
struct Takeover<'a> {
    project: &'a Project,
    error: &'a Diagnostic,
}

#[derive(Template)]
#[template(path = "workspace.html")]
struct Workspace<'a> {
    project: &'a Project,
    survey: &'a Survey,
    overview: &'a Overview,
}

#[derive(Template)]
#[template(path = "header.html")]
struct Header<'a> {
    survey: &'a Survey,
    overview: &'a Overview,
}

#[derive(Template)]
#[template(path = "settings.html")]
struct Settings<'a> {
    project: &'a Project,
    survey: &'a Survey,
    overview: &'a Overview,
}

pub(super) async fn start(State(gateway): State<Shared>, project: Project) -> Page {
    project.work(move |project| screen(&gateway.config, &project)).await
}

fn screen(config: &Config, project: &Project) -> Result<Html<String>> {
    let survey = match project.survey() {
        Ok(survey) => survey,
        Err(error) if matches!(error.code, Code::BroadRoot | Code::NestedProject) => {
            return match enclosing(config, project) {
                Some(outer) => screen(config, &outer),
                None => folders::picker(config, project, Some(&error)),
            };
        }
        Err(error) => return Err(error),
    };
    let survey = &survey;
    let has_state =
        matches!(survey.standing, FolderStanding::Confirmed | FolderStanding::Unconfirmed);
    let is_ready = survey.standing == FolderStanding::Confirmed && survey.model.is_some();
    // A set-up cannot finish either while another host holds the project.
    match &has_state.then(|| project.overview()) {
        Some(Err(error)) if error.code == Code::OtherHost => {
            Ok(render(&Takeover { project, error }))
        }
        Some(Ok(overview)) if is_ready => Ok(render(&Workspace { project, survey, overview })),
        Some(Err(error)) if is_ready => Err(error.clone()),
        _ => Ok(render(&Setup { project, survey })),
    }
}

/// The tile opens on the file browser's folder, which may well be `results/` of a project.
fn enclosing(config: &Config, project: &Project) -> Option<Project> {
    let parent = |project: &Project| Project::at(config, project.parent()?).ok();
    std::iter::successors(parent(project), parent)
        .find(|outer| folders::is_project(&outer.folder) && outer.survey().is_ok())
}

pub(super) async fn header(project: Project) -> Page {
    project
        .work(|project| {
            Ok(render(&Header { survey: &project.survey()?, overview: &project.overview()? }))
        })
        .await
}

pub(super) async fn settings(project: Project) -> Page {
    let work = |project: Project| {
        let (survey, overview) = (&project.survey()?, &project.overview()?);

        Ok(render(&Settings { project: &project, survey, overview }))
    };
    project.work(work).await
}

impl Settings<'_> {
    fn signs_in(&self) -> bool {
        self.survey
            .model
            .as_ref()
            .is_some_and(|model| model.source == ModelSource::OpenaiSubscription)
    }
}

fn folder_name(survey: &Survey) -> &str {
    survey.root.rsplit('/').next().unwrap_or_default()
}

/// The offer that the form starts on: the project's own, or else the one that takes any address.
fn first_offer(survey: &Survey) -> Option<&Offer> {
    let is_own = |offer: &&Offer| {
        survey
            .model
            .as_ref()
            .is_some_and(|model| model.source == offer.source && model.base_url == offer.base_url)
    };
    let open = survey.routes.iter().find(|offer| offer.takes_any_address());
    survey.routes.iter().find(is_own).or(open).or(survey.routes.first())
}

fn is_first(survey: &Survey, offer: &Offer) -> bool {
    first_offer(survey) == Some(offer)
}

fn starts_on_local(survey: &Survey) -> bool {
    first_offer(survey).is_some_and(|offer| offer.source == ModelSource::Heartwood)
}

fn offer_title(offer: &Offer) -> String {
    match &offer.base_url {
        Some(address) if offer.source == ModelSource::Custom => address.clone(),
        Some(address) => format!("{} ({address})", offer.source.title()),
        None => offer.source.title().to_owned(),
    }
}

fn json(permission: &Permission) -> String {
    serde_json::json!(permission).to_string()
}
