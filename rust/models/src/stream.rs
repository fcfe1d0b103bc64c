//! Puts a reply together from a response's body, within bounds that hold for every API.

use heartwood_protocol::{Api, Receipt, ToolCallMode, Usage};
use serde_json::Value;

use crate::error::named_wait;
use crate::sse::Events;
use crate::text_calls::{self, Prose};
use crate::{ModelError, Reply, ToolCall, chat, messages, responses};

/// Far above any model's output limit; it stops a server that never ends its reply.
const MAX_REPLY_BYTES: usize = 4 << 20;
pub(crate) const MAX_CALLS: usize = 128;

pub(crate) const TOO_MANY_CALLS: ModelError =
    ModelError::Nonsense("it has more than 128 tool calls");

pub struct ReplyStream {
    api: Api,
    mode: ToolCallMode,
    events: Events,
    prose: Prose,
    received: usize,
    has_event: bool,
    draft: Draft,
    /// What the event that was an error asked for.
    pub(crate) named_wait: Option<std::time::Duration>,
}

/// What each API's reader fills in.
#[derive(Default)]
pub(crate) struct Draft {
    /// It only ever grows, since it is shown as it does.
    text: String,
    /// The finished text, where the API gives it apart from its pieces.
    pub whole_text: Option<String>,
    pub calls: Vec<PartialCall>,
    /// What has to go back with this reply, in the API's own terms.
    pub carried: Vec<Value>,
    /// Chat completions' `reasoning_content`.
    pub reasoning: String,
    pub is_from_ollama: bool,
    pub usage: Option<Usage>,
    model: Option<String>,
    /// Bytes of text, reasoning and calls so far.
    pub written: usize,
    pub has_begun: bool,
    /// Why the model stopped, once it has. Usage may still follow.
    stop: Option<Stop>,
    pub is_done: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    Finished,
    AtLimit,
    Filtered,
}

#[derive(Default)]
pub(crate) struct PartialCall {
    pub index: Option<u64>,
    pub id: Option<String>,
    pub name: String,
    pub arguments: String,
}

impl Draft {
    pub(crate) fn say(&mut self, text: &str) {
        self.text += text;
        self.written += text.len();
    }

    /// Sets a second passage apart from the first.
    pub(crate) fn begin_passage(&mut self) {
        if !self.text.is_empty() {
            self.text += "\n\n";
        }
    }

    pub(crate) fn stop(&mut self, reason: &str) {
        self.stop = Some(match reason {
            "length" | "max_output_tokens" | "max_tokens" | "model_context_window_exceeded" => {
                Stop::AtLimit
            }
            "content_filter" | "refusal" => Stop::Filtered,
            _ => Stop::Finished,
        });
    }

    /// The name goes into exports, so it is taken only if it looks like one.
    pub(crate) fn name_model(&mut self, name: &Value) {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._:/@+-".contains(&byte);
        if let Some(name) = name
            .as_str()
            .filter(|name| (1..=256).contains(&name.len()) && name.bytes().all(is_plain))
        {
            self.model.get_or_insert_with(|| name.to_owned());
        }
    }
}

/// Counts in either of OpenAI's spellings.
pub(crate) fn usage(counts: &Value, sent: &str, received: &str) -> Option<Usage> {
    Some(Usage {
        prompt_tokens: counts[sent].as_u64()?,
        completion_tokens: counts[received].as_u64()?,
        cached_tokens: counts[format!("{sent}_details")]["cached_tokens"]
            .as_u64()
            .or(counts["prompt_cache_hit_tokens"].as_u64())
            .unwrap_or(0),
        cache_write_tokens: counts["cache_creation_input_tokens"].as_u64().unwrap_or(0),
    })
}

impl ReplyStream {
    pub fn new(api: Api, mode: ToolCallMode) -> Self {
        let mode = if api == Api::ChatCompletions { mode } else { ToolCallMode::Native };
        Self {
            api,
            mode,
            events: Events::default(),
            prose: Prose::default(),
            received: 0,
            has_event: false,
            draft: Draft::default(),
            named_wait: None,
        }
    }

    /// Takes the next bytes of the body, and says whether the model made progress. Reasoning is
    /// progress; a proxy's keep-alive is not.
    pub fn push(&mut self, bytes: &[u8]) -> Result<bool, ModelError> {
        let before = self.draft.written;
        self.received += bytes.len();
        for event in self.events.push(bytes)? {
            self.has_event = true;
            self.take_event(&event).inspect_err(|_| self.named_wait = named_wait(&event))?;
        }
        Ok(self.draft.written > before)
    }

    /// Text for the researcher that has not been returned before.
    pub fn fresh_text(&mut self) -> &str {
        self.prose.advance(&self.draft.text)
    }

    pub fn is_done(&self) -> bool {
        self.draft.is_done
    }

    pub(crate) fn awaits_first_event(&self) -> bool {
        !self.has_event && !self.events.is_document()
    }

    pub fn finish(mut self) -> Result<Reply, ModelError> {
        if let Some(last) = self.events.finish() {
            match self.take_event(&last) {
                Err(ModelError::Nonsense(_) | ModelError::NotTheApi)
                    if self.draft.has_begun && !self.events.is_document() => {}
                taken => taken?,
            }
        }
        let draft = self.draft;
        if !draft.has_begun {
            return Err(ModelError::NotTheApi);
        }
        // Some chat servers give no reason for stopping. The other APIs always do.
        let needs_no_reason =
            self.api == Api::ChatCompletions && (draft.is_done || self.events.is_document());
        if draft.stop.is_none() && !needs_no_reason {
            return Err(ModelError::CutOff);
        }
        let spoken =
            text_calls::without_reasoning(draft.whole_text.as_ref().unwrap_or(&draft.text));
        let (mut text, calls) = match draft.calls.is_empty() && self.mode != ToolCallMode::Native {
            true => text_calls::read(spoken),
            false => (spoken.trim().to_owned(), complete(draft.calls)),
        };
        if calls.len() > MAX_CALLS {
            return Err(TOO_MANY_CALLS);
        }
        let is_empty = text.is_empty() && calls.is_empty();
        match draft.stop {
            Some(Stop::Filtered) => return Err(ModelError::Filtered),
            // Claude may find nothing to add to what it said with its last call.
            Some(Stop::Finished) if self.api == Api::Messages => {}
            _ if is_empty => return Err(ModelError::Nonsense("it is empty")),
            Some(Stop::AtLimit) if calls.is_empty() => {
                text += "\n[This reply was cut off at the model's output limit.]"
            }
            _ => {}
        }
        let carried = match self.api {
            _ if is_empty => Vec::new(),
            Api::ChatCompletions => {
                chat::worth_carrying(draft.carried, draft.reasoning, calls.len())
            }
            Api::Responses => responses::worth_carrying(draft.carried),
            Api::Messages => messages::worth_carrying(draft.carried),
        };
        let receipt =
            Receipt { usage: draft.usage, answered_by: draft.model, response_bytes: self.received };
        Ok(Reply {
            text,
            calls,
            receipt,
            is_from_ollama: draft.is_from_ollama,
            carried: (!carried.is_empty()).then_some(Value::Array(carried)),
        })
    }

    fn take_event(&mut self, event: &[u8]) -> Result<(), ModelError> {
        let draft = &mut self.draft;
        if draft.is_done || event.trim_ascii() == b"[DONE]" {
            draft.is_done = true;
            return Ok(());
        }
        let parsed = || {
            serde_json::from_slice::<Value>(event)
                .ok()
                .filter(Value::is_object)
                .ok_or(ModelError::NotTheApi)
        };
        match self.api {
            Api::ChatCompletions => chat::take_event(draft, event)?,
            Api::Responses => responses::take_event(draft, parsed()?)?,
            Api::Messages => messages::take_event(draft, parsed()?)?,
        }
        if draft.calls.len() > MAX_CALLS {
            Err(TOO_MANY_CALLS)
        } else if draft.written > MAX_REPLY_BYTES {
            Err(ModelError::Nonsense("it is over 4 MiB"))
        } else {
            Ok(())
        }
    }
}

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
