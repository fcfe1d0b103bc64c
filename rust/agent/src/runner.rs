//! Runs one started action through the launcher, and words its result for the model.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use heartwood_models::Redactor;
use heartwood_project::files::ProjectPath;
use heartwood_protocol::{Basis, Code, Diagnostic, Digest, Outcome};
use heartwood_sandbox::process::THIS_EXECUTABLE;
use heartwood_sandbox::{Ending, Job, Launcher};

use crate::ledger::Started;
use crate::tools::{BoundedOutput, Call, FILE_TOOL_ARGUMENT, FileOrder};

/// Nobody is at a keyboard or a screen, and output that is held back is lost at a timeout.
const UNATTENDED: [(&str, &str); 6] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("MPLBACKEND", "Agg"),
    ("PYTHONUNBUFFERED", "1"),
];

#[derive(Clone)]
pub(crate) struct Runner {
    pub root: PathBuf,
    pub environment: BTreeMap<String, String>,
    pub default_timeout: Duration,
    pub redactor: Redactor,
}

impl Runner {
    /// `expected` is what the file must hold, if the action is an edit.
    pub(crate) async fn run(
        self,
        started: Started,
        expected: Option<Digest>,
        stop: impl Future<Output = ()>,
    ) -> (Outcome, String) {
        let job = match self.job(&started, expected) {
            Ok(job) => job,
            Err(error) => return (Outcome::Failed, refusal(&error)),
        };
        let (mut output, mut redacting) = (BoundedOutput::default(), self.redactor.stream());
        let ending = Launcher::new(&self.root)
            .run(&job, stop, |bytes| output.push(&redacting.push(bytes)))
            .await;
        output.push(&redacting.finish());
        let output = output.finish();
        match (started.action().call(), ending) {
            (Call::File(_), Ending::Exited { status: 0, .. }) => (Outcome::Succeeded, output),
            (Call::File(_), Ending::Exited { .. }) => (Outcome::Failed, output),
            (_, ending) => {
                let (outcome, note) = describe(&ending, job.timeout);
                let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
                (outcome, format!("{output}{gap}[{note}]"))
            }
        }
    }

    fn job(&self, started: &Started, expected: Option<Digest>) -> Result<Job, Diagnostic> {
        let action = started.action();
        match action.call() {
            Call::Terminal { command, timeout } => {
                let mut environment = self.environment.clone();
                environment
                    .extend(UNATTENDED.map(|(name, value)| (name.to_owned(), value.to_owned())));
                Ok(Job {
                    program: if Path::new("/bin/bash").exists() { "/bin/bash" } else { "bash" }
                        .to_owned(),
                    arguments: ["--norc", "-c", "--", command].map(str::to_owned).into(),
                    environment,
                    input: None,
                    timeout: timeout.map_or(self.default_timeout, Duration::from_secs),
                })
            }
            Call::File(call) => {
                let Some(Basis { path, .. }) = action.basis() else {
                    // The review said that this would be refused, so it is, whatever has changed.
                    let file = ProjectPath::resolve(&self.root, &call.path)?;
                    return Err(file
                        .read()
                        .and_then(|_| file.refuse_read_only())
                        .err()
                        .unwrap_or_else(|| file.conflict()));
                };
                let order = FileOrder {
                    call: call.clone(),
                    basis: Basis { path: path.clone(), digest: expected },
                };
                Ok(Job {
                    program: THIS_EXECUTABLE.to_owned(),
                    arguments: vec![FILE_TOOL_ARGUMENT.to_owned()],
                    environment: BTreeMap::new(),
                    input: Some(serde_json::json!(order).to_string()),
                    timeout: self.default_timeout,
                })
            }
        }
    }
}

fn describe(ending: &Ending, timeout: Duration) -> (Outcome, String) {
    match ending {
        Ending::Exited { status, left_processes } => {
            let left =
                if *left_processes { "; processes left in the background were ended" } else { "" };
            (
                if *status == 0 { Outcome::Succeeded } else { Outcome::Failed },
                format!("exit status {status}{left}"),
            )
        }
        Ending::Signalled(signal) => (Outcome::Failed, format!("killed by signal {signal}")),
        Ending::TimedOut => (
            Outcome::Failed,
            format!("timed out after {} seconds, and was ended", timeout.as_secs()),
        ),
        Ending::Stopped => {
            (Outcome::Failed, "stopped by the researcher before it finished".to_owned())
        }
        Ending::NotStarted(why) => {
            (Outcome::Failed, format!("could not be started: {why} ({})", Code::CannotLaunch))
        }
        Ending::Lost => (
            Outcome::Unknown,
            "the outcome is unknown: the process that watched it was killed".to_owned(),
        ),
    }
}

/// A tool's refusal, as the model reads it.
pub(crate) fn refusal(error: &Diagnostic) -> String {
    format!("Error: {error}\nNext: {}", error.hint)
}
