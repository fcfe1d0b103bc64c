//! Takes the model key out of text before it is stored or shown.
//!
//! This catches accidents, such as a key pasted into a prompt or printed by `cat .env`. A key that
//! has been encoded or split on purpose gets through.

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

const MARK: &str = "[key removed]";

/// Shorter keys are placeholders such as `ollama` or `not-needed`, and removing every such word
/// would mangle code and results.
const SHORTEST_SECRET: usize = 12;

#[derive(Clone, Debug, Default)]
pub struct Redactor {
    key: Option<SecretString>,
}

/// Redacts a stream, in which the key may straddle two pieces.
pub struct Redacting {
    redactor: Redactor,
    held: Vec<u8>,
}

impl Redactor {
    pub fn new(key: Option<&SecretString>) -> Self {
        Self { key: key.filter(|key| key.expose_secret().len() >= SHORTEST_SECRET).cloned() }
    }

    pub fn text(&self, text: &str) -> String {
        match &self.key {
            Some(key) => text.replace(key.expose_secret(), MARK),
            None => text.to_owned(),
        }
    }

    pub fn occurs_in(&self, bytes: &[u8]) -> bool {
        self.key.as_ref().is_some_and(|key| {
            memchr::memmem::find(bytes, key.expose_secret().as_bytes()).is_some()
        })
    }

    pub fn json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(map) => {
                for (name, mut item) in std::mem::take(map) {
                    self.json(&mut item);
                    map.insert(self.text(&name), item);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    pub fn stream(&self) -> Redacting {
        Redacting { redactor: self.clone(), held: Vec::new() }
    }
}

impl Redacting {
    /// What can be passed on so far. An ending that may be the start of the key is held back.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        let Some(key) = &self.redactor.key else { return piece.to_vec() };
        let key = key.expose_secret().as_bytes();
        self.held.extend_from_slice(piece);
        let mut clean = Vec::with_capacity(self.held.len());
        let mut rest = &self.held[..];
        while let Some(at) = memchr::memmem::find(rest, key) {
            clean.extend_from_slice(&rest[..at]);
            clean.extend_from_slice(MARK.as_bytes());
            rest = &rest[at + key.len()..];
        }
        let doubtful =
            (1..key.len()).rev().find(|&length| rest.ends_with(&key[..length])).unwrap_or(0);
        let (safe, held) = rest.split_at(rest.len() - doubtful);
        clean.extend_from_slice(safe);
        self.held = held.to_vec();
        clean
    }

    /// What was held back and turned out not to be the key.
    pub fn finish(self) -> Vec<u8> {
        self.held
    }
}
