//! Starting a service process.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use heartwood_protocol::wire::{SERVICE_ARGUMENT, Startup, TAKE_OVER_ARGUMENT};
use heartwood_protocol::{Code, Handover, Result};

/// Returns once the service has said how its start went.
pub(crate) fn service(executable: &Path, root: &Path, take_over: bool) -> Result<Startup> {
    spawn(executable, root, take_over).map_err(|error| {
        Code::CannotStartService.says(
            format!("cannot start the project service: {error}"),
            "run `heartwood doctor`, and look in .heartwood/logs/service.log",
        )
    })
}

fn spawn(executable: &Path, root: &Path, take_over: bool) -> io::Result<Startup> {
    // Keys travel over the socket, so that no copy of one sits in the service's environment.
    let inherited = std::env::vars_os()
        .filter(|(name, _)| name.to_str().is_some_and(Handover::service_inherits));
    let mut child = Command::new(executable)
        .arg0("heartwood")
        .arg(SERVICE_ARGUMENT)
        .args(take_over.then_some(TAKE_OVER_ARGUMENT))
        .current_dir(root)
        .env_clear()
        .envs(inherited)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut line = String::new();
    BufReader::new(child.stdout.take().expect("it is piped")).read_line(&mut line)?;
    // A client that outlives the service must not keep it as a zombie.
    std::thread::Builder::new().spawn(move || child.wait())?;
    serde_json::from_str(&line).map_err(|_| io::Error::other("it ended without a word"))
}
