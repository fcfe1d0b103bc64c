//! Everything that the model is to see, and its encoding for the model's API.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use heartwood_project::{Effort, ModelSettings};
use heartwood_protocol::Api;
use serde::Serialize;
use serde_json::Value;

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
    pub(crate) excuses_unreasoned_calls: bool,
    pub(crate) effort: Option<Effort>,
    /// The researcher set it, so it is not given up.
    is_effort_chosen: bool,
}

impl Tuning {
    pub fn new(model: &ModelSettings) -> Self {
        Self {
            output_tokens: most_output_tokens(model),
            asks_for_encrypted_reasoning: true,
            excuses_unsigned_calls: false,
            excuses_unreasoned_calls: false,
            // A model that reasons refuses a temperature.
            effort: model
                .reasoning_effort
                .or(model.usual_effort().filter(|_| model.temperature.is_none())),
            is_effort_chosen: model.reasoning_effort.is_some(),
        }
    }

    /// For a history that has been shortened.
    pub fn widen(&mut self, model: &ModelSettings) {
        self.output_tokens = most_output_tokens(model);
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
            ModelError::UnreasonedCall => {
                !std::mem::replace(&mut self.excuses_unreasoned_calls, true)
            }
            ModelError::EffortRefused | ModelError::WantsResponses if !self.is_effort_chosen => {
                self.effort.take().is_some()
            }
            _ => false,
        }
    }
}

fn most_output_tokens(model: &ModelSettings) -> u32 {
    model.window().map_or(MOST_OUTPUT_TOKENS, |window| MOST_OUTPUT_TOKENS.min(window / 4))
}

impl Prompt<'_> {
    /// The history comes last, so that each request begins with the one before.
    pub fn encode(&self, model: &ModelSettings, tuning: Tuning) -> Vec<u8> {
        match model.api() {
            Api::ChatCompletions => chat::encode(self, model, tuning),
            Api::Responses => responses::encode(self, model, tuning),
            Api::Messages => messages::encode(self, model, tuning),
        }
    }

    /// `settings` with what Responses and Messages spell alike, and then the `history`.
    pub(crate) fn body(
        &self,
        model: &ModelSettings,
        mut settings: Value,
        history: impl Serialize,
    ) -> Vec<u8> {
        #[derive(Serialize)]
        struct Body<H> {
            #[serde(flatten)]
            settings: Value,
            #[serde(flatten)]
            history: H,
        }
        settings["model"] = model.id.as_str().into();
        settings["stream"] = true.into();
        if let Some(temperature) = model.temperature {
            settings["temperature"] = temperature.into();
        }
        if let Some(fields) = settings.as_object_mut().filter(|_| self.tools.is_empty()) {
            fields.remove("tools");
        }
        serde_json::to_vec(&Body { settings, history }).expect("the body has string keys")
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
