//! The full-screen interface: what is on it, and what each key does. It knows no service.

mod console;
mod draft;
mod draw;
mod files;
mod page;

use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use heartwood_protocol::{Diagnostic, Status, View};
use ratatui::crossterm::event::{KeyCode, KeyModifiers};

pub(crate) use self::console::Console;
use self::draft::Draft;
use self::files::Files;
use self::page::Page;
use super::{Surface, render, safe};
pub(crate) use ratatui::crossterm::event::Event;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tab {
    Conversation,
    Files,
    Changes,
    Plan,
}

/// What a key asks for, beyond the screen.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    /// With the moment when its typing began.
    Send(String, Instant),
    /// Another tab has been chosen.
    Refresh,
    Interrupt,
    Leave,
}

pub(crate) struct Screen {
    model: String,
    tab: Tab,
    conversation: Page,
    files: Files,
    /// The changes, or the plan.
    aside: Page,
    draft: Draft,
    review: Option<Review>,
    wants_reason: bool,
    /// The last key tried to allow a set whose end had not been shown.
    was_held_back: bool,
}

struct Review {
    /// In the conversation.
    lines: Range<usize>,
    was_shown: bool,
}

impl Tab {
    const ALL: [Self; 4] = [Self::Conversation, Self::Files, Self::Changes, Self::Plan];
}

impl Screen {
    pub(crate) fn new(root: &Path, model: &str, width: u16) -> Self {
        Self {
            model: safe::line(model),
            tab: Tab::Conversation,
            conversation: Page::new(width),
            files: Files::new(root, width),
            aside: Page::of("", width),
            draft: Draft::default(),
            review: None,
            wants_reason: false,
            was_held_back: false,
        }
    }

    pub(crate) fn tab(&self) -> Tab {
        self.tab
    }

    pub(crate) fn show_aside(&mut self, text: &str) {
        self.aside.replace(text);
    }

    pub(crate) fn reread_files(&mut self) {
        self.files.reread();
    }

    /// For a message that could not be sent.
    pub(crate) fn give_back(&mut self, message: String) {
        self.draft.paste(&message, Instant::now());
    }

    pub(crate) fn take_draft(&mut self) -> String {
        self.draft.take(Instant::now()).0
    }

    pub(crate) fn take(&mut self, event: Event, at: Instant) -> Option<Intent> {
        self.was_held_back = false;
        let key = match &event {
            Event::Key(key) if key.is_press() => *key,
            Event::Paste(text) => {
                self.draft.paste(text, at);
                return None;
            }
            _ => return None,
        };
        let (is_bare, leaf) = (self.draft.is_empty(), self.page().leaf());
        match (key.code, key.modifiers) {
            (KeyCode::Char('c'), KeyModifiers::CONTROL) => return Some(Intent::Interrupt),
            (KeyCode::Char('d'), KeyModifiers::CONTROL) if is_bare => return Some(Intent::Leave),
            (KeyCode::Tab, _) => return Some(self.turn_to(1)),
            (KeyCode::BackTab, _) => return Some(self.turn_to(Tab::ALL.len() - 1)),
            (code, _) if self.tab == Tab::Files && is_bare && self.files.take(code) => {}
            (KeyCode::Enter, KeyModifiers::NONE) => {
                self.tab = Tab::Conversation;
                let (line, began) = self.draft.take(at);
                // A command's answer comes at the end. Anything else leaves a review where it is.
                if self.review.as_ref().is_none_or(|review| review.was_shown)
                    || line.starts_with('/')
                {
                    self.conversation.follow();
                }
                return Some(Intent::Send(line, began));
            }
            (KeyCode::Enter, _) | (KeyCode::Char('j'), KeyModifiers::CONTROL) => {
                self.draft.paste("\n", at)
            }
            (KeyCode::Up, _) => self.page().scroll(-1),
            (KeyCode::Down, _) => self.page().scroll(1),
            (KeyCode::PageUp, _) => self.page().scroll(-leaf),
            (KeyCode::PageDown, _) => self.page().scroll(leaf),
            (KeyCode::Home, _) if is_bare => self.page().show_from(0),
            (KeyCode::End, _) if is_bare => self.page().follow(),
            _ => self.draft.edit(&event, at),
        }
        None
    }

    fn turn_to(&mut self, steps: usize) -> Intent {
        self.tab = Tab::ALL[(self.tab as usize + steps) % Tab::ALL.len()];
        self.aside.show_from(0);
        Intent::Refresh
    }

    fn page(&mut self) -> &mut Page {
        match self.tab {
            Tab::Conversation => &mut self.conversation,
            Tab::Files => &mut self.files.page,
            Tab::Changes | Tab::Plan => &mut self.aside,
        }
    }
}

impl Surface for Screen {
    const HELP: &str = "
Tab goes to the files, the changes and the plan. The arrows, PgUp, PgDn, Home and End scroll.
Ctrl-J starts a new line. `heartwood --plain` writes line by line, which suits a screen reader.
";
    const ECHOES: bool = false;

    fn print(&mut self, text: &str) {
        self.conversation.push(text);
    }

    fn complain(&mut self, error: &Diagnostic, is_failure: bool) {
        self.print(&format!("\n{}", render::diagnostic(error, is_failure)));
    }

    /// A review is shown from its start, however long it is.
    fn show_standing(&mut self, view: &View) {
        let start = self.conversation.last_line();
        self.print(&render::standing(view));
        if view.pending.is_some() {
            self.conversation.show_from(start);
            self.review =
                Some(Review { lines: start..self.conversation.last_line(), was_shown: false });
        }
    }

    fn ask(&mut self, _: Status, wants_reason: bool) {
        self.wants_reason = wants_reason;
    }

    fn confirm_review_was_shown(&mut self) -> bool {
        self.was_held_back = self.review.as_ref().is_none_or(|review| !review.was_shown);
        // Later text has pushed it off the top.
        if let Some(review) = self
            .review
            .as_ref()
            .filter(|_| self.was_held_back && self.conversation.rows_below() == 0)
        {
            self.conversation.show_from(review.lines.start);
        }
        !self.was_held_back
    }
}

#[cfg(test)]
mod tests;
