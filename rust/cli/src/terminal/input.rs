//! Reading from the researcher.

use std::io::{self, BufRead, IsTerminal};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, Once, PoisonError};

use heartwood_protocol::Exit;
use signal_hook::consts::SIGINT;
use signal_hook::flag;
use signal_hook::iterator::Signals;

use super::{print, safe};

pub(crate) fn confirm(question: &str) -> bool {
    is_yes(&answer_to(&format!("{question} [y/N] ")))
}

/// Only a yes is a yes.
pub(crate) fn is_yes(answer: &str) -> bool {
    matches!(answer.to_lowercase().as_str(), "y" | "yes")
}

/// Empty at the end of input.
pub(crate) fn answer_to(prompt: &str) -> String {
    print(prompt);
    answer().unwrap_or_default()
}

/// `None` at the end of input.
pub(crate) fn ask(question: &str, default: Option<&str>) -> Option<String> {
    let shown = default.map(|default| format!(" [{}]", safe::line(default))).unwrap_or_default();
    print(&format!("{question}{shown}: "));
    answer().map(|answer| default.filter(|_| answer.is_empty()).map_or(answer, str::to_owned))
}

/// Calls `act`, on a thread of its own, for each Ctrl-C from now on.
pub(crate) fn on_interrupt(act: impl FnMut() + Send + 'static) {
    static ACT: Mutex<Option<Box<dyn FnMut() + Send>>> = Mutex::new(None);
    static LISTENING: Once = Once::new();
    let current = || ACT.lock().unwrap_or_else(PoisonError::into_inner);
    *current() = Some(Box::new(act));
    LISTENING.call_once(|| {
        if let Ok(mut signals) = Signals::new([SIGINT]) {
            std::thread::spawn(move || {
                signals.forever().for_each(|_| current().iter_mut().for_each(|act| act()))
            });
        }
    });
}

/// During `work`, the first Ctrl-C calls `stop`. Any other, then or later, ends the process.
pub(crate) fn interruptible<T>(
    stop: impl FnOnce() + Send + 'static,
    work: impl FnOnce() -> T,
) -> T {
    let (mut stop, exit) = (Some(stop), || std::process::exit(Exit::Interrupted as i32));
    on_interrupt(move || stop.take().map_or_else(exit, |stop| drop(std::thread::spawn(stop))));
    let done = work();
    on_interrupt(exit);
    done
}

/// Makes a second Ctrl-C end the process, whatever the first is still waiting for.
pub(crate) fn exit_on_second_interrupt() {
    let was_interrupted = Arc::new(AtomicBool::new(false));
    let _ = flag::register_conditional_shutdown(
        SIGINT,
        Exit::Interrupted as i32,
        Arc::clone(&was_interrupted),
    );
    let _ = flag::register(SIGINT, was_interrupted);
}

/// Whether someone can see a question and answer it. A notebook gives a command a terminal at which
/// nobody can type, and a question that goes down a pipe is not seen until it has been answered.
pub(crate) fn is_attended() -> bool {
    io::stdin().is_terminal()
        && io::stdout().is_terminal()
        && std::env::var_os("JPY_PARENT_PID").is_none()
}

/// Answers may come from a pipe or a file too.
fn answer() -> Option<String> {
    let line = (is_attended() || !io::stdin().is_terminal()).then(read_line).flatten();
    if line.is_none() || !io::stdin().is_terminal() {
        print("\n");
    }
    line.map(|line| line.trim().to_owned())
}

pub(crate) fn read_line() -> Option<String> {
    let mut line = Vec::new();
    let length = io::stdin().lock().read_until(b'\n', &mut line).ok()?;
    (length > 0).then(|| String::from_utf8_lossy(&line).into_owned())
}
