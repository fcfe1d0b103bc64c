//! `changes` and `undo`.

use heartwood_present::Label;
use heartwood_present::changes::{NAMED, undo_sections};
use heartwood_protocol::methods::{ListChanges, PlanUndo};
use heartwood_protocol::{Change, Code, Command, Exit, Result, UndoPlan, UndoStep};
use serde_json::json;

use super::Context;
use crate::terminal::{confirm, render, safe};

pub(super) fn list(context: &Context, file: Option<String>) -> Result<Exit> {
    let changes = fetch(context, file.as_deref())?;
    context.output.either(&json!({ "changes": changes }), || words(&changes, file.as_deref()));
    Ok(Exit::Done)
}

pub(super) fn listing(context: &Context) -> Result<String> {
    let changes = fetch(context, None)?;
    let more =
        "\nType /why FILE to see where a file came from, or /reproduce FILE to make it again.\n";
    Ok(words(&changes, None) + if changes.is_empty() { "" } else { more })
}

fn fetch(context: &Context, file: Option<&str>) -> Result<Vec<Change>> {
    context.require_settings()?;
    let path = file.map(|file| {
        let path = std::path::Path::new(file);
        let relative = path
            .strip_prefix(context.project.root())
            .or_else(|_| path.strip_prefix("."))
            .unwrap_or(path);
        relative.to_string_lossy().trim_end_matches('/').to_owned()
    });
    Ok(context.client.call(ListChanges { session: context.session.clone(), path })?.changes)
}

fn words(changes: &[Change], file: Option<&str>) -> String {
    let line = |change: &Change| {
        render::change(change) + &change.diff.as_deref().map(render::diff).unwrap_or_default()
    };
    let action = |changes: &[Change]| {
        format!(
            "{}\n{}",
            heartwood_present::changes::author(&changes[0]),
            changes.iter().map(line).collect::<String>()
        )
    };
    match (changes, file) {
        ([], None) => "This session has no changes that can still be undone.\n".to_owned(),
        ([], Some(file)) => format!(
            "This session has no change to {} that can still be undone.\n",
            safe::line(file)
        ),
        _ => {
            changes.chunk_by(|a, b| a.action == b.action).map(action).collect::<Vec<_>>().join("\n")
        }
    }
}

pub(super) fn plan(context: &Context) -> Result<UndoPlan> {
    context.require_settings()?;
    context.client.call(PlanUndo { session: context.session.clone() })
}

pub(super) fn undo(
    context: &Context,
    yes: bool,
    skip_edited: bool,
    pass_over: bool,
) -> Result<Exit> {
    let plan = plan(context)?;
    context.output.text(&describe(&plan));
    let will_be_refused = plan.require_leave(skip_edited, pass_over).is_err();
    let (question, hint) = match plan.is_blocked() {
        true => ("\nKeep this set for good?", "add `--yes` to keep the set for good"),
        false => ("\nUndo this?", "add `--yes` to undo it"),
    };
    if !(yes || will_be_refused || (!context.output.json && confirm(question))) {
        let error =
            Code::NeedsConsent.says("the undo was not confirmed, so nothing was changed", hint);
        context.output.either(
            &json!({ "undone": false, "set": plan.set, "files": plan.files, "error": error }),
            String::new,
        );
        crate::terminal::complain(&error, true);
        return Ok(error.code.exit());
    }
    let said = carry_out(context, &plan, skip_edited, pass_over)?;
    context.output.either(
        &json!({ "undone": !plan.is_blocked(), "set": plan.set, "files": plan.files }),
        || said,
    );
    Ok(Exit::Done)
}

/// Returns what to say of it.
pub(super) fn carry_out(
    context: &Context,
    plan: &UndoPlan,
    skip_edited: bool,
    pass_over: bool,
) -> Result<String> {
    let set = plan.set.clone();
    context.client.call(context.command(Command::Undo { set, skip_edited, pass_over })?)?;
    Ok(match plan.acts() {
        true => format!(
            "\nUndone. What was taken away stays in .heartwood/cache/undone/{} for five undos.\n",
            plan.set
        ),
        false => "\nNo file was changed. Another undo goes on to the set before.\n".to_owned(),
    })
}

pub(super) fn describe(plan: &UndoPlan) -> String {
    let section = |(step, paths): (UndoStep, Vec<&str>)| {
        let named = paths.iter().take(NAMED).map(|path| format!("  {}\n", safe::line(path)));
        let more = (paths.len() > NAMED).then(|| format!("  and {} more\n", paths.len() - NAMED));
        format!("\n{}:\n{}", step.words(), String::from_iter(named.chain(more)))
    };
    let sections: String = undo_sections(plan).into_iter().map(section).collect();
    let sections =
        if sections.is_empty() { "\nEverything is as it was already.\n" } else { &sections };
    let what = if plan.is_repair { "applied repair" } else { "set of actions that changed files" };
    format!("Undoing the last {what} ({}).\n{sections}", plan.set)
}
