//! Starting a service process, or one that answers a standalone method.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use heartwood_protocol::methods::Request;
use heartwood_protocol::wire::{
    self, Response, SERVICE_ARGUMENT, STANDALONE_ARGUMENT, Startup, TAKE_OVER_ARGUMENT,
};
use heartwood_protocol::{Code, Diagnostic, Handover, Platform, Result};

/// Returns once the service has said how its start went.
pub(crate) fn service(executable: &Path, root: &Path, take_over: bool) -> Result<Startup> {
    let mut command = command(executable, root)?;
    command
        .arg(SERVICE_ARGUMENT)
        .args(take_over.then_some(TAKE_OVER_ARGUMENT))
        .stdin(Stdio::null());
    let mut child = command.spawn().map_err(cannot_start)?;
    let mut line = String::new();
    BufReader::new(child.stdout.take().expect("it is piped"))
        .read_line(&mut line)
        .map_err(cannot_start)?;
    // A client that outlives the service must not keep it as a zombie.
    std::thread::Builder::new().spawn(move || child.wait()).map_err(cannot_start)?;
    serde_json::from_str(&line).map_err(|_| silent())
}

pub(crate) fn standalone(
    executable: &Path,
    root: &Path,
    request: &Request,
    handover: &Handover,
) -> Result<Response> {
    let mut command = command(executable, root)?;
    let mut child =
        command.arg(STANDALONE_ARGUMENT).stdin(Stdio::piped()).spawn().map_err(cannot_start)?;
    let _ = child
        .stdin
        .take()
        .expect("it is piped")
        .write_all(&wire::line(&(request, handover.for_runtimes())));
    let output = child.wait_with_output().map_err(cannot_start)?;
    serde_json::from_slice(&output.stdout).map_err(|_| silent())
}

fn command(executable: &Path, root: &Path) -> Result<Command> {
    // Keys travel over the socket, so that no copy of one sits in the service's environment.
    let inherited = std::env::vars_os()
        .filter(|(name, _)| name.to_str().is_some_and(Handover::service_inherits));
    let mut command = Command::new(executable);
    command
        .arg0("heartwood")
        .current_dir(root)
        .env_clear()
        .envs(inherited)
        .env(Platform::VARIABLE, Platform::detect(std::env::vars_os())?.name())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    Ok(command)
}

fn silent() -> Diagnostic {
    cannot_start(io::Error::other("it ended without a word"))
}

fn cannot_start(error: io::Error) -> Diagnostic {
    Code::CannotStartService.says(
        format!("cannot start the project service: {error}"),
        "run `heartwood doctor`, and look in .heartwood/logs/service.log",
    )
}
