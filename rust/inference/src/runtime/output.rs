//! Reading a runtime's output for how far it has got, and for why it ended.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use heartwood_protocol::local::Runtime;
use heartwood_protocol::{Code, Diagnostic};
use signal_hook::consts::SIGKILL;

pub(super) const LOG: &str = "logs/runtime.log";

const STEPS: [(&str, &str); 7] = [
    ("loading model", "reading the weights"),
    ("loading safetensors checkpoint", "reading the weights"),
    ("model loading took", "preparing its kernels, which takes minutes the first time"),
    ("torch.compile took", "warming up"),
    ("capturing cuda graphs", "warming up"),
    ("warming up", "warming up"),
    ("starting vllm server", "opening its socket"),
];

/// The more telling come first: a want of memory also ends in "failed to load model".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    Memory,
    Driver,
    OldRuntime,
    Template,
    Model,
}

const CAUSES: [(Cause, &[&str]); 5] = [
    (
        Cause::Memory,
        &[
            "out of memory",
            "outofmemoryerror",
            "oom-kill",
            "oom_kill",
            "failed to allocate",
            "unable to allocate backend",
            "cannot allocate memory",
            "bad_alloc",
            "no available memory for the cache",
            "larger than the available kv cache",
            "less than desired gpu memory",
        ],
    ),
    (
        Cause::Driver,
        &[
            "driver on your system is too old",
            "driver version is insufficient",
            "no nvidia driver",
            "libcuda.so.1: cannot open",
            "failed to infer device type",
            "no kernel image is available",
            "not supported for the current gpu",
            "unsupported toolchain",
        ],
    ),
    (Cause::OldRuntime, &["invalid argument: --", "unrecognized arguments"]),
    (Cause::Template, &["chat template parsing error", "failed to parse chat template"]),
    (
        Cause::Model,
        &["unknown model architecture", "are not supported for now", "failed to load model"],
    ),
];

pub(super) fn step(line: &str) -> Option<&'static str> {
    let line = line.to_lowercase();
    STEPS.into_iter().find_map(|(sign, step)| line.contains(sign).then_some(step))
}

pub(super) fn cause(line: &str) -> Option<Cause> {
    let line = line.to_lowercase();
    CAUSES
        .into_iter()
        .find_map(|(cause, signs)| signs.iter().any(|sign| line.contains(sign)).then_some(cause))
}

/// In our own words, since the runtime's can repeat a prompt. `when` completes "it ended".
pub(super) fn failure(
    runtime: Runtime,
    cause: Option<Cause>,
    status: Option<ExitStatus>,
    when: &str,
) -> Diagnostic {
    let was_killed = status.and_then(|status| status.signal()) == Some(SIGKILL);
    let (code, why, hint) = match cause {
        Some(Cause::Memory) => (Code::RuntimeMemory, "it ran out of memory", SMALLER),
        None if was_killed => (
            Code::RuntimeMemory,
            "it was killed, which most often means that memory ran out",
            SMALLER,
        ),
        Some(Cause::Driver) => (
            Code::RuntimeDriver,
            "the GPU or its driver is missing or too old",
            "run `nvidia-smi`: vLLM needs driver 580 or later; or choose a model for the CPU",
        ),
        Some(Cause::OldRuntime) => (
            Code::RuntimeEnded,
            "it does not know an option that Heartwood needs",
            "update it, or take it off PATH and run `heartwood runtime install`",
        ),
        Some(Cause::Template) => {
            (Code::NoToolSupport, "it cannot use the model's chat template", OTHER)
        }
        Some(Cause::Model) => (Code::RuntimeEnded, "it cannot load this model", OTHER),
        None => (Code::RuntimeEnded, "", "try again, or choose another model"),
    };
    let why = if why.is_empty() {
        status.map(|status| status.to_string()).unwrap_or_default()
    } else {
        why.to_owned()
    };
    code.says(
        format!("{} ended {when}: {why}", runtime.title()),
        format!("{hint}; .heartwood/{LOG} has what it printed as it started"),
    )
}

const SMALLER: &str = "close what else uses the memory, lower the window with `heartwood setup --context-tokens N`, or choose a smaller model";
const OTHER: &str = "choose another model, or a newer runtime";
