//! Handing a job to a process of its own, or to Slurm.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use heartwood_protocol::wire::JOB_ARGUMENT;
use heartwood_protocol::{Code, Diagnostic, JobName, Result};
use heartwood_sandbox::process::THIS_EXECUTABLE;

use super::active::Active;
use super::folder::{End, JobSpec, Mark};
use super::{Jobs, slurm};

impl Jobs {
    /// `limit` is of concurrent actions, among which jobs on the real data do not count.
    pub(crate) fn submit(
        &self,
        name: &JobName,
        order: JobSpec,
        skills: &std::path::Path,
        limit: u32,
    ) -> Result<()> {
        let folder = self.folder(name);
        let job = Active::new(folder.clone(), order.clone(), true);
        {
            let mut state = self.state();
            // One of each kind on one node would share its locks and ports for days.
            // A query shares nothing, and whether one has ended is not for a model to learn.
            let others = || state.active.values().filter(|other| other.order.query.is_none());
            if others().any(|other| other.order.real.is_some() != order.real.is_some()) {
                return Err(Code::JobsRunning.says(
                    "the job was not started: a job on the real data and another cannot be under way together",
                    "try again when the other has ended",
                ));
            }
            // One place is kept, or the next action could wait for days.
            if order.real.is_none() && others().count() + 1 >= limit as usize {
                return Err(too_many(others().count(), limit));
            }
            folder.create(&order, Some(skills))?;
            state.active.insert(folder.name.clone(), job);
        }
        let after = order.real.iter().flat_map(|real| &real.after);
        let after = Vec::from_iter(after.filter_map(|job| self.folder(job).slurm_id()));
        let started = match &order.cluster {
            None => self.spawn(&folder.name).map(Some),
            Some(cluster) => {
                slurm::submit(cluster, self.project.root(), &folder, &order.call, &after)
                    .map(|id| folder.note_slurm_id(&id))
                    .map(|()| None)
            }
        };
        let (child, failure) =
            started.map_or_else(|error| (None, Some(error)), |child| (child, None));
        if let Some(job) = self.state().active.get_mut(&folder.name) {
            (job.child, job.is_submitting) = (child, false);
        }
        // An `sbatch` that gave no answer may have submitted it all the same.
        match failure.map(|error| error.to_string()) {
            Some(why) if folder.forestall(&End::not_started(&why)).unwrap_or(false) => {
                let _ = folder.set(Mark::Reported);
                let _ = order.cluster.map(|cluster| slurm::cancel(&cluster, &folder.name));
                Err(Code::JobRefused.says(
                    format!("the job was not started: {why}"),
                    "change the request, or ask the researcher what the cluster allows",
                ))
            }
            _ => Ok(()),
        }
    }

    fn spawn(&self, name: &JobName) -> io::Result<Child> {
        Command::new(THIS_EXECUTABLE)
            .arg0("heartwood")
            .args([JOB_ARGUMENT, name.as_str()])
            .current_dir(self.project.root())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
    }
}

fn too_many(jobs: usize, limit: u32) -> Diagnostic {
    Code::JobRefused.says(
        format!(
            "the job was not started: {jobs} are under way, and jobs may take \
             all but one of the {limit} concurrent actions"
        ),
        "wait for one to end, or the researcher can raise `limits.concurrent_actions`",
    )
}
