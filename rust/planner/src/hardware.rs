//! What this computer has, as far as this process may use it.

use std::fs;
use std::path::Path;

use heartwood_protocol::local::{Gpu, Hardware};

use crate::Environment;

const MIB: u64 = 1 << 20;

/// Name, MiB as the driver reports them, and compute capability. Of two sizes, the smaller.
const KNOWN: [(&str, u64, f64); 21] = [
    ("k80", 11_441, 3.7),
    ("p4", 7680, 6.1),
    ("p40", 23_040, 6.1),
    ("p100", 16_384, 6.0),
    ("v100", 16_384, 7.0),
    ("v100s", 32_768, 7.0),
    ("t4", 15_360, 7.5),
    ("a30", 24_576, 8.0),
    ("a100", 40_960, 8.0),
    ("a10", 23_028, 8.6),
    ("a10g", 23_028, 8.6),
    ("a40", 46_068, 8.6),
    ("a5000", 24_564, 8.6),
    ("a6000", 49_140, 8.6),
    ("l4", 23_034, 8.9),
    ("l40", 46_068, 8.9),
    ("l40s", 46_068, 8.9),
    ("h100", 81_559, 9.0),
    ("h200", 143_771, 9.0),
    ("gh200", 97_871, 9.0),
    ("b200", 183_359, 10.0),
];

#[derive(Clone, Debug)]
pub struct Machine {
    pub hardware: Hardware,
    /// What CUDA_VISIBLE_DEVICES calls each GPU.
    pub devices: Vec<String>,
    /// The first number of the driver's version.
    pub driver: Option<u32>,
    pub warning: Option<String>,
}

impl Machine {
    pub fn detect(environment: &Environment) -> Self {
        let hardware = Hardware { memory_bytes: memory(), gpus: Vec::new() };
        let mut machine = Self { hardware, devices: Vec::new(), driver: None, warning: None };
        let Some(program) = environment.find("nvidia-smi") else { return machine };
        let query = |fields: &str| {
            let mut command = environment.command(&program, "PATH LD_LIBRARY_PATH");
            command.args([&format!("--query-gpu={fields}"), "--format=csv,noheader,nounits"]);
            Environment::output(&mut command)
        };
        // Drivers before 510 do not know `compute_cap`.
        match query("name,memory.total,compute_cap,driver_version,uuid")
            .or_else(|_| query("name,memory.total"))
        {
            Ok(listing) => machine.take_gpus(&listing, environment.get("CUDA_VISIBLE_DEVICES")),
            Err(error) => {
                machine.warning = Some(format!("No GPU is used: nvidia-smi failed ({error})."))
            }
        }
        machine
    }

    fn take_gpus(&mut self, listing: &str, visible: Option<&str>) {
        let rows = listing.lines().map(|line| line.split(',').map(str::trim).collect::<Vec<_>>());
        for (index, row) in rows.filter(|row| row.len() >= 2).enumerate() {
            let field = |at: usize| row.get(at).copied().unwrap_or_default();
            let is_named = |device: &&str| {
                *device == index.to_string() || device.len() > 4 && field(4).starts_with(device)
            };
            let device = match visible {
                None => Some(index.to_string()),
                Some(list) => list.split(',').map(str::trim).find(is_named).map(str::to_owned),
            };
            let memory = field(1).trim_end_matches("MiB").trim().parse::<u32>().ok();
            let (Some(device), Some(memory)) = (device, memory) else { continue };
            let capability = field(2).parse().ok().filter(|number: &f64| number.is_finite());
            self.hardware.gpus.push(Gpu {
                name: format!("{:.80}", field(0)),
                memory_bytes: u64::from(memory) * MIB,
                compute_capability: capability.or_else(|| known_gpu(field(0))?.compute_capability),
            });
            self.devices.push(device);
            self.driver = field(3).split('.').next().and_then(|major| major.parse().ok());
        }
    }
}

/// The GPU that a name such as `nvidia_l40s`, `Tesla T4` or `a100_80gb` stands for.
pub fn known_gpu(name: &str) -> Option<Gpu> {
    let lower = name.to_lowercase();
    let words: Vec<_> = lower.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let (_, mib, capability) = KNOWN.into_iter().find(|(kind, ..)| words.contains(kind))?;
    let stated = words.iter().find_map(|word| word.strip_suffix("gb")?.parse::<u16>().ok());
    Some(Gpu {
        name: name.to_owned(),
        memory_bytes: stated.map_or(mib, |gib| u64::from(gib) * 1024) * MIB,
        compute_capability: Some(capability),
    })
}

/// The computer's, or the limit of a container or a job if that is lower.
fn memory() -> u64 {
    let read = |file: &Path| fs::read_to_string(file).unwrap_or_default();
    let total = read(Path::new("/proc/meminfo")).lines().find_map(|line| {
        line.strip_prefix("MemTotal:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok()
    });
    let groups = read(Path::new("/proc/self/cgroup"));
    let limits =
        groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => Some(("/sys/fs/cgroup", group, "memory.max")),
            [_, "memory", group] => Some(("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes")),
            _ => None,
        });
    let limits = limits.flat_map(|(root, group, file)| {
        let files = Path::new(group)
            .ancestors()
            .map(move |group| format!("{root}{}/{file}", group.display()));
        files.filter_map(|file| read(Path::new(&file)).trim().parse().ok())
    });
    limits.chain(total.map(|kib| kib * 1024)).min().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_gpus_that_the_caller_may_see_are_counted() {
        let listing =
            "Tesla T4, 15360, 7.5, 580.1, GPU-aaaa\nTesla V100-SXM2, 16384 MiB\nX, [N/A]\n";
        let devices = |visible| {
            let hardware = Hardware { memory_bytes: 0, gpus: Vec::new() };
            let mut machine =
                Machine { hardware, devices: Vec::new(), driver: None, warning: None };
            machine.take_gpus(listing, visible);
            let capabilities =
                machine.hardware.gpus.iter().map(|gpu| gpu.compute_capability.unwrap());
            machine.devices.into_iter().zip(capabilities).collect::<Vec<_>>()
        };
        assert_eq!(devices(None), [("0".into(), 7.5), ("1".into(), 7.0)]);
        assert_eq!(devices(Some("1")), [("1".into(), 7.0)]);
        assert_eq!(devices(Some("GPU-aa")), [("GPU-aa".into(), 7.5)]);
        assert_eq!(devices(Some("")), []);
    }
}
