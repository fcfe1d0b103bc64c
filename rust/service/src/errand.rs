//! Surveying and confirming the current folder, and listing models, in a process of its own.
//!
//! These come before there can be a service, and the gateway has no means to touch a project's state.

use std::io::{self, Write};
use std::process::ExitCode;

use heartwood_models::Keys;
use heartwood_project::{ModelSettings, Project, Standing};
use heartwood_protocol::wire::{self, Errand, Response};
use heartwood_protocol::{FolderStanding, Forgotten, Result, Survey};

use crate::{evidence, models};

pub fn errand_main() -> ExitCode {
    // It may be handed a key.
    let _ = heartwood_sandbox::process::hide_memory();
    let Ok(errand) = serde_json::from_reader(io::stdin().lock()) else { return ExitCode::FAILURE };
    let response = run(errand).unwrap_or_else(Response::from);
    io::stdout().write_all(&wire::line(&response)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(errand: Errand) -> Result<Response> {
    let project = Project::here()?;
    match errand {
        Errand::Survey => {}
        Errand::Confirm { model, remember } => {
            let checked = model.map(|model| project.check_model(&model, remember)).transpose()?;
            if let Some((model, _)) = checked.filter(|(model, _)| model.is_local()) {
                heartwood_inference::Store::new(&project).id_for(&model.id)?;
            }
            if project.standing()?.obstacle().is_some() {
                project.confirm()?;
            }
        }
        Errand::ListModels { service, handover } => {
            return block_on(models::list(&project, &Keys::default(), &service, &handover));
        }
        Errand::Local { inquiry, handover } => {
            let finding = heartwood_inference::answer(&project, &handover, inquiry)?;
            return Ok(Response::LocalFinding { finding: Box::new(finding) });
        }
        Errand::Evidence { errand } => {
            return Ok(Response::Evidence { evidence: Box::new(evidence::run(&project, errand)?) });
        }
        Errand::ForgetKey => {
            let forgotten = block_on(models::forget_saved(&project))?;
            return Ok(Response::Forgotten { outcome: Forgotten { forgotten, remaining: None } });
        }
    }
    Ok(Response::Survey { survey: Box::new(survey(&project)?) })
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    heartwood_agent::waiting::block_on(work)?
}

fn survey(project: &Project) -> Result<Survey> {
    let policy = project.deployment()?;
    let (standing, model) = match project.standing()? {
        Standing::New => (FolderStanding::New, None),
        Standing::Python(python) => (
            FolderStanding::Python,
            python.model.and_then(|choice| Some(project.check_model(&choice, false).ok()?.0)),
        ),
        Standing::Unconfirmed(settings) => (FolderStanding::Unconfirmed, settings.model),
        Standing::Confirmed(settings) => (FolderStanding::Confirmed, settings.model),
    };
    if standing != FolderStanding::Confirmed {
        project.refuse_inner_projects()?;
    }
    let exposure = model.as_ref().and_then(ModelSettings::exposure_warning);
    Ok(Survey {
        root: project.root().to_string_lossy().into_owned(),
        standing,
        model: model.as_ref().map(ModelSettings::choice),
        platform: policy.platform(),
        routes: policy.offers(),
        warnings: project.durability_warning().into_iter().chain(exposure).collect(),
    })
}
