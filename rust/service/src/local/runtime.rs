//! Starting the project's model when it is needed, and saying how that goes.

use std::path::PathBuf;
use std::pin::Pin;

use heartwood_exec::{LocalModel, Served};
use heartwood_inference::{Launch, Meter, RuntimeUpdate, Site, Store};
use heartwood_project::ModelSettings;
use heartwood_protocol::local::{Placement, Progress, RuntimeStatus, Stage};
use heartwood_protocol::{Actor, Code, Diagnostic, Handover, ProjectEvent, Result, ToolCallMode};
use tokio::sync::watch;

use super::{Local, Worker, locked};

pub(super) struct Run {
    /// The id and the window that the settings asked for. A change to either takes another run.
    wish: (String, Option<u32>),
    worker: Worker,
    phase: watch::Receiver<Phase>,
}

#[derive(Clone)]
enum Phase {
    Starting,
    Ready { socket: PathBuf, context_tokens: u32, has_tools: bool },
    Ended(Diagnostic),
}

/// A request to Slurm, and who agreed to it.
type Consent = (Vec<String>, Actor);

fn wish(model: &ModelSettings) -> (String, Option<u32>) {
    (model.id.clone(), model.context_tokens)
}

impl Run {
    fn is_alive(&self) -> bool {
        !self.worker.meter.is_cancelled() && !matches!(*self.phase.borrow(), Phase::Ended(_))
    }
}

impl LocalModel for Local {
    /// A turn never asks Slurm for anything: only [`Local::start`] carries the researcher's consent.
    fn serve(&self, handover: &Handover) -> Pin<Box<dyn Future<Output = Result<Served>>>> {
        let ready = self.start(handover, Placement::default(), None);
        Box::pin(async { ready?.await })
    }
}

impl Local {
    /// The future ends when the model answers. One that is running already is left where it is.
    pub(crate) fn start(
        &self,
        handover: &Handover,
        placement: Placement,
        consent: Option<Consent>,
    ) -> Result<impl Future<Output = Result<Served>> + use<>> {
        let model = self.project_log.project.settings()?.require_local_model()?.clone();
        let mut current = locked(&self.run);
        let mut phase = match current
            .as_ref()
            .filter(|run| run.is_alive() && run.wish == wish(&model))
        {
            Some(run) => run.phase.clone(),
            None => {
                let former =
                    current.take().map(|run| run.worker).inspect(|former| former.meter.cancel());
                let (this, shower, handover) =
                    (self.clone(), self.clone(), handover.for_runtimes());
                let report = move |Progress { step, done_bytes, total_bytes }: &Progress| {
                    let tenths = done_bytes.saturating_mul(10) / total_bytes.max(&1);
                    shower.show(Stage::Checking, format!("{step} ({}%).", tenths * 10));
                };
                let (phases, phase) = watch::channel(Phase::Starting);
                let id = model.id.clone();
                let begin = move |this: &Self| {
                    let (stage, detail) = (Stage::Checking, "Planning how to run it.".to_owned());
                    let fresh = RuntimeStatus {
                        stage,
                        detail,
                        model: Some(id.clone()),
                        ..RuntimeStatus::default()
                    };
                    this.status.send_modify(|status| status.runtime = fresh);
                };
                // Whoever does not wait must not be told how the last run ended.
                begin(self);
                let work = move |meter: &Meter| {
                    let _ = former.map(|former| former.thread.join());
                    begin(&this);
                    let ended = this.run(&handover, &placement, consent, meter, &phases);
                    this.show_end(ended.clone().err());
                    phases.send_replace(Phase::Ended(ended.err().unwrap_or_else(stopped)));
                };
                let worker = Worker::spawn(Meter::new(report), work)
                    .inspect_err(|error| self.show_end(Some(error.clone())))?;
                current.insert(Run { wish: wish(&model), worker, phase }).phase.clone()
            }
        };
        Ok(async move {
            let settled = phase.wait_for(|phase| !matches!(phase, Phase::Starting)).await;
            match settled.map_or(Phase::Starting, |phase| phase.clone()) {
                Phase::Ready { socket, context_tokens, has_tools } => {
                    as_served(model, context_tokens, has_tools)
                        .map(|model| Served { model, socket })
                }
                Phase::Ended(error) => Err(error),
                Phase::Starting => Err(stopped()),
            }
        })
    }

    fn run(
        &self,
        handover: &Handover,
        placement: &Placement,
        consent: Option<Consent>,
        meter: &Meter,
        phases: &watch::Sender<Phase>,
    ) -> Result<()> {
        let (project_log, (agreed, actor)) = (&self.project_log, consent.unzip());
        let store = Store::new(&project_log.project);
        let cleared = match Launch::plan(&Site::new(handover), &store, placement)?.clear(
            &store,
            agreed.as_deref(),
            meter,
        ) {
            _ if meter.is_cancelled() => return Ok(()),
            cleared => cleared?,
        };
        let (plan, context_tokens) = (&cleared.launch.shown, cleared.launch.shown.context_tokens);
        if let Some((allocation, actor)) = plan.allocation.clone().zip(actor) {
            project_log.note(ProjectEvent::AllocationRequested { allocation, actor })?;
            self.show(Stage::Queued, "Asking Slurm for the allocation.".to_owned());
        }
        let (model, digest) = (plan.model.clone(), cleared.manifest().digest());
        project_log.note(ProjectEvent::RuntimeStarted {
            runtime: plan.runtime,
            model,
            digest,
            context_tokens,
        })?;
        let served = cleared.serve(meter, |news| match news {
            RuntimeUpdate::Queued { job, reason } => {
                self.status.send_modify(|status| status.runtime.job = Some(job.clone()));
                self.show(Stage::Queued, format!("Waiting for Slurm job {job}: {reason}."));
            }
            RuntimeUpdate::Loading(step) => {
                let is_again = matches!(phases.send_replace(Phase::Starting), Phase::Ready { .. });
                let start = if is_again {
                    "It ended unexpectedly, and is loading again"
                } else {
                    "Loading"
                };
                self.show(Stage::Loading, format!("{start}: {step}."));
            }
            RuntimeUpdate::Ready { socket, has_tools } => {
                let has_tools = has_tools && cleared.launch.has_tool_parser;
                let caveat = if has_tools {
                    ""
                } else {
                    " It has no tool support, so tools are described in its prompt."
                };
                self.status
                    .send_modify(|status| status.runtime.context_tokens = Some(context_tokens));
                self.show(Stage::Ready, format!("Ready: {}.{caveat}", plan.fit));
                phases.send_replace(Phase::Ready { socket, context_tokens, has_tools });
            }
        });
        let recorded = project_log.note(ProjectEvent::RuntimeEnded {
            code: served.as_ref().err().map(|error| error.code),
        });
        served.and(recorded)
    }

    fn show(&self, stage: Stage, detail: String) {
        self.status
            .send_modify(|status| (status.runtime.stage, status.runtime.detail) = (stage, detail));
    }

    fn show_end(&self, error: Option<Diagnostic>) {
        let (stage, detail) = match &error {
            Some(error) => (Stage::Failed, format!("Not running: {}.", error.message)),
            None => (Stage::Stopped, String::new()),
        };
        self.status.send_modify(|status| {
            status.runtime = RuntimeStatus {
                stage,
                detail,
                error,
                model: status.runtime.model.take(),
                ..RuntimeStatus::default()
            }
        });
    }

    pub(super) fn is_running(&self, id: &str) -> bool {
        locked(&self.run).as_ref().is_some_and(|run| run.is_alive() && run.wish.0 == id)
    }

    /// Gives back the memory or the allocation of a model that the project no longer uses.
    pub(crate) fn stop_unless_chosen(&self) {
        let chosen = self
            .project_log
            .project
            .settings()
            .ok()
            .and_then(|settings| settings.require_local_model().ok().map(wish));
        let run = locked(&self.run);
        run.iter()
            .filter(|run| Some(&run.wish) != chosen.as_ref())
            .for_each(|run| run.worker.meter.cancel());
    }

    /// Returns once nothing of it is left.
    pub(crate) async fn stop(&self) {
        let phase = locked(&self.run).as_ref().map(|run| {
            run.worker.meter.cancel();
            run.phase.clone()
        });
        if let Some(mut phase) = phase {
            let _ = phase.wait_for(|phase| matches!(phase, Phase::Ended(_))).await;
        }
    }
}

fn as_served(
    mut model: ModelSettings,
    context_tokens: u32,
    has_tools: bool,
) -> Result<ModelSettings> {
    model.context_tokens = Some(context_tokens);
    match model.tool_calls {
        ToolCallMode::Native if !has_tools => {
            return Err(Code::NoToolSupport.says(
                "the model's chat template has no tools, and the settings ask for native tool calls",
                "run `heartwood setup --yes --tool-calls auto`, or choose another model",
            ));
        }
        // The runtime would drop them without a word.
        _ if !has_tools => model.tool_calls = ToolCallMode::Text,
        _ => {}
    }
    Ok(model)
}

fn stopped() -> Diagnostic {
    Code::RuntimeEnded
        .says("the model was stopped before it was ready", "run `heartwood runtime start`")
}
