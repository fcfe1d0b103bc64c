//! Judging a project's records: by themselves, by their noted ends, and by a checkpoint.

use std::sync::Arc;

use heartwood_audit::{Bundle, PublicKey, Tally};
use heartwood_protocol::evidence::{
    Loss, PROJECT_CHAIN, Sealed, Verification, Verified, chain_title,
};
use heartwood_protocol::report::Report;
use heartwood_protocol::{Actor, Code, ProjectEvent, Result, SessionId};

use crate::record::heads::Heads;
use crate::record::records;
use crate::{Lease, Project, Store, now};

const UNSIGNED: &str = "Whoever holds this account could rewrite the record whole. Only a checkpoint from an \
    independent signer rules that out.";
const UNNOTED: &str = "This account has no note of where some of these records ended, so entries cut from \
    their ends would not show. Check them against a checkpoint.";

/// The sessions that have a record, or should have one.
pub fn expected_sessions(project: &Project) -> Result<Vec<SessionId>> {
    let mut ids = records::sessions(project)?;
    ids.extend(Heads::of(project)?.sessions());
    ids.sort();
    ids.dedup();
    Ok(ids)
}

/// Verifies these sessions, and the project's own chain.
pub fn verify(project: &Project, sessions: &[SessionId]) -> Result<Verification> {
    let check = |id| records::scan(project, id, |_| Ok(()));
    let sessions: Vec<_> = sessions.iter().map(Some).map(check).collect::<Result<_>>()?;
    let own = check(None)?;
    let notes = notes(project, sessions.iter().chain([&own]))?;
    Ok(Verification { sessions, project: own, notes })
}

/// A chain that fails is reported up to its fault, and hides none of the others.
pub fn report(project: &Project, sessions: &[SessionId]) -> Result<Report> {
    let (mut tally, mut verified, mut failures) = (Tally::default(), Vec::new(), Vec::new());
    for session in sessions.iter().map(Some).chain([None]) {
        let scanned = records::scan(project, session, |record| {
            tally.add(record);
            Ok(())
        });
        match scanned {
            Ok(chain) => verified.push(chain),
            Err(error) if error.code == Code::NoSuchSession => return Err(error),
            Err(error) => failures.push(error),
        }
    }
    let notes = notes(project, &verified)?;
    Ok(Report {
        created_at: now(),
        verified,
        failures,
        checkpoint: None,
        notes,
        findings: tally.finish(),
    })
}

fn notes<'a>(
    project: &Project,
    chains: impl IntoIterator<Item = &'a Verified>,
) -> Result<Vec<String>> {
    let unnoted = chains.into_iter().any(|chain| !chain.end_checked).then_some(UNNOTED);
    let limits = unnoted.into_iter().chain([UNSIGNED]).map(str::to_owned);
    Ok(Heads::of(project)?
        .whereabouts(project)
        .into_iter()
        .chain(accepted_losses(project))
        .chain(limits)
        .collect())
}

/// A sentence for each. The chains are sound again, and nobody should take them for whole.
pub fn accepted_losses(project: &Project) -> Vec<String> {
    let mut sentences = Vec::new();
    // A fault in this chain is for the caller's own verification to report.
    let _ = Store::project(project).events(|stamped| {
        if let ProjectEvent::LossAccepted { chain, noted, found, .. } = stamped.event {
            sentences.push(format!(
                "Entries were LOST earlier: the record of {} once had {noted}, and at {} it was accepted with {found}.",
                chain_title(chain.as_str()),
                stamped.occurred_at
            ));
        }
    });
    sentences
}

/// Checks that no session has lost its end, in a time that does not grow with their lengths.
pub fn check_ends(project: &Project) -> Result<()> {
    let check =
        |id: SessionId| Store::session(project, &id).and_then(|store| store.check_end()).err();
    let mut faults = Heads::of(project)?.sessions().into_iter().filter_map(check);
    faults.find(|fault| fault.code == Code::EntriesLost).map_or(Ok(()), Err)
}

/// Proves that today's chain begins with exactly the records that `bundle` signs.
pub fn extends(project: &Project, bundle: &Bundle, key: &PublicKey) -> Result<Sealed> {
    let sealed = bundle.verify(key, |_| {})?.summary();
    let session = (sealed.id.as_str() != PROJECT_CHAIN).then_some(&sealed.id);
    let differs = |how: String| {
        Code::HistoryDiffers.says(
            format!("the record of {} does not extend the checkpoint: {how}", chain_title(sealed.id.as_str())),
            "check that the checkpoint is of this project; if it is, keep both as they are, and tell whoever keeps your records",
        )
    };
    // The bundle is read a second time only to name the place. The signed hash decides.
    let (mut signed, mut place, mut parting, mut reaches_head) =
        (bundle.lines()?, 0, None, sealed.records == 0);
    let scanned = records::scan(project, session, |record| {
        if place < sealed.records
            && parting.is_none()
            && signed.read()?.map(<[u8]>::trim_ascii_end) != Some(record)
        {
            parting = Some(place);
        }
        place += 1;
        reaches_head |= place == sealed.records
            && sealed.head.as_ref().is_some_and(|head| heartwood_audit::has_hash(record, head));
        Ok(())
    });
    match (scanned, parting) {
        (_, Some(0)) if let Some(deleted) = deletion(project, &sealed.id) => Err(differs(deleted)),
        (_, Some(place)) => Err(differs(format!("entry {place} is not the one that was signed"))),
        (Err(error), _) if error.code == Code::NoSuchSession => Err(differs(
            deletion(project, &sealed.id).unwrap_or("this project has no such session".to_owned()),
        )),
        (Err(error), _) => Err(error),
        _ if reaches_head => Ok(sealed),
        _ => Err(differs(format!("entry {place} is missing, and {} were signed", sealed.records))),
    }
}

fn deletion(project: &Project, id: &SessionId) -> Option<String> {
    let mut at = None;
    let _ = Store::project(project).events(|stamped| {
        if matches!(&stamped.event, ProjectEvent::SessionDeleted { session, .. } if session == id) {
            at = Some(stamped.occurred_at);
        }
    });
    Some(format!("the session was deleted at {}, which is on the record", at?))
}

/// The chains that are sound in themselves, but do not reach their noted ends.
pub fn losses(project: &Project) -> Result<Vec<Loss>> {
    let mut losses = Vec::from_iter(Store::project(project).loss()?);
    for id in Heads::of(project)?.sessions() {
        // A damaged session has its own error, and stands in nobody's way.
        losses.extend(Store::session(project, &id)?.loss().ok().flatten());
    }
    losses.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(losses)
}

/// Records the losses that the user was shown, and lets their chains go on from where they are now.
pub fn accept(project: &Project, lease: Arc<Lease>, shown: &[Loss], actor: &Actor) -> Result<()> {
    if losses(project)? != shown {
        return Err(Code::WrongState
            .says("the records have changed since those losses were shown", "look at them again"));
    }
    let events = shown.iter().map(|loss| ProjectEvent::LossAccepted {
        chain: loss.id.clone(),
        noted: loss.noted_records,
        noted_head: loss.noted_head.clone(),
        found: loss.found_records,
        actor: actor.clone(),
    });
    Store::project(project)
        .despite_loss()
        .open(Arc::clone(&lease), drop)?
        .commit(events.collect())?;
    for loss in shown.iter().filter(|loss| loss.id.as_str() != PROJECT_CHAIN) {
        Heads::forget(project, &loss.id)?;
        if loss.found_records > 0 {
            // Even a commit of nothing leaves a note.
            Store::session(project, &loss.id)?.open(Arc::clone(&lease), drop)?.commit(Vec::new())?;
        }
    }
    Ok(())
}
