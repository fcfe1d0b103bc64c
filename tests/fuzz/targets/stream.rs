//! A reply of each API reads the same however the network cuts it up.

#![no_main]

use heartwood_models::{Reply, ReplyStream};
use heartwood_protocol::{Api, ToolCallMode};

fn read(api: Api, body: &[u8], piece_bytes: usize) -> Option<(String, usize)> {
    let mut stream = ReplyStream::new(api, ToolCallMode::Auto);
    for piece in body.chunks(piece_bytes) {
        stream.push(piece).ok()?;
        stream.fresh_text();
    }
    stream.finish().ok().map(|Reply { text, calls, .. }| (text, calls.len()))
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for api in Api::ALL {
        assert_eq!(read(api, body, usize::MAX), read(api, body, body.len() % 7 + 1));
    }
});
