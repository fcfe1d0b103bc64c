//! The grammar of `audit` and `signer`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use heartwood_protocol::evidence::Algorithm;

use super::one_of;

#[derive(Debug, Subcommand)]
pub(crate) enum Audit {
    /// Check the session's record and the project's, entry by entry
    Verify {
        /// Check every session
        #[arg(long)]
        all: bool,
        /// Also prove that the record extends this earlier checkpoint
        #[arg(long, value_name = "BUNDLE")]
        against: Option<PathBuf>,
        /// The checkpoint signer's public key [default: from the registry of signers]
        #[arg(long, value_name = "PEM", requires = "against")]
        public_key: Option<PathBuf>,
    },
    /// Write the session's record without any of its content
    Export {
        /// Where to write it [default: .heartwood/audit/SESSION.jsonl]
        #[arg(long, value_name = "PATH")]
        output: Option<PathBuf>,
        /// Export the project's own record instead: set-up, takeovers and deletions
        #[arg(long)]
        project: bool,
    },
    /// Show who decided what, what went to which model, and whether the record is intact
    Report {
        /// Write it as one HTML page, to hand on
        #[arg(long, value_name = "PATH")]
        output: Option<PathBuf>,
        /// Report on this checkpoint instead of the project
        #[arg(long, value_name = "BUNDLE")]
        checkpoint: Option<PathBuf>,
        /// Its signer's public key [default: from the registry of signers]
        #[arg(long, value_name = "PEM", requires = "checkpoint")]
        public_key: Option<PathBuf>,
    },
    /// Have the session's record signed, and put it in a new folder outside the project
    Checkpoint(Checkpoint),
    /// Check a checkpoint; this needs no project
    VerifyCheckpoint {
        /// The checkpoint's folder
        bundle: PathBuf,
        /// The signer's public key [default: from the registry of signers]
        #[arg(long, value_name = "PEM")]
        public_key: Option<PathBuf>,
    },
    /// Check that an export's entries fit together; this needs no project
    VerifyExport { file: PathBuf },
    /// Record that entries were lost, as after restoring a backup, so that work can go on
    AcceptLoss {
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
    /// List the signers, or choose this project's
    #[command(subcommand)]
    Signer(SignerChoice),
}

#[derive(Debug, Args)]
pub(crate) struct Checkpoint {
    /// The folder to make
    #[arg(long, value_name = "DIR")]
    pub output: PathBuf,
    /// Your records office's name for this installation
    #[arg(long, value_name = "ID")]
    pub deployment_id: String,
    /// Its name for the rule under which the checkpoint is kept
    #[arg(long, value_name = "ID")]
    pub retention_policy: String,
    /// The last day on which it must be kept, as YYYY-MM-DD
    #[arg(long, value_name = "DATE")]
    pub retain_until: String,
    /// Sign the project's own record instead
    #[arg(long)]
    pub project: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum SignerChoice {
    /// Show the registry's signers, and which is in use
    List,
    /// Use one of them for this project; the choice is recorded
    Select { profile: String },
    /// Go back to the registry's default
    Default,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Signer {
    /// Make a signer of your own, or change it; it starts by itself when it is needed
    InitLocal {
        /// Sign only for this deployment; may be repeated [default: any]
        #[arg(long, value_name = "ID")]
        deployment_id: Vec<String>,
        /// Sign only under this retention policy; may be repeated [default: any]
        #[arg(long, value_name = "ID")]
        retention_policy: Vec<String>,
        /// The kind of key [default: ed25519]
        #[arg(long, value_name = "NAME", value_parser = one_of(Algorithm::ALL, Algorithm::name))]
        algorithm: Option<Algorithm>,
        /// The port of `serve-local` [default: 8771]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
        port: Option<u16>,
        /// Make a new key; what the old one signed stays verifiable
        #[arg(long)]
        rotate: bool,
    },
    /// Serve it on 127.0.0.1 until interrupted
    ServeLocal,
}
