//! An action's output, kept in constant memory however much there is.

use heartwood_protocol::Screen;

/// Kept from each end. The start of a table and the end of a traceback are what tell most.
const END_BYTES: usize = 8 << 10;

#[derive(Default)]
pub struct BoundedOutput {
    head: Vec<u8>,
    tail: Vec<u8>,
    total: u64,
}

impl BoundedOutput {
    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, tail) = bytes.split_at(bytes.len().min(END_BYTES - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend_from_slice(&tail[tail.len().saturating_sub(END_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(END_BYTES));
    }

    pub fn finish(self) -> String {
        if self.total == (self.head.len() + self.tail.len()) as u64 {
            return String::from_utf8_lossy(&[self.head, self.tail].concat()).into_owned();
        }
        // Half a line of numbers reads as different numbers, so cut between lines where one is near.
        let is_break = |byte: &u8| *byte == b'\n';
        let head_end = self.head.iter().rposition(is_break).filter(|at| *at > END_BYTES / 2);
        let tail_start = self.tail.iter().position(is_break).filter(|at| *at < END_BYTES / 2);
        let head = &self.head[..head_end.unwrap_or(END_BYTES)];
        let tail = &self.tail[tail_start.map_or(0, |at| at + 1)..];
        let left_out = self.total - (head.len() + tail.len()) as u64;
        let (head, tail) = (String::from_utf8_lossy(head), String::from_utf8_lossy(tail));
        format!("{head}\n[... {left_out} bytes left out ...]\n{tail}")
    }
}

/// What a program prints, with its progress bars collapsed before anything is left out.
#[derive(Default)]
pub struct Printed(Screen, BoundedOutput);

impl Printed {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.push(bytes, |settled| self.1.push(settled));
    }

    pub fn finish(self) -> String {
        let Self(screen, mut output) = self;
        screen.finish(|settled| output.push(settled));
        output.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bounded(text: &str, piece: usize) -> String {
        let mut output = BoundedOutput::default();
        text.as_bytes().chunks(piece).for_each(|piece| output.push(piece));
        output.finish()
    }

    #[test]
    fn output_that_fits_is_whole_even_with_a_character_across_the_middle() {
        let text = format!("a{}", "é".repeat(END_BYTES - 1));
        assert_eq!(bounded(&text, 7), text);
    }

    #[test]
    fn long_output_keeps_whole_lines_from_both_ends() {
        let text: String = (100_000..200_000).map(|n| format!("{n}\n")).collect();
        for piece in [1000, text.len()] {
            let kept = bounded(&text, piece);
            assert!(kept.starts_with("100000\n") && kept.ends_with("199999\n"));
            assert!(kept.len() < 2 * END_BYTES + 50);
            assert_eq!(kept.lines().filter(|line| line.len() != 6).count(), 1);
        }
    }
}
