//! Starting a job: the action that an approval of the `job` tool comes to.

use std::sync::Arc;

use heartwood_protocol::data::Proposer;
use heartwood_protocol::{JobName, Result};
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
        call.admit(&confinement.terms)?;
        if call.slurm.is_none() && !shared.sandbox.report.is_proven() {
            return Err(jobs::no_sandbox(&shared.sandbox.report));
        }
        let by = Proposer { session_id: work.session.clone(), action: work.action };
        let order = JobSpec {
            data: confinement.data,
            environment: self.environment.clone(),
            ..JobSpec::new(&shared.project, shared.wanted_tier, &self.handover, call, Some(by))?
        };
        let (name, skills) = (name.clone(), self.scratch.skills());
        let limit = confinement.terms.limits.concurrent_actions;
        let work = move || shared.jobs.submit(&name, order, &skills, limit);
        tokio::task::spawn_blocking(work).await.expect("a panic ends the service")?;
        Ok("It has started. You will be told when it ends, so do not wait for it or start it again."
        .to_owned())
    }
}
