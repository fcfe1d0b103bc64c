//! The plan tool. It runs nothing and touches no file, so it is not an action and has no review.

use heartwood_models::{ToolCall, ToolSpec};
use heartwood_protocol::{Event, PlanItem, PlanStatus};
use serde_json::{Value, json};

pub(crate) const NAME: &str = "task_tracker";

/// The plan is in every request once the history is condensed, so it has to suit a small window.
const MAX_ITEMS: usize = 30;
const MAX_TITLE_CHARS: usize = 200;

pub(super) fn spec() -> ToolSpec {
    let item = json!({
        "type": "object",
        "properties": { "title": { "type": "string" }, "status": { "type": "string", "enum": ["todo", "in_progress", "done"] } },
    });
    let properties = json!({ "task_list": { "type": "array", "items": item } });
    ToolSpec {
        name: NAME,
        description: "For work of many steps only: set the whole plan.",
        parameters: json!({ "type": "object", "properties": properties, "required": ["task_list"] }),
    }
}

/// Answers the call, and brings `current` up to date.
pub(crate) fn answer(call: ToolCall, current: &mut Vec<PlanItem>) -> Event {
    let (arguments, plan, output) = match read(&call.arguments.unwrap_or_default()) {
        Ok(Some(plan)) => {
            current.clone_from(&plan);
            (
                json!({ "command": "plan", "task_list": plan }),
                Some(plan),
                "The plan is saved.".to_owned(),
            )
        }
        Ok(None) if current.is_empty() => {
            (json!({ "command": "view" }), None, "There is no plan.".to_owned())
        }
        Ok(None) => (json!({ "command": "view" }), None, describe(current)),
        Err(why) => (json!({}), None, format!("Error: {why}. The plan is unchanged.")),
    };
    Event::Planned { call_id: call.id, as_text: call.as_text, arguments, plan, output }
}

/// `None` to view.
fn read(arguments: &Value) -> Result<Option<Vec<PlanItem>>, &'static str> {
    let items = match (arguments["command"].as_str(), arguments["task_list"].as_array()) {
        (Some("view"), _) => return Ok(None),
        (Some("plan") | None, Some(items)) if items.len() <= MAX_ITEMS => items,
        _ => return Err("`command` must be view, or plan with a `task_list` of at most 30 items"),
    };
    let item = |item: &Value| {
        let title = item["title"].as_str().map(str::trim).filter(|title| !title.is_empty())?;
        let status = match item["status"].as_str().unwrap_or("todo") {
            "todo" | "pending" => PlanStatus::Todo,
            "in_progress" | "in-progress" => PlanStatus::InProgress,
            "done" | "completed" => PlanStatus::Done,
            _ => return None,
        };
        Some(PlanItem {
            title: title.replace(['\n', '\r'], " ").chars().take(MAX_TITLE_CHARS).collect(),
            status,
        })
    };
    let plan = items.iter().map(item).collect::<Option<_>>();
    plan.map(Some).ok_or("each item needs a `title`, and a `status` of todo, in_progress or done")
}

pub(crate) fn describe(plan: &[PlanItem]) -> String {
    let lines = plan.iter().map(|item| format!("- {} ({})", item.title, item.status.words()));
    lines.collect::<Vec<_>>().join("\n")
}
