//! Jobs, as lines.

use anstyle::Style;
use heartwood_present as present;
use heartwood_present::Label;
use heartwood_protocol::jobs::{Job, JobLog};

use super::render::{self, BOLD, DIM};
use super::safe;

const LATEST_LINES: usize = 20;

pub(crate) fn list(jobs: &[Job]) -> String {
    let entry = |job: &Job| {
        let place = safe::line(&present::jobs::place(job));
        let (at, gist) = (render::time(&job.submitted_at), render::gist(&job.command));
        let session = String::from_iter(job.session_id.iter().map(|id| format!(" in {id}")));
        format!("{}   {gist}\n   {DIM}{place}, submitted {at}{session}{DIM:#}\n", standing(job))
    };
    match jobs {
        [] => {
            format!("{}\n", present::jobs::NONE)
        }
        jobs => jobs.iter().map(entry).collect::<Vec<_>>().join("\n"),
    }
}

pub(crate) fn standing(job: &Job) -> String {
    let colour = render::colour(job.state.tone());
    format!("{BOLD}{}{BOLD:#} {colour}{}{colour:#}.\n", job.name, safe::line(&job.detail))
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
