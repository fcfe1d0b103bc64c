//! The real work of a run. It is settled beforehand, so that the service or a job can carry it out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use heartwood_data::{Ended, Quarantine};
use heartwood_models::Redactor;
use heartwood_project::files::ProjectPath;
use heartwood_project::{Dataset, Project};
use heartwood_protocol::data::{DataAccess, Run};
use heartwood_protocol::provenance::Trace;
use heartwood_protocol::{Code, JobName, Result};
use heartwood_sandbox::{Access, Ending, Measured, Program, Scratch, Stream};
use heartwood_visibility::{Declared, FileState, Rules, Visibility};
use serde::{Deserialize, Serialize};

use super::Workplace;
use crate::action::JobCall;
use crate::action::notebook::Launch;
use crate::launch::clearance::Wall;
use crate::launch::confinement::{Confinement, Exited, RunsFor};
use crate::launch::tier::proven_tier;
use crate::trace::Watch;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RealOrder {
    pub run: String,
    pub(crate) place: Workplace,
    pub launch: Launch,
    pub(crate) work: JobCall,
    /// It has a job's caps.
    pub(crate) is_long: bool,
    /// The kept datasets as they were when it was allowed.
    pub(crate) kept: Vec<Dataset>,
    /// The names of those that it cannot do without.
    pub(crate) needs: Vec<String>,
    pub(crate) keeps: Vec<Dataset>,
    /// The jobs that were still making any of its needs.
    pub after: Vec<JobName>,
}

/// Real work that has ended, and is not yet in quarantine.
pub(crate) struct Worked {
    pub ran: Exited,
    pub trace: Trace,
    ended: Ended,
}

impl RealOrder {
    /// Call it with the project to itself, or beside actions on other hosts. Fails before any data is read.
    pub(crate) async fn work(
        &self,
        (project, sandbox, scratch): (&Project, &Measured, &Scratch),
        output: impl Fn(Stream, &[u8]),
        stop: impl Future<Output = ()>,
    ) -> Result<Worked> {
        let is_filled = |name: &&String| {
            self.kept.iter().any(|it| it.name == **name && project.real_files(it).exists())
        };
        if let Some(name) = self.needs.iter().find(|name| !is_filled(name)) {
            return Err(Code::NoSuchData.says(
                format!("the dataset `{name}` has no real files, since the run that was to keep them did not"),
                "run that stage again",
            ));
        }
        let Launch { program, input, environment } = self.launch.clone();
        let mut confinement = confine(project, sandbox, scratch, environment, &self.kept)?;
        self.place.enter(&mut confinement, scratch, self.work.slurm.is_some())?;
        let (root, copy) = (project.root(), self.place.copy());
        confinement.policy.code_as_of = self.place.made_at().map(|then| (root.to_owned(), then));
        // Nothing is held from it. The supervisor only notes what it reads.
        let terms = &confinement.terms;
        let inputs = terms.inputs().chain(terms.register.paths()).map(|path| root.join(path));
        confinement.policy.visibility = Some(Visibility::new(Rules {
            inputs: inputs.chain([root.to_owned()]).collect(),
            declared: [(copy.clone(), Declared::Open)].into(),
            root: copy.clone(),
            ..Rules::default()
        }));

        let timeout = self.work.timeout.map(Duration::from_secs);
        let mut job = confinement.job(sandbox.method, Program::Command(program), timeout);
        if self.is_long {
            job.caps.time = self.work.time(&confinement.terms.deployment);
            job.caps.output_bytes = u64::MAX;
        }
        let watch = Watch::of_job(&confinement, sandbox.method);
        let (mut ran, left) = self.place.run(&confinement, (job, &input), output, stop).await;
        // One in its own folders could spell out data in its name, or in those of its packages.
        let installed = |program: PathBuf| {
            let in_project = program.strip_prefix(&copy).map(|inside| root.join(inside));
            let names = [in_project.ok(), Some(program.clone()), program.canonicalize().ok()];
            names
                .into_iter()
                .flatten()
                .find(|it| confinement.policy.access(it) == Access::Read && it.exists())
        };
        ran.programs = ran.programs.into_iter().filter_map(installed).collect();
        let trace = watch.finish_reading(project, &ran, sandbox.report.tier).await;
        // The summary of a failure may name only what the model can read.
        let visibility = project.visibility(&confinement.terms, DataAccess::StandIn);
        let is_readable = |path: &String| {
            matches!(visibility.state(&root.join(path)), FileState::Visible | FileState::Open)
        };
        let code = trace.read.iter().map(|file| file.path.clone()).filter(is_readable).collect();
        let status = match ran.ending {
            Ending::Exited { status, .. } => Some(status),
            Ending::Signalled(signal) => Some(128 + signal),
            _ => None,
        };
        let kept = Some((self.place.keep(), self.keeps.clone()));
        Ok(Worked {
            ended: Ended { ending: ran.words(), status, left, kept, copy, code },
            ran,
            trace,
        })
    }

    /// Puts what it left in quarantine. `ending` is what Slurm or the researcher did to it, if anything.
    pub(crate) fn finish(
        &self,
        project: &Project,
        Worked { mut ended, .. }: Worked,
        ending: Option<&str>,
        redactor: &Redactor,
    ) -> Result<Run> {
        ended.left.printed = ended.left.printed.map(|bytes| {
            let mut redacting = redactor.stream();
            [redacting.push(&bytes), redacting.finish()].concat()
        });
        if let Some(ending) = ending {
            (ended.ending, ended.status) = (ending.to_owned(), None);
        }
        let run = Quarantine(project).open(Some(&self.run))?.finish(ended);
        heartwood_sandbox::remove(&self.place.0);
        run
    }
}

/// Ends a run that left nothing, unless it has ended.
pub(crate) fn give_up(project: &Project, run: &str, ending: String) -> Result<Run> {
    match Quarantine(project).open(Some(run))? {
        held if held.run.ending.is_some() => Ok(held.run),
        held => held.finish(Ended { ending, ..Ended::default() }),
    }
}

/// The sandbox for the real data, provided that the deployment accepts it.
pub(crate) fn confine(
    project: &Project,
    sandbox: &Measured,
    scratch: &Scratch,
    environment: BTreeMap<String, String>,
    kept: &[Dataset],
) -> Result<Confinement> {
    let confinement = Confinement::new(project, scratch, environment, RunsFor::RealRun(kept))?;
    confinement.require(proven_tier(&sandbox.report))?;
    confinement.require_safe(project, Wall::Sandbox).map(|()| confinement)
}

/// Has the workplaces of real runs, under names that no action can guess.
pub(crate) fn workplaces(project: &Project) -> PathBuf {
    project.data_folder().join("work")
}

/// As it is in the copy, or behind its link there.
pub(crate) fn read_in(copy: &Path, file: &ProjectPath) -> Option<Vec<u8>> {
    file.read().ok()?.and_then(|_| std::fs::read(copy.join(file.as_str())).ok())
}
