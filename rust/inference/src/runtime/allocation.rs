//! The Slurm job that holds a model: its command, and how it stands.

use std::process::Command;

use heartwood_planner::{Environment, FOR_SLURM};
use heartwood_protocol::local::Allocation;
use heartwood_protocol::wire::KEEPER_ARGUMENT;
use heartwood_protocol::{Code, Diagnostic, Result};

use super::RuntimeUpdate;
use super::launch::text;
use super::output::{self, Cause};
use crate::site::Request;

pub(crate) struct Job {
    pub allocation: Allocation,
    name: String,
    environment: Environment,
}

impl Request {
    pub(super) fn job(self, environment: &Environment, tag: &str) -> Result<Job> {
        let Self { mut allocation, account, srun } = self;
        let own = std::env::current_exe().ok().filter(|own| own.is_file()).ok_or_else(|| {
            Code::RuntimeEnded.says(
                "Heartwood was upgraded or moved while it was running",
                "run `heartwood stop`, then try again",
            )
        })?;
        let Allocation { partition, gpu_type, gpus, cores, memory_mb, minutes, .. } = &allocation;
        let (name, kind) = (
            format!("heartwood-{tag}"),
            gpu_type.as_ref().map(|kind| format!("{kind}:")).unwrap_or_default(),
        );
        let mut command =
            vec![text(&srun), format!("--job-name={name}"), format!("--partition={partition}")];
        command.extend(account.map(|account| format!("--account={account}")));
        command.extend((*gpus > 0).then(|| format!("--gres=gpu:{kind}{gpus}")));
        command.push(format!("--cpus-per-task={cores}"));
        // A node whose memory Slurm does not count has 1 MB, and to ask for none is to ask for all.
        command.extend((*memory_mb > 0).then(|| format!("--mem={memory_mb}M")));
        command.push(format!("--time={minutes}"));
        command.extend(
            ["--nodes=1", "--ntasks=1", "--export=NONE", &text(&own), KEEPER_ARGUMENT]
                .map(str::to_owned),
        );
        allocation.command = command;
        Ok(Job { allocation, name, environment: environment.clone() })
    }
}

impl Job {
    pub(super) fn command(&self) -> Command {
        let mut command = self.environment.command(self.allocation.command[0].as_ref(), FOR_SLURM);
        command.args(&self.allocation.command[1..]);
        command
    }

    /// Asks one of Slurm's programs about this job, of which a project has one at a time.
    fn ask(&self, program: &str, arguments: &[&str]) -> Option<String> {
        let mut command = self.environment.slurm(program).ok()?;
        let own = [
            format!("--name={}", self.name),
            format!("--user={}", rustix::process::getuid().as_raw()),
        ];
        Environment::output(command.args(own).args(arguments)).ok()
    }

    pub(super) fn standing(&self) -> Option<RuntimeUpdate> {
        let listing = self.ask(
            "squeue",
            &["--noheader", "--states=PENDING,CONFIGURING,RUNNING", "--format=%i|%T|%r"],
        )?;
        let [job, state, reason, ..] =
            listing.lines().next()?.trim().split('|').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let reason = match reason {
            _ if state != "PENDING" => "its node is being prepared".to_owned(),
            "Resources" => "it is next, once enough is free (Resources)".to_owned(),
            "Priority" => "other jobs are ahead of it (Priority)".to_owned(),
            "None" => "it has just been submitted".to_owned(),
            other => format!("Slurm's reason is {other:.200}"),
        };
        Some(RuntimeUpdate::Queued { job: format!("{job:.20}"), reason })
    }

    /// `srun` has normally done this already.
    pub(super) fn cancel(&self) {
        self.ask("scancel", &[]);
    }

    /// Why the job ended unasked, from what `srun` printed.
    pub(super) fn ending(&self, complaints: &[String], has_begun: bool) -> Diagnostic {
        let says = |signs: &[&str]| {
            complaints.iter().any(|line| signs.iter().any(|sign| line.contains(sign)))
        };
        let again = "run `heartwood runtime start` to ask for another";
        let (code, why, hint) = if says(&["TIME LIMIT", "exceeded its time limit"]) {
            (
                Code::AllocationEnded,
                format!("reached its time limit of {} minutes", self.allocation.minutes),
                again,
            )
        } else if complaints.iter().any(|line| output::cause(line) == Some(Cause::Memory)) {
            (
                Code::RuntimeMemory,
                "ran out of memory".to_owned(),
                "choose a smaller model, or a partition with larger nodes",
            )
        } else if says(&["PREEMPTION"]) {
            (Code::AllocationEnded, "had to make way for another job".to_owned(), again)
        } else if says(&["CANCELLED", "revoked", "Force Terminated", "Job step aborted"]) {
            (Code::AllocationEnded, "was cancelled".to_owned(), again)
        } else {
            let words = complaints.iter().find(|line| line.contains("error")).or(complaints.last());
            let words = words
                .map_or("no reason was given", |line| line.trim_start_matches("srun: error: "));
            match has_begun {
                true => (Code::AllocationEnded, format!("ended: {words:.300}"), again),
                false => (
                    Code::BadAllocation,
                    format!("did not start: {words:.300}"),
                    "check the partition and the account, and that the compute nodes can see where Heartwood is installed",
                ),
            }
        };
        code.says(format!("the model's Slurm job {why}"), hint)
    }
}
