//! Starting a job: the action that an approval of the `job` tool comes to.

use std::sync::Arc;

use heartwood_planner::Environment;
use heartwood_project::now;
use heartwood_protocol::{Code, JobName, Permission, Result};
use heartwood_undo::Work;

use crate::action::JobCall;
use crate::jobs::{self, JobSpec};
use crate::launch::confinement::Confinement;
use crate::run::Runner;

impl Runner {
    /// Returns what the model is told. If it fails, the job has not run and never will.
    pub async fn start_job(
        &self,
        confinement: &Confinement,
        (name, work, call): (&JobName, &Work, &JobCall),
    ) -> Result<String> {
        let shared = Arc::clone(&self.shared);
        let cluster = call.slurm.as_ref().map(|_| Environment::new(&self.handover).for_slurm());
        let has_gpus = confinement.terms.permissions.contains(&Permission::Gpu);
        let allowed = call.time(&confinement.terms.deployment).as_secs();
        if call.timeout.is_some_and(|asked| asked > allowed) {
            return Err(Code::JobRefused.says(
                format!(
                    "the job asks for more time than the {allowed} seconds that the policy allows"
                ),
                "ask for less, or split the work",
            ));
        } else if call.wants_gpus() && !has_gpus {
            return Err(Code::JobRefused.says(
                "the job asks for GPUs, which this project's sandbox would hide from it",
                "the researcher can allow them with `heartwood sandbox allow --gpu`",
            ));
        } else if cluster.is_none() && !shared.sandbox.report.is_proven() {
            return Err(jobs::no_sandbox(&shared.sandbox.report));
        }
        let order = JobSpec {
            version: 1,
            session: work.session.clone(),
            action: work.action,
            call: call.clone(),
            submitted_at: now(),
            confirmation: shared.project.confirmation()?,
            data: confinement.data,
            wanted_tier: shared.wanted_tier,
            environment: self.environment.clone(),
            cluster,
        };
        let (name, skills) = (name.clone(), self.scratch.skills());
        let limit = confinement.terms.limits.concurrent_actions;
        let work = move || shared.jobs.submit(&name, order, &skills, limit);
        tokio::task::spawn_blocking(work).await.expect("a panic ends the service")?;
        Ok("It has started. You will be told when it ends, so do not wait for it or start it again."
        .to_owned())
    }
}
