//! `audit verify` and `audit export`.

use heartwood_project::Store;
use heartwood_project::records;
use heartwood_protocol::{Exit, Result, Verified};
use serde_json::json;

use super::Context;
use crate::args::Audit;
use crate::terminal::safe;

pub(super) fn run(context: &Context, command: Audit) -> Result<Exit> {
    let Context { project, session, output, .. } = context;
    project.require_records()?;
    match command {
        Audit::Verify { all } => {
            let mut sessions = records::sessions(project)?;
            // A session that was asked for by name must exist. Without the default one, take all.
            if !all && (context.global.session_id.is_some() || sessions.contains(session)) {
                sessions = vec![session.clone()];
            }
            let sessions: Vec<_> = sessions
                .iter()
                .map(|id| records::verify_session(project, id))
                .collect::<Result<_>>()?;
            let own = records::verify_project(project)?;
            output.either(&json!({ "valid": true, "sessions": sessions, "project": own }), || {
                let lines: String = sessions
                    .iter()
                    .map(|chain| line(&format!("session {}", chain.id), chain))
                    .collect();
                format!("The record is intact.\n{lines}{}Entries cut from the end would not show: compare these numbers with a copy kept elsewhere.\n", line("the project", &own))
            });
        }
        Audit::Export { output: to, project: own } => {
            let (path, chain) = match own {
                true => records::export(project, &Store::project(project), to.as_deref()),
                false => {
                    records::export(project, &records::existing(project, session)?, to.as_deref())
                }
            }?;
            let path = path.to_string_lossy();
            output.either(&json!({ "path": path, "chain": chain }), || {
                format!(
                    "Wrote {} verified entries to {}\nThey hold no message, command, file name or output.\n",
                    chain.records,
                    safe::line(&path)
                )
            });
        }
    }
    Ok(Exit::Done)
}

fn line(what: &str, chain: &Verified) -> String {
    let head = chain.head.as_ref().map(|head| format!(", ending in {head}")).unwrap_or_default();
    format!("  {what}: {} entries{head}\n", chain.records)
}
