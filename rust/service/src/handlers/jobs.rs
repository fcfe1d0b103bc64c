//! Long jobs. Whoever is told that one has ended finds that in its session too.

use std::rc::Rc;

use heartwood_protocol::jobs::{Job, JobLog};
use heartwood_protocol::methods::{CancelJob, Handle, Jobs, ListJobs, ReadJobLog};
use heartwood_protocol::{ProjectEvent, Result};

use super::{Call, Work};

impl Handle<ListJobs> for Call {
    async fn handle(self, _: ListJobs) -> Result<Jobs> {
        self.about_jobs(|work| Ok(Jobs { jobs: work.shared.jobs.list()? })).await
    }
}

impl Handle<ReadJobLog> for Call {
    async fn handle(self, ReadJobLog { job, from }: ReadJobLog) -> Result<JobLog> {
        self.about_jobs(move |Work { shared, .. }| {
            let job = shared.jobs.find(job.as_deref())?;
            Ok(shared.jobs.log(job, from, &shared.keys.redactor()))
        })
        .await
    }
}

impl Handle<CancelJob> for Call {
    async fn handle(self, CancelJob { job }: CancelJob) -> Result<Job> {
        self.about_jobs(move |Work { shared, caller, .. }| {
            let job = shared.jobs.find(Some(&job))?;
            if !job.state.has_ended() {
                shared.project_log.note(ProjectEvent::JobCancelled {
                    job: job.name.clone(),
                    actor: caller.actor,
                })?;
                shared.jobs.cancel(&job.name)?;
            }
            shared.jobs.find(Some(job.name.as_str()))
        })
        .await
    }
}

impl Call {
    async fn about_jobs<T: Send + 'static>(
        self,
        work: impl FnOnce(Work) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let service = Rc::clone(&self.service);
        let reply = self.blocking(work).await;
        service.report_jobs().await;
        reply
    }
}
