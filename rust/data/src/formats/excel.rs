//! Excel workbooks. Each sheet is a table, which may stand below titles and away from the corner.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;
use std::rc::Rc;

use calamine::{Data, Reader, SheetType, Xls, Xlsx};
use rust_xlsxwriter::{
    DocProperties, ExcelDateTime, Format as Style, Workbook, Worksheet, XlsxError,
};
use serde::{Deserialize, Serialize};

use crate::columns::column::Kind;
use crate::columns::dates::day_of;
use crate::columns::header;
use crate::formats::reading::FIRST_ROWS;
use crate::formats::{Filler, Format, Invented, Rows, Source, Value, grid, guarded};

const DAMAGED: &str = "it is damaged, has a password, or is not a workbook";
/// A workbook's texts are all in memory at once.
const MAX_TEXT_BYTES: u64 = 512 << 20;
const MAX_SHEETS: usize = 1000;
const MAX_COLUMNS: usize = 16_384;
/// Excel's number for 1 January 1970.
const SERIAL_1970: f64 = 25_569.0;

pub(super) struct Excel;

enum Book {
    New(Box<Xlsx<BufReader<File>>>),
    Old(Box<Xls<BufReader<File>>>),
}

#[derive(Serialize, Deserialize)]
struct Layout {
    /// The rows that have a title.
    titles: Vec<u32>,
    /// The first row and column of the table.
    corner: (u32, u16),
    heading_rows: usize,
}

impl Format for Excel {
    fn name(&self) -> &'static str {
        "Excel"
    }

    fn extensions(&self) -> &'static str {
        "xlsx xlsm xls"
    }

    fn open(&self, path: &Path, is_headed: bool) -> io::Result<Vec<Source>> {
        let book = Book::open(path)?;
        let sheets = match &book {
            Book::New(book) => book.sheets_metadata().to_vec(),
            Book::Old(book) => book.sheets_metadata().to_vec(),
        };
        if sheets.len() > MAX_SHEETS {
            return Err(io::Error::other("it has over 1,000 sheets"));
        }
        let book = Rc::new(RefCell::new(book));
        let sheets = sheets.into_iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        sheets.map(|sheet| open_sheet(book.clone(), sheet.name, is_headed)).collect()
    }

    fn write(&self, tables: &[Invented]) -> io::Result<Vec<u8>> {
        let layouts = tables.iter().map(|table| Layout::deserialize(table.layout));
        let layouts = layouts.collect::<Result<Vec<_>, _>>()?;
        guarded("Excel does not allow one of its names or values", || {
            let (mut book, made) = (Workbook::new(), ExcelDateTime::from_ymd(2000, 1, 1)?);
            book.set_properties(&DocProperties::new().set_creation_datetime(&made));
            for (table, layout) in tables.iter().zip(layouts) {
                write_sheet(
                    book.add_worksheet().set_name(table.sheet.unwrap_or("Sheet1"))?,
                    table,
                    &layout,
                )?;
            }
            book.save_to_buffer()
        })
    }

    fn written_as(&self, extension: &str) -> Option<&'static str> {
        (extension == "xls").then_some("xlsx")
    }
}

impl Book {
    fn open(path: &Path) -> io::Result<Self> {
        let file = || File::open(path).map(BufReader::new);
        let Ok(archive) = zip::ZipArchive::new(file()?) else {
            let file = file()?;
            return guarded(DAMAGED, || Xls::new(file)).map(|book| Self::Old(book.into()));
        };
        let mut archive = archive;
        for at in 0..archive.len() {
            let mut part = guarded(DAMAGED, || archive.by_index(at))?;
            // What a part says of its size may be false. Only a sheet is read a piece at a time.
            if !part.name_raw().starts_with(b"xl/worksheets/sheet")
                && io::copy(&mut io::Read::take(&mut part, MAX_TEXT_BYTES), &mut io::sink())?
                    == MAX_TEXT_BYTES
            {
                return Err(io::Error::other("its texts unpack to over 512 MiB"));
            }
        }
        let file = file()?;
        guarded(DAMAGED, || Xlsx::new(file)).map(|book| Self::New(book.into()))
    }

    /// Gives each row that is not empty, from the first column, until `each` says to stop.
    fn rows(
        &mut self,
        sheet: &str,
        each: &mut dyn FnMut(u32, &[Data]) -> io::Result<bool>,
    ) -> io::Result<()> {
        let (mut row, mut number) = (Vec::new(), 0);
        let mut take = |cell: Option<((u32, u32), Data)>| {
            if cell.as_ref().is_none_or(|((own, _), _)| *own != number) && !row.is_empty() {
                if !each(number, &row)? {
                    return Ok(false);
                }
                row.clear();
            }
            let Some(((own, column), value)) = cell else { return Ok(false) };
            if !matches!(&value, Data::Empty) && value != "" && (column as usize) < MAX_COLUMNS {
                row.resize(row.len().max(column as usize + 1), Data::Empty);
                (number, row[column as usize]) = (own, value);
            }
            io::Result::Ok(true)
        };
        match self {
            Self::New(book) => {
                let mut cells = guarded(DAMAGED, || book.worksheet_cells_reader(sheet))?;
                let own = |cell: calamine::Cell<calamine::DataRef>| {
                    (cell.get_position(), cell.get_value().clone().into())
                };
                while take(guarded(DAMAGED, || cells.next_cell())?.map(own))? {}
            }
            Self::Old(book) => {
                let range = guarded(DAMAGED, || book.worksheet_range(sheet))?;
                let (top, left) = range.start().unwrap_or_default();
                let mut cells = range.used_cells().map(|(row, column, value)| {
                    ((top + row as u32, left + column as u32), value.clone())
                });
                while take(cells.next())? {}
            }
        }
        Ok(())
    }
}

/// The error is the cell as text.
fn value(cell: &Data) -> Result<Value, String> {
    match cell {
        Data::Empty | Data::Error(_) => Ok(Value::Missing),
        Data::Int(whole) => Ok(Value::Whole(*whole)),
        Data::Float(number) => Ok(Value::number(*number)),
        Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let (.., hour, minute, second, _) = time.to_ymd_hms_milli();
            Err(format!("{hour:02}:{minute:02}:{second:02}"))
        }
        Data::DateTime(time) => {
            let (year, month, day, ..) = time.to_ymd_hms_milli();
            Ok(Value::Date(
                f64::from(day_of(year.into(), month.into(), day.into())) + time.as_f64().fract(),
            ))
        }
        Data::Bool(flag) => Err(flag.to_string().to_uppercase()),
        Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => Err(text.clone()),
    }
}

fn open_sheet(book: Rc<RefCell<Book>>, name: String, is_headed: bool) -> io::Result<Source> {
    let (mut numbers, mut records) = (Vec::new(), Vec::new());
    book.borrow_mut().rows(&name, &mut |number, row| {
        numbers.push(number);
        records.push(Vec::from_iter(
            row.iter().map(|cell| value(cell).map_or_else(|text| text, Value::spelled)),
        ));
        Ok(records.len() < FIRST_ROWS)
    })?;
    let first_cell =
        |record: &Vec<String>| record.iter().take_while(|cell| cell.is_empty()).count();
    let left = records.iter().map(first_cell).min().unwrap_or(0);
    let width = records.iter().map(Vec::len).max().unwrap_or(0) - left;
    for record in &mut records {
        record.drain(..left);
        record.resize(width, String::new());
    }
    let titles = heartwood_tables::header_place(&records, width);
    let titles = titles + usize::from(header::is_preamble(&records[titles..]));
    let (source, heading_rows) = grid::headed(&records[titles..], false, is_headed)?;
    let corner = (numbers.get(titles).copied().unwrap_or(0), left as u16);
    let (sheet, first_row) = (name.clone(), numbers.get(titles + heading_rows).copied());
    let rows: Rows = Box::new(move |_, sink| {
        let mut filler = Filler::new(width, None, sink);
        book.borrow_mut().rows(&sheet, &mut |number, row| {
            if first_row.is_some_and(|first| number >= first) {
                for cell in row.iter().skip(left) {
                    match value(cell) {
                        Ok(value) => filler.push(value),
                        Err(text) => filler.text(text),
                    }
                }
                filler.end_row()?;
            }
            Ok(true)
        })?;
        filler.flush()
    });
    numbers.truncate(titles);
    Source { sheet: Some(name), rows, ..source }.with_layout(Layout {
        titles: numbers,
        corner,
        heading_rows,
    })
}

fn write_sheet(sheet: &mut Worksheet, table: &Invented, layout: &Layout) -> Result<(), XlsxError> {
    let (top, left) = layout.corner;
    for row in &layout.titles {
        sheet.write_string(*row, left, "Title")?;
    }
    for ((at, column), across) in table.columns.iter().enumerate().zip(left..) {
        let has_time = matches!(&column.kind, Kind::Date(format) if format.has_time());
        let date = Style::new().set_num_format(if has_time {
            "yyyy-mm-dd hh:mm:ss"
        } else {
            "yyyy-mm-dd"
        });
        for (row, down) in (0..layout.heading_rows).zip(top..) {
            sheet.write_string(down, across, column.heading(row))?;
        }
        for ((row, cell), down) in
            table.cells[at].iter().enumerate().zip(top + layout.heading_rows as u32..)
        {
            match (cell.as_deref(), table.number(at, row).filter(|_| column.is_typed)) {
                (None, _) => {
                    sheet.write_string(down, across, column.missing.as_deref().unwrap_or_default())
                }
                (_, Some(days)) if column.kind.is_date() => {
                    sheet.write_number_with_format(down, across, days + SERIAL_1970, &date)
                }
                (_, Some(number)) => sheet.write_number(down, across, number),
                (Some(flag @ ("TRUE" | "FALSE")), _) => {
                    sheet.write_boolean(down, across, flag == "TRUE")
                }
                (Some(text), _) => sheet.write_string(down, across, text),
            }?;
        }
    }
    Ok(())
}
