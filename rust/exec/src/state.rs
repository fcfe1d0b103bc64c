//! What all the sessions of one service have in common.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use heartwood_models::Keys;
use heartwood_project::{Lease, ModelSettings, Project, ProjectLock, Register, now};
use heartwood_protocol::data::DataAccess;
use heartwood_protocol::notice::Notice;
use heartwood_protocol::{Actor, Code, Diagnostic, Handover, ProjectEvent, Result, SandboxTier};
use heartwood_sandbox::{Measured, Scratch};
use heartwood_undo::{Scope, Tracker};
use tokio::sync::watch;

use crate::launch::clearance::Wall;
use crate::launch::confinement::{self, Confinement, RunsFor};
use crate::launch::{clearance, tier};
use crate::{Jobs, ProjectLog};

pub struct ServiceState {
    pub project: Project,
    pub lease: Arc<Lease>,
    pub project_log: Arc<ProjectLog>,
    pub sandbox: Measured,
    pub keys: Keys,
    pub jobs: Jobs,
    /// To whatever delivers notifications.
    pub notices: Sender<Notice>,
    /// How many are open.
    pub browsers: AtomicU32,
    pub wanted_tier: Option<SandboxTier>,
    pub local: Arc<dyn LocalModel>,
    /// The ids of the runs on the real data that it is at work on.
    pub(crate) runs: Mutex<BTreeSet<String>>,
    turns: AtomicUsize,
    actions: watch::Sender<u32>,
    /// Opened when it is first needed.
    tracker: Mutex<Option<Tracker>>,
}

/// Who sent a command, as the service found, and what they handed over.
#[derive(Clone)]
pub struct Caller {
    pub actor: Actor,
    pub handover: Handover,
}

/// All that the loop knows of a model that Heartwood runs itself.
pub trait LocalModel: Send + Sync {
    /// Starts the project's model unless it is running, and waits until it answers. Dropping the
    /// future stops only the wait.
    fn serve(&self, handover: &Handover) -> Pin<Box<dyn Future<Output = Result<Served>>>>;
}

#[derive(Clone, Debug)]
pub struct Served {
    /// With the window that it was given, and the way that it takes tools.
    pub model: ModelSettings,
    pub socket: PathBuf,
}

/// Counts as a running turn until it is dropped.
pub struct Running(Arc<ServiceState>);

/// Counts against the cap on concurrent actions until it is dropped.
pub struct Slot<'a>(&'a ServiceState);

impl ServiceState {
    /// Clears away what a killed service left, and measures the sandbox.
    pub async fn start(
        project_log: Arc<ProjectLog>,
        lease: Arc<Lease>,
        wanted: Option<SandboxTier>,
        local: Arc<dyn LocalModel>,
        notices: Sender<Notice>,
    ) -> Result<Arc<Self>> {
        let project = project_log.project.clone();
        Scratch::remove_abandoned(&project.tag(), project.root());
        heartwood_skills::Library(&project).sweep();
        project.tend_declarations()?;
        let scratch = confinement::scratch(&project, &project.tag())?;
        let sandbox = tier::self_test(&project, &scratch, wanted).await?;
        let (turns, actions) = (AtomicUsize::new(0), watch::Sender::new(0));
        let shared = Self {
            jobs: Jobs::open(&project)?,
            wanted_tier: wanted,
            notices,
            browsers: AtomicU32::new(0),
            project,
            lease,
            project_log,
            sandbox,
            keys: Keys::default(),
            local,
            turns,
            actions,
            runs: Mutex::default(),
            tracker: Mutex::default(),
        };
        shared.clear_up();
        Ok(Arc::new(shared))
    }

    /// Makes the project controlled, if `model` is approved and could not read the data until now.
    pub fn seal_for(&self, model: &ModelSettings) -> Result<()> {
        let is_due = |register: Register| {
            Ok::<_, Diagnostic>(
                register.needs_seal(self.project.is_approved(&register, Some(model))?),
            )
        };
        if !is_due(self.project.register()?)? {
            return Ok(());
        }
        // An action that is running may have a connection open.
        let _alone = self.enter_alone("showing the real data to this model")?.ok_or_else(busy)?;
        let sealed =
            ProjectEvent::Sealed { origin: model.base_url.origin(), model: model.id.clone() };
        self.project_log.record(sealed, |project| {
            project.update_register(|register| register.sealed_at = Some(now()))
        })?;
        self.project_log.changes.send_replace(());
        Ok(())
    }

    /// What `model`'s actions find, provided that it may be used at all.
    pub fn clear_route(&self, model: &ModelSettings) -> Result<(DataAccess, Register)> {
        clearance::clear_route(&self.project, model, Wall::of(&self.sandbox))
    }

    pub fn is_busy(&self) -> bool {
        self.turns.load(Ordering::SeqCst) > 0
    }

    pub fn begin_turn(self: &Arc<Self>) -> Running {
        self.turns.fetch_add(1, Ordering::SeqCst);
        Running(Arc::clone(self))
    }

    /// Takes the project for `what` alone. `None` while an action runs; a job is not waited for.
    pub fn enter_alone(&self, what: &str) -> Result<Option<ProjectLock>> {
        // After the lock, since an action holds that while it starts a job.
        let alone = self.project.enter_alone()?;
        self.jobs.refuse_during(what, None).map(|()| alone)
    }

    /// Waits until fewer than `limit` actions and jobs are running. One action always may.
    pub async fn slot(&self, limit: u32) -> Slot<'_> {
        let mut changes = self.actions.subscribe();
        let limit = || limit.saturating_sub(self.jobs.count() as u32).max(1);
        while !self
            .actions
            .send_if_modified(|running| (*running < limit()).then(|| *running += 1).is_some())
        {
            let _ = changes.changed().await;
        }
        Slot(self)
    }

    pub fn scratch(&self) -> Result<Scratch> {
        confinement::scratch(&self.project, &self.project.tag())
    }

    pub fn with_tracker<T>(&self, work: impl FnOnce(&mut Tracker) -> Result<T>) -> Result<T> {
        self.lease.check()?;
        match &mut *locked(&self.tracker) {
            Some(tracker) => work(tracker),
            none => {
                work(none.insert(Tracker::open(self.project.root(), &self.project.undo_file()?)?))
            }
        }
    }

    /// As [`Self::with_tracker`], for work that looks at the project.
    pub fn track<T>(
        &self,
        confinement: &Confinement,
        work: impl FnOnce(&mut Tracker, &Scope) -> Result<T>,
    ) -> Result<T> {
        let (redactor, policy) = (self.keys.redactor(), &confinement.policy);
        let scope = Scope {
            is_supervised: self.sandbox.method.has_supervisor(),
            excluded: confinement.fixed.clone(),
            budget_bytes: u64::from(confinement.terms.limits.undo_mb) * 1_000_000,
            is_secret: &|bytes| redactor.occurs_in(bytes),
            is_held: &|path| policy.lent() != Some(path) && policy.holds(path),
            has_job: self.jobs.count() > 0,
        };
        self.with_tracker(|tracker| work(tracker, &scope))
    }

    /// As [`Self::track`], outside any action.
    pub fn track_alone<T>(
        &self,
        work: impl FnOnce(&mut Tracker, &Scope) -> Result<T>,
    ) -> Result<T> {
        let (scratch, environment) = (self.scratch()?, Default::default());
        self.track(&Confinement::new(&self.project, &scratch, environment, RunsFor::Nothing)?, work)
    }

    /// Deletes every copy that undo keeps.
    pub fn forget_changes(&self) -> Result<()> {
        let (mut tracker, file) = (locked(&self.tracker), self.project.undo_file()?);
        *tracker = None;
        Tracker::delete(&file)
    }

    pub fn abandon(&self, work: &heartwood_undo::Work) {
        locked(&self.tracker).iter_mut().for_each(|tracker| tracker.abandon(work));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.turns.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.0.actions.send_modify(|running| *running -= 1);
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn busy() -> Diagnostic {
    Code::DataBusy.says(
        "the agent, an action or a run is at work in this project",
        "wait for it to finish, or pause it, and try again",
    )
}
