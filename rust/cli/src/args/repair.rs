//! `repair` and `notify`.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Debug, Subcommand)]
pub(crate) enum Repair {
    /// Switch repair on, with the tests that judge a fix and the errors that may be attempted
    Setup {
        /// What runs the tests, and exits with 0 if they pass
        #[arg(long, value_name = "COMMAND")]
        tests: String,
        /// The folder of tests
        #[arg(long, value_name = "DIR")]
        test_path: String,
        /// An error to attempt, such as KeyError; give it once for each
        #[arg(long, value_name = "TYPE")]
        green: Vec<String>,
        /// One to attempt only once you have approved, or a FOLDER/ in which green ones wait too
        #[arg(long, value_name = "TYPE")]
        amber: Vec<String>,
    },
    /// Switch repair off; proposals are kept
    Off,
    /// Have the agent write a failing test and a fix, in a copy of the project
    Run {
        #[command(flatten)]
        source: Source,
        /// Let an amber error through; a red one never goes
        #[arg(long, conflicts_with = "queued")]
        approve: bool,
    },
    /// List the repairs
    List,
    /// Show a repair's error, evidence, changes and seal
    Show { id: String },
    /// Show which errors are attempted, and which files are red
    Lanes,
    /// Write a proposal's files into the project
    Apply {
        id: String,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
    /// Take a repair off the list; its record stays
    Discard { id: String },
    /// Open a draft pull request, with the token in HEARTWOOD_FORGE_TOKEN
    Publish(Publication),
    /// Listen for error webhooks, and queue them
    Serve {
        #[arg(long, default_value = "127.0.0.1")]
        host: IpAddr,
        /// 0 is any that is free
        #[arg(long, value_name = "N", default_value_t = 8768)]
        port: u16,
    },
    /// Replace the token in the webhook's address
    RotateToken,
}

#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Source {
    /// A repair that is on the list
    pub id: Option<String>,
    /// A log that holds the error, a notebook saved with it, or - for standard input
    #[arg(long, value_name = "FILE")]
    pub error: Option<PathBuf>,
    /// A job whose log holds it
    #[arg(long)]
    pub job: Option<String>,
    /// Each error that webhooks have queued
    #[arg(long)]
    pub queued: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Publication {
    pub id: String,
    /// Its web address, on GitHub or Forgejo
    #[arg(long, value_name = "URL")]
    pub repository: String,
    /// The branch to propose it for [default: the repository's own]
    #[arg(long, value_name = "BRANCH")]
    pub base: Option<String>,
    /// The host is a GitHub Enterprise Server
    #[arg(long)]
    pub github: bool,
    /// Do not ask first
    #[arg(long)]
    pub yes: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Notify {
    /// Send notifications to this address, and show their new signing secret once
    Set { url: String },
    /// Send one now
    Test,
    /// Send no more
    Off,
}
