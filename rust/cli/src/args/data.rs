//! The grammar of `data`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use heartwood_protocol::Digest;
use heartwood_protocol::checks::{Role, Rule};

#[derive(Debug, Subcommand)]
pub(crate) enum Data {
    /// Declare a file, a folder or a database controlled; the model gets a stand-in with invented values
    Add(Add),
    /// Show what the model can see, the held files, the datasets and the runs in quarantine
    List,
    /// Let the model read these files or folders; `.` opens the project, apart from its datasets
    Open {
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<String>,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
    /// Hold these files or folders from the model; `.` guards the project again
    Close {
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<String>,
    },
    /// End a dataset's declaration; its files are then held, unless they are open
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
        /// Run it in the background, where it outlives this terminal and Heartwood
        #[arg(long)]
        job: bool,
        /// Run it as a job through Slurm, with these sbatch flags
        #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
        slurm: Option<String>,
        /// Do not try it on the stand-in first; it can then keep no dataset
        #[arg(long)]
        no_rehearsal: bool,
        #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
        command: Vec<String>,
    },
    /// Run one SELECT on a database, and keep its result as a controlled dataset
    Query(Query),
    /// Review a run's outputs with their checks, and let some into the project
    Release {
        /// The run [default: the latest]
        id: Option<String>,
        /// Do not ask; release the output or suppressed copy that has this digest
        #[arg(long, value_name = "sha256:HEX", value_parser = digest, requires = "id")]
        sha256: Vec<Digest>,
        /// Why an output may be released despite its findings; it is recorded
        #[arg(long, value_name = "TEXT", requires = "sha256")]
        reason: Option<String>,
        /// What to tell the agent with them, if it proposed the run
        #[arg(long, value_name = "TEXT", requires = "sha256")]
        note: Option<String>,
        #[command(flatten)]
        checks: Checks,
    },
    /// Release nothing more of a run that the agent proposed
    Decline {
        /// The run [default: the latest]
        id: Option<String>,
        /// What the agent is to do instead; with one, it goes on
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// Say what a column or a cell of an output is, where the checks have it wrong
    Correct(Correct),
    /// As a second checker, review a release that waits, and sign it
    Countersign {
        /// As the researcher was told
        folder: PathBuf,
        /// Your private key, whose public half the policy registers
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
        /// Do not ask; sign the review that has this digest
        #[arg(long, value_name = "sha256:HEX", value_parser = digest)]
        sha256: Option<Digest>,
    },
    /// Show or choose the rule that this project's outputs are checked against
    Rule {
        /// all-of-us, cms, opensafely, acro, or the least count that may be shown
        #[arg(value_parser = rule)]
        rule: Option<Rule>,
    },
    /// Put back releases that have been deleted from the project
    Restore {
        /// A file or folder [default: all that are missing]
        path: Option<String>,
        /// Instead, put back the kept dataset that a run replaced and did not fill
        #[arg(long, value_name = "NAME", conflicts_with = "path")]
        dataset: Option<String>,
    },
    /// Delete a run's outputs from the quarantine
    Discard { id: String },
    /// Check files or notebooks for small counts, identifiers and rows; this needs no project
    Check {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Exit with 65 for a file that is unexamined, too
        #[arg(long)]
        strict: bool,
        #[command(flatten)]
        checks: Checks,
    },
    /// Show what the model saw: every session's requests, or the content of one
    Sent {
        number: Option<usize>,
        /// List only the requests that hold this text
        #[arg(long, value_name = "TEXT", conflicts_with = "number")]
        search: Option<String>,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Add {
    /// Code finds it at $HEARTWOOD_DATA/NAME
    pub name: String,
    /// A file or folder, postgresql://USER@HOST:PORT/DATABASE?schema=S or bigquery://PROJECT/DATASET;
    /// without it, the query's result of this name is profiled
    pub path: Option<String>,
    /// The column that says whose row it is, or `none` [default: a guess for each table]
    #[arg(long, value_name = "[FILE:]COLUMN")]
    pub participant: Vec<String>,

    /// Confirm that this file's first row holds column names; FILE or `all`
    #[arg(long, value_name = "FILE")]
    pub heading: Vec<String>,

    /// Keep this column's common values from the data dictionary; COLUMN, FILE:COLUMN, `all` or `none`
    #[arg(long, value_name = "COLUMN", conflicts_with = "stand_in")]
    pub keep_levels: Vec<String>,

    /// Leave this column, or this level of it, out of what is kept
    #[arg(long, value_name = "[FILE:]COLUMN[=LEVEL]", requires = "keep_levels")]
    pub omit: Vec<String>,

    /// Confirm that this file or table of the dataset is public, so that the model reads it as it is; or `none`
    #[arg(long, value_name = "FILE", conflicts_with = "stand_in")]
    pub reference: Vec<String>,

    /// Made-up data of your own, to use as the stand-in
    #[arg(long, value_name = "PATH")]
    pub stand_in: Option<String>,
    /// Accept the stand-in without being asked
    #[arg(long)]
    pub yes: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Query {
    /// Code finds the result at $HEARTWOOD_DATA/NAME
    pub name: String,
    /// The database, by the name that it was added under
    #[arg(long, value_name = "DATASET")]
    pub source: String,
    pub sql: String,
    /// Leave it running in the background
    #[arg(long)]
    pub job: bool,
    /// Do not ask about its price first
    #[arg(long)]
    pub yes: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Checks {
    /// all-of-us, cms, opensafely, acro, or the least count that may be shown [default: the project's]
    #[arg(long, value_parser = rule)]
    pub rule: Option<Rule>,
}

#[derive(Debug, Args)]
pub(crate) struct Correct {
    /// The run
    pub id: String,
    /// The output's name
    pub output: String,
    /// Its heading, or its number from 1
    #[arg(required_unless_present = "undo", requires = "role")]
    pub column: Option<String>,
    /// label, count, share, estimate or setting
    #[arg(value_parser = |text: &str| Role::named(text).ok_or("choose label, count, share, estimate or setting"))]
    pub role: Option<Role>,
    /// Only the cell in this row, from 1 below the headings
    #[arg(long)]
    pub row: Option<usize>,
    /// Which of the output's tables
    #[arg(long, default_value_t = 1)]
    pub table: usize,
    /// Take back all corrections of the output
    #[arg(long, conflicts_with = "column")]
    pub undo: bool,
    #[command(flatten)]
    pub checks: Checks,
}

fn rule(text: &str) -> Result<Rule, String> {
    text.parse().map_err(|error: heartwood_protocol::Diagnostic| error.hint)
}

fn digest(text: &str) -> Result<Digest, &'static str> {
    Digest::typed(text).ok_or("give all 64 digits")
}
