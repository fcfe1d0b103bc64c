//! The review of outputs, and what a release rested on.

use heartwood_protocol::Grounds;
use heartwood_protocol::checks::{DeclaredOutput, MarkedTable, Role, Rule, Verdict};

use crate::Label;

pub const CHECKS_ADVISE: &str = "The checks only advise. They see one file at a time and what was \
    released before, and can miss what identifies someone. You decide what is safe to share.";
pub const SUPPRESSED_COPY: &str = "A suppressed copy, which is clear";
pub const NO_COPY: &str = "There is no suppressed copy of it. You can ask the agent to merge small groups, \
    to leave them out, or to write one table of counts to a CSV file.";
pub const NOT_ALL_SHOWN: &str = "Not all of it is shown. Look at it in the browser";
pub const ASK_REASON: &str =
    "Why is it safe to release despite the findings? Your reason is recorded";
pub const SECOND_CHECK: &str = "Here a second person has to check each release. Releasing asks them, and \
    you release again once they have signed.";

/// What a verdict asks of the researcher.
pub fn verdict_sentence(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Findings => "It breaks the rule, or may identify someone.",
        Verdict::Clear => "Every number in it was understood, and passed.",
        Verdict::Unexamined => "The checks could not judge all of it, so look at it yourself.",
    }
}

pub fn rule_title(rule: &Rule) -> &'static str {
    match rule {
        Rule::AllOfUs => "All of Us",
        Rule::Cms => "CMS",
        Rule::OpenSafely => "OpenSAFELY",
        Rule::Acro => "ACRO",
        Rule::Threshold(_) => "A threshold",
    }
}

pub fn rule_terms(rule: &Rule) -> String {
    let rounding = rule.rounding().map(|to| format!(", and the rest rounded to {to}"));
    let (least, most) = rule.small().into_inner();
    format!("no count from {least} to {most}{}", rounding.unwrap_or_default())
}

/// What the agent said of an output before the run.
pub fn declared(DeclaredOutput { file, purpose, columns }: &DeclaredOutput) -> String {
    let columns =
        Vec::from_iter(columns.iter().map(|(name, role)| format!("{name}: {}", role.name())));
    let columns =
        if columns.is_empty() { String::new() } else { format!(" ({})", columns.join(", ")) };
    format!("The agent says of {file}: {purpose}{columns}")
}

/// A column's heading, or its number if it has none. `column` counts from 0.
pub fn column_name(table: &MarkedTable, column: usize) -> String {
    Some(&table.headings[column])
        .filter(|it| !it.is_empty())
        .cloned()
        .unwrap_or_else(|| format!("column {}", column + 1))
}

/// The roles of a table's columns, in one line.
pub fn roles(table: &MarkedTable) -> String {
    let column = |at: usize| {
        let has = |role: &Role| {
            table.rows.iter().any(|row| row[at].role == *role && !row[at].text.is_empty())
        };
        let roles = Role::KNOWN.into_iter().chain([Role::Unknown]).filter(has).map(Role::name);
        Some(Vec::from_iter(roles).join(" or "))
            .filter(|it| !it.is_empty())
            .map(|it| format!("{}: {it}", column_name(table, at)))
    };
    let place = if table.place.is_empty() { String::new() } else { format!(" ({})", table.place) };
    format!(
        "Table {}{place} is read as {}",
        table.number,
        Vec::from_iter((0..table.headings.len()).filter_map(column)).join("; ")
    )
}

pub fn grounds(
    Grounds { rule, verdict, is_suppressed, reason, corrections, second_check }: &Grounds,
) -> Vec<String> {
    let lines = [
        is_suppressed
            .then(|| "It is a copy of what the run wrote, with cells suppressed.".to_owned()),
        Some(format!(
            "The checks' verdict under the rule {rule} was: {}.",
            verdict.words().to_lowercase()
        )),
        (*corrections > 0)
            .then(|| format!("Roles of cells that had been corrected: {corrections}.")),
        reason.as_ref().map(|reason| format!("The reason given: {reason}")),
        second_check.as_ref().map(|it| format!("Checked and signed by {}.", it.checker)),
    ];
    lines.into_iter().flatten().collect()
}
