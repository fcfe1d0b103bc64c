//! Cutting delimited text into cells. A line with no quotation mark is cut where it lies, and any other
//! goes to `csv_core`, unless its mark is a stray one that would swallow the lines after it.

use std::cell::Cell;
use std::io::{self, Read};

use csv_core::ReadRecordResult;
use heartwood_tables::Dialect;
use memchr::{memchr, memchr_iter, memchr2};

use crate::formats::reading::Gauge;
use crate::formats::{Batch, Reading, Sink, Value};

const CHUNK: usize = 1 << 20;
/// A quote that is never closed would otherwise put the rest of the file in memory.
const ROW_BYTES: usize = 16 << 20;
/// A cell that starts with a stray mark and a quoted one are told apart within so many bytes.
const LOOKAHEAD: usize = 1 << 16;

pub(super) const STRAY_QUOTES: &str =
    "has quotation marks that quote nothing, so code has to read it with quoting turned off";

fn unclosed() -> io::Error {
    io::Error::other("it has a row of over 16 MiB, or a quote that is never closed")
}

/// Counts what is read, and fails once the count has passed a row's limit.
pub(crate) struct Metered<'a, R>(pub R, pub &'a Cell<usize>);

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.get() > ROW_BYTES {
            return Err(unclosed());
        }
        self.0.read(buffer).inspect(|read| self.1.update(|count| count + read))
    }
}

pub(super) struct Splitter {
    dialect: Dialect,
    width: usize,
    /// How many records are still to come before the first row of data.
    above: usize,
    quoted: csv_core::Reader,
    unquoted: Vec<u8>,
    ends: Vec<usize>,
    /// Those of the latest record.
    cells: Vec<[u32; 2]>,
}

impl Splitter {
    pub(super) fn new(dialect: Dialect, width: usize, above: usize) -> Self {
        let quoted = csv_core::ReaderBuilder::new().delimiter(dialect.separator).build();
        Self {
            dialect,
            width,
            above,
            quoted,
            unquoted: vec![0; 1024],
            ends: vec![0; 64],
            cells: Vec::new(),
        }
    }

    pub(super) fn read(
        mut self,
        mut text: impl Read,
        gauge: Option<Gauge>,
        reading: Reading,
        sink: Sink,
    ) -> io::Result<()> {
        let chunk = if let Reading::FirstRows = reading { CHUNK / 8 } else { CHUNK };
        let mut rest = Vec::new();
        loop {
            let (mut batch, wanted) = (Batch::new(self.width), chunk.max(rest.len()));
            batch.text = rest;
            batch.text.reserve(wanted + 1);
            let is_last = (&mut text).take(wanted as u64).read_to_end(&mut batch.text)? < wanted;
            batch.text.extend(is_last.then_some(b'\n'));
            let used = self.fill(&mut batch, is_last);
            rest = batch.text[used..].to_vec();
            if rest.len() > if is_last { 0 } else { ROW_BYTES } {
                return Err(unclosed());
            }
            sink(Batch { done: gauge.as_ref().map_or(0.0, Gauge::done), ..batch })?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// Returns how much of its text was whole records.
    fn fill(&mut self, batch: &mut Batch, is_last: bool) -> usize {
        let next_mark =
            |text: &[u8], from| memchr(b'"', &text[from..]).map_or(usize::MAX, |at| from + at);
        let (mut start, mut mark) = (0, next_mark(&batch.text, 0));
        while let Some(length) = memchr2(b'\n', b'\r', &batch.text[start..]) {
            let (mut end, has_mark) = (start + length, mark < start + length);
            self.cells.clear();
            let is_stray = match has_mark && self.dialect.is_quoted {
                true => self.is_stray(&batch.text[start..], length, is_last),
                false => Some(has_mark),
            };
            match is_stray {
                None => break,
                Some(false) if has_mark => match self.unquote(&mut batch.text, start) {
                    Some(last) => end = last,
                    None => break,
                },
                Some(is_stray) => {
                    batch.note = batch.note.or(is_stray.then_some(STRAY_QUOTES));
                    self.cut(&batch.text[start..end], start as u32);
                }
            }
            start = end + 1;
            if has_mark {
                mark = next_mark(&batch.text, start);
            }
            if length > 0 {
                self.take(batch);
            }
        }
        start
    }

    #[inline]
    fn cut(&mut self, line: &[u8], offset: u32) {
        const ONES: u64 = u64::from_ne_bytes([1; 8]);
        let (mut start, separator) = (offset, self.dialect.separator);
        let mut end_at = |at: u32| self.cells.push([std::mem::replace(&mut start, at + 1), at]);
        // Cells are too short for `memchr` to pay, so eight bytes are compared at once here.
        let (words, tail) = line.as_chunks::<8>();
        let mut at = offset;
        for word in words {
            let differing = u64::from_le_bytes(*word) ^ (ONES * u64::from(separator));
            let mut equal =
                !(((differing & (ONES * 0x7f)) + ONES * 0x7f) | differing) & (ONES * 0x80);
            while equal != 0 {
                end_at(at + equal.trailing_zeros() / 8);
                equal &= equal - 1;
            }
            at += 8;
        }
        (at..).zip(tail).filter(|(_, byte)| **byte == separator).for_each(|(at, _)| end_at(at));
        end_at(offset + line.len() as u32);
    }

    #[inline]
    fn take(&mut self, batch: &mut Batch) {
        if self.dialect.is_aligned {
            self.cells.retain(|[start, end]| start < end);
        }
        if self.above > 0 {
            self.above -= 1;
        } else if self.width == 1 || self.cells.iter().any(|[start, end]| start < end) {
            self.cells.resize(self.width, [0, 0]);
            for (column, cell) in batch.columns.iter_mut().zip(&self.cells) {
                column.push(Value::Text(*cell));
            }
        }
    }

    /// Whether the first line, of this length, is a whole row although it leaves a quote open. `None`
    /// if that depends on text that has yet to be read.
    fn is_stray(&self, text: &[u8], length: usize, is_last: bool) -> Option<bool> {
        let separator = self.dialect.separator;
        let is_whole = |line: &[u8]| memchr_iter(separator, line).count() + 1 == self.width;
        let (line, after) = text.split_at(length);
        if self.width < 2 || memchr_iter(b'"', line).count().is_multiple_of(2) || !is_whole(line) {
            return Some(false);
        } else if after.len() < LOOKAHEAD && !is_last {
            return None;
        }
        let is_break = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let next = after.split(is_break).find(|line| !line.is_empty());
        // A doubled mark stands for itself.
        let mut runs =
            after[..after.len().min(LOOKAHEAD)].chunk_by(|a, b| (*a == b'"') == (*b == b'"'));
        let closes = runs.find(|run| run[0] == b'"' && run.len() % 2 == 1).and(runs.next());
        let closes = closes.is_some_and(|run| run[0] == separator || is_break(&run[0]));
        let opens = line.split(|byte| *byte == separator).any(|cell| cell.starts_with(b"\""));
        Some(opens && next.is_none_or(is_whole) && (separator == b'\t' || !closes))
    }

    /// Writes a record's cells over its text. Returns where its last byte was, unless it goes on.
    fn unquote(&mut self, text: &mut [u8], start: usize) -> Option<usize> {
        self.quoted.reset();
        let (mut read, mut written, mut ended) = (start, 0, 0);
        loop {
            let (input, output) =
                (text.get(read..).filter(|it| !it.is_empty())?, &mut self.unquoted[written..]);
            let (result, more, wrote, ends) =
                self.quoted.read_record(input, output, &mut self.ends[ended..]);
            (read, written, ended) = (read + more, written + wrote, ended + ends);
            match result {
                ReadRecordResult::Record => break,
                ReadRecordResult::OutputFull => self.unquoted.resize(written * 2, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(ended * 2, 0),
                ReadRecordResult::InputEmpty | ReadRecordResult::End => return None,
            }
        }
        text[start..start + written].copy_from_slice(&self.unquoted[..written]);
        let mut from = start as u32;
        let ends = self.ends[..ended].iter().map(|end| (start + end) as u32);
        self.cells.extend(ends.map(|end| [std::mem::replace(&mut from, end), end]));
        Some(read - 1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn split(text: &[u8], separator: u8, width: usize) -> io::Result<Vec<Vec<String>>> {
        let dialect = Dialect { separator, is_quoted: true, is_aligned: false, is_named: false };
        let mut rows = Vec::new();
        Splitter::new(dialect, width, 0).read(text, None, Reading::FirstRows, &mut |batch| {
            let row = |row| (0..width).map(|at| batch.cell(at, row).into_owned()).collect();
            rows.extend((0..batch.rows()).map(row));
            Ok(())
        })?;
        Ok(rows)
    }

    #[test]
    fn a_stray_mark_swallows_nothing() {
        for separator in ["\t", ","] {
            let text = "1,a,x\n2,\"b,x\n3,c,x\n4,\"d,x\n".replace(',', separator).repeat(9000);
            let rows = split(text.as_bytes(), separator.as_bytes()[0], 3).unwrap();
            assert_eq!((rows.len(), &*rows[35_997][1]), (36_000, "\"b"));
        }
        assert!(split(b"1,\"never\nclosed\n", b',', 2).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn what_a_library_wrote_comes_back(
            rows in prop::collection::vec(["[aé]", "[a,\"\r\n ]{0,12}", "[b,\"\n]{0,12}"], 1..20),
            is_crlf: bool,
        ) {
            let end = if is_crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') };
            let mut writer = csv::WriterBuilder::new().terminator(end).from_writer(Vec::new());
            let rows = Vec::from_iter(rows.iter().cycle().take(12_000).map(|row| row.to_vec()));
            rows.iter().for_each(|row| writer.write_record(row).unwrap());
            prop_assert!(split(&writer.into_inner().unwrap(), b',', 3).unwrap() == rows);
        }
    }
}
