//! Answers to questions about files and records. They block, so each gets a thread.

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_project::files::{MAX_TEXT_BYTES, ProjectPath};
use heartwood_project::{Project, Store, history, records, sent};
use heartwood_protocol::{Code, Finding, Inquiry, Listing, Result, SessionId, Status};

const LISTED: usize = 5000;

/// `open` are the sessions that this service has opened.
pub(crate) fn answer(project: &Project, open: &[SessionId], inquiry: Inquiry) -> Result<Finding> {
    let resolve = |path: &str| ProjectPath::resolve(project.root(), path);
    Ok(match inquiry {
        Inquiry::Sessions => {
            let ids = records::sessions(project)?.into_iter().filter(|id| !id.is_of_repair());
            let mut sessions: Vec<_> = ids.map(|id| history::summary(project, id)).collect();
            // Its service died, and opening it will find it so.
            for session in sessions.iter_mut().filter(|session| session.status == Status::Running) {
                if !open.contains(&session.session_id) {
                    session.status = Status::Paused;
                }
            }
            sessions.sort_by(|a, b| b.updated_at.cmp(&a.updated_at));
            Finding::Sessions(sessions)
        }
        Inquiry::History { session, before } => {
            Finding::History(history::page(project, &session, before)?)
        }
        Inquiry::Folder { path } => {
            let folder = resolve(&path)?;
            // One more for Heartwood's own folder, which is read and left out.
            let mut entries = folder.list(LISTED + 2)?;
            let truncated = entries.len() > LISTED;
            entries.truncate(LISTED);
            Finding::Folder(Listing { path: folder.as_str().to_owned(), entries, truncated })
        }
        Inquiry::Text { path, limit } => {
            let file = resolve(&path)?;
            let excerpt = file.excerpt(limit.min(MAX_TEXT_BYTES))?;
            Finding::Text {
                path: file.as_str().to_owned(),
                text: excerpt.text,
                is_whole: excerpt.is_whole,
            }
        }
        Inquiry::Bytes { path } => match resolve(&path)?.start(MAX_TEXT_BYTES)? {
            (bytes, true) => Finding::Bytes { base64: BASE64_STANDARD.encode(bytes) },
            (_, false) => {
                return Err(Code::NotText.says(
                    format!("`{path}` is over 16 MiB, which is too large to show"),
                    "open it with a program that reads its format",
                ));
            }
        },
        Inquiry::Records { session: Some(id), before } => {
            history::records(&Store::session(project, &id)?, before)?
        }
        Inquiry::Records { session: None, before } => {
            history::records(&Store::project(project), before)?
        }
        Inquiry::Sent { wanted } => Finding::Sent(sent::sent(project, &wanted)?),
        Inquiry::Export { session } => {
            let mut lines = String::new();
            records::scan(project, session.as_ref(), |record| {
                lines.extend([&String::from_utf8_lossy(record), "\n"]);
                Ok(())
            })?;
            Finding::Export(lines)
        }
    })
}
