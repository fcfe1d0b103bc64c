//! What every action may read, and what a researcher can add to that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use heartwood_protocol::STATE_DIR;
use heartwood_protocol::data::RELEASED_FOLDER;

use crate::{Access, Policy, Scratch, installations};

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /var/cache/fontconfig /var/lib/texmf \
    /sys/devices/system /sys/fs/cgroup /sys/kernel/mm";

/// The parts of `/etc` that programs need. The rest holds keys and tokens, and as root the owner's
/// permissions would not keep an action from them. A name that ends in `*` is a prefix.
const ETC: &str = "alternatives ca-certificates crypto-policies fonts gai.conf ghostscript gitconfig \
    group host.conf hosts ImageMagick* java* ld.so.cache locale.alias localtime magic matplotlibrc \
    mime.types nsswitch.conf os-release papersize passwd perl protocols python* R services texmf \
    timezone";
const ETC_BELOW: &str = "ssl/certs ssl/cert.pem ssl/openssl.cnf pki/ca-trust pki/tls/certs \
    pki/tls/cert.pem pki/tls/openssl.cnf apache2/mime.types httpd/conf/mime.types";

const DEVICES: &str = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom";
const GPU_SYSTEM: &str = "/sys/bus/pci /sys/class /sys/devices /sys/module";

/// What a policy is made from, besides the project.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    /// The user's home folders, which are never readable as a whole.
    pub homes: Vec<PathBuf>,
    /// Folders and files that the researcher declared, inside the project or outside it.
    pub inputs: Vec<PathBuf>,
    /// Folders that stay hidden even inside something readable: other projects, and user state.
    pub private: Vec<PathBuf>,
    pub gpu: bool,
}

impl Grants {
    /// The policy for `project`, and the client's `environment` adjusted to it.
    pub fn policy(
        &self,
        project: &Path,
        scratch: &Scratch,
        environment: &mut BTreeMap<String, String>,
    ) -> io::Result<Policy> {
        let mut policy = Policy::new(project, &scratch.writable());
        for entry in fs::read_dir(project)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            // Not a link, which an action could aim at what the sandbox needs.
            if (name == STATE_DIR || name.starts_with(".heartwood-python"))
                && entry.file_type()?.is_dir()
            {
                policy.hide(&entry.path())?;
            }
        }
        // Hooks and configuration in it would run, unconfined, at the researcher's next `git status`.
        let git = project.join(".git");
        let elsewhere = installations::small_text(&git)
            .and_then(|text| Some(project.join(text.strip_prefix("gitdir:")?.trim())));
        // An action can have written that, and each folder on the way takes a mount.
        let is_near = |folder: &PathBuf| {
            folder.canonicalize().is_ok_and(|real| real.iter().count() < project.iter().count() + 8)
        };
        [git]
            .into_iter()
            .chain(elsewhere.filter(is_near))
            .try_for_each(|folder| policy.protect(&folder))?;
        policy.reserve(project.join(RELEASED_FOLDER))?;
        // Heartwood may have been installed into an environment in the project.
        std::env::current_exe().iter().try_for_each(|executable| policy.protect(executable))?;

        let etc = fs::read_dir("/etc").into_iter().flatten().flatten().map(|entry| entry.path());
        let etc = etc
            .filter(|path| path.file_name().is_some_and(|name| is_listed(&name.to_string_lossy())));
        let below = words(ETC_BELOW).map(|path| Path::new("/etc").join(path));
        let gpu = words(GPU_SYSTEM).filter(|_| self.gpu);
        let installed = installations::find(environment, project, &self.homes, &self.private);
        for path in gpu.chain(words(SYSTEM)).chain(etc).chain(below).chain(installed).chain([
            scratch.empty(),
            scratch.skills(),
            scratch.data(),
        ]) {
            policy.allow(&path, Access::Read);
        }
        for input in &self.inputs {
            policy.allow(input, Access::Read);
            policy.protect(input)?;
        }
        self.homes
            .iter()
            .chain(&self.private)
            .filter(|folder| !folder.starts_with(project))
            .try_for_each(|folder| policy.hide(folder))?;

        let gpus = self.gpu.then(gpu_devices).unwrap_or_default();
        words(DEVICES).chain(gpus).for_each(|device| policy.allow(&device, Access::Device));
        policy.has_gpu = self.gpu;

        installations::keep_user_settings(environment);
        environment.extend(scratch.environment());
        Ok(policy)
    }
}

fn words(list: &'static str) -> impl Iterator<Item = PathBuf> {
    list.split_ascii_whitespace().map(PathBuf::from)
}

fn is_listed(name: &str) -> bool {
    ETC.split_ascii_whitespace().any(|listed| {
        listed.strip_suffix('*').map_or(listed == name, |start| name.starts_with(start))
    })
}

fn gpu_devices() -> Vec<PathBuf> {
    let named = |folder: &str, start: &'static str| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter(move |entry| {
            entry.file_name().to_string_lossy().starts_with(start) && !entry.path().is_dir()
        })
    };
    let devices = [
        ("/dev", "nvidia"),
        ("/dev/nvidia-caps", "nvidia"),
        ("/dev/dri", "renderD"),
        ("/dev", "kfd"),
    ];
    devices
        .into_iter()
        .flat_map(|(folder, start)| named(folder, start))
        .map(|entry| entry.path())
        .collect()
}
