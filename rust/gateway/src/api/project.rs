//! Setting a project up, its terms, and its service.

use axum::Json;
use heartwood_protocol::wire::{Errand, Request};
use heartwood_protocol::{
    Code, FolderStanding, ModelChoice, Overview, Result, Survey, TermsChange,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Shared;
use crate::extract::Body;
use crate::failure::Answer;
use crate::project::{Project, Which};

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(get_project))
        .routes(routes!(set_up))
        .routes(routes!(change_terms))
        .routes(routes!(stop))
}

#[derive(Serialize, ToSchema)]
struct ProjectState {
    #[serde(flatten)]
    survey: Survey,
    /// Null until the project is confirmed.
    protection: Option<Overview>,
}

fn state(project: &Project) -> Result<Json<ProjectState>> {
    let survey = project.survey()?;
    let protection = (survey.standing == FolderStanding::Confirmed).then(|| project.overview());
    Ok(Json(ProjectState { protection: protection.transpose()?, survey }))
}

/// Describe the project
#[utoipa::path(get, path = "/api/project", tag = "project", params(Which),
    responses((status = OK, description = "The project", body = ProjectState)))]
async fn get_project(project: Project) -> Answer<Json<ProjectState>> {
    project.work(|project| state(&project)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Setup {
    model: Option<ModelChoice>,
    /// The model's key. The project's service keeps it in memory, for this model's origin alone.
    #[schema(write_only)]
    key: Option<String>,
}

/// Confirm the folder as a project, and connect a model
///
/// As `heartwood setup --yes`, which confirms the model's address too.
#[utoipa::path(post, path = "/api/project/setup", tag = "project", params(Which), request_body = Setup,
    responses((status = OK, description = "The project as it is now", body = ProjectState)))]
async fn set_up(
    mut project: Project,
    Body(Setup { model, key }): Body<Setup>,
) -> Answer<Json<ProjectState>> {
    match (&model, key) {
        (Some(model), Some(key)) => project.client.handover.set_key(model.source, &key),
        (None, Some(_)) => {
            return Err(Code::MalformedRequest
                .says("a key is taken only with its model", "add `model`")
                .into());
        }
        (_, None) => {}
    }
    let work = |project: Project| {
        project.client.errand(&Errand::Confirm { model: model.clone() })?;
        project
            .client
            .order(&model.map_or(Request::Describe, |model| Request::ChooseModel { model }))?;
        state(&project)
    };
    project.work(work).await
}

/// Change the review mode, or what actions may reach
#[utoipa::path(post, path = "/api/project/terms", tag = "project", params(Which), request_body = TermsChange,
    responses((status = OK, description = "The project as it is now", body = ProjectState)))]
async fn change_terms(
    project: Project,
    Body(change): Body<TermsChange>,
) -> Answer<Json<ProjectState>> {
    let work = |project: Project| {
        project.client.order(&Request::ChangeTerms { change }).and_then(|()| state(&project))
    };
    project.work(work).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Stop {
    /// Take the project from another host that has gone. This is recorded.
    #[serde(default)]
    take_over: bool,
}

#[derive(Serialize, ToSchema)]
struct Stopped {
    stopped: bool,
    took_over: bool,
}

/// End the project's service, and any action that it is running
#[utoipa::path(post, path = "/api/project/stop", tag = "project", params(Which), request_body = Stop,
    responses((status = OK, description = "What was done", body = Stopped)))]
async fn stop(project: Project, Body(Stop { take_over }): Body<Stop>) -> Answer<Json<Stopped>> {
    let work = move |Project { client, .. }| {
        let took_over =
            take_over && client.describe().is_err_and(|error| error.code == Code::OtherHost);
        let stopped = if took_over { client.take_over().map(|()| false) } else { client.stop() }?;
        Ok(Json(Stopped { stopped, took_over }))
    };
    project.work(work).await
}
