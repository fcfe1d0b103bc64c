//! The command line's grammar. The doc comments are the help text.

mod audit;
mod data;
mod local;
mod repair;
mod skills;

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use heartwood_ingress::Mode;
use heartwood_protocol::visibility::Guarding;
use heartwood_protocol::{Api, ModelSource, ReviewMode, ToolCallMode, engine};

pub(crate) use self::audit::{Audit, Checkpoint, Signer, SignerChoice};
pub(crate) use self::data::{Add, Correct, Data, Query};
pub(crate) use self::local::{LocalModels, Runtime, Start, Which};
pub(crate) use self::repair::{Notify, Publication, Repair, Source};
pub(crate) use self::skills::{Consent, Offered, Publish, Skills, Specialists};

/// A coding agent for researchers who work with controlled data.
///
/// The project is the current folder. With no command, Heartwood starts a conversation there,
/// and guides you through the set-up the first time.
#[derive(Debug, Parser)]
#[command(name = "heartwood", bin_name = "heartwood", version, max_term_width = 100)]
pub(crate) struct Cli {
    /// Send one message, wait until the agent finishes or needs you, and print where things stand
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,

    /// Where the conversation takes place
    #[arg(long, value_enum, default_value = "terminal")]
    pub interface: Interface,

    /// The port of `--interface web` [default: 8767, or any that is free]
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,

    /// Write line by line, without taking over the screen
    #[arg(long)]
    pub plain: bool,

    #[command(flatten)]
    pub global: Global,

    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Clone, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Interface {
    Terminal,
    Web,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Options for every command")]
pub(crate) struct Global {
    /// The session to work in [default: session-main]
    #[arg(long, global = true, value_name = "ID")]
    pub session_id: Option<String>,

    /// Print one JSON value instead of text
    #[arg(long, global = true)]
    pub json: bool,

    /// For scripts that retry: a message or decision sent again under one id takes effect once
    #[arg(long, global = true, value_name = "ID")]
    pub command_id: Option<String>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Make this folder a project, and connect a model
    Setup(Setup),
    /// Run the actions that are waiting for review
    Allow {
        /// Only if the waiting set is this one
        set: Option<String>,
    },
    /// Refuse the actions that are waiting for review; the agent goes on
    Reject {
        /// Only if the waiting set is this one
        set: Option<String>,
        /// What the agent should do instead
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        reason: Option<String>,
    },
    /// Stop the model and start no further action
    Pause {
        /// Also end the action that is running
        #[arg(long)]
        now: bool,
    },
    /// Go on after a pause, or try again after a failure
    Resume,
    /// Show where the session stands
    Status,
    /// Show the whole session again, from its verified record
    Replay,
    /// Show what this session's actions made, changed and removed
    Changes {
        /// Only this file, with its diffs in full
        file: Option<String>,
    },
    /// Put files back as they were before the last set of actions
    Undo {
        /// Do not ask first
        #[arg(long)]
        yes: bool,
        /// Leave files that have changed since as they are, and undo the rest
        #[arg(long)]
        skip_edited: bool,
        /// If later edits leave nothing to undo, keep the set for good, so that the next undo reaches the one before
        #[arg(long)]
        pass_over: bool,
    },
    /// Show the request, the code, the inputs and the approval behind a file
    Why { file: String },
    /// Run the steps behind a file again in a copy, and compare the bytes
    Reproduce { file: String },
    /// List, follow and cancel long jobs
    Jobs {
        #[command(subcommand)]
        command: Option<Jobs>,
    },
    /// Have errors fixed with nobody watching, and review the fixes
    #[command(subcommand)]
    Repair(Repair),
    /// Show or choose where to be told that a review waits, or a job or repair has ended
    Notify {
        #[command(subcommand)]
        command: Option<Notify>,
    },
    /// Print what lets a shell complete Heartwood's commands
    Completions { shell: clap_complete::Shell },
    /// Install OpenHands, and choose the engine of new sessions
    Engine {
        #[command(subcommand)]
        command: Option<Engine>,
    },
    /// Show or choose when you are asked to review
    Actions {
        #[command(subcommand)]
        command: Option<Actions>,
    },
    /// Keep controlled data from the model, run code on it, and release results
    #[command(subcommand)]
    Data(Data),
    /// Test the sandbox, run a command in it, or relax it for this project
    #[command(subcommand)]
    Sandbox(Sandbox),
    /// List, connect, download and test models, and forget a key
    #[command(subcommand)]
    Models(Models),
    /// Install, start and stop what runs a local model
    #[command(subcommand)]
    Runtime(Runtime),
    /// Review, install and publish Skills: instructions and scripts that the agent can load
    #[command(subcommand)]
    Skills(Skills),
    /// List the specialists, or ask one for a second opinion
    Specialists {
        #[command(subcommand)]
        command: Option<Specialists>,
    },
    /// Look at the project's files
    #[command(subcommand)]
    Files(Files),
    /// List, name and delete sessions
    #[command(subcommand)]
    Sessions(Sessions),
    /// Verify, export, report on and checkpoint the record
    #[command(subcommand)]
    Audit(Audit),
    /// Make and serve a signer of your own, for checkpoints
    #[command(subcommand)]
    Signer(Signer),
    /// Serve the browser interface and the JSON API
    #[command(subcommand)]
    Gateway(Gateway),
    /// Check the project and its settings, changing nothing
    Doctor,
    /// End this project's service, and any action or local job that it is running
    Stop {
        /// Take the project from another host that has gone; this is recorded
        #[arg(long)]
        take_over: bool,
    },
}

#[derive(Debug, Default, Args)]
pub(crate) struct Setup {
    /// Ask nothing, and fail if something is missing
    #[arg(long)]
    pub non_interactive: bool,

    /// Confirm this folder as a project, and the model's address
    #[arg(long)]
    pub yes: bool,

    /// The model service; `heartwood` runs a local model, and `custom` is any compatible service
    #[arg(long, value_name = "SOURCE", value_parser = one_of(ModelSource::ALL, ModelSource::name))]
    pub model_source: Option<ModelSource>,

    /// The model's name, as the service lists it
    #[arg(long, value_name = "ID")]
    pub model_id: Option<String>,

    /// Whether files that may be data are held from the model [default: guarded, or as it is]
    #[arg(long, value_name = "STATE", value_parser = one_of(Guarding::ALL, Guarding::name))]
    pub data: Option<Guarding>,

    /// Download a `heartwood` model without asking
    #[arg(long)]
    pub yes_download: bool,

    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Debug, Default, Args)]
pub(crate) struct Address {
    /// A `custom` service's address, such as http://127.0.0.1:8080/v1
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,

    /// What it speaks [default: the source's own; for `custom`, chat-completions]
    #[arg(long, value_name = "API", value_parser = one_of(Api::ALL, Api::name))]
    pub api: Option<Api>,
}

#[derive(Debug, Default, Args)]
pub(crate) struct Connection {
    #[command(flatten)]
    pub address: Address,

    /// The size of the model's window, so that the history is condensed before it overflows
    #[arg(long, value_name = "N")]
    pub context_tokens: Option<u32>,

    /// How tools are offered; `text` is for servers with no tool support [default: auto]
    #[arg(long, value_name = "MODE", value_parser = one_of(ToolCallMode::ALL, ToolCallMode::name))]
    pub tool_calls: Option<ToolCallMode>,

    /// Save the key in the system keyring, for this project
    #[arg(long)]
    pub remember_credential: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Models {
    /// Show the connected model, and the services that the policy allows
    List,
    /// Ask a service for its models
    Refresh {
        /// [default: the connected model's]
        #[arg(value_parser = one_of(ModelSource::ALL, ModelSource::name))]
        source: Option<ModelSource>,
        #[command(flatten)]
        address: Address,
    },
    /// Connect a model to this project
    Connect {
        #[arg(value_parser = one_of(ModelSource::ALL, ModelSource::name))]
        source: ModelSource,
        /// The model's name, as the service lists it
        model: String,
        #[command(flatten)]
        connection: Connection,
    },
    /// Send the model one fixed sentence, to see that it answers
    Validate,
    /// Sign in with ChatGPT, for an `openai-subscription` model
    SignIn,
    /// Drop the key from memory and from the keyring, or sign out, and end any request under way
    Forget,
    #[command(flatten)]
    Local(LocalModels),
}

#[derive(Debug, Subcommand)]
pub(crate) enum Engine {
    /// Show the engines, and which one new sessions use
    List,
    /// Install OpenHands in an environment of its own, or mend it
    Install {
        #[arg(value_parser = ["openhands"])]
        engine: String,
    },
    /// Choose the engine of this project's new sessions
    Use {
        #[arg(value_parser = one_of(engine::Engine::ALL, engine::Engine::name))]
        engine: engine::Engine,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum Jobs {
    /// List the project's jobs, the latest first
    List,
    /// Print what a job has printed
    Log {
        /// Its name, the start of that, or Slurm's number [default: the latest job]
        job: Option<String>,
        /// Go on printing until the job ends
        #[arg(long, short)]
        follow: bool,
    },
    /// End a job; this is recorded
    Cancel {
        /// Its name, the start of that, or Slurm's number
        job: String,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum Actions {
    /// Choose the review mode; the choice is recorded
    Set {
        #[arg(value_parser = one_of(ReviewMode::ALL, ReviewMode::name))]
        mode: ReviewMode,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum Sandbox {
    /// Measure what the sandbox enforces on this host
    Check,
    /// Run a command confined exactly as an action, passing on its output and status
    Run {
        /// Let it read this Skill, at $HEARTWOOD_SKILLS/NAME
        #[arg(long, value_name = "NAME")]
        skill: Vec<String>,
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// Show what this project's actions may reach, and their caps
    Show,
    /// Let actions reach more; the change is recorded
    Allow(Relaxation),
    /// Take that back
    Revoke(Relaxation),
}

#[derive(Debug, Args)]
#[group(required = true, multiple = true)]
pub(crate) struct Relaxation {
    /// A file or folder that actions can read and never change, in the project or outside it
    #[arg(long, value_name = "PATH")]
    pub input: Vec<String>,
    /// A host, such as example.org, *.example.org or example.org:8443
    #[arg(long)]
    pub host: Vec<String>,
    /// The hosts that this tool installs packages from
    #[arg(long, value_enum)]
    pub preset: Vec<Preset>,
    /// The GPU devices
    #[arg(long)]
    pub gpu: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Preset {
    Pip,
    Conda,
    Cran,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Files {
    /// List a folder
    List {
        #[arg(default_value = ".")]
        folder: String,
    },
    /// Print a text file
    Show { file: String },
}

#[derive(Debug, Subcommand)]
pub(crate) enum Sessions {
    /// List the project's sessions
    List,
    /// Give a session a name; its id stays the same
    #[command(allow_missing_positional = true)]
    Rename {
        /// The session [default: the one that --session-id names]
        id: Option<String>,
        name: String,
    },
    /// Delete a session's conversation and record; the deletion is recorded
    Delete {
        /// The session [default: the one that --session-id names]
        id: Option<String>,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum Gateway {
    /// Serve this folder, and the projects below it, until interrupted
    Serve(Box<Serve>),
    /// What jupyter-server-proxy runs
    #[command(hide = true)]
    Tile {
        #[arg(long)]
        socket: PathBuf,
        #[arg(long)]
        base_path: String,
        #[arg(long)]
        root: PathBuf,
    },
}

#[derive(Debug, Default, Args)]
pub(crate) struct Serve {
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, value_name = "H")]
    pub host: Option<String>,

    /// The port to listen on; 0 is any that is free [default: 8767]
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,

    /// How requests arrive [default: direct-loopback]
    #[arg(long, value_name = "MODE", value_parser = one_of(Mode::ALL, Mode::name))]
    pub ingress_mode: Option<Mode>,

    /// The origin that browsers see, such as https://portal.example.org; both proxy modes need it
    #[arg(long, value_name = "ORIGIN")]
    pub public_origin: Option<String>,

    /// The path that browsers see, such as /proxy/8767; jupyter-proxy needs it
    #[arg(long, value_name = "PATH")]
    pub base_path: Option<String>,

    /// An address or range that the proxy connects from; trusted-proxy needs at least one
    #[arg(long, value_name = "CIDR")]
    pub trusted_proxy_source: Vec<String>,

    /// The user that a trusted proxy on loopback runs as
    #[arg(long, value_name = "UID")]
    pub trusted_proxy_uid: Option<u32>,

    /// A header that the trusted proxy sets on every request
    #[arg(long, value_name = "NAME")]
    pub trusted_identity_header: Option<String>,

    /// Its exact value, which is a marker and no secret
    #[arg(long, value_name = "VALUE")]
    pub trusted_identity: Option<String>,

    /// The trusted proxy removes the base path, as Jupyter's always does
    #[arg(long)]
    pub proxy_strips_prefix: bool,

    /// In a container: the port is published on the host's loopback alone, so 0.0.0.0 is safe
    #[arg(long)]
    pub host_loopback_publication: bool,
}

fn one_of<T, const N: usize>(
    values: [T; N],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T>
where
    T: Copy + Send + Sync + 'static,
{
    PossibleValuesParser::new(values.map(name)).try_map(move |chosen| {
        values.into_iter().find(|value| name(*value) == chosen).ok_or("not a possible value")
    })
}
