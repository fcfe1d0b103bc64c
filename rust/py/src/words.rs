//! What a notebook shows in the same words as the other interfaces.

use std::collections::HashMap;

use heartwood_present as present;
use heartwood_present::Label;
use heartwood_protocol::ReviewedScript;
use heartwood_protocol::checks::Verdict;
use heartwood_protocol::data::{Draft, DraftColumn, Rehearsed};
use heartwood_protocol::{Change, EntryKind, Status, UndoPlan, UndoStep, safe};
use pyo3::prelude::*;

use crate::parse;

/// Spells out the characters that would hide or reorder text, and keeps its line breaks.
#[pyfunction]
pub(crate) fn visible(text: &str, is_code: bool) -> String {
    match is_code {
        true => text.split('\n').map(safe::code).collect::<Vec<_>>().join("\n"),
        false => safe::prose(text),
    }
}

/// Each line that a reviewer reads, after its kind.
#[pyfunction]
pub(crate) fn diff_lines(hunks: &str) -> Vec<(&'static str, String)> {
    present::diff::lines(hunks).into_iter().map(|line| (line.kind, line.text)).collect()
}

/// What the researcher has to know of a change, in words.
#[pyfunction]
pub(crate) fn change_flags(change: &str) -> PyResult<Vec<&'static str>> {
    parse(change).map(|change: Change| present::changes::flags(&change))
}

/// What the researcher should know before accepting a stand-in.
#[pyfunction]
pub(crate) fn draft_cautions(draft: &str) -> PyResult<Vec<String>> {
    parse(draft).map(|draft: Draft| present::data::cautions(&draft))
}

/// What goes with a stand-in's tables, and with the references that it suggests.
#[pyfunction]
pub(crate) fn draft_words(draft: &str) -> PyResult<(&'static str, &'static str)> {
    parse(draft)
        .map(|draft: Draft| (present::data::legend(&draft), present::data::references(&draft)))
}

/// What a query reads, makes and costs.
#[pyfunction]
pub(crate) fn plan_words(plan: &str) -> PyResult<Vec<String>> {
    parse(plan).map(|plan| present::database::plan(&plan))
}

/// All that a column of a stand-in has from the data.
#[pyfunction]
pub(crate) fn real_values(column: &str) -> PyResult<Vec<String>> {
    parse(column).map(|column: DraftColumn| present::data::real(&column))
}

/// A script's path, and how it stands to its last run on the real data.
#[pyfunction]
pub(crate) fn script_words(script: &str) -> PyResult<String> {
    parse(script).map(|script: ReviewedScript| present::data::script(&script))
}

/// What can be typed about a run's outputs, and what that does.
#[pyfunction]
pub(crate) fn release_choices(review: &str) -> PyResult<Vec<(&'static str, String)>> {
    parse(review).map(|review| present::release::choices(&review))
}

/// What a typed line comes to, as JSON, which is null if it is no answer.
#[pyfunction]
pub(crate) fn release_answer(review: &str, line: &str) -> PyResult<String> {
    parse(review)
        .map(|review| serde_json::json!(present::release::answer(&review, line)).to_string())
}

/// What to know of a run, beside how it ended.
#[pyfunction]
pub(crate) fn run_notes(run: &str) -> PyResult<Vec<String>> {
    parse(run).map(|run| {
        present::release::notes(&run).into_iter().chain(present::release::kept(&run)).collect()
    })
}

/// `text` in pieces, each with whether it differs from what the rehearsal made.
#[pyfunction]
pub(crate) fn differences<'a>(text: &'a str, rehearsed: &'a str) -> Vec<(bool, &'a str)> {
    present::release::differences(text, rehearsed)
}

/// Sentences that every interface shows alike.
#[pyfunction]
pub(crate) fn sentences() -> HashMap<&'static str, &'static str> {
    HashMap::from([
        ("question", present::data::HELD_QUESTION),
        ("opening", present::data::AFTER_OPENING),
        ("approved", present::data::APPROVED),
        ("one-way", present::data::ONE_WAY),
        ("invented", present::data::INVENTED),
        ("removal", present::data::AFTER_REMOVAL),
        ("checks", present::checks::CHECKS_ADVISE),
        ("findings", present::checks::verdict_sentence(Verdict::Findings)),
        ("clear", present::checks::verdict_sentence(Verdict::Clear)),
        ("unexamined", present::checks::verdict_sentence(Verdict::Unexamined)),
        ("suppressed", present::checks::SUPPRESSED_COPY),
        ("same", present::release::rehearsed(Rehearsed::Same)),
        ("different", present::release::rehearsed(Rehearsed::Different)),
        ("absent", present::release::rehearsed(Rehearsed::Absent)),
        ("unshown", present::checks::NOT_ALL_SHOWN),
    ])
}

/// A step of the transcript in one line, if its kind has one.
#[pyfunction]
pub(crate) fn caption(entry: &str) -> PyResult<Option<String>> {
    let caption = present::transcript::caption(&parse::<EntryKind>(entry)?);
    Ok(caption.map(|caption| format!("{}{}", caption.title, caption.rest())))
}

#[pyfunction]
pub(crate) fn status_words(status: &str) -> PyResult<&'static str> {
    parse(status).map(|status: Status| status.words())
}

#[pyfunction]
pub(crate) fn step_cautions(step: &str) -> PyResult<Vec<&'static str>> {
    parse(step).map(|step| present::provenance::cautions(&step).collect())
}

#[pyfunction]
pub(crate) fn undo_sections(plan: &str) -> PyResult<Vec<(&'static str, Vec<String>)>> {
    let owned = |(step, paths): (UndoStep, Vec<&str>)| {
        (step.words(), paths.into_iter().map(str::to_owned).collect())
    };
    parse(plan).map(|plan: UndoPlan| {
        present::changes::undo_sections(&plan).into_iter().map(owned).collect()
    })
}
