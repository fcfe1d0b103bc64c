//! OpenAI's Responses, with nothing stored at the provider: each request carries the whole history.

use heartwood_project::ModelSettings;
use heartwood_protocol::ModelSource;
use serde_json::{Value, json};

use crate::message::{PICTURES, picture_address};
use crate::prompt::{CallIds, tool_name};
use crate::stream::{Draft, PartialCall, usage};
use crate::{Message, ModelError, Prompt, Tuning};

pub(crate) fn encode(prompt: &Prompt, model: &ModelSettings, tuning: Tuning) -> Vec<u8> {
    let (mut input, mut ids) = (Vec::new(), CallIds::default());
    for message in prompt.messages {
        match &**message {
            Message::User(text) | Message::Notice(text) => {
                input.push(json!({ "role": "user", "content": text }))
            }
            Message::Pictures(pictures) => {
                let part = |digits: &String| json!({ "type": "input_image", "image_url": picture_address(digits) });
                let parts = [json!({ "type": "input_text", "text": PICTURES })]
                    .into_iter()
                    .chain(pictures.iter().map(part));
                input.push(json!({ "role": "user", "content": Vec::from_iter(parts) }));
            }
            Message::Assistant { text, calls, .. } => {
                let plain = || {
                    let said =
                        (!text.is_empty()).then(|| json!({ "role": "assistant", "content": text }));
                    said.into_iter()
                        .chain(calls.iter().map(|_| json!({ "type": "function_call" })))
                        .collect()
                };
                let phased = || without_reasoning(message.written_by(model)?.items.as_array()?);
                let carried = message.carried_for(model).map(<[Value]>::to_vec);
                let mut items: Vec<_> = carried.or_else(phased).unwrap_or_else(plain);
                for (item, call) in
                    items.iter_mut().filter(|item| item["type"] == "function_call").zip(calls)
                {
                    item["call_id"] = ids.of_call(&call.id).into();
                    item["name"] = tool_name(&call.name).into();
                    item["arguments"] = call.object().to_string().into();
                }
                input.extend(items);
            }
            Message::ToolResult { call_id, output, .. } => {
                input.push(json!({ "type": "function_call_output", "call_id": ids.of_result(call_id), "output": output }));
            }
        }
    }
    // Strict, which is the default here, would make every optional argument required.
    let tools = prompt.tools.iter().map(|tool| {
        json!({ "type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": false })
    });
    let mut body = json!({ "instructions": prompt.system, "store": false });
    body["tools"] = tools.collect();
    if let Some(effort) = tuning.effort {
        body["reasoning"] = json!({ "effort": effort });
    }
    if tuning.asks_for_encrypted_reasoning {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    if model.source == ModelSource::Openai {
        body["prompt_cache_key"] = prompt.cache_key.into();
    }
    prompt.body(model, body, std::collections::BTreeMap::from([("input", input)]))
}

/// Pieces are only shown. The reply is made from finished items, which alone have whole reasoning.
pub(crate) fn take_event(reply: &mut Draft, mut event: Value) -> Result<(), ModelError> {
    let kind = event["type"].as_str().unwrap_or_default().to_owned();
    reply.has_begun |= kind.starts_with("response.");
    match kind.as_str() {
        "response.output_text.delta" | "response.refusal.delta" => {
            reply.say(event["delta"].as_str().unwrap_or_default())
        }
        "response.output_item.added" if event["item"]["type"] == "message" => reply.begin_passage(),
        "response.output_item.done" => {
            reply.written += event["item"]["encrypted_content"].as_str().map_or(0, str::len) + 100;
            reply.carried.push(event["item"].take());
        }
        "response.completed" | "response.incomplete" => {
            take_response(reply, event["response"].take())
        }
        "response.failed" => {
            return Err(ModelError::in_stream(event["response"]["error"].to_string().as_bytes()));
        }
        _ if kind == "error" || !event["error"].is_null() => {
            return Err(ModelError::in_stream(event.to_string().as_bytes()));
        }
        _ if event["object"] == "response" => take_response(reply, event),
        _ if kind.starts_with("response.") => {
            reply.written += event["delta"].as_str().map_or(1, str::len)
        }
        _ => {}
    }
    Ok(())
}

fn take_response(reply: &mut Draft, mut response: Value) {
    (reply.has_begun, reply.is_done) = (true, true);
    reply.usage = usage(&response["usage"], "input_tokens", "output_tokens");
    reply.name_model(&response["model"]);
    reply.stop(response["incomplete_details"]["reason"].as_str().unwrap_or_default());
    match response.get_mut("output").map(Value::take) {
        Some(Value::Array(items)) if items.len() > reply.carried.len() => reply.carried = items,
        _ => {}
    }

    let mut passages = Vec::new();
    for item in reply.carried.iter_mut().filter_map(Value::as_object_mut) {
        item.retain(|_, value| !value.is_null());
        let kind = item.get("type").and_then(Value::as_str).unwrap_or_default().to_owned();
        let mut text = |name| item.remove(name).and_then(|value| Some(value.as_str()?.to_owned()));
        if kind == "function_call" {
            let (id, name, arguments) = (text("call_id"), text("name"), text("arguments"));
            let (name, arguments) = (name.unwrap_or_default(), arguments.unwrap_or_default());
            reply.calls.push(PartialCall {
                index: None,
                id: id.filter(|id| !id.is_empty()),
                name,
                arguments,
            });
        } else if kind == "message" {
            let parts = item.get("content").and_then(Value::as_array).into_iter().flatten();
            passages.push(
                parts
                    .filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()))
                    .collect::<String>(),
            );
        }
    }
    let text = passages.join("\n\n");
    let arguments: usize = reply.calls.iter().map(|call| call.arguments.len()).sum();
    reply.written = reply.written.max(text.len() + arguments);
    reply.whole_text = (!text.is_empty()).then_some(text);
}

/// All the items or none, since the id of one is refused without the reasoning that led to it.
pub(crate) fn worth_carrying(mut items: Vec<Value>) -> Vec<Value> {
    let is_reasoning = |item: &Value| item["type"] == "reasoning";
    items.retain(|item| {
        matches!(item["type"].as_str(), Some("reasoning" | "message" | "function_call"))
    });
    // Reasoning that led to nothing is refused too.
    items.truncate(items.iter().rposition(|item| !is_reasoning(item)).map_or(0, |last| last + 1));
    let has_content =
        |item: &Value| item["encrypted_content"].is_string() || item["content"][0].is_object();
    let mut reasoning = items.iter().filter(|item| is_reasoning(item)).peekable();
    if reasoning.peek().is_some() && reasoning.all(has_content) {
        items
    } else {
        without_reasoning(&items).unwrap_or_default()
    }
}

/// The messages and calls with no ids, if a message has a `phase`. Without that, the model takes its
/// own remarks along the way for answers, and stops early.
fn without_reasoning(items: &[Value]) -> Option<Vec<Value>> {
    let bare = |item: &Value| match item["type"].as_str()? {
        "function_call" => Some(json!({ "type": "function_call" })),
        "message" => {
            let parts = item["content"].as_array().into_iter().flatten();
            let text = String::from_iter(parts.filter_map(|part| part["text"].as_str()));
            let text = item["content"].as_str().unwrap_or(&text);
            let mut message = json!({ "type": "message", "role": "assistant", "content": text });
            item.get("phase").iter().for_each(|&phase| message["phase"] = phase.clone());
            Some(message)
        }
        _ => None,
    };
    items
        .iter()
        .any(|item| item["phase"].is_string())
        .then(|| items.iter().filter_map(bare).collect())
}
