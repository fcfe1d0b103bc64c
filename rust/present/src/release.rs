//! The one decision about a run's outputs, as it is asked and answered in words.

use std::time::Duration;

use heartwood_protocol::Digest;
use heartwood_protocol::checks::Verdict;
use heartwood_protocol::data::{OutputReview, Rehearsed, Run, RunReview};
use serde::Serialize;
use similar::{ChangeTag, TextDiff};

use crate::checks::ASK_REASON;

pub const GO_ON: &str = "Go on.";
pub const ANYWAY: &str =
    "To release it all the same, type `anyway`, its number and why it is safe.";
const WHICH: &str =
    "Say which, by the number of an output that has not been released. Join several with commas.";
pub const NO_OUTPUTS: &str = "It printed nothing, and wrote no file.";

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    Release {
        sha256: Vec<Digest>,
        reason: Option<String>,
    },
    Decline {
        note: Option<String>,
    },
    /// Why the question stands.
    Again {
        why: String,
    },
}

/// What can be typed, and what that does. Outputs are numbered from 1.
pub fn choices(review: &RunReview) -> Vec<(&'static str, String)> {
    let safe = Vec::from_iter(waiting(review).filter_map(|(_, each)| {
        let name = &each.output.name;
        safe(review, each).map(|_| {
            if each.suppressed.is_some() {
                format!("the suppressed copy of {name}")
            } else {
                name.clone()
            }
        })
    }));
    let has = |verdict| waiting(review).any(|(_, each)| each.checked.verdict == verdict);
    let (too, is_agents) =
        (if safe.is_empty() { "" } else { "those, and " }, review.run.proposed.is_some());
    let choices = [
        (review.outputs.is_empty() && is_agents)
            .then(|| ("y", "tell the agent to go on".to_owned())),
        (!safe.is_empty())
            .then(|| ("y", format!("release what is clear: {}", crate::data::first(&safe)))),
        (safe.len() > 1).then(|| ("y 1,2", "release only those with these numbers".to_owned())),
        has(Verdict::Unexamined).then(|| {
            (
                "anyway N",
                format!("release {too}number N: I have looked at what the checks could not"),
            )
        }),
        has(Verdict::Findings).then(|| {
            ("anyway N REASON", format!("release {too}number N as it is, despite the findings"))
        }),
        Some(("n", "keep it all from the model".to_owned())),
        is_agents.then(|| ("n NOTE", "the same, and tell the agent what to do".to_owned())),
    ];
    choices.into_iter().flatten().collect()
}

/// `None` if the line is no answer.
pub fn answer(review: &RunReview, line: &str) -> Option<Answer> {
    let (word, rest) = first_word(line);
    let text = |it: &str| Some(it.to_owned()).filter(|it| !it.is_empty());
    let again = |why: &str| Answer::Again { why: why.to_owned() };
    let is_numbers = |it: &str| it.chars().all(|c| c.is_ascii_digit() || ", ".contains(c));
    let numbered = |numbers: &str| {
        let numbers = numbers.split([',', ' ']).filter(|it| !it.is_empty());
        let found =
            numbers.map(|it| Some(waiting(review).find(|(at, _)| it.parse() == Ok(*at))?.1));
        found.collect::<Option<Vec<_>>>().filter(|found| !found.is_empty())
    };
    let release = |chosen: Vec<&Digest>, reason| Answer::Release {
        sha256: chosen.into_iter().cloned().collect(),
        reason,
    };
    Some(match (word.to_lowercase().as_str(), rest) {
        ("n", _) | ("no", "") => Answer::Decline { note: text(rest) },
        ("y" | "yes", "") if review.outputs.is_empty() => Answer::Decline { note: text(GO_ON) },
        ("y" | "yes", "") => {
            match Vec::from_iter(waiting(review).filter_map(|(_, it)| safe(review, it))) {
                safe if safe.is_empty() => again("Nothing is clear, so a yes is not enough."),
                safe => release(safe, None),
            }
        }
        ("y" | "yes", _) if is_numbers(rest) => {
            match numbered(rest).map(|meant| meant.iter().map(|it| safe(review, it)).collect()) {
                None => again(WHICH),
                Some(None) => again("Not all of those are clear, so a yes is not enough."),
                Some(Some(safe)) => release(safe, None),
            }
        }
        // A message may start with this word too, and a reason with a number.
        ("anyway", _) if is_numbers(first_word(rest).0) => {
            let (numbers, reason) = first_word(rest);
            let Some(meant) = numbered(numbers) else { return Some(again(WHICH)) };
            if reason.is_empty() && meant.iter().any(|it| it.checked.verdict == Verdict::Findings) {
                return Some(again(&format!("{ASK_REASON}. Type it after the number.")));
            }
            let chosen = waiting(review).filter_map(|(_, each)| {
                match meant.iter().any(|it| std::ptr::eq(*it, each)) {
                    true => Some(&each.output.sha256),
                    false => safe(review, each),
                }
            });
            release(chosen.collect(), text(reason))
        }
        _ => return None,
    })
}

fn first_word(text: &str) -> (&str, &str) {
    text.trim().split_once(' ').map_or((text.trim(), ""), |(word, rest)| (word, rest.trim()))
}

/// The outputs that have not been released as they are, with their numbers.
fn waiting(review: &RunReview) -> impl Iterator<Item = (usize, &OutputReview)> {
    (1..).zip(&review.outputs).filter(|(_, each)| !is_released(review, &each.output.sha256))
}

/// The output if it is clear, or else its suppressed copy.
fn safe<'a>(review: &RunReview, each: &'a OutputReview) -> Option<&'a Digest> {
    let own = (each.checked.verdict == Verdict::Clear).then_some(&each.output);
    own.or(each.suppressed.as_ref()).map(|it| &it.sha256).filter(|it| !is_released(review, it))
}

fn is_released(review: &RunReview, sha256: &Digest) -> bool {
    review.run.released.iter().any(|released| released.sha256 == *sha256)
}

pub fn rehearsed(rehearsed: Rehearsed) -> &'static str {
    match rehearsed {
        Rehearsed::Same => {
            "The rehearsal on the stand-in made the very same, so it may not come from the data."
        }
        Rehearsed::Different => {
            "It differs from the rehearsal's, and any words and numbers that differ are highlighted."
        }
        Rehearsed::Absent => "The rehearsal made no such file.",
    }
}

/// What to know of a run, beside how it ended.
pub fn notes(run: &Run) -> Vec<String> {
    let failed = run.rehearsal.as_ref().filter(|it| *it != "succeeded");
    let failed = failed.map(|ending| format!("Its rehearsal on the stand-in {ending}."));
    failed.into_iter().chain(run.cautions.clone()).chain(crate::data::left_out(run)).collect()
}

/// The datasets that it has filled.
pub fn kept(run: &Run) -> Option<String> {
    let is_left_out = |name: &&String| {
        run.left_out_files.iter().any(|it| it.name.strip_prefix("$HEARTWOOD_KEEP/") == Some(name))
    };
    let names = Vec::from_iter(
        run.keeps.iter().filter(|it| run.status == Some(0) && !is_left_out(it)).cloned(),
    );
    (!names.is_empty())
        .then(|| format!("Kept for later runs, and hidden from the model: {}.", names.join(", ")))
}

/// `text` in pieces, each with whether it differs from what the rehearsal made.
pub fn differences<'a>(text: &'a str, rehearsed: &'a str) -> Vec<(bool, &'a str)> {
    let (old, new) = (words(rehearsed), words(text));
    let diff = TextDiff::configure().timeout(Duration::from_millis(200)).diff_slices(&old, &new);
    let changes = diff.iter_all_changes().filter(|change| change.tag() != ChangeTag::Delete);
    changes
        .map(|it| (it.tag() == ChangeTag::Insert && !it.value().trim().is_empty(), it.value()))
        .collect()
}

/// A number is one word, and so is each character between words.
fn words(mut text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(first) = text.chars().next() {
        let end =
            text.find(|c: char| !c.is_alphanumeric() && !"._-".contains(c)).unwrap_or(text.len());
        let word;
        (word, text) = text.split_at(end.max(first.len_utf8()));
        words.push(word);
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_words_that_differ_are_marked_and_none_is_lost() {
        let text = "site,n\nEast,40.5 é\nTotal,137\n";
        let pieces = differences(text, "site,n\nsite_1,40.25 é\nTotal,137\nMore,1\n");
        assert_eq!(String::from_iter(pieces.iter().map(|it| it.1)), text);
        assert_eq!(
            Vec::from_iter(pieces.iter().filter(|it| it.0).map(|it| it.1)),
            ["East", "40.5"]
        );
    }
}
