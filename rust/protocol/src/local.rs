//! Models that Heartwood fetches and runs itself: what is shown before a decision, and after it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Code, Diagnostic, Digest, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum Runtime {
    /// Runs GGUF files.
    #[serde(rename = "llama.cpp")]
    LlamaCpp,
    /// Runs safetensors, on NVIDIA GPUs.
    #[serde(rename = "vllm")]
    Vllm,
}

impl Runtime {
    pub const ALL: [Self; 2] = [Self::LlamaCpp, Self::Vllm];

    pub fn name(self) -> &'static str {
        match self {
            Self::LlamaCpp => "llama.cpp",
            Self::Vllm => "vllm",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::LlamaCpp => "llama.cpp",
            Self::Vllm => "vLLM",
        }
    }

    pub fn missing(self) -> Diagnostic {
        Code::RuntimeMissing.says(
            format!("the model needs {}, which is not installed", self.title()),
            format!("run `heartwood runtime install {}`", self.name()),
        )
    }
}

/// Who has seen the model work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    RunByUs,
    ReportedByOthers,
    #[default]
    Untested,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ModelCard {
    /// Its name in the project.
    pub id: String,
    /// The repository, as OWNER/NAME. For an import, this and the next two are the importer's word.
    pub source: Option<String>,
    pub revision: Option<String>,
    pub license: Option<String>,
    pub runtime: Runtime,
    /// On disk. An estimate until it is downloaded.
    pub bytes: u64,
    pub evidence: Evidence,
    /// Enough to try Heartwood with, and too small for real work.
    pub is_starter: bool,
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Gpu {
    pub name: String,
    pub memory_bytes: u64,
    pub compute_capability: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Hardware {
    pub memory_bytes: u64,
    pub gpus: Vec<Gpu>,
}

/// How a model would be run on some hardware.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Fit {
    pub runtime: Runtime,
    pub context_tokens: u32,
    /// Which GPUs it is spread over, by their places in the hardware's list.
    pub gpus: Vec<usize>,
    /// An estimate, for each GPU or else for the computer.
    pub memory_bytes: u64,
    pub tool_parser: Option<String>,
}

/// Whether a model can run where the project is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Prospect {
    /// In words. Null if it cannot run.
    pub fit: Option<String>,
    pub obstacle: Option<Diagnostic>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ManagedModel {
    #[serde(flatten)]
    pub card: ModelCard,
    #[serde(flatten)]
    pub prospect: Prospect,
    pub is_downloaded: bool,
    pub is_recommended: bool,
}

/// The catalog and the project's own models, judged against what is here.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Managed {
    pub models: Vec<ManagedModel>,
    pub hardware: Hardware,
    /// Slurm's partitions, each in words.
    pub partitions: Vec<String>,
    pub installed: Vec<Runtime>,
    pub warnings: Vec<String>,
}

/// A model to fetch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DownloadRequest {
    /// A name in the catalog, or a repository as OWNER/NAME.
    pub model: String,
    pub revision: Option<String>,
    /// Which GGUF file, where there are several.
    pub file: Option<String>,
    /// Prepare it for this runtime, whether or not it can run here.
    pub for_runtime: Option<Runtime>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DownloadPlan {
    #[serde(flatten)]
    pub card: ModelCard,
    #[serde(flatten)]
    pub prospect: Prospect,
    /// Resolved to a commit, so that a download of it gets what this plan shows.
    pub wanted: DownloadRequest,
    pub hub: String,
    pub files: Vec<String>,
    /// What is still to be fetched: nothing where the user has a verified copy.
    pub download_bytes: u64,
    /// The most that it takes at any moment.
    pub disk_bytes: u64,
    pub free_bytes: u64,
    /// The safetensors are turned into GGUF, and then deleted.
    pub converts: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Import {
    /// A GGUF file, a folder of safetensors, or a bundle.
    pub path: String,
    pub source: Option<String>,
    pub revision: Option<String>,
    pub license: Option<String>,
    /// The digest that the export printed.
    pub expected_sha256: Option<String>,
}

/// Work on models and runtimes that takes a while. A project has one under way at a time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Task {
    Download { wanted: DownloadRequest },
    Import { import: Import },
    Export { model: String, path: String },
    Remove { model: String },
    Install { runtime: Runtime },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TaskOutcome {
    pub summary: String,
    pub model: Option<ModelCard>,
    /// Of the names and hashes of the model's files.
    pub digest: Option<Digest>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub step: String,
    pub done_bytes: u64,
    /// Zero where the step has no measure.
    pub total_bytes: u64,
}

/// Where the researcher wants the model to run. What is left out is planned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Placement {
    pub partition: Option<String>,
    /// As Slurm spells it, or such as `4h`.
    pub time: Option<String>,
    pub account: Option<String>,
    pub gpus: Option<u32>,
    /// Of one GPU, where Slurm does not name the kind.
    pub gpu_memory_gb: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Allocation {
    pub partition: String,
    pub gpu_type: Option<String>,
    pub gpus: u32,
    pub cores: u32,
    pub memory_mb: u64,
    pub minutes: u32,
    /// The exact request.
    pub command: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StartPlan {
    pub model: String,
    pub runtime: Runtime,
    pub command: Vec<String>,
    /// All of it. On a compute node Slurm's own CUDA_VISIBLE_DEVICES is added.
    pub environment: BTreeMap<String, String>,
    pub context_tokens: u32,
    /// In words.
    pub fit: String,
    pub is_installed: bool,
    pub is_downloaded: bool,
    /// Null where it runs on this computer.
    pub allocation: Option<Allocation>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    #[default]
    Stopped,
    Checking,
    Queued,
    Loading,
    Ready,
    Failed,
}

impl Stage {
    pub fn is_starting(self) -> bool {
        matches!(self, Self::Checking | Self::Queued | Self::Loading)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RuntimeStatus {
    pub stage: Stage,
    /// The stage in a sentence, with the queue's reason or the step of the loading.
    pub detail: String,
    pub model: Option<String>,
    pub context_tokens: Option<u32>,
    /// Slurm's number for it.
    pub job: Option<String>,
    pub error: Option<Diagnostic>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TaskStatus {
    /// Null once the task has ended.
    pub progress: Option<Progress>,
    pub outcome: Option<TaskOutcome>,
    pub error: Option<Diagnostic>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LocalStatus {
    /// The one under way, or else the last.
    pub task: TaskStatus,
    pub runtime: RuntimeStatus,
}

impl Prospect {
    pub fn words(&self) -> String {
        match &self.obstacle {
            Some(obstacle) => format!("Cannot run here: {}.", obstacle.message),
            None => format!("Runs with {}.", self.fit.as_deref().unwrap_or_default()),
        }
    }
}

impl DownloadPlan {
    /// A model that is meant for another computer need only fit the disk.
    pub fn require_possible(&self) -> Result<()> {
        let is_for_here = self.wanted.for_runtime.is_none() && self.disk_bytes > 0;
        let stops = |obstacle: &Diagnostic| is_for_here || obstacle.code == Code::NoRoom;
        self.prospect.obstacle.clone().filter(stops).map_or(Ok(()), Err)
    }
}

impl StartPlan {
    pub fn require_runtime(&self) -> Result<()> {
        self.is_installed.then_some(()).ok_or_else(|| self.runtime.missing())
    }
}

impl Allocation {
    pub fn needs_consent(&self) -> Diagnostic {
        Code::NeedsAllocation.says(
            format!("the model needs an allocation that you have not agreed to: {}", self.words()),
            "run `heartwood runtime start`, which asks and takes `--partition`, `--account` and `--time`; a script adds `--yes-request-allocation`",
        )
    }

    pub fn words(&self) -> String {
        let gpus = match (self.gpus, &self.gpu_type) {
            (0, _) => String::new(),
            (count, Some(kind)) => format!("{count} × {kind}, "),
            (count, None) => format!("{count} × GPU, "),
        };
        let memory = match self.memory_mb.div_ceil(1024) {
            0 => String::new(),
            gb => format!(" and {gb} GB of memory"),
        };
        format!(
            "{gpus}{} cores{memory} in partition {}, for up to {} h {:02} min",
            self.cores,
            self.partition,
            self.minutes / 60,
            self.minutes % 60
        )
    }
}

/// As people write it.
pub fn size(bytes: u64) -> String {
    match bytes.checked_ilog(1000).unwrap_or(0).min(4) {
        0 => format!("{bytes} B"),
        power => format!(
            "{:.1} {}B",
            bytes as f64 / 1000f64.powi(power.cast_signed()),
            ["k", "M", "G", "T"][power as usize - 1]
        ),
    }
}
