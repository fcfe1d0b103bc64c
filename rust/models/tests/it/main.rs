#![cfg(test)]

mod other_apis;
mod redaction;
mod streams;
mod text_calls;

use heartwood_models::{ModelError, Reply, ReplyStream};
use heartwood_protocol::ToolCallMode;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A complete stream with these deltas.
fn body(deltas: impl IntoIterator<Item = Value>) -> String {
    let event = |delta| format!("data: {}\n\n", json!({ "choices": [{ "delta": delta }] }));
    deltas.into_iter().map(event).chain(["data: [DONE]\n\n".to_owned()]).collect()
}

/// The reply, and the text that was shown on the way, when `body` arrives in pieces of this size.
fn read_in_pieces(body: &[u8], size: usize) -> Result<(Reply, String), ModelError> {
    let (mut stream, mut shown) = (
        ReplyStream::new(heartwood_protocol::Api::ChatCompletions, ToolCallMode::Auto),
        String::new(),
    );
    for piece in body.chunks(size) {
        stream.push(piece)?;
        shown += stream.fresh_text();
    }
    Ok((stream.finish()?, shown))
}

fn read(body: &str) -> Result<Reply, ModelError> {
    read_in_pieces(body.as_bytes(), usize::MAX).map(|(reply, _)| reply)
}

/// Each call as `[name, arguments]`, with null for arguments that were not JSON.
fn calls(reply: &Reply) -> Value {
    reply.calls.iter().map(|call| json!([call.name, call.arguments])).collect()
}
