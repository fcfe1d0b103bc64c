//! Every example of CommonMark 0.31.2, which is read from `HEARTWOOD_OUTSIDE_DATA`.

use std::io::Write;

use heartwood_gateway::markdown::render;

use super::normal;

const SPECIFICATION: &str = "commonmark-0.31.2.txt";

/// The examples that a rule of ours changes. Headings are two levels lower in every example, which
/// the comparison allows for.
const RAW_HTML: &str =
    "21 31 148-191 201 308 309 344 475-477 491 494 524 536 613-617 623 625-631 642 643";
const IMAGES: &str = "517 520 531 572-589 591";
/// Empty, within the page, or of a scheme that we do not offer.
const UNLINKED: &str = "200 485-487 501 567 596 598 599 601";
/// Bare addresses, which GitHub's extension links.
const LINKED: &str = "602 606 608 611 612";

fn examples(specification: &str) -> Vec<(String, String)> {
    let fence = "`".repeat(32);
    let example = |text: &str| {
        let text = format!("\n{}", text.split(&fence).next().unwrap()).replace('→', "\t");
        let (source, html) = text.split_once("\n.\n").unwrap();
        (format!("{}\n", source.strip_prefix('\n').unwrap_or(source)), html.to_owned())
    };
    specification.split(&format!("{fence} example\n")).skip(1).map(example).collect()
}

fn numbers(list: &str) -> impl Iterator<Item = usize> {
    list.split_whitespace().flat_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse().unwrap()..=last.parse().unwrap()
    })
}

fn lowered(html: &str) -> String {
    (1..=5).rev().fold(html.to_owned(), |html, level| {
        html.replace(&format!("h{level}>"), &format!("h{}>", (level + 2).min(6)))
    })
}

#[test]
fn every_example_renders_as_specified_unless_a_rule_of_ours_changes_it() {
    let folder = std::env::var("HEARTWOOD_OUTSIDE_DATA").unwrap_or_default();
    let Ok(specification) = std::fs::read_to_string(format!("{folder}/{SPECIFICATION}")) else {
        // Not `eprintln!`, whose words the test harness hides.
        let words = format!(
            "NOT TESTED: set HEARTWOOD_OUTSIDE_DATA to a folder that holds {SPECIFICATION}\n"
        );
        return std::io::stderr().write_all(words.as_bytes()).unwrap();
    };
    let examples = examples(&specification);
    assert_eq!(examples.len(), 652);
    for (number, (source, specified)) in (1..).zip(examples) {
        let ours = render(&source);
        super::safety::assert_inert(&ours);
        let is_in = |list| numbers(list).any(|listed| listed == number);
        let links = ours.matches("<a ").count().cmp(&specified.matches("<a ").count());
        let holds = match number {
            _ if is_in(RAW_HTML) => {
                ours.contains("HTML in this text is not shown")
                    || ours.matches("&lt;").count() > specified.matches("&lt;").count()
            }
            _ if is_in(IMAGES) => specified.contains("<img") && ours.contains("[image not loaded"),
            _ if is_in(UNLINKED) => links.is_lt(),
            _ if is_in(LINKED) => links.is_gt(),
            _ => normal(&ours) == normal(&lowered(&specified)),
        };
        assert!(holds, "example {number}: {source:?} gave {ours:?} for {specified:?}");
    }
}
