//! Finds the separator and the header of delimited text, as people really save it.

use std::io::Read;

use serde::{Deserialize, Serialize};

/// How many records are looked at.
const SAMPLED: usize = 400;
const SEPARATORS: [u8; 4] = *b",|;\t";
/// These count only where every row has as many.
const RARE_SEPARATORS: [u8; 5] = *b"^~\x1f\x01 ";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Dialect {
    pub separator: u8,
    pub is_quoted: bool,
    /// A run of separators is one.
    pub is_aligned: bool,
    /// The first line is `sep=`, which is Excel's way of naming the separator.
    pub is_named: bool,
}

/// The first records of a table.
pub struct Sample {
    pub dialect: Dialect,
    /// Without the line that names the separator.
    pub records: Vec<Vec<String>>,
    /// How many of them are titles above the header.
    pub titles: usize,
    pub width: usize,
}

impl Dialect {
    /// Records of any width, the titles and the header among them.
    pub fn reader<R: Read>(self, text: R) -> csv::Reader<R> {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(self.separator).quoting(self.is_quoted).buffer_capacity(1 << 16);
        reader.has_headers(false).flexible(true).from_reader(text)
    }

    pub fn records(self, text: &str) -> impl Iterator<Item = Vec<String>> {
        let records = self.reader(text.as_bytes()).into_records().map_while(Result::ok);
        records.skip(self.is_named.into()).map(move |record| {
            record
                .iter()
                .filter(|it| !(self.is_aligned && it.is_empty()))
                .map(str::to_owned)
                .collect()
        })
    }

    fn new(text: &str, separator: u8, is_named: bool) -> Self {
        // Most writers of tabbed files quote nothing, and one stray mark would swallow the rest.
        let is_quoted = separator != b'\t'
            || text.lines().take(SAMPLED).all(|line| line.matches('"').count() % 2 == 0);
        Self { separator, is_quoted, is_aligned: false, is_named }
    }
}

impl Sample {
    /// `text` is the whole file, or a start of it that may end in the middle of a row.
    pub fn of(text: &str, is_whole: bool, is_tabbed: bool) -> Self {
        let (dialect, records) = split(text, is_tabbed);
        Self::new(dialect, records, is_whole)
    }

    /// As [`Self::of`], for text that has none of the usual separators. Lines of prose can have as many
    /// words as each other, so some column has to be of numbers.
    pub fn of_rare_separator(text: &str, is_whole: bool) -> Option<Self> {
        let dialects = RARE_SEPARATORS.map(|separator| Dialect::new(text, separator, false));
        let read = |it: Dialect| Self::new(it, it.records(text).take(SAMPLED).collect(), is_whole);
        let is_table = |sample: &Self| {
            let rows = sample.records.get(sample.titles + 1..).unwrap_or_default();
            let is_number = |cell: &String| cell == "NA" || cell.parse::<f64>().is_ok();
            sample.is_regular()
                && rows.iter().all(|row| row.len() == sample.width)
                && (0..sample.width).any(|at| rows.iter().all(|row| is_number(&row[at])))
        };
        [Self::aligned(text, is_whole, b' ')]
            .into_iter()
            .chain(dialects.into_iter().map(read))
            .find(is_table)
    }

    /// As [`Self::of`], for text in which a run of this separator is one.
    pub fn aligned(text: &str, is_whole: bool, separator: u8) -> Self {
        let dialect = Dialect { is_aligned: true, ..Dialect::new(text, separator, false) };
        Self::new(dialect, dialect.records(text).take(SAMPLED).collect(), is_whole)
    }

    /// It has columns, and rows below its first of which nearly all have as many cells.
    pub fn is_regular(&self) -> bool {
        let rows = self.records.get(self.titles + 1..).unwrap_or_default();
        let whole = rows.iter().filter(|row| row.len() == self.width).count();
        self.width > 1 && rows.len() > 1 && whole * 10 >= rows.len() * 9
    }

    fn new(dialect: Dialect, mut records: Vec<Vec<String>>, is_whole: bool) -> Self {
        let is_cut = !is_whole && records.len() > 1;
        records.truncate(records.len() - usize::from(is_cut));
        let (width, _) = shape(&records);
        Self { dialect, titles: header_place(&records, width), records, width }
    }

    /// R leaves out the heading of its row names. A separator that ends each row looks the same.
    pub fn has_row_names(&self) -> bool {
        let is_used =
            |record: &Vec<String>| record.get(self.width - 1).is_some_and(|cell| !cell.is_empty());
        self.records.get(self.titles).is_some_and(|header| header.len() + 1 == self.width)
            && self.records[self.titles + 1..].iter().any(is_used)
    }
}

fn split(text: &str, is_tabbed: bool) -> (Dialect, Vec<Vec<String>>) {
    let read = |separator, is_named| {
        let dialect = Dialect::new(text, separator, is_named);
        (dialect, dialect.records(text).take(SAMPLED).collect::<Vec<_>>())
    };
    if let Some((line, _)) = text.strip_prefix("sep=").and_then(|rest| rest.split_once('\n'))
        && let [separator] = line.trim_end_matches('\r').as_bytes()
    {
        return read(*separator, true);
    }
    let expected = if is_tabbed { b'\t' } else { b',' };
    // Another separator has to be in the first line, or in nearly every line of a real table.
    let is_credible = |(dialect, records): &(Dialect, Vec<Vec<String>>)| {
        let (_, rows) = shape(records);
        let is_throughout = rows >= 3
            && records.iter().skip_while(|record| record.len() < 2).all(|record| record.len() > 1);
        dialect.separator == expected
            || is_throughout
            || records.first().is_some_and(|first| first.len() > 1)
    };
    let readings = SEPARATORS.into_iter().map(|separator| read(separator, false));
    // Of equals the last wins: a comma is the likeliest to be there for another reason.
    let best = readings.filter(is_credible).max_by_key(|(dialect, records)| match shape(records) {
        (0 | 1, _) => (0, usize::from(dialect.separator == expected)),
        (width, rows) => (rows, width),
    });
    best.expect("the expected separator is always credible")
}

/// How many records are titles, which a spreadsheet may pad with empty cells.
pub fn header_place(records: &[Vec<String>], width: usize) -> usize {
    let filled = |record: &[String]| record.iter().filter(|cell| !cell.trim().is_empty()).count();
    let has_number = |at: usize| {
        records
            .get(at)
            .is_some_and(|record| record.iter().any(|cell| cell.trim().parse::<f64>().is_ok()))
    };
    let is_header = |at: &usize| {
        let (record, heads_data) = (&records[*at], has_number(at + 1));
        let is_named = filled(record) > 1
            || filled(record) == 1 && (record[0].is_empty() || heads_data && record.len() == width);
        let is_above_header = record.len() < width && !heads_data && has_number(at + 2);
        width == 1 || record.len() + 1 >= width && is_named && !is_above_header
    };
    (0..records.len().min(50)).find(is_header).unwrap_or(0)
}

/// The commonest width, and how many records have it.
fn shape(records: &[Vec<String>]) -> (usize, usize) {
    let count = |width| records.iter().filter(|record| record.len() == width).count();
    let shapes = records.iter().map(|record| (record.len(), count(record.len())));
    shapes.max_by_key(|&(width, rows)| (rows, width)).unwrap_or_default()
}
