//! Requests about the project's model and its key.

use std::borrow::Cow;
use std::time::Duration;

use heartwood_agent::{Bench, Caller, LocalModel, confinement, model_call, subscription};
use heartwood_inference::Store;
use heartwood_models::{Keys, Message, ModelError, Prompt, Route, Tuning, keyring};
use heartwood_planner::catalog;
use heartwood_project::{Grant, Project};
use heartwood_protocol::engine::SUBSCRIPTION_MODELS;
use heartwood_protocol::wire::Response;
use heartwood_protocol::{
    Actor, Code, Forgotten, Handover, KeySource, ListedModel, ModelChoice, ModelSource,
    ProjectEvent, Purpose, Result, ServiceChoice,
};

use crate::service::Service;

/// All that a validation sends.
const VALIDATION: [&str; 2] = ["This is a test of the connection.", "Reply with the word OK."];

impl Service {
    pub(crate) async fn choose_model(
        &self,
        choice: &ModelChoice,
        remember: bool,
        caller: Caller,
    ) -> Result<()> {
        let (project, keys) = (&self.shared.project, &self.shared.keys);
        let (mut model, Grant { service, .. }) = project.check_model(choice, remember)?;
        let (origin, actor) = (model.base_url.origin(), caller.actor);
        if model.is_local() {
            model.id = Store::new(project).id_for(&model.id)?;
        }
        // The same one may be connected again, to give it a key.
        if project
            .settings()
            .ok()
            .and_then(|settings| settings.model)
            .is_none_or(|old| (old.service(), &old.id) != (model.service(), &model.id))
        {
            self.shared.jobs.refuse_during("connecting another model", None)?;
        }
        self.chronicle.choose_model(&model, &actor)?;
        self.local.stop_unless_chosen();
        keys.accept(&service, &caller.handover);
        self.announce_change();
        if !remember {
            return Ok(());
        }
        let (_, key) = keys.given(&service).ok_or_else(|| {
            Code::KeyMissing.says(
                "the model is connected, but there is no key to save",
                format!("set {} or enter the key, and connect again", model.source.key_variable()),
            )
        })?;
        let (account, forgetting) = (project.keyring_account(&service), keys.forgetting());
        // A slow keyring may store it after we have given up, and `forget` must then know of it.
        project.discard_key(&account)?;
        if let Err(mut error) = keyring::save(&account, key).await {
            if error.message != keyring::SILENT {
                project.note_deleted_key(&account)?;
            }
            error.message =
                format!("the model is connected, but its key was not saved: {}", error.message);
            return Err(error);
        }
        if tokio::time::timeout(Duration::ZERO, forgetting).await.is_ok() {
            project.discard_key(&account)?;
            forget_saved(project).await?;
            return Err(ModelError::KeyForgotten(model.source).diagnostic());
        }
        keys.discard_fetched();
        let replaced = project.use_saved_key(Some(account))?;
        self.record(ProjectEvent::KeyRemembered { origin, actor })?;
        // One that stays is deleted by the next `forget`.
        let _ = delete_saved(project, replaced).await;
        Ok(())
    }

    /// The key is out of use before anything that could fail is tried.
    pub(crate) async fn forget_key(&self, caller: Caller) -> Result<Response> {
        let was_held = self.shared.keys.forget();
        let was_saved = forget_saved(&self.shared.project).await;
        // A request may have read the keyring in between.
        self.shared.keys.discard_fetched();
        self.announce_change();
        self.record(ProjectEvent::KeyForgotten { actor: caller.actor })?;
        let remaining =
            self.grant().ok().and_then(|grant| self.key_source(&grant, &caller.handover));
        Ok(Response::Forgotten {
            outcome: Forgotten { forgotten: was_saved? || was_held, remaining },
        })
    }

    pub(crate) async fn validate_model(&self, caller: Caller) -> Result<Response> {
        let settings = self.shared.project.settings()?;
        let (model, grant, keys) = (settings.require_model()?, self.grant()?, &self.shared.keys);
        let register = self.shared.project.register()?;
        register.require_route(self.shared.project.is_approved(&register, Some(model))?)?;
        let served = match model.is_local() {
            true => Some(self.local.serve(&caller.handover).await?),
            false => None,
        };
        let model = served.as_ref().map_or(model, |served| &served.model);
        confinement::refuse_exposed_supply(&self.shared.project, &grant, &caller.handover)?;
        keys.accept(&grant.service, &caller.handover);
        let [system, question] = VALIDATION;
        let messages = &[Cow::Owned(Message::User(question.to_owned()))];
        let body = Prompt { system, messages, tools: &[], cache_key: "validation" }
            .encode(model, Tuning::brief());
        self.record(ProjectEvent::ModelRequested(model_call(
            model,
            Purpose::Validation,
            grant.rule,
            body.len(),
        )))?;
        let route = match &served {
            Some(served) => Route::through(grant.service.clone(), &served.socket),
            None => Route::new(grant.service.clone()),
        };
        let way = (&*self.shared, &route.map_err(|error| error.diagnostic())?, &Bench::default());
        let manner = (model.tool_calls, settings.limits.model_silence);
        let reply = subscription::complete(way, &grant, body, manner, drop).await;
        let receipt = reply.map_err(|failure| failure.error.diagnostic())?.receipt;
        self.record(ProjectEvent::ModelValidated {
            receipt: receipt.clone(),
            actor: caller.actor,
        })?;
        Ok(Response::Validated { receipt })
    }

    pub(crate) async fn sign_in(&self, begins: bool, actor: Actor) -> Result<Response> {
        let (grant, forgetting) = (self.grant()?, self.shared.keys.forgetting());
        let waiting = tokio::select! {
            waiting = subscription::sign_in(&self.shared, &self.signing_in, &grant, begins) => waiting?,
            () = forgetting => return Err(ModelError::KeyMissing(grant.service.source).diagnostic()),
        };
        if waiting.is_none() {
            self.record(ProjectEvent::SignedIn { actor })?;
            self.announce_change();
        }
        Ok(Response::SignIn { waiting })
    }

    /// For the project's model.
    pub(crate) fn grant(&self) -> Result<Grant> {
        let project = &self.shared.project;
        project.grant(project.settings()?.require_model()?.service())
    }

    pub(crate) fn key_source(&self, grant: &Grant, handover: &Handover) -> Option<KeySource> {
        Keys::source(
            grant,
            self.shared.keys.given(&grant.service).map(|(source, _)| source),
            handover,
        )
    }
}

/// Says whether there was a saved key, or a sign-in that this project uses.
pub(crate) async fn forget_saved(project: &Project) -> Result<bool> {
    let model = project.settings().ok().and_then(|settings| settings.model);
    let signs_in = model.is_some_and(|model| model.source == ModelSource::OpenaiSubscription);
    let (was_signed_in, saved) = (signs_in && project.sign_out()?, project.use_saved_key(None)?);
    let was_saved = was_signed_in || !saved.is_empty();
    delete_saved(project, saved).await.map(|()| was_saved).map_err(|mut error| {
        error.message = format!("the key is no longer used, but is still saved: {}", error.message);
        error.hint = "unlock the keyring, and run `heartwood models forget` again".to_owned();
        error
    })
}

async fn delete_saved(project: &Project, accounts: Vec<String>) -> Result<()> {
    for account in accounts {
        keyring::delete(&account).await?;
        project.note_deleted_key(&account)?;
    }
    Ok(())
}

/// Looking at another service, or with another key, leaves the keys that are `held` as they are.
pub(crate) async fn list(
    project: &Project,
    held: &Keys,
    choice: &ServiceChoice,
    handover: &Handover,
) -> Result<Response> {
    let (grant, own) = (project.choose_service(choice)?, Keys::default());
    let named = |ids: Vec<String>| {
        let models = ids.into_iter().map(|id| ListedModel { id, context_tokens: None });
        Ok(Response::Models { models: models.collect() })
    };
    if choice.source == ModelSource::OpenaiSubscription {
        return named(SUBSCRIPTION_MODELS.split_whitespace().map(str::to_owned).collect());
    } else if choice.source == ModelSource::Heartwood {
        let mut ids: Vec<_> = Store::new(project).list()?.into_iter().map(|own| own.id).collect();
        let others: Vec<_> = catalog::entries()
            .iter()
            .map(|entry| entry.id.clone())
            .filter(|id| !ids.contains(id))
            .collect();
        ids.extend(others);
        return named(ids);
    }
    confinement::refuse_exposed_supply(project, &grant, handover)?;
    let is_entered = handover.entered_key(&grant.service.base_url.origin()).is_some();
    let keys = if held.is_for(&grant.service) && !is_entered { held } else { &own };
    keys.accept(&grant.service, handover);
    let listed = async { Route::new(grant.service.clone())?.list(&grant, keys).await };
    Ok(Response::Models { models: listed.await.map_err(|error| error.diagnostic())? })
}
