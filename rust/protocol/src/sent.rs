//! What was sent to a model, byte for byte.

use std::cmp::Reverse;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::data::DataAccess;
use crate::{Purpose, SessionId};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SentRequest {
    pub session_id: SessionId,
    /// Counted from 1 in its session.
    pub number: usize,
    pub at: String,
    pub origin: String,
    pub model: String,
    pub purpose: Purpose,
    pub bytes: usize,
    pub controlled_data: DataAccess,
    /// In a search, the last line that has the words.
    pub found: Option<String>,
}

/// Text in a request that comes from the real data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Mark {
    pub text: String,
    pub source: MarkSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MarkSource {
    /// A line of a released output.
    Released,
    /// A level that was kept in a stand-in.
    Kept,
}

impl Mark {
    /// Where it stands in `text` as a whole word or words.
    pub fn places<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        let places = text.match_indices(&self.text).map(|(at, found)| at..at + found.len());
        places.filter(|place| {
            !text[..place.start].ends_with(char::is_alphanumeric)
                && !text[place.end..].starts_with(char::is_alphanumeric)
        })
    }
}

impl MarkSource {
    pub fn word(self) -> &'static str {
        match self {
            Self::Released => "released",
            Self::Kept => "kept",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Sent {
    /// Oldest first.
    pub requests: Vec<SentRequest>,
    /// Of the request that was asked for.
    pub body: Option<String>,
    /// What in that body was released or kept.
    pub marks: Vec<Mark>,
}

impl SentRequest {
    pub fn size(&self) -> String {
        crate::local::size(self.bytes as u64)
    }
}

impl Sent {
    /// All of `text` in pieces, each with its source if it is marked.
    pub fn marked<'a>(&self, text: &'a str) -> Vec<(&'a str, Option<MarkSource>)> {
        let mut places: Vec<_> = self
            .marks
            .iter()
            .flat_map(|mark| mark.places(text).map(|place| (place, mark.source)))
            .collect();
        places.sort_by_key(|(place, _)| (place.start, Reverse(place.end)));
        let (mut pieces, mut done) = (Vec::new(), 0);
        for (place, source) in places {
            if place.start >= done {
                pieces.extend([
                    (&text[done..place.start], None),
                    (&text[place.clone()], Some(source)),
                ]);
                done = place.end;
            }
        }
        pieces.push((&text[done..], None));
        pieces
    }
    /// The body's words for reading, each part with whom it is from. The tools' descriptions and the
    /// API's settings are left out.
    pub fn parts(&self) -> Vec<(&'static str, String)> {
        let body: Value =
            serde_json::from_str(self.body.as_deref().unwrap_or_default()).unwrap_or_default();
        let instructions = ["system", "instructions"].map(|key| ("Instructions", &body[key]));
        let messages =
            ["messages", "input"].into_iter().filter_map(|key| body[key].as_array()).flatten();
        let messages = messages.map(|message| (speaker(message), message));
        let parts = instructions.into_iter().chain(messages);
        parts.map(|(who, part)| (who, words(part))).filter(|(_, text)| !text.is_empty()).collect()
    }
}

fn speaker(message: &Value) -> &'static str {
    let is_result = message["content"][0]["type"] == "tool_result";
    match message["role"].as_str().or(message["type"].as_str()) {
        _ if is_result => "Result",
        Some("system" | "developer") => "Instructions",
        Some("tool" | "function_call_output") => "Result",
        Some("user") => "You",
        _ => "Agent",
    }
}

fn words(part: &Value) -> String {
    let joined = |parts: &mut dyn Iterator<Item = &Value>| {
        parts.map(words).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
    };
    let is_plumbing = |key: &str| {
        key.ends_with("_id")
            || ["id", "role", "type", "media_type", "signature", "encrypted_content"].contains(&key)
    };
    match part {
        Value::String(text)
            if text.trim_start_matches("data:image/png;base64,").starts_with("iVBORw0KGgo") =>
        {
            "[a picture]".to_owned()
        }
        Value::String(text) => text.clone(),
        Value::Array(items) => joined(&mut items.iter()),
        Value::Object(fields) => {
            joined(&mut fields.iter().filter(|(key, _)| !is_plumbing(key)).map(|(_, value)| value))
        }
        _ => String::new(),
    }
}
