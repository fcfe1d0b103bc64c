//! Carries out a command line. Each module is one family of commands.

mod audit;
mod changes;
mod check;
mod confined;
mod converse;
mod countersign;
mod data;
mod doctor;
mod drafting;
mod engine;
mod files;
mod gateway;
mod jobs;
mod local_models;
mod model_questions;
mod models;
mod notify;
mod presets;
mod provenance;
mod query;
mod release;
mod repair;
mod runtime;
mod sandbox;
mod sessions;
mod setup;
mod signer;
mod skills;
mod stop;
mod turn;

use std::ffi::OsString;
use std::path::Path;

use clap::{CommandFactory, Parser};
use heartwood_client::Client;
use heartwood_project::Project;
use heartwood_protocol::{Code, Command as Order, Diagnostic, Exit, Handover, Result, SessionId};
use heartwood_sandbox::process::THIS_EXECUTABLE;

use crate::args::{Cli, Command, Gateway, Global, Interface, LocalModels, Models, Runtime, Serve};
use crate::terminal::Output;

/// What every command works with.
pub(crate) struct Context {
    project: Project,
    client: Client,
    session: SessionId,
    global: Global,
    output: Output,
}

impl Context {
    fn here(global: Global) -> Result<Self> {
        let project = Project::here()?;
        let session =
            global.session_id.as_deref().map_or_else(|| Ok(SessionId::default()), str::parse)?;
        Ok(Self {
            client: client(&project),
            project,
            session,
            output: Output { json: global.json },
            global,
        })
    }

    /// Fails with the reason if this is no project yet, or its settings are broken. It starts nothing.
    fn require_settings(&self) -> Result<()> {
        self.project.settings().map(drop)
    }
}

pub(crate) fn run(arguments: &[OsString]) -> Exit {
    let (output, done) = match Cli::try_parse_from(arguments) {
        Ok(cli) => (Output { json: cli.global.json }, dispatch(cli)),
        Err(help) if !help.use_stderr() => {
            return help.print().map_or(Exit::Failed, |()| Exit::Done);
        }
        Err(error) => (
            Output { json: arguments.iter().any(|argument| argument == "--json") },
            Err(usage(&error)),
        ),
    };
    done.unwrap_or_else(|error| output.failure(&error))
}

fn dispatch(Cli { prompt, global, command, interface, port, plain }: Cli) -> Result<Exit> {
    let output = Output { json: global.json };
    let serve = |command| gateway::run(command, global.session_id.as_deref(), output);
    let command = match (&prompt, command) {
        (None, None) if interface == Interface::Web => {
            return serve(Gateway::Serve(Box::new(Serve { port, ..Serve::default() })));
        }
        _ if interface == Interface::Web || port.is_some() => {
            return Err(Code::Usage.says(
                "`--port` goes with `--interface web`, which takes no command or prompt",
                "run `heartwood --interface web --port N`, or `heartwood gateway serve --port N`",
            ));
        }
        (Some(_), Some(_)) => {
            return Err(Code::Usage.says(
                "`--prompt` cannot be combined with a command",
                "if that word is part of your message, put the whole message in quotes",
            ));
        }
        // These also work in folders that cannot be a project.
        (_, Some(Command::Doctor)) => return Ok(doctor::run(output)),
        (_, Some(Command::Completions { shell })) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "heartwood", &mut script);
            let script = String::from_utf8_lossy(&script);
            output.either(&serde_json::json!({ "script": script }), || script.to_string());
            return Ok(Exit::Done);
        }
        (_, Some(Command::Gateway(command))) => return serve(command),
        (_, Some(Command::Audit(command))) => {
            return audit::run(command, output, || Context::here(global));
        }
        (_, Some(Command::Data(command))) => {
            return data::run(command, output, || Context::here(global));
        }
        (_, Some(Command::Skills(command))) => {
            return skills::run(command, output, || Context::here(global));
        }
        (_, Some(Command::Specialists { command })) => {
            return skills::specialists(command, output, || Context::here(global));
        }
        (_, Some(Command::Engine { command })) => {
            return engine::run(command, output, || Context::here(global));
        }
        (_, Some(Command::Signer(command))) => return signer::run(command, output),
        (_, Some(Command::Runtime(Runtime::Install { runtime }))) => {
            return runtime::install(runtime, output);
        }
        (_, Some(Command::Models(Models::Local(LocalModels::InspectBundle { path })))) => {
            return local_models::inspect_bundle(&path, output);
        }
        (_, command) => command,
    };
    let mut context = Context::here(global)?;
    let set = |set: Option<String>| set.map(TryInto::try_into).transpose();
    match command {
        None => match prompt {
            Some(text) => turn::send(&context, Order::Prompt { text }),
            None if output.json => turn::status(&context),
            None => converse::run(&mut context, plain),
        },
        Some(Command::Setup(arguments)) => setup::run(&mut context, arguments),
        Some(Command::Allow { set: id }) => turn::send(&context, Order::Allow { set: set(id)? }),
        Some(Command::Reject { set: id, reason }) => {
            turn::send(&context, Order::Reject { set: set(id)?, reason })
        }
        Some(Command::Pause { now }) => turn::send(&context, Order::Pause { now }),
        Some(Command::Resume) => turn::send(&context, Order::Resume),
        Some(Command::Status) => turn::status(&context),
        Some(Command::Replay) => sessions::replay(&context),
        Some(Command::Changes { file }) => changes::list(&context, file),
        Some(Command::Undo { yes, skip_edited, pass_over }) => {
            changes::undo(&context, yes, skip_edited, pass_over)
        }
        Some(Command::Why { file }) => provenance::why(&context, file),
        Some(Command::Reproduce { file }) => provenance::reproduce(&context, file),
        Some(Command::Jobs { command }) => jobs::run(&context, command),
        Some(Command::Repair(command)) => repair::run(&context, command),
        Some(Command::Notify { command }) => notify::run(&context, command),
        Some(Command::Actions { command }) => sandbox::actions(&context, command),
        Some(Command::Sandbox(command)) => sandbox::run(&context, command),
        Some(Command::Models(command)) => models::run(&mut context, command),
        Some(Command::Runtime(command)) => runtime::run(&context, command),
        Some(Command::Files(command)) => files::run(&context, command),
        Some(Command::Sessions(command)) => sessions::run(&context, command),
        Some(Command::Stop { take_over }) => stop::run(&context, take_over),
        Some(
            Command::Doctor
            | Command::Completions { .. }
            | Command::Gateway(_)
            | Command::Audit(_)
            | Command::Data(_)
            | Command::Engine { .. }
            | Command::Signer(_)
            | Command::Skills(_)
            | Command::Specialists { .. },
        ) => {
            unreachable!("they were carried out above")
        }
    }
}

fn client(project: &Project) -> Client {
    Client::new(
        project.root(),
        Path::new(THIS_EXECUTABLE),
        Handover::from_environment(std::env::vars_os()),
    )
}

fn usage(error: &clap::Error) -> Diagnostic {
    let text = error.to_string();
    let paragraphs: Vec<_> =
        text.split("\n\n").map(|p| p.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let find = |label| paragraphs.iter().find_map(|paragraph| paragraph.strip_prefix(label));
    let usage = find("Usage: ").unwrap_or("heartwood");
    let command = usage.split(['[', '<', '-']).next().unwrap_or(usage).trim();
    let tip = find("tip: ").map(|tip| format!("{tip}; ")).unwrap_or_default();
    Code::Usage.says(
        find("error: ")
            .map_or_else(|| format!("`{command}` needs a command after it"), str::to_owned),
        format!("{tip}run `{command} --help` to see what it takes"),
    )
}
