//! Tool calls and reasoning that are written into a reply's text, for models whose server does
//! not take them out. The tags are those that Hermes, Qwen and SmolLM were trained on.

use serde_json::{Deserializer, Value, json};

use crate::{ToolCall, ToolSpec};

const CALL: &str = "<tool_call>";
const END_CALL: &str = "</tool_call>";
const THINK: &str = "<think>";
const END_THINK: &str = "</think>";

pub(crate) fn instructions(tools: &[ToolSpec]) -> String {
    let tools: String = tools.iter().map(|tool| format!("{}\n", json!(tool))).collect();
    format!(
        "You have these tools:\n<tools>\n{tools}</tools>\n\
         To use one, write this and then stop to wait for the result:\n\
         {CALL}\n{{\"name\": \"TOOL\", \"arguments\": {{...}}}}\n{END_CALL}"
    )
}

pub(crate) fn write_calls(text: &str, calls: &[ToolCall]) -> String {
    let calls = calls.iter().map(|call| {
        let (name, arguments) =
            (json!(call.name), call.arguments.clone().unwrap_or_else(|| json!({})));
        format!("{CALL}\n{{\"name\": {name}, \"arguments\": {arguments}}}\n{END_CALL}")
    });
    let parts: Vec<_> =
        (!text.is_empty()).then(|| text.to_owned()).into_iter().chain(calls).collect();
    parts.join("\n")
}

/// A result travels in a user message, so it must not be able to end early and go on in the
/// researcher's voice.
pub(crate) fn write_result(output: &str) -> String {
    format!(
        "<tool_response>\n{}\n</tool_response>",
        output.replace("</tool_response", "<\\/tool_response")
    )
}

/// What follows the reasoning. Some templates open the block themselves, so that the reply holds
/// only its end.
pub(crate) fn without_reasoning(text: &str) -> &str {
    let is_opened = text.trim_start().starts_with(THINK);
    match text.split_once(END_THINK) {
        Some((_, after)) if is_opened => after,
        Some((before, after))
            if !before.contains(CALL) && !before.contains(THINK) && !is_quoting(before) =>
        {
            after
        }
        None if is_opened => "",
        _ => text,
    }
}

/// Parts the calls from the prose. A tag inside Markdown code is prose about calls.
pub(crate) fn read(mut text: &str) -> (String, Vec<ToolCall>) {
    if let Some(call) = bare_call(text) {
        return (String::new(), vec![call]);
    }
    let (mut prose, mut calls) = (String::new(), Vec::new());
    let mut in_fence = false;
    while let Some((before, after)) = text.split_once(CALL) {
        prose += before;
        in_fence ^= opens_fence(before);
        let body = after.trim_start();
        if in_fence || before.ends_with('`') || !(body.is_empty() || body.starts_with(['{', '['])) {
            prose += CALL;
            text = after;
            continue;
        }
        // The JSON says where it ends, since a string in it may hold the closing tag.
        let mut values = Deserializer::from_str(body).into_iter();
        text = match values.next() {
            Some(Ok(value)) => {
                match value {
                    Value::Array(values) => calls.extend(values.iter().map(call_from)),
                    value => calls.push(call_from(&value)),
                }
                let rest = &body[values.byte_offset()..];
                rest.trim_start_matches([' ', '\n', '\r', '}'])
                    .strip_prefix(END_CALL)
                    .unwrap_or(rest)
            }
            _ => {
                calls.push(call_from(&Value::Null));
                // What follows may be the inside of the broken call's strings, so none of it is read.
                ""
            }
        };
    }
    prose += text;
    (prose.trim().to_owned(), calls)
}

/// Small models often leave out the tags when a call is all that they say.
fn bare_call(text: &str) -> Option<ToolCall> {
    let value: Value = serde_json::from_str(text).ok()?;
    let is_call = value.as_object()?.len() == 2
        && value["name"].is_string()
        && value["arguments"].is_object();
    is_call.then(|| call_from(&value))
}

fn call_from(value: &Value) -> ToolCall {
    let arguments = match value.get("arguments").or_else(|| value.get("parameters")) {
        Some(Value::String(text)) => ToolCall::parse_arguments(text),
        Some(arguments) => Some(arguments.clone()),
        None => value.is_object().then(|| json!({})),
    };
    let name = value["name"].as_str().unwrap_or_default().to_owned();
    ToolCall { id: ToolCall::made_up_id(), name, arguments, as_text: true }
}

fn opens_fence(text: &str) -> bool {
    text.matches("```").count() % 2 == 1
}

fn is_quoting(before: &str) -> bool {
    before.ends_with('`') || opens_fence(before)
}

/// Finds, in a reply that is still growing, the text that is safe to show as it comes. It stops
/// at the first tag, or at an opening brace; the finished reply brings whatever follows.
#[derive(Default)]
pub(crate) struct Prose {
    from: usize,
    stage: Stage,
}

#[derive(Default)]
enum Stage {
    #[default]
    Starting,
    Thinking,
    Speaking,
    Stopped,
}

impl Prose {
    pub(crate) fn advance<'a>(&mut self, text: &'a str) -> &'a str {
        loop {
            let rest = &text[self.from..];
            match self.stage {
                Stage::Starting => {
                    let start = rest.trim_start();
                    self.from = text.len() - start.len();
                    if THINK.starts_with(start) {
                        return "";
                    }
                    self.stage = match start {
                        _ if start.starts_with(THINK) => Stage::Thinking,
                        _ if start.starts_with('{') => Stage::Stopped,
                        _ => Stage::Speaking,
                    };
                }
                Stage::Thinking => match rest.find(END_THINK) {
                    Some(at) => {
                        (self.from, self.stage) =
                            (self.from + at + END_THINK.len(), Stage::Starting)
                    }
                    None => {
                        self.from = text.len() - partial_tag(rest).len();
                        return "";
                    }
                },
                Stage::Speaking => {
                    let tag = [CALL, END_THINK].iter().filter_map(|tag| rest.find(tag)).min();
                    let fresh =
                        rest[..tag.unwrap_or(rest.len() - partial_tag(rest).len())].trim_end();
                    self.from += fresh.len();
                    if tag.is_some() {
                        self.stage = Stage::Stopped;
                    }
                    return fresh;
                }
                Stage::Stopped => return "",
            }
        }
    }
}

/// The end of `text`, if more text could make a tag of it.
fn partial_tag(text: &str) -> &str {
    let end = text.rfind('<').map_or("", |at| &text[at..]);
    if CALL.starts_with(end) || END_THINK.starts_with(end) { end } else { "" }
}
