//! `setup`: confirm the folder, and connect a model. Every question comes before the first write.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use heartwood_project::{Endpoint, ModelSettings, Standing};
use heartwood_protocol::wire::Request;
use heartwood_protocol::{Code, Exit, ModelChoice, ModelSource, Result};
use serde_json::json;

use super::Context;
use crate::args::Setup;
use crate::terminal::{self, ask, confirm, render, safe};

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
        "base_url": model.base_url.to_string(),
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
    let known = match &standing {
        Standing::New => None,
        Standing::Python(python) => python.model.clone().and_then(|choice| choice.try_into().ok()),
        Standing::Unconfirmed(settings) | Standing::Confirmed(settings) => settings.model.clone(),
    };
    let asks = !arguments.non_interactive && !arguments.yes;
    let mut warnings: Vec<_> = project.durability_warning().into_iter().collect();
    if matches!(standing, Standing::Python(_)) && known.is_none() && arguments.model_id.is_none() {
        warnings.push(
            "The Python Heartwood's model cannot be carried over: only a `custom` one can."
                .to_owned(),
        );
    }
    warnings.iter().for_each(|warning| terminal::warn(warning));
    if asks && !is_confirmed {
        require_yes(&introduction(context, &standing))?;
    }

    let names_model = arguments.model_id.is_some() || arguments.base_url.is_some();
    let keeps = |known: &ModelSettings| match is_confirmed {
        true => !offer_change,
        false => confirm(&format!(
            "\nIts model is {}.\n{} Use this model?",
            render::model(known),
            exposure(&known.base_url)
        )),
    };
    let model = match &known {
        Some(known) if asks && !names_model && keeps(known) => from_flags(&arguments, Some(known))?,
        _ if asks => Some(ask_model(&arguments, known.as_ref().filter(|_| is_confirmed))?),
        _ => from_flags(&arguments, known.as_ref())?,
    };
    if !asks && !arguments.yes {
        return Err(needs_consent());
    }
    if let Some(warning) = model.as_ref().and_then(ModelSettings::exposure_warning) {
        terminal::warn(&warning);
        warnings.push(warning);
    }
    if let Some(model) = model.as_ref().filter(|_| asks) {
        ask_key(context, model);
    }

    let project = &context.project;
    let set_aside = if is_confirmed { None } else { project.confirm()? };
    if let Some(aside) = &set_aside {
        let name = aside.file_name().unwrap_or_default().to_string_lossy();
        context
            .output
            .text(&format!("The Python Heartwood's state is kept, unchanged, in {name}.\n"));
    }
    // Without a model, starting the service is still what records the confirmation.
    context.client.order(
        &model
            .as_ref()
            .map_or(Request::Describe, |model| Request::ChooseModel { model: model.choice() }),
    )?;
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
        "The project is this folder, and the agent can work on everything in it:\n\n  {folder}\n\n\
         {about}\nUse it as a project?"
    )
}

fn exposure(endpoint: &Endpoint) -> &'static str {
    match endpoint.is_loopback() {
        true => {
            "Your messages, file names and the output of allowed actions go to that service on this computer."
        }
        false => {
            "Your messages, file names and the output of allowed actions will leave this computer.\n\
             Check that your data may be sent there."
        }
    }
}

fn ask_model(arguments: &Setup, known: Option<&ModelSettings>) -> Result<ModelSettings> {
    terminal::print(
        "\nConnect a model. Any service that speaks OpenAI's chat completions will do,\nsuch as llama-server, vLLM, Ollama or your institution's gateway.\n",
    );
    let (mut base_url, mut id) = (arguments.base_url.clone(), arguments.model_id.clone());
    let model = loop {
        let url = match base_url.take() {
            Some(url) => url,
            None => {
                let default = known.map(|known| known.base_url.to_string());
                ask("Its address, such as http://127.0.0.1:8080/v1", default.as_deref())
                    .ok_or_else(needs_consent)?
            }
        };
        if let Err(error) = url.parse::<Endpoint>() {
            terminal::warn(&error.to_string());
            continue;
        }
        let id =
            id.take().or_else(|| ask("The model's name", known.map(|known| known.id.as_str())));
        match merge(arguments, known, id.ok_or_else(needs_consent)?, url.clone()) {
            Ok(model) => break model,
            Err(error) => terminal::warn(&error.message),
        }
        base_url = Some(url);
    };
    require_yes(&format!(
        "\n{}\nConnect to {}?",
        exposure(&model.base_url),
        render::model(&model)
    ))?;
    Ok(model)
}

pub(super) fn ask_key(context: &mut Context, model: &ModelSettings) {
    let source = model.source;
    if context.client.handover.key(source).is_none() && io::stdin().is_terminal() {
        terminal::print(&format!(
            "\nA key is kept in memory only. Set {} to avoid typing it each time.\n",
            source.key_variable()
        ));
        if let Ok(key) =
            rpassword::prompt_password("The service's key, or Enter if it needs none (not shown): ")
        {
            context.client.handover.set_key(source, &key);
            context.client.handover.key_origin = Some(model.base_url.origin());
        }
    }
}

/// The known model with what the flags change. `None` if there is none and they name none.
fn from_flags(arguments: &Setup, known: Option<&ModelSettings>) -> Result<Option<ModelSettings>> {
    let id = arguments.model_id.clone().or_else(|| known.map(|known| known.id.clone()));
    let base_url =
        arguments.base_url.clone().or_else(|| known.map(|known| known.base_url.to_string()));
    match (id, base_url) {
        (Some(id), Some(base_url)) => merge(arguments, known, id, base_url).map(Some),
        (None, None) if arguments.model_source.is_none() && arguments.tool_calls.is_none() => {
            Ok(None)
        }
        _ => Err(Code::Usage.says(
            "a custom model needs both `--model-id` and `--base-url`",
            "add them, or run `heartwood setup` alone to be asked",
        )),
    }
}

fn merge(
    arguments: &Setup,
    known: Option<&ModelSettings>,
    id: String,
    base_url: String,
) -> Result<ModelSettings> {
    // The way of calling tools suits one model, so it does not carry over to another.
    let same = known.filter(|known| known.id == id);
    let tool_calls = arguments.tool_calls.or(same.map(|same| same.tool_calls)).unwrap_or_default();
    ModelChoice {
        source: arguments.model_source.unwrap_or(ModelSource::Custom),
        id,
        base_url,
        tool_calls,
    }
    .try_into()
}

fn require_yes(question: &str) -> Result<()> {
    if confirm(question) { Ok(()) } else { Err(needs_consent()) }
}

fn needs_consent() -> heartwood_protocol::Diagnostic {
    Code::NeedsConsent.says(
        "the set-up was not confirmed, so nothing was written",
        "run `heartwood setup` and answer its questions, or add `--yes`",
    )
}
