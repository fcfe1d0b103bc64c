//! A program's output as a terminal would leave it: a progress bar is one line, however often it is drawn.

use std::collections::VecDeque;

/// How far up the cursor can go. Nested bars take a line each.
const ROWS: usize = 32;
/// A line that is this long is no bar.
const LINE_BYTES: usize = 16 << 10;
const ESCAPE: u8 = 0x1b;

/// Follows returns, backspaces, moves up and erased lines. Other escapes stay in the text.
#[derive(Default)]
pub struct Screen {
    above: VecDeque<Vec<u8>>,
    /// The cursor's.
    line: Vec<u8>,
    /// The nearest comes last.
    below: Vec<Vec<u8>>,
    /// The cursor is at the start of the line, so what is written takes the line's place.
    is_returned: bool,
    /// The line was begun with a return, or was gone back to.
    is_bar: bool,
    /// The start of an escape.
    escape: Vec<u8>,
}

impl Screen {
    pub fn whole(text: &str) -> String {
        let (mut screen, mut shown) = (Self::default(), Vec::new());
        screen.push(text.as_bytes(), |bytes| shown.extend(bytes));
        screen.finish(|bytes| shown.extend(bytes));
        String::from_utf8_lossy(&shown).into_owned()
    }

    /// `settled` is given what can no longer change.
    pub fn push(&mut self, mut bytes: &[u8], mut settled: impl FnMut(&[u8])) {
        while let Some((&first, rest)) = bytes.split_first() {
            let is_control = |byte: &u8| matches!(*byte, b'\n' | b'\r' | 8 | ESCAPE);
            if self.escape.is_empty() && !is_control(&first) {
                let text;
                (text, bytes) =
                    bytes.split_at(bytes.iter().position(is_control).unwrap_or(bytes.len()));
                self.write(text);
            } else if self.escape.is_empty() || !is_control(&first) {
                bytes = rest;
                self.control(first, &mut settled);
            } else {
                self.spell_escape();
            }
            if self.line.len() > LINE_BYTES {
                self.settle(0, &mut settled);
                settled(&std::mem::take(&mut self.line));
            }
        }
    }

    pub fn finish(mut self, mut settled: impl FnMut(&[u8])) {
        self.spell_escape();
        while self.below.iter().any(|line| !line.is_empty()) {
            self.control(b'\n', &mut settled);
        }
        self.settle(0, &mut settled);
        settled(&self.line);
    }

    fn write(&mut self, text: &[u8]) {
        if std::mem::take(&mut self.is_returned) && !self.line.is_empty() {
            // A table's lines can end in a return too, and a row that is drawn over would be lost.
            let old = self.line.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
            let has = |marks: &[u8]| old.iter().any(|byte| marks.contains(byte));
            let is_row = has(b",;\t") && !old.windows(2).any(|it| it == b", ");
            match text.first() {
                _ if self.is_bar || has(b"%[|\x1b") => {
                    self.line.truncate(self.line.len() - old.len())
                }
                _ if is_row => self.line.push(b'\n'),
                Some(b' ' | b',' | b'\t') if !has(b"/") && !old.starts_with(b" ") => {}
                _ => self.line.truncate(self.line.len() - old.len()),
            }
        }
        self.line.extend_from_slice(text);
    }

    fn control(&mut self, byte: u8, settled: &mut impl FnMut(&[u8])) {
        match (byte, &self.escape[..]) {
            (b'\r', _) => {
                (self.is_returned, self.is_bar) = (true, self.is_bar || self.line.is_empty())
            }
            (b'\n', _) => {
                let spare = self.settle(ROWS - 1, settled);
                self.is_bar = !self.below.is_empty();
                let next = self.below.pop().unwrap_or(spare);
                self.above.push_back(std::mem::replace(&mut self.line, next));
                self.is_returned = true;
            }
            (8, _) if self.is_returned => {}
            (8, _) => while self.line.pop().is_some_and(|byte| byte & 0xc0 == 0x80) {},
            (ESCAPE, []) | (b'[', [ESCAPE]) => self.escape.push(byte),
            (b'0'..=b'9', [ESCAPE, b'[', digits @ ..]) if digits.len() < 2 => {
                self.escape.push(byte)
            }
            (b'A', [ESCAPE, b'[', digits @ ..]) => {
                let rows =
                    digits.iter().fold(0, |rows, digit| rows * 10 + usize::from(digit - b'0'));
                for line in std::iter::from_fn(|| self.above.pop_back()).take(rows.max(1)) {
                    self.below.push(std::mem::replace(&mut self.line, line));
                }
                (self.escape, self.is_returned, self.is_bar) = (Vec::new(), true, true);
            }
            (b'K', [ESCAPE, b'[', digits @ ..]) => {
                if self.is_returned || digits == b"2" {
                    self.line.clear();
                }
                self.escape.clear();
            }
            _ => {
                self.escape.push(byte);
                self.spell_escape();
            }
        }
    }

    fn spell_escape(&mut self) {
        let escape = std::mem::take(&mut self.escape);
        if !escape.is_empty() {
            self.write(&escape);
        }
    }

    /// Passes on all but the last `kept` lines above the cursor, and returns an empty buffer.
    fn settle(&mut self, kept: usize, settled: &mut impl FnMut(&[u8])) -> Vec<u8> {
        let mut spare = Vec::new();
        for line in self.above.drain(..self.above.len().saturating_sub(kept)) {
            spare = line;
            spare.push(b'\n');
            settled(&spare);
        }
        spare.clear();
        spare
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_terminal_would_still_show_is_left_however_it_arrives() {
        let long = "x".repeat(3 * LINE_BYTES) + "\n" + &"line\n".repeat(3 * ROWS);
        let cases = [
            ("a\r\nb\n\nc", "a\nb\n\nc"),
            ("\r 10%\r 50%\r100%\nn = 7\n", "100%\nn = 7\n"),
            ("50%\r100%\r", "100%"),
            ("step 1\rstep 2\r", "step 2"),
            ("arm,n\rdrug,41\r", "arm,n\ndrug,41"),
            ("41\r drug\n", "41 drug\n"),
            ("work \x08|\x08é\x08done", "workdone"),
            ("\rout 0\n\rin 0\x1b[A\n\rin 9\x1b[A\rout 1\n\n", "out 1\nin 9\n"),
            ("a\nb\n\x1b[2Ac", "c\nb"),
            ("old\r\x1b[Knew \x1b[31mred\x1b[0m\x1b[2J\x1b", "new \x1b[31mred\x1b[0m\x1b[2J\x1b"),
            ("\r\x1b[32m10%\x1b[0m\r\x1b[32m99%\x1b[0m\n", "\x1b[32m99%\x1b[0m\n"),
            (&long, &long),
        ];
        for (printed, expected) in cases {
            assert_eq!(Screen::whole(printed), expected, "{printed:?}");
            let (mut screen, mut shown) = (Screen::default(), Vec::<u8>::new());
            printed.bytes().for_each(|byte| screen.push(&[byte], |it| shown.extend(it)));
            screen.finish(|it| shown.extend(it));
            assert_eq!(shown, expected.as_bytes(), "{printed:?}");
        }
    }
}
