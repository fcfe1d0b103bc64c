//! Where the project is: this computer, the cluster behind it, and the user's own folders.

use std::cell::OnceCell;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use heartwood_planner::{Environment, Machine, Needs, Wish, catalog, fit};
use heartwood_project::private::{ensure_folder, storage};
use heartwood_project::{Project, Stores};
use heartwood_protocol::local::{
    Fit, Hardware, Managed, ManagedModel, ModelCard, Placement, Prospect, Runtime, size,
};
use heartwood_protocol::{Code, Handover, Result};

use crate::runtime::allocation::Request;
use crate::runtime::slurm::Cluster;
use crate::{Manifest, Store};

/// The wheel links CUDA 13.
const LEAST_DRIVER: u32 = 580;

/// Each part is looked at once, when it is first needed.
pub struct Site {
    pub(crate) environment: Environment,
    machine: OnceCell<Machine>,
    cluster: OnceCell<Result<Option<Cluster>>>,
}

/// Where a model would run.
pub(crate) struct Spot {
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

    fn cluster(&self) -> Result<Option<&Cluster>> {
        let read = self.cluster.get_or_init(|| Cluster::read(&self.environment));
        read.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    /// On this computer, unless the researcher names a partition or only the cluster's GPUs will do.
    pub(crate) fn place(
        &self,
        needs: &Needs,
        context_tokens: Option<u32>,
        placement: &Placement,
    ) -> Result<Spot> {
        let (wish, hardware) =
            (Wish { context_tokens, gpus: placement.gpus }, &self.machine().hardware);
        let here = fit(needs, hardware, wish).map(|fit| Spot::new(fit, hardware, None));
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
    fn outlook(&self, needs: &Needs) -> (Prospect, bool) {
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

    pub(crate) fn driver_doubt(&self, spot: &Spot) -> Option<String> {
        let is_gpu_here = spot.request.is_none() && spot.fit.runtime == Runtime::Vllm;
        let driver =
            self.machine().driver.filter(|driver| is_gpu_here && *driver < LEAST_DRIVER)?;
        Some(format!(
            "the NVIDIA driver is version {driver}, and vLLM's build needs {LEAST_DRIVER} or later"
        ))
    }

    /// That of the project's model, or else that of the best model that could run here.
    pub fn fitting_runtime(&self, project: Option<&Project>) -> Runtime {
        let own = |project: &Project| {
            let id = project.settings().ok()?.require_local_model().ok()?.id.clone();
            let downloaded = Store::new(project).find(&id).ok()?.map(|own| own.runtime);
            downloaded.or_else(|| Some(catalog::named(&id)?.needs.runtime))
        };
        let best = || {
            catalog::entries()
                .iter()
                .map(|entry| &entry.needs)
                .find(|needs| self.prospect(needs).fit.is_some())
        };
        project.and_then(own).or_else(|| Some(best()?.runtime)).unwrap_or(Runtime::LlamaCpp)
    }

    /// What the researcher should know of a model that is here already.
    pub fn cautions(&self, store: &Store, manifest: &Manifest) -> Result<Vec<String>> {
        let mut description = store.describe(manifest)?;
        let prospect = self.prospect(&description.needs);
        description.warnings.extend(prospect.obstacle.is_some().then(|| prospect.words()));
        Ok(description.warnings)
    }

    pub fn managed(&self, store: &Store) -> Result<Managed> {
        let row = |card: ModelCard, prospect, is_downloaded| ManagedModel {
            card,
            prospect,
            is_downloaded,
            is_recommended: false,
        };
        let (mut own, mut models) = (store.list()?, Vec::new());
        for entry in catalog::entries() {
            let is_downloaded = own.extract_if(.., |own| own.id == entry.id).count() > 0;
            models.push(row(entry.card(), self.prospect(&entry.needs), is_downloaded));
        }
        if let Some(best) = catalog::entries().iter().position(|entry| self.outlook(&entry.needs).1)
        {
            models[best].is_recommended = true;
        }
        for manifest in own {
            let prospect = match store.describe(&manifest) {
                Ok(description) => self.prospect(&description.needs),
                Err(obstacle) => Prospect { fit: None, obstacle: Some(obstacle) },
            };
            models.push(row(manifest.card(), prospect, true));
        }
        let cluster = self.cluster();
        let silence =
            cluster.as_ref().err().map(|error| format!("No partition is used: {}.", error.message));
        Ok(Managed {
            models,
            hardware: self.machine().hardware.clone(),
            partitions: cluster.ok().flatten().map(Cluster::words).unwrap_or_default(),
            installed: Runtime::ALL
                .into_iter()
                .filter(|&runtime| self.program(runtime).is_some())
                .collect(),
            warnings: self.machine().warning.clone().into_iter().chain(silence).collect(),
        })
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

impl Spot {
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
