//! Running the steps behind a file again, in a copy that lacks what they made.
//!
//! They get the sandbox that an action would, with the project itself read-only and no network.
//! The copy is thrown away, and the model hears nothing of it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use heartwood_project::files::ProjectPath;
use heartwood_protocol::provenance::{Mismatch, Reproduction};
use heartwood_protocol::{Code, Digest, Outcome, ProjectEvent, Result};
use heartwood_skills::Library;

use super::lineage::Lineage;
use crate::run::{Runner, copy};
use crate::trace::{Watch, environment, fingerprint};
use crate::waiting::when;
use crate::{Caller, ServiceState};

const NAMED: usize = 5;

struct Attempt {
    made: Option<Digest>,
    /// It differs from the project's file at most in its time stamps.
    is_alike: bool,
    /// What the last step that failed printed.
    failure: Option<String>,
    /// What the steps make differently now, and read from the project itself.
    borrowed: BTreeSet<String>,
    programs: BTreeSet<PathBuf>,
}

pub async fn reproduce(
    shared: &Arc<ServiceState>,
    caller: &Caller,
    path: &str,
    stop: impl Future<Output = ()>,
) -> Result<Reproduction> {
    let (root, lineage) = (shared.project.root(), Lineage::of(&shared.project, path)?);
    let path = lineage.path.clone();
    let refuse = |why: &str, hint| {
        Code::NotReproducible.says(format!("`{path}` cannot be reproduced: {why}"), hint)
    };
    if let Some(why) = lineage.obstacle(root) {
        return Err(refuse(why, "run `heartwood why FILE` to see where it came from"));
    } else if !shared.sandbox.report.is_proven() {
        return Err(refuse(
            "no sandbox would keep the steps inside the copy",
            "run `heartwood sandbox check` to see why",
        ));
    }
    let (steps, actor) = (lineage.steps.len(), caller.actor.clone());
    shared.project_log.note(ProjectEvent::ReproductionStarted {
        path: path.clone(),
        steps,
        actor,
    })?;

    tokio::pin!(stop);
    let sha256 = fingerprint::digest(&root.join(&path));
    let recorded = lineage.file.sha256.as_ref().or(sha256.as_ref());
    if !lineage.stages.is_empty() {
        let found = super::released::reproduce(shared, caller, &lineage, stop).await?;
        return shared
            .project_log
            .note(ProjectEvent::Reproduced { path, cause: found.cause })
            .map(|()| found);
    }
    let first = attempt(shared, caller, &lineage, stop.as_mut()).await?;
    let inputs: BTreeSet<_> = lineage
        .sources
        .iter()
        .filter(|used| used.changed_since)
        .map(|used| used.path.clone())
        .collect();
    let surroundings = changed_surroundings(shared, caller, &lineage, &first.programs)?;
    let (cause, explanation) = if !first.borrowed.is_empty() {
        let explanation = format!(
            "A step read {} by a full path, so it did not use what the steps before it had made again. Give it a relative path.",
            listed(&first.borrowed)
        );
        (Some(Mismatch::StepFailed), explanation)
    } else if first.made.is_some() && first.made == sha256 {
        (None, "The steps ran again in a clean copy, and made the same bytes.".to_owned())
    } else if first.is_alike {
        (
            None,
            "The steps ran again in a clean copy, and made the same file but for its time stamps."
                .to_owned(),
        )
    } else if first.made.is_some() && first.made.as_ref() == recorded {
        let explanation = "The steps make the bytes that were recorded, but the file has \
             been changed or removed since.";
        (Some(Mismatch::FileChanged), explanation.to_owned())
    } else if !inputs.is_empty() {
        (
            Some(Mismatch::InputChanged),
            format!("What the steps read has changed since they ran: {}.", listed(&inputs)),
        )
    } else if first.made.is_none() || first.failure.is_some() {
        let what = if first.failure.is_some() {
            "A step failed"
        } else {
            "The steps did not write the file"
        };
        let explanation = format!(
            "{what} in the copy. There is no network there, and a full path into the project is read-only."
        );
        (Some(Mismatch::StepFailed), explanation)
    } else if attempt(shared, caller, &lineage, stop.as_mut()).await?.made != first.made {
        let explanation = "Two runs on the same inputs made different bytes. The code may \
             draw random numbers without a seed, or write the time into the file.";
        (Some(Mismatch::NotRepeatable), explanation.to_owned())
    } else if !surroundings.is_empty() {
        (
            Some(Mismatch::EnvironmentChanged),
            format!(
                "The code and inputs are the same, but not all else: {}.",
                listed(&surroundings)
            ),
        )
    } else {
        let explanation = "Two runs agree with each other, but not with the file. It may \
             hold a date or a folder's path, depend on a file that is new, or have been built up by earlier steps, as a database is.";
        (Some(Mismatch::Unexplained), explanation.to_owned())
    };
    shared.project_log.note(ProjectEvent::Reproduced { path: path.clone(), cause })?;
    Ok(Reproduction {
        path,
        matches: cause.is_none(),
        cause,
        explanation,
        sha256,
        reproduced_sha256: first.made,
        changed: inputs.into_iter().chain(surroundings).collect(),
        output: first.failure.filter(|_| cause.is_some()),
    })
}

async fn attempt(
    shared: &Arc<ServiceState>,
    caller: &Caller,
    lineage: &Lineage,
    mut stop: Pin<&mut impl Future<Output = ()>>,
) -> Result<Attempt> {
    // The copy is made on the terms that the steps run on.
    let _inside = when(|| shared.project.enter_with_others(), stop.as_mut()).await?;
    let sources: BTreeSet<_> = lineage.sources.iter().map(|used| used.path.as_str()).collect();
    let traces = lineage.steps.iter().map(|recorded| &recorded.trace);
    let made =
        traces.flat_map(|trace| trace.written.iter().map(|file| &file.path).chain(&trace.folders));
    let (made, runner): (BTreeSet<_>, _) =
        (made.map(String::as_str).collect(), runner(shared, caller)?);
    let original = runner.confinement()?;
    let (runner, mut remainder) = copy::enter(runner, &made - &sources)?;
    let was_there = |path: &str| {
        let now = fingerprint::glance(shared.project.root(), path);
        sources.contains(path) || now.is_none_or(|now| now.modified <= lineage.file.modified)
    };
    let mut read = BTreeSet::new();
    Library(&shared.project)
        .usable()?
        .iter()
        .try_for_each(|skill| skill.stage(&runner.scratch.skills()))?;
    let (mut failure, mut programs) = (None, BTreeSet::new());
    for (call, step) in
        lineage.steps.iter().filter_map(|recorded| Some((recorded.call.as_ref()?, &recorded.step)))
    {
        // What else is in a folder that an earlier step made may be looked up, or listed.
        remainder.fill(&original.policy, runner.root(), was_there)?;
        let watch = Watch::start(&original);
        let finished = copy::run(&runner, call, stop.as_mut()).await?;
        read.extend(watch.names_read().await);
        programs.extend(finished.programs);
        failure = (finished.outcome != Outcome::Succeeded && !step.failed)
            .then_some(finished.output)
            .or(failure);
    }
    let differs = |path: &String| {
        fingerprint::digest(&runner.root().join(path))
            != fingerprint::digest(&shared.project.root().join(path))
    };
    let borrowed = read
        .into_iter()
        .filter(|path| made.contains(path.as_str()) && *path != lineage.file.path && differs(path))
        .collect();
    // A link is not followed, so the project's own file cannot pass for a new one.
    let file = ProjectPath::resolve(runner.root(), &lineage.file.path);
    let file = file.ok().map(|file| runner.root().join(file.as_str()));
    let made = file.as_deref().and_then(fingerprint::digest);
    let is_alike = file.is_some_and(|file| {
        fingerprint::are_alike(&file, &shared.project.root().join(&lineage.path))
    });
    Ok(Attempt { made, is_alike, failure, borrowed, programs })
}

fn runner(shared: &Arc<ServiceState>, caller: &Caller) -> Result<Runner> {
    Ok(Runner::new(
        shared,
        Rc::new(shared.scratch()?),
        &caller.handover,
        shared.project.settings()?.model,
    ))
}

/// How the packages and the view of the data differ from what the steps had.
fn changed_surroundings(
    shared: &Arc<ServiceState>,
    caller: &Caller,
    lineage: &Lineage,
    programs: &BTreeSet<PathBuf>,
) -> Result<BTreeSet<String>> {
    let confinement = runner(shared, caller)?.confinement()?;
    let mut changed = BTreeSet::new();
    for recorded in &lineage.steps {
        if recorded.trace.data != confinement.data {
            changed.insert(format!(
                "the controlled data was {}, and is now {}",
                recorded.trace.data.words(),
                confinement.data.words()
            ));
        }
        if let Some(then) = &recorded.trace.environment {
            let now = environment::describe(
                confinement.variables(),
                then.sandbox,
                programs,
                environment::has_r(then),
            );
            let is_gone =
                |package: &&String| !now.interpreters.is_empty() && !now.packages.contains(package);
            let gone = then.packages.iter().filter(is_gone);
            changed.extend(gone.map(|package| format!("{package} is no longer installed")));
        }
    }
    Ok(changed)
}

pub(super) fn listed(names: &BTreeSet<String>) -> String {
    let more = names
        .len()
        .checked_sub(NAMED)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more"));
    names.iter().take(NAMED).cloned().chain(more).collect::<Vec<_>>().join(", ")
}
