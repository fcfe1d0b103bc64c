//! The `heartwood` executable: the command line, and the processes that it becomes.

mod args;
mod commands;
mod terminal;

use std::process::ExitCode;

use heartwood_exec::{file_tool_main, job_main};
use heartwood_protocol::wire::{
    EXPORT_ARGUMENT, JOB_ARGUMENT, KEEPER_ARGUMENT, SERVICE_ARGUMENT, STANDALONE_ARGUMENT,
    SUPPRESSION_ARGUMENT, TAKE_OVER_ARGUMENT,
};
use heartwood_sandbox::{LAUNCHER_ARGUMENT, SWEEPER_ARGUMENT, launcher_main, sweeper_main};

pub fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    let word = |index: usize| arguments.get(index).and_then(|argument| argument.to_str());
    match word(1) {
        Some(SERVICE_ARGUMENT) => {
            heartwood_service::service_main(word(2) == Some(TAKE_OVER_ARGUMENT))
        }
        Some(STANDALONE_ARGUMENT) => heartwood_service::standalone_main(),
        Some(EXPORT_ARGUMENT) => heartwood_data::export_main(),
        Some(SUPPRESSION_ARGUMENT) => heartwood_data::suppression_main(),
        Some(JOB_ARGUMENT) => job_main(word(2)),
        Some(KEEPER_ARGUMENT) => heartwood_inference::keeper_main(),
        Some(SWEEPER_ARGUMENT) => {
            arguments.get(2).iter().for_each(|folder| sweeper_main(folder.as_ref()));
            ExitCode::SUCCESS
        }
        Some(LAUNCHER_ARGUMENT) => {
            launcher_main(file_tool_main);
            ExitCode::SUCCESS
        }
        _ => {
            // A client waits while actions run, with the key in its environment.
            let _ = heartwood_sandbox::process::hide_memory();
            ExitCode::from(commands::run(&arguments) as u8)
        }
    }
}
