//! Calls that a model writes as text read the same however its tokens fall.

#![no_main]

use heartwood_models::ReplyStream;
use heartwood_protocol::{Api, ToolCallMode};
use serde_json::{Value, json};

fn read(tokens: &[&str]) -> Option<Value> {
    let mut stream = ReplyStream::new(Api::ChatCompletions, ToolCallMode::Text);
    for token in tokens {
        let event = json!({ "choices": [{ "delta": { "content": token } }] });
        stream.push(format!("data: {event}\n\n").as_bytes()).ok()?;
        stream.fresh_text();
    }
    stream.push(b"data: [DONE]\n\n").ok()?;
    let reply = stream.finish().ok()?;
    let calls: Value = reply.calls.iter().map(|call| json!([call.name, call.arguments])).collect();
    Some(json!([reply.text, calls]))
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let tokens: Vec<_> = text.split_inclusive(['<', '_', '`', '\n']).collect();
    assert_eq!(read(&[text]), read(&tokens));
});
