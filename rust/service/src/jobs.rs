//! Requests about jobs and provenance, and the watch that brings a job's end to its session.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use heartwood_agent::waiting::block_on;
use heartwood_agent::{Caller, Listener, Order, provenance};
use heartwood_protocol::jobs::JobOrder;
use heartwood_protocol::wire::Response;
use heartwood_protocol::{Actor, ProjectEvent, Result};
use tokio::sync::mpsc;

use crate::log;
use crate::service::{Service, aside};
use crate::startup::cannot_start;

/// How often the jobs' folders are looked at. Slurm is asked far less often.
const LOOK: Duration = Duration::from_millis(500);

impl Service {
    pub(crate) async fn follow_jobs(self: Rc<Self>) {
        while !self.is_leaving() {
            if self.shared.jobs.needs_survey() && self.shared.lease.check().is_ok() {
                self.report_jobs().await;
                let shared = Arc::clone(&self.shared);
                if let Err(error) = aside(move || shared.jobs.survey()).await {
                    log::note(&format!("cannot settle a job: {}", error.code));
                }
            }
            tokio::time::sleep(LOOK).await;
        }
    }

    /// A session takes up its jobs' results before it obeys any order, and also when it is opened.
    async fn report_jobs(&self) {
        for (job, session) in self.shared.jobs.unreported() {
            let (listener, mut answers) = mpsc::channel(2);
            self.pass(&session, Order::View, listener);
            // One that cannot be opened now will look for itself when it can.
            if answers.recv().await.is_some() {
                self.shared.jobs.reported(&job);
            }
        }
    }

    pub(crate) async fn jobs(&self, order: JobOrder, actor: Actor) -> Result<Response> {
        let shared = Arc::clone(&self.shared);
        let answer = aside(move || {
            let (jobs, redactor) = (&shared.jobs, shared.keys.redactor());
            let (job, from) = match order {
                JobOrder::List => return Ok(Response::Jobs { jobs: jobs.list()? }),
                JobOrder::Log { job, from } => (jobs.find(job.as_deref())?, from),
                JobOrder::Cancel { job } => {
                    let job = jobs.find(Some(&job))?;
                    if !job.state.has_ended() {
                        let cancelled = ProjectEvent::JobCancelled { job: job.name.clone(), actor };
                        shared.chronicle.note(cancelled)?;
                        jobs.cancel(&job.name)?;
                    }
                    (jobs.find(Some(job.name.as_str()))?, None)
                }
            };
            Ok(Response::JobLog { log: Box::new(jobs.log(job, from, &redactor)) })
        });
        let answer = answer.await;
        // Whoever is told that a job has ended finds that in its session too.
        self.report_jobs().await;
        answer
    }

    pub(crate) async fn why(&self, path: String) -> Result<Response> {
        self.report_jobs().await;
        let project = self.shared.project.clone();
        let provenance = aside(move || provenance::why(&project, &path)).await?;
        Ok(Response::Provenance { provenance: Box::new(provenance) })
    }

    /// On a thread of its own, since it can take hours.
    pub(crate) async fn reproduce(&self, path: String, caller: Caller, listener: Listener) {
        self.report_jobs().await;
        let (shared, stopping, client) =
            (Arc::clone(&self.shared), Arc::clone(&self.stop_reproducing), listener.clone());
        let work = move || {
            let _running = shared.begin_turn();
            let stop = async {
                tokio::select! {
                    () = client.closed() => {}
                    () = stopping.notified() => {}
                }
            };
            let answer = match block_on(provenance::reproduce(&shared, &caller, &path, stop))
                .and_then(|done| done)
            {
                Ok(reproduction) => vec![
                    Response::Reproduction { reproduction: Box::new(reproduction) },
                    Response::Done,
                ],
                Err(error) => vec![error.into()],
            };
            answer.into_iter().for_each(|response| drop(client.try_send(response)));
        };
        if let Err(error) = std::thread::Builder::new().name("reproduce".into()).spawn(work) {
            let _ = listener.try_send(cannot_start(error).into());
        }
    }
}
