//! Takes model keys out of text before it is stored or shown.
//!
//! This catches accidents, such as a key pasted into a prompt or printed by `cat .env`. A key that
//! has been encoded or split on purpose gets through.

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::Reply;

const MARK: &str = "[key removed]";

/// Shorter keys are placeholders such as `ollama` or `not-needed`, and removing every such word
/// would mangle code and results.
const SHORTEST_SECRET: usize = 12;

#[derive(Clone, Debug, Default)]
pub struct Redactor {
    keys: Vec<SecretString>,
}

/// Redacts a stream, in which a key may straddle two pieces.
pub struct Redacting {
    /// Each key, with what is held back because it may be that key's start.
    stages: Vec<(SecretString, Vec<u8>)>,
}

impl Redactor {
    pub fn new<'a>(keys: impl IntoIterator<Item = &'a SecretString>) -> Self {
        let mut keys: Vec<_> = keys
            .into_iter()
            .filter(|key| key.expose_secret().len() >= SHORTEST_SECRET)
            .cloned()
            .collect();
        // One key may be the start of another.
        keys.sort_by_key(|key| std::cmp::Reverse(key.expose_secret().len()));
        Self { keys }
    }

    pub fn text(&self, text: &str) -> String {
        self.keys.iter().fold(text.to_owned(), |text, key| text.replace(key.expose_secret(), MARK))
    }

    pub fn occurs_in(&self, bytes: &[u8]) -> bool {
        self.keys
            .iter()
            .any(|key| memchr::memmem::find(bytes, key.expose_secret().as_bytes()).is_some())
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

    pub(crate) fn reply(&self, reply: &mut Reply) {
        reply.text = self.text(&reply.text);
        for call in &mut reply.calls {
            (call.id, call.name) = (self.text(&call.id), self.text(&call.name));
            call.arguments.iter_mut().for_each(|arguments| self.json(arguments));
        }
        reply.receipt.answered_by.take_if(|name| self.occurs_in(name.as_bytes()));
        // It is signed, so it goes back whole or not at all.
        reply.carried.take_if(|carried| self.occurs_in(carried.to_string().as_bytes()));
    }

    pub fn stream(&self) -> Redacting {
        Redacting { stages: self.keys.iter().map(|key| (key.clone(), Vec::new())).collect() }
    }
}

impl Redacting {
    /// What can be passed on so far.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        self.stages.iter_mut().fold(piece.to_vec(), |piece, (key, held)| pass(key, held, &piece))
    }

    /// What was held back and turned out not to be a key.
    pub fn finish(mut self) -> Vec<u8> {
        self.stages.iter_mut().fold(Vec::new(), |rest, (key, held)| {
            [pass(key, held, &rest), std::mem::take(held)].concat()
        })
    }
}

fn pass(key: &SecretString, held: &mut Vec<u8>, piece: &[u8]) -> Vec<u8> {
    let key = key.expose_secret().as_bytes();
    held.extend_from_slice(piece);
    let mut clean = Vec::with_capacity(held.len());
    let mut rest = &held[..];
    while let Some(at) = memchr::memmem::find(rest, key) {
        clean.extend_from_slice(&rest[..at]);
        clean.extend_from_slice(MARK.as_bytes());
        rest = &rest[at + key.len()..];
    }
    let doubtful = (1..key.len()).rev().find(|&length| rest.ends_with(&key[..length])).unwrap_or(0);
    let (safe, doubtful) = rest.split_at(rest.len() - doubtful);
    clean.extend_from_slice(safe);
    *held = doubtful.to_vec();
    clean
}
