//! `models`: which are allowed, which a service has, and the connected one's key.

use heartwood_project::{ModelSettings, Standing};
use heartwood_protocol::methods::ValidateModel;
use heartwood_protocol::{
    Code, Exit, KeySource, ListedModel, ModelSource, Offer, Result, ServiceChoice,
};
use serde_json::json;

use super::{Context, local_models, setup};
use crate::args::{Address, Models, Setup};
use crate::terminal::{render, safe};

pub(super) fn run(context: &mut Context, command: Models) -> Result<Exit> {
    match command {
        Models::List => list(context)?,
        Models::Refresh { source, address } => refresh(context, source, address)?,
        Models::Connect { source, model, connection } => {
            context.project.confirmation()?;
            // Otherwise the address could be one that was written into the settings, and never seen.
            if connection.address.base_url.is_none() {
                context.require_settings()?;
            }
            let (model_source, model_id) = (Some(source), Some(model));
            return setup::run(
                context,
                Setup {
                    data: None,
                    non_interactive: true,
                    yes: true,
                    model_source,
                    model_id,
                    connection,
                    yes_download: false,
                },
            );
        }
        Models::Validate => {
            let settings = context.project.settings()?;
            let (model, receipt) =
                (settings.require_model()?, context.client.call(ValidateModel {})?);
            let report = json!({ "valid": true, "answered_by": receipt.answered_by, "usage": receipt.usage });
            context.output.either(&report, || {
                let name =
                    receipt.answered_by.as_ref().map(|name| format!(", and calls itself {name}"));
                format!(
                    "{} answers{}.\nIt made a tool call.\n",
                    render::model(model),
                    name.unwrap_or_default()
                )
            });
        }
        Models::Local(command) => return local_models::run(context, command),
        Models::SignIn => {
            context.require_settings()?;
            super::engine::sign_in(context)?;
            context.output.either(&json!({ "signed_in": true }), String::new);
        }
        Models::Forget => forget(context)?,
    }
    Ok(Exit::Done)
}

fn list(context: &Context) -> Result<()> {
    let offers = context.project.deployment()?.offers();
    let model = match context.project.standing()? {
        Standing::Confirmed(settings) => settings.model,
        _ => None,
    };
    context.output.either(
        &json!({ "model": model.as_ref().map(setup::describe), "routes": offers }),
        || {
            let line = |offer: &Offer| {
                format!(
                    "  {:<25}{}\n",
                    offer.source.name(),
                    offer.base_url.as_deref().unwrap_or(if offer.takes_any_address() {
                        "an address that you give"
                    } else {
                        "a local model; see `heartwood models managed`"
                    })
                )
            };
            let connected = model.as_ref().map_or("none".to_owned(), render::model);
            let allowed = if offers.is_empty() {
                "  none\n".to_owned()
            } else {
                offers.iter().map(line).collect()
            };
            format!(
                "Connected: {connected}\n\nAllowed here:\n{allowed}\n`heartwood \
             models refresh SOURCE` lists a service's models.\n"
            )
        },
    );
    Ok(())
}

fn refresh(
    context: &Context,
    source: Option<ModelSource>,
    Address { base_url, api }: Address,
) -> Result<()> {
    // An address that came with the folder has not been seen, and must not be sent a key.
    let connected = context.project.settings().ok().and_then(|settings| settings.model);
    // A source that is named is wherever the policy has it now.
    let is_meant = |model: &ModelSettings| {
        source.is_none_or(|source| source == ModelSource::Custom && source == model.source)
    };
    let service = match connected.filter(|model| base_url.is_none() && is_meant(model)) {
        Some(model) => ServiceChoice {
            source: model.source,
            base_url: model.base_url.address(),
            api: api.or(Some(model.api())),
        },
        None if source.is_none() && base_url.is_none() => {
            return Err(Code::NoModel.says(
                "no model is connected to this project",
                "name a source: `heartwood models list` shows them",
            ));
        }
        None => ServiceChoice { source: source.unwrap_or(ModelSource::Custom), base_url, api },
    };
    let list = context.client.list_models(service)?;
    context.output.either(&list, || names(&list.models));
    Ok(())
}

pub(super) fn names(models: &[ListedModel]) -> String {
    let line = |model: &ListedModel| {
        let window = model.context_tokens.map(|tokens| format!(" ({tokens} tokens)"));
        format!("  {}{}\n", safe::line(&model.id), window.unwrap_or_default())
    };
    if models.is_empty() {
        "The service lists no models.\n".to_owned()
    } else {
        models.iter().map(line).collect()
    }
}

fn forget(context: &Context) -> Result<()> {
    let outcome = context.client.forget_key()?;
    let model = context.project.settings().ok().and_then(|settings| settings.model);
    context.output.either(&outcome, || {
        let signs_in =
            model.as_ref().is_some_and(|model| model.source == ModelSource::OpenaiSubscription);
        let done = match outcome.forgotten {
            _ if signs_in => "You are signed out of ChatGPT, in all your projects.\n",
            true => "The key is forgotten.\n",
            false => "No key was held or saved.\n",
        };
        let remaining = outcome.remaining.zip(model).map(|(key, model)| {
            let remedy = if key == KeySource::Environment { ": unset it" } else { "" };
            format!(
                "The next request would still get one from {}{remedy}.\n",
                key.describe(model.source)
            )
        });
        let sign_in = match context.project.is_signed_in() {
            true => {
                "You are still signed in with ChatGPT, which this project does \
                 not use. To sign out, delete ~/.openhands/auth.\n"
            }
            false => "",
        };
        done.to_owned() + &remaining.unwrap_or_default() + sign_in
    });
    Ok(())
}
