//! Long jobs.

use heartwood_protocol::jobs::{Job, JobPlace};

pub const NONE: &str = "There are no jobs. The agent can propose one for work that takes hours.";

pub const COMMANDS_WAIT: &str =
    "Commands may have to wait for the work on the real data that is under way.";

pub fn place(job: &Job) -> String {
    let place = match (&job.slurm_id, job.place) {
        (Some(id), _) => format!("Slurm job {id}"),
        (_, JobPlace::Database) => return "query".to_owned(),
        (None, JobPlace::Slurm) => "Slurm".to_owned(),
        (None, JobPlace::Local) => "local".to_owned(),
    };
    if job.run.is_some() { place + " on the real data" } else { place }
}
