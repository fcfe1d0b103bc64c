//! Asking a researcher for a service, a model and a key.

use heartwood_inference::Store;
use heartwood_models::Keys;
use heartwood_project::{Endpoint, Grant, ModelSettings, has_session_bus};
use heartwood_protocol::methods::Models;
use heartwood_protocol::{KeySource, ModelSource, Offer, Result, ServiceChoice};

use super::setup::{self, needs_consent};
use super::{Context, local_models, models};
use crate::args::Setup;
use crate::terminal::{self, ask, confirm, render, render_local};

pub(super) fn exposure(endpoint: &Endpoint) -> &'static str {
    match endpoint.is_loopback() {
        true if endpoint.address().is_none() => {
            "It runs on this computer or its cluster, and your work is sent nowhere else."
        }
        true => {
            "Your messages, file names and the output of allowed actions go to that service on this computer."
        }
        false => {
            "Your messages, file names and the output of allowed actions will leave this computer.\n\
             Check that your data may be sent there."
        }
    }
}

pub(super) fn ask_model(
    context: &mut Context,
    arguments: &Setup,
    known: Option<&ModelSettings>,
) -> Result<ModelSettings> {
    let grant = ask_service(context, arguments, known)?;
    if grant.service.source == ModelSource::Heartwood {
        return ask_local_model(context, arguments, known.filter(|known| known.is_local()));
    }
    let (source, base_url, api) =
        (grant.service.source, grant.service.base_url.to_string(), grant.service.api);
    let known = known.filter(|known| known.source == source);
    let (mut id, mut listed) = (arguments.model_id.clone(), Vec::new());
    let model = loop {
        let typed = id.take().or_else(|| {
            ask("The model's name, or ? for a list", known.map(|known| known.id.as_str()))
        });
        let typed = typed.ok_or_else(needs_consent)?;
        if typed == "?" {
            ask_key(context, &grant, None);
            match context.client.list_models(ServiceChoice {
                source,
                base_url: Some(base_url.clone()),
                api: Some(api),
            }) {
                Ok(Models { models }) => {
                    terminal::print(&models::names(&models));
                    listed = models;
                }
                Err(error) => {
                    terminal::warn(&error.to_string());
                    context.client.handover.drop_entered_key();
                }
            }
            continue;
        }
        let mut choice = setup::choice(arguments, known, source, typed, Some(base_url.clone()));
        let window = listed
            .iter()
            .find(|model| model.id == choice.id)
            .and_then(|model| model.context_tokens);
        choice.context_tokens = choice.context_tokens.or(window);
        let is_name_bad = ModelSettings::checked_id(&choice.id).is_err();
        match context.project.check_model(&choice, false) {
            Ok((model, _)) => break model,
            Err(error) if is_name_bad => terminal::warn(&error.message),
            Err(error) if source == ModelSource::OpenaiSubscription => {
                terminal::warn(&error.to_string())
            }
            Err(error) => return Err(error),
        }
    };
    let question =
        format!("\n{}\nConnect to {}?", exposure(&model.base_url), render::model(&model));
    if confirm(&question) { Ok(model) } else { Err(needs_consent()) }
}

fn ask_local_model(
    context: &Context,
    arguments: &Setup,
    known: Option<&ModelSettings>,
) -> Result<ModelSettings> {
    let (mut given, mut listed) = (arguments.model_id.clone(), Vec::new());
    if given.is_none() {
        let managed = local_models::managed(context)?;
        terminal::print(&format!("\n{}\n", render_local::managed(&managed)));
        listed = managed.models;
    }
    let recommended = listed.iter().find(|model| model.is_recommended).map(|model| &model.card.id);
    let default = known.map(|known| &known.id).or(recommended).map(String::as_str);
    loop {
        let typed = given
            .take()
            .or_else(|| ask("Its number, or a Hugging Face repository as OWNER/NAME", default));
        let typed = typed.ok_or_else(needs_consent)?;
        let numbered =
            typed.parse::<usize>().ok().and_then(|number| listed.get(number.checked_sub(1)?));
        let id = match numbered {
            Some(model) => model.prospect.obstacle.clone().map_or(Ok(model.card.id.clone()), Err),
            None => Store::new(&context.project).id_for(&typed),
        };
        match id {
            Ok(id) => {
                let choice = setup::choice(arguments, known, ModelSource::Heartwood, id, None);
                return context.project.check_model(&choice, false).map(|(model, _)| model);
            }
            Err(error) => terminal::warn(&error.message),
        }
    }
}

fn ask_service(
    context: &Context,
    arguments: &Setup,
    known: Option<&ModelSettings>,
) -> Result<Grant> {
    let (address, offers) = (&arguments.connection.address, context.project.deployment()?.offers());
    let choose = |source, base_url| {
        context.project.choose_service(&ServiceChoice { source, base_url, api: address.api })
    };
    let source = arguments.model_source.unwrap_or(ModelSource::Custom);
    if source != ModelSource::Custom || address.base_url.is_some() || offers.is_empty() {
        return choose(source, address.base_url.clone());
    }
    let (fixed, open): (Vec<_>, Vec<_>) =
        offers.into_iter().partition(|offer| !offer.takes_any_address());
    let line = |(number, offer): (usize, &Offer)| {
        let address = offer.base_url.as_ref().map(|address| format!(" ({address})"));
        format!("  {number}. {}{}\n", offer.source.title(), address.unwrap_or_default())
    };
    let listed: String = (1..).zip(&fixed).map(line).collect();
    let (others, question) = match open.is_empty() {
        true => ("", "Its number"),
        false => (
            "  Or a compatible service, such as llama-server, vLLM, Ollama or your institution's gateway.\n",
            "Its address, such as http://127.0.0.1:8080/v1, or its number",
        ),
    };
    terminal::print(&format!(
        "\nConnect a model. These services are allowed here:\n{listed}{others}"
    ));
    loop {
        let local =
            fixed.iter().position(|offer| offer.base_url.is_none()).map(|at| (at + 1).to_string());
        let default = known
            .and_then(|known| known.base_url.address().or(local))
            .or((open.is_empty() && fixed.len() == 1).then(|| "1".to_owned()));
        let typed = ask(question, default.as_deref()).ok_or_else(needs_consent)?;
        let numbered =
            typed.parse::<usize>().ok().and_then(|number| fixed.get(number.checked_sub(1)?));
        let chosen = match numbered
            .or_else(|| fixed.iter().find(|offer| offer.base_url.as_ref() == Some(&typed)))
        {
            Some(offer) => choose(offer.source, offer.base_url.clone()),
            None => choose(ModelSource::Custom, Some(typed)),
        };
        match chosen {
            Ok(grant) => return Ok(grant),
            Err(error) => terminal::warn(&error.to_string()),
        }
    }
}

/// Asks only if nothing else supplies a key. `held` is the source of the one that the service has.
pub(super) fn ask_key(context: &mut Context, grant: &Grant, held: Option<KeySource>) {
    if Keys::source(grant, held, &context.client.handover).is_none() && !grant.supply.has_key() {
        enter_key(context, grant);
    }
}

pub(super) fn enter_key(context: &mut Context, grant: &Grant) {
    if !terminal::is_attended() || !grant.service.source.takes_key() {
        return;
    }
    let variable = grant.service.source.key_variable();
    terminal::print(&format!(
        "\nA key is kept in memory only. Set {variable} to avoid typing it each time.\n"
    ));
    if let Ok(key) =
        rpassword::prompt_password("The service's key, or Enter to give none now (not shown): ")
    {
        context.client.handover.enter_key(&key, Some(grant.service.base_url.origin()));
    }
}

/// Whether a key that was just typed is to be saved.
pub(super) fn ask_to_remember(context: &Context, grant: &Grant) -> bool {
    let is_typed = context.client.handover.entered_key(&grant.service.base_url.origin()).is_some();
    is_typed
        && has_session_bus()
        && grant.may_remember
        && confirm("Save it in the system keyring, for this project?")
}
