//! Runs one started action, notes what it changed, and words its result.

use heartwood_exec::ServiceState;
use heartwood_exec::action::{Call, refusal};
use heartwood_exec::launch::{held, obstacles};
use heartwood_exec::run::{Finished, Runner, describe};
use heartwood_exec::trace::{self, Watch};
use heartwood_exec::waiting::when;
use heartwood_protocol::{Code, Digest, Outcome, Result};
use heartwood_sandbox::Warden;
use heartwood_undo::{Begun, Changed, Exposure};

use crate::ledger::Started;
use crate::tools::risk;

/// Keeps later changes from being put down to an action whose future was dropped.
struct Tracked<'a>(&'a ServiceState, &'a heartwood_undo::Work);

/// `expected` is what the file must hold, if the action is an edit.
pub(crate) async fn run(
    runner: Runner,
    started: Started,
    expected: Option<Digest>,
    stop: impl Future<Output = ()>,
) -> Finished {
    let finished = try_to_run(&runner, &started, expected, stop).await;
    finished.unwrap_or_else(|error| Finished::without_effect(Outcome::Failed, refusal(&error)))
}

/// Fails only before the action has done anything.
async fn try_to_run(
    runner: &Runner,
    started: &Started,
    expected: Option<Digest>,
    stop: impl Future<Output = ()>,
) -> Result<Finished> {
    tokio::pin!(stop);
    // They are not offered. The first two would work in the project itself, on the copy's approval.
    if runner.copy.is_some()
        && matches!(
            started.action().call(),
            Call::Job(_) | Call::DataRun(_) | Call::Query(_) | Call::Browser(_) | Call::Install(_)
        )
    {
        return Err(Code::WrongState.says("this tool cannot be used in a repair", "use terminal"));
    }
    let _slot = tokio::select! {
        biased;
        slot = runner.shared.slot(runner.shared.project.terms()?.limits.concurrent_actions) => slot,
        () = &mut stop => return Ok(Finished::without_effect(Outcome::NotRun, "Not run: stopped while it waited for other actions.".to_owned())),
    };
    let grant =
        runner.saved_for.clone().and_then(|service| runner.shared.project.grant(service).ok());
    if let Some(grant) = grant.filter(|grant| grant.saved_as.is_some()) {
        runner.shared.keys.note_saved(&grant).await;
    }
    let project = &runner.shared.project;
    if let Call::DataRun(call) = started.action().call() {
        return super::real::run(runner, started, call, stop).await;
    }
    if let Call::Query(call) = started.action().call() {
        return super::query::run(runner, started, call, stop).await;
    }
    let fetched = match started.action().call() {
        Call::Install(call) => match runner.fetch(call, stop.as_mut()).await? {
            Ok(fetched) => Some((call, fetched)),
            Err(failed) => return Ok(failed),
        },
        _ => None,
    };
    // Heartwood's own editor takes no lock and opens no port, so it need not wait for a real job.
    let is_editor =
        matches!(started.action().call(), Call::File(_)) && !started.action().call().runs_code();
    let enter = || {
        project
            .enter_with_others()
            .map(Some)
            .or_else(|| (is_editor && runner.shared.jobs.has_real()).then_some(None))
    };
    let _inside = when(enter, &mut stop).await?;
    let warden = Warden::start(runner.root());
    let (action, mut confinement) = (started.action(), runner.cleared_confinement()?);
    if let (Call::File(call), Some(basis)) = (action.call(), action.basis())
        && call.operation.is_of_notebook_tool()
    {
        held::lend(&mut confinement.policy, &basis.path);
    }
    if let (Call::Job(call), Some(name)) = (action.call(), started.job()) {
        let said = runner.start_job(&confinement, (name, action.work(), call)).await?;
        return Ok(Finished::without_effect(Outcome::Succeeded, said));
    }
    let mut work = match &fetched {
        Some((call, fetched)) => runner.installing(call, fetched, &confinement),
        None => runner.work(action.call(), action.basis(), &confinement, expected)?,
    };
    let is_tracked = action.call().may_write() && runner.copy.is_none();
    let tracked = is_tracked.then(|| Tracked(&runner.shared, action.work()));
    let mut exposure = Exposure::Everything;
    if tracked.is_some() {
        let job = work.job();
        Begun { end_mark: job.end_mark, journal: job.journal, exposure } =
            runner.shared.track(&confinement, |tracker, scope| {
                tracker.begin(action.work(), &action.preview().at_stake, scope)
            })?;
    }
    // Nobody has looked at this action, so its rating has to hold now, not only when it was proposed.
    let is_still_low = || {
        risk::in_situation(runner, &confinement, &exposure, true, |now| now.is_low(action.call()))
    };
    if action.is_automatic() && !(runner.automates(&confinement) && is_still_low()) {
        let why = "Not run: it can no longer go ahead without a review. Propose it again if it is still needed.";
        return Ok(Finished::without_effect(Outcome::NotRun, why.to_owned()));
    }

    let mut watch = (is_tracked && action.call().runs_code())
        .then(|| Watch::of_job(&confinement, runner.shared.sandbox.method));
    let (ran, output, pictures) = runner.carry_out(work, &confinement, warden, stop).await;
    // The tracker is about to read files too.
    if let Some(watch) = &mut watch {
        watch.end(ran.footprint.as_ref()).await;
    }

    let (outcome, mut notes) = describe(&ran, action.call());
    let has_failed = outcome == Outcome::Failed
        && action.call().runs_code()
        && runner.shared.sandbox.report.is_proven();
    let obstacle = has_failed.then(|| obstacles::explain(&confinement, &output)).flatten();
    notes.splice(..0, obstacle.into_iter().chain(fetched.as_ref().map(|(_, it)| it.note())));
    let changed = match tracked.map(|_tracked| {
        let own = ran.footprint.as_ref();
        runner.shared.track(&confinement, |tracker, scope| tracker.end(action.work(), own, scope))
    }) {
        Some(Ok(Some(changed))) => changed,
        None => Changed::default(),
        Some(untracked) => {
            let note = match untracked {
                Ok(_) => "its changes to files could not be tracked, and cannot be undone",
                Err(_) => "its changes to files could not be listed; the disk may be full",
            };
            notes.insert(0, note.to_owned());
            Changed::default()
        }
    };
    let (file, tier) = (action.basis().map(|basis| &basis.path), runner.shared.sandbox.report.tier);
    let mut trace = match (watch, file) {
        (Some(watch), _) => {
            watch.finish(&changed, &ran.programs, tier, action.call().command()).await
        }
        (_, Some(file)) if is_tracked && outcome == Outcome::Succeeded => {
            Some(trace::of_edit(runner.root(), &[file]))
        }
        _ => None,
    };
    // A notebook that runs is known by its cells.
    trace.iter_mut().for_each(|trace| trace.read.retain(|read| Some(&read.path) != file));
    Ok(Finished {
        pictures,
        trace,
        // An edit shows nothing of what it reads.
        is_invented: (action.call().runs_code() || !action.call().may_write())
            && ran.footprint.is_some_and(|own| own.has_read_invented),
        ..runner.finished(outcome, output, &notes, changed.changes, ran.denials)
    })
}

impl Drop for Tracked<'_> {
    fn drop(&mut self) {
        self.0.abandon(self.1);
    }
}
