//! GitHub's extensions to CommonMark, and Heartwood's own rules.

use heartwood_gateway::markdown::{MAX_BYTES, render};

use super::normal;

#[track_caller]
fn check(source: &str, html: &str) {
    assert_eq!(normal(&render(source)), normal(html), "{source:?}");
}

#[test]
fn tables() {
    check(
        "| Sex | n | Note\n|:-|-:|:-:\n| F | **12** | a \\| b<br>c | extra\n| M\n\nAfter",
        r#"<table><thead><tr><th align="left">Sex</th><th align="right">n</th><th align="center">Note</th></tr></thead>
<tbody><tr><td align="left">F</td><td align="right"><strong>12</strong></td><td align="center">a | b<br>
c</td></tr><tr><td align="left">M</td><td align="right"></td><td align="center"></td></tr></tbody></table><p>After</p>"#,
    );
    check("| a |\n|---|", "<table><thead><tr><th>a</th></tr></thead><tbody></tbody></table>");
    check("| a | b |\n|---|\n| c |", "<p>| a | b |\n|---|\n| c |</p>");
}

#[test]
fn task_lists_and_strikethrough() {
    check(
        "- [x] load\n- [ ] plot",
        r#"<ul><li><input type="checkbox" disabled checked> load</li><li><input type="checkbox" disabled> plot</li></ul>"#,
    );
    check("~~old~~ ~one~ ~~~three~~~", "<p><del>old</del> <del>one</del> ~~~three~~~</p>");
    check("~~a\n\nb~~", "<p>~~a</p><p>b~~</p>");
}

#[test]
fn bare_addresses_become_links_and_file_names_do_not() {
    let cases = [
        (
            "See www.example.org/a.b.",
            "See ",
            "http://www.example.org/a.b",
            "www.example.org/a.b",
            ".",
        ),
        (
            "(https://example.org/q=(x))",
            "(",
            "https://example.org/q=(x)",
            "https://example.org/q=(x)",
            ")",
        ),
        ("http://example.org/a<b", "", "http://example.org/a", "http://example.org/a", "&lt;b"),
        (
            "www.example.org/?a=1&b=2, so",
            "",
            "http://www.example.org/?a=1&amp;b=2",
            "www.example.org/?a=1&amp;b=2",
            ", so",
        ),
        ("Ask a.b+c@example.org.", "Ask ", "mailto:a.b+c@example.org", "a.b+c@example.org", "."),
    ];
    for (source, before, address, text, after) in cases {
        check(source, &format!(r#"<p>{before}<a href="{address}">{text}</a>{after}</p>"#));
    }
    for plain in ["run cohort.py on data.csv", "ftp://example.org/x", "user@host"] {
        check(plain, &format!("<p>{plain}</p>"));
    }
    check("`https://example.org`", "<p><code>https://example.org</code></p>");
}

#[test]
fn raw_html_is_removed_and_the_reader_is_told() {
    let note = r#"<p class="note">HTML in this text is not shown.</p>"#;
    check("a <b onclick=x>b</b> <title>", &format!("<p>a b </p>{note}"));
    check(
        "<details>\np is 0.03 &#x202e;\n</details>",
        &format!("<p>p is 0.03 &lt;U+202E&gt;</p>{note}"),
    );
    check(
        "age<cutoff and bmi>30, a<b or c>d",
        "<p>age&lt;cutoff and bmi&gt;30, a&lt;b or c&gt;d</p>",
    );
    check("<script>\nalert(1)\n</script>\n\nText", &format!("<p>Text</p>{note}"));
}

#[test]
fn an_image_is_named_and_never_fetched() {
    check(
        "![rate by age](https://example.org/leak?row=1)",
        "<p>[image not loaded: rate by age]</p>",
    );
}

#[test]
fn a_link_leaves_without_a_referrer_or_opens_a_file() {
    let html = render("[a](https://example.org) [b](results/a%20b.csv)");
    assert!(
        html.contains(
            r#"<a href="https://example.org" target="_blank" rel="noopener noreferrer">"#
        ),
        "{html}"
    );
    assert!(html.contains(r##"href="#file=results/a%20b.csv""##), "{html}");
    for address in [
        "javascript:alert(1)",
        "JaVa&#9;Script:x",
        "data:text/html,x",
        "//example.org",
        "https:api",
        "file:///etc",
    ] {
        check(&format!("[a](<{address}>)"), "<p>a</p>");
    }
}

#[test]
fn headings_go_beneath_the_pages_and_hidden_characters_are_spelled_out() {
    check("# a\n##### b", "<h3>a</h3><h6>b</h6>");
    check(
        "a\u{202e}b &#x200b; `\u{1b}`",
        "<p>a&lt;U+202E&gt;b &lt;U+200B&gt; <code>&lt;ESC&gt;</code></p>",
    );
}

#[test]
fn what_is_shown_is_bounded() {
    let says_cut = |html: &str| html.ends_with("too long to show in full.</p>\n");
    assert!(!says_cut(&render(&"a".repeat(MAX_BYTES))));
    assert!(says_cut(&render(&"é".repeat(MAX_BYTES))));
    assert_eq!(render(&">".repeat(10_000)).matches("<blockquote>").count(), 32);
    let repeated = render(&format!(
        "[a]: https://example.org/{}\n\n{}",
        "x".repeat(2000),
        "[a] ".repeat(20_000)
    ));
    assert!(repeated.len() < 10 * MAX_BYTES);
}
