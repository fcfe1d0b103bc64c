//! Messages typed or pasted into a terminal.
//!
//! The terminal's own line editing will not do: it cuts a line at 4,095 bytes without a word, hands
//! over a paste one line at a time, and cannot say when the typing began.

use std::io;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};
use unicode_width::UnicodeWidthStr;

use super::{print, safe};

/// A line break that is followed by more input this soon was pasted, and does not end the message.
pub(super) const PASTE_GAP: Duration = Duration::from_millis(20);

/// Takes over echo and editing until it is dropped. Ctrl-C still interrupts.
pub(crate) struct Keyboard(Termios);

impl Keyboard {
    /// `None` if standard input is not a terminal.
    pub(crate) fn take() -> Option<Self> {
        let before = termios::tcgetattr(io::stdin()).ok()?;
        let mut ours = before.clone();
        ours.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        ours.special_codes[SpecialCodeIndex::VMIN] = 1;
        ours.special_codes[SpecialCodeIndex::VTIME] = 0;
        // What was typed before there was anything on screen is dropped: it could be a yes.
        termios::tcsetattr(io::stdin(), OptionalActions::Flush, &ours).ok()?;
        Some(Self(before))
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}

/// The next message, with the moment of its first keystroke. `None` at the end of input.
pub(crate) fn read_message() -> Option<(String, Instant)> {
    let (mut message, mut began) = (String::new(), None);
    loop {
        let key = read_char()?;
        let began = *began.get_or_insert_with(Instant::now);
        match key {
            '\n' | '\r' => {
                print("\n");
                if !has_input() {
                    return Some((message, began));
                }
                message.push('\n');
            }
            '\u{4}' if message.is_empty() => return None,
            '\u{7f}' | '\u{8}' => erase(&mut message, 1),
            '\u{15}' => erase(&mut message, usize::MAX),
            '\u{17}' => {
                let word = message.trim_end().rfind(char::is_whitespace).map_or(0, |at| at + 1);
                let count = message[message.ceil_char_boundary(word)..].chars().count();
                erase(&mut message, count);
            }
            // Arrows and the like: a sequence that ends in a letter or `~`.
            '\u{1b}' => {
                while has_input()
                    && !matches!(read_char()?, 'A'..='N' | 'P'..='Z' | 'a'..='z' | '~')
                {
                }
            }
            key if key.is_control() && key != '\t' => {}
            key => {
                message.push(key);
                print(&echo(key));
            }
        }
    }
}

fn echo(key: char) -> String {
    if key == '\t' { " ".to_owned() } else { safe::prose(key.encode_utf8(&mut [0; 4])) }
}

/// Takes back up to `count` characters of the last line.
fn erase(message: &mut String, count: usize) {
    for _ in 0..count {
        let Some(last) = message.chars().next_back().filter(|last| *last != '\n') else { return };
        message.pop();
        // Past `print`, which strips control characters when colour is off.
        let _ =
            rustix::io::write(io::stdout(), "\u{8} \u{8}".repeat(echo(last).width()).as_bytes());
    }
}

fn has_input() -> bool {
    let (stdin, gap) = (io::stdin(), Timespec::try_from(PASTE_GAP).ok());
    rustix::event::poll(&mut [PollFd::new(&stdin, PollFlags::IN)], gap.as_ref()) == Ok(1)
}

/// Unbuffered, so that [`has_input`] tells the truth.
fn read_char() -> Option<char> {
    let mut bytes = Vec::new();
    loop {
        let mut byte = [0];
        rustix::io::retry_on_intr(|| rustix::io::read(io::stdin(), &mut byte))
            .ok()
            .filter(|read| *read == 1)?;
        bytes.extend(byte);
        match str::from_utf8(&bytes) {
            Ok(text) => return text.chars().next(),
            Err(error) if error.error_len().is_some() => return Some(char::REPLACEMENT_CHARACTER),
            Err(_) => {}
        }
    }
}
