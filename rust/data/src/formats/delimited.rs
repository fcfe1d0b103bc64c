//! Reading a CSV or TSV file once, and writing another that is laid out the same.

use std::cell::Cell as Counter;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Write};
use std::path::Path;

use encoding_rs::WINDOWS_1252;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use heartwood_project::Text;
use heartwood_tables::{Dialect, Sample};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::columns::column::{Column, Kind};
use crate::columns::keys::{FirstRows, Keys};
use crate::columns::{header, samples};
use crate::formats::{Cells, Format, Opening, Output, Pass, Rows, refuse_too_wide};
use crate::identifiers;

const SAMPLE_BYTES: u64 = 2 << 20;
/// A quote that is never closed would otherwise put the rest of the file in memory.
const ROW_BYTES: usize = 16 << 20;

#[derive(Clone, Serialize, Deserialize)]
struct Framing {
    is_gzipped: bool,
    encoding: Encoding,
    dialect: Dialect,
    line_end: String,
    /// As many lines as stand above the table, with other words.
    titles: Vec<String>,
    has_header: bool,
    has_row_names: bool,
    quotes_text: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Encoding {
    Utf8,
    Utf8WithMark,
    Utf16,
    Legacy,
}

/// Counts what is read, and fails once the count has passed a row's limit.
pub(crate) struct Metered<'a, R>(pub R, pub &'a Counter<usize>);

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.get() > ROW_BYTES {
            return Err(io::Error::other(
                "it has a row of over 16 MiB, or a quote that is never closed",
            ));
        }
        self.0.read(buffer).inspect(|read| self.1.update(|count| count + read))
    }
}

/// A file whose first rows have been read.
struct Reader {
    text: Box<dyn Read>,
    /// How many records stand above the first row of data.
    above: usize,
    framing: Framing,
}

pub(super) struct Delimited {
    pub is_tabbed: bool,
}

impl Format for Delimited {
    fn name(&self) -> &'static str {
        "Delimited"
    }

    fn extensions(&self) -> &'static [&'static str] {
        if self.is_tabbed { &["tsv", "tab"] } else { &["csv"] }
    }

    fn open(&self, path: &Path, is_headed: bool) -> io::Result<(Opening, Box<dyn Rows>)> {
        let (mut text, is_gzipped, mut encoding) = open(path)?;
        let mut start = Vec::new();
        let is_whole =
            (&mut text).take(SAMPLE_BYTES).read_to_end(&mut start)? < SAMPLE_BYTES as usize;
        if str::from_utf8(&start).is_err_and(|error| error.error_len().is_some()) {
            encoding = Encoding::Legacy;
        }
        // Exports pad cells with NULs. A file with many, among other control characters, is not a table.
        let plain: Vec<_> = start.iter().copied().filter(|byte| *byte != 0).collect();
        let is_text = (start.len() - plain.len()) * 20 <= start.len().max(100)
            || plain.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
        let first = Text::decode_start(&plain).filter(|_| is_text);
        let first = first.ok_or_else(|| io::Error::other("it is not text"))?.content;
        let sample = Sample::of(&first, is_whole, self.is_tabbed);
        let (opening, has_header) = column_names(&sample, is_headed)?;
        let framing = Framing::new(&first, &sample, is_gzipped, encoding, has_header);
        let above = usize::from(sample.dialect.is_named) + sample.titles + usize::from(has_header);
        Ok((
            opening,
            Box::new(Reader { text: Box::new(Cursor::new(start).chain(text)), above, framing }),
        ))
    }

    fn write(&self, layout: &Value, columns: &[Column], cells: &Cells) -> io::Result<Vec<u8>> {
        Framing::deserialize(layout)?.write(columns, cells)
    }

    fn output(&self) -> Output {
        Output::Delimited { is_tabbed: self.is_tabbed }
    }
}

impl Rows for Reader {
    fn profile(
        &mut self,
        names: &[String],
        keys: &Keys,
        pass: &mut Pass,
    ) -> io::Result<(Vec<Column>, Value)> {
        let row_bytes = Counter::new(0);
        let mut rows = self.framing.dialect.reader(Metered(&mut self.text, &row_bytes));
        let mut watches: Vec<_> =
            (0..names.len()).map(|at| keys.watch(at, names, pass.shared_by)).collect();
        let (mut row, mut owners, mut number) = (csv::ByteRecord::new(), Vec::new(), 0);
        while rows.read_byte_record(&mut row)? {
            row_bytes.set(0);
            number += 1;
            if number % 4096 == 0 {
                pass.go_on()?;
            }
            if number <= self.above || row.as_slice().is_empty() && names.len() > 1 {
                continue;
            }
            let hash =
                |at: usize| row.get(at).filter(|cell| !cell.is_empty()).map(identifiers::hash);
            for hash in keys.indexed.iter().filter_map(|at| hash(*at)) {
                pass.identifiers.note(hash)?;
            }
            owners.clear();
            owners.extend(keys.counted.iter().map(|key| hash(key.at).unwrap_or_default()));
            watches.iter_mut().zip(&row).for_each(|(watch, cell)| watch.see(cell, &owners));
        }
        let plausible = keys.plausible(|at| watches.get(at));
        let decode =
            |bytes: &[u8]| Text::decode(bytes).map(|text| text.content).unwrap_or_default();
        let columns = watches.into_iter().map(|watch| watch.finish(&plausible, decode)).collect();
        Ok((columns, serde_json::to_value(&self.framing)?))
    }

    fn scan(&mut self, each: &mut dyn FnMut(&csv::StringRecord) -> bool) -> io::Result<()> {
        let legacy = (self.framing.encoding == Encoding::Legacy).then_some(WINDOWS_1252);
        let text = DecodeReaderBytesBuilder::new().encoding(legacy).build(&mut self.text);
        let row_bytes = Counter::new(0);
        let mut rows = self.framing.dialect.reader(Metered(text, &row_bytes));
        let (mut row, mut number) = (csv::ByteRecord::new(), 0);
        while rows.read_byte_record(&mut row)? {
            row_bytes.set(0);
            number += 1;
            let cells = csv::StringRecord::from_byte_record_lossy(row);
            if number > self.above && !each(&cells) {
                break;
            }
            row = cells.into_byte_record();
        }
        Ok(())
    }
}

/// The file as bytes in which ASCII is itself, with no byte order mark.
fn open(path: &Path) -> io::Result<(Box<dyn Read>, bool, Encoding)> {
    let mut file = BufReader::new(File::open(path)?);
    let is_gzipped = file.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    let mut plain: Box<dyn BufRead> = if is_gzipped {
        Box::new(BufReader::new(MultiGzDecoder::new(file)))
    } else {
        Box::new(file)
    };
    let encoding = match plain.fill_buf()? {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Encoding::Utf16,
        [0xef, 0xbb, 0xbf, ..] => Encoding::Utf8WithMark,
        _ => Encoding::Utf8,
    };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain);
    Ok((Box::new(text), is_gzipped, encoding))
}

/// And whether the file has them in a header.
fn column_names(sample: &Sample, is_headed: bool) -> io::Result<(Opening, bool)> {
    let records = &sample.records[sample.titles..];
    let Some((first, rows)) = records.split_first() else {
        return Ok((Opening::new(FirstRows { names: Vec::new(), rows: Vec::new() }, &[]), false));
    };
    let mut names = first.clone();
    names.splice(..0, sample.has_row_names().then(String::new));
    refuse_too_wide(names.len())?;
    let samples = if is_headed { Vec::new() } else { samples::find(&names, rows) };
    // Names of samples look like data, so a matrix is known by the columns before them.
    let is_matrix =
        samples.len() >= 2 && samples[0] > 0 && samples.last() == Some(&(names.len() - 1));
    let own = &names[..if is_matrix { samples[0] } else { names.len() }];
    let warning = match header::is_header(own, rows) {
        Some(false) if !is_headed => header::NO_HEADER,
        None if !is_headed => header::UNSURE,
        _ => return Ok((Opening::new(FirstRows { names, rows: rows.to_vec() }, &samples), true)),
    };
    let invented = (1..=names.len()).map(|number| format!("column_{number}")).collect();
    let mut opening = Opening::new(FirstRows { names: invented, rows: records.to_vec() }, &[]);
    opening.renamed = (0..names.len()).collect();
    opening.doubted = (warning == header::UNSURE).then(|| first.clone());
    opening.warning = Some(warning);
    Ok((opening, false))
}

impl Framing {
    fn new(
        text: &str,
        sample: &Sample,
        is_gzipped: bool,
        encoding: Encoding,
        has_header: bool,
    ) -> Self {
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
        while let Some(line) = lines.next_if(|line| left > 0 || line.is_empty()) {
            left -= usize::from(!line.is_empty());
            let words = line.trim_end_matches(separator);
            let mark = if words.starts_with('#') { "# " } else { "" };
            let title = if words.is_empty() { String::new() } else { format!("{mark}Title") };
            titles.push(title + &line[words.len()..]);
        }
        Self {
            is_gzipped,
            encoding,
            dialect: sample.dialect,
            line_end: line_end.to_owned(),
            titles,
            has_header,
            has_row_names: has_header && sample.has_row_names(),
            quotes_text: lines.next().is_some_and(|first| first.starts_with('"')),
        }
    }

    fn write(&self, columns: &[Column], cells: &[Vec<Option<String>>]) -> io::Result<Vec<u8>> {
        let separator = char::from(self.dialect.separator);
        let field = |text: &str, is_text: bool| match is_text && self.quotes_text
            || text.contains([separator, '"', '\r', '\n'])
        {
            true => format!("\"{}\"", text.replace('"', "\"\"")),
            false => text.to_owned(),
        };
        let line = |fields: Vec<String>| fields.join(&separator.to_string());
        let names =
            columns.iter().skip(self.has_row_names.into()).map(|column| field(&column.name, true));
        let row = |at: usize| {
            let cell = |(column, cells): (&Column, &Vec<Option<String>>)| match &cells[at] {
                Some(cell) => {
                    field(cell, matches!(column.kind, Kind::Text { .. } | Kind::TextKey { .. }))
                }
                None => column.missing.clone().unwrap_or_default(),
            };
            line(columns.iter().zip(cells).map(cell).collect())
        };
        let lines =
            self.titles.iter().cloned().chain(self.has_header.then(|| line(names.collect())));
        let lines = lines.chain((0..cells.first().map_or(0, Vec::len)).map(row));
        let text: String = lines.map(|line| line + &self.line_end).collect();
        let bytes = match self.encoding {
            Encoding::Utf8 => text.into_bytes(),
            Encoding::Utf8WithMark => format!("\u{feff}{text}").into_bytes(),
            Encoding::Utf16 => {
                format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
            }
            Encoding::Legacy => WINDOWS_1252.encode(&text).0.into_owned(),
        };
        if !self.is_gzipped {
            return Ok(bytes);
        }
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(&bytes).and_then(|()| packed.finish())
    }
}
