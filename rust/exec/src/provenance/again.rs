//! Running the stages behind a release again. What they keep replaces no dataset of the project.

use std::path::Path;
use std::pin::Pin;

use heartwood_data::{Quarantine, kept};
use heartwood_project::Dataset;
use heartwood_protocol::data::Run;
use heartwood_protocol::methods::CheckQuery;
use heartwood_protocol::{Digest, Result};
use heartwood_skills::Library;

use crate::action::{JobCall, RealCall, bash};
use crate::real::{self, RealRun, Starter, UnderWay};
use crate::{Caller, ServiceState, query};

/// A run as the record has it.
#[derive(Clone)]
pub(crate) struct Earlier {
    pub run: Digest,
    pub command: String,
    /// Each kept dataset that it needed, with the run that made that.
    pub needs: Vec<(String, Digest)>,
    pub keeps: Vec<String>,
    /// The database that it asked, if the command is SQL.
    pub source: Option<String>,
}

/// Runs them in order, up to the first that fails. Returns the id of the last run, which stays in quarantine.
pub(crate) async fn again(
    shared: &ServiceState,
    caller: &Caller,
    stages: &[Earlier],
    stop: impl Future<Output = ()>,
) -> Result<Option<String>> {
    tokio::pin!(stop);
    let (mut made, mut last, mut under_way) = (Vec::new(), None::<String>, Vec::new());
    for stage in stages {
        let (ran, keeps) = match &stage.source {
            Some(source) => {
                let (source, sql) = (source.clone(), stage.command.clone());
                let call = CheckQuery { source, sql, name: stage.keeps.concat() };
                let asked = query::again(shared, caller, call, &mut under_way, stop.as_mut());
                asked.await.map(|(ran, result)| (ran, vec![result]))?
            }
            None => command(shared, caller, (stage, &made), &mut under_way, stop.as_mut()).await?,
        };
        made.extend(keeps.into_iter().map(|it| (stage.run.clone(), Digest::of(&ran.id), it)));
        if let Some(earlier) = last.replace(ran.id) {
            Quarantine(&shared.project).open(Some(&earlier))?.discard()?;
        }
        if ran.status != Some(0) {
            break;
        }
    }
    Ok(last)
}

/// `made` has each dataset so far, after the run that first made it and the one that has now.
async fn command<'a>(
    shared: &'a ServiceState,
    caller: &Caller,
    (stage, made): (&Earlier, &[(Digest, Digest, Dataset)]),
    under_way: &mut Vec<UnderWay<'a>>,
    stop: Pin<&mut impl Future<Output = ()>>,
) -> Result<(Run, Vec<Dataset>)> {
    let (project, skills) = (&shared.project, Library(&shared.project).usable()?);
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
    let (held, guard) = shared.begin_run(run.record(project))?;
    under_way.push(guard);
    let scratch = shared.scratch()?;
    let is_needed = |(earlier, _, dataset): &&(Digest, Digest, Dataset)| {
        stage.needs.contains(&(dataset.name.clone(), earlier.clone()))
    };
    let inputs = Vec::from_iter(made.iter().filter(is_needed).cloned());
    let prepared = run.order(shared, &scratch, &held.run, None).and_then(|mut order| {
        order.kept = inputs.iter().map(|(.., dataset)| dataset.clone()).collect();
        order.needs = stage.needs.iter().map(|(name, _)| name.clone()).collect();
        order.keeps =
            stage.keeps.iter().map(|name| kept::new(project, name, 0)).collect::<Result<_>>()?;
        let needs = inputs.into_iter().map(|(_, run, dataset)| (dataset.name, run)).collect();
        shared.project_log.note(run.started(&order, needs)).map(|()| order)
    });
    let order = prepared.inspect_err(|_| drop(held.discard()))?;
    Ok((real::work_here(shared, &order, &scratch, |_, _| {}, stop).await?, order.keeps))
}
