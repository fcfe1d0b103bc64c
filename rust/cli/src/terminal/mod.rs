//! The terminal interface. Results go to standard output, and faults to standard error.

mod input;
mod keyboard;
mod progress;
pub(crate) mod render;
pub(crate) mod render_audit;
pub(crate) mod render_checks;
pub(crate) mod render_data;
pub(crate) mod render_jobs;
pub(crate) mod render_local;
pub(crate) mod render_provenance;
pub(crate) mod render_repair;
pub(crate) mod render_skills;
pub(crate) mod screen;
mod surface;
mod transcript;

use std::io::{ErrorKind, Write};
use std::sync::{Mutex, PoisonError};

pub(crate) use heartwood_protocol::safe;
use heartwood_protocol::{Code, Diagnostic, Exit};
use serde::Serialize;

pub(crate) use input::{
    answer_to, ask, confirm, exit_on_second_interrupt, interruptible, is_attended, is_yes,
    on_interrupt, read_line,
};
pub(crate) use keyboard::{Keyboard, read_message};
pub(crate) use progress::ProgressLine;
pub(crate) use surface::{Lines, Surface};
pub(crate) use transcript::Transcript;

/// Held by whoever writes a command's result, so that an interrupt cannot add a second one.
static RESULT_WRITTEN: Mutex<bool> = Mutex::new(false);

/// Writes a command's result as text, or as its one JSON value.
#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub json: bool,
}

impl Output {
    /// Text that has no place in JSON.
    pub(crate) fn text(self, text: &str) {
        if !self.json {
            print(text);
        }
    }

    pub(crate) fn either(self, value: &impl Serialize, text: impl FnOnce() -> String) {
        let mut written = RESULT_WRITTEN.lock().unwrap_or_else(PoisonError::into_inner);
        *written = true;
        print(&if self.json { json(value) } else { text() });
    }

    pub(crate) fn failure(self, error: &Diagnostic) -> Exit {
        self.either(&serde_json::json!({ "error": error }), String::new);
        complain(error, true);
        error.code.exit()
    }

    /// Ends the process with the failure that `act` returns, unless the result is out already.
    pub(crate) fn interrupt(self, act: impl FnOnce() -> Diagnostic) {
        let written = RESULT_WRITTEN.lock().unwrap_or_else(PoisonError::into_inner);
        if !*written {
            let error = act();
            print(&if self.json {
                json(&serde_json::json!({ "error": error }))
            } else {
                "\n".to_owned()
            });
            complain(&error, false);
            std::process::exit(error.code.exit() as i32);
        }
    }
}

/// A reader that has gone, as `head` does, is no failure of the command.
pub(crate) fn print(text: &str) {
    let mut out = anstream::stdout().lock();
    let written = out.write_all(text.as_bytes()).and_then(|()| out.flush());
    if let Some(error) = written.err().filter(|error| error.kind() != ErrorKind::BrokenPipe) {
        let hint =
            "free some space, then run `heartwood status`; the command itself was carried out";
        complain(&Code::Storage.says(format!("cannot write the output: {error}"), hint), true);
        std::process::exit(Exit::Failed as i32);
    }
}

pub(crate) fn complain(error: &Diagnostic, is_failure: bool) {
    let _ = anstream::stderr().write_all(render::diagnostic(error, is_failure).as_bytes());
}

pub(crate) fn warn(warning: &str) {
    let _ = anstream::stderr().write_all(render::warning(warning).as_bytes());
}

fn json(value: &impl Serialize) -> String {
    safe::json(&serde_json::to_string_pretty(value).expect("results have string keys")) + "\n"
}
