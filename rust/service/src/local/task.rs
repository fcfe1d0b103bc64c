//! Downloading, importing, exporting and removing a model, and installing a runtime.

use heartwood_exec::Caller;
use heartwood_inference::{Download, Manifest, Meter, Site, Store};
use heartwood_project::ModelSettings;
use heartwood_protocol::local::{Progress, Task, TaskOutcome, TaskStatus};
use heartwood_protocol::{Actor, Code, ModelChoice, ModelSource, ProjectEvent, Result};
use tokio::sync::watch;

use super::{Local, Worker, locked};

pub(super) struct ActiveTask {
    task: Task,
    worker: Worker,
    ending: watch::Receiver<Option<Result<()>>>,
}

impl Local {
    /// Asking for the task that is under way joins it. The future is its end.
    pub(crate) fn begin(
        &self,
        task: Task,
        caller: Caller,
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        let mut current = locked(&self.task);
        let mut ending = match current.as_ref().filter(|other| other.ending.borrow().is_none()) {
            Some(same) if same.task == task => same.ending.clone(),
            Some(_) => {
                let step = self.status.borrow().task.progress.clone().unwrap_or_default().step;
                return Err(Code::ModelsBusy.says(
                    format!("other work on this project's models is under way ({step})"),
                    "wait for it; `heartwood runtime status` shows how far it is, and `heartwood stop` ends it",
                ));
            }
            None => {
                let (this, status, own) = (self.clone(), self.status.clone(), task.clone());
                let report = move |progress: &Progress| {
                    status.send_modify(|status| {
                        status.task =
                            TaskStatus { progress: Some(progress.clone()), ..TaskStatus::default() }
                    });
                };
                report(&Progress { step: "Preparing".to_owned(), ..Progress::default() });
                let (ended, ending) = watch::channel(None);
                let work = move |meter: &Meter| {
                    let done = this.work(own, &caller, meter);
                    let (outcome, error) = (done.clone().ok(), done.clone().err());
                    this.status.send_modify(|status| {
                        status.task = TaskStatus { progress: None, outcome, error }
                    });
                    this.project_log.announce();
                    ended.send_replace(Some(done.map(drop)));
                };
                let worker = Worker::spawn(Meter::new(report), work);
                let worker = worker.inspect_err(|_| {
                    self.status.send_modify(|status| status.task = TaskStatus::default())
                })?;
                current.insert(ActiveTask { task, worker, ending }).ending.clone()
            }
        };
        Ok(async move {
            ending
                .wait_for(Option::is_some)
                .await
                .ok()
                .and_then(|ending| ending.clone())
                .unwrap_or(Ok(()))
        })
    }

    pub(crate) async fn cancel(&self) {
        let underway = locked(&self.task).as_ref().map(|underway| {
            underway.worker.meter.cancel();
            // A read from a slow hub can take a while to notice.
            self.status.send_modify(|status| {
                status.task.progress.iter_mut().for_each(|now| now.step = "Stopping".to_owned());
            });
            underway.ending.clone()
        });
        if let Some(mut ending) = underway {
            let _ = ending.wait_for(Option::is_some).await;
        }
    }

    fn work(
        &self,
        task: Task,
        Caller { actor, handover }: &Caller,
        meter: &Meter,
    ) -> Result<TaskOutcome> {
        let project = &self.project_log.project;
        let (site, store) = (Site::new(handover), Store::new(project));
        let outcome = |summary, manifest: Option<&Manifest>, warnings| TaskOutcome {
            summary,
            model: manifest.map(Manifest::card),
            digest: manifest.map(Manifest::digest),
            warnings,
        };
        match task {
            Task::Download { wanted } => {
                self.settings_for("any")?;
                // One that is fetched for another host displaces no model here.
                let is_for_here = wanted.for_runtime.is_none();
                let has_none = project.settings()?.model.is_none();
                let (manifest, plan) = Download::run(&site, &store, wanted, meter)?;
                let is_chosen = is_for_here || has_none && plan.prospect.obstacle.is_none();
                let summary = self.add(&manifest, is_chosen, actor)?;
                Ok(outcome(summary, Some(&manifest), plan.warnings))
            }
            Task::Import { import } => {
                self.settings_for("any")?;
                let manifest = store.import(&site, &import, meter)?;
                let summary = self.add(&manifest, true, actor)?;
                Ok(outcome(summary, Some(&manifest), site.cautions(&store, &manifest)?))
            }
            Task::Export { model, path } => {
                let manifest = store.export(&model, &path, meter)?;
                Ok(outcome(
                    format!("{} is written to {path}.", manifest.id),
                    Some(&manifest),
                    Vec::new(),
                ))
            }
            Task::Remove { model } => {
                let in_use = store.find(&model)?.filter(|own| self.is_running(&own.id));
                if let Some(own) = in_use {
                    return Err(Code::ModelsBusy.says(
                        format!("{} is running", own.id),
                        "run `heartwood runtime stop` first",
                    ));
                }
                // Recorded afterwards, since this may be what makes room for the record.
                let Some(manifest) = store.remove(&site, &model)? else {
                    return Ok(outcome(
                        "Its unfinished download is removed.".to_owned(),
                        None,
                        Vec::new(),
                    ));
                };
                self.project_log.note(ProjectEvent::ModelRemoved {
                    model: manifest.id.clone(),
                    actor: actor.clone(),
                })?;
                Ok(outcome(
                    format!("{} is removed from this project.", manifest.id),
                    Some(&manifest),
                    Vec::new(),
                ))
            }
            Task::Install { runtime } => {
                project.deployment()?.allow_downloads()?;
                heartwood_inference::install(&site, runtime, meter)
            }
        }
    }

    fn add(&self, manifest: &Manifest, is_chosen: bool, actor: &Actor) -> Result<String> {
        let (model, digest) = (manifest.id.clone(), manifest.digest());
        let downloaded = manifest
            .source
            .clone()
            .zip(manifest.revision.clone())
            .filter(|_| manifest.is_downloaded);
        self.project_log.note(ProjectEvent::ModelAdded {
            model,
            digest,
            downloaded,
            actor: actor.clone(),
        })?;
        if !is_chosen {
            return Ok(format!("{} is verified, and can be exported.", manifest.id));
        }
        let settings = self.settings_for(&manifest.id)?;
        if self
            .project_log
            .project
            .settings()?
            .model
            .is_none_or(|now| now.choice() != settings.choice())
        {
            self.project_log.choose_model(&settings, actor)?;
            self.stop_unless_chosen();
        }
        Ok(format!("{} is verified, and is this project's model.", manifest.id))
    }

    /// Fails where the policy allows no local model. What was set for this one before it was
    /// downloaded, perhaps under its repository's name, is kept.
    fn settings_for(&self, id: &str) -> Result<ModelSettings> {
        let project = &self.project_log.project;
        let is_it = |now: &ModelSettings| {
            now.is_local() && Store::new(project).id_for(&now.id).is_ok_and(|own| own == id)
        };
        let (context_tokens, tool_calls) = project
            .settings()?
            .model
            .filter(is_it)
            .map(|now| (now.context_tokens, now.tool_calls))
            .unwrap_or_default();
        let choice = ModelChoice {
            source: ModelSource::Heartwood,
            id: id.to_owned(),
            base_url: None,
            api: None,
            tool_calls,
            context_tokens,
        };
        project.check_model(&choice, false).map(|(settings, _)| settings)
    }
}
