//! `setup`: confirm the folder, and connect a model. Nothing is written until both are agreed to.

use std::path::PathBuf;

use heartwood_inference::Store;
use heartwood_project::{ModelSettings, Standing};
use heartwood_protocol::methods::{ChooseModel, DescribeService};
use heartwood_protocol::visibility::Guarding;
use heartwood_protocol::{Code, Exit, ModelChoice, ModelSource, Result};
use serde_json::json;

use super::local_models::Consent;
use super::model_questions::{ask_key, ask_model, ask_to_remember, enter_key, exposure};
use super::{Context, runtime};
use crate::args::{Connection, Setup};
use crate::terminal::{self, confirm, render, safe};

pub(super) struct Done {
    model: Option<ModelSettings>,
    set_aside: Option<PathBuf>,
    warnings: Vec<String>,
}

pub(super) fn run(context: &mut Context, mut arguments: Setup) -> Result<Exit> {
    arguments.non_interactive |= context.output.json;
    let Done { model, set_aside, warnings } = guide(context, arguments, true)?;
    let root = context.project.root().to_string_lossy();
    let report = json!({
        "project": root,
        "model": model.as_ref().map(describe),
        "python_state": set_aside.as_ref().map(|path| path.to_string_lossy()),
        "warnings": warnings,
    });
    context.output.either(&report, || match &model {
        Some(model) => format!(
            "{} is ready, with {}.\nRun `heartwood` to start.\n",
            safe::line(&root),
            render::model(model)
        ),
        None => format!(
            "{} is a project, with no model yet.\nRun `heartwood setup` to connect one.\n",
            safe::line(&root)
        ),
    });
    Ok(Exit::Done)
}

pub(super) fn describe(model: &ModelSettings) -> serde_json::Value {
    json!({
        "source": model.source,
        "id": model.id,
        "base_url": model.base_url.address(),
        "api": model.api(),
        "context_tokens": model.context_tokens,
        "tool_calls": model.tool_calls,
    })
}

/// With `offer_change`, a confirmed project is asked for its model again.
pub(super) fn guide(context: &mut Context, arguments: Setup, offer_change: bool) -> Result<Done> {
    let project = &context.project;
    let standing = project.standing()?;
    let is_confirmed = matches!(standing, Standing::Confirmed(_));
    if !is_confirmed {
        project.refuse_inner_projects()?;
    }
    if arguments.data == Some(Guarding::Open) {
        project.require_may_open()?;
    }
    let known = match &standing {
        Standing::New => None,
        Standing::Python(python) => python
            .model
            .as_ref()
            .and_then(|choice| Some(project.check_model(choice, false).ok()?.0)),
        Standing::Unconfirmed(settings) | Standing::Confirmed(settings) => settings.model.clone(),
    };
    let asks = !arguments.non_interactive && !arguments.yes;
    let mut warnings: Vec<_> = project.durability_warning().into_iter().collect();
    if matches!(standing, Standing::Python(_)) && known.is_none() && arguments.model_id.is_none() {
        warnings.push(
            "The Python Heartwood's model cannot be carried over: its source is not one that is allowed here."
                .to_owned(),
        );
    }
    warnings.iter().for_each(|warning| terminal::warn(warning));
    if asks && !is_confirmed {
        require_yes(&introduction(context, &standing))?;
    }

    let names_model = arguments.model_source.is_some()
        || arguments.model_id.is_some()
        || arguments.connection.address.base_url.is_some();
    let keeps = |known: &ModelSettings| match is_confirmed {
        true => !offer_change,
        false => confirm(&format!(
            "\nIts model is {}.\n{} Use this model?",
            render::model(known),
            exposure(&known.base_url)
        )),
    };
    let choice = match &known {
        Some(known) if asks && !names_model && keeps(known) => from_flags(&arguments, Some(known))?,
        _ if asks => {
            Some(ask_model(context, &arguments, known.as_ref().filter(|_| is_confirmed))?.choice())
        }
        _ => from_flags(&arguments, known.as_ref())?,
    };
    let mut remember = arguments.connection.remember_credential;
    let (model, grant) =
        choice.map(|choice| context.project.check_model(&choice, remember)).transpose()?.unzip();
    let local = model.as_ref().filter(|model| model.is_local());
    let is_local =
        local.map(|model| Store::new(&context.project).id_for(&model.id)).transpose()?.is_some();
    if !asks && !arguments.yes {
        return Err(needs_consent());
    }
    if let Some(warning) = model.as_ref().and_then(ModelSettings::exposure_warning) {
        terminal::warn(&warning);
        warnings.push(warning);
    }
    if let Some(grant) = grant.filter(|_| asks && !is_local) {
        let is_typed =
            context.client.handover.entered_key(&grant.service.base_url.origin()).is_some();
        // Someone who sets up again may be here because their key has stopped working.
        match is_confirmed && !is_typed && !grant.supply.has_key() {
            true => enter_key(context, &grant),
            false => ask_key(context, &grant, None),
        }
        remember = remember || ask_to_remember(context, &grant);
    }

    let project = &context.project;
    let set_aside = if is_confirmed { None } else { project.confirm()? };
    if let Some(aside) = &set_aside {
        let name = aside.file_name().unwrap_or_default().to_string_lossy();
        context
            .output
            .text(&format!("The Python Heartwood's state is kept, unchanged, in {name}.\n"));
    }
    match &model {
        Some(model) => context.client.call(ChooseModel { model: model.choice(), remember })?,
        // Starting the service is what records the confirmation.
        None => drop(context.client.call(DescribeService {})?),
    }
    arguments.data.map(|data| context.client.set_guarding(data)).transpose()?;
    if model.as_ref().is_some_and(|model| model.source == ModelSource::OpenaiSubscription) {
        let step = match context.project.openhands() {
            Ok(_) if context.project.is_signed_in() => None,
            Ok(_) if asks => super::engine::sign_in(context).map(|()| None)?,
            Ok(_) => Some("`heartwood models sign-in`"),
            Err(_) => Some("`heartwood engine install openhands` and `heartwood models sign-in`"),
        };
        warnings.extend(
            step.map(|step| format!("Run {step} before you start."))
                .inspect(|step| terminal::warn(step)),
        );
    }
    if !is_local {
        return Ok(Done { model, set_aside, warnings });
    }
    runtime::equip(context, Consent::new(arguments.yes_download, asks), Consent::new(false, asks))?;
    let model = context.project.settings()?.model;
    let runtime = context.site().fitting_runtime(Some(&context.project));
    if context.site().program(runtime).is_none() {
        warnings.push(format!(
            "The model needs {}: run `heartwood runtime install` before you start.",
            runtime.title()
        ));
        warnings.last().iter().for_each(|warning| terminal::warn(warning));
    }
    Ok(Done { model, set_aside, warnings })
}

fn introduction(context: &Context, standing: &Standing) -> String {
    let folder = safe::line(&context.project.root().to_string_lossy());
    let about = match standing {
        Standing::Python(_) => {
            "It holds the state of the Python Heartwood. That will be kept, unchanged, in \
             .heartwood-python,\nand a new .heartwood made beside it. Close the Python Heartwood first."
        }
        Standing::Unconfirmed(_) => {
            "It has Heartwood settings that you have not confirmed: they were edited, or came \
             with the folder."
        }
        _ => "Heartwood will keep its private records in a .heartwood folder there.",
    };
    format!(
        "The project is this folder, and the agent works only in it:\n\n  {folder}\n\n\
         {about}\nUse it as a project?"
    )
}

/// The known model with what the flags change. `None` if there is none and they name none.
fn from_flags(arguments: &Setup, known: Option<&ModelSettings>) -> Result<Option<ModelChoice>> {
    let Connection { address, context_tokens, tool_calls, remember_credential } =
        &arguments.connection;
    // An address alone means a compatible service, unless it is the one that is connected.
    let is_known = |known: &&ModelSettings| match (arguments.model_source, &address.base_url) {
        (Some(source), _) => source == known.source,
        (None, address) => {
            known.source == ModelSource::Custom
                || address.as_ref().is_none_or(|url| url.parse().as_ref() == Ok(&known.base_url))
        }
    };
    let known = known.filter(is_known);
    let source = arguments.model_source.or(known.map(|known| known.source));
    // A source that is named anew is wherever the policy has it now.
    let is_named = arguments.model_source.is_some_and(|source| source != ModelSource::Custom);
    let known_url = known.filter(|_| !is_named).and_then(|known| known.base_url.address());
    let base_url = address.base_url.clone().or(known_url);
    let has_details = address.api.is_some()
        || context_tokens.is_some()
        || tool_calls.is_some()
        || *remember_credential;
    match arguments.model_id.clone().or_else(|| known.map(|known| known.id.clone())) {
        Some(id) if source.is_some() || base_url.is_some() => {
            Ok(Some(choice(arguments, known, source.unwrap_or(ModelSource::Custom), id, base_url)))
        }
        None if source.is_none() && base_url.is_none() && !has_details => Ok(None),
        _ => Err(Code::Usage.says(
            "a model needs `--model-id`, and `--model-source` or `--base-url`",
            "add them, or run `heartwood setup` alone to be asked",
        )),
    }
}

pub(super) fn choice(
    arguments: &Setup,
    known: Option<&ModelSettings>,
    source: ModelSource,
    id: String,
    base_url: Option<String>,
) -> ModelChoice {
    let flags = &arguments.connection;
    // The API suits one service, and the rest one model, so they do not carry over to another.
    let same_service = known.filter(|known| {
        base_url.as_ref().is_some_and(|url| url.parse().as_ref() == Ok(&known.base_url))
    });
    let same_model = known.filter(|known| known.id == id);
    ModelChoice {
        api: flags.address.api.or(same_service.map(ModelSettings::api)),
        tool_calls: flags.tool_calls.or(same_model.map(|same| same.tool_calls)).unwrap_or_default(),
        context_tokens: flags.context_tokens.or(same_model.and_then(|same| same.context_tokens)),
        source,
        id,
        base_url,
    }
}

fn require_yes(question: &str) -> Result<()> {
    if confirm(question) { Ok(()) } else { Err(needs_consent()) }
}

pub(super) fn needs_consent() -> heartwood_protocol::Diagnostic {
    Code::NeedsConsent.says(
        "the set-up was not confirmed, so nothing was written",
        "run `heartwood setup` and answer its questions, or add `--yes`",
    )
}
