//! `replay` and `sessions`.

use heartwood_project::records;
use heartwood_protocol::methods::{DeleteSession, GetView, SendCommand};
use heartwood_protocol::{Code, Command, Entry, Exit, Result, SessionId, View};
use serde::Serialize;
use serde_json::json;

use super::Context;
use crate::args::Sessions;
use crate::terminal::{Transcript, confirm, render, safe};

#[derive(Serialize)]
struct Replay {
    #[serde(flatten)]
    view: View,
    transcript: Vec<Entry>,
}

pub(super) fn replay(context: &Context) -> Result<Exit> {
    context.project.require_records()?;
    if context.global.session_id.is_some() {
        records::existing(&context.project, &context.session)?;
    }
    let mut transcript = Vec::new();
    let view = current(context, &context.session, &mut transcript)?;
    let replay = Replay { view, transcript };
    context.output.either(&replay, || {
        let mut whole = Transcript::whole();
        let entries: String = replay.transcript.iter().map(|entry| whole.entry(entry)).collect();
        format!("{entries}\n{}", render::session_line(&replay.view))
    });
    Ok(Exit::Done)
}

/// Replays a session. If its record ends in the middle of a turn, the service that was running it
/// may have died, so a service is asked to open it first and settle it. Where none can, as in a
/// backup, the record is shown as it is.
fn current(context: &Context, id: &SessionId, transcript: &mut Vec<Entry>) -> Result<View> {
    let view = records::replay(&context.project, id, |entry| transcript.push(entry))?;
    if view.status != heartwood_protocol::Status::Running
        || context.client.call(GetView { session: id.clone() }).is_err()
    {
        return Ok(view);
    }
    transcript.clear();
    records::replay(&context.project, id, |entry| transcript.push(entry))
}

pub(super) fn run(context: &Context, command: Sessions) -> Result<Exit> {
    context.project.require_records()?;
    let existing = |id: Option<String>| {
        let id = id.map_or_else(|| Ok(context.session.clone()), SessionId::try_from)?;
        records::existing(&context.project, &id).map(|_| id)
    };
    match command {
        Sessions::List => list(context)?,
        Sessions::Rename { id, name } => {
            let session = existing(id)?;
            let command = Command::Rename { name: name.clone() };
            context.client.call(SendCommand::new(&session, command))?;
            context.output.either(&json!({ "session_id": session, "name": name.trim() }), || {
                format!("Session {session} is now named {}.\n", safe::line(name.trim()))
            });
        }
        Sessions::Delete { id, yes } => {
            let session = existing(id)?;
            let question =
                format!("Delete the conversation and record of {session}? This cannot be undone.");
            if !yes && (context.output.json || !confirm(&question)) {
                return Err(Code::NeedsConsent.says(
                    "the deletion was not confirmed, so the session is kept",
                    "add `--yes` to delete it",
                ));
            }
            context.client.call(DeleteSession { session: session.clone() })?;
            context.output.either(&json!({ "deleted": session }), || {
                format!("Deleted {session}. The project's files are untouched.\n")
            });
        }
    }
    Ok(Exit::Done)
}

/// A damaged session is listed with its fault, so that it hides none of the others.
fn list(context: &Context) -> Result<()> {
    let ids = records::sessions(&context.project)?;
    let views: Vec<_> = ids.iter().map(|id| (id, current(context, id, &mut Vec::new()))).collect();
    let row = |(id, view): &(&SessionId, Result<View>)| match view {
        Ok(view) => {
            json!({ "session_id": id, "name": view.name, "status": view.status, "updated_at": view.updated_at, "error": view.error })
        }
        Err(error) => {
            json!({ "session_id": id, "name": null, "status": "failed", "updated_at": null, "error": error })
        }
    };
    context.output.either(
        &json!({ "sessions": views.iter().map(row).collect::<Vec<_>>() }),
        || {
            let line = |(id, view): &(&SessionId, Result<View>)| match view {
                Ok(view) => render::session_line(view),
                Err(error) => format!("Session {id}: {}\n", safe::line(&error.to_string())),
            };
            if views.is_empty() {
                "There are no sessions yet.\n".to_owned()
            } else {
                views.iter().map(line).collect()
            }
        },
    );
    Ok(())
}
