//! The start of a delimited file, as people really save one.

use heartwood_protocol::safe;

const ROWS: usize = 200;
const COLUMNS: usize = 100;
const CELL_CHARS: usize = 300;
const SEPARATORS: [u8; 4] = *b",|;\t";

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Table {
    /// Titles and comments above the header.
    pub preamble: Vec<String>,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    pub has_more_rows: bool,
    pub has_more_columns: bool,
}

impl Table {
    /// `text` is the whole file, or a start of it that may end in the middle of a row.
    pub(crate) fn read(text: &str, is_whole: bool, is_tabbed: bool) -> Option<Self> {
        let mut records = split(text, is_tabbed);
        let is_cut = !is_whole && records.len() > 1;
        records.truncate(records.len() - usize::from(is_cut));
        let (width, _) = shape(&records);
        let start = header_place(&records, width);
        // R leaves out the heading of its row names. A separator that ends each row looks the same.
        let is_unused = |record: &Vec<String>| record.get(width - 1).is_none_or(String::is_empty);
        let has_row_names = !records.iter().skip(start + 1).all(is_unused);
        let mut records = records.into_iter();
        let preamble = records.by_ref().take(start).map(|title| safe::line(title.join(" ").trim()));
        let preamble = preamble.filter(|title| !title.is_empty()).collect();
        let mut header = records.next()?;
        if header.len() + 1 == width && has_row_names {
            header.insert(0, String::new());
        }
        let rows: Vec<_> = records.by_ref().take(ROWS).collect();
        let widest = rows.iter().chain([&header]).map(Vec::len).max().unwrap_or(0);
        let shown = |mut record: Vec<String>| {
            record.resize(widest.min(COLUMNS), String::new());
            record.iter().map(|cell| shortened(cell)).collect()
        };
        Some(Self {
            preamble,
            header: shown(header),
            rows: rows.into_iter().map(shown).collect(),
            has_more_rows: !is_whole || records.next().is_some(),
            has_more_columns: widest > COLUMNS,
        })
    }
}

fn split(text: &str, is_tabbed: bool) -> Vec<Vec<String>> {
    // Excel's way of naming the separator.
    if let Some((line, rest)) = text.strip_prefix("sep=").and_then(|rest| rest.split_once('\n'))
        && let [separator] = line.trim_end_matches('\r').as_bytes()
    {
        return records(rest, *separator);
    }
    let expected = if is_tabbed { b'\t' } else { b',' };
    // Another separator has to be in the first line, or in nearly every line of a real table.
    let is_credible = |separator: u8, records: &[Vec<String>]| {
        let (_, rows) = shape(records);
        let is_throughout = rows >= 3
            && records.iter().skip_while(|record| record.len() < 2).all(|record| record.len() > 1);
        separator == expected
            || is_throughout
            || records.first().is_some_and(|first| first.len() > 1)
    };
    let readings = SEPARATORS.into_iter().map(|separator| (separator, records(text, separator)));
    // Of equals the last wins: a comma is the likeliest to be there for another reason.
    let best = readings.filter(|(separator, records)| is_credible(*separator, records)).max_by_key(
        |(separator, records)| match shape(records) {
            (0 | 1, _) => (0, usize::from(*separator == expected)),
            (width, rows) => (rows, width),
        },
    );
    best.map(|(_, records)| records).unwrap_or_default()
}

/// How many records are titles, which a spreadsheet may pad with empty cells.
fn header_place(records: &[Vec<String>], width: usize) -> usize {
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

fn records(text: &str, separator: u8) -> Vec<Vec<String>> {
    // Most writers of tabbed files quote nothing, and one stray mark would swallow the rest.
    let is_quoted = separator != b'\t'
        || text.lines().take(2 * ROWS).all(|line| line.matches('"').count() % 2 == 0);
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.delimiter(separator).quoting(is_quoted).has_headers(false).flexible(true);
    let records =
        reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok).take(2 * ROWS);
    records.map(|record| record.iter().map(str::to_owned).collect()).collect()
}

/// The commonest width, and how many records have it.
fn shape(records: &[Vec<String>]) -> (usize, usize) {
    let count = |width| records.iter().filter(|record| record.len() == width).count();
    let shapes = records.iter().map(|record| (record.len(), count(record.len())));
    shapes.max_by_key(|&(width, rows)| (rows, width)).unwrap_or_default()
}

fn shortened(cell: &str) -> String {
    let start: String = cell.chars().take(CELL_CHARS).collect();
    safe::prose(&start.replace("\r\n", "\n")) + if start.len() < cell.len() { "…" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, is_whole: bool) -> Option<Table> {
        Table::read(text, is_whole, false)
    }

    #[test]
    fn a_heading_stays_over_its_own_column() {
        let header = |text| read(text, true).unwrap().header;
        assert_eq!(header("id,age\n1,54,\n2,61,\n"), ["id", "age", ""]);
        assert_eq!(header("Report,2024\nid,age,sex\n1,54,F\n"), ["id", "age", "sex"]);
        assert_eq!(header("gene,\nTP53,4\nBRCA1,7\n"), ["gene", ""]);
        assert_eq!(header("diagnosis\nasthma; copd\ngout; ckd\n"), ["diagnosis"]);
        assert_eq!(Table::read("pair\nA,B\nC,D\n", true, true).unwrap().header, ["pair"]);
        assert_eq!(Table::read("a\tb\n\"5\t1\n6\t2\n", true, true).unwrap().rows.len(), 2);
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        let savings = [
            "id,dose\n1,\"2,5\"\n2,\"3,5\"\n",
            "id;dose\r\n1;2,5\r\n2;3,5",
            "id\tdose\r1\t2,5\r2\t3,5\r",
            "sep=|\r\nid|dose\r\n1|2,5\r\n2|3,5\r\n",
            "Doses, by visit\n\nid;dose\n1;2,5\n2;3,5\n",
            "Doses;\n;\nid;dose\n1;2,5\n2;3,5\n",
        ];
        for text in savings {
            let table = read(text, true).unwrap();
            assert_eq!(table.header, ["id", "dose"], "{text:?}");
            assert_eq!(table.rows, [["1", "2,5"], ["2", "3,5"]], "{text:?}");
            assert_eq!(table.preamble.len(), usize::from(text.starts_with("Doses")), "{text:?}");
        }
    }

    #[test]
    fn odd_shapes_lose_no_cell() {
        assert_eq!(read("a\tb\nr1\t1\t2\nr2\t3\t4\n", true).unwrap().header, ["", "a", "b"]);
        assert_eq!(read(",n\nx,1\n", true).unwrap().header, ["", "n"]);
        assert_eq!(read("id\n1\n2\n", true).unwrap().rows, [["1"], ["2"]]);
        assert_eq!(read("a,b\n1,2\n3,4\n5,6,7\n", true).unwrap().rows[2], ["5", "6", "7"]);
        assert_eq!(read("", true), None);
    }

    #[test]
    fn a_long_table_is_cut_and_says_so() {
        let table = read(&format!("a,b\n{}", "1,2\n".repeat(1000)), true).unwrap();
        assert_eq!((table.rows.len(), table.has_more_rows), (ROWS, true));
        assert_eq!(read("a,b\n1,2\n3,4", false).unwrap().rows, [["1", "2"]]);
    }
}
