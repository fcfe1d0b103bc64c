//! The message that is being written, which may have several lines.

use std::time::Instant;

use ratatui::crossterm::event::Event;
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;
use unicode_width::UnicodeWidthStr;

use super::page::TAB;
use crate::terminal::safe;

#[derive(Default)]
pub(super) struct Draft {
    input: Input,
    /// The moment of its first keystroke.
    began: Option<Instant>,
}

impl Draft {
    pub(super) fn is_empty(&self) -> bool {
        self.input.value().is_empty()
    }

    pub(super) fn edit(&mut self, event: &Event, at: Instant) {
        self.input.handle_event(event);
        self.note(at);
    }

    pub(super) fn paste(&mut self, text: &str, at: Instant) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let (value, cursor) = (self.input.value().chars(), self.input.cursor());
        let value = value.clone().take(cursor).chain(text.chars()).chain(value.skip(cursor));
        self.input = Input::new(value.collect()).with_cursor(cursor + text.chars().count());
        self.note(at);
    }

    /// With the moment when its typing began.
    pub(super) fn take(&mut self, now: Instant) -> (String, Instant) {
        (self.input.value_and_reset(), self.began.take().unwrap_or(now))
    }

    /// Its rows, and the cursor's column and row.
    pub(super) fn lay_out(&self, width: usize) -> (Vec<String>, (usize, usize)) {
        let (mut rows, mut row, mut used, mut cursor) = (Vec::new(), String::new(), 0, (0, 0));
        // The last space is where the cursor can rest.
        for (index, key) in self.input.value().chars().chain([' ']).enumerate() {
            let shown = match key {
                '\t' => TAB.to_owned(),
                '\n' => " ".to_owned(),
                _ => safe::prose(key.encode_utf8(&mut [0; 4])),
            };
            if used + shown.width() > width {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
            if index == self.input.cursor() {
                cursor = (used, rows.len());
            }
            row += &shown;
            used = if key == '\n' { width + 1 } else { used + shown.width() };
        }
        rows.push(row);
        (rows, cursor)
    }

    fn note(&mut self, at: Instant) {
        self.began = self.began.or(Some(at)).filter(|_| !self.is_empty());
    }
}
