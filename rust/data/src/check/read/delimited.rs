//! Delimited text, read as a stream.

use std::cell::Cell as Counter;
use std::io::{self, Read};

use encoding_rs::WINDOWS_1252;
use encoding_rs_io::DecodeReaderBytesBuilder;
use heartwood_project::Text;
use heartwood_protocol::is_in;
use heartwood_tables::{Dialect, Sample};

use super::records::Records;
use super::{CODE, Reader};
use crate::formats::{Metered, Output};

/// A shorter file with spaces between its columns is read as a printed table.
const LONG: usize = 300;

pub(super) struct Layout {
    dialect: Dialect,
    is_spaced: bool,
    is_legacy: bool,
    /// The number of the record that lacks a heading for R's names of rows.
    short_record: Option<usize>,
}

impl Layout {
    /// `None` unless its name or its first lines say that it is all one table.
    pub(super) fn of(
        start: &[u8],
        is_whole: bool,
        extension: &str,
        output: Option<Output>,
    ) -> Option<Self> {
        let text = Text::decode_start(start)?.content;
        let is_marked_up = text.trim_start().starts_with(['{', '[', '<', '\\', '%'])
            || is_in("md tex json jsonl", extension);
        let is_tabbed = match output {
            Some(Output::Delimited { is_tabbed }) => is_tabbed,
            None if !is_marked_up && !is_in(CODE, extension) => true,
            _ => return None,
        };
        let sample = Sample::of(&text, is_whole, is_tabbed);
        let rows = &sample.records[sample.titles..];
        let is_even = sample.width > 1
            && rows.len() > 1
            && rows[1..].iter().all(|row| row.len() == sample.width)
            && (sample.dialect.separator == b'\t'
                || rows.len() >= LONG && sample.dialect.separator != b'|');
        let widths =
            Vec::from_iter(text.lines().take(LONG).map(|line| line.split_whitespace().count()));
        let is_spaced = !is_even
            && sample.width == 1
            && !is_whole
            && widths.len() == LONG
            && widths.iter().all(|it| *it == widths[0]);
        (output.is_some() || is_even || is_spaced).then(|| Self {
            dialect: sample.dialect,
            is_spaced,
            is_legacy: str::from_utf8(start).is_err_and(|error| error.error_len().is_some()),
            short_record: sample.has_row_names().then_some(sample.titles),
        })
    }
}

impl Reader<'_> {
    pub(super) fn delimited(
        &mut self,
        layout: Layout,
        source: impl Read,
        is_plain: bool,
    ) -> io::Result<()> {
        let mut decoding = DecodeReaderBytesBuilder::new();
        decoding
            .encoding(layout.is_legacy.then_some(WINDOWS_1252))
            .bom_override(true)
            .strip_bom(true);
        let row_bytes = Counter::new(0);
        let mut rows = layout.dialect.reader(Metered(decoding.build(source), &row_bytes));
        let (mut records, mut record) = (Records::new(""), csv::ByteRecord::new());
        records.is_european = layout.dialect.separator == b';';
        if layout.dialect.is_named {
            rows.read_byte_record(&mut record)?;
        }
        for number in 0.. {
            if !rows.read_byte_record(&mut record)? {
                break;
            }
            row_bytes.set(0);
            let cells = csv::StringRecord::from_byte_record_lossy(record);
            match layout.is_spaced {
                true => records.push(self, cells.iter().flat_map(str::split_whitespace)),
                false => records.push(
                    self,
                    (layout.short_record == Some(number)).then_some("").into_iter().chain(&cells),
                ),
            }
            record = cells.into_byte_record();
        }
        records.finish(self, is_plain.then_some(layout.dialect.separator));
        Ok(())
    }
}
