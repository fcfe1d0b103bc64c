//! Local models, and the plans for them.

use heartwood_protocol::local::{DownloadPlan, Hardware, Progress, Runtime, size};

/// What installing it involves.
pub fn installation(runtime: &Runtime) -> &'static str {
    match runtime {
        Runtime::LlamaCpp => "conda-forge's build for CPUs, a download of about 200 MB",
        Runtime::Vllm => "vLLM and PyTorch from your package index, about 10 GB on disk",
    }
}

pub fn progress(progress: &Progress) -> String {
    match progress.total_bytes {
        0 => progress.step.clone(),
        total => format!("{}: {} of {}", progress.step, size(progress.done_bytes), size(total)),
    }
}

pub fn transfer(plan: &DownloadPlan) -> String {
    let then = if plan.converts { ", then converted for llama.cpp" } else { "" };
    match plan.download_bytes {
        0 => "nothing, since you have a verified copy".to_owned(),
        bytes => format!("{} from {}{then}", size(bytes), plan.hub),
    }
}

pub fn space(plan: &DownloadPlan) -> String {
    let free = if plan.free_bytes == u64::MAX {
        String::new()
    } else {
        format!(", of {} free", size(plan.free_bytes))
    };
    format!("up to {} more in this project{free}", size(plan.disk_bytes))
}

pub const EXPOSURE: &str =
    "Your work crosses the cluster's own network unencrypted, as a job's output does.";

pub fn hardware(hardware: &Hardware) -> String {
    let kinds = hardware
        .gpus
        .chunk_by(|a, b| a.name == b.name)
        .map(|same| format!("{} × {} ({})", same.len(), same[0].name, size(same[0].memory_bytes)));
    let gpus = Some(kinds.collect::<Vec<_>>().join(", ")).filter(|gpus| !gpus.is_empty());
    format!("{} of memory, {}", size(hardware.memory_bytes), gpus.as_deref().unwrap_or("no GPU"))
}
