//! An Excel workbook: every sheet, hidden or not.

use std::io::{self, Cursor};

use calamine::{Data, Reader as _, Xlsx};
use rawzip::ZipArchive;

use super::Reader;
use super::records::Records;
use crate::formats::guarded;

const DAMAGED: &str = "it is damaged or encrypted, or is not a workbook";
const MAX_UNPACKED_BYTES: u64 = 512 << 20;
const MAX_COLUMNS: usize = 16_384;
/// The parts that hold cells, or nothing but their looks. Comments, charts and pivot caches hold more.
const KNOWN_PARTS: [&str; 11] = [
    "[Content_Types].xml",
    "docProps/app.xml",
    "docProps/core.xml",
    "xl/workbook.xml",
    "xl/styles.xml",
    "xl/theme/",
    "xl/sharedStrings.xml",
    "xl/worksheets/",
    "xl/calcChain.xml",
    "xl/tables/",
    "xl/printerSettings/",
];

impl Reader<'_> {
    pub(super) fn workbook(&mut self, bytes: &[u8]) -> io::Result<()> {
        let parts = guarded(DAMAGED, || {
            let archive = ZipArchive::from_slice(bytes)?;
            let part = |entry: rawzip::ZipFileHeaderRecord| {
                (
                    String::from_utf8_lossy(entry.file_path().as_ref()).into_owned(),
                    entry.uncompressed_size_hint(),
                )
            };
            archive.entries().map(|entry| entry.map(part)).collect::<Result<Vec<_>, _>>()
        })?;
        if parts.iter().fold(0, |sum: u64, (_, size)| sum.saturating_add(*size))
            > MAX_UNPACKED_BYTES
        {
            return Err(io::Error::other("it unpacks to over 512 MiB"));
        }
        let is_known = |name: &str| {
            name.ends_with(".rels")
                || name.ends_with('/')
                || KNOWN_PARTS.iter().any(|it| name.starts_with(it))
        };
        if let Some((name, _)) = parts.iter().find(|(name, _)| !is_known(name)) {
            self.doubt(
                "",
                &format!("it holds more than cells, such as {name:.60}, which was not checked"),
            );
        }
        let mut workbook = guarded(DAMAGED, || Xlsx::new(Cursor::new(bytes)))?;
        let names = workbook.sheet_names();
        for name in &names {
            let place = if names.len() == 1 {
                String::new()
            } else {
                format!("the sheet “{name:.60}”")
            };
            self.words("the name of a sheet", name);
            let mut cells = guarded(DAMAGED, || workbook.worksheet_cells_reader(name))?;
            let (mut records, mut record, mut row) =
                (Records::new(&place), Vec::<String>::new(), 0);
            let (mut first_column, mut has_formulas) = (None, false);
            while let Some(cell) = guarded(DAMAGED, || cells.next_cell_with_formula())? {
                let (own_row, column) = cell.pos;
                if std::mem::replace(&mut row, own_row) != own_row && !record.is_empty() {
                    records.push(self, std::mem::take(&mut record).iter().map(String::as_str));
                }
                // A table can start away from the corner, but an index has no heading.
                let skipped = *first_column.get_or_insert(cells.dimensions().start.1.min(column));
                let column = (column.saturating_sub(skipped) as usize).min(MAX_COLUMNS);
                record.resize(column.max(record.len()), String::new());
                has_formulas |= cell.formula.is_some();
                record.push(match Data::from(cell.value) {
                    Data::DateTime(time) => {
                        let (year, month, day, ..) = time.to_ymd_hms_milli();
                        format!("{year}-{month:02}-{day:02}")
                    }
                    other => other.to_string(),
                });
            }
            records.push(self, record.iter().map(String::as_str));
            records.finish(self, None);
            if has_formulas {
                self.doubt(&place, "it has formulas, of which only the last results were checked");
            }
        }
        Ok(())
    }
}
