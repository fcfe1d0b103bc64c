//! Reading from the researcher.

use std::io::{self, BufRead, IsTerminal};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;

use super::{print, safe};

/// Lines that follow each other faster than this were pasted together.
const PASTE_GAP: Duration = Duration::from_millis(20);

/// Only a yes is a yes.
pub(crate) fn confirm(question: &str) -> bool {
    print(&format!("{question} [y/N] "));
    answer().is_some_and(|answer| matches!(answer.to_lowercase().as_str(), "y" | "yes"))
}

/// `None` at the end of input.
pub(crate) fn ask(question: &str, default: Option<&str>) -> Option<String> {
    let shown = default.map(|default| format!(" [{}]", safe::line(default))).unwrap_or_default();
    print(&format!("{question}{shown}: "));
    answer().map(|answer| default.filter(|_| answer.is_empty()).map_or(answer, str::to_owned))
}

/// A typed line, or all the lines of one paste. `None` at the end of input.
pub(crate) fn read_message() -> Option<String> {
    let stdin = io::stdin();
    let gap = Timespec::try_from(PASTE_GAP).ok();
    let mut message = read_line()?;
    while stdin.is_terminal()
        && rustix::event::poll(&mut [PollFd::new(&stdin, PollFlags::IN)], gap.as_ref()) == Ok(1)
    {
        let Some(line) = read_line() else { break };
        message += &line;
    }
    Some(message)
}

/// Calls `act`, on a thread of its own, for each Ctrl-C.
pub(crate) fn on_interrupt(mut act: impl FnMut() + Send + 'static) {
    if let Ok(mut signals) = Signals::new([SIGINT]) {
        std::thread::spawn(move || signals.forever().for_each(|_| act()));
    }
}

fn answer() -> Option<String> {
    let line = read_line();
    if line.is_none() || !io::stdin().is_terminal() {
        print("\n");
    }
    line.map(|line| line.trim().to_owned())
}

fn read_line() -> Option<String> {
    let mut line = Vec::new();
    let length = io::stdin().lock().read_until(b'\n', &mut line).ok()?;
    (length > 0).then(|| String::from_utf8_lossy(&line).into_owned())
}
