//! The grammar of `data`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use heartwood_protocol::Digest;
use heartwood_protocol::data::Rule;

#[derive(Debug, Subcommand)]
pub(crate) enum Data {
    /// Declare a file or folder controlled; the model gets a stand-in with invented values
    Add(Add),
    /// Show the datasets, whether the model may see them, and the runs in quarantine
    List,
    /// Declare that a dataset is not controlled after all; any model can then read it
    Remove {
        name: String,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
    /// Let the connected model read the real data; this makes the whole project controlled for good
    ApproveRoute {
        /// Do not ask first
        #[arg(long)]
        yes: bool,
        /// Take the model's approval back
        #[arg(long)]
        revoke: bool,
    },
    /// Run a command on the real data; what it prints and writes goes to quarantine
    Run {
        /// Put this Skill in $HEARTWOOD_SKILLS
        #[arg(long, value_name = "NAME")]
        skill: Vec<String>,
        /// How long it may take [default: as an action]
        #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
        timeout: Option<u32>,
        #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
        command: Vec<String>,
    },
    /// Review a run's outputs with their checks, and let some into the project
    Release {
        /// The run [default: the latest]
        id: Option<String>,
        /// Do not ask; release the output or suppressed copy that has this digest
        #[arg(long, value_name = "sha256:HEX", value_parser = digest, requires = "id")]
        sha256: Vec<Digest>,
        #[command(flatten)]
        checks: Checks,
    },
    /// Delete a run's outputs from the quarantine
    Discard { id: String },
    /// Check files or notebooks for small counts, identifiers and rows; this needs no project
    Check {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        checks: Checks,
    },
    /// Show what the model saw: this session's requests, or the content of one
    Sent { number: Option<usize> },
}

#[derive(Debug, Args)]
pub(crate) struct Add {
    /// Code finds it at $HEARTWOOD_DATA/NAME
    pub name: String,
    pub path: String,
    /// Let the stand-in have this column's common levels; COLUMN or FILE:COLUMN
    #[arg(long, value_name = "COLUMN", conflicts_with = "stand_in")]
    pub keep_levels: Vec<String>,
    /// Made-up data of your own, to use as the stand-in
    #[arg(long, value_name = "PATH")]
    pub stand_in: Option<String>,
    /// Accept the stand-in without being asked
    #[arg(long)]
    pub yes: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Checks {
    /// all-of-us, cms, opensafely, acro, or the least count that may be shown
    #[arg(long, default_value = "all-of-us", value_parser = rule)]
    pub rule: Rule,
}

fn rule(text: &str) -> Result<Rule, String> {
    text.parse().map_err(|error: heartwood_protocol::Diagnostic| error.hint)
}

fn digest(text: &str) -> Result<Digest, &'static str> {
    Digest::typed(text).ok_or("give all 64 digits")
}
