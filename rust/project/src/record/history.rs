//! A session's transcript and a chain's records, a page at a time from the end.

use heartwood_protocol::methods::Records;
use heartwood_protocol::{Event, History, Result, SessionId, SessionSummary, Status, View};
use serde::de::DeserializeOwned;

use crate::{Project, Store};

/// About a dozen steps of work.
const PAGE_EVENTS: u64 = 120;
const PAGE_RECORDS: u64 = 100;
/// The first message follows its receipt, and perhaps a renaming or two.
const OPENING_EVENTS: u64 = 8;
const OPENING_CHARS: usize = 120;

pub fn page(project: &Project, id: &SessionId, before: Option<u64>) -> Result<History> {
    Ok(tail(&Store::session(project, id)?, before, PAGE_EVENTS)?.0)
}

/// A damaged session is summarised by its fault, so that it hides none of the others.
pub fn summary(project: &Project, id: SessionId) -> SessionSummary {
    let mut summary = SessionSummary {
        session_id: id,
        name: None,
        opening: None,
        status: Status::Failed,
        updated_at: None,
        error: None,
    };
    if let Err(error) = summarise(project, &mut summary) {
        summary.error = Some(error);
    }
    summary
}

fn summarise(project: &Project, summary: &mut SessionSummary) -> Result<()> {
    let store = Store::session(project, &summary.session_id)?;
    store.check_end()?;
    let (History { next, .. }, view) = tail(&store, None, 1)?;
    let Some(pages) = store.pages()? else { return Ok(()) };
    let renamed = pages.last("renamed", next)?.map_or(0..0, |place| place..place + 1);
    for (stamped, _) in
        pages.read(0..next.min(OPENING_EVENTS))?.into_iter().chain(pages.read(renamed)?)
    {
        match stamped.event {
            Event::UserMessage { text } => {
                summary
                    .opening
                    .get_or_insert_with(|| text.trim().chars().take(OPENING_CHARS).collect());
            }
            Event::Renamed { name } => summary.name = Some(name),
            _ => {}
        }
    }
    (summary.status, summary.updated_at, summary.error) =
        (view.status, view.updated_at, view.error);
    Ok(())
}

/// At least `events` events. A page starts at a reply, because no action spans one, and the session
/// is then running.
fn tail(store: &Store<Event>, before: Option<u64>, events: u64) -> Result<(History, View)> {
    let mut view = View::new(store.id().clone());
    let Some(pages) = store.pages()? else {
        return Ok((History { entries: Vec::new(), earlier: None, next: 0 }, view));
    };
    let next = pages.length()?.min(before.unwrap_or(u64::MAX));
    let earlier = pages.last("model-replied", next.saturating_sub(events))?;
    if earlier.is_some() {
        view.status = Status::Running;
    }
    let page = pages.read(earlier.unwrap_or(0)..next)?;
    let entries = page.iter().filter_map(|(stamped, _)| view.apply(stamped)).collect();
    Ok((History { entries, earlier, next }, view))
}

pub fn records(store: &Store<impl DeserializeOwned>, before: Option<u64>) -> Result<Records> {
    let Some(pages) = store.pages()? else {
        return Ok(Records { records: Vec::new(), earlier: None });
    };
    let end = pages.length()?.min(before.unwrap_or(u64::MAX));
    let start = end.saturating_sub(PAGE_RECORDS);
    let page = pages.read(start..end)?;
    let records =
        page.iter().filter_map(|(_, record)| serde_json::from_slice(record).ok()).collect();
    Ok(Records { records, earlier: (start > 0).then_some(start) })
}
