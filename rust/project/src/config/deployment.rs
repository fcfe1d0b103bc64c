//! The deployment's policy: the bounds within which every project chooses.

use std::path::{Path, PathBuf};

use heartwood_protocol::checks::Rule;
use heartwood_protocol::engine::Engine;
use heartwood_protocol::{Code, Platform, Result, SandboxTier};
use serde::Deserialize;

use crate::config::routes::ModelRules;
use crate::config::unattended::OutboundRules;
use crate::disk::toml_file::{self, between};
use crate::{Address, HostRule, User};

const SYSTEM_FILE: &str = "/etc/heartwood/policy.toml";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deployment {
    #[serde(rename = "version", deserialize_with = "between::<_, 1, 1>")]
    _version: u32,
    /// Where it was read from. `None` if the platform's defaults are all there is.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    /// Set by the operator, or else detected.
    platform: Option<Platform>,
    /// The only one that sessions may use.
    pub(crate) engine: Option<Engine>,
    #[serde(default)]
    pub(crate) models: ModelRules,
    #[serde(default)]
    pub sandbox: SandboxRules,
    #[serde(default)]
    pub caps: CapRules,
    #[serde(default)]
    pub(crate) outbound: OutboundRules,
    #[serde(default)]
    pub data: DataRules,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct DataRules {
    /// Whether a researcher may open files to a model that is not approved.
    pub open: bool,
    /// The only one that outputs may be released under.
    pub rule: Option<Rule>,
    pub second_check: Option<SecondCheckRules>,
    /// The databases that a project may declare. `None` is any.
    sources: Option<Vec<Address>>,
}

/// Nothing is released until one of the checkers has signed its review.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecondCheckRules {
    /// Where reviews wait. Researchers and checkers can both write there.
    pub folder: PathBuf,
    pub checkers: Vec<SecondChecker>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecondChecker {
    /// The name of their account.
    pub user: String,
    /// In PEM.
    pub key: String,
}

impl Default for DataRules {
    fn default() -> Self {
        Self { open: true, rule: None, second_check: None, sources: None }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SandboxRules {
    pub minimum_tier: SandboxTier,
    /// Whether a project may have low-risk actions approved without asking.
    pub automation: bool,
    /// The hosts that a project may allow. `None` is any.
    pub hosts: Option<Vec<HostRule>>,
    /// Hosts that may be on an internal network, once a project has allowed them.
    pub mirrors: Vec<HostRule>,
    /// The folders below which a project may declare inputs. `None` is anywhere.
    pub inputs: Option<Vec<PathBuf>>,
    pub gpu: bool,
    /// Control groups that are delegated to the user.
    pub cgroups: Vec<PathBuf>,
}

/// Each is the most that a project's setting of the same name can be.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct CapRules {
    #[serde(deserialize_with = "toml_file::some_amount")]
    pub action_seconds: Option<u32>,
    /// Without it, a job may last no longer than an action.
    #[serde(deserialize_with = "toml_file::some_amount")]
    pub job_seconds: Option<u32>,
    #[serde(deserialize_with = "toml_file::some_amount")]
    pub memory_mb: Option<u32>,
    #[serde(deserialize_with = "toml_file::some_amount")]
    pub processes: Option<u32>,
    #[serde(deserialize_with = "toml_file::some_amount")]
    pub file_mb: Option<u32>,
    #[serde(deserialize_with = "toml_file::some_amount")]
    pub output_mb: Option<u32>,
    #[serde(deserialize_with = "toml_file::some_amount")]
    pub concurrent_actions: Option<u32>,
    #[serde(deserialize_with = "toml_file::some_amount")]
    pub browser_sessions: Option<u32>,
    #[serde(deserialize_with = "toml_file::some_amount")]
    pub session_steps: Option<u32>,
    #[serde(deserialize_with = "toml_file::some_amount")]
    pub session_tokens: Option<u32>,
    pub session_dollars: Option<heartwood_protocol::Dollars>,
    #[serde(deserialize_with = "toml_file::some_amount")]
    pub query_seconds: Option<u32>,
    #[serde(deserialize_with = "toml_file::some_amount")]
    pub query_gb: Option<u32>,
    #[serde(deserialize_with = "toml_file::some_amount")]
    pub project_query_gb: Option<u32>,
}

impl Default for SandboxRules {
    fn default() -> Self {
        Self {
            minimum_tier: SandboxTier::None,
            automation: true,
            hosts: None,
            mirrors: Vec::new(),
            inputs: None,
            gpu: true,
            cgroups: Vec::new(),
        }
    }
}

impl Deployment {
    pub fn platform(&self) -> Platform {
        self.platform.unwrap_or_default()
    }

    pub fn require_tier(&self, tier: SandboxTier) -> Result<()> {
        let minimum = self.sandbox.minimum_tier;
        if tier >= minimum {
            return Ok(());
        }
        Err(Code::Forbidden.says(
            format!(
                "this deployment's policy requires the `{}` sandbox tier, which \
                 is not in force here",
                minimum.name()
            ),
            "run `heartwood sandbox check` to see why, and tell whoever administers Heartwood here",
        ))
    }

    pub fn require_source(&self, address: &Address) -> Result<()> {
        match &self.data.sources {
            Some(listed) if !listed.iter().any(|it| it.covers(address)) => Err(Code::Forbidden
                .says(
                    format!("this deployment's policy does not list the database {address}"),
                    match &*Vec::from_iter(listed.iter().map(Address::to_string)).join(", ") {
                        "" => "ask whoever administers Heartwood here".to_owned(),
                        listed => format!("use one that it lists: {listed}"),
                    },
                )),
            _ => Ok(()),
        }
    }

    /// For a command that is run in no project.
    pub fn outside_projects(user: &User) -> Result<Self> {
        Self::load(user, Path::new("/nonexistent"))
    }

    /// The system's policy if there is one, so that no variable can set it aside. One that cannot
    /// be read stops all work.
    pub(crate) fn load(user: &User, project: &Path) -> Result<Self> {
        let system = Path::new(SYSTEM_FILE);
        let is_absent = system
            .symlink_metadata()
            .is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
        let file = match &user.policy_file {
            _ if !is_absent => system,
            None => return Ok(Self { platform: Some(user.platform), ..Self::default() }),
            // Every link on the way would have to be out of reach too, so there may be none.
            Some(named)
                if !named.starts_with(project)
                    && named.canonicalize().map_or(named.is_absolute(), |real| real == *named) =>
            {
                named
            }
            Some(_) => {
                let hint = "give the full path, with no link in it, of a file outside the project";
                return Err(Code::BadPolicy
                    .says("HEARTWOOD_POLICY names a file that an action might change", hint));
            }
        };
        let read = toml_file::read(file).and_then(|text| toml_file::parse(&text, file));
        let policy: Self = read.map_err(|error| {
            Code::BadPolicy.says(
                error.message,
                "nothing runs until the policy can be read: ask whoever keeps it to mend it",
            )
        })?;
        Ok(Self {
            file: Some(file.to_owned()),
            platform: policy.platform.or(Some(user.platform)),
            ..policy
        })
    }
}
