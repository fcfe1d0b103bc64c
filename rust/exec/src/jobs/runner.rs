//! The process that runs one job, on this host or on a node of the cluster.
//!
//! It holds no key and serves no proxy. It measures the sandbox where it finds itself, and runs the
//! job only if that is proven and shows the data as it was reviewed.

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use heartwood_project::Project;
use heartwood_protocol::data::DataAccess;
use heartwood_protocol::jobs::JobState;
use heartwood_protocol::{Code, Result, STATE_DIR, SandboxTier};
use heartwood_sandbox::{Ending, Input, Job, Program, Warden, process};
use tokio::signal::unix::{SignalKind, signal};

use super::folder::{End, Folder, JobSpec, Mark};
use super::slurm;
use crate::action::{BoundedOutput, bash};
use crate::launch::clearance::Wall;
use crate::launch::confinement::{self, Confinement, RunsFor};
use crate::launch::tier;
use crate::trace::Watch;
use crate::waiting::{self, when};

/// How often it looks whether it was cancelled from a host that cannot reach Slurm.
const LOOK: Duration = Duration::from_secs(5);

/// The current folder is the project.
pub fn job_main(name: Option<&str>) -> ExitCode {
    process::name_self();
    let _ = process::hide_memory();
    let claim_and_run = || {
        let folder = Folder::new(Path::new(STATE_DIR), &name.unwrap_or_default().parse()?);
        if let Some((order, _claim)) = folder.order()?.zip(folder.claim()?) {
            let ran = waiting::block_on(run(&folder, order)).and_then(|ran| ran);
            folder.finish(&ran.unwrap_or_else(|error| End::not_started(&error.to_string())))?;
        }
        Result::<()>::Ok(())
    };
    // Slurm keeps these words, and the service finds them there.
    claim_and_run()
        .inspect_err(|error| drop(writeln!(io::stderr(), "{error}")))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Fails only before the command has run.
async fn run(folder: &Folder, mut order: JobSpec) -> Result<End> {
    let stop = asked_to_stop(folder, order.cluster.is_none());
    tokio::pin!(stop);
    let project = Project::here()?;
    let _inside = when(|| project.enter_with_others(), &mut stop).await?;
    let scratch = confinement::scratch(&project, "job")?;
    let sandbox = tier::self_test(&project, &scratch, order.wanted_tier).await?;
    let tier = tier::proven_tier(&sandbox.report);
    if tier == SandboxTier::None {
        return Err(super::no_sandbox(&sandbox.report));
    }
    crate::launch::skills::copy(&folder.skills(), &scratch.skills())?;
    if order.cluster.is_some() {
        let devices = "CUDA_VISIBLE_DEVICES";
        order.environment.remove(devices);
        order.environment.extend(std::env::var(devices).map(|given| (devices.to_owned(), given)));
    }
    let model = project.settings()?.model;
    let confinement =
        Confinement::new(&project, &scratch, order.environment, RunsFor::Route(model.as_ref()))?;
    if project.confirmation()? != order.confirmation || confinement.data != order.data {
        return Err(Code::JobRefused
            .says("the project, its model or its data changed while it waited", "start it again"));
    }
    confinement.terms.register.require_route(confinement.data == DataAccess::Real)?;
    confinement.require(tier)?;
    confinement.require_safe(&project, Wall::Sandbox)?;

    let program = Program::Command(bash(&order.call.command));
    let mut job = Job { proxy_token: None, ..confinement.job(sandbox.method, program, None) };
    job.caps.time = order.call.time(&confinement.terms.deployment);
    // Hours of work are not ended for a progress bar. Past the cap, only the end is kept.
    let room = std::mem::replace(&mut job.caps.output_bytes, u64::MAX);
    let log = RefCell::new((folder.create_log()?, room, BoundedOutput::default()));
    let hear = |_, bytes: &[u8]| {
        let (file, room, rest) = &mut *log.borrow_mut();
        let (logged, beyond) = bytes.split_at((*room).min(bytes.len() as u64) as usize);
        *room -= logged.len() as u64;
        rest.push(beyond);
        let _ = file.write_all(logged);
    };
    let mut watch = Watch::of_job(&confinement, sandbox.method);
    let ran =
        confinement.run(Warden::start(project.root()), &job, Input::Bytes(&[]), hear, stop).await;
    let (mut file, _, rest) = log.into_inner();
    watch.end(ran.footprint.as_ref()).await;
    // It may have read that file, and the model is sent the end of the log.
    let closed = if ran.ending == Ending::Overwritten {
        file.set_len(0)
    } else {
        file.write_all(rest.finish().as_bytes())
    };
    let _ = closed.and_then(|()| file.sync_all());

    let end = match (&ran.ending, slurm::verdict(&folder.slurm_log())) {
        (Ending::Exited { status: 0, .. }, _) => End::new(JobState::Succeeded, ran.words()),
        _ if folder.is(Mark::Cancelled) => End::cancelled(),
        (_, Some(verdict)) => End::new(JobState::Failed, verdict),
        (Ending::Stopped, _) if order.cluster.is_none() => {
            End::new(JobState::Failed, "was ended because Heartwood was stopped")
        }
        (Ending::Lost, _) => End::new(JobState::OutcomeUnknown, ran.words()),
        _ => End::new(JobState::Failed, ran.words()),
    };
    let trace =
        watch.finish(&Default::default(), &ran.programs, tier, Some(&order.call.command)).await;
    Ok(end.after_running(tier, trace))
}

/// A local job ends with the service, which holds the other end of its standard input.
fn asked_to_stop(folder: &Folder, is_local: bool) -> impl Future<Output = ()> {
    let terminate = signal(SignalKind::terminate());
    let orphaned = is_local
        .then(|| tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())));
    async move {
        let cancelled = async {
            while !folder.is(Mark::Cancelled) {
                tokio::time::sleep(LOOK).await;
            }
        };
        tokio::select! {
            Some(()) = async { terminate.ok()?.recv().await } => {}
            Some(_) = async { Some(orphaned?.await) } => {}
            () = cancelled => {}
        }
    }
}
