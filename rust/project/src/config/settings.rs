//! `.heartwood/config.toml`: read strictly, written atomically, and open to hand edits.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use heartwood_protocol::{
    Api, Code, Dollars, ModelChoice, ModelSource, Prices, Result, ToolCallMode,
};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml_edit::Value;

use crate::config::deployment::CapRules;
use crate::config::family::{Effort, Family};
use crate::disk::private::{Kind, present, write_private};
use crate::disk::toml_file::{self, amount, between, mistake, some_amount};
use crate::{Endpoint, Service};

const SMALLEST_WINDOW: u32 = 2000;
/// From here, a long prompt takes little of it.
const ROOMY_WINDOW: u32 = 64_000;
const LARGEST_WINDOW: u32 = 100_000_000;

pub(crate) const FILE: &str = "config.toml";
pub(crate) const TEMPLATE: &str = "\
# Heartwood's settings for this project. Keys and tokens never belong here.
version = 1
";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(rename = "version", deserialize_with = "between::<_, 1, 1>")]
    _version: u32,
    pub model: Option<ModelSettings>,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub audit: AuditSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuditSettings {
    /// A profile of the signer registry. A project can name one, and define none.
    pub signer: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelSettings {
    pub source: ModelSource,
    #[serde(deserialize_with = "model_id")]
    pub id: String,
    #[serde(default)]
    pub base_url: Endpoint,
    /// `None` is the source's own.
    api: Option<Api>,
    #[serde(default, deserialize_with = "window")]
    pub context_tokens: Option<u32>,
    #[serde(default)]
    pub tool_calls: ToolCallMode,
    /// `None` leaves it to the service, since some models refuse any value but their own.
    #[serde(default, deserialize_with = "temperature")]
    pub temperature: Option<f64>,
    /// Whether it is sent a notebook's plots. `None` is yes for OpenAI and Anthropic.
    images: Option<bool>,
    /// `None` is [`Self::usual_effort`].
    pub reasoning_effort: Option<Effort>,
    pub prices: Option<Prices>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Limits {
    #[serde(deserialize_with = "between::<_, 1, 100_000>")]
    pub steps_per_turn: u32,
    #[serde(deserialize_with = "some_amount")]
    pub session_steps: Option<u32>,
    #[serde(deserialize_with = "some_amount")]
    pub session_tokens: Option<u32>,
    pub session_dollars: Option<Dollars>,
    #[serde(deserialize_with = "between::<_, 0, 10>")]
    pub model_retries: u32,
    /// How long a command may run when the model names no timeout.
    #[serde(rename = "action_seconds", deserialize_with = "seconds")]
    pub action: Duration,
    /// How long the model may send nothing. Reading a long prompt on a CPU takes minutes.
    #[serde(rename = "model_silence_seconds", deserialize_with = "seconds")]
    pub model_silence: Duration,
    #[serde(rename = "service_idle_seconds", deserialize_with = "seconds")]
    pub service_idle: Duration,
    /// `None` is most of the machine's.
    #[serde(deserialize_with = "some_amount")]
    pub memory_mb: Option<u32>,
    #[serde(deserialize_with = "amount")]
    pub processes: u32,
    #[serde(deserialize_with = "amount")]
    pub file_mb: u32,
    #[serde(deserialize_with = "amount")]
    pub output_mb: u32,
    #[serde(deserialize_with = "amount")]
    pub concurrent_actions: u32,
    #[serde(deserialize_with = "amount")]
    pub browser_sessions: u32,
    /// How much of the project's content is copied for undo.
    #[serde(deserialize_with = "between::<_, 0, 1_000_000>")]
    pub undo_mb: u32,
    #[serde(deserialize_with = "amount")]
    pub query_seconds: u32,
    /// What BigQuery may charge for: one query, and all of the project's together.
    #[serde(deserialize_with = "amount")]
    pub query_gb: u32,
    #[serde(deserialize_with = "amount")]
    pub project_query_gb: u32,
}

impl Default for Limits {
    fn default() -> Self {
        let ten_minutes = Duration::from_secs(600);
        Self {
            steps_per_turn: 2000,
            session_steps: None,
            session_tokens: None,
            session_dollars: None,
            model_retries: 3,
            action: ten_minutes,
            model_silence: ten_minutes,
            service_idle: ten_minutes,
            memory_mb: None,
            processes: 512,
            file_mb: 200_000,
            output_mb: 64,
            concurrent_actions: 4,
            browser_sessions: 2,
            undo_mb: 512,
            query_seconds: 6 * 3600,
            query_gb: 1000,
            project_query_gb: 10_000,
        }
    }
}

impl Limits {
    pub fn within(self, caps: &CapRules) -> Self {
        let lower = |own: u32, cap: Option<u32>| cap.map_or(own, |cap| own.min(cap));
        Self {
            memory_mb: self.memory_mb.into_iter().chain(caps.memory_mb).min(),
            session_steps: self.session_steps.into_iter().chain(caps.session_steps).min(),
            session_tokens: self.session_tokens.into_iter().chain(caps.session_tokens).min(),
            session_dollars: self.session_dollars.into_iter().chain(caps.session_dollars).min(),
            processes: lower(self.processes, caps.processes),
            file_mb: lower(self.file_mb, caps.file_mb),
            output_mb: lower(self.output_mb, caps.output_mb),
            concurrent_actions: lower(self.concurrent_actions, caps.concurrent_actions),
            browser_sessions: lower(self.browser_sessions, caps.browser_sessions),
            query_seconds: lower(self.query_seconds, caps.query_seconds),
            query_gb: lower(self.query_gb, caps.query_gb),
            project_query_gb: lower(self.project_query_gb, caps.project_query_gb),
            ..self
        }
    }
}

pub fn no_model() -> heartwood_protocol::Diagnostic {
    Code::NoModel
        .says("no model is connected to this project", "run `heartwood setup` to connect one")
}

impl Settings {
    pub(crate) fn parse(text: &str, file: &Path) -> Result<Self> {
        let settings: Self = toml_file::parse(text, file)?;
        let fault = settings.model.as_ref().and_then(|model| {
            match (model.is_local(), model.base_url.address()) {
                (true, Some(_)) => Some("a `heartwood` model has no `base_url`"),
                (true, None) if model.api() != Api::ChatCompletions => {
                    Some("a `heartwood` model has no `api`")
                }
                (false, None) => Some("missing field `base_url`"),
                _ => None,
            }
        });
        let table = text.find("[model]").map(|at| at..at);
        fault.map_or(Ok(settings), |fault| {
            Err(mistake(file, text, table, Some("model".to_owned()), fault))
        })
    }

    pub fn require_model(&self) -> Result<&ModelSettings> {
        self.model.as_ref().ok_or_else(no_model)
    }

    pub fn require_local_model(&self) -> Result<&ModelSettings> {
        self.model.as_ref().filter(|model| model.is_local()).ok_or_else(|| {
            Code::NoModel.says(
                "this project has no model that Heartwood runs itself",
                "run `heartwood models managed` to see the choice, then `heartwood models download NAME`",
            )
        })
    }
}

impl ModelSettings {
    /// The sizes that a window may have, in tokens.
    pub const WINDOWS: RangeInclusive<u32> = SMALLEST_WINDOW..=LARGEST_WINDOW;

    pub fn checked_id(id: &str) -> Result<String, &'static str> {
        let id = id.trim();
        let valid = (1..=512).contains(&id.len()) && !id.contains(char::is_control);
        valid.then(|| id.to_owned()).ok_or("a model id is one line of 1 to 512 characters")
    }

    pub(crate) fn new(service: Service, choice: &ModelChoice) -> Result<Self> {
        let id = Self::checked_id(&choice.id).map_err(|why| {
            Code::BadRoute.says(why, "give the model's name as the service lists it")
        })?;
        if choice.context_tokens.is_some_and(|tokens| !Self::WINDOWS.contains(&tokens)) {
            return Err(Code::BadRoute.says(
                format!("a window is from {SMALLEST_WINDOW} to {LARGEST_WINDOW} tokens"),
                "give the size that the model is served with, or none",
            ));
        }
        if choice.tool_calls == ToolCallMode::Text && service.api != Api::ChatCompletions {
            return Err(Code::BadRoute.says(
                "only chat completions take tool calls as text",
                "leave tool calls at `auto`",
            ));
        }
        let Service { source, base_url, api } = service;
        let (tool_calls, context_tokens) = (choice.tool_calls, choice.context_tokens);
        let api = (api != source.api()).then_some(api);
        Ok(Self {
            source,
            id,
            base_url,
            api,
            context_tokens,
            tool_calls,
            temperature: None,
            images: None,
            reasoning_effort: None,
            prices: None,
        })
    }

    pub fn is_local(&self) -> bool {
        self.source == ModelSource::Heartwood
    }

    pub fn takes_images(&self) -> bool {
        self.images.unwrap_or(matches!(self.source, ModelSource::Openai | ModelSource::Anthropic))
    }

    pub fn api(&self) -> Api {
        self.api.unwrap_or(self.source.api())
    }

    pub fn service(&self) -> Service {
        Service { source: self.source, base_url: self.base_url.clone(), api: self.api() }
    }

    /// In tokens, where it is known. The current models of every named source have 128,000 or more.
    pub fn window(&self) -> Option<u32> {
        self.context_tokens.or(self.source.address().map(|_| 128_000))
    }

    /// Whether it has room for all that is worth telling it.
    pub fn is_roomy(&self) -> bool {
        self.window().map_or(Family::of(&self.id).is_some(), |tokens| tokens >= ROOMY_WINDOW)
    }

    /// What suits its family, if that is known.
    pub fn usual_effort(&self) -> Option<Effort> {
        Family::of(&self.id)?.effort(self.api())
    }

    pub fn choice(&self) -> ModelChoice {
        ModelChoice {
            source: self.source,
            id: self.id.clone(),
            base_url: self.base_url.address(),
            api: Some(self.api()),
            tool_calls: self.tool_calls,
            context_tokens: self.context_tokens,
        }
    }

    /// A sentence to show if the way to the model can be overheard, or it is a consumer's account.
    pub fn exposure_warning(&self) -> Option<String> {
        if self.source == ModelSource::OpenaiSubscription {
            return Some(heartwood_protocol::engine::SUBSCRIPTION_WARNING.to_owned());
        }
        let url = &self.base_url;
        (!url.is_encrypted() && !url.is_loopback()).then(|| {
            format!(
                "{url} is not encrypted: others on the network can read your work and your key."
            )
        })
    }
}

/// The file's text, however an editor saved it. A missing file reads as a new one.
pub(crate) fn read(file: &Path) -> Result<String> {
    if !present(file, Kind::File)? {
        return Ok(TEMPLATE.to_owned());
    }
    let text = toml_file::read(file)?;
    Ok(if text.trim().is_empty() { TEMPLATE.to_owned() } else { text })
}

pub(crate) fn store_model(file: &Path, model: &ModelSettings) -> Result<()> {
    let values = [
        ("source", Some(Value::from(model.source.name()))),
        ("id", Some(model.id.as_str().into())),
        ("base_url", model.base_url.address().map(Value::from)),
        ("api", model.api.map(|api| api.name().into())),
        ("context_tokens", model.context_tokens.map(|tokens| i64::from(tokens).into())),
        ("tool_calls", Some(model.tool_calls.name().into())),
    ];
    // These were set for the model that was connected then.
    let old = Settings::parse(&read(file)?, file)?.model;
    let is_other = old.is_some_and(|old| (&old.id, &old.base_url) != (&model.id, &model.base_url));
    let lapsed = ["prices", "reasoning_effort"].into_iter().filter(|_| is_other);
    store(file, "model", values.into_iter().chain(lapsed.map(|key| (key, None))))
}

pub(crate) fn store_signer(file: &Path, profile: Option<&str>) -> Result<()> {
    store(file, "audit", [("signer", profile.map(Value::from))])
}

/// Changes these keys of one table, and leaves comments and every other key as they are.
fn store(
    file: &Path,
    table: &str,
    values: impl IntoIterator<Item = (&'static str, Option<Value>)>,
) -> Result<()> {
    let text = read(file)?;
    Settings::parse(&text, file)?;
    let mut document = toml_file::editable(&text, file)?;
    let table = document.entry(table).or_insert(toml_edit::table());
    for (key, value) in values {
        let Some(mut value) = value else {
            table.as_table_like_mut().map(|table| table.remove(key));
            continue;
        };
        if let Some(old) = table.get(key).and_then(|item| item.as_value()) {
            *value.decor_mut() = old.decor().clone();
        }
        table[key] = value.into();
    }
    write_private(file, document.to_string().as_bytes())
}

fn seconds<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    between::<_, 1, 604_800>(from).map(|seconds| Duration::from_secs(seconds.into()))
}

fn window<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u32>, D::Error> {
    between::<_, SMALLEST_WINDOW, LARGEST_WINDOW>(from).map(Some)
}

fn temperature<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    let number = f64::deserialize(from).ok().filter(|number| (0.0..=2.0).contains(number));
    number
        .map(Some)
        .ok_or_else(|| D::Error::custom("expected a number from 0 to 2, without quotes"))
}

fn model_id<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    ModelSettings::checked_id(&String::deserialize(from)?).map_err(D::Error::custom)
}
