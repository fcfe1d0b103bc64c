//! Long work as it goes, on standard error: a bar at a terminal, and otherwise a line for each tenth.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use heartwood_protocol::local::{Progress, size};
use indicatif::{ProgressBar, ProgressStyle};

use super::safe;

#[derive(Default)]
pub(crate) struct ProgressLine {
    step: String,
    tenths: u64,
    bar: Option<ProgressBar>,
}

impl ProgressLine {
    pub(crate) fn show(&mut self, Progress { step, done_bytes, total_bytes }: &Progress) {
        if *step != self.step {
            *self = Self { step: step.clone(), tenths: 0, bar: None };
            note(step);
            self.bar = io::stderr().is_terminal().then(|| bar(*total_bytes));
        }
        let tenths = done_bytes.saturating_mul(10).checked_div(*total_bytes).unwrap_or(0);
        match &self.bar {
            Some(bar) => bar.set_position(*done_bytes),
            None if tenths > self.tenths => {
                note(&format!("  {} of {}", size(*done_bytes), size(*total_bytes)))
            }
            None => {}
        }
        self.tenths = tenths;
    }

    /// A step that has no measure.
    pub(crate) fn say(&mut self, step: &str) {
        self.show(&Progress { step: step.to_owned(), ..Progress::default() });
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn bar(total_bytes: u64) -> ProgressBar {
    let template = match total_bytes {
        0 => "  {spinner} {elapsed}",
        _ => "  [{bar:30}] {decimal_bytes} of {decimal_total_bytes}, {eta} left",
    };
    let style =
        ProgressStyle::with_template(template).expect("both are valid").progress_chars("=> ");
    let bar = ProgressBar::new(total_bytes).with_style(style);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{}", safe::line(line));
}
