//! How controlled data, its runs and their checks look.

use std::borrow::Cow;

use anstyle::Style;
use heartwood_protocol::SessionId;
use heartwood_protocol::data::{
    Checked, Data, Draft, DraftColumn, Output, OutputReview, Released, Rule, Run, RunReview,
};
use heartwood_protocol::local::size;
use heartwood_protocol::sent::{Sent, SentRequest};

use super::render::{self, BOLD, DIM, GREEN, RED, YELLOW};
use super::safe;

const SHOWN_LINES: usize = 60;
const LINE_CHARS: usize = 300;
const SHOWN_COLUMNS: usize = 60;

pub(crate) fn list(data: &Data) -> String {
    let mut text = format!("{BOLD}Controlled data{BOLD:#}\n");
    text.extend(data.datasets.iter().map(|dataset| {
        let whose = if dataset.has_own_stand_in { "your own" } else { "an invented" };
        format!(
            "  {}  {} {DIM}({whose} stand-in){DIM:#}\n",
            safe::line(&dataset.name),
            safe::line(&dataset.path)
        )
    }));
    if data.datasets.is_empty() {
        text += "  None. To declare some:  heartwood data add NAME PATH\n";
    }
    if let Some(route) = &data.route {
        let sees = if route.is_approved {
            "is approved, and can read the real data"
        } else {
            "is not approved, and sees only stand-ins"
        };
        text += &format!("\n{BOLD}Model{BOLD:#}\n  {} {sees}.\n", safe::line(&route.route));
    }
    if let Some(at) = &data.controlled_since {
        text += &format!(
            "  {YELLOW}The whole project is controlled since {}: no other model, and no network.{YELLOW:#}\n",
            render::time(at)
        );
    }
    text.extend(data.problem.iter().map(|problem| render::diagnostic(problem, false)));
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

fn command(run: &Run) -> String {
    safe::line(&format!("{:.100}", run.command))
}

fn standing(run: &Run) -> String {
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
    for table in &draft.tables {
        text += &format!("\n  {}\n", safe::line(&table.file));
        let width = table
            .columns
            .iter()
            .map(|column| column.name.chars().count())
            .max()
            .unwrap_or(0)
            .min(40);
        text.extend(table.columns.iter().take(SHOWN_COLUMNS).map(
            |DraftColumn { name, kind, examples, levels }| {
                let offer = if levels.is_empty() {
                    String::new()
                } else {
                    format!("  {DIM}(has common levels){DIM:#}")
                };
                format!(
                    "    {:width$}  {DIM}{kind:12}{DIM:#}  {}{offer}\n",
                    safe::line(name),
                    safe::line(&examples.join(", "))
                )
            },
        ));
        let rest: Vec<_> =
            table.columns.iter().skip(SHOWN_COLUMNS).map(|column| column.name.as_str()).collect();
        if !rest.is_empty() {
            text += &format!("    and {}\n", safe::line(&rest.join(", ")));
        }
    }
    text.extend(
        draft
            .own_files
            .iter()
            .map(|file| format!("  {} {DIM}(your own, as it is){DIM:#}\n", safe::line(file))),
    );
    text += "\n";
    if !draft.tables.is_empty() {
        text += "The names above are real, and the values are invented. `--keep-levels COLUMN` lets the model see a\ncolumn's levels that 21 or more participants share.\n";
    }
    if draft.hidden_files > 0 {
        text += &format!("Files that are hidden with no stand-in: {}.\n", draft.hidden_files);
    }
    text.extend(
        draft.warnings.iter().map(|warning| format!("{YELLOW}{}{YELLOW:#}\n", safe::line(warning))),
    );
    text + "\n"
}

/// Plain, since it follows the command's own output on standard error.
pub(crate) fn ran(run: &Run) -> String {
    let ending = safe::line(run.ending.as_deref().unwrap_or_default());
    format!(
        "\nThe run {ending}. Only you have seen this. To review and release its outputs:\n  heartwood data release {}\n",
        run.id
    )
}

pub(crate) fn review(RunReview { run, rule, .. }: &RunReview) -> String {
    let left_out = match run.left_out {
        0 => String::new(),
        count => format!(
            "{YELLOW}{count} files were not kept: they were links, empty, the same as another, or too many or too large.{YELLOW:#}\n"
        ),
    };
    format!(
        "{BOLD}{}{BOLD:#}  {}\n{}\n{left_out}Rule {rule}: {}.\nWhat you release reaches the project and the model. {}\n",
        run.id,
        command(run),
        safe::line(&standing(run)),
        rule.describe(),
        Checked::LIMITS
    )
}

pub(crate) fn output(OutputReview { output, checked, .. }: &OutputReview, content: &str) -> String {
    format!(
        "\n{BOLD}{}{BOLD:#} {DIM}{}, {}{DIM:#}\n{content}{}",
        output.name,
        size(output.bytes),
        output.sha256,
        findings(checked)
    )
}

pub(crate) fn copy(copy: &Output, content: &str) -> String {
    format!("A suppressed copy, with no findings {DIM}{}{DIM:#}\n{content}", copy.sha256)
}

/// `text` is `None` for a file that is not text.
pub(crate) fn content(text: Option<&str>, folder: &str, output: &Output) -> String {
    let lines = || text.unwrap_or_default().lines();
    let mut shown: String = lines()
        .take(SHOWN_LINES)
        .map(|line| render::barred(&format!("{line:.LINE_CHARS$}"), Style::new()))
        .collect();
    if text.is_none()
        || lines().count() > SHOWN_LINES
        || lines().any(|line| line.chars().count() > LINE_CHARS)
    {
        shown += &format!(
            "  {YELLOW}Not all of it is shown. Look at it in the browser, or open {}/{}{YELLOW:#}\n",
            safe::line(folder),
            output.name
        );
    }
    shown
}

fn findings(Checked { findings, notes }: &Checked) -> String {
    let mut text: String = findings
        .iter()
        .map(|concern| format!("  {RED}! {}{RED:#}\n", safe::line(&concern.message)))
        .collect();
    if findings.is_empty() {
        text += &format!("  {GREEN}The checks found nothing.{GREEN:#}\n");
    }
    text.extend(notes.iter().map(|note| format!("  {DIM}{note}{DIM:#}\n")));
    text
}

pub(crate) fn released(released: &Released) -> String {
    format!("Released to {}. Tell the agent, and it can read it there.\n", released.path)
}

pub(crate) fn checks(results: &[(Cow<str>, Checked)], rule: Rule) -> String {
    let each = results.iter().map(|(file, checked)| {
        format!("{BOLD}{}{BOLD:#}\n{}", safe::line(file), findings(checked))
    });
    format!(
        "{}\nRule {rule}: {}.\n{}\n",
        each.collect::<String>(),
        rule.describe(),
        Checked::LIMITS
    )
}

pub(crate) fn sent(sent: &Sent, session: &SessionId) -> String {
    if sent.body.is_some() {
        let part = |(who, text): (&str, String)| {
            format!(
                "{BOLD}{who}{BOLD:#}\n{}\n",
                text.lines().map(|line| render::barred(line, Style::new())).collect::<String>()
            )
        };
        return sent.parts().into_iter().map(part).collect::<String>()
            + "With `--json`, `body` is the request byte for byte.\n";
    } else if sent.requests.is_empty() {
        return "This session has sent nothing to a model.\n".to_owned();
    }
    let row = |request: &SentRequest| {
        let SentRequest { number, at, origin, model, controlled_data, .. } = request;
        let to = safe::line(&format!("{model} at {origin}"));
        format!(
            "{number:>4}  {}  {:>8}  {to} {DIM}(controlled data: {}){DIM:#}\n",
            render::time(at),
            request.size(),
            controlled_data.words()
        )
    };
    format!(
        "{}\nTo read one:  {} data sent NUMBER\n",
        sent.requests.iter().map(row).collect::<String>(),
        session.command()
    )
}
