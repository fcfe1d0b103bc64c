//! Actions in a copy of the project, for work that must leave the project as it is.

use std::collections::BTreeSet;
use std::fs;

use heartwood_project::files::ProjectPath;
use heartwood_project::private::storage;
use heartwood_protocol::{Basis, Digest, Outcome, Result};
use heartwood_sandbox::{Ending, Warden};

use crate::action::{Call, notebook};
use crate::run::{Finished, Runner, describe};
pub use crate::workplace::Remainder;

/// Moves the runner into a new copy, which lacks the files and folders that are `left_out`.
pub fn enter(runner: Runner, left_out: BTreeSet<&str>) -> Result<(Runner, Remainder<'_>)> {
    let (copy, policy) = (runner.scratch.project_copy(), runner.cleared_confinement()?.policy);
    let mut remainder = Remainder::of(policy.project(), left_out)?;
    fs::create_dir(&copy).map_err(storage("create", &copy))?;
    remainder.fill(&policy, &copy, |_| true)?;
    Ok((Runner { copy: Some(copy), ..runner }, remainder))
}

/// Runs a call in the runner's copy, on a decision that the caller has recorded. A notebook runs
/// with the cells that it has now. It fails if `stop` completes, which is then not polled again.
pub async fn run(runner: &Runner, call: &Call, stop: impl Future<Output = ()>) -> Result<Finished> {
    assert!(runner.copy.is_some(), "only the ledger starts work in the project itself");
    let confinement = runner.cleared_confinement()?;
    let _slot = runner.shared.slot(confinement.terms.limits.concurrent_actions).await;
    let basis = |path: &str| {
        let file = ProjectPath::resolve(runner.root(), path).ok()?;
        let now = file.read().ok()?;
        let (digest, cells) = (now.as_ref().map(Digest::of), notebook::gist(now.as_deref()));
        Some(Basis { path: file.as_str().to_owned(), digest, cells })
    };
    let basis = if let Call::File(call) = call { basis(&call.path) } else { None };
    let expected = basis.as_ref().and_then(|basis| basis.digest.clone());
    let work = match runner.work(call, basis.as_ref(), &confinement, expected) {
        Ok(work) => work,
        Err(error) => return Ok(Finished::without_effect(Outcome::Failed, error.to_string())),
    };
    let mut is_stopped = false;
    let stop = async {
        stop.await;
        is_stopped = true;
    };
    let (ran, output, _) =
        runner.carry_out(work, &confinement, Warden::start(runner.root()), stop).await;
    let (outcome, notes) = describe(&ran, call);
    let has_exited = matches!(ran.ending, Ending::Exited { .. });
    match is_stopped {
        true => Err(crate::waiting::stopped()),
        false => Ok(Finished {
            has_exited,
            programs: ran.programs,
            ..runner.finished(outcome, output, &notes, Vec::new(), Vec::new())
        }),
    }
}
