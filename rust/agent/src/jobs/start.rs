//! Starting a job: the action that an approval of the `job` tool comes to.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use heartwood_planner::Environment;
use heartwood_project::now;
use heartwood_protocol::wire::JOB_ARGUMENT;
use heartwood_protocol::{Code, Diagnostic, JobName, Permission, Result};
use heartwood_sandbox::process::THIS_EXECUTABLE;
use heartwood_undo::Work;

use super::active::Active;
use super::folder::{End, Folder, Mark, Order};
use super::{Jobs, slurm};
use crate::confinement::Confinement;
use crate::runner::Runner;
use crate::tools::JobCall;

/// Returns what the model is told. If it fails, the job has not run and never will.
pub(crate) async fn start(
    runner: &Runner,
    confinement: &Confinement,
    (name, work, call): (&JobName, &Work, &JobCall),
) -> Result<String> {
    let shared = Arc::clone(&runner.shared);
    let cluster = call.slurm.as_ref().map(|_| Environment::new(&runner.handover).for_slurm());
    let has_gpus = confinement.terms.permissions.contains(&Permission::Gpu);
    let allowed = call.time(&confinement.terms.deployment).as_secs();
    if call.timeout.is_some_and(|asked| asked > allowed) {
        return Err(Code::JobRefused.says(
            format!("the job asks for more time than the {allowed} seconds that the policy allows"),
            "ask for less, or split the work",
        ));
    } else if call.wants_gpus() && !has_gpus {
        return Err(Code::JobRefused.says(
            "the job asks for GPUs, which this project's sandbox would hide from it",
            "the researcher can allow them with `heartwood sandbox allow --gpu`",
        ));
    } else if cluster.is_none() && !shared.sandbox.report.is_proven() {
        return Err(super::no_sandbox(&shared.sandbox.report));
    }
    let order = Order {
        version: 1,
        session: work.session.clone(),
        action: work.action,
        call: call.clone(),
        submitted_at: now(),
        confirmation: shared.project.confirmation()?,
        data: confinement.data,
        wanted_tier: shared.wanted_tier,
        environment: runner.environment.clone(),
        cluster,
    };
    let (folder, skills) = (Folder::new(shared.project.state(), name), runner.scratch.skills());
    let limit = confinement.terms.limits.concurrent_actions;
    let work = move || shared.jobs.submit(Active::new(folder, order, true), &skills, limit);
    tokio::task::spawn_blocking(work).await.expect("a panic ends the service")?;
    Ok("It has started. You will be told when it ends, so do not wait for it or start it again."
        .to_owned())
}

impl Jobs {
    fn submit(&self, job: Active, skills: &std::path::Path, limit: u32) -> Result<()> {
        let (folder, order) = (job.folder.clone(), job.order.clone());
        {
            let mut state = self.state();
            // One place is kept, or the next action could wait for days.
            if state.active.len() + 1 >= limit as usize {
                return Err(too_many(state.active.len(), limit));
            }
            folder.create(&order, skills)?;
            state.active.insert(folder.name.clone(), job);
        }
        let started = match &order.cluster {
            None => self.spawn(&folder.name).map(Some),
            Some(cluster) => slurm::submit(cluster, self.project.root(), &folder, &order.call)
                .map(|id| folder.note_slurm_id(&id))
                .map(|()| None),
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
        format!("the job was not started: {jobs} are under way, and jobs may take all but one of the {limit} concurrent actions"),
        "wait for one to end, or the researcher can raise `limits.concurrent_actions`",
    )
}
