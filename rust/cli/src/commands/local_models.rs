//! `models`, for those that Heartwood fetches and keeps. The service does whatever writes.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use heartwood_inference::{Meter, Site};
use heartwood_present as present;
use heartwood_protocol::local::{DownloadRequest, Managed, Task, TaskOutcome};
use heartwood_protocol::methods::{CancelTask, ListManagedModels, PlanDownload, RunTask};
use heartwood_protocol::wire::{Update, gone};
use heartwood_protocol::{Code, Exit, Result};
use serde_json::json;

use super::Context;
use crate::args::{LocalModels, Which};
use crate::terminal::{self, Output, ProgressLine, confirm, render_local, safe};

/// How a question is answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Consent {
    Given,
    Ask,
    Withheld,
}

impl Consent {
    pub(super) fn new(is_given: bool, may_ask: bool) -> Self {
        match (is_given, may_ask) {
            (true, _) => Self::Given,
            (false, true) => Self::Ask,
            (false, false) => Self::Withheld,
        }
    }

    pub(super) fn to(self, question: &str) -> bool {
        self == Self::Given || self == Self::Ask && confirm(question)
    }
}

pub(super) fn run(context: &Context, command: LocalModels) -> Result<Exit> {
    let output = context.output;
    let chosen = || context.project.settings()?.require_local_model().map(|model| model.id.clone());
    let outcome = match command {
        LocalModels::Managed => {
            let managed = managed(context)?;
            let next = "\n`heartwood models download NAME` fetches one of these, or any \
                 public Hugging Face repository.\n";
            output.either(&managed, || render_local::managed(&managed) + next);
            return Ok(Exit::Done);
        }
        LocalModels::Inspect { model, which } => {
            let plan = context.client.call(PlanDownload(wanted(model, which)))?;
            plan.warnings.iter().for_each(|warning| terminal::warn(warning));
            output.either(&plan, || render_local::download(&plan));
            return Ok(Exit::Done);
        }
        LocalModels::Download { model, which, yes } => {
            context.require_settings()?;
            download(
                context,
                wanted(model.map_or_else(chosen, Ok)?, which),
                Consent::new(yes, !output.json),
            )?
        }
        LocalModels::Import(import) => carry_out(context, Task::Import { import: import.into() })?,
        LocalModels::Export { path, model } => {
            carry_out(context, Task::Export { model: model.map_or_else(chosen, Ok)?, path })?
        }
        LocalModels::Remove { model, yes } => {
            if !Consent::new(yes, !output.json)
                .to(&format!("Delete this project's copy of {}?", safe::line(&model)))
            {
                return Err(
                    Code::NeedsConsent.says("nothing was removed", "answer y, or add `--yes`")
                );
            }
            carry_out(context, Task::Remove { model })?
        }
        LocalModels::InspectBundle { path } => return inspect_bundle(&path, output),
    };
    report(&outcome, output);
    Ok(Exit::Done)
}

pub(super) fn inspect_bundle(path: &Path, output: Output) -> Result<Exit> {
    let manifest = heartwood_inference::inspect_bundle(path, &meter())?;
    let (card, digest) = (manifest.card(), manifest.digest());
    output.either(&json!({ "valid": true, "model": card, "digest": digest }), || {
        format!(
            "{}  Digest    {digest}\n\nEvery file has the hash that the bundle gives for it.\n",
            render_local::card(&card)
        )
    });
    Ok(Exit::Done)
}

/// For work that is done in this process.
pub(super) fn meter() -> Meter {
    let bar = Arc::new(Mutex::new(ProgressLine::default()));
    Meter::new(move |progress| bar.lock().unwrap_or_else(PoisonError::into_inner).show(progress))
}

pub(super) fn managed(context: &Context) -> Result<Managed> {
    let managed = context.client.call(ListManagedModels {})?;
    managed.warnings.iter().for_each(|warning| terminal::warn(warning));
    Ok(managed)
}

pub(super) fn report(outcome: &TaskOutcome, output: Output) {
    outcome.warnings.iter().for_each(|warning| terminal::warn(warning));
    output.either(outcome, || {
        let digest = outcome.digest.as_ref().map(|digest| format!("Its digest is {digest}\n"));
        format!("{}\n{}", safe::line(&outcome.summary), digest.unwrap_or_default())
    });
}

/// Shows the plan, and asks unless nothing has to be fetched.
pub(super) fn download(
    context: &Context,
    wanted: DownloadRequest,
    consent: Consent,
) -> Result<TaskOutcome> {
    let plan = context.client.call(PlanDownload(wanted))?;
    context.output.text(&format!("\n{}\n", render_local::download(&plan)));
    plan.require_possible()?;
    plan.warnings.iter().for_each(|warning| terminal::warn(warning));
    if plan.download_bytes > 0 && !consent.to("Download it?") {
        return Err(Code::NeedsConsent.says(
            format!(
                "{} was not downloaded, because you have not agreed to that: {}",
                plan.card.id,
                present::local::transfer(&plan)
            ),
            "run `heartwood models download`, which asks; a script adds `--yes-download`",
        ));
    }
    let mut outcome = carry_out(context, Task::Download { wanted: plan.wanted })?;
    outcome.warnings.retain(|warning| context.output.json || !plan.warnings.contains(warning));
    Ok(outcome)
}

pub(super) fn carry_out(context: &Context, task: Task) -> Result<TaskOutcome> {
    context.require_settings()?;
    let (client, mut bar) = (context.client.clone(), ProgressLine::default());
    let cancel = move || drop(client.call(CancelTask {}));
    let status = terminal::interruptible(cancel, || {
        context.client.follow(RunTask(task), |update| {
            if let Update::Local { status } = update {
                status.task.progress.iter().for_each(|progress| bar.show(progress));
            }
        })
    });
    status?.task.outcome.ok_or_else(gone)
}

fn wanted(model: String, Which { revision, file, for_runtime }: Which) -> DownloadRequest {
    DownloadRequest { model, revision, file, for_runtime }
}

impl Context {
    pub(super) fn site(&self) -> Site {
        Site::new(&self.client.handover)
    }
}
