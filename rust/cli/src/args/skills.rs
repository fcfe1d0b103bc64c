//! The grammar of `skills` and `specialists`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use heartwood_protocol::Specialist;

#[derive(Debug, Subcommand)]
pub(crate) enum Skills {
    /// Show the project's Skills, and those that the sources offer
    List,
    /// Read the sources again, for new Skills and for revocations
    Refresh {
        /// Only this source
        source: Option<String>,
    },
    /// Verify a Skill, and show everything about it
    Inspect {
        #[command(flatten)]
        offered: Offered,
        /// Show the project's copy, even if a source offers another
        #[arg(long, conflicts_with = "source")]
        installed: bool,
        /// Show the text of its scripts too
        #[arg(long)]
        scripts: bool,
    },
    /// Review and install a Skill from a signed source
    Install {
        #[command(flatten)]
        offered: Offered,
        #[command(flatten)]
        consent: Consent,
    },
    /// Show everything about a Skill in a folder of the project
    InspectLocal { path: String },
    /// Review and install a Skill from a folder of the project; it is labelled unreviewed
    InstallLocal {
        path: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Take a Skill out of the project
    Remove { name: String },
    /// Make or update a signed repository; this needs no project
    Publish(Publish),
}

#[derive(Debug, Args)]
pub(crate) struct Offered {
    pub name: String,
    /// The source, where several offer the name
    #[arg(long, value_name = "ID")]
    pub source: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct Consent {
    /// Do not ask; the digest says what you approve
    #[arg(long, requires = "expected_tree_sha256")]
    pub approve: bool,
    /// The digest that `inspect` or `inspect-local` showed
    #[arg(long, value_name = "sha256:HEX", requires = "approve")]
    pub expected_tree_sha256: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct Publish {
    /// Holds one folder for each Skill; without it, the same Skills are signed again
    pub folder: Option<PathBuf>,
    /// The folder to write, which is then served or copied as it is
    #[arg(long, value_name = "DIR")]
    pub repository: PathBuf,
    /// A private folder for the signing keys, which are made the first time
    #[arg(long, value_name = "DIR")]
    pub keys: PathBuf,
    /// How long the signatures last; publish again before then
    #[arg(long, value_name = "N", default_value_t = 90, value_parser = clap::value_parser!(u16).range(1..=730))]
    pub valid_days: u16,
    /// Stop a Skill from being used: a name, NAME@VERSION or a digest
    #[arg(long, value_name = "SKILL", requires = "reason")]
    pub revoke: Vec<String>,
    /// Why it is revoked, for those who have installed it
    #[arg(long, value_name = "TEXT", requires = "revoke")]
    pub reason: Option<String>,
    /// Replace the keys; those who trust the old root follow by themselves
    #[arg(long)]
    pub rotate_keys: bool,
    /// Where the Skills' source is kept
    #[arg(long, value_name = "URL", requires = "source_revision")]
    pub source_repository: Option<String>,
    /// The commit that is being published
    #[arg(long, value_name = "COMMIT", requires = "source_repository")]
    pub source_revision: Option<String>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Specialists {
    /// Ask one a question about this session's work
    Consult {
        #[arg(value_parser = specialist)]
        specialist: Specialist,
        #[arg(allow_hyphen_values = true)]
        question: String,
    },
}

fn specialist(text: &str) -> Result<Specialist, String> {
    let names = || format!("choose from {}", Specialist::ALL.map(Specialist::name).join(", "));
    Specialist::named(text).ok_or_else(names)
}
