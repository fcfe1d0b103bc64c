//! The audit record, exactly as an export would show it.

use askama::Template;
use heartwood_protocol::SessionId;
use heartwood_protocol::audit_words::describe;
use heartwood_protocol::methods::{ListRecords, Records};
use serde::Deserialize;
use serde_json::Value;

use super::{Page, render};
use crate::content::Visible;
use crate::extract::Params;
use crate::project::Project;

#[derive(Deserialize)]
pub(super) struct ActivityQuery {
    #[serde(default)]
    session: SessionId,
    /// The project's own chain, and not the session's.
    #[serde(default)]
    of_project: bool,
    before: Option<u64>,
}

#[derive(Template)]
#[template(path = "activity.html")]
struct Activity {
    of_project: bool,
    is_latest: bool,
    /// The latest first.
    rows: Vec<Row>,
    earlier: Option<u64>,
}

struct Row {
    sequence: u64,
    at: String,
    what: String,
    details: String,
}

pub(super) async fn list(
    project: Project,
    Params(ActivityQuery { session, of_project, before }): Params<ActivityQuery>,
) -> Page {
    let request = ListRecords { session: (!of_project).then_some(session), before };
    let Records { records, earlier } = project.call(request).await?;
    let rows = records.iter().rev().map(row).collect();
    Ok(render(&Activity { of_project, is_latest: before.is_none(), rows, earlier }))
}

fn row(record: &Value) -> Row {
    let text = |name: &str| record[name].as_str().unwrap_or_default();
    let (what, details) = describe(text("event_type"), &record["payload"]);
    Row {
        sequence: record["sequence"].as_u64().unwrap_or_default(),
        at: text("occurred_at").to_owned(),
        what: what.to_owned(),
        details,
    }
}
