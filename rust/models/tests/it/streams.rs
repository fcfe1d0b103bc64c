use heartwood_models::{ModelError, ReplyStream};
use heartwood_protocol::{ToolCallMode, Usage};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{body, calls, read, read_in_pieces, seeded};

const TEXT: &str = include_str!("llama-server/text.sse");
const TOOL_CALL: &str = include_str!("llama-server/tool-call.sse");

fn with_calls(pieces: Value) -> heartwood_models::Reply {
    read(&body(pieces.as_array().unwrap().iter().map(|piece| json!({ "tool_calls": [piece] }))))
        .unwrap()
}

#[test]
fn llama_servers_own_streams_are_read_however_they_are_cut_and_ended() {
    for ending in ["\n", "\r\n", "\r"] {
        for size in [1, 7, usize::MAX] {
            let (reply, shown) =
                read_in_pieces(TEXT.replace('\n', ending).as_bytes(), size).unwrap();
            assert!(
                reply.text.starts_with("A CSV (Comma") && reply.text.ends_with("of that record.")
            );
            assert_eq!(shown, reply.text);

            let (reply, _) =
                read_in_pieces(TOOL_CALL.replace('\n', ending).as_bytes(), size).unwrap();
            assert_eq!(calls(&reply), json!([["terminal", { "command": "wc -l data.csv" }]]));
            assert_eq!(
                reply.receipt.usage.map(|Usage { prompt_tokens, completion_tokens, .. }| (
                    prompt_tokens,
                    completion_tokens
                )),
                Some((179, 35))
            );
        }
    }
}

#[test]
fn calls_are_told_apart_with_or_without_an_index_or_an_id() {
    let (f, g) =
        (json!({ "name": "f", "arguments": "{}" }), json!({ "name": "g", "arguments": "{\"x\":" }));
    let rest = json!({ "arguments": "1}" });
    let cases = [
        json!([{ "id": "a", "function": f }, { "id": "b", "function": g }, { "function": rest }]),
        json!([{ "function": f }, { "function": g }, { "function": rest }]),
        json!([{ "index": 0, "id": "a", "function": f }, { "index": 0, "id": "b", "function": g }, { "index": 0, "function": rest }]),
        json!([{ "index": 0, "id": "a", "function": f }, { "index": 1, "id": "a", "function": g }, { "index": 1, "id": "", "function": rest }]),
        json!([{ "id": "a", "function": { "name": "f" } }, { "id": "b", "function": g }, { "id": "a", "function": f }, { "id": "b", "function": rest }]),
        json!([{ "index": 7, "function": { "name": "f" } }, { "index": 9, "function": { "name": "g", "arguments": { "x": 1 } } }]),
    ];
    for pieces in cases {
        let reply = with_calls(pieces.clone());
        assert_eq!(calls(&reply), json!([["f", {}], ["g", { "x": 1 }]]), "{pieces}");
        assert!(
            reply.calls[0].id != reply.calls[1].id
                && reply.calls.iter().all(|call| !call.id.is_empty())
        );
    }
}

#[test]
fn empty_arguments_are_an_empty_object_and_cut_ones_are_not_completed() {
    let one = |arguments| {
        calls(&with_calls(
            json!([{ "index": 0, "function": { "name": "f", "arguments": arguments } }]),
        ))
    };
    assert_eq!(one(""), json!([["f", {}]]));
    assert_eq!(one(r#"{"command": "ls"#), json!([["f", null]]));
}

#[test]
fn reasoning_is_activity_but_no_part_of_the_answer() {
    let thoughts = [
        json!({ "reasoning": "a" }),
        json!({ "reasoning_content": "b" }),
        json!({ "reasoning": "c", "reasoning_content": "c" }),
    ];
    for thought in thoughts {
        let mut stream =
            ReplyStream::new(heartwood_protocol::Api::ChatCompletions, ToolCallMode::Auto);
        assert_eq!(stream.push(b": keep-alive\n\n"), Ok(false));
        assert_eq!(stream.push(body([thought.clone()]).as_bytes()), Ok(true));
        assert_eq!(stream.fresh_text(), "");
        assert_eq!(read(&body([thought, json!({ "content": "42" })])).unwrap().text, "42");
    }
}

#[test]
fn a_server_that_does_not_stream_is_understood() {
    let message = json!({ "content": "Hi", "tool_calls": [{ "id": "a", "function": { "name": "f", "arguments": "{}" } }] });
    let reply =
        read(&format!("\u{feff}{:#}", json!({ "choices": [{ "message": message }] }))).unwrap();
    assert_eq!((calls(&reply), reply.text), (json!([["f", {}]]), "Hi".into()));
}

#[test]
fn a_stream_that_stops_early_yields_no_call() {
    let finish = TOOL_CALL.find(r#""finish_reason":"tool_calls""#).unwrap();
    assert_eq!(read(&TOOL_CALL[..finish]), Err(ModelError::CutOff));
    assert!(read(TOOL_CALL.trim_end().trim_end_matches("data: [DONE]")).is_ok());
}

#[test]
fn what_is_not_a_reply_is_named_so() {
    for nonsense in [
        "",
        "<html>Sign in</html>",
        "data: {oops\n\n",
        "{}",
        "data: [DONE]\n\n",
        &body([json!({})]),
    ] {
        assert!(
            matches!(read(nonsense), Err(ModelError::Nonsense(_) | ModelError::NotTheApi)),
            "{nonsense}"
        );
    }
    assert_eq!(
        read("data: {\"error\": {\"message\": \"boom\"}}\n\n"),
        Err(ModelError::ServiceFault)
    );
    assert_eq!(
        read("error: {\"type\": \"exceed_context_size_error\"}\n\n"),
        Err(ModelError::ContextFull)
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_stream_reads_the_same_in_any_pieces(at: prop::sample::Index, byte: u8, size in 1..64usize) {
        let mut damaged = TEXT.as_bytes().to_vec();
        *at.get_mut(&mut damaged) = byte;
        let text = |size| read_in_pieces(&damaged, size).map(|(reply, _)| reply.text);
        prop_assert_eq!(text(size), text(usize::MAX));
    }
}
