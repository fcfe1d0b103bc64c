//! A query that the researcher writes.

use std::time::Duration;

use heartwood_exec::query::{self, Asker, Query, Running};
use heartwood_exec::waiting::{block_on, stopped};
use heartwood_protocol::data::Run;
use heartwood_protocol::database::QueryPlan;
use heartwood_protocol::methods::{CheckQuery, Handle, RunQuery};
use heartwood_protocol::{JobName, ProjectEvent, Result};
use heartwood_sandbox::Stream;
use tokio::sync::Notify;

use crate::handlers::{Call, Work};

const LOOK: Duration = Duration::from_secs(1);

impl Handle<CheckQuery> for Call {
    async fn handle(self, call: CheckQuery) -> Result<QueryPlan> {
        self.detached(move |work| {
            Ok(block_on(query::check(&work.shared, &work.caller.handover, &call))??)
        })
        .await
    }
}

impl Handle<RunQuery> for Call {
    async fn handle(self, request: RunQuery) -> Result<Run> {
        let (service, stop) = (self.service.clone(), self.service.stop_runs.clone());
        let run = self.detached(move |work| block_on(work.query(request, &stop))?).await;
        service.report_jobs().await;
        run
    }
}

impl Work {
    /// Passes its log on. Unless it was asked for as a job, it is cancelled when the client goes.
    async fn query(
        &self,
        RunQuery { source, sql, name, job: is_job, most_bytes }: RunQuery,
        stop: &Notify,
    ) -> Result<Run> {
        let (shared, job, actor) = (&self.shared, JobName::random(), self.caller.actor.clone());
        let stop = self.stopped(stop.notified());
        tokio::pin!(stop);
        let (call, handover) = (CheckQuery { source, sql, name }, self.caller.handover.clone());
        let query = Query {
            call,
            handover,
            asker: Asker::Researcher(actor.clone()),
            job: job.clone(),
            most_bytes,
        };
        let Running { before, mut end, .. } = tokio::select! {
            begun = query.start(shared) => begun?,
            () = &mut stop => return Err(stopped()),
        };
        if is_job {
            return Ok(before);
        }
        let mut from = 0;
        loop {
            tokio::select! {
                biased;
                run = &mut end => return run.map_err(|_| stopped())?,
                () = &mut stop => {
                    shared.project_log.note(ProjectEvent::JobCancelled { job: job.clone(), actor })?;
                    shared.jobs.cancel(&job)?;
                    return end.await.map_err(|_| stopped())?;
                }
                () = tokio::time::sleep(LOOK) => {
                    let log = shared.jobs.log(shared.jobs.find(Some(job.as_str()))?, Some(from), &shared.keys.redactor());
                    self.print(Stream::Error, log.text.as_bytes());
                    from = log.next;
                }
            }
        }
    }
}
