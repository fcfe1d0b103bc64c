//! What models were sent, from the sessions' records.

use heartwood_protocol::data::RELEASED_FOLDER;
use heartwood_protocol::methods::ListSent;
use heartwood_protocol::sent::{Mark, MarkSource, Sent, SentRequest};
use heartwood_protocol::{Code, Digest, Event, Result, SessionId};

use crate::ReleaseHistory;
use crate::disk::files::ProjectPath;
use crate::files::MAX_TEXT_BYTES;
use crate::record::records;
use crate::{Project, Store, Text};

const FOUND_CHARS: usize = 80;
const RELEASES: usize = 1000;
/// Of one release.
const MARKED_LINES: usize = 2000;

pub fn sent(project: &Project, wanted: &ListSent) -> Result<Sent> {
    let sessions = match (&wanted.session, wanted.number) {
        (None, None) => records::sessions(project)?,
        (session, _) => vec![session.clone().unwrap_or_default()],
    };
    let mut sent = Sent::default();
    sessions.iter().try_for_each(|session| gather(project, session, wanted, &mut sent))?;
    // Within a session the order stands, whatever the clock did.
    if sessions.len() > 1 {
        sent.requests.sort_by(|a, b| a.at.cmp(&b.at));
    }
    match wanted.number {
        None => Ok(sent),
        Some(_) if sent.body.is_some() => Ok(Sent { marks: marks(project, &sent)?, ..sent }),
        Some(number) => Err(Code::NoSuchData.says(
            format!("the session `{}` has no request {number}", sessions[0]),
            "run `heartwood data sent` to see the requests",
        )),
    }
}

fn gather(
    project: &Project,
    session: &SessionId,
    wanted: &ListSent,
    sent: &mut Sent,
) -> Result<()> {
    let words = wanted.search.as_deref().map(str::trim).filter(|words| !words.is_empty());
    let (words, mut body, mut number) = (words.map(str::to_lowercase), String::new(), 0);
    Store::session(project, session)?
        .events(|stamped| {
            let Event::ModelRequested(call) = stamped.event else { return };
            number += 1;
            let is_known = call.body.and_then(|splice| splice.apply(&mut body)).is_some();
            if is_known && wanted.number == Some(number) {
                sent.body = Some(body.clone());
            }
            let found = words.as_ref().filter(|_| is_known).and_then(|words| find(&body, words));
            sent.requests.extend((found.is_some() || words.is_none()).then(|| SentRequest {
                session_id: session.clone(),
                number,
                at: stamped.occurred_at,
                origin: call.origin,
                model: call.model,
                purpose: call.purpose,
                bytes: call.request_bytes,
                controlled_data: call.data,
                found,
            }));
        })
        .map(drop)
}

/// The text around the last of `words`, which are in lower case. What is earlier was in other requests too.
fn find(body: &str, words: &str) -> Option<String> {
    let parts = Sent { body: Some(body.to_owned()), ..Sent::default() }.parts();
    let mut lines = parts.iter().flat_map(|(_, text)| text.lines()).rev().chain([body]);
    lines.find_map(|line| {
        let lower = line.to_lowercase();
        let at = lower[..lower.find(words)?].chars().count();
        let start = at.saturating_sub(FOUND_CHARS / 2);
        Some(line.chars().skip(start).take(FOUND_CHARS + words.len()).collect())
    })
}

fn marks(project: &Project, sent: &Sent) -> Result<Vec<Mark>> {
    let register = project.register()?;
    let (releases, folder) = (
        register.releases.unwrap_or_default(),
        ProjectPath::resolve(project.root(), RELEASED_FOLDER),
    );
    let files = folder.iter().flat_map(|folder| {
        folder
            .list(RELEASES)
            .unwrap_or_default()
            .into_iter()
            .filter_map(|listed| folder.entry(&listed).read().ok()?)
    });
    let kept = ReleaseHistory::of(project)?.copies(project);
    let kept = kept
        .iter()
        .rev()
        .take(RELEASES)
        .filter(|copy| copy.metadata().is_ok_and(|it| it.len() <= MAX_TEXT_BYTES));
    let texts = files
        .chain(kept.filter_map(|copy| std::fs::read(copy).ok()))
        .filter(|bytes| releases.contains(&Digest::of(bytes)))
        .filter_map(|bytes| Text::decode(&bytes));
    let lines = texts.flat_map(|text| {
        Vec::from_iter(text.content.lines().take(MARKED_LINES).map(|line| line.trim().to_owned()))
    });
    let levels = register.datasets.iter().map(|dataset| project.kept_values(dataset));
    let levels = levels.collect::<Result<Vec<_>>>()?.into_iter().flatten();
    let all = lines
        .map(|text| (text, MarkSource::Released))
        .chain(levels.map(|text| (text, MarkSource::Kept)));
    let (parts, mut marks) = (sent.parts(), Vec::new());
    for mark in all.filter(|(text, _)| !text.is_empty()).map(|(text, source)| Mark { text, source })
    {
        if !marks.contains(&mark)
            && parts.iter().any(|(_, text)| mark.places(text).next().is_some())
        {
            marks.push(mark);
        }
    }
    Ok(marks)
}
