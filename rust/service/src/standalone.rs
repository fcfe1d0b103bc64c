//! The process that answers one standalone method, for the current folder.

use std::io::{self, Write};
use std::process::ExitCode;

use heartwood_exec::waiting::block_on;
use heartwood_project::Project;
use heartwood_protocol::methods::dispatch_standalone;
use heartwood_protocol::wire::{self, Response};

use crate::handlers::Standalone;

pub fn standalone_main() -> ExitCode {
    // It may be handed a key.
    let _ = heartwood_sandbox::process::hide_memory();
    let Ok((request, handover)) = serde_json::from_reader(io::stdin().lock()) else {
        return ExitCode::FAILURE;
    };
    let reply = Project::here().and_then(|project| {
        block_on(dispatch_standalone(Standalone { project, handover }, &request))?
    });
    io::stdout()
        .write_all(&wire::line(&Response::from(reply)))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
