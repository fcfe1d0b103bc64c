//! A run on the real data that the researcher starts.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_data::Quarantine;
use heartwood_exec::busy;
use heartwood_exec::run::{RealRun, Unfinished};
use heartwood_exec::waiting::block_on;
use heartwood_protocol::data::Run;
use heartwood_protocol::methods::RunOnData;
use heartwood_protocol::wire::Update;
use heartwood_protocol::{Code, Digest, ProjectEvent, Result};
use heartwood_sandbox::Stream;
use heartwood_skills::{Library, Reach};
use tokio::sync::Notify;
use tokio::sync::mpsc::error::TrySendError;

use crate::handlers::Work;

impl Work {
    pub(super) fn run(
        &self,
        RunOnData { command, skills, timeout }: RunOnData,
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
        let run = RealRun {
            shown: self.shared.keys.redactor().text(&shown(&command)),
            program: command,
            timeout: timeout.map(|seconds| Duration::from_secs(seconds.into())),
            environment: self.caller.handover.action_environment(),
            actor: Some(self.caller.actor.clone()),
            action: None,
            declared: Vec::new(),
            scripts: None,
            stage_skills: &|folder| skills.iter().try_for_each(|skill| skill.stage(folder)),
        };
        let print = |stream, bytes: &[u8]| self.print(stream, bytes);
        let ran = block_on(run.carry_out(&self.shared, print, self.stopped(stop.notified())))?;
        ran.map_err(|(Unfinished::Before(error) | Unfinished::After(error))| error)
    }

    pub(super) fn discard(&self, run: &str) -> Result<()> {
        let project = &self.shared.project;
        let (held, _no_run) =
            (Quarantine(project).open(Some(run))?, project.enter_with_others().ok_or_else(busy)?);
        let discarded = ProjectEvent::DataRunDiscarded {
            run: Digest::of(run),
            actor: self.caller.actor.clone(),
        };
        self.shared.project_log.record(discarded, |_| held.discard())
    }

    /// Waits for a slow client, so that it misses none of a run's output.
    fn print(&self, stream: Stream, bytes: &[u8]) {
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

/// As it would be typed.
fn shown(command: &[String]) -> String {
    let quoted =
        |word: &String| match word.contains(|c: char| c.is_whitespace() || "'\"$;".contains(c)) {
            true => format!("'{}'", word.replace('\'', r"'\''")),
            false => word.clone(),
        };
    match command {
        [shell, flag, script] if shell == "bash" && flag == "-c" => script.clone(),
        words => words.iter().map(quoted).collect::<Vec<_>>().join(" "),
    }
}
