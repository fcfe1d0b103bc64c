//! Where a file came from, and how its reproduction went, as lines.

use anstyle::Style;
use heartwood_present as present;
use heartwood_protocol::provenance::{Provenance, Reproduction, Step, Used};

use super::render::{self, BOLD, DIM, GREEN, RED, YELLOW};
use super::safe;

/// Of each kind, for one step.
const LISTED: usize = 15;
const GAP: &str = "               ";

pub(crate) fn why(
    Provenance { file, moved_from, steps, released_by, release, other_versions, .. }: &Provenance,
) -> String {
    let colour = if file.changed_since { YELLOW } else { Style::new() };
    let standing = format!("{colour}{}{colour:#}", present::provenance::standing(file));
    let mut text = format!(
        "{BOLD}{}{BOLD:#} {standing} {DIM}({}){DIM:#}.\n",
        safe::line(&file.path),
        present::provenance::short_digest(file)
    );
    text.extend(
        moved_from.iter().map(|path| safe::line(&present::provenance::moved_from(path)) + "\n"),
    );
    text.extend((1..).zip(steps).map(|(number, each)| step(number, each)));
    text.extend(
        released_by
            .iter()
            .map(|actor| format!("\n{}\n", safe::line(&present::provenance::released_by(actor)))),
    );
    text.extend(
        release.iter().flat_map(present::checks::grounds).map(|line| safe::line(&line) + "\n"),
    );
    text.extend(
        other_versions.iter().map(|it| safe::line(&present::provenance::other_version(it)) + "\n"),
    );
    text
}

fn step(number: usize, step: &Step) -> String {
    let place = present::provenance::place(step).map(|place| format!(", {place}"));
    let mut text = format!(
        "\n{BOLD}{number}. {}{BOLD:#} {DIM}({}{}){DIM:#}\n",
        safe::line(&step.title),
        render::time(&step.at),
        place.unwrap_or_default()
    );
    text.extend(
        step.command
            .iter()
            .flat_map(|command| command.lines())
            .map(|line| render::barred(line, BOLD)),
    );
    let request = step.request.iter().flat_map(|request| request.lines()).map(safe::line);
    text += &field("Request", request.collect());
    text += &field("Allowed by", vec![safe::line(&present::transcript::decider(&step.approver))]);
    for (label, files) in present::provenance::files(step) {
        text += &field(label, files.iter().map(used).collect());
    }
    text += &field(
        "Environment",
        step.environment
            .iter()
            .map(|found| safe::line(&present::provenance::environment(found)))
            .collect(),
    );
    text.extend(
        present::provenance::cautions(step)
            .map(|caution| format!("   {YELLOW}{caution}{YELLOW:#}\n")),
    );
    text
}

fn field(label: &str, mut lines: Vec<String>) -> String {
    if lines.len() > LISTED {
        let more = lines.drain(LISTED..).count();
        lines.push(format!("{DIM}and {more} more; `--json` gives them all{DIM:#}"));
    }
    match lines.is_empty() {
        true => String::new(),
        false => format!("   {DIM}{label:<12}{DIM:#}{}\n", lines.join(&format!("\n{GAP}"))),
    }
}

fn used(file: &Used) -> String {
    let changed = if file.changed_since {
        format!(" {YELLOW}changed since{YELLOW:#}")
    } else {
        String::new()
    };
    format!(
        "{} {DIM}{}{DIM:#}{changed}",
        safe::line(&file.path),
        present::provenance::short_digest(file)
    )
}

pub(crate) fn about_to_run(provenance: &Provenance) -> String {
    let line = |step: &Step| {
        format!("   {}\n", render::gist(step.command.as_ref().unwrap_or(&step.title)))
    };
    match provenance.not_reproducible {
        Some(_) => String::new(),
        None => format!(
            "Running this again, in a copy of the project:\n{}",
            provenance.steps.iter().map(line).collect::<String>()
        ),
    }
}

pub(crate) fn reproduction(found: &Reproduction) -> String {
    let (colour, verdict) =
        if found.matches { (GREEN, "Reproduced") } else { (RED, "Not reproduced") };
    let output = found
        .output
        .iter()
        .flat_map(|output| output.lines())
        .map(|line| render::barred(line, Style::new()));
    format!(
        "{}\n{colour}{verdict}:{colour:#} {}\n{}\n",
        output.collect::<String>(),
        safe::line(&found.path),
        safe::line(&found.explanation)
    )
}
