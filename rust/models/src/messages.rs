//! Anthropic's Messages.

use heartwood_project::{Effort, ModelSettings};
use heartwood_protocol::Usage;
use serde::Serialize;
use serde_json::{Value, json};

use crate::message::{PICTURES, media_type};
use crate::prompt::{CallIds, tool_name};
use crate::stream::{Draft, PartialCall};
use crate::{Message, ModelError, Prompt, Tuning};

pub(crate) const VERSION: &str = "2023-06-01";

#[derive(Serialize)]
struct Turn {
    role: &'static str,
    content: Vec<Block>,
}

#[derive(Serialize)]
struct Block {
    #[serde(flatten)]
    fields: Value,
    /// It moves on with each request, so it comes last.
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

pub(crate) fn encode(prompt: &Prompt, model: &ModelSettings, tuning: Tuning) -> Vec<u8> {
    let (mut turns, mut ids) = (Vec::<(&str, Vec<Value>)>::new(), CallIds::default());
    for message in prompt.messages {
        let (role, mut blocks) = match &**message {
            Message::User(text) | Message::Notice(text) => ("user", vec![text_block(text)]),
            Message::Pictures(pictures) => {
                let block = |digits: &String| json!({ "type": "image", "source": { "type": "base64", "media_type": media_type(digits), "data": digits } });
                (
                    "user",
                    [text_block(PICTURES)].into_iter().chain(pictures.iter().map(block)).collect(),
                )
            }
            Message::Assistant { text, calls, .. } => {
                let plain = || {
                    [text_block(text)]
                        .into_iter()
                        .chain(calls.iter().map(|_| json!({ "type": "tool_use" })))
                        .collect()
                };
                let mut blocks: Vec<_> =
                    message.carried_for(model).map_or_else(plain, <[Value]>::to_vec);
                for (block, call) in
                    blocks.iter_mut().filter(|block| block["type"] == "tool_use").zip(calls)
                {
                    block["id"] = ids.of_call(&call.id).into();
                    block["name"] = tool_name(&call.name).into();
                    block["input"] = call.object().into_owned();
                }
                ("assistant", blocks)
            }
            Message::ToolResult { call_id, output, .. } => {
                let output = if output.trim().is_empty() { "(no output)" } else { output };
                (
                    "user",
                    vec![
                        json!({ "type": "tool_result", "tool_use_id": ids.of_result(call_id), "content": output }),
                    ],
                )
            }
        };
        blocks.retain(|block| !block["text"].as_str().is_some_and(|text| text.trim().is_empty()));
        // The results of one reply's calls must be one message, ahead of any text in it.
        match turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ if blocks.is_empty() => {}
            _ => turns.push((role, blocks)),
        }
    }
    let turn = |(role, blocks): (_, Vec<_>)| Turn {
        role,
        content: blocks.into_iter().map(|fields| Block { fields, cache_control: None }).collect(),
    };
    let mut turns = Vec::from_iter(turns.into_iter().map(turn));
    // The first mark caches the tools and the system prompt, and the second all that came before it.
    let (mut system, mark) = (text_block(prompt.system), json!({ "type": "ephemeral" }));
    system["cache_control"] = mark.clone();
    if let Some(last) = turns.last_mut().and_then(|turn| turn.content.last_mut()) {
        last.cache_control = Some(mark);
    }
    let tools = prompt.tools.iter().map(|tool| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters }));
    let mut body = json!({ "max_tokens": tuning.output_tokens, "system": [system] });
    body["tools"] = tools.collect();
    if let Some(effort) = tuning.effort.filter(|effort| *effort != Effort::None) {
        body["thinking"] = json!({ "type": "adaptive" });
        body["output_config"] = json!({ "effort": effort });
    }
    prompt.body(model, body, std::collections::BTreeMap::from([("messages", turns)]))
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

pub(crate) fn take_event(reply: &mut Draft, event: Value) -> Result<(), ModelError> {
    match event["type"].as_str().unwrap_or_default() {
        "message_start" => take_message(reply, &event["message"]),
        "message" => {
            take_message(reply, &event);
            event["content"]
                .as_array()
                .into_iter()
                .flatten()
                .for_each(|block| begin_block(reply, block));
        }
        "content_block_start" => begin_block(reply, &event["content_block"]),
        "content_block_delta" => take_delta(reply, &event)?,
        "message_delta" => {
            count(reply, &event["usage"]);
            event["delta"]["stop_reason"]
                .as_str()
                .into_iter()
                .for_each(|reason| reply.stop(reason));
        }
        "message_stop" => reply.is_done = true,
        _ if !event["error"].is_null() => {
            return Err(ModelError::in_stream(event.to_string().as_bytes()));
        }
        // `ping`, and whatever is added later.
        _ => {}
    }
    Ok(())
}

fn take_message(reply: &mut Draft, message: &Value) {
    reply.has_begun = true;
    reply.name_model(&message["model"]);
    count(reply, &message["usage"]);
    message["stop_reason"].as_str().into_iter().for_each(|reason| reply.stop(reason));
}

/// Counts are running totals, and `input_tokens` leaves out what the cache gave or took.
fn count(reply: &mut Draft, counts: &Value) {
    let Some(completion_tokens) = counts["output_tokens"].as_u64() else { return };
    let number = |name: &str| counts[name].as_u64().unwrap_or(0);
    let (before, cached) = (reply.usage.unwrap_or_default(), number("cache_read_input_tokens"));
    let sent = number("input_tokens")
        .saturating_add(number("cache_creation_input_tokens"))
        .saturating_add(cached);
    reply.usage = Some(Usage {
        prompt_tokens: sent.max(before.prompt_tokens),
        completion_tokens,
        cached_tokens: cached.max(before.cached_tokens),
        cache_write_tokens: number("cache_creation_input_tokens").max(before.cache_write_tokens),
    });
}

fn begin_block(reply: &mut Draft, block: &Value) {
    let text = |name: &str| block[name].as_str().unwrap_or_default();
    reply.written += block.to_string().len();
    let kept = match text("type") {
        "text" => {
            reply.begin_passage();
            reply.say(text("text"));
            text_block(text("text"))
        }
        "tool_use" => {
            // A stream starts each call with an empty object, and then sends the real one in pieces.
            let whole = block["input"].as_object().filter(|input| !input.is_empty());
            reply.calls.push(PartialCall {
                index: Some(reply.carried.len() as u64),
                id: Some(text("id").to_owned()).filter(|id| !id.is_empty()),
                name: text("name").to_owned(),
                arguments: whole.map(|_| block["input"].to_string()).unwrap_or_default(),
            });
            json!({ "type": "tool_use" })
        }
        "thinking" => {
            json!({ "type": "thinking", "thinking": text("thinking"), "signature": text("signature") })
        }
        "redacted_thinking" => json!({ "type": "redacted_thinking", "data": text("data") }),
        _ => Value::Null,
    };
    reply.carried.push(kept);
}

fn take_delta(reply: &mut Draft, event: &Value) -> Result<(), ModelError> {
    let index = event["index"].as_u64().ok_or(ModelError::NotTheApi)?;
    for field in ["text", "thinking", "signature", "partial_json"] {
        let Some(piece) = event["delta"][field].as_str() else { continue };
        let block = reply.carried.get_mut(index as usize).ok_or(ModelError::NotTheApi)?;
        if let Some(Value::String(so_far)) = block.get_mut(field) {
            *so_far += piece;
        }
        if let Some(call) =
            reply.calls.iter_mut().find(|call| field == "partial_json" && call.index == Some(index))
        {
            call.arguments += piece;
        }
        if field == "text" { reply.say(piece) } else { reply.written += piece.len() }
    }
    Ok(())
}

/// The blocks in their order, if there is thinking among them and all of it is signed.
pub(crate) fn worth_carrying(mut blocks: Vec<Value>) -> Vec<Value> {
    blocks.retain(|block| !block.is_null());
    let has_thinking = blocks
        .iter()
        .any(|block| block["type"] == "thinking" || block["type"] == "redacted_thinking");
    if has_thinking && blocks.iter().all(|block| block["signature"] != "") {
        blocks
    } else {
        Vec::new()
    }
}
