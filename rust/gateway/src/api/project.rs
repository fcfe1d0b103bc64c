//! Setting a project up, its terms, and its service.

use axum::Json;
use heartwood_protocol::methods::{
    ChangeTerms, ChooseModel, ConfirmFolder, DescribeService, Models, Route, Verb,
};
use heartwood_protocol::visibility::Guarding;
use heartwood_protocol::{
    Api, Code, FolderStanding, Forgotten, ModelChoice, ModelSource, Overview, Result,
    ServiceChoice, Survey, TermsChange,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::description::{JsonApi, Shape};
use crate::extract::Body;
use crate::failure::Answer;
use crate::project::Project;

pub(super) fn offer(api: &mut JsonApi) {
    let route = |name, verb, path, doc| Route { name, area: "project", verb, path, doc };

    let doc = "Describe the project";
    api.offer(
        &route("get_project", Verb::Get, "/api/project", doc),
        &Shape::of::<()>(),
        &Shape::of::<ProjectState>(),
        get_project,
    );

    let doc = "Confirm the folder as a project, and connect a model
        As `heartwood setup --yes`, which confirms the model's address too.";
    api.offer(
        &route("set_up", Verb::Post, "/api/project/setup", doc),
        &Shape::of::<Setup>(),
        &Shape::of::<ProjectState>(),
        set_up,
    );

    let doc = "Ask a service for its models";
    api.offer(
        &route("list_models", Verb::Post, "/api/project/models", doc),
        &Shape::of::<Service>(),
        &Shape::of::<Models>(),
        list_models,
    );

    let doc =
        "Drop the key from memory and from the keyring, or sign out, and end any request under way";
    api.offer(
        &route("forget_key", Verb::Post, "/api/project/forget", doc),
        &Shape::of::<()>(),
        &Shape::of::<Forgotten>(),
        forget_key,
    );

    let doc = "Change the review mode, the engine, or what actions may reach";
    api.offer(
        &route("change_terms", Verb::Post, "/api/project/terms", doc),
        &Shape::of::<TermsChange>(),
        &Shape::of::<ProjectState>(),
        change_terms,
    );

    let doc = "End the project's service, and any action that it is running";
    api.offer(
        &route("stop", Verb::Post, "/api/project/stop", doc),
        &Shape::of::<Stop>(),
        &Shape::of::<Stopped>(),
        stop,
    );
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
        project.client.call(ConfirmFolder { model: model.clone(), remember })?;
        match model {
            Some(model) => project.client.call(ChooseModel { model, remember })?,
            None => drop(project.client.call(DescribeService {})?),
        }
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
    project.work(work).await.map(Json)
}

async fn forget_key(project: Project) -> Answer<Json<Forgotten>> {
    project.work(|project| project.client.forget_key().map(Json)).await
}

async fn change_terms(
    project: Project,
    Body(change): Body<TermsChange>,
) -> Answer<Json<ProjectState>> {
    let work =
        |project: Project| project.client.call(ChangeTerms(change)).and_then(|()| state(&project));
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

async fn stop(project: Project, Body(Stop { take_over }): Body<Stop>) -> Answer<Json<Stopped>> {
    let work = move |Project { client, .. }| {
        let took_over = take_over
            && client.call(DescribeService {}).is_err_and(|error| error.code == Code::OtherHost);
        let stopped = if took_over { client.take_over().map(|()| false) } else { client.stop() }?;
        Ok(Json(Stopped { stopped, took_over }))
    };
    project.work(work).await
}
