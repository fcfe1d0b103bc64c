//! A run on the real data as an action. Its result is the same however the real work goes.

use heartwood_exec::action::{RealCall, bash};
use heartwood_exec::launch::skills;
use heartwood_exec::real::{NotBegun, RealRun, Starter};
use heartwood_exec::run::{Finished, Runner};
use heartwood_protocol::data::{DATA_VARIABLE, Proposer, Run};
use heartwood_protocol::{Outcome, Result};

use crate::ledger::Started;

const QUARANTINED: &str = "What it prints and writes there, and whether it works, is in quarantine, which \
    only the researcher sees. You will be told what they release, so do not run it again.";
const SKIPPED: &str =
    "[This was the rehearsal on the stand-in. It failed, so nothing ran on the real data.]";

pub(super) async fn run(
    runner: &Runner,
    started: &Started,
    call: &RealCall,
    stop: impl Future<Output = ()>,
) -> Result<Finished> {
    let action = started.action();
    let by = Proposer { session_id: action.work().session.clone(), action: action.id() };
    let run = RealRun {
        call,
        program: bash(&call.work.command),
        handover: &runner.handover,
        environment: runner.environment.clone(),
        starter: Starter::Agent(by, action.preview()),
        job: started.job().cloned(),
        stage_skills: &|folder| skills::copy(&runner.scratch.skills(), folder),
    };
    match run.carry_out(&runner.shared, |_, _| {}, stop).await {
        Ok(begun) => Ok(Finished::without_effect(
            Outcome::Succeeded,
            runner.redactor().text(&told(&begun.before)),
        )),
        Err(NotBegun::Refused(error)) => Err(error),
        Err(NotBegun::RehearsalFailed(output)) => Ok(Finished {
            is_invented: true,
            ..Finished::without_effect(Outcome::Failed, format!("{output}\n{SKIPPED}"))
        }),
    }
}

fn told(run: &Run) -> String {
    let rehearsal = if run.rehearsal.is_some() { "Its rehearsal passed. " } else { "" };
    let real = match run.job {
        Some(_) => {
            "It has been started as a job on the real data. Commands may have to wait for it."
        }
        None => "It has run on the real data.",
    };
    let keeps =
        run.keeps.iter().map(|name| format!(" Later commands find ${DATA_VARIABLE}/{name}/."));
    let cautions = run.cautions.iter().map(|caution| format!(" {caution}"));
    format!("{rehearsal}{real} {QUARANTINED}{}", String::from_iter(keeps.chain(cautions)))
}
