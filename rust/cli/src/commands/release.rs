//! `data release`, `data correct` and `data rule`.

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_present::checks::{ASK_REASON, NO_COPY, column_name};
use heartwood_project::Text;
use heartwood_protocol::checks::{Correction, Rule, Verdict};
use heartwood_protocol::data::{Output, OutputReview, RunReview};
use heartwood_protocol::methods::{
    ChooseRule, CorrectRole, ListData, OutputChoice, ReadOutput, ReleaseOutput, ReleaseOutputs,
    ReviewRun,
};
use heartwood_protocol::{Code, Digest, Result};
use serde_json::json;

use super::Context;
use super::data::can_ask;
use crate::args::Correct;
use crate::terminal::{self, render_checks as render};

pub(super) fn run(
    context: &Context,
    id: Option<String>,
    sha256: Vec<Digest>,
    rule: Option<Rule>,
    reason: Option<String>,
) -> Result<()> {
    if let Some(run) = id.clone().filter(|_| !sha256.is_empty()) {
        let done = context.client.call(ReleaseOutputs { run, sha256, rule, reason })?;
        context.output.either(&done, || done.released.iter().map(render::released).collect());
        return Ok(());
    }
    let review = context.client.call(ReviewRun { run: id, rule })?;
    if context.output.json {
        context.output.either(&review, String::new);
        return Ok(());
    }
    terminal::print(&render::review(&review));
    for each in &review.outputs {
        terminal::print(&shown(context, &review, each)?);
        if let Some(chosen) = can_ask(context).then(|| ask(&review, each)).flatten() {
            terminal::print(&release_with_reason(context, chosen)?);
        }
    }
    if !can_ask(context) && !review.outputs.is_empty() {
        terminal::print(&format!(
            "\nNothing was released. To release one:  heartwood data release {} --rule {} --sha256 DIGEST\n",
            review.run.id, review.rule
        ));
    }
    Ok(())
}

fn ask(
    review: &RunReview,
    OutputReview { output, checked, suppressed, .. }: &OutputReview,
) -> Option<OutputChoice> {
    if let Some(copy) =
        suppressed.as_ref().filter(|_| terminal::confirm("Release the suppressed copy?"))
    {
        return Some(review.choose(copy));
    }
    let despite = match checked.verdict {
        Verdict::Findings => " as it is, despite the findings",
        Verdict::Unexamined => ", having looked at what the checks could not",
        Verdict::Clear => "",
    };
    terminal::confirm(&format!("Release {}{despite}?", output.name)).then(|| review.choose(output))
}

/// Asks for a reason if the release takes one.
fn release_with_reason(context: &Context, choice: OutputChoice) -> Result<String> {
    let refusal = match release(context, choice.clone()) {
        Err(error) if error.code == Code::NeedsReason => error,
        other => return Ok(other?.0),
    };
    terminal::print(&terminal::render::warning(&refusal.message));
    // It follows a run of questions that take a yes or a no.
    let is_reason =
        |it: &String| !["", "y", "yes", "n", "no"].contains(&&*it.trim().to_lowercase());
    match terminal::ask(ASK_REASON, None).filter(is_reason) {
        None => Ok("Not released, since no reason was given.\n".to_owned()),
        reason => Ok(release(context, OutputChoice { reason, ..choice })?.0),
    }
}

/// What to say of it, and its path if it was released. A wait for a second checker ends no review.
pub(super) fn release(context: &Context, choice: OutputChoice) -> Result<(String, Option<String>)> {
    match context.client.call(ReleaseOutput(choice)) {
        Ok(released) => Ok((render::released(&released), Some(released.path))),
        Err(error) if error.code == Code::NeedsSecondCheck => {
            Ok((terminal::render::warning(&format!("{}; {}", error.message, error.hint)), None))
        }
        Err(error) => Err(error),
    }
}

/// One output with its findings, and its suppressed copy.
pub(super) fn shown(context: &Context, review: &RunReview, each: &OutputReview) -> Result<String> {
    let content = |output: &Output| -> Result<String> {
        let base64 = context.client.call(ReadOutput(review.choose(output)))?.base64;
        let text = Text::decode_start(&BASE64_STANDARD.decode(base64).unwrap_or_default());
        Ok(render::content(text.map(|text| text.content).as_deref(), &review.folder, output))
    };
    let copy =
        each.suppressed.as_ref().map(|copy| content(copy).map(|text| render::copy(copy, &text)));
    let advice = (each.checked.verdict == Verdict::Findings).then(|| format!("  {NO_COPY}\n"));
    Ok(render::output(each, &content(&each.output)?)
        + &copy.transpose()?.or(advice).unwrap_or_default())
}

pub(super) fn correct(
    context: &Context,
    Correct { id, output, column, role, row, table, checks, .. }: Correct,
) -> Result<()> {
    let missing = |what: String| {
        Code::BadInput.says(what, format!("run `heartwood data release {id}` to see what there is"))
    };
    let review = context.client.call(ReviewRun { run: Some(id.clone()), rule: checks.rule })?;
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
    let text = shown(context, &review, &review.outputs[at])?;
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
