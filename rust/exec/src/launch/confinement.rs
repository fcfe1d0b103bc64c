//! A project's terms, turned into a sandbox. Actions, `sandbox run` and the self-test all get
//! theirs here, so that what is measured is what is used.

use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use heartwood_data::{Placed, Staged};
use heartwood_project::private::storage;
use heartwood_project::{Dataset, Grant, HostRule, ModelSettings, Project, Terms};
use heartwood_protocol::data::{DATA_VARIABLE, DataAccess, KEEP_VARIABLE, OUTPUT_VARIABLE};
use heartwood_protocol::{Code, Denial, Handover, Permission, Result, SandboxTier};
use heartwood_sandbox::{
    Access, Cap, Caps, Ending, Footprint, Grants, Input, Job, Method, Policy, Program, Report,
    Scratch, Stream, Warden, Witness,
};

use super::clearance::Wall;
use super::own_environment::{self, Venv};
use super::skills;
use crate::egress::Proxy;
use crate::launch::held;

const MB: u64 = 1_000_000;

/// Nobody is at a keyboard or a screen, and output that is held back is lost at a timeout.
const UNATTENDED: [(&str, &str); 8] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("MPLBACKEND", "Agg"),
    ("PYTHONUNBUFFERED", "1"),
    // As root, tar would fail to give files to the users named in an archive.
    ("TAR_OPTIONS", "--no-same-owner"),
];

/// Whose sandbox it is, which decides what it has where the controlled data is.
#[derive(Clone, Copy)]
pub enum RunsFor<'a> {
    /// No command will run in it.
    Nothing,
    /// The actions of this model, or of none.
    Route(Option<&'a ModelSettings>),
    /// With these in place of the project's kept datasets.
    RealRun(&'a [Dataset]),
}

/// What a worker has beyond the system, its own environment and a scratch folder.
#[derive(Default)]
pub struct WorkerReach {
    /// It works there, and can write.
    pub folder: Option<PathBuf>,
    pub hosts: Vec<HostRule>,
    /// The policy named the hosts, so they may be on a private network.
    pub is_listed: bool,
}

pub struct Confinement {
    pub terms: Terms,
    pub data: DataAccess,
    pub policy: Policy,
    /// As the client had it, and as it is inside the sandbox.
    environments: [BTreeMap<String, String>; 2],
    /// The paths in the project that an action cannot change.
    pub fixed: Vec<PathBuf>,
    pub venv: Option<Venv>,
}

/// How a job ended, and what its proxy refused.
pub struct Exited {
    pub ending: Ending,
    pub footprint: Option<Footprint>,
    pub programs: BTreeSet<PathBuf>,
    pub denials: Vec<Denial>,
    caps: Caps,
}

impl Confinement {
    pub fn new(
        project: &Project,
        scratch: &Scratch,
        mut environment: BTreeMap<String, String>,
        runs_for: RunsFor,
    ) -> Result<Self> {
        let mut terms = project.terms()?;
        if let RunsFor::RealRun(kept) = runs_for {
            terms.register.datasets.retain(|dataset| dataset.secret().is_none());
            terms.register.datasets.extend_from_slice(kept);
        }
        let register = &terms.register;
        let data = match runs_for {
            RunsFor::Nothing => register.access(false),
            RunsFor::Route(model) => register.access(project.is_approved(register, model)?),
            RunsFor::RealRun(_) => DataAccess::Real,
        };
        let staged = match runs_for {
            _ if register.datasets.is_empty() => None,
            RunsFor::Nothing => None,
            _ => Some(Staged::new(project, register, data == DataAccess::Real, &scratch.data())?),
        };
        if data == DataAccess::Real {
            scratch.sweep_if_abandoned().map_err(storage("guard", &scratch.writable()))?;
        }
        let real = Vec::from_iter(register.paths().map(|path| project.root().join(path)));
        let grants = Grants {
            homes: terms.homes.clone(),
            inputs: terms
                .inputs()
                .map(PathBuf::from)
                .chain(real.iter().filter(|_| data == DataAccess::Real).cloned())
                .collect(),
            private: terms.private.clone(),
            gpu: terms.permissions.contains(&Permission::Gpu),
        };
        scratch.mend();
        environment.extend(UNATTENDED.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let for_data = staged.iter().flat_map(|staged| {
            [
                (DATA_VARIABLE, staged.by_name.clone()),
                (OUTPUT_VARIABLE, scratch.output()),
                (KEEP_VARIABLE, scratch.keep()),
            ]
        });
        for (name, folder) in for_data.chain([(skills::VARIABLE, scratch.skills())]) {
            environment.insert(name.to_owned(), folder.to_string_lossy().into_owned());
        }
        let own = scratch.skills().exists().then(skills::executable).flatten();
        environment.extend(own.iter().map(|own| {
            (skills::EXECUTABLE_VARIABLE.to_owned(), own.to_string_lossy().into_owned())
        }));
        heartwood_sandbox::read_r_start_up(&mut environment, project.root());
        let mut inside = environment.clone();
        let mut policy = grants.policy(project.root(), scratch, &mut inside).map_err(|error| {
            Code::Storage.says(
                format!("cannot look at what the sandbox has to protect: {error}"),
                "make the project's folders readable again, with `chmod u+rx`",
            )
        })?;
        own.iter().for_each(|own| policy.allow_reading(own));
        match staged {
            _ if data == DataAccess::Real => {
                let kept = register.datasets.iter().filter(|dataset| dataset.secret().is_some());
                let filled = kept.map(|it| project.real_files(it)).filter(|files| files.exists());
                filled.for_each(|files| policy.grant(files, Access::Read));
            }
            _ if data == DataAccess::None => {}
            Some(Staged { datasets, .. }) => {
                for Placed { name, real, stand_in, .. } in &datasets {
                    let places = stand_in.iter().flat_map(|own| real.iter().chain([own]));
                    policy.stand_ins.extend(places.map(|place| (place.clone(), name.clone())));
                }
                let covered =
                    datasets.iter().filter_map(|it| Some((it.real.clone()?, it.stand_in.clone())));
                conceal(&mut policy, project, covered.collect())?;
                datasets
                    .into_iter()
                    .flat_map(|it| it.references)
                    .for_each(|file| policy.disclose(file));
            }
            // The self-test has to work when data has gone, or nobody could say that it has.
            None => conceal(
                &mut policy,
                project,
                real.into_iter()
                    .filter(|path| path.canonicalize().is_ok_and(|real| real == *path))
                    .map(|path| (path, None))
                    .collect(),
            )?,
        }
        policy.visibility = match runs_for {
            RunsFor::RealRun(_) => None,
            RunsFor::Nothing => Some(project.visibility(&terms, register.access(true))),
            RunsFor::Route(_) => {
                project.ensure_made_log().map(|()| Some(project.visibility(&terms, data)))?
            }
        };
        if let Some(visibility) = policy.visibility.as_mut().filter(|_| data == DataAccess::StandIn)
        {
            let census = |dataset| heartwood_data::census_file(project, dataset);
            visibility.rules.censuses = register.datasets.iter().map(census).collect();
        }
        let fixed = policy
            .paths()
            .filter(|(path, access)| *access != Access::Write && path.starts_with(project.root()));
        let fixed = fixed.map(|(path, _)| path.to_owned()).collect();
        let (venv, mut environments) = (Venv::of(&policy, &environment), [environment, inside]);
        for variables in &mut environments {
            own_environment::activate(project.root(), venv.as_ref(), variables);
        }
        Ok(Self { terms, data, policy, environments, fixed, venv })
    }

    /// For a worker of OpenHands' or a fetch of packages, which has nothing of the project, its inputs or its hosts.
    pub fn of_worker(
        project: &Project,
        scratch: &Scratch,
        mut environment: BTreeMap<String, String>,
        WorkerReach { folder, hosts, is_listed }: WorkerReach,
    ) -> Result<Self> {
        let mut terms = project.terms()?;
        terms.permissions = hosts.iter().map(|host| Permission::Host(host.to_string())).collect();
        terms.deployment.sandbox.mirrors = if is_listed { hosts } else { Vec::new() };
        let data = terms.register.paths().map(|path| project.root().join(path));
        let private =
            data.chain([project.root().to_owned()]).chain(terms.private.clone()).collect();
        let folder = folder.unwrap_or_else(|| scratch.writable());
        let policy = Grants { homes: terms.homes.clone(), private, ..Grants::default() }
            .policy(&folder, scratch, &mut environment)
            .map_err(storage("read", &folder))?;
        let environments = [BTreeMap::new(), environment];
        Ok(Self {
            terms,
            data: DataAccess::None,
            policy,
            environments,
            fixed: Vec::new(),
            venv: None,
        })
    }

    /// Has jobs run in `copy`, with the project read-only and no network.
    pub(crate) fn move_to(&mut self, copy: &Path) {
        let project = self.policy.project().to_owned();
        // Or the code in the copy would not be what is imported.
        let moved = |path: PathBuf| {
            path.strip_prefix(&project).map_or(path.clone(), |rest| copy.join(rest))
        };
        // Nor if the project is installed as editable.
        let is_package =
            ["pyproject.toml", "setup.py"].iter().any(|file| project.join(file).exists());
        let own =
            Some(project.join("src")).filter(|folder| folder.is_dir()).unwrap_or(project.clone());
        for environment in &mut self.environments {
            let given = environment.get("PYTHONPATH").into_iter().flat_map(std::env::split_paths);
            let paths =
                std::env::join_paths(given.chain(is_package.then(|| own.clone())).map(moved));
            if let Some(paths) = paths.ok().filter(|paths| !paths.is_empty()) {
                environment.insert("PYTHONPATH".to_owned(), paths.to_string_lossy().into_owned());
            }
        }
        self.policy.move_to(copy);
        self.terms.permissions.retain(|permission| !matches!(permission, Permission::Host(_)));
    }

    /// Lets jobs write in `folder`, a real path, to which this variable is to give the `way`.
    pub(crate) fn write_in(&mut self, folder: PathBuf, variable: &str, way: &Path) {
        for environment in &mut self.environments {
            environment.insert(variable.to_owned(), way.to_string_lossy().into_owned());
        }
        self.policy.grant(folder, Access::Write);
    }

    /// The environment as the client had it, with the project's own activated.
    pub fn variables(&self) -> &BTreeMap<String, String> {
        &self.environments[0]
    }

    pub(super) fn is_in_own_home(&self, path: &Path) -> bool {
        self.environments[1].get("HOME").is_some_and(|home| path.starts_with(home))
    }

    /// `timeout` is what was asked for, which the deployment may shorten.
    pub fn job(&self, method: Method, program: Program, timeout: Option<Duration>) -> Job {
        let is_confined = method != Method::Unconfined;
        let needs_proxy = is_confined && matches!(program, Program::Command(_));
        Job {
            method,
            policy: self.policy.clone(),
            caps: self.caps(timeout),
            program,
            environment: self.environments[usize::from(is_confined)].clone(),
            proxy_token: needs_proxy.then(|| heartwood_protocol::random_hex(16)),
            merges_output: true,
            end_mark: None,
            journal: None,
        }
    }

    pub async fn run(
        &self,
        warden: Warden,
        job: &Job,
        input: Input<'_>,
        output: impl Fn(Stream, &[u8]),
        stop: impl Future<Output = ()>,
    ) -> Exited {
        let token = job.proxy_token.as_deref().unwrap_or_default();
        let proxy = Arc::new(Proxy::new(
            token,
            self.terms.hosts().collect(),
            self.terms.deployment.sandbox.mirrors.clone(),
        ));
        let witness = &Waiting { output, proxy: &proxy };
        let Report { ending, footprint, programs } = match held::by_mounts(job) {
            None => job.run(warden, input, witness, stop).await,
            Some(Err(error)) => Ending::NotStarted(error.to_string()).into(),
            Some(Ok((mounted, before))) => {
                let report = mounted.run(warden, input, witness, stop).await;
                // What could not be noted is held.
                let _ = job.policy.visibility.as_ref().map(|it| it.note_since(&before));
                report
            }
        };
        Exited { ending, footprint, programs, denials: proxy.denials(), caps: job.caps.clone() }
    }

    pub fn caps(&self, timeout: Option<Duration>) -> Caps {
        let Terms { limits, deployment, .. } = &self.terms;
        let longest = deployment
            .caps
            .action_seconds
            .map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into()));
        Caps {
            time: timeout.unwrap_or(limits.action).min(longest),
            memory_bytes: limits.memory_mb.map_or_else(Caps::most_memory, |mb| u64::from(mb) * MB),
            processes: limits.processes,
            file_bytes: u64::from(limits.file_mb) * MB,
            output_bytes: u64::from(limits.output_mb) * MB,
            cgroups: deployment
                .sandbox
                .cgroups
                .iter()
                .cloned()
                .chain(Caps::delegated_cgroup())
                .collect(),
        }
    }

    /// Refuses a key file that an action could read, and a key command that it could change.
    pub fn refuse_exposed_supply(&self, grant: &Grant) -> Result<()> {
        let spellings =
            |path: &Path| [Some(path.to_owned()), path.canonicalize().ok()].into_iter().flatten();
        let files = grant.supply.key_file.iter().flat_map(|file| spellings(file));
        let words = grant.supply.key_command.iter().flatten().filter(|word| word.starts_with('/'));
        let mut readable = files.filter(|file| self.policy.access(file) != Access::Hidden);
        let mut writable = words
            .flat_map(|word| spellings(Path::new(word)))
            .filter(|path| path.starts_with(self.policy.project()));
        match readable.next().or_else(|| writable.next()) {
            None => Ok(()),
            Some(path) => Err(Code::KeyUnavailable.says(
                format!("the policy takes the key from {}, which actions can reach", path.display()),
                "ask whoever administers Heartwood here to move it out of the project, its inputs and /usr",
            )),
        }
    }

    /// Refuses to go on if the data cannot be hidden, or shown, as this sandbox needs.
    pub fn require_safe(&self, project: &Project, wall: Wall) -> Result<()> {
        super::clearance::require_safe(project, &self.terms, self.data, wall)
    }

    /// Refuses a tier that is less than the deployment requires.
    pub fn require(&self, tier: SandboxTier) -> Result<()> {
        self.terms.deployment.require_tier(tier)
    }
}

/// Each dataset comes with its stand-in.
fn conceal(
    policy: &mut Policy,
    project: &Project,
    datasets: Vec<(PathBuf, Option<PathBuf>)>,
) -> Result<()> {
    policy.conceal(project.state(), None);
    for (real, stand_in) in &datasets {
        policy.conceal(real, stand_in.clone());
    }
    for (real, _) in datasets {
        let copies =
            heartwood_data::companions(&real, |path| policy.access(path) != Access::Hidden)?;
        copies.iter().for_each(|folder| policy.conceal(folder, None));
    }
    Ok(())
}

impl Exited {
    /// How it ended, as a clause that follows its name.
    pub fn words(&self) -> String {
        match &self.ending {
            Ending::Exited { status: 0, .. } => "succeeded".to_owned(),
            Ending::Exited { status, .. } => format!("failed with exit status {status}"),
            Ending::Signalled(signal) => format!("was killed by signal {signal}"),
            Ending::Exceeded(cap) => self.exceeded(*cap),
            Ending::Overwritten => {
                "was ended, because a held file was saved over one that it had open".to_owned()
            }
            Ending::Stopped => "was stopped".to_owned(),
            Ending::NotStarted(why) => format!("could not be started: {why}"),
            Ending::Lost => "was cut short".to_owned(),
        }
    }

    /// In words that suit the researcher and the model alike.
    pub fn exceeded(&self, cap: Cap) -> String {
        let Caps { time, memory_bytes, processes, output_bytes, .. } = &self.caps;
        match cap {
            Cap::Time => format!("timed out after {} s, and was ended", time.as_secs()),
            Cap::Memory => format!(
                "used more than its cap of {} MB of memory, and was ended",
                memory_bytes / MB
            ),
            Cap::Processes => {
                format!("started more than its cap of {processes} processes, and was ended")
            }
            Cap::Output => {
                format!("printed more than its cap of {} MB, and was ended", output_bytes / MB)
            }
        }
    }
}

/// As [`Confinement::refuse_exposed_supply`], outside a session.
pub fn refuse_exposed_supply(project: &Project, grant: &Grant, handover: &Handover) -> Result<()> {
    if !grant.supply.has_key() {
        return Ok(());
    }
    let scratch = scratch(project, "check")?;
    Confinement::new(project, &scratch, handover.action_environment(), RunsFor::Nothing)?
        .refuse_exposed_supply(grant)
}

struct Waiting<'a, F> {
    output: F,
    proxy: &'a Arc<Proxy>,
}

impl<F: Fn(Stream, &[u8])> Witness for Waiting<'_, F> {
    fn output(&self, stream: Stream, bytes: &[u8]) {
        (self.output)(stream, bytes);
    }

    async fn proxy(&self, listener: TcpListener) {
        self.proxy.serve(listener).await;
    }
}

/// A scratch folder, named so that `owner`'s can be found again.
pub fn scratch(project: &Project, owner: &str) -> Result<Scratch> {
    Scratch::new(owner, project.root()).map_err(|error| {
        Code::Storage.says(
            format!("cannot make a scratch folder for actions: {error}"),
            "set TMPDIR to a folder that you can write to, and run `heartwood stop`",
        )
    })
}
