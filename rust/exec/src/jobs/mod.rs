//! The project's long jobs, as the service keeps track of them.
//!
//! A job's folder says how it stands, so a service that starts after a crash or a week away knows as
//! much as the one that submitted it. Nothing here ever submits a job again.

mod active;
mod folder;
mod own;
mod runner;
mod slurm;
mod submit;

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use heartwood_models::Redactor;
use heartwood_project::private::storage;
use heartwood_project::{Host, Project};
use heartwood_protocol::jobs::{Job, JobLog, JobPlace, JobState};
use heartwood_protocol::{Code, Diagnostic, JobName, Result, SandboxReport, SessionId};

use self::active::Active;
pub use self::folder::End;
pub(crate) use self::folder::JobSpec;
use self::folder::{Folder, Mark};
pub(crate) use self::own::OwnJob;
pub use self::runner::job_main;
use crate::action::Printed;

/// How long a cancelled job is waited for.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Jobs {
    project: Project,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    active: BTreeMap<JobName, Active>,
    /// Those that have ended, and whose sessions may not know.
    unreported: BTreeMap<JobName, Option<SessionId>>,
}

impl Jobs {
    pub fn open(project: &Project) -> Result<Self> {
        let (mut state, confirmation) = (State::default(), project.confirmation()?);
        for (folder, order) in Folder::all(project)? {
            if order.confirmation != confirmation && !folder.has_ended() {
                let detail = "was started before this project was moved or copied";
                folder.finish(&End::new(JobState::OutcomeUnknown, detail))?;
            }
            if !folder.is(Mark::Reported) {
                state.active.insert(folder.name.clone(), Active::new(folder, order, false));
            }
        }
        Ok(Self { project: project.clone(), state: Mutex::new(state) })
    }

    /// Of those that are queued or running, and can change the project.
    pub fn count(&self) -> usize {
        self.state().active.values().filter(|job| job.order.run().is_none()).count()
    }

    pub fn has_real(&self) -> bool {
        self.state().active.values().any(|job| job.order.real.is_some())
    }

    pub fn is_active(&self, name: &JobName) -> bool {
        self.state().active.contains_key(name)
    }

    /// A local job keeps the service from falling idle. One in Slurm does not need it.
    pub fn has_local(&self) -> bool {
        self.state().active.values().any(|job| job.order.cluster.is_none())
    }

    /// Refuses `what` while there are jobs: any, or those of one session.
    pub fn refuse_during(&self, what: &str, session: Option<&SessionId>) -> Result<()> {
        self.state()
            .refuse(what, |order| session.is_none_or(|id| order.session.as_ref() == Some(id)))
    }

    /// Refuses `what` while there are jobs that work in the project.
    pub fn refuse_beside(&self, what: &str) -> Result<()> {
        self.state().refuse(what, |order| order.run().is_none())
    }

    pub fn needs_survey(&self) -> bool {
        let state = self.state();
        !(state.active.is_empty() && state.unreported.is_empty())
    }

    /// Ends the jobs that have gone without a result. It may wait for Slurm.
    pub fn survey(&self) -> Result<()> {
        let mut due = Vec::new();
        for (name, job) in &mut self.state().active {
            match job.order.cluster.clone() {
                None => job.look_here()?,
                Some(cluster) => due.extend(job.take_turn().then(|| (name.clone(), cluster))),
            }
        }
        for (name, cluster) in due {
            let standing = slurm::standing(&cluster, &name).ok();
            self.state().active.get_mut(&name).map(|job| job.hear(standing)).transpose()?;
        }
        Ok(())
    }

    /// The jobs that have ended, until each is [`Self::reported`].
    pub fn unreported(&self) -> Vec<(JobName, Option<SessionId>)> {
        self.state().unreported.clone().into_iter().collect()
    }

    pub fn reported(&self, name: &JobName) {
        // Without the mark, the next service asks the session again, which does no harm.
        let _ = self.folder(name).set(Mark::Reported);
        self.state().unreported.remove(name);
    }

    /// Has `work` done once for a job on the real data that has ended. Says whether that was now.
    pub(crate) fn settle(
        &self,
        name: &JobName,
        work: impl FnOnce(&str, End) -> Result<()>,
    ) -> Result<bool> {
        let folder = self.folder(name);
        let ended =
            folder.order()?.and_then(|order| order.run().map(str::to_owned)).zip(folder.end()?);
        let Some((run, end)) = ended.filter(|_| !folder.is(Mark::Settled)) else {
            return Ok(false);
        };
        work(&run, end).and_then(|()| folder.set(Mark::Settled)).map(|()| true)
    }

    /// How it ended and what it printed, once it has ended. Of one on the real data, only how.
    pub fn result(&self, name: &JobName, redactor: &Redactor) -> Result<Option<(End, String)>> {
        if self.state().active.contains_key(name) {
            return Ok(None);
        }
        let folder = self.folder(name);
        let end = folder
            .end()?
            .unwrap_or_else(|| End::not_started("Heartwood ended before it was submitted"));
        if folder.order()?.is_none_or(|order| order.run().is_some()) {
            return Ok(Some((End { trace: None, ..end }, String::new())));
        }
        let (mut output, mut redacting) = (Printed::default(), redactor.stream());
        if let Ok(mut log) = folder.open("log") {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(length @ 1..) = log.read(&mut buffer) {
                output.push(&redacting.push(&buffer[..length]));
            }
        }
        output.push(&redacting.finish());
        Ok(Some((end, output.finish())))
    }

    /// The latest first.
    pub fn list(&self) -> Result<Vec<Job>> {
        let found = Folder::all(&self.project)?;
        let mut jobs = found
            .into_iter()
            .map(|(folder, order)| self.describe(&folder, order))
            .collect::<Result<Vec<_>>>()?;
        jobs.sort_by(|a, b| {
            (&b.submitted_at, b.action.map(|it| it.0))
                .cmp(&(&a.submitted_at, a.action.map(|it| it.0)))
        });
        Ok(jobs)
    }

    /// By its name, the start of that, or Slurm's number. Without any, the latest.
    pub fn find(&self, wanted: Option<&str>) -> Result<Job> {
        let mut jobs = self.list()?;
        let is_wanted = |job: &Job, wanted: &str| {
            let name = job.name.as_str();
            job.slurm_id.as_deref() == Some(wanted)
                || (wanted.len() > "job-".len() && name.starts_with(wanted))
        };
        match wanted.map(|wanted| wanted.trim().to_lowercase()) {
            Some(wanted) => jobs.retain(|job| is_wanted(job, &wanted)),
            None => jobs.truncate(1),
        }
        let message = match (<[Job; 1]>::try_from(jobs), wanted) {
            (Ok([job]), _) => return Ok(job),
            (_, None) => "this project has had no jobs".to_owned(),
            (Err(jobs), Some(wanted)) if jobs.is_empty() => {
                format!("there is no job `{wanted:.60}`")
            }
            (_, Some(wanted)) => format!("more than one job goes by `{wanted:.60}`"),
        };
        Err(Code::NoSuchJob.says(message, "run `heartwood jobs` to see their names"))
    }

    /// `job` was described first, so if it has ended, the log is complete.
    pub fn log(&self, job: Job, from: Option<u64>, redactor: &Redactor) -> JobLog {
        let is_end = from.is_none();
        let (text, from, next) = self.folder(&job.name).read("log", from).unwrap_or_default();
        // A bar can span two pieces, so whoever joins those collapses it.
        let text = if is_end { heartwood_protocol::Screen::whole(&text) } else { text };
        JobLog { job, text: redactor.text(&text), from, next }
    }

    /// Call it once the cancellation has been recorded. It waits a while for the job to end.
    pub fn cancel(&self, name: &JobName) -> Result<()> {
        let folder = self.folder(name);
        folder.set(Mark::Cancelled)?;
        folder.forestall(&End::cancelled())?;
        let cluster = self.state().active.get_mut(name).map(|job| {
            job.child.iter_mut().for_each(|child| drop(child.stdin.take()));
            job.order.cluster.clone()
        });
        let cluster = cluster.unwrap_or_else(|| folder.order().ok()??.cluster);
        // If Slurm cannot be reached, the runner finds the mark.
        let _ = cluster.map(|cluster| slurm::cancel(&cluster, name));
        let give_up = Instant::now() + PATIENCE;
        while !folder.has_ended() && Instant::now() < give_up {
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    /// Deletes the logs of a session that has no job under way.
    pub fn forget_session(&self, session: &SessionId) -> Result<()> {
        self.forget(|order| order.session.as_ref() == Some(session))
    }

    /// Deletes the log of a run on the real data that has ended.
    pub fn forget_run(&self, run: &str) -> Result<()> {
        self.forget(|order| order.run() == Some(run))
    }

    fn forget(&self, is_it: impl Fn(&JobSpec) -> bool) -> Result<()> {
        let found = Folder::all(&self.project)?;
        found.iter().filter(|(_, order)| is_it(order)).try_for_each(|(Folder { name, path }, _)| {
            self.state().unreported.remove(name);
            std::fs::remove_dir_all(path).map_err(storage("remove", path))
        })
    }

    /// Ends the queries and the local jobs, and waits for them. Commands on the real data go on.
    pub fn close(&self) {
        let queries = self
            .state()
            .active
            .iter()
            .filter(|it| it.1.order.query.is_some())
            .map(|it| it.0.clone())
            .collect::<Vec<_>>();
        queries.iter().for_each(|name| drop(self.cancel(name)));
        let mut children: Vec<_> = self
            .state()
            .active
            .values_mut()
            .filter_map(|job| job.child.take_if(|_| job.order.real.is_none()))
            .collect();
        children.iter_mut().for_each(|child| drop(child.stdin.take()));
        children.iter_mut().for_each(|child| drop(child.wait()));
    }

    fn describe(&self, folder: &Folder, order: JobSpec) -> Result<Job> {
        let (end, name) = (folder.end()?, folder.name.clone());
        let reason = self.state().active.get(&name).and_then(|job| job.reason.clone());
        let (state, detail) = match (&end, folder.age(), reason) {
            (Some(end), ..) => (end.state, end.detail.clone()),
            (_, Some(_), _) if folder.is(Mark::Cancelled) => {
                (JobState::Running, "is being cancelled".to_owned())
            }
            (_, Some(_), _) => (JobState::Running, "is running".to_owned()),
            (.., Some(reason)) => {
                (JobState::Queued, format!("is waiting, and Slurm's reason is {reason:.200}"))
            }
            _ => (JobState::Queued, "is waiting to start".to_owned()),
        };
        Ok(Job {
            name,
            run: order.run().map(str::to_owned),
            place: if order.query.is_some() { JobPlace::Database } else { order.call.place() },
            session_id: order.session,
            action: order.action,
            command: order.call.command,
            slurm_id: folder.slurm_id(),
            state,
            detail,
            submitted_at: order.submitted_at,
            ended_at: end.map(|end| end.at),
        })
    }

    fn folder(&self, name: &JobName) -> Folder {
        Folder::new(self.project.state(), name)
    }

    /// Brought up to date, so that no job that has ended is ever taken for active.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let State { active, unreported } = &mut *state;
        for (name, mut job) in
            active.extract_if(.., |_, job| !job.is_submitting && job.folder.has_ended())
        {
            // Its last act was to write the result.
            let _ = job.child.as_mut().map(|child| child.wait());
            unreported.insert(name, job.order.session);
        }
        state
    }
}

impl State {
    fn refuse(&self, what: &str, is_in_the_way: impl Fn(&JobSpec) -> bool) -> Result<()> {
        let jobs = self.active.values().filter(|job| is_in_the_way(&job.order));
        let names: Vec<_> = jobs.map(|job| job.folder.name.as_str()).collect();
        if names.is_empty() {
            return Ok(());
        }
        Err(Code::JobsRunning.says(
            format!("{what} has to wait for the jobs that are under way: {}", names.join(", ")),
            "try again when they have ended, or run `heartwood jobs cancel JOB`",
        ))
    }
}

pub(crate) fn no_sandbox(report: &SandboxReport) -> Diagnostic {
    let failed = report.properties.iter().filter(|property| !property.enforced);
    let why: Vec<_> = report
        .obstacles
        .iter()
        .cloned()
        .chain(failed.map(|property| property.name.clone()).take(1))
        .collect();
    Code::JobRefused.says(
        format!(
            "a job runs only in a proven sandbox, and {} has none ({})",
            Host::this().name,
            why.join("; ")
        ),
        "run `heartwood sandbox check` there to see why",
    )
}
