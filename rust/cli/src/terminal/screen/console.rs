//! The terminal itself, in raw mode and on its second screen.

use std::io;
use std::time::Duration;

use ratatui::crossterm::event::{
    self, DisableBracketedPaste, EnableBracketedPaste, Event, KeyCode,
};
use ratatui::crossterm::{execute, terminal};
use ratatui::{DefaultTerminal, Frame};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::termios::{QueueSelector, tcflush};

use crate::terminal::keyboard::PASTE_GAP;

/// The fewest columns and rows in which a review can be read.
pub(super) const LEAST: (u16, u16) = (40, 10);

/// Gives the terminal back as it was when it is dropped, and on a panic.
pub(crate) struct Console(DefaultTerminal);

impl Console {
    /// `None` where the plain interface has to serve.
    pub(crate) fn take() -> Option<Self> {
        let is_able =
            std::env::var("TERM").is_ok_and(|name| !matches!(&*name, "" | "dumb" | "unknown"));
        let has_room = || terminal::size().is_ok_and(|size| size.0 >= LEAST.0 && size.1 >= LEAST.1);
        if !(is_able && crate::terminal::is_attended() && has_room()) {
            return None;
        }
        let console = Self(ratatui::try_init().inspect_err(|_| ratatui::restore()).ok()?);
        execute!(io::stdout(), EnableBracketedPaste).ok()?;
        // What was typed before there was anything on screen is dropped: it could be a yes.
        tcflush(io::stdin(), QueueSelector::IFlush).ok()?;
        Some(console)
    }

    pub(crate) fn width(&self) -> u16 {
        self.0.size().map_or(LEAST.0, |size| size.width)
    }

    pub(crate) fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.0.draw(draw).map(drop)
    }

    /// Where the terminal does not mark a paste, its line breaks and tabs are told by their speed.
    pub(crate) fn events() -> impl Iterator<Item = Event> {
        let has_more = |wait| event::poll(wait).unwrap_or(false);
        let mut is_pasted = false;
        std::iter::from_fn(move || {
            let event = event::read().ok()?;
            let (event, is_text) = match event.as_key_press_event().map(|key| key.code) {
                Some(KeyCode::Enter) if has_more(PASTE_GAP) => (Event::Paste("\n".into()), true),
                Some(KeyCode::Tab) if is_pasted => (Event::Paste("\t".into()), true),
                code => (event, matches!(code, Some(KeyCode::Char(_)))),
            };
            is_pasted = is_text && has_more(Duration::ZERO);
            Some(event)
        })
    }

    /// [`Self::events`] would go on reading nothing, and not every shell passes on the signal.
    pub(crate) fn wait_until_closed() {
        let stdin = io::stdin();
        let _ = retry_on_intr(|| poll(&mut [PollFd::new(&stdin, PollFlags::empty())], None));
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), DisableBracketedPaste);
        let _ = ratatui::try_restore();
    }
}
