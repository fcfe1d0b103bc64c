//! The grammar of the commands for local models.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use heartwood_protocol::local::{self, Runtime as Kind};

use super::one_of;

#[derive(Debug, Subcommand)]
pub(crate) enum LocalModels {
    /// Show the models that Heartwood can run itself, and which fit here
    Managed,
    /// Show what downloading a model would involve, and whether it can run here
    Inspect {
        /// A name from `models managed`, or a public Hugging Face repository as OWNER/NAME
        model: String,
        #[command(flatten)]
        which: Which,
    },
    /// Fetch and verify a model, and make it the project's
    Download {
        /// As for `inspect` [default: the project's]
        model: Option<String>,
        #[command(flatten)]
        which: Which,
        /// Do not ask first
        #[arg(long = "yes-download", alias = "yes")]
        yes: bool,
    },
    /// Copy in a model that is on this computer, and make it the project's
    Import(Import),
    /// Write a model as one file, for a computer with no internet
    Export {
        /// The bundle to write, such as model.tar
        path: String,
        /// [default: the project's]
        #[arg(long, value_name = "ID")]
        model: Option<String>,
    },
    /// Check every file in a bundle, and show what it holds
    InspectBundle { path: PathBuf },
    /// Delete the project's copy of a model, and any unfinished download
    Remove {
        model: String,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Which {
    /// A branch, a tag or a commit [default: the catalog's, or else main]
    #[arg(long, value_name = "REV")]
    pub revision: Option<String>,
    /// Which GGUF file, where the repository has several
    #[arg(long, value_name = "NAME")]
    pub file: Option<String>,
    /// Prepare it for this runtime, whether or not it can run on this computer
    #[arg(long, value_name = "RUNTIME", value_parser = one_of(Kind::ALL, Kind::name))]
    pub for_runtime: Option<Kind>,
}

#[derive(Debug, Args)]
pub(crate) struct Import {
    /// A GGUF file, a folder of safetensors, or a bundle
    path: String,
    /// The repository that it came from
    #[arg(long, value_name = "OWNER/NAME")]
    source: Option<String>,
    #[arg(long, value_name = "REV")]
    revision: Option<String>,
    #[arg(long, value_name = "ID")]
    license: Option<String>,
    /// Refuse it unless it has the digest that `models export` printed
    #[arg(long, value_name = "sha256:HEX")]
    expected_sha256: Option<String>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Runtime {
    /// Install llama.cpp or vLLM into your own folder
    Install {
        /// [default: what the project's model, or else this computer, calls for]
        #[arg(value_parser = one_of(Kind::ALL, Kind::name))]
        runtime: Option<Kind>,
    },
    /// Start the project's model, here or through Slurm, and wait until it is ready
    Start(Start),
    /// Show whether it is running, and any download
    Status,
    /// End it, and give back its allocation
    Stop,
}

#[derive(Debug, Args)]
pub(crate) struct Start {
    /// Show the command, the environment and any request to Slurm, and do nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub placement: Placement,
    /// Download the model without asking, if it is missing
    #[arg(long)]
    pub yes_download: bool,
    /// Ask Slurm for the allocation without asking you
    #[arg(long)]
    pub yes_request_allocation: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Placement {
    /// Run it in this Slurm partition [default: here if it fits, or else one with GPUs]
    #[arg(long, value_name = "P")]
    partition: Option<String>,
    /// The job's time limit, such as 4h or 2:00:00 [default: two hours]
    #[arg(long, value_name = "T")]
    time: Option<String>,
    /// The Slurm account to charge
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// How many GPUs [default: the fewest that hold it]
    #[arg(long, value_name = "N")]
    gpus: Option<u32>,
    /// Each GPU's memory, where Slurm does not name the kind
    #[arg(long, value_name = "GB")]
    gpu_memory: Option<u32>,
}

impl From<Import> for local::Import {
    fn from(Import { path, source, revision, license, expected_sha256 }: Import) -> Self {
        Self { path, source, revision, license, expected_sha256 }
    }
}

impl From<Placement> for local::Placement {
    fn from(Placement { partition, time, account, gpus, gpu_memory }: Placement) -> Self {
        Self { partition, time, account, gpus, gpu_memory_gb: gpu_memory }
    }
}
