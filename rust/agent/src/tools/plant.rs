//! The tool that puts the model's own values in a stand-in. It runs nothing and tells the model nothing
//! of the data, so it has no review.

use heartwood_models::{Redactor, ToolCall, ToolSpec};
use heartwood_project::Project;
use heartwood_protocol::{Asked, Event};
use serde_json::{Value, json};

pub(crate) const NAME: &str = "plant";

pub(super) fn spec() -> ToolSpec {
    let text = json!({ "type": "string" });
    ToolSpec {
        name: NAME,
        description: "Make the codes that your script looks for common in a stand-in's column.",
        parameters: json!({
            "type": "object",
            "properties": { "file": text, "column": text, "values": { "type": "array", "items": text } },
            "required": ["file", "column", "values"],
        }),
    }
}

pub(crate) fn answer(call: ToolCall, project: &Project, redactor: &Redactor) -> Event {
    let mut arguments = call.arguments.filter(Value::is_object).unwrap_or(json!({}));
    redactor.json(&mut arguments);
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let done = match (
        arguments["file"].as_str(),
        arguments["column"].as_str(),
        arguments["values"].as_array(),
    ) {
        (Some(file), Some(column), Some(values)) => {
            heartwood_data::plant(project, file, column, values.iter().map(text).collect())
        }
        _ => Err("give `file` and `column` as strings, and `values` as a list".to_owned()),
    };
    Event::Planted {
        call: Asked { id: redactor.text(&call.id), as_text: call.as_text },
        arguments,
        is_done: done.is_ok(),
        output: done.unwrap_or_else(|why| format!("Error: {why}. Nothing was planted.")),
    }
}
