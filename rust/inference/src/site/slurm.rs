//! Slurm: which nodes there are, and the smallest request that holds a model.

use std::path::PathBuf;

use heartwood_planner::{
    Environment, FOR_SLURM, Needs, Preferences, fit, is_slurm_name, known_gpu, slurm_minutes,
};
use heartwood_protocol::local::{Allocation, Gpu, Hardware, Placement, Runtime};
use heartwood_protocol::{Code, Diagnostic, Result};

use crate::site::Target;

const USUAL_MINUTES: u32 = 120;
/// In less, a large model has hardly loaded before its job ends.
const USEFUL_MINUTES: u32 = 30;
const CORES: u32 = 8;
const MIB: u64 = 1 << 20;

pub(crate) struct Request {
    /// Without its command.
    pub allocation: Allocation,
    pub account: Option<String>,
    pub srun: PathBuf,
}

pub(crate) struct Cluster {
    srun: PathBuf,
    rows: Vec<Nodes>,
}

/// The nodes of one partition that are alike, as far as one kind of GPU goes.
#[derive(Clone, Debug, PartialEq)]
struct Nodes {
    partition: String,
    is_default: bool,
    is_open: bool,
    gpu_type: Option<String>,
    gpus: u32,
    memory_mb: u64,
    cores: u32,
    minutes: Option<u32>,
    state: String,
}

impl Cluster {
    /// `None` where there is no Slurm.
    pub(crate) fn read(environment: &Environment) -> Result<Option<Self>> {
        let Some((sinfo, srun)) = environment.find("sinfo").zip(environment.find("srun")) else {
            return Ok(None);
        };
        let mut command = environment.command(&sinfo, FOR_SLURM);
        let listing = Environment::output(command.args([
            "--noheader",
            "--exact",
            "--format=%P|%G|%a|%m|%c|%l|%t",
        ]));
        let listing = listing.map_err(|error| {
            Code::BadAllocation.says(
                format!("Slurm's `sinfo` failed: {error}"),
                "try again, or ask the cluster's administrators",
            )
        })?;
        Ok(Some(Self { srun, rows: listing.lines().filter_map(Nodes::parse).flatten().collect() }))
    }

    pub(crate) fn has_gpus(&self) -> bool {
        self.rows.iter().any(|nodes| nodes.gpus > 0)
    }

    pub(crate) fn words(&self) -> Vec<String> {
        let words = |nodes: &Nodes| {
            let gpus = match nodes.gpus {
                0 => "no GPU".to_owned(),
                count => format!("{count} × {}", nodes.gpu_type.as_deref().unwrap_or("GPU")),
            };
            let limit = nodes
                .minutes
                .map_or("no time limit".to_owned(), |minutes| format!("up to {minutes} min"));
            format!(
                "{}: {gpus}, {limit}, {}",
                nodes.partition,
                if nodes.is_open { &nodes.state } else { "closed" }
            )
        };
        self.rows.iter().map(words).collect()
    }

    /// Prefers nodes that allow enough time, then those that may have room now, then the default partition.
    pub(crate) fn place(
        &self,
        needs: &Needs,
        wish: Preferences,
        placement: &Placement,
    ) -> Result<Target> {
        let minutes = placement.time.as_deref().map(|time| {
            slurm_minutes(time).filter(|minutes| *minutes > 0).ok_or_else(|| {
                refuse(
                    format!("`{time:.40}` is not a length of time"),
                    "give minutes, HOURS:MINUTES:SECONDS, DAYS-HOURS, or such as 4h",
                )
            })
        });
        let minutes = minutes.transpose()?;
        if let Some(account) = placement.account.as_ref().filter(|account| !is_slurm_name(account))
        {
            return Err(refuse(
                format!("`{account:.80}` cannot be an account's name"),
                "give it as `sacctmgr` shows it",
            ));
        }
        let is_meant = |nodes: &&Nodes| {
            placement.partition.as_ref().map_or(nodes.gpus > 0, |name| *name == nodes.partition)
        };
        let mut rows: Vec<_> = self.rows.iter().filter(is_meant).collect();
        rows.sort_by_key(|nodes| {
            (
                !nodes.is_usable(),
                nodes.gpus == 0,
                nodes.minutes.is_some_and(|limit| limit < minutes.unwrap_or(USEFUL_MINUTES)),
                !matches!(nodes.state(), "idle" | "mix"),
                !nodes.is_default,
            )
        });
        let mut spots = rows
            .iter()
            .map(|nodes| self.place_on(nodes, needs, wish, placement, minutes))
            .peekable();
        let first = spots.peek().map(|first| first.as_ref().err().cloned());
        spots.find_map(Result::ok).ok_or_else(|| {
            first.flatten().unwrap_or_else(|| {
                let mut names: Vec<_> =
                    self.rows.iter().map(|nodes| nodes.partition.as_str()).collect();
                names.sort_unstable();
                names.dedup();
                let named = placement.partition.as_deref().unwrap_or_default();
                refuse(
                    format!("there is no partition `{named:.80}`"),
                    &format!("name one of these: {}", names.join(", ")),
                )
            })
        })
    }

    fn place_on(
        &self,
        nodes: &Nodes,
        needs: &Needs,
        wish: Preferences,
        placement: &Placement,
        minutes: Option<u32>,
    ) -> Result<Target> {
        let (partition, another) =
            (&nodes.partition, "name another partition; `heartwood models managed` lists them");
        if !nodes.is_open {
            return Err(refuse(format!("the partition {partition} is closed"), another));
        } else if !nodes.is_usable() {
            return Err(refuse(
                format!("no node of {partition} takes jobs now ({})", nodes.state),
                another,
            ));
        } else if let Some(limit) =
            nodes.minutes.filter(|limit| minutes.is_some_and(|minutes| minutes > *limit))
        {
            // Slurm would keep such a job waiting for ever.
            return Err(refuse(
                format!("a job in {partition} may run for at most {limit} minutes"),
                "ask for less time",
            ));
        } else if wish.gpus.is_some_and(|gpus| gpus > nodes.gpus) {
            return Err(refuse(
                format!("the nodes of {partition} have {} GPUs each", nodes.gpus),
                "ask for fewer",
            ));
        }
        let name = nodes.gpu_type.clone().unwrap_or("GPU".to_owned());
        let gpu = match (known_gpu(&name), placement.gpu_memory_gb) {
            _ if nodes.gpus == 0 || needs.runtime == Runtime::LlamaCpp => None,
            (known, Some(gb)) => Some(Gpu {
                name,
                memory_bytes: u64::from(gb) * 1_000_000_000,
                compute_capability: known.and_then(|gpu| gpu.compute_capability),
            }),
            (known @ Some(_), None) => known,
            (None, None) => {
                return Err(refuse(
                    format!("Slurm does not say how much memory the GPUs of {partition} have"),
                    "give it in GB: `heartwood runtime start --gpu-memory N`, or in the page under Where to run it",
                ));
            }
        };
        let gpus = gpu.into_iter().cycle().take(nodes.usable_gpus() as usize).collect();
        let hardware = Hardware { memory_bytes: nodes.memory_mb.saturating_mul(MIB), gpus };
        let fit = fit(needs, &hardware, wish).map_err(|mut error| {
            error.message = format!("in the partition {partition}, {}", error.message);
            error
        })?;
        let (weights_mb, gpus) =
            (needs.weight_bytes / MIB, wish.gpus.unwrap_or(fit.gpus.len() as u32));
        let memory_mb = match needs.runtime {
            // The weights pass through memory, and compiling kernels takes much more.
            Runtime::Vllm => (3 * weights_mb + 16 * 1024).min(weights_mb + 64 * 1024),
            Runtime::LlamaCpp => fit.memory_bytes / MIB * 5 / 4 + 1024,
        };
        let allocation = Allocation {
            partition: partition.clone(),
            gpu_type: nodes.gpu_type.clone().filter(|_| gpus > 0),
            gpus,
            // No more than these GPUs' share of the node.
            cores: CORES.saturating_mul(gpus.max(1)).min(if gpus == 0 {
                nodes.cores
            } else {
                (nodes.cores / nodes.gpus * gpus).max(1)
            }),
            memory_mb: memory_mb.next_multiple_of(1024).min(nodes.memory_mb / 10 * 9),
            minutes: minutes
                .unwrap_or(nodes.minutes.map_or(USUAL_MINUTES, |limit| limit.min(USUAL_MINUTES))),
            command: Vec::new(),
        };
        let request =
            Request { allocation, account: placement.account.clone(), srun: self.srun.clone() };
        Ok(Target::new(fit, &hardware, Some(request)))
    }
}

impl Nodes {
    /// A row of `sinfo`, such as `gpu*|gpu:nvidia_l40s:2(S:0-1)|up|128000|16|2:00:00|idle`.
    fn parse(line: &str) -> Option<Vec<Self>> {
        let [partition, resources, availability, memory, cores, limit, state] =
            line.trim().split('|').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let plain = Self {
            partition: Some(partition.trim_end_matches('*'))
                .filter(|name| is_slurm_name(name))?
                .to_owned(),
            is_default: partition.ends_with('*'),
            is_open: availability == "up",
            gpu_type: None,
            gpus: 0,
            memory_mb: memory.trim_end_matches('+').parse().ok()?,
            cores: cores.trim_end_matches('+').parse().ok()?,
            minutes: slurm_minutes(limit),
            state: state.to_owned(),
        };
        let with_gpus = |resource: &str| {
            let rest = resource.split('(').next()?.strip_prefix("gpu:")?;
            let (kind, count) =
                rest.rsplit_once(':').map_or((None, rest), |(kind, count)| (Some(kind), count));
            Some(Self {
                gpu_type: kind.filter(|kind| is_slurm_name(kind)).map(str::to_owned),
                gpus: count.parse().ok()?,
                ..plain.clone()
            })
        };
        let kinds: Vec<_> = resources.split(',').filter_map(with_gpus).collect();
        Some(if kinds.is_empty() { vec![plain] } else { kinds })
    }

    /// Without the mark that says, for one, that they are powered down until they are needed.
    fn state(&self) -> &str {
        self.state.trim_end_matches(|c: char| !c.is_ascii_alphabetic())
    }

    /// A model cannot be spread over slices of GPUs, which are named as in `a100_1g.5gb`.
    fn usable_gpus(&self) -> u32 {
        let is_slice =
            self.gpu_type.as_ref().is_some_and(|kind| kind.contains("g.") && kind.ends_with("gb"));
        self.gpus.min(if is_slice { 1 } else { 64 })
    }

    /// A partition stays `up` when all its nodes are drained. `*` marks those that do not answer.
    fn is_usable(&self) -> bool {
        self.is_open
            && matches!(self.state(), "idle" | "mix" | "alloc" | "comp" | "plnd")
            && !self.state.ends_with('*')
    }
}

fn refuse(why: String, hint: &str) -> Diagnostic {
    Code::BadAllocation.says(why, hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_slurm_reads_them() {
        let spellings = ["90", "89:30", "1:30:00", "0-1:30", "0-01:30:00", "90m", " 90 MIN"];
        assert_eq!(spellings.map(slurm_minutes), [Some(90); 7]);
        assert_eq!(["1-0", "24h", "1d"].map(slurm_minutes), [Some(1440); 3]);
        assert_eq!(
            ["infinite", "", "-5", "1:2:3:4", "1.5h", "4294967295d"].map(slurm_minutes),
            [None; 6]
        );
    }

    #[test]
    fn a_node_is_read_for_each_kind_of_gpu_and_its_state() {
        let read = |resources: &str, state: &str| {
            let rows =
                Nodes::parse(&format!("gpu*|{resources}|up|128000+|16|2:00:00|{state}")).unwrap();
            rows.into_iter()
                .map(|nodes| (nodes.is_usable(), nodes.gpu_type, nodes.gpus))
                .collect::<Vec<_>>()
        };
        assert_eq!(read("(null)", "idle~"), [(true, None, 0)]);
        assert_eq!(read("gpu:4(S:0,1),shard:8", "drain"), [(false, None, 4)]);
        assert_eq!(
            read("gpu:t4:1,gpu:a100:2(S:0-1)", "mix*"),
            [(false, Some("t4".into()), 1), (false, Some("a100".into()), 2)]
        );
    }
}
