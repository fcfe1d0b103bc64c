//! Asking Slurm to run a job, how the job stands, and to stop it. A job is known by its name, which
//! is on the record before Slurm hears of it.

use std::io;
use std::path::Path;

use heartwood_planner::Environment;
use heartwood_protocol::wire::JOB_ARGUMENT;
use heartwood_protocol::{JobName, Platform};

use super::folder::Folder;
use crate::action::JobCall;

pub(super) const LOG: &str = "slurm.log";

/// What the runner needs to find the user's folders and the policy. None is a secret.
const FOR_RUNNER: &str = "HOME XDG_STATE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_CACHE_HOME \
    HEARTWOOD_POLICY LD_LIBRARY_PATH";
/// These are the node's to set.
const FROM_NODE: [&str; 2] = ["TMPDIR", "CUDA_VISIBLE_DEVICES"];
const ENDED: &str =
    "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT";

pub(super) enum SlurmState {
    /// With Slurm's number, and its reason if the job waits.
    Present(String, Option<String>),
    /// With its last state, if Slurm still knows it.
    Gone(Option<String>),
}

/// Returns Slurm's number for the job, which waits for those whose numbers are in `after`.
pub(super) fn submit(
    cluster: &Environment,
    root: &Path,
    folder: &Folder,
    call: &JobCall,
    after: &[String],
) -> io::Result<String> {
    let own = std::env::current_exe().ok().filter(|own| own.is_file());
    let own = own.ok_or_else(|| io::Error::other("Heartwood was upgraded while it was running"))?;
    let ours = FOR_RUNNER
        .split_ascii_whitespace()
        .chain([Platform::VARIABLE])
        .filter_map(|name| Some(format!("{name}={}", quoted(&std::env::var(name).ok()?))));
    let nodes = FROM_NODE.map(|name| format!("${{{name}+\"{name}=${name}\"}}"));
    let script = format!(
        "cd {} && exec /usr/bin/env -i {} {} {JOB_ARGUMENT} {}",
        quoted(&root.to_string_lossy()),
        ours.chain(nodes).collect::<Vec<_>>().join(" "),
        quoted(&own.to_string_lossy()),
        folder.name,
    );
    let mut command = cluster.slurm("sbatch")?;
    command
        .args(["--parsable", "--no-requeue", "--export=NONE", "--nodes=1", "--ntasks=1"])
        .args([format!("--job-name={}", name(&folder.name)), format!("--output={LOG}")])
        .args(call.slurm.iter().flat_map(|flags| flags.split(' ')))
        .args((!after.is_empty()).then(|| format!("--dependency=afterany:{}", after.join(":"))))
        .arg("--chdir")
        .arg(&folder.path)
        .args(["--wrap", &script]);
    let said = Environment::output(&mut command)?;
    let id = said.lines().last().and_then(|line| line.split(';').next()).unwrap_or_default();
    Ok(format!("{:.40}", id.trim()))
}

pub(super) fn standing(cluster: &Environment, job: &JobName) -> io::Result<SlurmState> {
    // Without `--all`, a job in a hidden partition is not listed.
    let flags = ["--all", "--noheader", "--states=all", "--format=%i|%T|%r"];
    let listing = Environment::output(cluster.slurm("squeue")?.args(only(job)).args(flags))?;
    let fields = |line: &str| {
        <[String; 3]>::try_from(line.trim().splitn(3, '|').map(str::to_owned).collect::<Vec<_>>())
    };
    Ok(match listing.lines().find_map(|line| fields(line).ok()) {
        None => SlurmState::Gone(None),
        Some([_, state, _]) if ENDED.split(' ').any(|ended| ended == state) => {
            SlurmState::Gone(Some(state))
        }
        Some([id, state, reason]) => {
            SlurmState::Present(id, Some(reason).filter(|why| state == "PENDING" && why != "None"))
        }
    })
}

pub(super) fn cancel(cluster: &Environment, job: &JobName) -> io::Result<()> {
    Environment::output(cluster.slurm("scancel")?.args(only(job))).map(drop)
}

/// Why Slurm ended a job, from the line that it writes first.
pub(super) fn verdict(log: &str) -> Option<&'static str> {
    let signs = [
        ("DUE TO TIME LIMIT", "reached its time limit in Slurm, and was ended"),
        ("DUE TO PREEMPTION", "had to make way for another Slurm job"),
        ("oom-kill", "ran out of the memory that it had asked Slurm for"),
        ("oom_kill", "ran out of the memory that it had asked Slurm for"),
        ("CANCELLED AT", "was cancelled through Slurm"),
    ];
    signs.into_iter().find(|(sign, _)| log.contains(sign)).map(|(_, verdict)| verdict)
}

fn name(job: &JobName) -> String {
    format!("heartwood-{job}")
}

fn only(job: &JobName) -> [String; 2] {
    [format!("--name={}", name(job)), format!("--user={}", rustix::process::getuid().as_raw())]
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
