//! Which data is controlled, which routes may see it, and whether one has.
//!
//! It is kept in the project's state, so that a copy of the folder hides the same data. What widens
//! access carries this user's confirmation of the project, and counts only with it. A second copy, in
//! the user's own state, outlives a deleted `.heartwood`.

use std::fmt;
use std::fs::{File, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use heartwood_protocol::checks::Rule;
use heartwood_protocol::data::{DataAccess, RouteStanding};
use heartwood_protocol::database::Billing;
use heartwood_protocol::visibility::HeldKind;
use heartwood_protocol::{Code, Diagnostic, Digest, Result, random_hex, wire};
use serde::{Deserialize, Serialize};

use crate::config::state::STATE_ID;
use crate::disk::private::{Kind, ensure_folder, present, read_up_to, write_private};
use crate::{Address, Host, ModelSettings, Project, Reference};

/// Version 1 had no closed files, which a reader of that version would take for readable, version
/// 2 no kept datasets, and version 3 no databases.
const VERSION: u32 = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Register {
    version: u32,
    pub(crate) generation: u32,
    pub datasets: Vec<Dataset>,
    approvals: Vec<RouteApproval>,
    /// When an approved route could first read the data. Nothing unsets it.
    pub sealed_at: Option<String>,
    /// These paths are like a dataset's.
    #[serde(default)]
    pub closed: Vec<PathBuf>,
    /// The inputs inside the project.
    #[serde(default)]
    pub(crate) read_only: Vec<PathBuf>,
    /// The groups of held files that the researcher has been asked about.
    #[serde(default)]
    pub kept: Vec<(String, HeldKind)>,
    /// `None` until they have been gathered from the record, which version 1 had alone.
    #[serde(default)]
    pub releases: Option<Vec<Digest>>,
    /// What the researcher chose to check outputs against.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<Rule>,
    #[serde(skip)]
    pub opened: Vec<PathBuf>,
    /// Opened under another confirmation, or against the policy.
    #[serde(skip)]
    pub lapsed: Vec<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dataset {
    pub name: String,
    #[serde(flatten)]
    pub source: Source,
    /// Names the folder that holds its stand-in.
    pub id: String,
    pub has_own_stand_in: bool,
    /// The headings of its tables, in lower case.
    pub tables: Vec<Vec<String>>,
    pub confirmation: String,
    /// The real values in a stand-in of version 0.1.0. See [`Project::kept_values`].
    #[serde(default)]
    pub kept_levels: Vec<String>,
    /// How many columns of its stand-in have real values.
    #[serde(default)]
    pub kept_columns: usize,
    #[serde(default)]
    pub references: Vec<Reference>,
    /// What the model is told of how its stand-in differs.
    #[serde(default)]
    pub notes: Vec<String>,
    /// Of its files' names, sizes and times when its stand-in was made.
    #[serde(default)]
    pub fingerprint: Option<Digest>,
    /// How many of its files have no identifiers in its index.
    #[serde(default)]
    pub unindexed: usize,
    /// How many share each of its kept levels, at the least.
    #[serde(default = "heartwood_protocol::data::least_shared")]
    pub shared_by: usize,
    /// `None` unless it is a query's result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<QueryResult>,
}

/// What its statement tells of a result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueryResult {
    pub participant: Option<String>,
    /// If its rows are groups, the columns that have no participant's own value.
    pub common: Option<Vec<String>>,
    /// The column that counts the participants in each group, and the groups' labels.
    pub counted: Option<(String, Vec<String>)>,
    /// What the source calls the columns. A statement may call a surname anything.
    pub origins: std::collections::BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct RouteApproval {
    route: String,
    confirmation: String,
}

/// Held while an action runs, so that nothing which needs the project to itself can begin.
#[must_use]
pub struct ProjectLock(#[expect(dead_code, reason = "closing them unlocks them")] Vec<File>);

/// Where a dataset's real rows are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Source {
    /// A file or folder, by its real path, which is relative if it is in the project.
    Files { path: PathBuf },
    /// What a run on the real data wrote for later runs.
    Kept {
        /// Names the folder of all that the real run leaves. No action may learn it, since one can tell
        /// whether a path exists.
        secret: String,
        /// Its stand-in may hold what has been hidden in a later one.
        generation: u32,
    },
    Database {
        address: Address,
        billing: Option<Billing>,
        /// The titles of the tables that the model may look things up in.
        public: Vec<String>,
    },
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Files { path } => path.display().fmt(f),
            Self::Kept { .. } => f.write_str("kept by a run"),
            Self::Database { address, .. } => address.fmt(f),
        }
    }
}

impl Dataset {
    pub fn new(project: &Project, name: &str, source: Source) -> Result<Self> {
        Ok(Self {
            name: name.to_owned(),
            source,
            id: random_hex(8),
            has_own_stand_in: false,
            shared_by: project.rule(None)?.least_shared(),
            confirmation: project.confirmation()?,
            tables: Vec::new(),
            kept_levels: Vec::new(),
            kept_columns: 0,
            unindexed: 0,
            references: Vec::new(),
            notes: Vec::new(),
            fingerprint: None,
            result: None,
        })
    }

    /// Its stand-in was made by code that could read something which has been hidden since.
    pub fn is_withheld(&self, register: &Register) -> bool {
        matches!(self.source, Source::Kept { generation, .. } if generation != register.generation())
    }

    /// `None` for a source that has no files here to hide or to show.
    pub fn path(&self) -> Option<&Path> {
        match &self.source {
            Source::Files { path } => Some(path),
            Source::Kept { .. } | Source::Database { .. } => None,
        }
    }

    /// `None` unless it is a database.
    pub fn address(&self) -> Option<&Address> {
        if let Source::Database { address, .. } = &self.source { Some(address) } else { None }
    }

    /// Those of a database that the researcher has said are public.
    pub fn reference_tables(&self) -> &[String] {
        if let Source::Database { public, .. } = &self.source { public } else { &[] }
    }

    /// Where it is, in words.
    pub fn place(&self) -> String {
        self.result
            .as_ref()
            .map_or_else(|| self.source.to_string(), |_| "a query's result".to_owned())
    }

    /// `None` unless a run kept it.
    pub fn secret(&self) -> Option<&str> {
        if let Source::Kept { secret, .. } = &self.source { Some(secret) } else { None }
    }
}

impl Register {
    /// Of the datasets that have one.
    pub fn paths(&self) -> impl Iterator<Item = &Path> + Clone {
        self.datasets.iter().filter_map(Dataset::path)
    }

    /// Real data is readable only in a sealed project, so the seal always comes first.
    pub fn access(&self, is_approved: bool) -> DataAccess {
        match self.sealed_at {
            Some(_) if is_approved => DataAccess::Real,
            None if self.datasets.is_empty() => DataAccess::None,
            _ => DataAccess::StandIn,
        }
    }

    pub fn needs_seal(&self, is_approved: bool) -> bool {
        is_approved && self.sealed_at.is_none()
    }

    /// Grows when something is hidden that the model could have read. What was said or made before
    /// may hold that.
    pub fn generation(&self) -> u32 {
        self.generation + u32::from(!self.lapsed.is_empty())
    }

    pub fn is_open(&self) -> bool {
        self.opened.iter().any(|path| path.as_os_str().is_empty())
    }

    /// Whether a model that is not approved is kept from anything.
    fn hides_any(&self) -> bool {
        !(self.is_open()
            && self.closed.is_empty()
            && self.datasets.is_empty()
            && self.sealed_at.is_none())
    }

    pub fn require_route(&self, is_approved: bool) -> Result<()> {
        if is_approved || self.sealed_at.is_none() {
            return Ok(());
        }
        Err(Code::ProjectControlled.says(
            "this model is not approved for controlled data, which any file or conversation here may hold since an approved one could read it",
            "connect an approved model again, or start a new project for this one",
        ))
    }
}

impl Project {
    pub fn data_folder(&self) -> PathBuf {
        self.state().join("data")
    }

    /// Has a folder for each kept dataset, by its secret.
    pub fn kept_folder(&self) -> PathBuf {
        self.data_folder().join("kept")
    }

    /// Where the dataset's real files are. A kept one has none there until its run has succeeded,
    /// and a database only the description of its tables.
    pub fn real_files(&self, dataset: &Dataset) -> PathBuf {
        match &dataset.source {
            Source::Files { path } => self.root().join(path),
            Source::Kept { secret, .. } => self.kept_folder().join(secret).join("files"),
            Source::Database { .. } => self.dataset_folder(&dataset.id).join("files"),
        }
    }

    /// One that cannot be read stops all work: it may have named anything.
    pub fn register(&self) -> Result<Register> {
        let own = self.register_file();
        let is_there = present(&self.data_folder(), Kind::Folder)? && present(&own, Kind::File)?;
        let Some(file) =
            is_there.then_some(own).or_else(|| self.second_copy().filter(|copy| copy.exists()))
        else {
            return self
                .with_openings(Register { releases: Some(Vec::new()), ..Register::default() });
        };
        let is_sound = |register: &Register| {
            let is_name = |name: &str| !name.contains('/') && !name.starts_with('.');
            register
                .datasets
                .iter()
                .all(|it| [&*it.name, &it.id].into_iter().chain(it.secret()).all(is_name))
        };
        let register = read_up_to(&file, VERSION.into())?.filter(is_sound).ok_or_else(|| {
            Code::DataUnhidden.says(
                format!(
                    "{} is damaged, so it is not known which data is controlled",
                    file.display()
                ),
                "restore it from a backup, or start a new project",
            )
        })?;
        self.with_openings(register)
    }

    pub fn update_register(&self, update: impl FnOnce(&mut Register)) -> Result<()> {
        let mut register = Register { version: VERSION, ..self.register()? };
        update(&mut register);
        ensure_folder(&self.data_folder())?;
        write_private(&self.register_file(), &wire::line(&register))?;
        let Some(copy) = self.second_copy() else { return Ok(()) };
        copy.parent().map(ensure_folder).transpose()?;
        write_private(&copy, &wire::line(&register))
    }

    /// The rule that was `asked` for, or else the project's. Fails if the policy pins another.
    pub fn rule(&self, asked: Option<Rule>) -> Result<Rule> {
        match (self.deployment()?.data.rule, asked) {
            (Some(pinned), Some(asked)) if asked != pinned => Err(Code::Forbidden.says(
                format!("this deployment's policy has all outputs checked under the rule {pinned}"),
                "leave the rule out, or ask whoever administers Heartwood here",
            )),
            (pinned, _) => Ok(pinned.or(asked).or(self.register()?.rule).unwrap_or_default()),
        }
    }

    /// Whether anything has been declared here, even if the state has been deleted since.
    pub fn has_register(&self) -> bool {
        self.register_file().exists() || self.second_copy().is_some_and(|copy| copy.exists())
    }

    /// Named after the folder itself where the file system tells one from the next, so that it follows
    /// a rename, and means nothing to a new folder at the same path.
    fn second_copy(&self) -> Option<PathBuf> {
        let folder = self.root().metadata().ok();
        let identity = folder.and_then(|folder| {
            let born = folder.created().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
            Some(Digest::of(format!("{} {}", folder.ino(), born.as_nanos())))
        });
        let name = identity.unwrap_or_else(|| Digest::of_path(self.root()));
        Some(self.user_state()?.join("declarations").join(name.hex()).with_extension("json"))
    }

    /// The declared data that `path`, which is real, holds or lies in.
    pub fn overlapping_data(&self, path: &Path) -> Result<Vec<Dataset>> {
        let mut datasets = self.register()?.datasets;
        datasets.retain(|dataset| {
            let real = dataset.path().map(|own| self.root().join(own));
            real.is_some_and(|real| real.starts_with(path) || path.starts_with(&real))
        });
        Ok(datasets)
    }

    /// By the policy as it is now.
    pub fn route_standing(
        &self,
        register: &Register,
        model: &ModelSettings,
    ) -> Result<RouteStanding> {
        let (is_listed, may_be_approved) = self.deployment()?.data_terms(&model.service());
        let approval = self.approval(model).ok();
        let is_declared = approval.is_some_and(|approval| register.approvals.contains(&approval));
        // The researcher takes the step that cannot be undone, even on a route that the policy lists.
        let is_approved =
            is_declared && may_be_approved || is_listed && register.sealed_at.is_some();
        Ok(RouteStanding { route: route(model), is_approved, is_listed, may_be_approved })
    }

    pub fn is_approved(&self, register: &Register, model: Option<&ModelSettings>) -> Result<bool> {
        match model.filter(|_| register.hides_any()) {
            Some(model) => Ok(self.route_standing(register, model)?.is_approved),
            None => Ok(false),
        }
    }

    pub fn set_route_approval(&self, model: &ModelSettings, is_approved: bool) -> Result<()> {
        let approval = self.approval(model)?;
        self.update_register(|register| {
            register.approvals.retain(|other| other.route != approval.route);
            register.approvals.extend(is_approved.then_some(approval));
        })
    }

    /// `None` while something has the project to itself, or on this host.
    pub fn enter_with_others(&self) -> Option<ProjectLock> {
        // Where there can be no lock, `enter_alone` fails.
        let files = [self.state().join(STATE_ID), self.host_lock()].map(File::open);
        let files = Vec::from_iter(files.into_iter().flatten());
        let is_taken =
            |file: &File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        (!files.iter().any(is_taken)).then_some(ProjectLock(files))
    }

    /// `None` while an action runs, in any process.
    pub fn enter_alone(&self) -> Result<Option<ProjectLock>> {
        lock_alone(&self.state().join(STATE_ID))
    }

    /// The same, but it keeps out only the actions of this host.
    pub fn enter_alone_here(&self) -> Result<Option<ProjectLock>> {
        // An action that began before this host had a file has not locked that.
        let Some(_all) = self.enter_alone()? else { return Ok(None) };
        lock_alone(&self.host_lock())
    }

    fn host_lock(&self) -> PathBuf {
        self.data_folder().join(format!("host-{:.16}.lock", Digest::of(Host::this().name).hex()))
    }

    fn approval(&self, model: &ModelSettings) -> Result<RouteApproval> {
        Ok(RouteApproval { route: route(model), confirmation: self.confirmation()? })
    }

    fn register_file(&self) -> PathBuf {
        self.data_folder().join("register.json")
    }
}

/// The file is never replaced.
fn lock_alone(path: &Path) -> Result<Option<ProjectLock>> {
    // NFS locks it only if it is open for writing.
    let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path);
    match file.map_err(TryLockError::Error).and_then(|file| file.try_lock().map(|()| file)) {
        Ok(file) => Ok(Some(ProjectLock(vec![file]))),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(Code::Storage.says(
            format!("cannot lock the project, to keep other actions out: {error}"),
            "keep the project on a file system that has `flock`",
        )),
    }
}

/// One address can serve models that are under different agreements, so the model is part of it.
fn route(model: &ModelSettings) -> String {
    match model.base_url.address() {
        Some(address) => format!("{} at {address}", model.id),
        None => "any model that Heartwood runs here".to_owned(),
    }
}

pub(crate) fn no_network() -> Diagnostic {
    Code::ProjectControlled.says(
        "this project allows no network access, since an approved model could read its controlled data",
        "install what you need from your own terminal, outside Heartwood",
    )
}
