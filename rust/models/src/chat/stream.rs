//! Chat-completions chunks, as real servers send them.

use serde::Deserialize;
use serde_json::Value;

use crate::ModelError;
use crate::stream::{Draft, MAX_CALLS, PartialCall, TOO_MANY_CALLS, usage};

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    error: Option<Value>,
    object: Option<String>,
    model: Option<Value>,
    system_fingerprint: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    message: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<Content>,
    refusal: Option<String>,
    reasoning: Option<Value>,
    reasoning_content: Option<Value>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Parts(Vec<Value>),
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    /// A piece of JSON text, or from some servers the whole object.
    arguments: Option<Value>,
}

pub(crate) fn take_event(reply: &mut Draft, event: &[u8]) -> Result<(), ModelError> {
    let chunk: Chunk = serde_json::from_slice(event).map_err(|_| ModelError::NotTheApi)?;
    if chunk.error.is_some() || chunk.object.as_deref() == Some("error") {
        return Err(ModelError::in_stream(event));
    }
    let counted = |counts| usage(&counts, "prompt_tokens", "completion_tokens");
    reply.usage = chunk.usage.and_then(counted).or(reply.usage);
    reply.name_model(&chunk.model.unwrap_or_default());
    reply.is_from_ollama |= chunk.system_fingerprint.is_some_and(|it| it == "fp_ollama");
    let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
    reply.has_begun = true;
    match choice.finish_reason.as_deref() {
        None | Some("") => {}
        Some("error") => return Err(ModelError::ServiceFault),
        Some(reason) => reply.stop(reason),
    }
    choice.delta.or(choice.message).map_or(Ok(()), |delta| take_delta(reply, delta))
}

/// What came with each of the `calls`, and after those the reasoning.
pub(crate) fn worth_carrying(
    mut extras: Vec<Value>,
    reasoning: String,
    calls: usize,
) -> Vec<Value> {
    if !reasoning.is_empty() {
        extras.resize(calls, Value::Null);
        extras.push(reasoning.into());
    }
    extras
}

fn take_delta(reply: &mut Draft, delta: Delta) -> Result<(), ModelError> {
    match delta.content {
        Some(Content::Text(text)) => reply.say(&text),
        Some(Content::Parts(parts)) => {
            parts.iter().filter_map(|part| part["text"].as_str()).for_each(|text| reply.say(text))
        }
        None => {}
    }
    reply.say(&delta.refusal.unwrap_or_default());
    reply.reasoning.extend(delta.reasoning_content.as_ref().and_then(Value::as_str));
    for reasoning in [delta.reasoning, delta.reasoning_content].iter().flatten() {
        reply.written += reasoning.as_str().map_or(1, str::len);
    }
    for call in delta.tool_calls.into_iter().flatten() {
        take_call(reply, call);
        if reply.calls.len() > MAX_CALLS {
            return Err(TOO_MANY_CALLS);
        }
    }
    Ok(())
}

fn take_call(reply: &mut Draft, delta: CallDelta) {
    let FunctionDelta { name, arguments } = delta.function.unwrap_or_default();
    let (id, name) = (delta.id.filter(|id| !id.is_empty()), name.filter(|name| !name.is_empty()));
    let at = continued_call(reply, delta.index, id.as_ref(), name.is_some()).unwrap_or_else(|| {
        reply.calls.push(PartialCall { index: delta.index, ..PartialCall::default() });
        reply.calls.len() - 1
    });
    let call = &mut reply.calls[at];
    let before = call.name.len() + call.arguments.len();
    call.id = call.id.take().or(id);
    if let Some(extra) = delta.extra_content {
        reply.written += extra.to_string().len();
        reply.carried.resize(reply.carried.len().max(at + 1), Value::Null);
        reply.carried[at] = extra;
    }
    // Some servers repeat the name with every piece.
    call.name.extend(name.filter(|name| *name != call.name));
    match arguments {
        Some(Value::String(piece)) => call.arguments += &piece,
        Some(whole) => call.arguments += &whole.to_string(),
        None => {}
    }
    reply.written += call.name.len() + call.arguments.len() - before;
}

/// Which call a piece belongs to, or `None` if it starts one. Servers leave out the index,
/// leave out the id, or give every call index 0.
fn continued_call(
    reply: &Draft,
    index: Option<u64>,
    id: Option<&String>,
    is_named: bool,
) -> Option<usize> {
    let fits = |call: &PartialCall| {
        (index.is_none() || call.index == index)
            && (id.is_none() || call.id.is_none() || call.id.as_ref() == id)
    };
    let at = reply.calls.iter().rposition(fits)?;
    let call = &reply.calls[at];
    let is_identified = index.is_some() || (id.is_some() && call.id.is_some());
    let starts_another = is_named && !is_identified && !call.name.is_empty();
    (!starts_another).then_some(at)
}
