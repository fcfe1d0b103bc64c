//! No input yields a script, raw HTML, an unsafe link or anything that a browser would fetch.

use heartwood_gateway::markdown::render;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const TAGS: &str = "a blockquote br code del em h3 h4 h5 h6 hr input li ol p pre strong table tbody td th thead tr ul";

/// Judges the text of the HTML, and so shares no code with what made it.
#[track_caller]
pub(crate) fn assert_inert(html: &str) {
    let mut rest = html;
    while let Some((_, tag)) = rest.split_once('<') {
        let tag = tag.trim_start_matches('/');
        let (name, mut after) = tag.split_at(tag.find([' ', '>']).unwrap());
        assert!(TAGS.split(' ').any(|known| known == name), "{html}");
        while let Some(attribute) = after.strip_prefix(' ') {
            let (key, value) = attribute.split_once("=\"").unwrap();
            let (value, more) = value.split_once('"').unwrap();
            let is_allowed = match (name, key) {
                ("a", "href") => ["http://", "https://", "mailto:", "#file="]
                    .iter()
                    .any(|start| value.to_lowercase().starts_with(start)),
                ("a", "rel") => value == "noopener noreferrer",
                ("code", "class") => {
                    value.starts_with("language-") && !value.contains(char::is_whitespace)
                }
                ("input", "type") => value == "checkbox",
                ("p", "class") => value == "note",
                ("a", "target" | "title")
                | ("input", "aria-label" | "checked" | "disabled")
                | ("ol", "start")
                | ("table", "tabindex")
                | ("td" | "th", "align") => true,
                _ => false,
            };
            assert!(is_allowed, "{key} in {html}");
            after = more;
        }
        rest = after.strip_prefix('>').unwrap();
    }
}

#[test]
fn the_judge_can_say_no() {
    let unsafe_html =
        ["<script>", r#"<a href="javascript:x">"#, r#"<img src="x">"#, r#"<p onclick="x">"#];
    for html in unsafe_html {
        assert!(std::panic::catch_unwind(|| assert_inert(html)).is_err(), "{html}");
    }
}

fn piece() -> impl Strategy<Value = String> {
    let pieces = [
        "<script>",
        "</script>",
        "<img src=x onerror=y>",
        "<a href=\"",
        "<svg/onload=x>",
        "<!--",
        "-->",
        "<![CDATA[",
        "<style>",
        "<br>",
        "<",
        ">",
        "\"",
        "'",
        "[a](",
        "![a](",
        "[r]: ",
        "[r]",
        "![r]",
        ")",
        " \"t\")",
        "javascript:",
        "java\tscript:",
        "&#106;avascript:",
        "data:text/html,",
        "vbscript:",
        "https://",
        "https:",
        "HTTP://",
        "mailto:",
        "www.",
        "a@",
        "example.org",
        "//",
        "\\",
        "#file=",
        "&lt;",
        "&quot;",
        "```",
        "`",
        "\n",
        "\n\n",
        "    ",
        " ",
        "> ",
        "- [x] ",
        "1. ",
        "# ",
        "*",
        "~~",
        "|a|b|\n|:-|-:|\n",
        "|",
        "\0",
        "\u{202e}",
        "\r",
    ];
    prop_oneof![9 => prop::sample::select(pieces.to_vec()).prop_map(str::to_owned), 1 => ".{0,4}"]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 10_000, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nothing_renders_as_more_than_text(pieces in prop::collection::vec(piece(), 0..14)) {
        let html = render(&pieces.concat());
        assert_inert(&html);
        prop_assert!(!html.contains(['\u{202e}', '\0']), "{}", html);
    }
}
