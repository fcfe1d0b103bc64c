//! How things look. Heartwood's own words start at the margin; anything that a model or a file
//! wrote is indented or behind a bar, so that it cannot pass for them.

use std::path::Path;

use anstyle::{AnsiColor, Style};
use heartwood_present as present;
use heartwood_present::{Label, Tone};
use heartwood_project::ModelSettings;
use heartwood_protocol::visibility::Sees;
use heartwood_protocol::{
    Action, Change, Diagnostic, FileKind, Listed, Pending, PlanItem, PlanStatus, ReviewMode,
    SandboxTier, SessionId, Status, VERSION, View,
};
use serde::Serialize;

use super::safe;

pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const GREEN: Style = AnsiColor::Green.on_default();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(super) const RED: Style = AnsiColor::Red.on_default();

/// Of a file: more than anyone reads in a terminal.
pub(crate) const SHOWN_BYTES: u64 = 1 << 20;
pub(crate) const CUT_SHORT: &str = "Only the first 1 MiB of this file is shown.";

/// A review longer than a small screen ends with a list of what is in it.
const SCREEN_LINES: usize = 20;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Health {
    Ok,
    Warning,
    Fault,
}

pub(crate) fn banner(
    root: &Path,
    model: &ModelSettings,
    session: &SessionId,
    (tier, review): (SandboxTier, ReviewMode),
    sees: &Sees,
    storage: Option<String>,
) -> String {
    let data = format!("  Sees     {} (/data says more)\n", sees.headline);
    let colour = if tier == SandboxTier::None { YELLOW } else { Style::new() };
    format!(
        "\n{BOLD}Heartwood {VERSION}{BOLD:#}\n  Project  {}\n  Session  {session}\n  Model    {}\n  \
         Actions  {colour}{}{colour:#}\n  Review   {}\n{data}{}\n\
         Say what you would like done. /help lists commands.\n",
        safe::line(&root.to_string_lossy()),
        self::model(model),
        sandbox(tier),
        review_mode(review),
        storage.as_deref().map(warning).unwrap_or_default(),
    )
}

pub(crate) fn sandbox(tier: SandboxTier) -> String {
    match tier {
        SandboxTier::None => {
            "unsandboxed: a command that you allow can do anything you can".to_owned()
        }
        tier => format!("sandboxed ({}): they can change only the project", tier.name()),
    }
}

pub(crate) fn review_mode(mode: ReviewMode) -> &'static str {
    match mode {
        ReviewMode::AskEveryTime => "you review every action before it runs",
        ReviewMode::AutoApproveLowRisk => {
            "low-risk actions run unasked, and the model sees their output"
        }
    }
}

pub(crate) fn change(change: &Change) -> String {
    let verb = change.kind.words().to_lowercase();
    let flags: String = present::changes::flags(change)
        .iter()
        .map(|flag| format!(" {RED}({flag}){RED:#}"))
        .collect();
    format!("   {DIM}{verb:<8}{DIM:#}{}{flags}\n", safe::line(&change.path))
}

pub(crate) fn listed(entry: &Listed) -> String {
    let (size, slash) = match entry.kind {
        FileKind::Folder => (String::new(), "/"),
        FileKind::Link => ("link".to_owned(), ""),
        FileKind::File | FileKind::Other => (entry.size(), ""),
    };
    format!("{size:>9}  {}{slash}\n", safe::line(&entry.name))
}

pub(crate) fn model(model: &ModelSettings) -> String {
    safe::line(&match model.base_url.address() {
        Some(address) => format!("{} at {address}", model.id),
        None => format!("{}, run by Heartwood", model.id),
    })
}

pub(crate) fn session_line(view: &View) -> String {
    summary_line(&view.session_id, view.name.as_deref(), view.status, view.updated_at.as_deref())
}

pub(crate) fn summary_line(
    id: &SessionId,
    name: Option<&str>,
    status: Status,
    updated_at: Option<&str>,
) -> String {
    let name = name.map(|name| format!(" ({})", safe::line(name))).unwrap_or_default();
    let status = match status {
        Status::Idle => "idle",
        Status::Running => "running",
        Status::WaitingForReview => "waiting for review",
        Status::Paused => "paused",
        Status::Failed => "failed",
    };
    let when = updated_at.map(|at| format!("; last active {}", time(at))).unwrap_or_default();
    format!("Session {id}{name}: {status}{when}\n")
}

pub(super) fn time(at: &str) -> String {
    safe::line(&present::text::time(at))
}

pub(super) fn gist(command: &str) -> String {
    let (first, is_cut) = present::text::gist(command, 60);
    safe::line(&first) + if is_cut { " ..." } else { "" }
}

pub(super) fn colour(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Good => GREEN,
        Tone::Caution => YELLOW,
        Tone::Bad => RED,
    }
}

pub(super) fn label(value: &impl Label) -> String {
    format!("{0}{1}{0:#}", colour(value.tone()), value.words())
}

pub(crate) fn jobs(view: &View) -> String {
    let names: Vec<_> = view.jobs.iter().map(|job| job.name.as_str()).collect();
    if names.is_empty() { String::new() } else { format!("Jobs under way: {}\n", names.join(", ")) }
}

pub(crate) fn plan(items: &[PlanItem]) -> String {
    let line = |item: &PlanItem| {
        let (mark, style) = match item.status {
            PlanStatus::Todo => (" ", Style::new()),
            PlanStatus::InProgress => (">", BOLD),
            PlanStatus::Done => ("x", DIM),
        };
        format!("  {style}[{mark}] {}{style:#}\n", safe::line(&item.title))
    };
    let lines: String = items.iter().map(line).collect();
    if items.is_empty() {
        lines
    } else {
        format!("\n{BOLD}{}{BOLD:#}\n{lines}", present::transcript::PLAN)
    }
}

pub(crate) fn usage(view: &View) -> String {
    present::usage::lines(view).into_iter().map(|line| line + "\n").collect()
}

pub(crate) fn reply(text: &str) -> String {
    format!("{}{}\n", reply_heading(), indented(text))
}

pub(super) fn reply_heading() -> String {
    format!("\n{BOLD}Agent{BOLD:#}\n  ")
}

pub(crate) fn indented(text: &str) -> String {
    safe::prose(text).replace('\n', "\n  ")
}

/// What the session waits for, if anything.
pub(crate) fn standing(view: &View) -> String {
    let waits =
        view.jobs.iter().any(|job| job.is_real).then(|| warning(present::jobs::COMMANDS_WAIT));
    match (&view.pending, view.status) {
        (Some(pending), _) => review(pending) + &String::from_iter(waits),
        (_, Status::Running) => "\nThe agent is working.\n".to_owned(),
        (_, Status::Paused) => format!("\n{BOLD}Paused.{BOLD:#}\n"),
        _ => String::new(),
    }
}

/// What to run next, for someone who is not in a conversation.
pub(crate) fn next_commands(view: &View) -> String {
    let heartwood = view.session_id.command();
    match (&view.pending, view.status) {
        (Some(Pending { id, .. }), _) => {
            format!(
                "\nTo allow:   {heartwood} allow {id}\nTo reject:  {heartwood} reject {id} --reason \"what to do instead\"\n"
            )
        }
        (_, Status::Idle) if !view.quarantined.is_empty() => {
            "\nTo review and release its outputs:  heartwood data release\n".to_owned()
        }
        (_, Status::Paused) if view.error.is_none() => format!("To go on:  {heartwood} resume\n"),
        _ => String::new(),
    }
}

/// What to type next, in a conversation.
pub(crate) fn question(status: Status, wants_reason: bool) -> String {
    match status {
        Status::Running => String::new(),
        Status::WaitingForReview if wants_reason => {
            format!("{BOLD}What should the agent do instead?{BOLD:#} (Enter to skip) ")
        }
        Status::WaitingForReview => format!("\n{BOLD}Allow (a) or reject (r)?{BOLD:#} "),
        Status::Paused => format!(
            "{DIM}Type /resume to go on, or a message to change course.{DIM:#}\n\n{BOLD}You>{BOLD:#} "
        ),
        Status::Idle | Status::Failed => format!("\n{BOLD}You>{BOLD:#} "),
    }
}

/// A line that came from a pipe, as it would look had it been typed.
pub(crate) fn echo(line: &str) -> String {
    safe::line(line) + "\n"
}

pub(super) fn review(set: &Pending) -> String {
    let heading = present::transcript::review_heading(set);
    let confined = if set.sandbox == SandboxTier::None { "unsandboxed" } else { "sandboxed" };
    let numbered = || (1..).zip(&set.actions);
    let mut text = format!("\n{BOLD}{heading}{BOLD:#} {DIM}({}, {confined}){DIM:#}\n", set.id);
    text.extend(numbered().map(|(number, action)| card(number, action)));
    if text.lines().count() > SCREEN_LINES {
        text += "\nIn all (scroll up to read each one):\n";
        text.extend(numbered().map(|(number, action)| {
            let body = action.preview.command.as_ref().or(action.preview.diff.as_ref());
            let lines =
                body.map_or(0, |body| body.lines().filter(|line| !line.starts_with("@@")).count());
            let length = if lines > 1 { format!(" ({lines} lines)") } else { String::new() };
            format!("  {number}. {}{length}\n", safe::line(&action.preview.title))
        }));
    }
    text
}

fn card(number: usize, Action { preview, risk, risk_reason, .. }: &Action) -> String {
    let mut text = format!(
        "\n{BOLD}{number}. {}{BOLD:#}\n   {}: {}\n",
        safe::line(&preview.title),
        label(risk),
        safe::line(risk_reason)
    );
    text.extend(
        preview
            .warning
            .iter()
            .map(|warning| format!("   {YELLOW}{}{YELLOW:#}\n", safe::line(warning))),
    );
    text.extend(
        preview
            .command
            .iter()
            .flat_map(|command| command.split_terminator('\n'))
            .map(|line| barred(line, BOLD)),
    );
    text.extend(
        preview
            .outputs
            .iter()
            .map(|it| format!("   {DIM}{}{DIM:#}\n", safe::line(&present::checks::declared(it)))),
    );
    let plan = preview.query.as_deref().into_iter().flat_map(present::database::plan);
    text.extend(plan.map(|it| format!("   {}\n", safe::line(&it))));
    for script in &preview.scripts {
        text += &format!("   {}\n", safe::line(&present::data::script(script)));
        text.extend(script.text.split_terminator('\n').map(|line| barred(line, Style::new())));
        let changes = script.changes.as_deref().filter(|changes| !changes.is_empty());
        text.extend(
            changes.map(|it| format!("   {}\n{}", present::data::SCRIPT_CHANGES, diff(it))),
        );
    }
    text.extend(preview.diff.as_deref().map(diff));
    text
}

pub(crate) fn diff(hunks: &str) -> String {
    let show = |line: present::diff::Line| match line.kind {
        "place" => format!("   {DIM}{}{DIM:#}\n", line.text),
        "added" => barred(&line.text, GREEN),
        "removed" => barred(&line.text, RED),
        _ => barred(&line.text, Style::new()),
    };
    present::diff::lines(hunks).into_iter().map(show).collect()
}

pub(super) fn barred(line: &str, style: Style) -> String {
    format!("   {DIM}│{DIM:#} {style}{}{style:#}\n", safe::code(line))
}

pub(crate) fn check(health: Health, name: &str, message: &str, hint: Option<&str>) -> String {
    let (colour, word) = match health {
        Health::Ok => (GREEN, "ok"),
        Health::Warning => (YELLOW, "note"),
        Health::Fault => (RED, "fault"),
    };
    let hint =
        hint.map(|hint| format!("{:16}hint: {}\n", "", safe::line(hint))).unwrap_or_default();
    let width = if name.is_empty() { 0 } else { 10 };
    format!("{colour}{word:<6}{colour:#}{name:<width$}{message}\n{hint}")
}

pub(crate) fn diagnostic(error: &Diagnostic, is_failure: bool) -> String {
    let (style, label) = if is_failure { (RED.bold(), "error") } else { (YELLOW.bold(), "note") };
    format!(
        "{style}{label}:{style:#} {} {DIM}[{}]{DIM:#}\n\n{BOLD}hint:{BOLD:#} {}\n",
        safe::line(&error.message),
        error.code,
        safe::line(&error.hint)
    )
}

pub(crate) fn warning(warning: &str) -> String {
    format!("{0}warning:{0:#} {1}\n", YELLOW.bold(), safe::line(warning))
}
