//! The service's side of a launch.
//!
//! The launcher's standard input carries the job and then stays open: its closing, whether on
//! purpose or by the service's death, is the order to end everything. Its standard output carries
//! the program's output, and its standard error the [`Ending`].

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::LAUNCHER_ARGUMENT;
use crate::process::THIS_EXECUTABLE;

/// How long to go on reading once the launcher has gone. The pipe closes at once unless a process
/// got away with it.
const LAST_OUTPUT: Duration = Duration::from_millis(500);

#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub program: String,
    pub arguments: Vec<String>,
    /// The whole environment: nothing is inherited.
    pub environment: BTreeMap<String, String>,
    pub input: Option<String>,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited {
        status: i32,
        /// Processes were still running in the background, and were ended.
        left_processes: bool,
    },
    Signalled(i32),
    TimedOut,
    Stopped,
    NotStarted(String),
    /// The launcher died without saying what became of the program.
    Lost,
}

#[derive(Clone, Debug)]
pub struct Launcher {
    project: PathBuf,
}

impl Launcher {
    pub fn new(project: &Path) -> Self {
        Self { project: project.to_owned() }
    }

    /// Runs `job` in the project, passing on its standard output and error as they come. It ends
    /// early when `stop` completes or this future is dropped.
    pub async fn run(
        &self,
        job: &Job,
        stop: impl Future<Output = ()>,
        output: impl FnMut(&[u8]),
    ) -> Ending {
        self.launch(job, stop, output)
            .await
            .unwrap_or_else(|error| Ending::NotStarted(error.to_string()))
    }

    /// Fails only before the job has been sent.
    async fn launch(
        &self,
        job: &Job,
        stop: impl Future<Output = ()>,
        mut output: impl FnMut(&[u8]),
    ) -> io::Result<Ending> {
        let mut order = serde_json::to_vec(job)?;
        order.push(b'\n');
        let mut launcher = Command::new(THIS_EXECUTABLE)
            .arg0("heartwood")
            .arg(LAUNCHER_ARGUMENT)
            .env_clear()
            .current_dir(&self.project)
            // Its own group, so that it outlives a signal sent to the service's and cleans up.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let group = launcher.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let pipes = (launcher.stdin.take(), launcher.stdout.take(), launcher.stderr.take());
        let (Some(mut control), Some(mut stdout), Some(mut stderr)) = pipes else {
            unreachable!("all three are piped");
        };
        control.write_all(&order).await?;

        let mut report = Vec::new();
        let hold_control = async {
            stop.await;
            drop(control);
            std::future::pending().await
        };
        let pass_on = async {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(length @ 1..) = stdout.read(&mut buffer).await {
                output(&buffer[..length]);
            }
        };
        tokio::pin!(pass_on);
        let mut output_ended = false;
        let read_report = async {
            tokio::select! {
                _ = stderr.read_to_end(&mut report) => {}
                () = hold_control => {}
                () = async { (&mut pass_on).await; output_ended = true; std::future::pending().await } => {}
            }
        };
        read_report.await;

        let ending = serde_json::from_slice(&report).unwrap_or(Ending::Lost);
        if let (Ending::Lost, Some(group)) = (&ending, group) {
            // The launcher is not reaped yet, so its number is still its own.
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
        if !output_ended {
            let _ = tokio::time::timeout(LAST_OUTPUT, pass_on).await;
        }
        let _ = launcher.wait().await;
        Ok(ending)
    }
}
