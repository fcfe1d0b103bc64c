//! The command and the whole environment of a runtime. Nothing is inherited: whatever the caller has
//! set, a cache that is not named here is not used, and no key is passed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use heartwood_planner::{GPU_SHARE, Needs, catalog};
use heartwood_protocol::local::{Placement, Runtime, StartPlan};
use heartwood_protocol::{Result, random_hex};

use super::allocation::Job;
use super::last_placement;
use crate::models::absent;
use crate::site::Target;
use crate::{Site, Store};

pub(super) const SOCKET: &str = "model.sock";
/// A socket's path has at most 107 bytes, and vLLM makes some with long names.
const LONGEST_TMPDIR: usize = 30;

/// Each is a folder in the project's own cache.
const CACHES: [(&str, &str); 11] = [
    ("HOME", "home"),
    ("XDG_CACHE_HOME", "cache"),
    ("XDG_CONFIG_HOME", "config"),
    ("HF_HOME", "huggingface"),
    ("CUDA_CACHE_PATH", "cuda"),
    ("VLLM_CACHE_ROOT", "vllm"),
    ("VLLM_CONFIG_ROOT", "vllm-config"),
    ("TRITON_CACHE_DIR", "triton"),
    ("TORCHINDUCTOR_CACHE_DIR", "inductor"),
    ("FLASHINFER_WORKSPACE_BASE", "flashinfer"),
    ("OUTLINES_CACHE_DIR", "outlines"),
];
/// How many of them llama.cpp gets too.
const COMMON_CACHES: usize = 5;

const FOR_VLLM: [(&str, &str); 13] = [
    // The inference process would deserialize whatever it found there.
    ("VLLM_V1_USE_OUTLINES_CACHE", "0"),
    ("VLLM_NO_USAGE_STATS", "1"),
    ("DO_NOT_TRACK", "1"),
    ("HF_HUB_OFFLINE", "1"),
    ("HF_HUB_DISABLE_TELEMETRY", "1"),
    ("TRANSFORMERS_OFFLINE", "1"),
    // Its workers find each other over TCP, which must not face the network.
    ("VLLM_HOST_IP", "127.0.0.1"),
    ("VLLM_LOOPBACK_IP", "127.0.0.1"),
    ("GLOO_SOCKET_IFNAME", "lo"),
    ("NCCL_SOCKET_IFNAME", "lo"),
    // The order in which nvidia-smi numbers them.
    ("CUDA_DEVICE_ORDER", "PCI_BUS_ID"),
    ("PYTHONNOUSERSITE", "1"),
    ("PYTHONUNBUFFERED", "1"),
];

const SHORT_MINUTES: u32 = 15;

pub struct Launch {
    pub shown: StartPlan,
    pub has_tool_parser: bool,
    /// The user's cache, and this project's part below it.
    pub(super) cache: (PathBuf, String),
    /// For the runtime's socket, wherever that runs, and for the service's end of the relay.
    pub(super) folders: [PathBuf; 2],
    pub(super) job: Option<Job>,
    pub(super) placement: Placement,
}

impl Launch {
    /// For the project's model. It needs neither the runtime nor, for a model of the catalog, its files.
    pub fn plan(site: &Site, store: &Store, placement: &Placement) -> Result<Self> {
        let project = store.project;
        let settings = project.settings()?;
        let settings = settings.require_local_model()?;
        project.grant(settings.service())?;
        let own = store.find(&settings.id)?;
        let (id, needs, file, mut warnings) = match (&own, catalog::named(&settings.id)) {
            (Some(own), _) => {
                let description = store.describe(own)?;
                (
                    own.id.clone(),
                    description.needs,
                    description.weights[0].clone(),
                    description.warnings,
                )
            }
            (None, Some(entry)) => (
                entry.id.clone(),
                entry.needs.clone(),
                entry.file.clone().unwrap_or(crate::models::CONVERTED.to_owned()),
                Vec::new(),
            ),
            (None, None) => return Err(absent(&settings.id)),
        };
        // No two projects share one: what a runtime has compiled, it later loads as code.
        let cache = (site.cache_folder()?, format!("runtimes/{}", project.tag()));
        let place = |placement: &Placement| site.place(&needs, settings.context_tokens, placement);
        let planned = place(placement);
        let is_open = *placement == Placement::default()
            && !planned.as_ref().is_ok_and(|spot| spot.request.is_none());
        let habit =
            last_placement::read(project).filter(|_| is_open && needs.runtime == Runtime::Vllm);
        let (spot, placement) = match habit.and_then(|habit| Some((place(&habit).ok()?, habit))) {
            Some(as_before) => as_before,
            None => (planned?, placement.clone()),
        };
        let installed = site.program(needs.runtime);
        let program = installed.clone().map_or_else(|| site.own_program(needs.runtime), Ok)?;

        let temporary = site
            .environment
            .get("TMPDIR")
            .filter(|folder| folder.starts_with('/') && folder.len() <= LONGEST_TMPDIR);
        let temporary = temporary
            .map(Path::new)
            .filter(|folder| folder.is_dir() && site.environment.project_around(folder).is_none());
        // This computer's TMPDIR may not be on a compute node.
        let folders = [temporary.filter(|_| spot.request.is_none()), temporary].map(|folder| {
            folder.unwrap_or(Path::new("/tmp")).join(format!(
                "heartwood-{}-{}",
                project.tag(),
                random_hex(4)
            ))
        });
        let socket = text(&folders[0].join(SOCKET));
        let arguments = match needs.runtime {
            Runtime::LlamaCpp => llama_cpp(&store.path(&id).join(file), &id, &socket, &spot),
            Runtime::Vllm => vllm(&store.path(&id), &id, &socket, &spot, &needs),
        };
        let environment = environment(site, &program, &cache.0.join(&cache.1), &folders[0], &spot);

        warnings
            .extend(site.driver_doubt(&spot).map(|doubt| format!("It may not start: {doubt}.")));
        if spot.request.as_ref().is_some_and(|request| request.allocation.minutes < SHORT_MINUTES) {
            warnings.push(
                "That is very little time: loading alone can take minutes. Slurm \
                 reads 4:00 as four minutes, and 4h is four hours."
                    .to_owned(),
            );
        }
        if spot.request.is_none() && (placement.time.is_some() || placement.account.is_some()) {
            warnings.push(
                "It runs on this computer, so the time and the account do not \
                 apply. Name a partition to use Slurm."
                    .to_owned(),
            );
        }
        let job = spot
            .request
            .map(|request| request.job(&site.environment, &project.tag()))
            .transpose()?;
        let shown = StartPlan {
            model: id,
            runtime: needs.runtime,
            command: [text(&program)].into_iter().chain(arguments).collect(),
            environment,
            context_tokens: spot.fit.context_tokens,
            fit: spot.words,
            is_installed: installed.is_some(),
            is_downloaded: own.is_some(),
            allocation: job.as_ref().map(|job| job.allocation.clone()),
            warnings,
        };
        let has_tool_parser = needs.runtime == Runtime::LlamaCpp || needs.tool_parser.is_some();
        Ok(Self { shown, has_tool_parser, cache, folders, job, placement })
    }
}

fn llama_cpp(file: &Path, id: &str, socket: &str, spot: &Target) -> Vec<String> {
    // Left alone, it would count the node's cores, and not the job's or the container's.
    let here =
        || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(16) as u32);
    let threads = spot.request.as_ref().map_or_else(here, |request| request.allocation.cores);
    let (file, tokens, threads) =
        (text(file), spot.fit.context_tokens.to_string(), threads.to_string());
    let own = [
        "--model",
        &file,
        "--alias",
        id,
        "--host",
        socket,
        "--ctx-size",
        &tokens,
        "--threads",
        &threads,
    ];
    // Thinking takes a CPU minutes, and the cache of prompts would take 8 GiB more.
    let fixed = "--parallel 1 --cache-ram 0 --jinja --reasoning off --offline --no-ui --no-slots";
    own.into_iter().chain(fixed.split(' ')).map(str::to_owned).collect()
}

fn vllm(folder: &Path, id: &str, socket: &str, spot: &Target, needs: &Needs) -> Vec<String> {
    let numbers = [
        spot.fit.context_tokens.to_string(),
        spot.fit.gpus.len().to_string(),
        GPU_SHARE.to_string(),
    ];
    let folder = text(folder);
    let mut words = vec![
        "serve",
        &folder,
        "--served-model-name",
        id,
        "--uds",
        socket,
        "--load-format",
        "safetensors",
    ];
    words.extend(["--max-model-len", &numbers[0], "--tensor-parallel-size", &numbers[1]]);
    // One researcher has few sessions, and room for more would come out of the window.
    words.extend(["--gpu-memory-utilization", &numbers[2], "--max-num-seqs", "8"]);
    if let Some(parser) = &needs.tool_parser {
        words.extend(["--enable-auto-tool-choice", "--tool-call-parser", parser]);
    }
    if let Some(parser) = &needs.reasoning_parser {
        words.extend(["--reasoning-parser", parser]);
    }
    // A T4 has no BF16, and no memory to spare for CUDA graphs.
    if spot.is_before_ampere {
        words.extend(["--dtype", "float16", "--enforce-eager"]);
    }
    words.into_iter().map(str::to_owned).collect()
}

fn environment(
    site: &Site,
    program: &Path,
    cache: &Path,
    folder: &Path,
    spot: &Target,
) -> BTreeMap<String, String> {
    let is_vllm = spot.fit.runtime == Runtime::Vllm;
    let mut environment = site.environment.only("USER LOGNAME LD_LIBRARY_PATH CUDA_HOME");
    let mut set = |name: &str, value: String| drop(environment.insert(name.to_owned(), value));
    // vLLM compiles kernels as it starts, with tools from its own environment and the system's.
    let path = site.environment.get("PATH").unwrap_or("/usr/bin:/bin");
    set("PATH", format!("{}:{path}", text(program.parent().unwrap_or(program))));
    set("LANG", "C.UTF-8".to_owned());
    set("TMPDIR", text(folder));
    for (name, part) in &CACHES[..if is_vllm { CACHES.len() } else { COMMON_CACHES }] {
        set(name, text(&cache.join(part)));
    }
    if is_vllm {
        set("VLLM_RPC_BASE_PATH", text(folder));
        FOR_VLLM.into_iter().for_each(|(name, value)| set(name, value.to_owned()));
    }
    let devices = match (&spot.request, is_vllm) {
        (Some(_), _) => None,
        (None, true) => Some(
            spot.fit
                .gpus
                .iter()
                .map(|&at| site.machine().devices[at].as_str())
                .collect::<Vec<_>>()
                .join(","),
        ),
        (None, false) => site.environment.get("CUDA_VISIBLE_DEVICES").map(str::to_owned),
    };
    devices.into_iter().for_each(|devices| set("CUDA_VISIBLE_DEVICES", devices));
    environment
}

pub(super) fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
