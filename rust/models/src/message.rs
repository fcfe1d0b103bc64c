//! A conversation, in no provider's spelling.

use std::borrow::Cow;

use heartwood_project::ModelSettings;
use heartwood_protocol::{ModelCall, Receipt};
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(String),
    /// What Heartwood has to tell. The APIs have only the user's voice for it.
    Notice(String),
    Assistant {
        text: String,
        calls: Vec<ToolCall>,
        carried: Option<Carried>,
    },
    /// `as_text` is that of the call that it answers.
    ToolResult {
        call_id: String,
        as_text: bool,
        output: String,
    },
    /// PNG or JPEG in base64, from the results just before.
    Pictures(Vec<String>),
}

/// Over a whole request. Prose has about four.
const MOST_BYTES_PER_TOKEN: u64 = 8;

pub(crate) const PICTURES: &str = "[The pictures among those results.]";

pub(crate) fn picture_address(digits: &str) -> String {
    format!("data:{};base64,{digits}", media_type(digits))
}

pub(crate) fn media_type(digits: &str) -> &'static str {
    if digits.starts_with("/9j/") { "image/jpeg" } else { "image/png" }
}

/// A reply's reasoning, with the request that it answered.
#[derive(Clone, Debug, PartialEq)]
pub struct Carried {
    pub from: ModelCall,
    pub items: Value,
    /// Its reasoning is not sent again.
    pub is_dropped: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// `None` if they were not JSON, which is how a call that was cut off looks. They are never
    /// repaired: the half of a command that arrived can mean something else than the whole.
    pub arguments: Option<Value>,
    /// The model wrote the call into its text instead of using the API.
    pub as_text: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    /// What is meant for the researcher: no reasoning, and no calls.
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub receipt: Receipt,
    /// What the API wants back with it. The calls in it are placeholders, in order.
    pub carried: Option<Value>,
    pub is_from_ollama: bool,
}

/// The size of a request, and how many tokens the service found in it.
#[derive(Clone, Copy, Debug)]
pub struct Counted {
    pub bytes: usize,
    pub tokens: u64,
}

impl Reply {
    /// Ollama cuts a prompt to its window without a word, and only its count shows that. `before` is
    /// the request that this one, of `bytes`, began with.
    pub fn is_to_cut_prompt(&self, bytes: usize, before: Option<Counted>) -> bool {
        let Some(tokens) = self.receipt.usage.map(|it| it.prompt_tokens).filter(|it| *it > 0)
        else {
            return false;
        };
        let is_at_a_window = (11..=20).any(|power| tokens.abs_diff(1 << power) <= 4);
        let is_too_few = bytes as u64 / MOST_BYTES_PER_TOKEN > tokens;
        let grew_too_little = before.is_some_and(|before| {
            let added = bytes.saturating_sub(before.bytes) as u64;
            tokens < before.tokens.saturating_add(added / (4 * MOST_BYTES_PER_TOKEN))
        });
        match self.is_from_ollama {
            true => is_too_few || grew_too_little || (is_at_a_window && bytes as u64 > 4 * tokens),
            // It may be behind a gateway.
            false => is_too_few && is_at_a_window,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct ToolSpec {
    pub name: &'static str,
    pub description: &'static str,
    /// A JSON Schema.
    pub parameters: Value,
}

impl Message {
    pub(crate) fn carried_for(&self, model: &ModelSettings) -> Option<&[Value]> {
        self.written_by(model).filter(|it| !it.is_dropped)?.items.as_array().map(Vec::as_slice)
    }

    /// Reasoning is of use only to the model that wrote it, and no other service should see it.
    pub(crate) fn written_by(&self, model: &ModelSettings) -> Option<&Carried> {
        let Self::Assistant { carried: Some(carried @ Carried { from, .. }), .. } = self else {
            return None;
        };
        let is_own = from.model == model.id
            && from.api == model.api()
            && from.origin == model.base_url.origin();
        is_own.then_some(carried)
    }
}

impl ToolCall {
    /// Servers parse the history's arguments, and refuse the request if they cannot.
    pub(crate) fn object(&self) -> Cow<'_, Value> {
        let object = self.arguments.as_ref().filter(|arguments| arguments.is_object());
        object.map_or_else(|| Cow::Owned(Value::Object(Default::default())), Cow::Borrowed)
    }

    /// Nine letters and digits, the only shape that Mistral's templates accept.
    pub(crate) fn made_up_id() -> String {
        format!("c{}", heartwood_protocol::random_hex(4))
    }

    pub(crate) fn parse_arguments(text: &str) -> Option<Value> {
        if text.trim().is_empty() {
            Some(Value::Object(Default::default()))
        } else {
            serde_json::from_str(text).ok()
        }
    }
}
