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
        // Drivers before 510 do not know `compute_cap`, so a field that is no number takes its place.
        match query("name,memory.total,compute_cap,driver_version,uuid")
            .or_else(|_| query("name,memory.total,pstate,driver_version,uuid"))
        {
            Ok(listing) => {
                let mut command = environment.command(&program, "PATH LD_LIBRARY_PATH");
                let tree = Environment::output(command.arg("-L")).unwrap_or_default();
                machine.take_gpus(&listing, &tree, environment.get("CUDA_VISIBLE_DEVICES"));
            }
            Err(error) => {
                machine.warning = Some(format!("No GPU is used: nvidia-smi failed ({error})."))
            }
        }
        machine
    }

    /// `tree` is what `nvidia-smi -L` printed, which alone names the slices of a GPU under MIG.
    fn take_gpus(&mut self, listing: &str, tree: &str, visible: Option<&str>) {
        let rows = listing.lines().map(|line| line.split(',').map(str::trim).collect::<Vec<_>>());
        let named = |index: Option<usize>, uuid: &str| {
            let is_it = |it: &&str| {
                it.parse().ok().is_some_and(|it| Some(it) == index)
                    || it.len() > 4 && uuid.starts_with(it)
            };
            visible?.split(',').map(str::trim).find(is_it).map(str::to_owned)
        };
        let mut slices = Vec::new();
        for (index, row) in rows.filter(|row| row.len() >= 2).enumerate() {
            let field = |at: usize| row.get(at).copied().unwrap_or_default();
            let (name, known) = (format!("{:.80}", field(0)), known_gpu(field(0)));
            let capability = field(2).parse().ok().filter(|number: &f64| number.is_finite());
            let compute_capability = capability.or_else(|| known.as_ref()?.compute_capability);
            self.driver = field(3).split('.').next().and_then(|major| major.parse().ok());
            let device = visible.map_or(Some(index.to_string()), |_| named(Some(index), field(4)));
            let own = Vec::from_iter(slices_of(tree, index));
            for &(profile, uuid, memory_bytes) in &own {
                let gpu = Gpu {
                    name: format!("{name} MIG {profile:.20}"),
                    memory_bytes,
                    compute_capability,
                };
                slices.extend(
                    (device.is_some() || named(None, uuid).is_some())
                        .then(|| (uuid.to_owned(), gpu)),
                );
            }
            let Some(device) = device.filter(|_| own.is_empty()) else { continue };
            let memory = field(1).trim_end_matches("MiB").trim().parse::<u32>().ok();
            match memory.map(|it| u64::from(it) * MIB).or(known.map(|it| it.memory_bytes)) {
                Some(memory_bytes) => {
                    self.hardware.gpus.push(Gpu { name, memory_bytes, compute_capability });
                    self.devices.push(device);
                }
                None => {
                    self.warning = Some(format!(
                        "{name} is not used: nvidia-smi does not say how much memory it has."
                    ))
                }
            }
        }
        // One model cannot be spread over slices.
        let largest = slices.into_iter().rev().max_by_key(|(_, gpu)| gpu.memory_bytes);
        if let Some((device, gpu)) = largest.filter(|_| self.devices.is_empty()) {
            self.hardware.gpus.push(gpu);
            self.devices.push(device);
        }
    }
}

/// Each one's profile, name and memory, from lines such as `  MIG 3g.20gb  Device 0: (UUID: MIG-…)`.
fn slices_of(tree: &str, index: usize) -> impl Iterator<Item = (&str, &str, u64)> {
    let own =
        tree.lines().skip_while(move |line| !line.starts_with(&format!("GPU {index}:"))).skip(1);
    own.map_while(|line| line.trim().strip_prefix("MIG ")).filter_map(|line| {
        let (profile, uuid) =
            (line.split(' ').next()?, line.rsplit(' ').next()?.trim_end_matches(')'));
        let gib: u16 =
            profile.split(['.', '+', '-']).find_map(|it| it.strip_suffix("gb")?.parse().ok())?;
        // A slice has a little less than its name says.
        Some((profile, uuid, u64::from(gib) * 950 * MIB))
    })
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
            machine.take_gpus(listing, "", visible);
            let capabilities =
                machine.hardware.gpus.iter().map(|gpu| gpu.compute_capability.unwrap());
            machine.devices.into_iter().zip(capabilities).collect::<Vec<_>>()
        };
        assert_eq!(devices(None), [("0".into(), 7.5), ("1".into(), 7.0)]);
        assert_eq!(devices(Some("1")), [("1".into(), 7.0)]);
        assert_eq!(devices(Some("GPU-aa")), [("GPU-aa".into(), 7.5)]);
        assert_eq!(devices(Some("")), []);
    }

    #[test]
    fn under_mig_the_largest_slice_that_the_caller_may_see_is_the_gpu() {
        let tree = "GPU 0: NVIDIA A100 (UUID: GPU-aaaa)\n  MIG 1g.5gb      Device  0: (UUID: MIG-small)\n  \
            MIG 3g.20gb     Device  1: (UUID: MIG-large)\n";
        let found = |memory: &str, tree, visible| {
            let hardware = Hardware { memory_bytes: 0, gpus: Vec::new() };
            let mut machine =
                Machine { hardware, devices: Vec::new(), driver: None, warning: None };
            machine.take_gpus(
                &format!("NVIDIA A100, {memory}, 8.0, 535.1, GPU-aaaa"),
                tree,
                visible,
            );
            assert_eq!(machine.driver, Some(535));
            let sizes = machine.hardware.gpus.iter().map(|gpu| gpu.memory_bytes / MIB);
            machine.devices.into_iter().zip(sizes).collect::<Vec<_>>()
        };
        for memory in ["[N/A]", "[Insufficient Permissions]", "40960"] {
            assert_eq!(found(memory, tree, None), [("MIG-large".into(), 19_000)]);
            assert_eq!(found(memory, tree, Some("MIG-small")), [("MIG-small".into(), 4750)]);
            assert_eq!(found(memory, tree, Some("")), []);
            assert_eq!(found(memory, "", None), [("0".into(), 40_960)]);
        }
    }
}
