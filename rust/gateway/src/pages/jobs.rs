//! The Jobs panel.

use askama::Template;
use heartwood_present as present;
use heartwood_present::Label;
use heartwood_protocol::jobs::{Job, JobLog};
use heartwood_protocol::methods::{ListJobs, ReadJobLog};
use serde::Deserialize;

use super::{Page, render};
use crate::content::Visible;
use crate::extract::Params;
use crate::project::Project;

const LISTED: usize = 100;

#[derive(Deserialize)]
pub(super) struct JobsQuery {
    job: Option<String>,
}

#[derive(Template)]
#[template(path = "jobs.html")]
struct Panel {
    jobs: Vec<Job>,
    /// Of the one that is open.
    log: Option<JobLog>,
}

impl Panel {
    fn is_live(&self) -> bool {
        self.jobs.iter().any(|job| !job.state.has_ended())
    }

    fn log_of(&self, job: &Job) -> Option<&JobLog> {
        self.log.as_ref().filter(|log| log.job.name == job.name)
    }
}

pub(super) async fn panel(project: Project, Params(JobsQuery { job }): Params<JobsQuery>) -> Page {
    let work = |project: Project| {
        let mut jobs = project.client.call(ListJobs {})?.jobs;
        jobs.sort_by_key(|job| job.state.has_ended());
        jobs.truncate(LISTED);
        let job = job.or_else(|| Some(jobs.first()?.name.to_string()));
        let log = job.map(|job| project.client.call(ReadJobLog { job: Some(job), from: None }));
        Ok(render(&Panel { jobs, log: log.transpose()? }))
    };
    project.work(work).await
}
