//! A run on the real data that the researcher starts.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_data::Quarantine;
use heartwood_exec::action::RealCall;
use heartwood_exec::busy;
use heartwood_exec::real::{NotBegun, RealRun, Starter};
use heartwood_exec::waiting::block_on;
use heartwood_protocol::data::Run;
use heartwood_protocol::methods::RunOnData;
use heartwood_protocol::wire::Update;
use heartwood_protocol::{Code, Digest, JobName, ProjectEvent, Result};
use heartwood_sandbox::Stream;
use heartwood_skills::{Library, Reach};
use serde_json::json;
use tokio::sync::Notify;
use tokio::sync::mpsc::error::TrySendError;

use crate::handlers::Work;

impl Work {
    pub(super) fn run(
        &self,
        RunOnData { command, skills, timeout, job, slurm, rehearse }: RunOnData,
        stop: &Notify,
    ) -> Result<Run> {
        let (library, _running) = (Library(&self.shared.project), self.shared.begin_turn());
        let skills = skills
            .iter()
            .map(|name| library.activate(name, Reach::All))
            .collect::<Result<Vec<_>>>()?;
        if command.first().is_none_or(String::is_empty) || command.concat().contains('\0') {
            return Err(Code::BadInput
                .says("there is no command to run", "give one, such as `python analysis.py`"));
        }
        let shown = self.shared.keys.redactor().text(&shown(&command));
        let call = json!({ "command": shown, "timeout": timeout, "job": job, "slurm": slurm, "rehearse": rehearse });
        let call = RealCall::read(&call)
            .map_err(|why| Code::BadInput.says(why, "change that, and run it again"))?;
        let run = RealRun {
            call: &call,
            program: command,
            handover: &self.caller.handover.for_runtimes(),
            environment: self.caller.handover.action_environment(),
            starter: Starter::Researcher(self.caller.actor.clone()),
            job: call.is_job.then(JobName::random),
            stage_skills: &|folder| skills.iter().try_for_each(|skill| skill.stage(folder)),
        };
        let print = |stream, bytes: &[u8]| self.print(stream, bytes);
        match block_on(run.carry_out(&self.shared, print, self.stopped(stop.notified())))? {
            Ok(begun) => begun.after,
            Err(NotBegun::Refused(error)) => Err(error),
            Err(NotBegun::RehearsalFailed(_)) => {
                unreachable!("only the agent's run ends at its rehearsal")
            }
        }
    }

    pub(super) fn discard(&self, run: &str) -> Result<()> {
        let held = Quarantine(&self.shared.project).open(Some(run))?;
        if self.shared.is_under_way(&held.run) {
            return Err(busy());
        }
        let discarded = ProjectEvent::DataRunDiscarded {
            run: Digest::of(run),
            actor: self.caller.actor.clone(),
        };
        self.shared.project_log.record(discarded, |_| held.discard())?;
        self.shared.jobs.forget_run(run)
    }

    /// Waits for a slow client, so that it misses none of a run's output.
    pub(super) fn print(&self, stream: Stream, bytes: &[u8]) {
        let mut update = Update::Printed {
            is_error: stream == Stream::Error,
            base64: BASE64_STANDARD.encode(bytes),
        };
        while let Err(TrySendError::Full(unsent)) = self.updates.try_send(update) {
            update = unsent;
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

/// As it would be typed, and as `reproduce` runs it.
fn shown(command: &[String]) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-./=:,+@%".contains(c);
    let quoted = |word: &String| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.clone(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    match command {
        [shell, flag, script] if shell == "bash" && flag == "-c" => script.clone(),
        words => words.iter().map(quoted).collect::<Vec<_>>().join(" "),
    }
}
