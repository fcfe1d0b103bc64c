//! The places that belong to the person running Heartwood.

use std::env;
use std::path::{Path, PathBuf};

use heartwood_protocol::{Platform, Result};
use nix::unistd::{self, Uid};

#[derive(Clone, Debug)]
pub struct User {
    /// `HOME`, and the account's own home where that differs.
    pub homes: Vec<PathBuf>,
    /// Where Heartwood keeps what must lie outside every project. `None` without a home.
    pub state: Option<PathBuf>,
    /// Where the user's own signer and registry are. `None` without a home.
    pub config: Option<PathBuf>,
    pub stores: Option<Stores>,
    /// Folders that are emptied by the system or at the end of a job.
    pub temporary: Vec<PathBuf>,
    pub platform: Platform,
    /// The deployment policy to use where the system has none.
    pub policy_file: Option<PathBuf>,
    /// The registry of signers to use in place of the system's or the user's.
    pub signer_registry: Option<PathBuf>,
    /// Likewise, of the sources of Skills.
    pub skill_sources: Option<PathBuf>,
}

/// Heartwood's own folders for what is large, and can be fetched or made again.
#[derive(Clone, Debug)]
pub struct Stores {
    /// Runtimes.
    pub data: PathBuf,
    pub cache: PathBuf,
}

impl Stores {
    /// `None` without a home.
    pub fn new(variable: impl Fn(&str) -> Option<PathBuf>) -> Option<Self> {
        let folder = |name| variable(name).filter(|path| path.is_absolute());
        let own = |name, usual| {
            Some(folder(name).or_else(|| Some(folder("HOME")?.join(usual)))?.join("heartwood"))
        };
        Some(Self {
            data: own("XDG_DATA_HOME", ".local/share")?,
            cache: own("XDG_CACHE_HOME", ".cache")?,
        })
    }
}

impl User {
    pub fn from_environment() -> Result<Self> {
        let account = unistd::User::from_uid(Uid::effective()).ok().flatten();
        let homes: Vec<_> =
            folder_in("HOME").into_iter().chain(account.map(|a| real(&a.dir))).collect();
        let own = |variable, usual| {
            let base = folder_in(variable).or_else(|| Some(homes.first()?.join(usual)));
            base.map(|base| base.join("heartwood"))
        };
        let (state, config) =
            (own("XDG_STATE_HOME", ".local/state"), own("XDG_CONFIG_HOME", ".config"));
        let named = ["TMPDIR", "SLURM_TMPDIR", "LOCAL_SCRATCH"].into_iter().filter_map(folder_in);
        let fixed = ["/tmp", "/var/tmp", "/dev/shm"].map(|folder| real(Path::new(folder)));
        let platform = Platform::detect(env::vars_os())?;
        let file_in =
            |variable| env::var_os(variable).filter(|file| !file.is_empty()).map(PathBuf::from);
        let stores = Stores::new(folder_in);
        Ok(Self {
            homes,
            state,
            config,
            stores,
            temporary: named.chain(fixed).collect(),
            platform,
            policy_file: file_in("HEARTWOOD_POLICY"),
            signer_registry: file_in("HEARTWOOD_CHECKPOINT_SIGNER_REGISTRY"),
            skill_sources: file_in("HEARTWOOD_SKILL_SOURCES_FILE"),
        })
    }
}

/// Without one there is no keyring to offer.
pub fn has_session_bus() -> bool {
    env::var_os("DBUS_SESSION_BUS_ADDRESS").is_some()
}

/// The name of an account, if it has one.
pub fn user_name(uid: u32) -> Option<String> {
    Some(unistd::User::from_uid(Uid::from_raw(uid)).ok()??.name)
}

/// The XDG specification has a relative path ignored, and that suits the others too.
fn folder_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .map(|path| real(&path))
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
