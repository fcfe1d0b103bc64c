//! Jobs, as lines.

use anstyle::Style;
use heartwood_protocol::JobName;
use heartwood_protocol::jobs::{Job, JobLog, JobPlace, JobState};

use super::render::{self, BOLD, DIM, GREEN, RED, YELLOW};
use super::safe;

const LATEST_LINES: usize = 20;

pub(crate) fn list(jobs: &[Job]) -> String {
    let entry = |job: &Job| {
        let place = match (&job.slurm_id, job.place) {
            (Some(id), _) => format!("Slurm job {}", safe::line(id)),
            (None, JobPlace::Slurm) => "Slurm".to_owned(),
            (None, JobPlace::Local) => "local".to_owned(),
        };
        let (at, gist) = (render::time(&job.submitted_at), render::gist(&job.command));
        format!(
            "{}   {gist}\n   {DIM}{place}, submitted {at} in {}{DIM:#}\n",
            standing(job),
            job.session_id
        )
    };
    match jobs {
        [] => {
            "There are no jobs. The agent can propose one for work that takes hours.\n".to_owned()
        }
        jobs => jobs.iter().map(entry).collect::<Vec<_>>().join("\n"),
    }
}

pub(crate) fn standing(job: &Job) -> String {
    sentence(&job.name, job.state, &job.detail) + "\n"
}

pub(super) fn sentence(name: &JobName, state: JobState, detail: &str) -> String {
    let colour = match state {
        JobState::Succeeded => GREEN,
        JobState::Failed => RED,
        JobState::Cancelled | JobState::OutcomeUnknown => YELLOW,
        JobState::Queued | JobState::Running => Style::new(),
    };
    format!("{BOLD}{name}{BOLD:#} {colour}{}{colour:#}.", safe::line(detail))
}

pub(crate) fn latest_lines(log: &JobLog) -> String {
    let lines: Vec<_> = log.text.lines().collect();
    let latest = &lines[lines.len().saturating_sub(LATEST_LINES)..];
    let more = match latest.len() < lines.len() || log.from > 0 {
        true => {
            format!("   {DIM}`heartwood jobs log {}` shows what came before{DIM:#}\n", log.job.name)
        }
        false => String::new(),
    };
    standing(&log.job)
        + &more
        + &latest.iter().map(|line| render::barred(line, Style::new())).collect::<String>()
}
