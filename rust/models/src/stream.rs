//! Puts a reply together from chat-completions chunks, as real servers send them.

use heartwood_protocol::{ToolCallMode, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::sse::Events;
use crate::text_calls::{self, Prose};
use crate::{ModelError, Reply, ToolCall};

/// Far above any model's output limit; it stops a server that never ends its reply.
const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_CALLS: usize = 128;

pub struct ReplyStream {
    mode: ToolCallMode,
    events: Events,
    text: String,
    prose: Prose,
    calls: Vec<PartialCall>,
    usage: Option<Usage>,
    /// Bytes of text, reasoning and calls so far.
    written: usize,
    has_begun: bool,
    /// A finish reason has come. Usage may still follow.
    has_finished: bool,
    /// It was the service's output limit that finished the reply.
    hit_limit: bool,
    is_done: bool,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: Option<String>,
    name: String,
    arguments: String,
}

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    error: Option<Value>,
    object: Option<String>,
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
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    /// A piece of JSON text, or from some servers the whole object.
    arguments: Option<Value>,
}

impl ReplyStream {
    pub fn new(mode: ToolCallMode) -> Self {
        Self {
            mode,
            events: Events::default(),
            text: String::new(),
            prose: Prose::default(),
            calls: Vec::new(),
            usage: None,
            written: 0,
            has_begun: false,
            has_finished: false,
            hit_limit: false,
            is_done: false,
        }
    }

    /// Takes the next bytes of the body, and says whether the model made progress. Reasoning is
    /// progress; a proxy's keep-alive is not.
    pub fn push(&mut self, bytes: &[u8]) -> Result<bool, ModelError> {
        let before = self.written;
        for event in self.events.push(bytes)? {
            self.take_event(&event)?;
        }
        Ok(self.written > before)
    }

    /// Text for the researcher that has not been returned before.
    pub fn fresh_text(&mut self) -> &str {
        self.prose.advance(&self.text)
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    pub fn finish(mut self) -> Result<Reply, ModelError> {
        if let Some(last) = self.events.finish() {
            match self.take_event(&last) {
                Err(ModelError::Nonsense(_)) if self.has_begun && !self.events.is_document() => {}
                taken => taken?,
            }
        }
        if !self.has_begun {
            return Err(NOT_CHAT);
        }
        if !(self.has_finished || self.is_done || self.events.is_document()) {
            return Err(ModelError::CutOff);
        }
        let spoken = text_calls::without_reasoning(&self.text);
        let (mut text, calls) = match self.calls.is_empty() && self.mode != ToolCallMode::Native {
            true => text_calls::read(spoken),
            false => (spoken.trim().to_owned(), complete(self.calls)),
        };
        if calls.len() > MAX_CALLS {
            return Err(TOO_MANY_CALLS);
        }
        if text.is_empty() && calls.is_empty() {
            return Err(ModelError::Nonsense("it is empty"));
        }
        if self.hit_limit && calls.is_empty() {
            text += "\n[This reply was cut off at the model's output limit.]";
        }
        Ok(Reply { text, calls, usage: self.usage })
    }

    fn take_event(&mut self, event: &[u8]) -> Result<(), ModelError> {
        if self.is_done || event.trim_ascii() == b"[DONE]" {
            self.is_done = true;
            return Ok(());
        }
        let chunk: Chunk = serde_json::from_slice(event).map_err(|_| NOT_CHAT)?;
        if chunk.error.is_some() || chunk.object.as_deref() == Some("error") {
            return Err(ModelError::in_stream(event));
        }
        self.usage =
            chunk.usage.and_then(|usage| serde_json::from_value(usage).ok()).or(self.usage);
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        self.has_begun = true;
        match choice.finish_reason.as_deref() {
            None | Some("") => {}
            Some("error") => return Err(ModelError::ServiceFault),
            Some(reason) => (self.has_finished, self.hit_limit) = (true, reason == "length"),
        }
        choice.delta.or(choice.message).map_or(Ok(()), |delta| self.take_delta(delta))
    }

    fn take_delta(&mut self, delta: Delta) -> Result<(), ModelError> {
        let before = self.text.len();
        match delta.content {
            Some(Content::Text(text)) => self.text += &text,
            Some(Content::Parts(parts)) => {
                self.text.extend(parts.iter().filter_map(|part| part["text"].as_str()))
            }
            None => {}
        }
        self.text.extend(delta.refusal);
        self.written += self.text.len() - before;
        for reasoning in [delta.reasoning, delta.reasoning_content].iter().flatten() {
            self.written += reasoning.as_str().map_or(1, str::len);
        }
        for call in delta.tool_calls.into_iter().flatten() {
            self.take_call(call);
            if self.calls.len() > MAX_CALLS {
                return Err(TOO_MANY_CALLS);
            }
        }
        if self.written > MAX_REPLY_BYTES {
            Err(ModelError::Nonsense("it is over 4 MiB"))
        } else {
            Ok(())
        }
    }

    fn take_call(&mut self, delta: CallDelta) {
        let FunctionDelta { name, arguments } = delta.function.unwrap_or_default();
        let (id, name) =
            (delta.id.filter(|id| !id.is_empty()), name.filter(|name| !name.is_empty()));
        let at =
            self.continued_call(delta.index, id.as_ref(), name.is_some()).unwrap_or_else(|| {
                self.calls.push(PartialCall { index: delta.index, ..PartialCall::default() });
                self.calls.len() - 1
            });
        let call = &mut self.calls[at];
        let before = call.name.len() + call.arguments.len();
        call.id = call.id.take().or(id);
        // Some servers repeat the name with every piece.
        call.name.extend(name.filter(|name| *name != call.name));
        match arguments {
            Some(Value::String(piece)) => call.arguments += &piece,
            Some(whole) => call.arguments += &whole.to_string(),
            None => {}
        }
        self.written += call.name.len() + call.arguments.len() - before;
    }

    /// Which call a piece belongs to, or `None` if it starts one. Servers leave out the index,
    /// leave out the id, or give every call index 0.
    fn continued_call(
        &self,
        index: Option<u64>,
        id: Option<&String>,
        is_named: bool,
    ) -> Option<usize> {
        let fits = |call: &PartialCall| {
            (index.is_none() || call.index == index)
                && (id.is_none() || call.id.is_none() || call.id.as_ref() == id)
        };
        let at = self.calls.iter().rposition(fits)?;
        let call = &self.calls[at];
        let is_identified = index.is_some() || (id.is_some() && call.id.is_some());
        let starts_another = is_named && !is_identified && !call.name.is_empty();
        (!starts_another).then_some(at)
    }
}

const NOT_CHAT: ModelError = ModelError::Nonsense("it is not in the chat-completions format");
const TOO_MANY_CALLS: ModelError = ModelError::Nonsense("it has more than 128 tool calls");

fn complete(partial: Vec<PartialCall>) -> Vec<ToolCall> {
    let mut calls: Vec<ToolCall> = Vec::new();
    for call in partial {
        let usable =
            |id: &String| id.len() <= 4096 && calls.iter().all(|earlier| earlier.id != *id);
        calls.push(ToolCall {
            id: call.id.filter(usable).unwrap_or_else(ToolCall::made_up_id),
            name: call.name,
            arguments: ToolCall::parse_arguments(&call.arguments),
            as_text: false,
        });
    }
    calls
}
