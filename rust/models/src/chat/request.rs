//! The body of a chat-completions request.

use std::borrow::Cow;

use heartwood_project::{Effort, ModelSettings};
use heartwood_protocol::{Digest, ToolCallMode};
use serde::Serialize;
use serde_json::{Value, json};

use crate::message::{PICTURES, picture_address};
use crate::prompt::tool_name;
use crate::{Message, Prompt, ToolCall, Tuning, text_calls};

/// There is no output limit in it: one that is too high is refused as an overflow, one that is too
/// low cuts calls off, and the service knows its own.
#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    stream: bool,
    stream_options: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<Effort>,
    messages: Vec<Turn<'a>>,
}

#[derive(Default, Serialize)]
struct Turn<'a> {
    role: &'static str,
    content: Option<Content<'a>>,
    /// DeepSeek refuses a call that comes back without it.
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
    /// Gemini refuses a call of this turn that comes back without the signature in here.
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: String,
}

pub(crate) fn encode(prompt: &Prompt, model: &ModelSettings, tuning: Tuning) -> Vec<u8> {
    let all_text = model.tool_calls == ToolCallMode::Text;
    let (system, tools) = match all_text && !prompt.tools.is_empty() {
        true => (
            format!("{}\n\n{}", prompt.system, text_calls::instructions(prompt.tools)).into(),
            Vec::new(),
        ),
        false => (
            prompt.system.into(),
            prompt
                .tools
                .iter()
                .map(|tool| json!({ "type": "function", "function": tool }))
                .collect(),
        ),
    };
    let mut messages = vec![Turn::saying("system", system)];
    for message in prompt.messages {
        let mut turn = Turn::of(message, model, all_text);
        if let Some(first) = turn.tool_calls.first_mut().filter(|_| tuning.excuses_unsigned_calls) {
            // Google's way to say that a call comes from elsewhere. Other services refuse the field.
            let excuse =
                json!({ "google": { "thought_signature": "skip_thought_signature_validator" } });
            first.extra_content.get_or_insert(excuse);
        }
        if tuning.excuses_unreasoned_calls && turn.role == "assistant" {
            turn.reasoning_content.get_or_insert_default();
        }
        match (messages.last_mut(), &turn.content) {
            // Several templates insist that the user and the assistant take turns.
            (
                Some(Turn { role: "user", content: Some(Content::Text(earlier)), .. }),
                Some(Content::Text(more)),
            ) if turn.role == "user" => {
                earlier.to_mut().extend(["\n\n", more]);
            }
            _ => messages.push(turn),
        }
    }
    let body = Body {
        model: &model.id,
        messages,
        tools,
        temperature: model.temperature,
        reasoning_effort: tuning.effort,
        stream: true,
        stream_options: json!({ "include_usage": true }),
    };
    serde_json::to_vec(&body).expect("the body has string keys")
}

impl<'a> Turn<'a> {
    fn saying(role: &'static str, content: Cow<'a, str>) -> Self {
        Self { role, content: Some(Content::Text(content)), ..Self::default() }
    }

    /// A call that came as text goes back as text. A server that did not parse it would drop it
    /// from `tool_calls`, and the model, not seeing what it did, would do it again.
    fn of(message: &'a Message, model: &ModelSettings, all_text: bool) -> Self {
        match message {
            Message::User(text) | Message::Notice(text) => Self::saying("user", text.into()),
            Message::Pictures(pictures) => {
                let part = |digits: &String| json!({ "type": "image_url", "image_url": { "url": picture_address(digits) } });
                let parts = [json!({ "type": "text", "text": PICTURES })]
                    .into_iter()
                    .chain(pictures.iter().map(part));
                Self {
                    role: "user",
                    content: Some(Content::Parts(parts.collect())),
                    ..Self::default()
                }
            }
            Message::Assistant { text, calls, .. }
                if calls.iter().any(|call| all_text || call.as_text) =>
            {
                Self::saying("assistant", text_calls::write_calls(text, calls).into())
            }
            // Claude's way to end a turn, which other services refuse.
            Message::Assistant { text, calls, .. } if text.is_empty() && calls.is_empty() => {
                Self::saying("assistant", "(no answer)".into())
            }
            Message::Assistant { text, calls, .. } => Self {
                role: "assistant",
                content: (!text.is_empty()).then(|| Content::Text(text.into())),
                // Heartwood's own models have small windows, and do without.
                reasoning_content: message
                    .carried_for(model)
                    .filter(|_| !model.is_local())
                    .and_then(|items| items.last()?.as_str()),
                tool_calls: calls
                    .iter()
                    .enumerate()
                    .map(|(at, call)| {
                        Call::of(call, message.carried_for(model).and_then(|extras| extras.get(at)))
                    })
                    .collect(),
                tool_call_id: None,
            },
            Message::ToolResult { as_text, output, .. } if all_text || *as_text => {
                Self::saying("user", text_calls::write_result(output).into())
            }
            Message::ToolResult { call_id, output, .. } => {
                Self { tool_call_id: Some(short(call_id)), ..Self::saying("tool", output.into()) }
            }
        }
    }
}

impl<'a> Call<'a> {
    fn of(call: &'a ToolCall, extra: Option<&'a Value>) -> Self {
        let function =
            Function { name: tool_name(&call.name), arguments: call.object().to_string() };
        Self {
            id: short(&call.id),
            function,
            extra_content: extra.filter(|extra| extra.is_object()).cloned(),
        }
    }
}

/// OpenAI takes no more than 40 characters. LiteLLM's are longer because they hold a signature.
fn short(id: &str) -> Cow<'_, str> {
    match id.len() <= 40 || id.contains("__thought__") {
        true => id.into(),
        false => format!("c{}", &Digest::of(id).hex()[..8]).into(),
    }
}
