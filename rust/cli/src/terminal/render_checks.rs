//! How outputs and their checks look.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anstyle::Style;
use heartwood_data::Request;
use heartwood_present::{self as present, Label};
use heartwood_project::Text;
use heartwood_protocol::Digest;
use heartwood_protocol::checks::{Checked, Rule, Verdict};
use heartwood_protocol::data::{Output, OutputReview, RunReview};
use heartwood_protocol::local::size;
use heartwood_protocol::methods::Releases;

use super::render::{BOLD, DIM, GREEN, RED, YELLOW};
use super::render_data::{command, notes, standing};
use super::safe;

const CHANGED: Style = Style::new().invert();
const SHOWN_LINES: usize = 60;
const LINE_CHARS: usize = 300;
const SHOWN_FINDINGS: usize = 20;
const SHOWN_TABLES: usize = 5;

pub(crate) fn review(RunReview { run, rule, needs_second_check, .. }: &RunReview) -> String {
    let empty =
        (run.outputs.is_empty() && run.ending.is_some()).then_some(present::release::NO_OUTPUTS);
    let notes = notes(run) + &String::from_iter(empty.map(|it| format!("{it}\n")));
    format!(
        "{BOLD}{}{BOLD:#}  {}\n{}\n{notes}Rule {rule}: {}.\nWhat you release reaches the project and the model. {}\n{}",
        run.id,
        command(run),
        safe::line(&standing(run)),
        present::checks::rule_terms(rule),
        present::checks::CHECKS_ADVISE,
        if *needs_second_check {
            format!("{}\n", present::checks::SECOND_CHECK)
        } else {
            String::new()
        }
    )
}

pub(crate) fn output(
    number: usize,
    OutputReview { output, checked, declared, corrections, rehearsed, .. }: &OutputReview,
    content: &str,
) -> String {
    let corrected = (!corrections.is_empty())
        .then(|| format!("Roles that the researcher corrected: {}", corrections.len()));
    let headed =
        checked.tables.iter().filter(|table| table.headings.iter().any(|it| !it.is_empty()));
    let roles = headed.take(SHOWN_TABLES).map(present::checks::roles);
    let asides = declared.iter().map(present::checks::declared).chain(roles).chain(corrected);
    let asides = asides.chain(rehearsed.map(|it| present::release::rehearsed(it).to_owned()));
    format!(
        "\n{BOLD}{number}. {}{BOLD:#} {DIM}{}, {}{DIM:#}\n{content}{}{}",
        safe::line(&output.name),
        size(output.bytes),
        output.sha256,
        String::from_iter(
            asides.map(|it| format!("  {DIM}{:.LINE_CHARS$}{DIM:#}\n", safe::line(&it)))
        ),
        verdict(checked)
    )
}

pub(crate) fn copy(copy: &Output, content: &str) -> String {
    format!("{} {DIM}{}{DIM:#}\n{content}", present::checks::SUPPRESSED_COPY, copy.sha256)
}

/// `text` is `None` for a file that is not text.
pub(crate) fn content(
    text: Option<&str>,
    rehearsed: Option<&str>,
    folder: &str,
    output: &Output,
) -> String {
    let lines = || text.unwrap_or_default().lines();
    let start = |text: &str| {
        String::from_iter(text.lines().take(SHOWN_LINES).map(|it| format!("{it:.LINE_CHARS$}\n")))
    };
    let (own, rehearsed) = (start(text.unwrap_or_default()), rehearsed.map(start));
    let (mut shown, mut line) = (String::new(), String::new());
    for (differs, piece) in present::release::differences(&own, rehearsed.as_ref().unwrap_or(&own))
    {
        match piece {
            "\n" => shown += &format!("   {DIM}│{DIM:#} {}\n", std::mem::take(&mut line)),
            _ if differs => line += &format!("{CHANGED}{}{CHANGED:#}", safe::code(piece)),
            _ => line += &safe::code(piece),
        }
    }
    if text.is_none()
        || output.name.to_lowercase().ends_with(".ipynb")
        || lines().count() > SHOWN_LINES
        || lines().any(|line| line.chars().count() > LINE_CHARS)
    {
        shown += &format!(
            "  {YELLOW}{}, or open {}/{}{YELLOW:#}\n",
            present::checks::NOT_ALL_SHOWN,
            safe::line(folder),
            output.name
        );
    }
    shown
}

fn verdict(Checked { verdict, findings, unexamined, notes, .. }: &Checked) -> String {
    let colour = match verdict {
        Verdict::Findings => RED,
        Verdict::Clear => GREEN,
        Verdict::Unexamined => YELLOW,
    };
    let mut text = format!(
        "  {colour}{}. {}{colour:#}\n",
        verdict.words(),
        present::checks::verdict_sentence(*verdict)
    );
    text.extend(
        findings
            .iter()
            .take(SHOWN_FINDINGS)
            .map(|it| format!("  {RED}! {}{RED:#}\n", safe::line(&it.message))),
    );
    if findings.len() > SHOWN_FINDINGS {
        text += &format!(
            "  {RED}! and {} more, which `--json` lists{RED:#}\n",
            findings.len() - SHOWN_FINDINGS
        );
    }
    text.extend(unexamined.iter().map(|it| format!("  {YELLOW}? {}{YELLOW:#}\n", safe::line(it))));
    text.extend(notes.iter().map(|note| format!("  {DIM}{}{DIM:#}\n", safe::line(note))));
    text
}

pub(crate) fn released(Releases { released }: &Releases) -> String {
    released.iter().map(|it| present::data::released(it) + "\n").collect()
}

pub(crate) fn rule(rule: Rule) -> String {
    format!("Rule {rule}: {}.\n", present::checks::rule_terms(&rule))
}

pub(crate) fn checks(results: &[(Cow<str>, Rule, Checked)]) -> String {
    let each = results.iter().map(|(file, _, checked)| {
        format!("{BOLD}{}{BOLD:#}\n{}", safe::line(file), verdict(checked))
    });
    let mut rules = Vec::from_iter(results.iter().map(|(_, it, _)| rule(*it)));
    rules.dedup();
    format!("{}\n{}{}\n", String::from_iter(each), rules.concat(), present::checks::CHECKS_ADVISE)
}

pub(crate) fn second_check(folder: &Path, request: &Request, review: &Digest) -> String {
    let content = |kind: &str, held: &Output| {
        let (file, mut start) = (Request::file(folder, kind, held), Vec::new());
        let read = File::open(&file).and_then(|it| it.take(1 << 20).read_to_end(&mut start));
        let text = read.ok().and_then(|_| Text::decode_start(&start)).map(|it| it.content);
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self::content(
            text.as_deref(),
            None,
            &folder.join(kind).to_string_lossy(),
            &Output { name, ..held.clone() },
        )
    };
    let who = request.requester.as_deref().unwrap_or("An account with no name");
    let lines = [
        Some(format!("{who} asks to release outputs of a run in {}.", request.project.display())),
        Some(format!("The command: {}", request.command)),
        request.reason.as_ref().map(|reason| format!("The reason given: {reason}")),
    ];
    let mut text = String::from_iter(lines.iter().flatten().map(|line| safe::line(line) + "\n"))
        + &rule(request.rule);
    text.extend(request.code.iter().map(|it| {
        format!("\n{BOLD}The code in {}{BOLD:#}\n{}", safe::line(&it.name), content("code", it))
    }));
    text.extend(
        (1..)
            .zip(&request.outputs)
            .map(|(number, it)| output(number, it, &content("outputs", &it.output))),
    );
    text + &format!("\nThe review's digest: {review}\n")
}
