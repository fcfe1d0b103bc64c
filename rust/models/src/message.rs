//! A conversation, in no provider's spelling.

use heartwood_protocol::Usage;
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(String),
    Assistant {
        text: String,
        calls: Vec<ToolCall>,
    },
    /// `as_text` is that of the call that it answers.
    ToolResult {
        call_id: String,
        as_text: bool,
        output: String,
    },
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
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ToolSpec {
    pub name: &'static str,
    pub description: &'static str,
    /// A JSON Schema.
    pub parameters: Value,
}

impl ToolCall {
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
