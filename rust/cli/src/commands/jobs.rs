//! `jobs`: list them, read or follow one's log, and cancel one.

use std::time::Duration;

use heartwood_protocol::Screen;
use heartwood_protocol::methods::{CancelJob, ListJobs, ReadJobLog};
use heartwood_protocol::{Exit, Result};
use serde_json::json;

use super::Context;
use super::confined::pass_on;
use crate::args::Jobs;
use crate::terminal::render_jobs;

const LOOK: Duration = Duration::from_millis(500);

pub(super) fn run(context: &Context, command: Option<Jobs>) -> Result<Exit> {
    context.require_settings()?;
    match command.unwrap_or(Jobs::List) {
        Jobs::List => {
            let list = context.client.call(ListJobs {})?;
            context.output.either(&list, || render_jobs::list(&list.jobs));
        }
        Jobs::Log { job, follow } => log(context, job, follow)?,
        Jobs::Cancel { job } => {
            let job = context.client.call(CancelJob { job })?;
            context.output.either(&json!({ "job": job }), || render_jobs::standing(&job));
        }
    }
    Ok(Exit::Done)
}

/// The log goes to standard output and nothing else does, so that it can be saved.
fn log(context: &Context, mut job: Option<String>, follow: bool) -> Result<()> {
    let (mut whole, mut from, mut shown) = (String::new(), 0, None);
    let (mut screen, mut settled) = (Screen::default(), Vec::new());
    let job = loop {
        let part = context.client.call(ReadJobLog { job, from: Some(from) })?;
        match context.output.json {
            true => whole += &part.text,
            false if follow => pass_on(std::io::stdout(), part.text.as_bytes()),
            false => screen.push(part.text.as_bytes(), |it| settled.extend_from_slice(it)),
        }
        let is_at_end = part.next == from;
        if is_at_end {
            std::mem::take(&mut screen).finish(|it| settled.extend_from_slice(it));
        }
        pass_on(std::io::stdout(), &std::mem::take(&mut settled));
        (job, from) = (Some(part.job.name.to_string()), part.next);
        if is_at_end {
            if !context.output.json
                && shown.replace(part.job.detail.clone()).as_ref() != Some(&part.job.detail)
            {
                anstream::eprint!("{}", render_jobs::standing(&part.job));
            }
            if part.job.state.has_ended() || !follow {
                break part.job;
            }
            std::thread::sleep(LOOK);
        }
    };
    context.output.either(&json!({ "job": job, "text": Screen::whole(&whole) }), String::new);
    Ok(())
}

/// What follows `/jobs` in a conversation.
pub(super) fn typed(context: &Context, words: &str) -> Result<String> {
    let job = match words.split_whitespace().collect::<Vec<_>>()[..] {
        [] | ["list"] => return Ok(render_jobs::list(&context.client.call(ListJobs {})?.jobs)),
        ["log"] => None,
        ["log", job] => Some(job.to_owned()),
        ["cancel", job] => {
            Some(context.client.call(CancelJob { job: job.to_owned() })?.name.to_string())
        }
        _ => return Ok("Type /jobs, /jobs log JOB or /jobs cancel JOB.\n".to_owned()),
    };
    context.client.call(ReadJobLog { job, from: None }).map(|log| render_jobs::latest_lines(&log))
}
