//! The start of a delimited file, as people really save one.

use heartwood_protocol::safe;
use heartwood_tables::Sample;

const ROWS: usize = 200;
const COLUMNS: usize = 100;
const CELL_CHARS: usize = 300;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Table {
    /// Titles and comments above the header.
    pub preamble: Vec<String>,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    pub has_more_rows: bool,
    pub has_more_columns: bool,
    has_cut_cells: bool,
}

impl Table {
    /// `text` is the whole file, or a start of it that may end in the middle of a row.
    pub(crate) fn read(text: &str, is_whole: bool, is_tabbed: bool) -> Option<Self> {
        let sample = Sample::of(text, is_whole, is_tabbed);
        let (has_row_names, start) = (sample.has_row_names(), sample.titles);
        let mut records = sample.records.into_iter();
        let preamble = records.by_ref().take(start).map(|title| safe::line(title.join(" ").trim()));
        let preamble = preamble.filter(|title| !title.is_empty()).collect();
        let mut header = records.next()?;
        if has_row_names {
            header.insert(0, String::new());
        }
        let rows: Vec<_> = records.by_ref().take(ROWS).collect();
        let widest = rows.iter().chain([&header]).map(Vec::len).max().unwrap_or(0);
        let has_cut_cells =
            rows.iter().chain([&header]).flatten().any(|cell| cell.chars().count() > CELL_CHARS);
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
            has_cut_cells,
        })
    }

    pub(crate) fn is_whole(&self) -> bool {
        !(self.has_more_rows || self.has_more_columns || self.has_cut_cells)
    }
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
