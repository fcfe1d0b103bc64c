use heartwood_models::ReplyStream;
use heartwood_protocol::{Api, ToolCallMode};
use proptest::prelude::*;
use serde_json::Value;

use crate::seeded;

const WORDS: &str = "type index item delta response output message content content_block usage id name \
    input arguments text thinking signature partial_json tool_use function_call reasoning message_start \
    message_delta message_stop content_block_start content_block_delta response.output_item.done \
    response.output_text.delta response.completed stop_reason output_tokens input_tokens object";

/// JSON of any shape, made of the words that the readers look for.
fn event() -> impl Strategy<Value = Value> {
    let word = || prop::sample::select(WORDS.split_whitespace().collect::<Vec<_>>());
    let leaf = prop_oneof![
        word().prop_map(Value::from),
        (0..3).prop_map(Value::from),
        Just(u64::MAX.into()),
        Just(Value::Null)
    ];
    let value = leaf.prop_recursive(3, 24, 6, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((word(), inner), 0..6).prop_map(Value::from_iter),
        ]
    });
    let fields = prop::collection::vec((word(), value), 0..12);
    (word(), fields)
        .prop_map(|(kind, fields)| fields.into_iter().chain([("type", kind.into())]).collect())
}

#[test]
fn the_finished_text_replaces_pieces_that_differ_from_it() {
    let events = [
        r#"{"type":"response.output_text.delta","delta":"A long start"}"#,
        r#"{"type":"response.completed","response":{"output":[{"type":"message","content":[{"text":"é"}]}]}}"#,
    ];
    let (mut stream, mut shown) =
        (ReplyStream::new(Api::Responses, ToolCallMode::Auto), String::new());
    for event in events {
        stream.push(format!("data: {event}\n\n").as_bytes()).unwrap();
        shown += stream.fresh_text();
    }
    assert_eq!((shown.as_str(), stream.finish().unwrap().text.as_str()), ("A long start", "é"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn events_of_any_shape_give_an_error_or_a_reply_with_something_in_it(events in prop::collection::vec(event(), 0..30)) {
        for api in [Api::Responses, Api::Messages] {
            let mut stream = ReplyStream::new(api, ToolCallMode::Auto);
            for event in &events {
                let _ = stream.push(format!("data: {event}\n\n").as_bytes());
                stream.fresh_text();
            }
            if let Ok(reply) = stream.finish() {
                prop_assert!(!reply.text.is_empty() || !reply.calls.is_empty());
            }
        }
    }
}
