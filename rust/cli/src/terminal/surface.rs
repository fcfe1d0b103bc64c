//! Where a conversation is shown. Both surfaces take the same styled text, from [`render`].

use heartwood_protocol::{Diagnostic, Status, View};

use super::render;

pub(crate) trait Surface {
    /// What `/help` says of its keys.
    const HELP: &str;
    /// A message stays on screen where it was typed.
    const ECHOES: bool;

    fn print(&mut self, text: &str);

    fn complain(&mut self, error: &Diagnostic, is_failure: bool);

    /// Shows what the session waits for.
    fn show_standing(&mut self, view: &View);

    fn ask(&mut self, status: Status, wants_reason: bool);

    /// If the end of the review has not been on screen, it says so.
    fn confirm_review_was_shown(&mut self) -> bool;
}

/// Standard output and standard error.
pub(crate) struct Lines;

impl Surface for Lines {
    const HELP: &str = "";
    const ECHOES: bool = true;

    fn print(&mut self, text: &str) {
        super::print(text);
    }

    fn complain(&mut self, error: &Diagnostic, is_failure: bool) {
        super::complain(error, is_failure);
    }

    fn show_standing(&mut self, view: &View) {
        self.print(&render::standing(view));
    }

    fn ask(&mut self, status: Status, wants_reason: bool) {
        self.print(&render::question(status, wants_reason));
    }

    fn confirm_review_was_shown(&mut self) -> bool {
        true
    }
}
