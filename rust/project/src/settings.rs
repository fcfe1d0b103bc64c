//! `.heartwood/config.toml`: read strictly, written atomically, and open to hand edits.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use heartwood_protocol::{Code, Diagnostic, ModelChoice, ModelSource, Result, ToolCallMode};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml_edit::DocumentMut;

use crate::private::{Kind, newer_format, present, storage, write_private};
use crate::{Endpoint, Text};

pub(crate) const FILE: &str = "config.toml";
pub(crate) const TEMPLATE: &str = "\
# Heartwood's settings for this project. Keys and tokens never belong here.
version = 1
";

const VERSION: i64 = 1;
const MAX_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(rename = "version", deserialize_with = "between::<_, 1, 1>")]
    _version: u32,
    pub model: Option<ModelSettings>,
    #[serde(default)]
    pub limits: Limits,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelSettings {
    pub source: ModelSource,
    #[serde(deserialize_with = "model_id")]
    pub id: String,
    pub base_url: Endpoint,
    #[serde(default)]
    pub tool_calls: ToolCallMode,
    /// `None` leaves it to the service, since some models refuse any value but their own.
    #[serde(default, deserialize_with = "temperature")]
    pub temperature: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Limits {
    #[serde(deserialize_with = "between::<_, 1, 100_000>")]
    pub steps_per_turn: u32,
    /// How long a command may run when the model names no timeout.
    #[serde(rename = "action_seconds", deserialize_with = "seconds")]
    pub action: Duration,
    /// How long the model may send nothing. Reading a long prompt on a CPU takes minutes.
    #[serde(rename = "model_silence_seconds", deserialize_with = "seconds")]
    pub model_silence: Duration,
    #[serde(rename = "service_idle_seconds", deserialize_with = "seconds")]
    pub service_idle: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let ten_minutes = Duration::from_secs(600);
        Self {
            steps_per_turn: 2000,
            action: ten_minutes,
            model_silence: ten_minutes,
            service_idle: ten_minutes,
        }
    }
}

impl Settings {
    pub(crate) fn parse(text: &str, file: &Path) -> Result<Self> {
        let fault =
            |error: &toml::de::Error, key| mistake(file, text, error.span(), key, error.message());
        let table = toml::de::DeTable::parse(text).map_err(|error| fault(&error, None))?;
        // A newer file may have keys that this version would report as mistakes.
        let version = table.get_ref().get("version").and_then(|value| value.get_ref().as_integer());
        if version.is_some_and(|version| version.as_str().parse().is_ok_and(|v: i64| v > VERSION)) {
            return Err(newer_format(file));
        }
        serde_path_to_error::deserialize(toml::Deserializer::from(table)).map_err(|error| {
            let key = Some(error.path().to_string()).filter(|path| path != ".");
            fault(error.inner(), key)
        })
    }

    pub fn require_model(&self) -> Result<&ModelSettings> {
        self.model.as_ref().ok_or_else(|| {
            Code::NoModel.says(
                "no model is connected to this project",
                "run `heartwood setup` to connect one",
            )
        })
    }
}

impl TryFrom<ModelChoice> for ModelSettings {
    type Error = Diagnostic;

    fn try_from(choice: ModelChoice) -> Result<Self> {
        let base_url = choice.base_url.parse().map_err(|error| {
            Code::BadRoute.says(
                format!("{error}"),
                "give the service's base URL, such as http://127.0.0.1:8080/v1",
            )
        })?;
        let id = checked_model_id(&choice.id).map_err(|why| {
            Code::BadRoute.says(why, "give the model's name as the service lists it")
        })?;
        Ok(Self {
            source: choice.source,
            id,
            base_url,
            tool_calls: choice.tool_calls,
            temperature: None,
        })
    }
}

/// The file's text, however an editor saved it. A missing file reads as a new one.
pub(crate) fn read(file: &Path) -> Result<String> {
    if !present(file, Kind::File)? {
        return Ok(TEMPLATE.to_owned());
    }
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|open| open.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(storage("read", file))?;
    let text =
        Text::decode(&bytes).filter(|_| bytes.len() as u64 <= MAX_BYTES).ok_or_else(|| {
            Code::BadSettings.says(
                format!("{} is not a text file of at most 256 KiB", file.display()),
                "move it away and run `heartwood setup`; sessions and records are kept",
            )
        })?;
    Ok(if text.content.trim().is_empty() { TEMPLATE.to_owned() } else { text.content })
}

/// Changes the model's keys, and leaves comments and every other key as they are.
pub(crate) fn store_model(file: &Path, model: &ModelSettings) -> Result<()> {
    let text = read(file)?;
    Settings::parse(&text, file)?;
    let mut document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| {
        mistake(file, &text, error.span(), None, error.message())
    })?;
    let table = document.entry("model").or_insert(toml_edit::table());
    let values = [
        ("source", model.source.name()),
        ("id", &model.id),
        ("base_url", &model.base_url.to_string()),
        ("tool_calls", model.tool_calls.name()),
    ];
    for (key, value) in values {
        let mut value = toml_edit::Value::from(value);
        if let Some(old) = table.get(key).and_then(|item| item.as_value()) {
            *value.decor_mut() = old.decor().clone();
        }
        table[key] = value.into();
    }
    write_private(file, document.to_string().as_bytes())
}

fn mistake(
    file: &Path,
    text: &str,
    span: Option<Range<usize>>,
    key: Option<String>,
    what: &str,
) -> Diagnostic {
    let before = text.get(..span.map_or(0, |span| span.start)).unwrap_or_default();
    let number = before.matches('\n').count() + 1;
    let line = text.lines().nth(number - 1).unwrap_or_default();
    // A syntax error has no path, but its line usually starts with the key.
    let written =
        line.split_once('=').map(|(key, _)| key.trim()).filter(|key| !key.starts_with('#'));
    let key =
        key.as_deref().or(written).map(|key| format!(", key `{key:.80}`")).unwrap_or_default();
    let hint = if line.contains(['“', '”', '‘', '’']) {
        "that line has curly quotes: replace them with straight ones (\")"
    } else if line.contains('\u{a0}') {
        "that line has a no-break space, as text pasted from a document often does: type it again"
    } else {
        "correct that line in a text editor; nothing has been changed"
    };
    let what = what.trim().replace('\n', "; ");
    Code::BadSettings.says(format!("{}, line {number}{key}: {what:.300}", file.display()), hint)
}

fn between<'de, D: Deserializer<'de>, const MIN: u32, const MAX: u32>(
    from: D,
) -> Result<u32, D::Error> {
    let number = toml::Value::deserialize(from)?.as_integer().and_then(|n| u32::try_from(n).ok());
    number.filter(|n| (MIN..=MAX).contains(n)).ok_or_else(|| match MIN == MAX {
        true => D::Error::custom(format!("expected {MIN}, without quotes")),
        false => {
            D::Error::custom(format!("expected a whole number from {MIN} to {MAX}, without quotes"))
        }
    })
}

fn seconds<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    between::<_, 1, 604_800>(from).map(|seconds| Duration::from_secs(seconds.into()))
}

fn temperature<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    let number = f64::deserialize(from).ok().filter(|number| (0.0..=2.0).contains(number));
    number
        .map(Some)
        .ok_or_else(|| D::Error::custom("expected a number from 0 to 2, without quotes"))
}

fn model_id<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    checked_model_id(&String::deserialize(from)?).map_err(D::Error::custom)
}

fn checked_model_id(id: &str) -> Result<String, &'static str> {
    let id = id.trim();
    let valid = (1..=512).contains(&id.len()) && !id.contains(char::is_control);
    valid.then(|| id.to_owned()).ok_or("a model id is one line of 1 to 512 characters")
}
