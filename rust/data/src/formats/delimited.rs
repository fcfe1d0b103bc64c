//! Delimited text: finding how a file is laid out, and writing another that is laid out the same.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;

use encoding_rs::WINDOWS_1252;
use encoding_rs_io::DecodeReaderBytesBuilder;
use heartwood_project::Text;
use heartwood_tables::{Dialect, Sample};
use serde::{Deserialize, Serialize};

use crate::columns::column::{Column, Kind};
use crate::columns::header;
use crate::formats::packing::{self, Packing};
use crate::formats::reading::Gauge;
use crate::formats::splitting::Splitter;
use crate::formats::{Format, Invented, Output, Rows, Source, grid};

const SAMPLE_BYTES: u64 = 2 << 20;
/// As many as are looked at, with room for titles and for cells of several lines.
const SAMPLE_LINES: usize = 1000;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Framing {
    packing: Packing,
    encoding: Encoding,
    dialect: Dialect,
    line_end: String,
    /// As many lines as stand above the table, with other words.
    titles: Vec<String>,
    heading_rows: usize,
    has_row_names: bool,
    /// Each row of data ends in a separator, and the header does not.
    has_empty_end: bool,
    quotes_text: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Encoding {
    Utf8,
    Utf8WithMark,
    Utf16,
    Legacy,
}

/// What the file's name says of its separator.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Delimited {
    Commas,
    Tabs,
    Unnamed,
}

/// The start of a file of text.
pub(super) struct Start {
    pub text: String,
    pub is_whole: bool,
    packing: Packing,
    encoding: Encoding,
}

impl Format for Delimited {
    fn name(&self) -> &'static str {
        "delimited"
    }

    fn extensions(&self) -> &'static str {
        match self {
            Self::Commas => "csv",
            Self::Tabs => "tsv tab",
            Self::Unnamed => "",
        }
    }

    fn open(&self, path: &Path, is_headed: bool) -> io::Result<Vec<Source>> {
        let start = Start::of(path)?;
        let mut sample = Sample::of(&start.text, start.is_whole, *self != Self::Commas);
        if !sample.is_regular() {
            sample = Sample::of_rare_separator(&start.text, start.is_whole).unwrap_or(sample);
        }
        sample.titles += usize::from(header::is_preamble(&sample.records[sample.titles..]));
        let is_marked_up = start.text.trim_start().starts_with(['{', '[', '<']);
        if *self == Self::Unnamed && (is_marked_up || !sample.is_regular()) {
            return Err(io::Error::other("it is not a table"));
        }
        let (source, heading_rows) =
            grid::headed(&sample.records[sample.titles..], sample.has_row_names(), is_headed)?;
        start.complete(path, &sample, source, heading_rows).map(|source| vec![source])
    }

    fn write(&self, tables: &[Invented]) -> io::Result<Vec<u8>> {
        Framing::deserialize(tables[0].layout)?.write(&tables[0])
    }

    fn output(&self) -> Option<Output> {
        Some(Output::Delimited { is_tabbed: *self == Self::Tabs })
    }
}

/// The file as bytes in which ASCII is itself, with no byte order mark.
fn open(file: File) -> io::Result<(Box<dyn Read>, Packing, Encoding)> {
    let (mut plain, packing) = packing::unpack(file)?;
    let encoding = match plain.fill_buf()? {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Encoding::Utf16,
        [0xef, 0xbb, 0xbf, ..] => Encoding::Utf8WithMark,
        _ => return Ok((plain, packing, Encoding::Utf8)),
    };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain);
    Ok((Box::new(text), packing, encoding))
}

impl Start {
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        let (text, packing, mut encoding) = open(File::open(path)?)?;
        let mut start = Vec::new();
        let mut is_whole = text.take(SAMPLE_BYTES).read_to_end(&mut start)? < SAMPLE_BYTES as usize;
        if str::from_utf8(&start).is_err_and(|error| error.error_len().is_some()) {
            encoding = Encoding::Legacy;
        }
        if let Some(end) = memchr::memchr_iter(b'\n', &start).nth(SAMPLE_LINES) {
            is_whole = false;
            start.truncate(end);
        }
        // Exports pad cells with NULs. A file with many, among other control characters, is not a table.
        let plain: Vec<_> = start.iter().copied().filter(|byte| *byte != 0).collect();
        let is_text = (start.len() - plain.len()) * 20 <= start.len().max(100)
            || plain.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
        let text = Text::decode_start(&plain).filter(|_| is_text);
        let text = text.ok_or_else(|| io::Error::other("it is not text"))?.content;
        Ok(Self { text, is_whole, packing, encoding })
    }

    /// Gives a source that has its headings its rows and its layout.
    pub(super) fn complete(
        self,
        path: &Path,
        sample: &Sample,
        source: Source,
        heading_rows: usize,
    ) -> io::Result<Source> {
        let (path, dialect, width) =
            (path.to_owned(), sample.dialect, source.first_rows.names.len());
        let above = usize::from(dialect.is_named) + sample.titles + heading_rows;
        let rows: Rows = Box::new(move |reading, sink| {
            let file = File::open(&path)?;
            let gauge = Gauge::of(&file);
            Splitter::new(dialect, width, above).read(open(file)?.0, gauge, reading, sink)
        });
        Source { rows, ..source }.with_layout(self.framing(sample, heading_rows))
    }

    fn framing(self, sample: &Sample, heading_rows: usize) -> Framing {
        let text = &self.text;
        let line_end = match text.find(['\r', '\n']).map(|at| &text[at..]) {
            Some(rest) if rest.starts_with("\r\n") => "\r\n",
            Some(rest) if rest.starts_with('\r') => "\r",
            _ => "\n",
        };
        let (separator, mut lines) =
            (char::from(sample.dialect.separator), text.split(line_end).peekable());
        let mut titles: Vec<_> =
            lines.next_if(|_| sample.dialect.is_named).map(str::to_owned).into_iter().collect();
        let mut left = sample.titles;
        while let Some(line) = lines.next_if(|line| left > 0 || line.is_empty() && !text.is_empty())
        {
            left -= usize::from(!line.is_empty());
            let words = line.trim_end_matches(separator);
            let mark = ["##", "#"].into_iter().find(|mark| words.starts_with(mark));
            let mark = mark.map(|mark| format!("{mark} ")).unwrap_or_default();
            let title = if words.is_empty() { String::new() } else { format!("{mark}Title") };
            titles.push(title + &line[words.len()..]);
        }
        Framing {
            dialect: sample.dialect,
            line_end: line_end.to_owned(),
            titles,
            heading_rows,
            has_row_names: heading_rows > 0 && sample.has_row_names(),
            has_empty_end: heading_rows > 0
                && !sample.has_row_names()
                && sample.records[sample.titles].len() + 1 == sample.width,
            quotes_text: lines.next().is_some_and(|first| first.starts_with('"')),
            packing: self.packing,
            encoding: self.encoding,
        }
    }
}

impl Framing {
    /// Any library reads it as it is.
    pub(super) fn is_ordinary(&self) -> bool {
        matches!(self.packing, Packing::None | Packing::Gzip | Packing::Bgzf)
            && b",;|\t".contains(&self.dialect.separator)
            && self.heading_rows <= 1
    }

    fn write(&self, table: &Invented) -> io::Result<Vec<u8>> {
        let separator = char::from(self.dialect.separator);
        let mut text =
            String::from_iter(self.titles.iter().map(|line| format!("{line}{}", self.line_end)));
        let mut line = |cells: &mut dyn Iterator<Item = (&str, bool, [bool; 2])>| {
            for (at, (cell, is_text, padding)) in cells.enumerate() {
                let [before, after] = padding.map(|is_padded| if is_padded { " " } else { "" });
                text.extend((at > 0).then_some(separator));
                let is_marked = self.dialect.is_quoted && cell.contains('"');
                match is_text && self.quotes_text
                    || is_marked
                    || cell.contains([separator, '\r', '\n'])
                {
                    true => text.extend(["\"", before, &cell.replace('"', "\"\""), after, "\""]),
                    false => text.extend([before, cell, after]),
                }
            }
            text.push_str(&self.line_end);
        };
        for row in 0..self.heading_rows {
            let named = table.columns.iter().skip(usize::from(self.has_row_names && row == 0));
            line(&mut named.map(|column| (column.heading(row), true, [false; 2])));
        }
        for row in 0..table.rows() {
            let is_text = |it: &Column| matches!(it.kind, Kind::Text { .. } | Kind::TextKey { .. });
            let cells = table.columns.iter().zip(&table.cells).map(|(column, cells)| {
                match (&cells[row], column.missing.as_deref().unwrap_or_default()) {
                    (Some(cell), _) => (&**cell, is_text(column), column.notation.padding),
                    (None, "") if self.dialect.is_aligned => ("NA", false, [false; 2]),
                    (None, missing) => (missing, false, [false; 2]),
                }
            });
            line(&mut cells.chain(self.has_empty_end.then_some(("", false, [false; 2]))));
        }
        self.packing.pack(
            table.file,
            match self.encoding {
                Encoding::Utf8 => text.into_bytes(),
                Encoding::Utf8WithMark => format!("\u{feff}{text}").into_bytes(),
                Encoding::Utf16 => {
                    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
                }
                Encoding::Legacy => WINDOWS_1252.encode(&text).0.into_owned(),
            },
        )
    }
}
