//! How controlled data and its runs look.

use anstyle::Style;
use heartwood_present as present;
use heartwood_present::data::{AFTER_OPENING, WITHDRAWN};
use heartwood_protocol::data::{Data, Draft, DraftColumn, DraftTable, HeldGroup, NewDataset, Run};
use heartwood_protocol::sent::{MarkSource, Sent, SentRequest};

use super::render::{self, BOLD, DIM, YELLOW};
use super::safe;

const LINE_CHARS: usize = 300;
const SHOWN_COLUMNS: usize = 60;
const SHOWN_PATHS: usize = 30;

pub(crate) fn list(data: &Data) -> String {
    let mut text =
        if data.withdrew { format!("{YELLOW}{WITHDRAWN}{YELLOW:#}\n\n") } else { String::new() };
    text +=
        &format!("{BOLD}What the model can see{BOLD:#}\n  {}\n", safe::line(&data.sees.sentence));
    let grouped: usize = data.held_groups.iter().map(|group| group.count).sum();
    let others = data.held.len().saturating_sub(grouped);
    let others = (others > 0).then(|| {
        format!("History, caches, hidden files or notebooks with your own outputs: {others}")
    });
    let groups = data.held_groups.iter().map(|group| group.description.clone());
    text += &section("Held", Vec::from_iter(groups.chain(others)));
    if data.unanswered().next().is_some() {
        text += "  To get a stand-in:  heartwood data add NAME PATH\n";
        text +=
            if data.may_open { "  To let it read them:  heartwood data open PATH\n" } else { "" };
    }
    text += &(section("Open", data.open.clone()) + &section("Closed", data.closed.clone()));
    text += &format!("\n{BOLD}Controlled data{BOLD:#}\n");
    text.extend(data.datasets.iter().map(|dataset| {
        let whose = safe::line(&present::data::stand_in_origin(dataset));
        let (name, path) = (safe::line(&dataset.name), safe::line(&dataset.path));
        let mut text = format!("  {name}  {path} {DIM}({whose}){DIM:#}\n");
        if !dataset.references.is_empty() {
            text +=
                &format!("    Read as they are: {}\n", safe::line(&dataset.references.join(", ")));
        }
        if let cautions @ [_, ..] = &*present::data::dataset_cautions(dataset) {
            text += &format!("    {YELLOW}{}{YELLOW:#}\n", safe::line(&cautions.join(" ")));
            text.extend(dataset.stage.is_none().then(|| {
                format!(
                    "    To make it again, with what you chose:  heartwood data add {name} {path}\n"
                )
            }));
        }
        text
    }));
    if data.datasets.is_empty() {
        text += "  None. To declare some:  heartwood data add NAME PATH\n";
    }
    text.extend(data.offered_source.iter().map(offer));
    if let Some(route) = &data.route {
        let not = if route.is_approved { "" } else { "not " };
        text += &format!(
            "\n{BOLD}Model{BOLD:#}\n  {} is {not}approved for the real data.\n",
            safe::line(&route.route)
        );
    }
    if let Some(at) = &data.controlled_since {
        text += &format!(
            "  {YELLOW}The whole project is controlled since {}: no other model, and no network.{YELLOW:#}\n",
            render::time(at)
        );
    }
    text.extend(data.problem.iter().map(|problem| render::diagnostic(problem, false)));
    text += &section("Releases that have been deleted", data.missing_releases.clone());
    if !data.missing_releases.is_empty() {
        text += "  To put them back:  heartwood data restore\n";
    }
    if !data.runs.is_empty() {
        text += &format!("\n{BOLD}In quarantine{BOLD:#}\n");
        text.extend(data.runs.iter().map(|run| {
            format!(
                "  {}  {}\n    {DIM}{}{DIM:#}\n",
                run.id,
                command(run),
                safe::line(&standing(run))
            )
        }));
        text += "\nTo review one:  heartwood data release ID\n";
    }
    text
}

pub(crate) fn offer(NewDataset { name, path, .. }: &NewDataset) -> String {
    let offer = present::database::offer(path);
    format!("\n{offer}\nTo declare it, in a terminal:  heartwood data add {name} {path}\n")
}

fn section(title: &str, mut lines: Vec<String>) -> String {
    if lines.len() > SHOWN_PATHS {
        let more = format!("and {} more, which `--json` lists", lines.len() - SHOWN_PATHS);
        lines.splice(SHOWN_PATHS.., [more]);
    }
    let lines: String = lines.iter().map(|line| format!("  {}\n", safe::line(line))).collect();
    if lines.is_empty() { lines } else { format!("\n{BOLD}{title}{BOLD:#}\n{lines}") }
}

pub(crate) fn question(groups: &[HeldGroup], may_open: bool) -> String {
    let line = |(number, group): (usize, &HeldGroup)| {
        format!("  {number}. {}\n", safe::line(&group.description))
    };
    let one = if groups.len() > 1 { ", or o and a number for one line" } else { "" };
    let open =
        format!(", or {BOLD}o{BOLD:#} to let it read them{one}.\n{DIM}{AFTER_OPENING}{DIM:#}");
    format!(
        "\n{BOLD}{}{BOLD:#}\n{}Type {BOLD}k{BOLD:#} to keep them from it and get a stand-in{}\n{DIM}Until you answer, they stay held.{DIM:#}\n",
        present::data::HELD_QUESTION,
        (1..).zip(groups).map(line).collect::<String>(),
        if may_open { &open } else { ". The policy here does not allow opening them." },
    )
}

/// Each is what to type, and what that does.
pub(crate) fn choices<'a>(
    question: &str,
    choices: impl Iterator<Item = (&'a str, &'a str)>,
) -> String {
    let choices = Vec::from_iter(choices);
    let width = choices.iter().map(|(typed, _)| typed.len()).fold(9, usize::max);
    let lines = choices
        .iter()
        .map(|(typed, meaning)| format!("  {BOLD}{typed:width$}{BOLD:#} {meaning}\n"));
    format!("{BOLD}{question}{BOLD:#}\n{}", String::from_iter(lines))
}

pub(super) fn command(run: &Run) -> String {
    safe::line(&format!("{:.100}", run.command))
}

pub(super) fn standing(run: &Run) -> String {
    let ending = run.ending.as_deref().unwrap_or("is running");
    format!(
        "{}; it {ending}; {} of {} outputs released",
        render::time(&run.started_at),
        run.released.len(),
        run.outputs.len()
    )
}

pub(crate) fn draft(draft: &Draft) -> String {
    let mut text =
        format!("\n{BOLD}What the model would see of {}{BOLD:#}\n", safe::line(&draft.path));
    text.extend(draft.tables.iter().map(|it| table(it, draft.dialect.is_some())));
    text.extend(
        draft
            .own_files
            .iter()
            .map(|file| format!("  {} {DIM}(your own, as it is){DIM:#}\n", safe::line(file))),
    );
    text += "\n";
    if !draft.tables.is_empty() {
        text += &format!("{}\n", present::data::legend(draft));
        // The tables may have scrolled away by the time of the question.
        let kept =
            draft.columns().filter(|(_, column)| column.is_kept).map(|(_, it)| it.name.as_str());
        if let kept @ [_, ..] = &Vec::from_iter(kept)[..] {
            let names = if kept.len() > SHOWN_PATHS {
                format!("{} columns", kept.len())
            } else {
                safe::line(&kept.join(", "))
            };
            text += &format!("{}\n", present::data::dictionary(draft));
            text +=
                &format!("{YELLOW}Real values are kept, as marked above, in: {names}.{YELLOW:#}\n");
        }
    }
    if !draft.suggested_references.is_empty() {
        let names = safe::line(&draft.suggested_references.join(", "));
        text += &format!(
            "{} Not yet confirmed (--reference NAME): {names}.\n",
            present::data::references(draft)
        );
    }
    text.extend(
        present::data::cautions(draft)
            .iter()
            .map(|caution| format!("{YELLOW}{}{YELLOW:#}\n", safe::line(caution))),
    );
    text + "\n"
}

fn table(table: &DraftTable, is_of_database: bool) -> String {
    let whose = safe::line(&present::data::whose(table));
    let mut text =
        format!("\n  {BOLD}{}{BOLD:#} {DIM}({whose}){DIM:#}\n", safe::line(&table.title()));
    let width =
        table.columns.iter().map(|column| column.name.chars().count()).max().unwrap_or(0).min(40);
    let is_shown = |(at, column): &(usize, &DraftColumn)| {
        !column.real.is_empty()
            || column.is_kept
            || *at < SHOWN_COLUMNS
                && (is_of_database || column.is_renamed || !column.examples.is_empty())
    };
    let (shown, rest): (Vec<_>, Vec<_>) = table.columns.iter().enumerate().partition(is_shown);
    for (_, column @ DraftColumn { name, kind, is_renamed, examples, relation, .. }) in shown {
        let real = present::data::real(column);
        let notes = [
            relation.as_ref().map(|it| format!("  {DIM}({}){DIM:#}", safe::line(it))),
            is_renamed.then(|| format!("  {DIM}(invented name){DIM:#}")),
            (!real.is_empty())
                .then(|| format!("  {YELLOW}real: {}{YELLOW:#}", safe::line(&real.join(", ")))),
            (is_of_database && column.offer.is_some() && !column.is_kept)
                .then(|| format!("  {DIM}(has a description){DIM:#}")),
            (!column.levels.is_empty() && !column.is_kept)
                .then(|| format!("  {DIM}(has common levels){DIM:#}")),
        ];
        let (name, examples) = (safe::line(name), safe::line(&examples.join(", ")));
        text += &format!(
            "    {name:width$}  {DIM}{kind:12}{DIM:#}  {examples}{}\n",
            String::from_iter(notes.into_iter().flatten())
        );
    }
    if !rest.is_empty() {
        let names = Vec::from_iter(rest.iter().map(|(_, column)| column.name.as_str()));
        text += &format!("    and {}\n", safe::line(&names.join(", ")));
    }
    if let Some(row) = &table.doubted_heading {
        text += &format!(
            "    {DIM}Not copied from its first row: {}{DIM:#}\n",
            safe::line(&format!("{:.LINE_CHARS$}", row.join(", ")))
        );
    }
    text
}

/// Plain, since it follows the command's own output on standard error.
pub(crate) fn ran(run: &Run) -> String {
    let (id, notes) = (&run.id, notes(run));
    match (&run.job, safe::line(run.ending.as_deref().unwrap_or_default())) {
        (Some(job), _) => format!(
            "{job} has been started on the real data.\n{notes}To follow it:  heartwood jobs log {job} --follow\nThen, to review its outputs:  heartwood data release {id}\n"
        ),
        (_, ending) => format!(
            "\nThe run {ending}.\n{notes}Only you have seen this. To review and release its outputs:\n  heartwood data release {id}\n"
        ),
    }
}

pub(crate) fn queried(run: &Run) -> String {
    let Some(ending) = run.ending.as_deref() else { return ran(run) };
    let release = (run.status == Some(0) && !run.outputs.is_empty()).then(|| {
        format!("It is a summary. To review and release it:  heartwood data release {}\n", run.id)
    });
    format!("The query {}.\n{}{}", safe::line(ending), notes(run), release.unwrap_or_default())
}

pub(super) fn notes(run: &Run) -> String {
    let cautions = present::release::notes(run)
        .into_iter()
        .map(|it| format!("{YELLOW}{}{YELLOW:#}\n", safe::line(&it)));
    cautions.chain(present::release::kept(run).map(|it| it + "\n")).collect()
}

pub(crate) fn sent(sent: &Sent, is_search: bool) -> String {
    if sent.body.is_some() {
        let piece = |(text, source): (&str, Option<MarkSource>)| match source {
            Some(source) => format!("{YELLOW}{}[{}]{YELLOW:#}", safe::code(text), source.word()),
            None => safe::code(text),
        };
        let line = |line| {
            format!(
                "   {DIM}│{DIM:#} {}\n",
                String::from_iter(sent.marked(line).into_iter().map(piece))
            )
        };
        let parts = sent.parts();
        let parts = parts.iter().map(|(who, text)| {
            format!("{BOLD}{who}{BOLD:#}\n{}\n", String::from_iter(text.lines().map(line)))
        });
        return format!(
            "{}{}\nWith `--json`, `body` is the request byte for byte.\n",
            String::from_iter(parts),
            present::data::MARKS
        );
    }
    let Some(last) = sent.requests.last() else {
        return if is_search {
            "No request holds that text.\n"
        } else {
            "Nothing has been sent to a model.\n"
        }
        .to_owned();
    };
    let row = |request: &SentRequest| {
        let SentRequest { session_id, number, at, origin, model, controlled_data, found, .. } =
            request;
        format!(
            "{session_id} {number:>4}  {}  {:>8}  {} {DIM}(controlled data: {}){DIM:#}\n{}",
            render::time(at),
            request.size(),
            safe::line(&format!("{model} at {origin}")),
            controlled_data.words(),
            found.as_deref().map(|line| render::barred(line, Style::new())).unwrap_or_default(),
        )
    };
    let rows: String = sent.requests.iter().map(row).collect();
    format!("{rows}\nTo read the last:  {} data sent {}\n", last.session_id.command(), last.number)
}
