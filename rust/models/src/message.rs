//! A conversation, in no provider's spelling.

use std::borrow::Cow;

use heartwood_project::ModelSettings;
use heartwood_protocol::{ModelCall, Receipt};
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(String),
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
    /// PNG in base64, from the results just before.
    Pictures(Vec<String>),
}

pub(crate) const PICTURES: &str = "[The pictures that the notebook drew.]";

pub(crate) fn picture_address(digits: &str) -> String {
    format!("data:image/png;base64,{digits}")
}

/// A reply's reasoning, with the request that it answered.
#[derive(Clone, Debug, PartialEq)]
pub struct Carried {
    pub from: ModelCall,
    pub items: Value,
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
}

#[derive(Clone, Debug, Serialize)]
pub struct ToolSpec {
    pub name: &'static str,
    pub description: &'static str,
    /// A JSON Schema.
    pub parameters: Value,
}

impl Message {
    /// Reasoning is of use only to the model that wrote it, and no other service should see it.
    pub(crate) fn carried_for(&self, model: &ModelSettings) -> Option<&[Value]> {
        let Self::Assistant { carried: Some(Carried { from, items }), .. } = self else {
            return None;
        };
        let is_own = from.model == model.id
            && from.api == model.api()
            && from.origin == model.base_url.origin();
        items.as_array().filter(|_| is_own).map(Vec::as_slice)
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
