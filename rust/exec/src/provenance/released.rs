//! Reproducing a release: its stages run again on the real data, and are compared in quarantine.

use std::collections::BTreeSet;
use std::path::Path;

use heartwood_data::{Held, Quarantine};
use heartwood_protocol::data::Output;
use heartwood_protocol::provenance::{Mismatch, Reproduction};
use heartwood_protocol::{Digest, Result};

use super::again::again;
use super::lineage::Lineage;
use super::reproduce::listed;
use crate::trace::fingerprint;
use crate::{Caller, ServiceState};

pub(super) async fn reproduce(
    shared: &ServiceState,
    caller: &Caller,
    lineage: &Lineage,
    stop: impl Future<Output = ()>,
) -> Result<Reproduction> {
    let (quarantine, file) =
        (Quarantine(&shared.project), shared.project.root().join(&lineage.path));
    let (sha256, count) = (fingerprint::digest(&file), lineage.stages.len());
    let held = quarantine.open(again(shared, caller, &lineage.stages, stop).await?.as_deref())?;
    let (run, stages) = (
        &held.run,
        if count == 1 { "Its command".to_owned() } else { format!("Its {count} stages") },
    );
    let changed = lineage.sources.iter().filter(|used| used.changed_since);
    let changed = BTreeSet::from_iter(changed.map(|used| used.path.clone()));
    let namesake = run.outputs.iter().filter(|it| Path::new(&lineage.path).ends_with(&it.name));
    let namesake = namesake.max_by_key(|it| it.name.len());

    let is_same =
        sha256.as_ref().is_some_and(|sha256| has(&held, sha256, lineage, namesake, &quarantine));
    let is_alike =
        || namesake.is_some_and(|it| fingerprint::are_alike(&held.files().join(&it.name), &file));
    let look = format!("To see what it made:  heartwood data release {}", run.id);
    let (cause, explanation) = if is_same {
        (None, format!("{stages} ran again on the real data, and made the same bytes."))
    } else if is_alike() {
        (
            None,
            format!(
                "{stages} ran again on the real data, and made the same file but for its time stamps."
            ),
        )
    } else if !changed.is_empty() {
        (
            Some(Mismatch::InputChanged),
            format!("What it was made from has changed: {}. {look}", listed(&changed)),
        )
    } else if run.status != Some(0) {
        let ending = run.ending.as_deref().unwrap_or_default();
        (Some(Mismatch::StepFailed), format!("`{:.100}` {ending}. {look}", run.command))
    } else if namesake.is_none() {
        (Some(Mismatch::StepFailed), format!("The run made no file of this name. {look}"))
    } else {
        let why = "The same code made other bytes. It may draw random numbers without a seed, or write the time or its folder into the file, or a package may have changed.";
        (Some(Mismatch::Unexplained), format!("{why} {look}"))
    };
    if cause.is_none() {
        held.discard()?;
    }
    Ok(Reproduction {
        path: lineage.path.clone(),
        matches: cause.is_none(),
        cause,
        explanation,
        // The digest of a small table that has not been released would give its numbers away.
        reproduced_sha256: sha256.clone().filter(|_| is_same),
        sha256,
        changed: changed.into_iter().collect(),
        output: None,
    })
}

/// Whether it made the release, or what that is a suppressed copy of.
fn has(
    held: &Held,
    sha256: &Digest,
    lineage: &Lineage,
    namesake: Option<&Output>,
    quarantine: &Quarantine,
) -> bool {
    let is_copy = |output: &Output, rule| {
        let is_first = |run: &_| lineage.stages.last().is_some_and(|it| it.run == Digest::of(run));
        let first = quarantine.runs().unwrap_or_default().into_iter().find(|it| is_first(&it.id));
        first.is_some_and(|first| first.outputs.iter().any(|it| it.sha256 == output.sha256))
            || held.read(sha256, rule, 0).is_ok()
    };
    let suppressed = lineage.release.as_ref().filter(|grounds| grounds.is_suppressed);
    held.run.outputs.iter().any(|output| output.sha256 == *sha256)
        || suppressed.zip(namesake).is_some_and(|(grounds, output)| is_copy(output, grounds.rule))
}
