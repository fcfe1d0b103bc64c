//! The screen's layout: tabs, a page, where the session stands, the message, and the keys.

use heartwood_protocol::{SandboxTier, Status, View};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph, Wrap};
use unicode_width::UnicodeWidthStr;

use super::console::LEAST;
use super::{Screen, Tab};

const PROMPT: &str = "> ";

impl Screen {
    pub(crate) fn draw(&mut self, frame: &mut Frame, view: &View) {
        let area = frame.area();
        if area.width < LEAST.0 || area.height < LEAST.1 {
            let words = Paragraph::new("Make this window larger.").wrap(Wrap { trim: true });
            return frame.render_widget(words, area);
        }
        if view.pending.is_none() && self.review.take().is_some() {
            self.conversation.follow();
        }
        let (rows, (column, row)) = self.draft.lay_out(usize::from(area.width) - PROMPT.len());
        let room = rows.len().min(usize::from(area.height) / 3);
        let [tabs, page, rule, draft, keys] = area.layout(&Layout::vertical([
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(1),
            Constraint::Length(room as u16),
            Constraint::Length(1),
        ]));

        self.draw_tabs(frame, tabs, view);
        self.page().draw(page, frame.buffer_mut());
        if let Some(review) = self.review.as_mut().filter(|_| self.tab == Tab::Conversation) {
            review.was_shown |= self.conversation.shows_up_to(review.lines.end);
        }
        self.draw_rule(frame, rule, view);

        let first = (row + 1).saturating_sub(room);
        for ((index, text), area) in rows.iter().enumerate().skip(first).zip(draft.rows()) {
            let prompt = if index == 0 { PROMPT } else { "  " };
            frame.render_widget(Line::from(vec![prompt.bold(), text.into()]), area);
        }
        frame.set_cursor_position(((PROMPT.len() + column) as u16, draft.y + (row - first) as u16));

        let hints = match self.tab {
            Tab::Files if self.draft.is_empty() => {
                "↑↓ choose   Enter open   ← back   Tab next view"
            }
            _ => "/help   Tab next view   PgUp PgDn scroll   Enter send   Ctrl-J new line",
        };
        frame.render_widget(hints.dim(), keys);
    }

    fn draw_tabs(&self, frame: &mut Frame, area: Rect, view: &View) {
        let title = |tab: Tab| match Span::from(format!(" {tab:?} ")) {
            title if tab == self.tab => title.bold().reversed(),
            title => title,
        };
        let tabs: Line = Tab::ALL.map(title).into_iter().collect();
        let room = usize::from(area.width).saturating_sub(tabs.width() + 1);
        frame.render_widget(tabs, area);
        let note = match view.sandbox {
            SandboxTier::None => " unsandboxed".yellow(),
            _ if self.model.width() > room => return,
            _ => self.model.as_str().dim(),
        };
        frame.render_widget(note.into_right_aligned_line(), area);
    }

    fn draw_rule(&mut self, frame: &mut Frame, area: Rect, view: &View) {
        let is_unread = self.review.as_ref().is_some_and(|review| !review.was_shown);
        let (words, colour) = match view.status {
            Status::WaitingForReview if self.was_held_back && is_unread => {
                ("Not allowed yet: read to the end (PgDn)", Color::Red)
            }
            Status::WaitingForReview if self.wants_reason => {
                ("What should the agent do instead? (Enter to skip)", Color::Yellow)
            }
            Status::WaitingForReview if self.tab != Tab::Conversation => {
                ("Actions wait for your review, in Conversation", Color::Yellow)
            }
            Status::WaitingForReview if is_unread => ("Review: read on with PgDn", Color::Yellow),
            Status::WaitingForReview => ("Review: type a to allow, or r to reject", Color::Yellow),
            Status::Running => ("Working: type to guide it, or Ctrl-C to pause", Color::Cyan),
            Status::Paused => ("Paused: type /resume, or a message", Color::Yellow),
            Status::Failed => ("Stopped by an error: /resume tries again", Color::Red),
            Status::Idle => ("Ready", Color::Reset),
        };
        let mut rule = Block::new().borders(Borders::TOP).border_style(Style::new().dim());
        if let below @ 1.. = self.page().rows_below() {
            rule = rule.title(Line::from(format!(" {below} more below ")).right_aligned());
        }
        frame.render_widget(rule, area);
        frame.render_widget(format!("{words} ").fg(colour).bold().not_dim(), area);
    }
}
