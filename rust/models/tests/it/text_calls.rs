use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{body, calls, read_in_pieces, seeded};

const LS: &str = r#"{"name": "terminal", "arguments": {"command": "ls"}}"#;

/// The answer, the calls, and what was shown, when `text` arrives a character at a time.
fn spoken(text: &str) -> Option<(String, Value, String)> {
    let body = body(text.chars().map(|c| json!({ "content": c })));
    let (reply, shown) = read_in_pieces(body.as_bytes(), 16).ok()?;
    Some((reply.text.clone(), calls(&reply), shown))
}

#[test]
fn calls_are_read_from_text_as_small_models_write_them() {
    let ls = json!(["terminal", { "command": "ls" }]);
    let cases = [
        (format!("<tool_call>\n{LS}\n</tool_call>"), "", json!([ls])),
        (format!("</think>\nLooking.\n<tool_call>{LS}</tool_call>"), "Looking.", json!([ls])),
        (format!("\n{LS}\n"), "", json!([ls])),
        (format!("<tool_call>[{LS}, {LS}]</tool_call>"), "", json!([ls, ls])),
        (format!("A <tool_call>{LS}}}</tool_call><tool_call>{LS}"), "A", json!([ls, ls])),
        (
            r#"<tool_call>{"name": "terminal", "parameters": "{\"command\": \"ls\"}"}"#.into(),
            "",
            json!([ls]),
        ),
        (
            r#"<tool_call>{"name": "f", "arguments": {"x": "</tool_call>"}}</tool_call>"#.into(),
            "",
            json!([["f", { "x": "</tool_call>" }]]),
        ),
        (
            r#"<tool_call>{"name": "terminal", "arguments": {"command": "ls"#.into(),
            "",
            json!([["", null]]),
        ),
    ];
    for (text, answer, expected) in cases {
        let (got, calls, shown) = spoken(&text).unwrap();
        assert_eq!((got.as_str(), calls), (answer, expected), "{text}");
        assert!(answer.starts_with(&shown), "{shown}");
    }
}

#[test]
fn a_call_that_is_quoted_or_only_thought_of_is_no_call() {
    let quoted = [
        format!("Like this:\n```\n<tool_call>{LS}</tool_call>\n```"),
        format!("Use `<tool_call>{LS}</tool_call>` and `</think>`."),
        format!("{LS} is a call."),
        r#"{"name": "Table 1", "rows": {}}"#.to_owned(),
        "The <tool_call> tag, where a < b.".to_owned(),
    ];
    for text in quoted {
        let (answer, calls, _) = spoken(&text).unwrap();
        assert_eq!((answer, calls), (text, json!([])));
    }
    let thought =
        spoken(&format!(" <think>Perhaps <tool_call>{LS}</tool_call></think>\n\nNo need."));
    assert_eq!(thought, Some(("No need.".into(), json!([]), "No need.".into())));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_mixture_of_tags_puts_a_call_on_screen(text in r#"(<tool_call>|</tool_call>|<think>|</think>|\{\}|\{|<|é| |`){0,10}"#) {
        if let Some((_, _, shown)) = spoken(&text) {
            prop_assert!(!shown.contains("<tool_call>") && !shown.contains("</think>"));
        }
    }
}
