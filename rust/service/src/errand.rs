//! Surveying and confirming the current folder, in a process of its own.
//!
//! Both come before there can be a service, and the gateway has no means to touch a project's state.

use std::io::{self, Write};
use std::process::ExitCode;

use heartwood_project::{ModelSettings, Project, Standing};
use heartwood_protocol::wire::{self, Errand};
use heartwood_protocol::{FolderStanding, Result, Survey};

pub fn errand_main() -> ExitCode {
    let Ok(errand) = serde_json::from_reader(io::stdin().lock()) else { return ExitCode::FAILURE };
    io::stdout()
        .write_all(&wire::line(&run(errand)))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(errand: Errand) -> Result<Survey> {
    let project = Project::here()?;
    if let Errand::Confirm { model } = errand {
        model.map(ModelSettings::try_from).transpose()?;
        if project.standing()?.obstacle().is_some() {
            project.confirm()?;
        }
    }
    let (standing, model) = match project.standing()? {
        Standing::New => (FolderStanding::New, None),
        Standing::Python(python) => {
            (FolderStanding::Python, python.model.and_then(|choice| choice.try_into().ok()))
        }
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
        platform: project.platform(),
        warnings: project.durability_warning().into_iter().chain(exposure).collect(),
    })
}
