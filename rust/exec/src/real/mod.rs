//! Running a command on the real data: a rehearsal on the stand-in, and then the real work.
//!
//! Each works in a private copy of the project, with no proxy. All that a model may learn is settled
//! before the real work starts, and that can only fill its quarantine and the datasets that it keeps.
//! It never runs beside an action with which it shares a lock, a pipe or a port.

mod rehearsal;
pub mod scripts;
pub mod stage;
mod under_way;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::pin::Pin;

use heartwood_data::{Ended, Held, kept};
use heartwood_project::files::ProjectPath;
use heartwood_project::{Dataset, Project};
use heartwood_protocol::data::{DataAccess, Proposer, Run};
use heartwood_protocol::{
    Actor, Code, Diagnostic, Digest, Handover, JobName, Preview, ProjectEvent, Result, random_hex,
};
use heartwood_sandbox::{Scratch, Stream};
use heartwood_visibility::{Subject, Visibility};

use self::rehearsal::Rehearsal;
use self::stage::Origin;
pub(crate) use self::under_way::UnderWay;
use crate::ServiceState;
use crate::action::RealCall;
use crate::action::notebook::Launch;
use crate::jobs::JobSpec;
use crate::launch::clearance;
use crate::waiting::when;
use crate::workplace::{self, RealOrder, Workplace};

pub struct RealRun<'a> {
    pub call: &'a RealCall,
    pub program: Vec<String>,
    /// For Slurm.
    pub handover: &'a Handover,
    pub environment: BTreeMap<String, String>,
    pub starter: Starter<'a>,
    /// Its name, if it is a job.
    pub job: Option<JobName>,
    /// Fills the folder of Skills.
    pub stage_skills: &'a dyn Fn(&Path) -> Result<()>,
}

pub enum Starter<'a> {
    /// It runs even if its rehearsal fails.
    Researcher(Actor),
    /// With what the review showed.
    Agent(Proposer, &'a Preview),
}

/// Why the real work was not begun. Anyone may be told.
pub enum NotBegun {
    Refused(Diagnostic),
    /// What the rehearsal printed, and how it ended.
    RehearsalFailed(String),
}

pub struct Begun {
    /// As it was before the real work, so that anyone may be told of it.
    pub before: Run,
    /// The code could have chosen any of this, so only the researcher may hear of it.
    pub after: Result<Run>,
}

impl RealRun<'_> {
    /// A job is only submitted.
    pub async fn carry_out(
        self,
        shared: &ServiceState,
        output: impl Fn(Stream, &[u8]),
        stop: impl Future<Output = ()>,
    ) -> Result<Begun, NotBegun> {
        tokio::pin!(stop);
        self.admit(shared)?;
        let inside = when(|| shared.project.enter_with_others(), &mut stop).await?;
        let (scratch, root) = (shared.scratch()?, shared.project.root());
        self.require_reviewed(root, &mut |file| file.read().ok()?)?;
        let (mut held, _under_way) = shared.begin_run(self.record(&shared.project))?;
        let order = self.prepare(shared, &scratch, &mut held, stop.as_mut()).await;
        let order = match order {
            Err(NotBegun::Refused(error))
                if error.code == Code::Interrupted && !held.run.by_agent =>
            {
                let (before, ending) =
                    (held.run.clone(), "was stopped in its rehearsal".to_owned());
                return Ok(Begun {
                    before,
                    after: held.finish(Ended { ending, ..Ended::default() }),
                });
            }
            order => order.inspect_err(|_| drop(held.discard()))?,
        };
        drop(inside);

        // Nothing is replaced for a job that Slurm refuses.
        let submit = |name| {
            let spec = JobSpec::new(
                &shared.project,
                shared.wanted_tier,
                self.handover,
                &self.call.work,
                held.run.proposed.clone(),
            )?;
            shared.jobs.submit(name, spec.on_real_data(order.clone()), &scratch.skills(), 0)
        };
        let declare =
            |project: &Project| order.keeps.iter().try_for_each(|it| kept::declare(project, it));
        let begun =
            self.job.iter().try_for_each(submit).and_then(|()| shared.project_log.change(declare));
        begun.inspect_err(|why| {
            drop(workplace::give_up(&shared.project, &order.run, format!("did not start: {why}")))
        })?;
        shared.project_log.announce();
        let after = match self.job {
            Some(_) => Ok(held.run.clone()),
            None => work_here(shared, &order, &scratch, output, stop).await,
        };
        Ok(Begun { before: held.run, after })
    }

    pub(crate) fn admit(&self, shared: &ServiceState) -> Result<()> {
        let terms = shared.project.terms()?;
        if !shared.sandbox.report.is_proven() {
            return Err(clearance::no_sandbox());
        } else if terms.register.datasets.is_empty() {
            return Err(Code::NoSuchData.says(
                "this project has no controlled data",
                "declare some with `heartwood data add NAME PATH`",
            ));
        } else if self.call.is_job {
            self.call.work.admit(&terms)?;
        }
        shared.jobs.refuse_beside("a run on the real data")
    }

    pub(crate) fn record(&self, project: &Project) -> Run {
        let is_here = self.job.is_some() && self.call.work.slurm.is_none();
        let platform = project.deployment().map(|it| it.platform()).unwrap_or_default();
        let proposed =
            if let Starter::Agent(by, _) = &self.starter { Some(by.clone()) } else { None };
        Run {
            command: self.call.work.command.clone(),
            by_agent: proposed.is_some(),
            declared: self.call.outputs.clone(),
            job: self.job.clone(),
            cautions: Vec::from_iter(platform.pausing().filter(|_| is_here).map(str::to_owned)),
            proposed,
            ..Run::default()
        }
    }

    /// Rehearses, makes the real copy, and records the run.
    async fn prepare(
        &self,
        shared: &ServiceState,
        scratch: &Scratch,
        held: &mut Held<'_>,
        stop: impl Future<Output = ()>,
    ) -> Result<RealOrder, NotBegun> {
        let (project, is_agents) = (&shared.project, held.run.by_agent);
        let rehearsal = match self.call.rehearses {
            true => Some(self.rehearse(shared, stop).await),
            false => None,
        };
        let rehearsal = match rehearsal {
            Some(Err(error)) if is_agents || error.code == Code::Interrupted => {
                return Err(error.into());
            }
            Some(Ok(Rehearsal { failure: Some(told), .. })) if is_agents => {
                return Err(NotBegun::RehearsalFailed(told));
            }
            Some(Err(error)) => {
                held.run.rehearsal = Some(format!("could not be run: {}", error.message));
                None
            }
            Some(Ok(rehearsal)) => {
                held.run.rehearsal = Some(rehearsal.ending.clone());
                Some(rehearsal).filter(|it| it.failure.is_none())
            }
            None => None,
        };
        let mut order = self.order(shared, scratch, &held.run, rehearsal.as_ref())?;

        let register = project.register()?;
        let keeps =
            rehearsal.iter().flat_map(|it| it.keeps.iter().map(|keep| (keep, it.generation)));
        for ((name, files), generation) in keeps {
            let mut dataset = kept::new(project, name, generation)?;
            kept::take_stand_in(project, &mut dataset, files)?;
            held.run.keeps.push(name.clone());
            order.keeps.push(dataset);
        }
        let code = self.code(project.root());
        let is_input = |it: &&Dataset| match rehearsal.as_ref().and_then(|it| it.datasets.as_ref())
        {
            Some(read) => read.contains(&it.name),
            None => !held.run.keeps.contains(&it.name) && scripts::names_folder(&code, &it.name),
        };
        let (inputs, mut needs) =
            (Vec::from_iter(register.datasets.iter().filter(is_input)), Vec::new());
        for input in inputs.iter().filter(|input| input.secret().is_some()) {
            if let changed @ [_, ..] = &*stage::changed(project, &register, input) {
                let (name, changed) = (&input.name, changed.join(", "));
                held.run
                    .cautions
                    .push(format!("The dataset {name} is stale, after a change to {changed}."));
            }
            order.needs.push(input.name.clone());
            if let Some(Origin { run, job, .. }) = Origin::of(project, input) {
                order.after.extend(job.filter(|job| shared.jobs.is_active(job)));
                needs.push((input.name.clone(), run));
            }
        }
        if let Some(rehearsal) = &rehearsal {
            held.take_rehearsal(&rehearsal.left)?;
        }
        if let Some(rehearsal) = rehearsal.as_ref().filter(|it| !it.keeps.is_empty()) {
            let origin = Origin::new(project, &held.run, &rehearsal.files, &inputs);
            order.keeps.iter().try_for_each(|dataset| origin.save(project, dataset))?;
        }
        held.save()?;
        shared.project_log.note(self.started(&order, needs))?;
        Ok(order)
    }

    /// Makes the copy that the real work runs in, and holds its code to what the review showed.
    pub(crate) fn order(
        &self,
        shared: &ServiceState,
        scratch: &Scratch,
        run: &Run,
        rehearsal: Option<&Rehearsal>,
    ) -> Result<RealOrder> {
        let (project, root) = (&shared.project, shared.project.root());
        (self.stage_skills)(&scratch.skills())?;
        let mut kept = project.register()?.datasets;
        kept.retain(|dataset| dataset.secret().is_some());
        let policy =
            workplace::confine(project, &shared.sandbox, scratch, self.environment.clone(), &kept)?
                .policy;
        let (place, unseen) = (
            Workplace(workplace::workplaces(project).join(random_hex(16))),
            RefCell::new(BTreeSet::new()),
        );
        let visibility = project.visibility(&project.terms()?, DataAccess::StandIn);
        let is_seen = |path: &str| match &self.starter {
            _ if is_invented_input(&visibility, path) => false,
            Starter::Agent(_, review) if scripts::is_unseen(root, path, review) => {
                unseen.borrow_mut().insert(path.to_owned());
                false
            }
            _ => true,
        };
        // What went wrong could name a held file.
        let made = place.make(&policy, is_seen).and_then(|()| {
            rehearsal.iter().try_for_each(|it| place.copy_written(&policy, &it.place))
        });
        made.map_err(|error| match run.by_agent {
            true => error.code.says(
                "the project could not be copied for the run",
                "the researcher can see why with `heartwood data run`",
            ),
            false => error,
        })?;
        // Jupyter saves an open notebook by itself.
        let may_run = |path: &String| {
            rehearsal.map_or(!path.ends_with(".ipynb"), |it| it.files.contains(path))
        };
        if unseen.take().iter().any(may_run) {
            return Err(scripts::changed());
        }
        let read = |file: &ProjectPath| workplace::read_in(&place.copy(), file);
        for script in self.require_reviewed(root, &mut |file| read(file))? {
            script.remember(project)?;
        }
        Ok(RealOrder {
            run: run.id.clone(),
            launch: self.launch(root, &place, read)?,
            place,
            work: self.call.work.clone(),
            is_long: self.call.is_job,
            kept,
            needs: Vec::new(),
            keeps: Vec::new(),
            after: Vec::new(),
        })
    }

    fn require_reviewed(&self, root: &Path, read: scripts::Reader) -> Result<Vec<scripts::Named>> {
        match &self.starter {
            Starter::Researcher(_) => Ok(scripts::named(root, &self.call.work.command, &[], read)),
            Starter::Agent(_, review) => {
                scripts::as_reviewed(root, &self.call.work.command, review, read)
            }
        }
    }

    /// The command, and the scripts that it names.
    fn code(&self, root: &Path) -> String {
        let command = &self.call.work.command;
        let named = scripts::named(root, command, &[], &mut |file| file.read().ok()?);
        named.iter().fold(command.clone(), |all, script| all + "\n" + &script.text)
    }

    fn launch(
        &self,
        root: &Path,
        place: &Workplace,
        read: impl Fn(&ProjectPath) -> Option<Vec<u8>>,
    ) -> Result<Launch> {
        let environment = self.environment.clone();
        let Some(file) = notebook_of(root, &self.call.work.command) else {
            return Ok(Launch { program: self.program.clone(), input: String::new(), environment });
        };
        let (copy, cells) = (place.copy().join(file.as_str()), read(&file).unwrap_or_default());
        Launch::new(root, &copy, &cells, environment, true)
            .map_err(|error| error.about(file.as_str()))
    }

    pub(crate) fn started(&self, order: &RealOrder, needs: Vec<(String, Digest)>) -> ProjectEvent {
        let (actor, action) = match &self.starter {
            Starter::Researcher(actor) => (Some(actor.clone()), None),
            Starter::Agent(by, _) => (None, Some((by.session_id.clone(), by.action))),
        };
        let keeps = order.keeps.iter().map(|dataset| dataset.name.clone()).collect();
        let (run, command) = (Digest::of(&order.run), self.call.work.command.clone());
        ProjectEvent::DataRunStarted { run, command, actor, action, needs, keeps, source: None }
    }
}

impl From<Diagnostic> for NotBegun {
    fn from(error: Diagnostic) -> Self {
        Self::Refused(error)
    }
}

/// In the service, once the jobs that it needs have ended and it has the project to itself.
pub(crate) async fn work_here(
    shared: &ServiceState,
    order: &RealOrder,
    scratch: &Scratch,
    output: impl Fn(Stream, &[u8]),
    mut stop: Pin<&mut impl Future<Output = ()>>,
) -> Result<Run> {
    let project = &shared.project;
    let enter = || {
        let is_due = !order.after.iter().any(|job| shared.jobs.is_active(job));
        is_due.then(|| project.enter_alone().transpose())?
    };
    let work = async {
        let _alone = when(enter, &mut stop).await??;
        order.work((project, &shared.sandbox, scratch), output, &mut stop).await
    };
    match work.await {
        Err(error) => {
            workplace::give_up(project, &order.run, format!("did not start: {}", error.message))
        }
        Ok(worked) => {
            let (run, trace) = (Digest::of(&order.run), worked.trace.clone());
            // The outputs are worth more than the note of what was read.
            let _ = shared.project_log.note(ProjectEvent::DataRunTraced { run, trace });
            order.finish(project, worked, None, &shared.keys.redactor())
        }
    }
}

/// The notebook whose path is all of the command.
fn notebook_of(root: &Path, command: &str) -> Option<ProjectPath> {
    let path = command.trim().trim_matches(['\'', '"']);
    let file = ProjectPath::resolve(root, path).ok()?;
    (path.to_lowercase().ends_with(".ipynb") && file.open_file().is_ok()).then_some(file)
}

/// Whether it is no code, and an action made it from a stand-in. No run finds such a file, whose invented
/// numbers could otherwise pass into a real result, as they would through `make`.
fn is_invented_input(visibility: &Visibility, path: &str) -> bool {
    let file = &visibility.rules.root.join(path);
    let is_invented =
        |metadata| visibility.is_invented(&Subject { path: file, via: file, metadata: &metadata });
    !scripts::is_code(path)
        && file.symlink_metadata().is_ok_and(|it| it.is_file() && is_invented(it))
}
