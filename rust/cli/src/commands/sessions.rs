//! `replay` and `sessions`.

use heartwood_project::{history, records};
use heartwood_protocol::methods::{DeleteSession, GetView, SendCommand};
use heartwood_protocol::{
    Code, Command, Entry, Exit, Result, SessionId, SessionSummary, Status, View,
};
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
    if view.status != Status::Running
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

/// Only the end of each record is read, and a service is asked to settle one as in [`current`].
fn list(context: &Context) -> Result<()> {
    let summary = |id: SessionId| {
        let found = history::summary(&context.project, id.clone());
        let is_settled = found.status == Status::Running
            && context.client.call(GetView { session: id.clone() }).is_ok();
        if is_settled { history::summary(&context.project, id) } else { found }
    };
    let sessions = Vec::from_iter(records::sessions(&context.project)?.into_iter().map(summary));
    let line = |session: &SessionSummary| {
        let SessionSummary { session_id, name, status, updated_at, error, .. } = session;
        match error.as_ref().filter(|_| updated_at.is_none()) {
            Some(damage) => format!("Session {session_id}: {}\n", safe::line(&damage.to_string())),
            None => {
                render::summary_line(session_id, name.as_deref(), *status, updated_at.as_deref())
            }
        }
    };
    context.output.either(&json!({ "sessions": sessions }), || match sessions.is_empty() {
        true => "There are no sessions yet.\n".to_owned(),
        false => sessions.iter().map(line).collect(),
    });
    Ok(())
}
