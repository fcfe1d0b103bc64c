//! The process that runs one job, on this host or on a node of the cluster.
//!
//! It holds no key and serves no proxy. It measures the sandbox where it finds itself, and runs the
//! job only if that is proven and shows the data as it was reviewed.

use std::cell::RefCell;
use std::fs::File;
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
use crate::action::{Printed, bash};
use crate::launch::clearance::Wall;
use crate::launch::confinement::{self, Confinement, Exited, RunsFor};
use crate::launch::tier;
use crate::trace::Watch;
use crate::waiting::{self, when};

/// How often it looks whether it was cancelled: here, and in Slurm, which the other host may not reach.
const LOOKS: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(5));

/// The current folder is the project.
pub fn job_main(name: Option<&str>) -> ExitCode {
    process::name_self();
    let _ = process::hide_memory();
    let claim_and_run = || {
        let folder = Folder::new(Path::new(STATE_DIR), &name.unwrap_or_default().parse()?);
        // A query's command is no shell's.
        let order = folder.order()?.filter(|order| order.query.is_none());
        if let Some((order, _claim)) = order.zip(folder.claim()?) {
            if order.real.is_some() && order.cluster.is_none() {
                // It outlives the service, and whatever ends that one's group.
                let _ = rustix::process::setsid();
            }
            let ran = waiting::block_on(run(&folder, order)).and_then(|ran| ran);
            let end = ran.unwrap_or_else(|error| match folder.is(Mark::Cancelled) {
                true => End::cancelled(),
                false => End::not_started(&error.to_string()),
            });
            folder.finish(&end)?;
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
    let stop = asked_to_stop(folder, &order);
    tokio::pin!(stop);
    let project = Project::here()?;
    let _inside = match &order.real {
        None => Some(when(|| project.enter_with_others(), &mut stop).await?),
        Some(real) => {
            // Slurm has waited for its own.
            let earlier = real.after.iter().map(|name| Folder::new(project.state(), name));
            let earlier = Vec::from_iter(
                earlier.filter(|it| order.cluster.is_none() || it.slurm_id().is_none()),
            );
            let is_due = || earlier.iter().all(|it| it.has_ended() || !it.path.exists());
            when(|| is_due().then_some(None), &mut stop).await?
        }
    };
    let scratch = confinement::scratch(&project, "job")?;
    let sandbox = tier::self_test(&project, &scratch, order.wanted_tier).await?;
    let tier = tier::proven_tier(&sandbox.report);
    if tier == SandboxTier::None {
        return Err(super::no_sandbox(&sandbox.report));
    }
    crate::launch::skills::copy(&folder.skills(), &scratch.skills())?;
    if order.cluster.is_some() {
        let real = order.real.as_mut().map(|real| &mut real.launch.environment);
        let (environment, devices) =
            (real.unwrap_or(&mut order.environment), "CUDA_VISIBLE_DEVICES");
        environment.remove(devices);
        environment.extend(std::env::var(devices).map(|given| (devices.to_owned(), given)));
    }
    let changed = Code::JobRefused
        .says("the project, its model or its data changed while it waited", "start it again");
    if project.confirmation()? != order.confirmation {
        return Err(changed);
    } else if let Some(real) = &order.real {
        let (is_local, method) = (order.cluster.is_none(), sandbox.method);
        // Locks and pipes are kept from a job in Slurm. Without a network of its own, its ports are not.
        let enter = || match (is_local, method.has_own_network() && method.has_supervisor()) {
            (true, _) => project.enter_alone().transpose().map(|lock| lock.map(Some)),
            (_, false) => project.enter_alone_here().transpose().map(|lock| lock.map(Some)),
            (_, true) => Some(Ok(None)),
        };
        let alone = when(enter, &mut stop).await??;
        let log = Log::new(folder, u64::from(project.terms()?.limits.output_mb) * 1_000_000)?;
        let worked =
            real.work((&project, &sandbox, &scratch), |_, bytes| log.push(bytes), stop).await?;
        drop(alone);
        log.close(&worked.ran);
        let end = end(folder, &order, &worked.ran).after_running(tier, Some(worked.trace.clone()));
        let ending = Some(&*end.detail).filter(|detail| *detail != worked.ran.words());
        return Ok(match real.finish(&project, worked, ending, &Default::default()) {
            Ok(_) => end,
            Err(error) => End {
                state: JobState::Failed,
                detail: format!("ran, but lost its outputs: {error}"),
                ..end
            },
        });
    }
    let (model, environment) = (project.settings()?.model, order.environment.clone());
    let confinement =
        Confinement::new(&project, &scratch, environment, RunsFor::Route(model.as_ref()))?;
    if confinement.data != order.data {
        return Err(changed);
    }
    confinement.terms.register.require_route(confinement.data == DataAccess::Real)?;
    confinement.require(tier)?;
    confinement.require_safe(&project, Wall::Sandbox)?;

    let program = Program::Command(bash(&order.call.command));
    let mut job = Job { proxy_token: None, ..confinement.job(sandbox.method, program, None) };
    job.caps.time = order.call.time(&confinement.terms.deployment);
    let log = Log::new(folder, std::mem::replace(&mut job.caps.output_bytes, u64::MAX))?;
    let hear = |_, bytes: &[u8]| log.push(bytes);
    let mut watch = Watch::of_job(&confinement, sandbox.method);
    let ran =
        confinement.run(Warden::start(project.root()), &job, Input::Bytes(&[]), hear, stop).await;
    watch.end(ran.footprint.as_ref()).await;
    log.close(&ran);
    let trace =
        watch.finish(&Default::default(), &ran.programs, tier, Some(&order.call.command)).await;
    Ok(end(folder, &order, &ran).after_running(tier, trace))
}

fn end(folder: &Folder, order: &JobSpec, ran: &Exited) -> End {
    match (&ran.ending, slurm::verdict(&folder.slurm_log())) {
        (Ending::Exited { status: 0, .. }, _) => End::new(JobState::Succeeded, ran.words()),
        _ if folder.is(Mark::Cancelled) => End::cancelled(),
        (_, Some(verdict)) => End::new(JobState::Failed, verdict),
        (Ending::Stopped, _) if order.ends_with_service() => {
            End::new(JobState::Failed, "was ended because Heartwood was stopped")
        }
        (Ending::Lost, _) => End::new(JobState::OutcomeUnknown, ran.words()),
        _ => End::new(JobState::Failed, ran.words()),
    }
}

/// Hours of work are not ended for a progress bar. Past its room, only the end is kept.
struct Log(RefCell<(File, u64, Printed)>);

impl Log {
    fn new(folder: &Folder, room: u64) -> Result<Self> {
        Ok(Self(RefCell::new((folder.create_log()?, room, Printed::default()))))
    }

    fn push(&self, bytes: &[u8]) {
        let (file, room, rest) = &mut *self.0.borrow_mut();
        let (logged, beyond) = bytes.split_at((*room).min(bytes.len() as u64) as usize);
        *room -= logged.len() as u64;
        rest.push(beyond);
        let _ = file.write_all(logged);
    }

    fn close(self, ran: &Exited) {
        let (mut file, _, rest) = self.0.into_inner();
        // It may have read that file, and the model is sent the end of the log.
        let closed = match ran.ending {
            Ending::Overwritten => file.set_len(0),
            _ => file.write_all(rest.finish().as_bytes()),
        };
        let _ = closed.and_then(|()| file.sync_all());
    }
}

/// The service holds the other end of a local job's standard input.
fn asked_to_stop<'a>(folder: &'a Folder, order: &JobSpec) -> impl Future<Output = ()> + use<'a> {
    let terminate = signal(SignalKind::terminate());
    let orphaned = order
        .ends_with_service()
        .then(|| tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())));
    let look = if order.cluster.is_some() { LOOKS.1 } else { LOOKS.0 };
    async move {
        let cancelled = async {
            while !folder.is(Mark::Cancelled) {
                tokio::time::sleep(look).await;
            }
        };
        tokio::select! {
            Some(()) = async { terminate.ok()?.recv().await } => {}
            Some(_) = async { Some(orphaned?.await) } => {}
            () = cancelled => {}
        }
    }
}
