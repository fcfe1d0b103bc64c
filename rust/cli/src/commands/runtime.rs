//! `runtime`: installing what runs a local model, and starting it here or through Slurm.

use heartwood_inference::{Meter, Site, Store};
use heartwood_present as present;
use heartwood_project::{Deployment, Project, User};
use heartwood_protocol::local::{
    DownloadRequest, LocalStatus, Placement, Runtime, Stage, StartPlan, Task, TaskOutcome,
};
use heartwood_protocol::methods::{
    AwaitRuntime, GetLocalStatus, PlanStart, StartRuntime, StopRuntime,
};
use heartwood_protocol::wire::Update;
use heartwood_protocol::{Code, Exit, Handover, Result};

use super::Context;
use super::local_models::{self, Consent};
use crate::args::{Runtime as Command, Start};
use crate::terminal::{self, Output, ProgressLine, render_local, safe};

pub(super) fn run(context: &Context, command: Command) -> Result<Exit> {
    let status = match command {
        Command::Install { runtime } => return install(runtime, context.output),
        Command::Start(Start { dry_run: true, placement, .. }) => {
            let plan = plan(context, &placement.into())?;
            plan.warnings.iter().for_each(|warning| terminal::warn(warning));
            context.output.either(&plan, || render_local::start(&plan));
            return Ok(Exit::Done);
        }
        Command::Start(Start { placement, yes_download, yes_request_allocation, .. }) => {
            let [download, install, allocate] = [yes_download, false, yes_request_allocation]
                .map(|yes| Consent::new(yes, !context.output.json));
            equip(context, download, install)?;
            start(context, placement.into(), allocate)?
        }
        Command::Status => context.client.call(GetLocalStatus {})?,
        Command::Stop => context.client.call(StopRuntime {})?,
    };
    context.output.either(&status, || render_local::status(&status));
    Ok(Exit::Done)
}

/// It works in any folder. Without a name, it is the runtime that the project's model or this computer calls for.
pub(super) fn install(runtime: Option<Runtime>, output: Output) -> Result<Exit> {
    install_with(output, |site, project, meter| {
        heartwood_inference::install(
            site,
            runtime.unwrap_or_else(|| site.fitting_runtime(project)),
            meter,
        )
    })
}

/// If the policy allows downloads, with progress, and until Ctrl-C.
pub(super) fn install_with(
    output: Output,
    install: impl FnOnce(&Site, Option<&Project>, &Meter) -> Result<TaskOutcome>,
) -> Result<Exit> {
    let (site, project) =
        (Site::new(&Handover::from_environment(std::env::vars_os())), Project::here());
    match &project {
        Ok(project) => project.deployment(),
        Err(_) => Deployment::outside_projects(&User::from_environment()?),
    }?
    .allow_downloads()?;
    let meter = std::sync::Arc::new(local_models::meter());
    let own = std::sync::Arc::clone(&meter);
    let outcome = terminal::interruptible(
        move || own.cancel(),
        || install(&site, project.ok().as_ref(), &meter),
    );
    drop(meter);
    local_models::report(&outcome?, output);
    Ok(Exit::Done)
}

fn plan(context: &Context, placement: &Placement) -> Result<StartPlan> {
    context.client.call(PlanStart(placement.clone()))
}

/// Fetches the project's model and its runtime, where they are missing. Each is agreed to by itself.
pub(super) fn equip(context: &Context, download: Consent, install: Consent) -> Result<()> {
    let (store, model) = (
        Store::new(&context.project),
        context.project.settings()?.require_local_model()?.id.clone(),
    );
    let runtime = match store.find(&model)? {
        Some(own) => Some(own.runtime),
        None => {
            let outcome = local_models::download(
                context,
                DownloadRequest { model, ..DownloadRequest::default() },
                download,
            )?;
            context.output.text(&format!("{}\n", safe::line(&outcome.summary)));
            outcome.model.map(|card| card.runtime)
        }
    };
    let Some(runtime) = runtime.filter(|&runtime| context.site().program(runtime).is_none()) else {
        return Ok(());
    };
    if install.to(&format!(
        "\nThe model needs {}: {}.\nInstall it in your own folder?",
        runtime.title(),
        present::local::installation(&runtime)
    )) {
        let outcome = local_models::carry_out(context, Task::Install { runtime })?;
        outcome.warnings.iter().for_each(|warning| terminal::warn(warning));
        context.output.text(&format!("{}\n", safe::line(&outcome.summary)));
    }
    Ok(())
}

/// Before a conversation. A model that runs on this computer is left for the first message to start.
pub(super) fn prepare(context: &Context, is_equipped: bool) -> Result<()> {
    if !is_equipped {
        equip(context, Consent::Ask, Consent::Ask)?;
    }
    if !is_running(context)? && plan(context, &Placement::default())?.allocation.is_some() {
        start(context, Placement::default(), Consent::Ask)?;
    }
    Ok(())
}

fn is_running(context: &Context) -> Result<bool> {
    let stage = context.client.call(GetLocalStatus {})?.runtime.stage;
    Ok(stage == Stage::Ready || stage.is_starting())
}

fn start(context: &Context, placement: Placement, allocate: Consent) -> Result<LocalStatus> {
    let mut agreed = None;
    if !is_running(context)? {
        let plan = plan(context, &placement)?;
        plan.require_runtime()?;
        plan.warnings.iter().for_each(|warning| terminal::warn(warning));
        if let Some(allocation) = plan.allocation {
            context.output.text(&(render_local::allocation(&allocation) + "\n"));
            if !allocate.to("Ask Slurm for it?") {
                return Err(allocation.needs_consent());
            }
            agreed = Some(allocation.command);
        }
    } else if placement != Placement::default() {
        terminal::warn(
            "The model is running already, and stays where it is. `heartwood runtime stop` ends it.",
        );
    }
    let (client, mut bar) = (context.client.clone(), ProgressLine::default());
    let (told, was_interrupted) = std::sync::mpsc::channel();
    let stop = move || drop((told.send(()), client.call(StopRuntime {})));
    let started = terminal::interruptible(stop, || {
        context.client.follow(AwaitRuntime(StartRuntime { placement, agreed }), |update| {
            if let Update::Local { status } = update
                && status.runtime.stage.is_starting()
            {
                bar.say(&status.runtime.detail);
            }
        })
    });
    match was_interrupted.try_recv() {
        Ok(()) => Err(Code::Interrupted.says(
            "interrupted: the model is stopped, and any allocation given back",
            "run `heartwood runtime start` to try again",
        )),
        Err(_) => started,
    }
}
