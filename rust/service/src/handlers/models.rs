//! Requests about the project's model and its key.

use std::borrow::Cow;
use std::time::Duration;

use heartwood_agent::{IdleWorker, model_call, subscription};
use heartwood_exec::LocalModel;
use heartwood_exec::launch::confinement;
use heartwood_inference::Store;
use heartwood_models::{
    Keys, Message, ModelError, Prompt, Reply, Route, ToolSpec, Tuning, keyring,
};
use heartwood_planner::catalog;
use heartwood_project::{Grant, ModelSettings, Project};
use heartwood_protocol::engine::SUBSCRIPTION_MODELS;
use heartwood_protocol::methods::{
    ChooseModel, DeleteSavedKey, ForgetKey, Handle, ListModels, Models, ProbeModels, SignIn,
    SigningIn, ValidateModel,
};
use heartwood_protocol::{
    Code, Forgotten, Handover, ListedModel, ModelSource, ProjectEvent, Purpose, Receipt, Result,
    ServiceChoice,
};

use super::{Call, Standalone};

const CONFIRM: &str = "confirm";

/// All that a validation sends. It is put as a turn's request is, so that it fails where a turn would.
fn validation(model: &ModelSettings, tuning: Tuning) -> Vec<u8> {
    let parameters = serde_json::json!({
        "type": "object", "properties": { "word": { "type": "string" } }, "required": ["word"],
    });
    let question = "Call the tool confirm with the word OK.".to_owned();
    Prompt {
        system: "This is a test of the connection.",
        messages: &[Cow::Owned(Message::User(question))],
        tools: &[ToolSpec { name: CONFIRM, description: "Confirm the connection.", parameters }],
        cache_key: "validation",
    }
    .encode(model, tuning)
}

impl Handle<ChooseModel> for Call {
    async fn handle(self, ChooseModel { model, remember }: ChooseModel) -> Result<()> {
        let Self { service, caller, .. } = self;
        let (project, keys) = (&service.shared.project, &service.shared.keys);
        let (mut model, Grant { service: provider, .. }) = project.check_model(&model, remember)?;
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
            service.shared.jobs.refuse_beside("connecting another model")?;
        }
        service.shared.project_log.choose_model(&model, &actor)?;
        service.local.stop_unless_chosen();
        keys.accept(&provider, &caller.handover);
        service.shared.project_log.announce();
        if !remember {
            return Ok(());
        }
        let (_, key) = keys.given(&provider).ok_or_else(|| {
            Code::KeyMissing.says(
                "the model is connected, but there is no key to save",
                format!("set {} or enter the key, and connect again", model.source.key_variable()),
            )
        })?;
        let (account, forgetting) = (project.keyring_account(&provider), keys.forgetting());
        // A slow keyring may store it after we have given up, and `forget` must then know of it.
        project.discard_key(&account)?;
        let saved = keyring::save(&account, key).await;
        let has_answered = saved.is_some();
        if let Err(mut error) = saved.unwrap_or_else(keyring::silent) {
            if has_answered {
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
        service.shared.project_log.note(ProjectEvent::KeyRemembered { origin, actor })?;
        // One that stays is deleted by the next `forget`.
        let _ = delete_saved(project, replaced).await;
        Ok(())
    }
}

impl Handle<ForgetKey> for Call {
    /// The key is out of use before anything that could fail is tried.
    async fn handle(self, _: ForgetKey) -> Result<Forgotten> {
        let Self { service, caller, .. } = self;
        let was_held = service.shared.keys.forget();
        let was_saved = forget_saved(&service.shared.project).await;
        // A request may have read the keyring in between.
        service.shared.keys.discard_fetched();
        service.shared.project_log.announce();
        service.shared.project_log.note(ProjectEvent::KeyForgotten { actor: caller.actor })?;
        let remaining =
            service.grant().ok().and_then(|grant| service.key_source(&grant, &caller.handover));
        Ok(Forgotten { forgotten: was_saved? || was_held, remaining })
    }
}

impl Handle<ValidateModel> for Call {
    async fn handle(self, _: ValidateModel) -> Result<Receipt> {
        let Self { service, caller, .. } = self;
        let settings = service.shared.project.settings()?;
        let (model, grant, keys) =
            (settings.require_model()?, service.grant()?, &service.shared.keys);
        let register = service.shared.project.register()?;
        register.require_route(service.shared.project.is_approved(&register, Some(model))?)?;
        let served = match model.is_local() {
            true => Some(service.local.serve(&caller.handover).await?),
            false => None,
        };
        let model = served.as_ref().map_or(model, |served| &served.model);
        confinement::refuse_exposed_supply(&service.shared.project, &grant, &caller.handover)?;
        keys.accept(&grant.service, &caller.handover);
        let route = match &served {
            Some(served) => Route::through(grant.service.clone(), &served.socket),
            None => Route::new(grant.service.clone()),
        };
        let way =
            (&*service.shared, &route.map_err(|error| error.diagnostic())?, &IdleWorker::default());
        let manner = (model.tool_calls, settings.limits.model_silence);
        let mut tuning = Tuning::new(model);
        let Reply { calls, receipt, .. } = loop {
            let body = validation(model, tuning);
            let call = model_call(model, Purpose::Validation, grant.rule, body.len());
            service.shared.project_log.note(ProjectEvent::ModelRequested(call))?;
            match subscription::complete(way, &grant, body, manner, drop).await {
                Err(failure) if tuning.adapt(&failure.error) => {}
                reply => break reply.map_err(|failure| failure.error.diagnostic())?,
            }
        };
        if !calls.iter().any(|call| call.name == CONFIRM && call.arguments.is_some()) {
            return Err(ModelError::NoToolCall.diagnostic());
        }
        service
            .shared
            .project_log
            .note(ProjectEvent::ModelValidated { receipt: receipt.clone(), actor: caller.actor })?;
        Ok(receipt)
    }
}

impl Handle<SignIn> for Call {
    async fn handle(self, SignIn { wait }: SignIn) -> Result<SigningIn> {
        let Self { service, caller, .. } = self;
        let (grant, forgetting) = (service.grant()?, service.shared.keys.forgetting());
        let waiting = tokio::select! {
            waiting = subscription::sign_in(&service.shared, &service.signing_in, &grant, !wait) => waiting?,
            () = forgetting => return Err(ModelError::KeyMissing(grant.service.source).diagnostic()),
        };
        if waiting.is_none() {
            service.shared.project_log.note(ProjectEvent::SignedIn { actor: caller.actor })?;
            service.shared.project_log.announce();
        }
        Ok(SigningIn { waiting })
    }
}

impl Handle<ListModels> for Call {
    async fn handle(self, ListModels(choice): ListModels) -> Result<Models> {
        let shared = &self.service.shared;
        list(&shared.project, &shared.keys, &choice, &self.caller.handover).await
    }
}

impl Handle<ProbeModels> for Standalone {
    async fn handle(self, ProbeModels { service, handover }: ProbeModels) -> Result<Models> {
        list(&self.project, &Keys::default(), &service, &handover).await
    }
}

impl Handle<DeleteSavedKey> for Standalone {
    async fn handle(self, _: DeleteSavedKey) -> Result<Forgotten> {
        Ok(Forgotten { forgotten: forget_saved(&self.project).await?, remaining: None })
    }
}

/// Says whether there was a saved key, or a sign-in that this project uses.
async fn forget_saved(project: &Project) -> Result<bool> {
    let model = project.settings().ok().and_then(|settings| settings.model);
    let signs_in = model.is_some_and(|model| model.source == ModelSource::OpenaiSubscription);
    let (was_signed_in, saved) = (signs_in && project.sign_out()?, project.use_saved_key(None)?);
    let was_saved = was_signed_in || !saved.is_empty();
    delete_saved(project, saved).await.map(|()| was_saved).map_err(|mut error| {
        error.message = format!("the key is no longer used, but is still saved: {}", error.message);
        error.instead("unlock the keyring, and run `heartwood models forget` again")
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
async fn list(
    project: &Project,
    held: &Keys,
    choice: &ServiceChoice,
    handover: &Handover,
) -> Result<Models> {
    let (grant, own) = (project.choose_service(choice)?, Keys::default());
    let named = |ids: Vec<String>| {
        let models = ids.into_iter().map(|id| ListedModel { id, context_tokens: None });
        Ok(Models { models: models.collect() })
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
    Ok(Models { models: listed.await.map_err(|error| error.diagnostic())? })
}
