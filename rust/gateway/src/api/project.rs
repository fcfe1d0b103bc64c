//! Setting a project up, its terms, and its service.

use axum::Json;
use heartwood_protocol::engine::DeviceCode;
use heartwood_protocol::visibility::Guarding;
use heartwood_protocol::wire::{Errand, Request};
use heartwood_protocol::{
    Api, Code, FolderStanding, Forgotten, ListedModel, ModelChoice, ModelSource, Overview, Receipt,
    Result, ServiceChoice, Survey, TermsChange,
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
        .routes(routes!(list_models))
        .routes(routes!(validate_model))
        .routes(routes!(sign_in))
        .routes(routes!(forget_key))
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
    /// Also save the key in the system keyring.
    #[serde(default)]
    remember: bool,
    /// Without it, a new project is guarded and any other stays as it is.
    data: Option<Guarding>,
}

/// Confirm the folder as a project, and connect a model
///
/// As `heartwood setup --yes`, which confirms the model's address too.
#[utoipa::path(post, path = "/api/project/setup", tag = "project", params(Which), request_body = Setup,
    responses((status = OK, description = "The project as it is now", body = ProjectState)))]
async fn set_up(
    mut project: Project,
    Body(Setup { model, key, remember, data }): Body<Setup>,
) -> Answer<Json<ProjectState>> {
    match (&model, key) {
        (Some(_), Some(key)) => project.client.handover.enter_key(&key, None),
        (None, Some(_)) => {
            return Err(Code::MalformedRequest
                .says("a key is taken only with its model", "add `model`")
                .into());
        }
        (_, None) => {}
    }
    let work = move |project: Project| {
        project.client.survey(&Errand::Confirm { model: model.clone(), remember })?;
        project.client.order(
            &model.map_or(Request::Describe, |model| Request::ChooseModel { model, remember }),
        )?;
        data.map(|data| project.client.set_guarding(data)).transpose()?;
        state(&project)
    };
    project.work(work).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Service {
    source: ModelSource,
    base_url: Option<String>,
    api: Option<Api>,
    /// Used for this request, and not kept.
    #[schema(write_only)]
    key: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Models {
    models: Vec<ListedModel>,
}

/// Ask a service for its models
#[utoipa::path(post, path = "/api/project/models", tag = "project", params(Which), request_body = Service,
    responses((status = OK, description = "In the service's own order", body = Models)))]
async fn list_models(
    mut project: Project,
    Body(Service { source, base_url, api, key }): Body<Service>,
) -> Answer<Json<Models>> {
    project.client.handover.enter_key(&key.unwrap_or_default(), None);
    let work = move |mut project: Project| {
        // The form may show an address that came with the folder, and the variable names no origin.
        let survey = project.survey()?;
        let confirmed = survey.model.filter(|_| survey.standing == FolderStanding::Confirmed);
        if confirmed.is_none_or(|model| model.base_url != base_url) {
            project.client.handover.drop_key(ModelSource::Custom);
        }
        project.client.list_models(ServiceChoice { source, base_url, api })
    };
    let models = project.work(work).await?;
    Ok(Json(Models { models }))
}

/// Send the model one fixed sentence, to see that it answers
#[utoipa::path(post, path = "/api/project/validate", tag = "project", params(Which),
    responses((status = OK, description = "It answered", body = Receipt)))]
async fn validate_model(project: Project) -> Answer<Json<Receipt>> {
    project.work(|project| project.client.validate_model().map(Json)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SignIn {
    /// Wait a few seconds for the last code to be entered, instead of drawing one.
    #[serde(default)]
    wait: bool,
}

#[derive(Serialize, ToSchema)]
struct SigningIn {
    /// Null once you are signed in.
    waiting: Option<DeviceCode>,
}

/// Sign in with ChatGPT
#[utoipa::path(post, path = "/api/project/sign-in", tag = "project", params(Which), request_body = SignIn,
    responses((status = OK, description = "The code to enter, if it is still wanted", body = SigningIn)))]
async fn sign_in(project: Project, Body(SignIn { wait }): Body<SignIn>) -> Answer<Json<SigningIn>> {
    project
        .work(move |project| Ok(Json(SigningIn { waiting: project.client.sign_in(!wait)? })))
        .await
}

/// Drop the key from memory and from the keyring, or sign out, and end any request under way
#[utoipa::path(post, path = "/api/project/forget", tag = "project", params(Which),
    responses((status = OK, description = "What was forgotten, and what remains", body = Forgotten)))]
async fn forget_key(project: Project) -> Answer<Json<Forgotten>> {
    project.work(|project| project.client.forget_key().map(Json)).await
}

/// Change the review mode, the engine, or what actions may reach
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
