//! Running the stages behind a release again. What they keep replaces no dataset of the project.

use std::path::Path;

use heartwood_data::{Quarantine, kept};
use heartwood_project::Dataset;
use heartwood_protocol::{Digest, Result};
use heartwood_skills::Library;

use super::{RealRun, Starter};
use crate::action::{JobCall, RealCall, bash};
use crate::{Caller, ServiceState};

/// A run as the record has it.
#[derive(Clone)]
pub(crate) struct Earlier {
    pub run: Digest,
    pub command: String,
    /// Each kept dataset that it needed, with the run that made that.
    pub needs: Vec<(String, Digest)>,
    pub keeps: Vec<String>,
}

/// Runs them in order, up to the first that fails. Returns the id of the last run, which stays in quarantine.
pub(crate) async fn again(
    shared: &ServiceState,
    caller: &Caller,
    stages: &[Earlier],
    stop: impl Future<Output = ()>,
) -> Result<Option<String>> {
    tokio::pin!(stop);
    let (project, skills) = (&shared.project, Library(&shared.project).usable()?);
    let (mut made, mut last, mut under_way) = (Vec::new(), None::<String>, Vec::new());
    for stage in stages {
        let work = JobCall { command: stage.command.clone(), timeout: None, slurm: None };
        let run = RealRun {
            call: &RealCall { work, is_job: true, rehearses: false, outputs: Vec::new() },
            program: bash(&stage.command),
            handover: &caller.handover,
            environment: caller.handover.action_environment(),
            starter: Starter::Researcher(caller.actor.clone()),
            job: None,
            stage_skills: &|folder: &Path| skills.iter().try_for_each(|skill| skill.stage(folder)),
        };
        run.admit(shared)?;
        let (held, guard) = shared.begin_run(run.record())?;
        under_way.push(guard);
        let scratch = shared.scratch()?;
        let is_needed = |(earlier, _, dataset): &&(Digest, Digest, Dataset)| {
            stage.needs.contains(&(dataset.name.clone(), earlier.clone()))
        };
        let inputs = Vec::from_iter(made.iter().filter(is_needed).cloned());
        let prepared = run.order(shared, &scratch, &held.run, None).and_then(|mut order| {
            order.kept = inputs.iter().map(|(.., dataset)| dataset.clone()).collect();
            order.needs = stage.needs.iter().map(|(name, _)| name.clone()).collect();
            order.keeps = stage
                .keeps
                .iter()
                .map(|name| kept::new(project, name, 0))
                .collect::<Result<_>>()?;
            let needs = inputs.into_iter().map(|(_, run, dataset)| (dataset.name, run)).collect();
            shared.project_log.note(run.started(&order, needs)).map(|()| order)
        });
        let order = prepared.inspect_err(|_| drop(held.discard()))?;
        let id = Digest::of(&order.run);
        made.extend(order.keeps.iter().map(|it| (stage.run.clone(), id.clone(), it.clone())));
        let ran = super::work_here(shared, &order, &scratch, |_, _| {}, stop.as_mut()).await?;
        if let Some(earlier) = last.replace(ran.id) {
            Quarantine(project).open(Some(&earlier))?.discard()?;
        }
        if ran.status != Some(0) {
            break;
        }
    }
    Ok(last)
}
