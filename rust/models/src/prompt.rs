//! Everything that the model is to see, and its encoding for the model's API.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use heartwood_project::ModelSettings;
use heartwood_protocol::Api;

use crate::{Message, ModelError, ToolSpec, chat, messages, responses};

const MOST_OUTPUT_TOKENS: u32 = 32_000;
/// With less, a script is cut off, so it is better to shorten the history.
const LEAST_OUTPUT_TOKENS: u32 = 4000;

pub struct Prompt<'a> {
    pub system: &'a str,
    pub messages: &'a [Cow<'a, Message>],
    pub tools: &'a [ToolSpec],
    /// The same for requests that start alike. It must name nothing.
    pub cache_key: &'a str,
}

/// What a service's refusals have shown of it.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub(crate) output_tokens: u32,
    pub(crate) asks_for_encrypted_reasoning: bool,
    pub(crate) excuses_unsigned_calls: bool,
}

impl Tuning {
    pub fn new(model: &ModelSettings) -> Self {
        let output_tokens =
            model.window().map_or(MOST_OUTPUT_TOKENS, |window| MOST_OUTPUT_TOKENS.min(window / 4));
        Self { output_tokens, asks_for_encrypted_reasoning: true, ..Self::brief() }
    }

    /// What every service takes.
    pub fn brief() -> Self {
        Self {
            output_tokens: LEAST_OUTPUT_TOKENS,
            asks_for_encrypted_reasoning: false,
            excuses_unsigned_calls: false,
        }
    }

    /// Says whether the request is now worth sending again.
    pub fn adapt(&mut self, refusal: &ModelError) -> bool {
        match refusal {
            ModelError::OutputLimit if self.output_tokens > LEAST_OUTPUT_TOKENS => {
                self.output_tokens = LEAST_OUTPUT_TOKENS.max(self.output_tokens / 2);
                true
            }
            ModelError::NoEncryptedReasoning => {
                std::mem::take(&mut self.asks_for_encrypted_reasoning)
            }
            ModelError::UnsignedCall => !std::mem::replace(&mut self.excuses_unsigned_calls, true),
            _ => false,
        }
    }
}

impl Prompt<'_> {
    pub fn encode(&self, model: &ModelSettings, tuning: Tuning) -> Vec<u8> {
        let mut body = match model.api() {
            Api::ChatCompletions => return chat::encode(self, model, tuning),
            Api::Responses => responses::encode(self, model, tuning),
            Api::Messages => messages::encode(self, model, tuning),
        };
        body["model"] = model.id.as_str().into();
        body["stream"] = true.into();
        if let Some(temperature) = model.temperature {
            body["temperature"] = temperature.into();
        }
        if let Some(fields) = body.as_object_mut().filter(|_| self.tools.is_empty()) {
            fields.remove("tools");
        }
        body.to_string().into_bytes()
    }
}

/// Ids that a strict API takes. The history may come from a server that repeats or misspells them.
#[derive(Default)]
pub(crate) struct CallIds<'a> {
    used: HashSet<String>,
    /// By the id that the history has, for the latest call with it.
    sent_as: HashMap<&'a str, String>,
}

impl<'a> CallIds<'a> {
    pub(crate) fn of_call(&mut self, id: &'a str) -> String {
        let spares = (self.used.len()..).map(|number| format!("call_{number}"));
        let mut candidates = is_plain_name(id).then(|| id.to_owned()).into_iter().chain(spares);
        let sent = candidates.find(|candidate| !self.used.contains(candidate)).unwrap_or_default();
        self.used.insert(sent.clone());
        self.sent_as.insert(id, sent.clone());
        sent
    }

    pub(crate) fn of_result<'b>(&'b self, id: &'b str) -> &'b str {
        self.sent_as.get(id).map_or(id, String::as_str)
    }
}

/// A model may call a tool by any name, which a strict API would then refuse to hear of.
pub(crate) fn tool_name(name: &str) -> &str {
    if is_plain_name(name) { name } else { "unknown" }
}

fn is_plain_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}
