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
    pub(crate) fn read(text: &str, is_whole: bool) -> Option<Self> {
        // Excel's way of naming the separator.
        let declared = text.strip_prefix("sep=").and_then(|rest| rest.split_once('\n'));
        let declared =
            declared.filter(|(separator, _)| separator.trim_end_matches('\r').len() == 1);
        let (separators, text) =
            declared.map_or((&SEPARATORS[..], text), |(line, rest)| (&line.as_bytes()[..1], rest));
        // Of equals the last wins: a comma is the likeliest to be there for another reason.
        let readings = separators.iter().map(|separator| records(text, *separator));
        let mut records = readings.max_by_key(|records| match shape(records) {
            (0 | 1, _) => (0, 0),
            (width, rows) => (rows, width),
        })?;
        let is_cut = !is_whole && records.len() > 1;
        records.truncate(records.len() - usize::from(is_cut));

        // A spreadsheet pads a title with empty cells. R leaves out the heading of its row names.
        let (width, _) = shape(&records);
        let filled =
            |record: &Vec<String>| record.iter().filter(|cell| !cell.trim().is_empty()).count();
        let is_header = |record: &Vec<String>| {
            let has_names = filled(record) > 1
                || record.first().is_some_and(String::is_empty) && filled(record) > 0;
            width == 1 || record.len() + 1 >= width && has_names
        };
        let start = records.iter().take(50).position(is_header).unwrap_or(0);
        let mut records = records.into_iter();
        let preamble = records.by_ref().take(start).map(|title| safe::line(title.join(" ").trim()));
        let preamble = preamble.filter(|title| !title.is_empty()).collect();
        let mut header = records.next()?;
        if header.len() + 1 == width {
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

fn records(text: &str, separator: u8) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new();
    let reader =
        reader.delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let records = reader.into_records().map_while(Result::ok).take(2 * ROWS);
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
            let table = Table::read(text, true).unwrap();
            assert_eq!(table.header, ["id", "dose"], "{text:?}");
            assert_eq!(table.rows, [["1", "2,5"], ["2", "3,5"]], "{text:?}");
            assert_eq!(table.preamble.len(), usize::from(text.starts_with("Doses")), "{text:?}");
        }
    }

    #[test]
    fn odd_shapes_lose_no_cell() {
        assert_eq!(Table::read("a\tb\nr1\t1\t2\nr2\t3\t4\n", true).unwrap().header, ["", "a", "b"]);
        assert_eq!(Table::read(",n\nx,1\n", true).unwrap().header, ["", "n"]);
        assert_eq!(Table::read("id\n1\n2\n", true).unwrap().rows, [["1"], ["2"]]);
        assert_eq!(Table::read("a,b\n1,2\n3,4\n5,6,7\n", true).unwrap().rows[2], ["5", "6", "7"]);
        assert_eq!(Table::read("", true), None);
    }

    #[test]
    fn a_long_table_is_cut_and_says_so() {
        let table = Table::read(&format!("a,b\n{}", "1,2\n".repeat(1000)), true).unwrap();
        assert_eq!((table.rows.len(), table.has_more_rows), (ROWS, true));
        assert_eq!(Table::read("a,b\n1,2\n3,4", false).unwrap().rows, [["1", "2"]]);
    }
}
