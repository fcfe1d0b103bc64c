//! A session's entries and streamed text as one flow of lines.

use heartwood_present as present;
use heartwood_protocol::local::{RuntimeStatus, Stage};
use heartwood_protocol::{Entry, EntryKind};

use super::render::{self, BOLD, DIM, YELLOW};
use super::safe;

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
        let caption = present::transcript::caption(&entry.kind).map(|caption| {
            let (style, title, rest) = (
                render::colour(caption.tone),
                safe::line(&caption.title),
                safe::line(&caption.rest()),
            );
            format!("{style}{title}{style:#}{rest}{when}\n")
        });
        let caption = caption.unwrap_or_default();
        let text = match &entry.kind {
            EntryKind::Reply { text } => return self.reply(text),
            EntryKind::Message { text } => {
                format!("\n{BOLD}You{BOLD:#}{when}\n  {}\n", render::indented(text))
            }
            EntryKind::Proposal { set } => render::review(set),
            EntryKind::Decision { reason: Some(text), .. } | EntryKind::Question { text, .. } => {
                format!("\n{caption}  {}\n", render::indented(text))
            }
            EntryKind::Started { title, command, .. } => {
                self.is_acting = true;
                let command = command
                    .as_ref()
                    .map(|command| format!(": {}", render::gist(command)))
                    .unwrap_or_default();
                format!("\n{BOLD}{}{BOLD:#}{command}\n", safe::line(title))
            }
            EntryKind::Result { quarantined: true, .. } | EntryKind::Result { sent: true, .. } => {
                self.is_acting = false;
                format!("   {caption}")
            }
            EntryKind::Result { outcome, output, invented, .. } => {
                let gap = if std::mem::take(&mut self.is_acting) { "" } else { "\n" };
                let mark =
                    invented.then(|| format!("  {YELLOW}{}{YELLOW:#}", present::data::INVENTED));
                format!(
                    "{gap}{}   {}{}\n",
                    self.output(output),
                    render::label(outcome),
                    mark.unwrap_or_default()
                )
            }
            EntryKind::Changes { count, changes, .. } => {
                let shown = if self.is_whole {
                    changes
                } else {
                    present::changes::first(changes, END_LINES)
                };
                let more = count.checked_sub(shown.len()).filter(|more| *more > 0);
                let more = more.map(|more| {
                    format!("   {DIM}and {more} more; `heartwood changes` lists them{DIM:#}\n")
                });
                shown.iter().map(render::change).chain(more).collect()
            }
            EntryKind::Denials { denials, .. } => denials
                .iter()
                .map(|denial| format!("   {YELLOW}{}{YELLOW:#}\n", safe::line(&denial.to_string())))
                .collect(),
            EntryKind::JobEnded { output, .. } => format!("\n{caption}{}", self.output(output)),
            EntryKind::Plan { items } => render::plan(items),
            EntryKind::SkillWithdrawn { error, .. } => {
                format!("\n{caption}   hint: {}\n", safe::line(&error.hint))
            }
            EntryKind::Opinion { specialist, text, usage } => {
                self.has_reply = true;
                let usage = usage
                    .map_or("The service did not count its tokens\n".to_owned(), |usage| {
                        format!("Tokens: {}\n", present::usage::tokens(usage))
                    });
                format!(
                    "\n{BOLD}{}{BOLD:#}\n  {}\n{DIM}{usage}{DIM:#}",
                    specialist.title(),
                    render::indented(text)
                )
            }
            _ => format!("\n{caption}"),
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
        let lines: Vec<_> = present::transcript::printed(output).lines().collect();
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
