//! A session's entries and streamed text as one flow of lines.

use heartwood_protocol::data::QUARANTINED;
use heartwood_protocol::local::{RuntimeStatus, Stage};
use heartwood_protocol::visibility::{IN_QUARANTINE, WITHDRAWN};
use heartwood_protocol::{Entry, Happening, Outcome, Verdict};

use super::render::{self, BOLD, DIM, GREEN, RED, YELLOW};
use super::{render_jobs, safe};

/// How many lines from each end of an output are shown while the session runs.
const END_LINES: usize = 8;

pub(crate) struct Transcript {
    is_whole: bool,
    /// The part of the reply under way that is on screen.
    streamed: String,
    /// The last line has not been ended.
    is_mid_line: bool,
    has_reply: bool,
    is_acting: bool,
}

impl Transcript {
    /// For following along: long outputs are shortened.
    pub(crate) fn brief() -> Self {
        Self {
            is_whole: false,
            streamed: String::new(),
            is_mid_line: false,
            has_reply: false,
            is_acting: false,
        }
    }

    /// For looking back: everything, with times.
    pub(crate) fn whole() -> Self {
        Self { is_whole: true, ..Self::brief() }
    }

    pub(crate) fn has_reply(&self) -> bool {
        self.has_reply
    }

    pub(crate) fn is_acting(&self) -> bool {
        self.is_acting
    }

    pub(crate) fn text(&mut self, offset: usize, text: &str) -> String {
        let ended = if offset == 0 { self.end_line() } else { String::new() };
        if offset == 0 {
            self.streamed.clear();
        } else if offset != self.streamed.len() {
            return String::new();
        }
        self.streamed += text;
        let heading = if std::mem::replace(&mut self.is_mid_line, true) {
            String::new()
        } else {
            render::reply_heading()
        };
        ended + &heading + &render::indented(text)
    }

    /// A failure is left for the turn to report.
    pub(crate) fn stage(&mut self, runtime: &RuntimeStatus) -> String {
        if !runtime.stage.is_starting() && runtime.stage != Stage::Ready {
            return String::new();
        }
        format!("{}{DIM}Local model. {}{DIM:#}\n", self.end_line(), safe::line(&runtime.detail))
    }

    pub(crate) fn end_line(&mut self) -> String {
        if std::mem::take(&mut self.is_mid_line) { "\n" } else { "" }.to_owned()
    }

    pub(crate) fn entry(&mut self, entry: &Entry) -> String {
        let when = if self.is_whole {
            format!(" {DIM}{}{DIM:#}", render::time(&entry.at))
        } else {
            String::new()
        };
        let text = match &entry.happening {
            Happening::Reply { text } => return self.reply(text),
            Happening::Message { text } => {
                format!("\n{BOLD}You{BOLD:#}{when}\n  {}\n", render::indented(text))
            }
            Happening::Proposal { set } => render::review(set),
            Happening::Decision { verdict, reason, actor, proven, .. } => {
                let verdict = if *verdict == Verdict::Allowed { "Allowed" } else { "Rejected" };
                let who = render::decider(actor);
                let proof =
                    if self.is_whole && !proven { " (unproven: there was no sandbox)" } else { "" };
                let reason = reason
                    .as_ref()
                    .map(|reason| format!("  {}\n", render::indented(reason)))
                    .unwrap_or_default();
                format!("\n{verdict} by {who}{proof}.{when}\n{reason}")
            }
            Happening::Started { title, command, .. } => {
                self.is_acting = true;
                let command = command
                    .as_ref()
                    .map(|command| format!(": {}", render::gist(command)))
                    .unwrap_or_default();
                format!("\n{BOLD}{}{BOLD:#}{command}\n", safe::line(title))
            }
            Happening::Result { output, .. } if output == QUARANTINED => {
                self.is_acting = false;
                format!("   {YELLOW}In quarantine.{YELLOW:#} {IN_QUARANTINE}\n")
            }
            Happening::Result { outcome, output, .. } => {
                let gap = if std::mem::take(&mut self.is_acting) { "" } else { "\n" };
                let (colour, word) = match outcome {
                    Outcome::Succeeded => (GREEN, "Done"),
                    Outcome::Failed => (RED, "Failed"),
                    Outcome::NotRun => (YELLOW, "Not run"),
                    Outcome::Unknown => (YELLOW, "Outcome unknown"),
                };
                format!("{gap}{}   {colour}{word}{colour:#}\n", self.output(output))
            }
            Happening::Changes { count, changes, .. } => {
                // Whatever is flagged comes first, and is never left out.
                let flagged = changes.iter().filter(|change| !change.flags().is_empty()).count();
                let shown = if self.is_whole {
                    changes.len()
                } else {
                    changes.len().min(flagged.max(END_LINES))
                };
                let more = if *count > shown {
                    format!(
                        "   {DIM}and {} more; `heartwood changes` lists them{DIM:#}\n",
                        count - shown
                    )
                } else {
                    String::new()
                };
                changes[..shown].iter().map(render::change).collect::<String>() + &more
            }
            Happening::Denials { denials, .. } => denials
                .iter()
                .map(|denial| format!("   {YELLOW}{}{YELLOW:#}\n", safe::line(&denial.to_string())))
                .collect(),
            Happening::Undo { set, count, actor } => {
                format!(
                    "\n{} undid {set}: {count} files and folders.{when}\n",
                    render::person(actor)
                )
            }
            Happening::JobEnded { job, state, detail, output } => {
                format!(
                    "\n{}{when}\n{}",
                    render_jobs::sentence(job, *state, detail),
                    self.output(output)
                )
            }
            Happening::Plan { items } => render::plan(items),
            Happening::SkillLoaded { skill } => {
                format!(
                    "\n{BOLD}Loaded the Skill {}{BOLD:#} ({}){when}\n",
                    safe::line(&skill.name),
                    skill.origin.label()
                )
            }
            Happening::SkillRefused { error } => {
                format!(
                    "\n{YELLOW}A Skill was not loaded:{YELLOW:#} {}{when}\n",
                    safe::line(&error.to_string())
                )
            }
            Happening::SkillWithdrawn { error, .. } => format!(
                "\n{RED}A Skill was withdrawn:{RED:#} {}{when}\n   hint: {}\n",
                safe::line(&error.to_string()),
                safe::line(&error.hint)
            ),
            Happening::Question { specialist, text, by_agent } => {
                let who = if *by_agent { "The agent asks" } else { "You ask" };
                format!(
                    "\n{BOLD}{who} the {}{BOLD:#}{when}\n  {}\n",
                    specialist.title().to_lowercase(),
                    render::indented(text)
                )
            }
            Happening::Opinion { specialist, text, usage } => {
                self.has_reply = true;
                let usage = usage
                    .map_or("The service did not count its tokens\n".to_owned(), |usage| {
                        render::tokens("Tokens", usage)
                    });
                format!(
                    "\n{BOLD}{}{BOLD:#}\n  {}\n{DIM}{usage}{DIM:#}",
                    specialist.title(),
                    render::indented(text)
                )
            }
            Happening::Unanswered { why } => {
                format!("\n{YELLOW}The specialist was not asked:{YELLOW:#} {}\n", safe::line(why))
            }
            Happening::Retry { error, attempt, attempts, wait_ms } => format!(
                "\n{YELLOW}Trying again in {} s ({attempt} of {attempts}):{YELLOW:#} {}{when}\n",
                wait_ms.div_ceil(1000),
                safe::line(&error.to_string())
            ),
            Happening::Shortened => format!(
                "\n{DIM}The model's window is filling, so earlier steps are left out of what it is sent.{DIM:#}\n"
            ),
            Happening::Withheld => format!("\n{YELLOW}{WITHDRAWN}{YELLOW:#}\n"),
            Happening::Paused { cause: None } => format!("\nPaused.{when}\n"),
            Happening::Paused { cause: Some(cause) } => {
                format!("\nPaused: {}{when}\n", safe::line(&cause.to_string()))
            }
            Happening::Resumed => format!("\nResumed.{when}\n"),
            Happening::Failure { error } => {
                format!("\n{RED}Failed:{RED:#} {}{when}\n", safe::line(&error.to_string()))
            }
        };
        self.end_line() + &text
    }

    /// Whatever streaming has not shown of the reply.
    fn reply(&mut self, text: &str) -> String {
        self.has_reply = true;
        let streamed = std::mem::take(&mut self.streamed);
        match text.strip_prefix(&streamed).filter(|_| self.is_mid_line) {
            Some(rest) => render::indented(rest) + &self.end_line(),
            None if text.is_empty() => self.end_line(),
            None => self.end_line() + &render::reply(text),
        }
    }

    fn output(&self, output: &str) -> String {
        // The word below the output says as much.
        let lines: Vec<_> =
            output.strip_suffix("[exit status 0]").unwrap_or(output).lines().collect();
        let barred = |lines: &[&str]| {
            lines.iter().map(|line| render::barred(line, anstyle::Style::new())).collect::<String>()
        };
        if self.is_whole || lines.len() <= 2 * END_LINES + 1 {
            return barred(&lines);
        }
        let hidden = lines.len() - 2 * END_LINES;
        format!(
            "{}   {DIM}... {hidden} more lines, which the model sees too; `heartwood replay` shows them{DIM:#}\n{}",
            barred(&lines[..END_LINES]),
            barred(&lines[lines.len() - END_LINES..])
        )
    }
}
