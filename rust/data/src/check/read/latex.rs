//! LaTeX, as text with its tables ruled with bars.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Commands whose arguments are about layout.
static LAYOUT: LazyLock<Regex> = LazyLock::new(|| {
    let group = r"\{([^{}]|\{[^{}]*\})*\}";
    let commands = "begin|end|cline|cmidrule|label|ref|hspace|vspace|usepackage|documentclass|setlength|addlinespace|renewcommand";
    let pattern = format!(
        r"\\multicolumn\{{(?<span>[0-9]{{1,2}})\}}{group}(?<spanning>{group})|\\multirow(\[.\])?{group}{group}|\\({commands})(\([a-z]+\)|\[[^\]\n]*\]|{group})*|\\[a-zA-Z]+"
    );
    Regex::new(&pattern).expect("the pattern is sound")
});

pub(super) fn as_text(latex: &str) -> String {
    let latex = latex
        .replace("\\&", "and")
        .replace('|', "¦")
        .replace("\\pm", "±")
        .replace("\\leq", "≤")
        .replace("\\textless", "<");
    let spanned = |found: &Captures| match (found.name("span"), found.name("spanning")) {
        (Some(span), Some(text)) => {
            let span = span.as_str().parse::<usize>().unwrap_or(1);
            LAYOUT.replace_all(text.as_str(), "").into_owned() + &"&".repeat(span.saturating_sub(1))
        }
        _ => String::new(),
    };
    let plain = LAYOUT
        .replace_all(&latex.replace("\\\\", "\u{1}"), spanned)
        .replace(['{', '}', '$', '\\'], "")
        .replace('~', " ");
    let line = |line: &str| match line.contains(['&', '\u{1}']) {
        true => Vec::from_iter(
            line.split('\u{1}')
                .filter(|row| !row.trim().is_empty())
                .map(|row| format!("|{}|", row.replace('&', "|"))),
        )
        .join("\n"),
        false => line.to_owned(),
    };
    // What is left of a rule would end the table, and what is left of a table's end must.
    let kept = latex.lines().zip(plain.lines()).filter(|(was, is)| {
        !is.trim().is_empty() || was.trim().is_empty() || was.contains("\\end{tabular")
    });
    match latex.lines().count() == plain.lines().count() {
        true => Vec::from_iter(kept.map(|(_, is)| line(is))).join("\n"),
        false => {
            Vec::from_iter(plain.lines().filter(|is| !is.trim().is_empty()).map(line)).join("\n")
        }
    }
}
