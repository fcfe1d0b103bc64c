//! Where the project is: this computer, the cluster behind it, and the user's own folders.

mod slurm;

use std::cell::OnceCell;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use heartwood_planner::{Environment, Machine, Needs, Preferences, fit};
use heartwood_project::Stores;
use heartwood_project::private::{ensure_folder, storage};
use heartwood_protocol::local::{Fit, Hardware, Placement, Prospect, Runtime, size};
use heartwood_protocol::{Code, Handover, Result};

pub(crate) use self::slurm::{Cluster, Request};

/// The wheel links CUDA 13.
const LEAST_DRIVER: u32 = 580;

/// Each part is looked at once, when it is first needed.
pub struct Site {
    pub(crate) environment: Environment,
    machine: OnceCell<Machine>,
    cluster: OnceCell<Result<Option<Cluster>>>,
}

/// Where a model would run.
pub(crate) struct Target {
    pub fit: Fit,
    pub words: String,
    pub is_before_ampere: bool,
    pub request: Option<Request>,
}

impl Site {
    pub fn new(handover: &Handover) -> Self {
        let environment = Environment::new(handover);
        Self { environment, machine: OnceCell::new(), cluster: OnceCell::new() }
    }

    pub(crate) fn machine(&self) -> &Machine {
        self.machine.get_or_init(|| Machine::detect(&self.environment))
    }

    pub(crate) fn cluster(&self) -> Result<Option<&Cluster>> {
        let read = self.cluster.get_or_init(|| Cluster::read(&self.environment));
        read.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    /// On this computer, unless the researcher names a partition or only the cluster's GPUs will do.
    pub(crate) fn place(
        &self,
        needs: &Needs,
        context_tokens: Option<u32>,
        placement: &Placement,
    ) -> Result<Target> {
        let (wish, hardware) =
            (Preferences { context_tokens, gpus: placement.gpus }, &self.machine().hardware);
        let here = fit(needs, hardware, wish).map(|fit| Target::new(fit, hardware, None));
        if placement.partition.is_none() && (here.is_ok() || needs.runtime == Runtime::LlamaCpp) {
            return here;
        }
        match (self.cluster()?, &placement.partition) {
            (Some(cluster), named) if named.is_some() || cluster.has_gpus() => {
                let there = cluster.place(needs, wish, placement);
                there.or_else(|error| {
                    if named.is_none() && !hardware.gpus.is_empty() { here } else { Err(error) }
                })
            }
            (_, None) => here,
            (_, Some(_)) => Err(Code::BadAllocation.says(
                "a partition was named, and Slurm's `sinfo` and `srun` are not on PATH",
                "load your cluster's Slurm module, or leave the partition out",
            )),
        }
    }

    pub(crate) fn prospect(&self, needs: &Needs) -> Prospect {
        self.outlook(needs).0
    }

    /// The prospect, and whether it is free of doubt. A doubt is no reason to refuse a download.
    pub(crate) fn outlook(&self, needs: &Needs) -> (Prospect, bool) {
        let possible =
            |words: String, is_sure| (Prospect { fit: Some(words), obstacle: None }, is_sure);
        let generous = Placement { gpu_memory_gb: Some(1000), ..Placement::default() };
        match self.place(needs, None, &Placement::default()) {
            Ok(spot) => match self.driver_doubt(&spot) {
                Some(doubt) => possible(format!("{}, but {doubt}", spot.words), false),
                None => possible(spot.words, true),
            },
            Err(obstacle)
                if obstacle.code == Code::BadAllocation
                    && self.place(needs, None, &generous).is_ok() =>
            {
                let words = "vLLM in a Slurm job, if its GPUs are large enough. Slurm does not say, \
                    so give their memory when you start it";
                possible(words.to_owned(), false)
            }
            Err(obstacle) => (Prospect { fit: None, obstacle: Some(obstacle) }, false),
        }
    }

    pub(crate) fn driver_doubt(&self, spot: &Target) -> Option<String> {
        let is_gpu_here = spot.request.is_none() && spot.fit.runtime == Runtime::Vllm;
        let driver =
            self.machine().driver.filter(|driver| is_gpu_here && *driver < LEAST_DRIVER)?;
        Some(format!(
            "the NVIDIA driver is version {driver}, and vLLM's build needs {LEAST_DRIVER} or later"
        ))
    }

    /// Where runtimes are installed.
    pub(crate) fn data_folder(&self) -> Result<PathBuf> {
        self.out_of_reach(self.stores()?.data, "XDG_DATA_HOME")
    }

    pub(crate) fn cache_folder(&self) -> Result<PathBuf> {
        self.out_of_reach(self.stores()?.cache, "XDG_CACHE_HOME")
    }

    fn stores(&self) -> Result<Stores> {
        Stores::new(|name| self.environment.get(name).map(PathBuf::from)).ok_or_else(|| {
            Code::UnsafeCache.says(
                "this account has no home folder for runtimes and their caches",
                "set HOME to a folder of your own, outside the project",
            )
        })
    }

    /// A runtime loads code and pickles from these folders, outside the sandbox.
    fn out_of_reach(&self, folder: PathBuf, variable: &str) -> Result<PathBuf> {
        let fault = match self.environment.project_around(&folder) {
            Some(project) => {
                format!("lies in the project {}, where the agent can write", project.display())
            }
            None if is_anothers(&folder) => "belongs to another user".to_owned(),
            None => return Ok(folder),
        };
        Err(Code::UnsafeCache.says(
            format!("the runtimes' folder {} {fault}", folder.display()),
            format!("set {variable} to a folder of your own outside every project, or unset it"),
        ))
    }
}

/// Makes one of the user's folders, and `below` in it, closed to everyone else.
pub(crate) fn make_private(own: &Path, below: &str) -> Result<PathBuf> {
    ensure_folder(own)?;
    // Someone else may have made it since it was checked.
    if is_anothers(own) {
        return Err(storage("use", own)(std::io::ErrorKind::PermissionDenied.into()));
    }
    let folder = own.join(below);
    ensure_folder(&folder).map(|()| folder)
}

fn is_anothers(folder: &Path) -> bool {
    let found = [folder.metadata(), folder.symlink_metadata()];
    found.into_iter().flatten().any(|found| found.uid() != rustix::process::geteuid().as_raw())
}

impl Target {
    pub(crate) fn new(fit: Fit, hardware: &Hardware, request: Option<Request>) -> Self {
        let (each, tokens) = (size(fit.memory_bytes), fit.context_tokens);
        let devices = match fit.gpus.first() {
            Some(&first) => format!("{} × {}", fit.gpus.len(), hardware.gpus[first].name),
            None => "the CPU".to_owned(),
        };
        let partition = request
            .as_ref()
            .map(|request| format!(" in partition {}", request.allocation.partition));
        let words = format!(
            "{} on {devices}{}, with a window of {tokens} tokens, in about {each}{}",
            fit.runtime.title(),
            partition.unwrap_or_default(),
            if fit.gpus.len() > 1 { " each" } else { "" },
        );
        let is_old =
            |&at: &usize| hardware.gpus[at].compute_capability.is_some_and(|own| own < 8.0);
        Self { is_before_ampere: fit.gpus.iter().any(is_old), fit, words, request }
    }
}
