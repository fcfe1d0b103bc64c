//! The audit record, exactly as an export would show it.

use askama::Template;
use heartwood_protocol::{SessionId, Verification};
use serde::Deserialize;
use serde_json::Value;

use super::{Page, render, wording};
use crate::content::Visible;
use crate::extract::Params;
use crate::project::Project;

#[derive(Deserialize)]
pub(super) struct Wanted {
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
    Params(Wanted { session, of_project, before }): Params<Wanted>,
) -> Page {
    let work = move |project: Project| {
        let (records, earlier) = project.records((!of_project).then_some(session), before)?;
        let rows = records.iter().rev().map(row).collect();
        Ok(render(&Activity { of_project, is_latest: before.is_none(), rows, earlier }))
    };
    project.work(work).await
}

fn row(record: &Value) -> Row {
    let text = |name: &str| record[name].as_str().unwrap_or_default();
    Row {
        sequence: record["sequence"].as_u64().unwrap_or_default(),
        at: text("occurred_at").to_owned(),
        what: wording::event(text("event_type")).to_owned(),
        details: details(&record["payload"]),
    }
}

fn details(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            let shown =
                fields.iter().filter(|(name, value)| !name.ends_with("_hash") && !value.is_null());
            let field = |(name, value): (&String, &Value)| match value {
                Value::Object(_) | Value::Array(_) => {
                    format!("{} ({})", name.replace('_', " "), details(value))
                }
                _ => format!("{}: {}", name.replace('_', " "), details(value)),
            };
            shown.map(field).collect::<Vec<_>>().join(", ")
        }
        Value::Array(items) => items.iter().map(details).collect::<Vec<_>>().join("; "),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

#[derive(Template)]
#[template(path = "verification.html")]
struct Verdict {
    chains: Verification,
}

pub(super) async fn verify(project: Project) -> Page {
    project.work(|project| Ok(render(&Verdict { chains: project.verification(None)? }))).await
}
