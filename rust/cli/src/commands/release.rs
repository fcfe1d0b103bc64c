//! `data release`, `data correct` and `data rule`.

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_exec::action::notebook;
use heartwood_present::checks::{NO_COPY, column_name};
use heartwood_present::release::{self as words, Answer};
use heartwood_project::Text;
use heartwood_protocol::checks::{Correction, Rule, Verdict};
use heartwood_protocol::data::{Output, RunReview};
use heartwood_protocol::methods::{
    ChooseRule, CorrectRole, DeclineRun, ListData, ReadOutput, ReleaseOutputs, ReviewRun,
};
use heartwood_protocol::{Code, Result};
use serde_json::json;

use super::Context;
use super::data::can_ask;
use crate::args::Correct;
use crate::terminal::{self, render_checks as render, render_data};

pub(super) const DECLINED: &str = "Nothing was released.\n";

/// What became of an answer, in words.
pub(super) enum Taken {
    Decided(String),
    /// The question stands.
    Again(String),
}

pub(super) fn run(context: &Context, run: Option<String>, rule: Option<Rule>) -> Result<()> {
    let review = context.client.call(ReviewRun { run, rule, proposed: None })?;
    if context.output.json {
        context.output.either(&review, String::new);
        return Ok(());
    }
    terminal::print(&all_shown(context, &review)?);
    if review.outputs.is_empty() {
        return Ok(());
    } else if !can_ask(context) {
        terminal::print(&format!(
            "\nNothing was released. To release one:  heartwood data release {} --rule {} --sha256 DIGEST\n",
            review.run.id, review.rule
        ));
        return Ok(());
    }
    terminal::print(&question(&review));
    loop {
        let typed = terminal::answer_to("Release? [y/N] ");
        match words::answer(&review, &typed)
            .map(|answer| take(context, &review, answer))
            .transpose()?
        {
            Some(Taken::Decided(said)) => break terminal::print(&said),
            Some(Taken::Again(why)) => terminal::print(&why),
            None if typed.trim().is_empty() => break terminal::print(DECLINED),
            None => terminal::print("That is not one of the answers above.\n"),
        }
    }
    Ok(())
}

pub(super) fn question(review: &RunReview) -> String {
    let choices = words::choices(review);
    let choices = choices.iter().map(|(typed, meaning)| (*typed, meaning.as_str()));
    format!("\n{}", render_data::choices("What may the model see?", choices))
}

pub(super) fn take(context: &Context, review: &RunReview, answer: Answer) -> Result<Taken> {
    let (client, run, rule) = (&context.client, review.run.id.clone(), Some(review.rule));
    Ok(match answer {
        Answer::Again { why } => Taken::Again(why + "\n"),
        Answer::Decline { note } => {
            review.run.proposed.iter().try_for_each(|_| {
                client.call(DeclineRun { run: Some(run.clone()), note: note.clone() }).map(drop)
            })?;
            Taken::Decided(DECLINED.to_owned())
        }
        Answer::Release { sha256, reason } => {
            match client.call(ReleaseOutputs { run, sha256, rule, reason, note: None }) {
                Ok(done) => Taken::Decided(render::released(&done)),
                // Together, or beside a later release, they can have a finding that none showed.
                Err(error) if error.code == Code::NeedsReason => {
                    Taken::Again(terminal::render::warning(&error.message) + words::ANYWAY + "\n")
                }
                Err(error) if error.code == Code::NeedsSecondCheck => Taken::Again(
                    terminal::render::warning(&format!("{}; {}", error.message, error.hint)),
                ),
                Err(error) => return Err(error),
            }
        }
    })
}

pub(super) fn all_shown(context: &Context, review: &RunReview) -> Result<String> {
    let outputs = (0..review.outputs.len()).map(|at| shown(context, review, at));
    Ok(render::review(review) + &outputs.collect::<Result<String>>()?)
}

/// One output with its findings, and its suppressed copy.
fn shown(context: &Context, review: &RunReview, at: usize) -> Result<String> {
    let (each, text) = (&review.outputs[at], |base64: String| {
        Text::decode_start(&BASE64_STANDARD.decode(base64).unwrap_or_default()).map(|it| it.content)
    });
    let content = |output: &Output| -> Result<String> {
        let read = context.client.call(ReadOutput(review.choose(output)))?;
        let texts = [Some(read.base64), read.rehearsed_base64].map(|it| it.and_then(text));
        let [own, rehearsed] = texts.map(|it| it.map(|it| notebook::readable(&output.name, it)));
        Ok(render::content(own.as_deref(), rehearsed.as_deref(), &review.folder, output))
    };
    let copy =
        each.suppressed.as_ref().map(|copy| content(copy).map(|text| render::copy(copy, &text)));
    let advice = (each.checked.verdict == Verdict::Findings).then(|| format!("  {NO_COPY}\n"));
    Ok(render::output(at + 1, each, &content(&each.output)?)
        + &copy.transpose()?.or(advice).unwrap_or_default())
}

pub(super) fn correct(
    context: &Context,
    Correct { id, output, column, role, row, table, checks, .. }: Correct,
) -> Result<()> {
    let missing = |what: String| {
        Code::BadInput.says(what, format!("run `heartwood data release {id}` to see what there is"))
    };
    let review = context.client.call(ReviewRun {
        run: Some(id.clone()),
        rule: checks.rule,
        proposed: None,
    })?;
    let at = review.outputs.iter().position(|it| it.output.name == output);
    let at = at.ok_or_else(|| missing(format!("the run has no output `{output:.100}`")))?;
    let correction = column.zip(role).map(|(name, role)| {
        let read = review.outputs[at].checked.tables.iter().find(|it| it.number == table);
        let named = read.and_then(|it| {
            (0..it.headings.len()).find(|at| column_name(it, *at).eq_ignore_ascii_case(&name))
        });
        let column = named.map(|at| at + 1).or(name.parse().ok());
        column
            .map(|column| Correction { table, column, row, role })
            .ok_or_else(|| missing(format!("its table {table} has no column `{name:.100}`")))
    });
    let (sha256, correction) = (review.outputs[at].output.sha256.clone(), correction.transpose()?);
    let review = context.client.call(CorrectRole {
        run: id.clone(),
        sha256,
        rule: checks.rule,
        correction,
    })?;
    let text = shown(context, &review, at)?;
    context.output.either(&review, || text);
    Ok(())
}

pub(super) fn rule(context: &Context, chosen: Option<Rule>) -> Result<()> {
    let data = match chosen {
        Some(rule) => context.client.call(ChooseRule { rule })?,
        None => context.client.call(ListData {})?,
    };
    let pinned =
        if data.is_rule_pinned { "This deployment's policy allows no other.\n" } else { "" };
    context.output.either(&json!({ "rule": data.rule, "is_pinned": data.is_rule_pinned }), || {
        render::rule(data.rule) + pinned
    });
    data.problem.iter().filter(|_| chosen.is_some()).for_each(|it| terminal::complain(it, false));
    Ok(())
}
