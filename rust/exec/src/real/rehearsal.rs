//! The same command on the stand-in, under the same restrictions, in a copy of what the model can read.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use heartwood_data::{Left, kept};
use heartwood_project::files::ProjectPath;
use heartwood_protocol::Result;
use heartwood_protocol::data::{DataAccess, KEEP_VARIABLE};
use heartwood_sandbox::{Ending, Program, Scratch};

use super::{RealRun, is_invented_input, notebook_of, scripts};
use crate::ServiceState;
use crate::action::{Call, Printed};
use crate::launch::clearance::Wall;
use crate::launch::confinement::{Confinement, RunsFor};
use crate::launch::held;
use crate::run::describe;
use crate::trace::Watch;
use crate::workplace::Workplace;

pub(crate) struct Rehearsal {
    /// How it ended, as a clause that follows its name.
    pub ending: String,
    /// What the model is told, if it failed.
    pub failure: Option<String>,
    pub left: Left,
    pub place: Workplace,
    /// The project's files that it read.
    pub files: BTreeSet<String>,
    /// The datasets that it read, where a supervisor saw that.
    pub datasets: Option<BTreeSet<String>>,
    /// Each dataset that it kept, with its files.
    pub keeps: Vec<(String, PathBuf)>,
    /// Of what it could read.
    pub generation: u32,
    _scratch: Scratch,
}

impl RealRun<'_> {
    /// Call it inside the project.
    pub(super) async fn rehearse(
        &self,
        shared: &ServiceState,
        stop: impl Future<Output = ()>,
    ) -> Result<Rehearsal> {
        let (project, scratch) = (&shared.project, shared.scratch()?);
        // The real run's folder has a space in its path if the project's has.
        let (root, has_space) = (project.root(), project.root().to_string_lossy().contains(' '));
        let place = Workplace(scratch.project_copy().join(if has_space {
            "a rehearsal"
        } else {
            "rehearsal"
        }));
        (self.stage_skills)(&scratch.skills())?;
        let launch = self.launch(root, &place, |file| file.read().ok()?)?;
        let mut confinement =
            Confinement::new(project, &scratch, launch.environment, RunsFor::Route(None))?;
        confinement.require_safe(project, Wall::of(&shared.sandbox))?;
        let notebook: Option<ProjectPath> = notebook_of(root, &self.call.work.command);
        notebook
            .iter()
            .try_for_each(|file| held::refuse(&confinement.policy, file.as_str(), true))?;
        let (visibility, invented) =
            (project.visibility(&confinement.terms, DataAccess::StandIn), RefCell::new(Vec::new()));
        place.make(&confinement.policy, |path| {
            let is_left_out = is_invented_input(&visibility, path);
            invented.borrow_mut().extend(is_left_out.then(|| path.to_owned()));
            !is_left_out
        })?;
        place.add_folders(&confinement.policy, scripts::paths(&self.code(root)));
        place.enter(&mut confinement, &scratch, self.call.work.slurm.is_some())?;

        let timeout = self.call.work.timeout.filter(|_| !self.call.is_job).map(Duration::from_secs);
        let job = confinement.job(shared.sandbox.method, Program::Command(launch.program), timeout);
        let watch = Watch::start(&confinement);
        let (ran, left) = place.run(&confinement, (job, &launch.input), |_, _| {}, stop).await;
        if ran.ending == Ending::Stopped {
            return Err(crate::waiting::stopped());
        }
        let mut files = BTreeSet::from_iter(watch.names_read().await);
        // The large ones are the project's own.
        files.extend(ran.footprint.iter().flat_map(|it| it.read.keys().cloned()));
        files.extend(notebook.map(|file| file.as_str().to_owned()));

        let datasets = ran.footprint.as_ref().map(|it| it.datasets.clone());
        let register = &confinement.terms.register;
        let names = match ran.ending {
            Ending::Exited { status: 0, .. } => {
                kept::names(register, &place.keep(), datasets.as_ref().unwrap_or(&BTreeSet::new()))
                    .map_err(|why| (format!("was refused, since {why}"), vec![why]))
            }
            _ => {
                let mut notes = describe(&ran, &Call::DataRun(self.call.clone())).1;
                let invented = Some(invented.take().join(", ")).filter(|it| !it.is_empty());
                notes.extend(invented.map(|files| format!("No run finds these, which were made from the stand-in: {files:.500}. Make them in the run, or keep them in ${KEEP_VARIABLE}.")));
                Err((ran.words(), notes))
            }
        };
        // It may have read the held file that was saved over one of its own.
        let left = if ran.ending == Ending::Overwritten { Left::default() } else { left };
        let told = |notes: &[String]| {
            let (mut output, redactor) = (Printed::default(), shared.keys.redactor());
            let notes = String::from_iter(notes.iter().map(|note| format!("\n[{note}]")));
            let printed = String::from_utf8_lossy(&left.printed.concat()).trim_end().to_owned();
            let printed = printed.replace(&format!("{}/", place.copy().display()), "");
            output.push(redactor.text(&(printed + &notes)).trim_start().as_bytes());
            output.finish()
        };
        let (ending, failure, names) = match names {
            Ok(names) => (ran.words(), None, names),
            Err((ending, notes)) => (ending, Some(told(&notes)), Vec::new()),
        };
        let keeps = names.into_iter().map(|name| (name.clone(), place.keep().join(name))).collect();
        let generation = register.generation();
        Ok(Rehearsal {
            ending,
            failure,
            left,
            place,
            files,
            datasets,
            keeps,
            generation,
            _scratch: scratch,
        })
    }
}
