//! SAS transport files, and `.sas7bdat`, which only SAS writes: its stand-in is a transport file.

use std::fs::File;
use std::io::{self, BufReader};
use std::ops::ControlFlow;
use std::path::Path;

use encoding_rs::{UTF_8, WINDOWS_1252};
use heartwood_protocol::is_in;
use sas_xport::sas::SasVariableType;
use sas_xport::sas::xport::{
    self, XportDataset, XportDatasetVersion, XportFileVersion, XportMetadata, XportReader,
    XportSchema, XportValue, XportVariable, XportWriter,
};
use sas7bdat::{CellValue, Dataset, IoBackendPreference, LogicalType, OpenOptions};
use serde::{Deserialize, Serialize};

use crate::columns::column::Declared;
use crate::formats::{Filler, Format, Invented, Rows, Sink, Source, Value, guarded, label, stem};

const DAMAGED: &str = "it is damaged, or is not a SAS file of this kind";
const START_1960: i32 = -3653;
const MAX_MEMBERS: usize = 200;
const DATES: &str = "DATE DDMMYY MMDDYY YYMMDD DDMMYYS MMDDYYS YYMMDDD YYMMDDN YYMMDDS E8601DA B8601DA \
    IS8601DA WEEKDATE WORDDATE MONYY";
const TIMES: &str = "DATETIME E8601DT B8601DT IS8601DT DATEAMPM";

pub(super) struct Transport;
pub(super) struct Sas7bdat;

#[derive(Serialize, Deserialize)]
struct Layout(Vec<Variable>);

#[derive(Serialize, Deserialize)]
struct Variable {
    is_text: bool,
    format: String,
}

impl Variable {
    /// How many of a date's units make a day.
    fn per_day(&self) -> Option<f64> {
        let name =
            self.format.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').to_uppercase();
        [(DATES, 1.0), (TIMES, 86_400.0)].into_iter().find(|it| is_in(it.0, &name)).map(|it| it.1)
    }
}

fn first_member(file: File) -> xport::Result<Option<XportDataset<BufReader<File>>>> {
    XportReader::options()
        .encoding(UTF_8)
        .add_fallback_encoding(WINDOWS_1252)
        .from_file(file)?
        .next_dataset()
}

impl Format for Transport {
    fn name(&self) -> &'static str {
        "SAS transport"
    }

    fn extensions(&self) -> &'static str {
        "xpt xport"
    }

    fn open(&self, path: &Path, is_headed: bool) -> io::Result<Vec<Source>> {
        let file = File::open(path)?;
        let (mut member, mut sources) = (guarded(DAMAGED, || first_member(file))?, Vec::new());
        while let Some(mut dataset) = member {
            let (variables, place) = (dataset.schema().variables(), sources.len());
            if place == MAX_MEMBERS {
                return Err(io::Error::other("it holds over 200 tables"));
            }
            let names = variables.iter().map(|it| it.full_name().to_owned()).collect();
            let declared = variables
                .iter()
                .map(|it| Declared { label: label(it.full_label()), ..Declared::default() });
            let stored = Vec::from_iter(variables.iter().map(|it| Variable {
                is_text: it.value_type() == SasVariableType::Character,
                format: it.full_format().to_owned(),
            }));
            let (path, units) =
                (path.to_owned(), Vec::from_iter(stored.iter().map(Variable::per_day)));
            let rows: Rows = Box::new(move |_, sink| read_member(&path, place, &units, sink));
            let sheet = Some(dataset.schema().dataset_name().to_owned());
            let source = Source::typed(names, declared.collect(), rows, is_headed)?;
            sources.push(Source { sheet, ..source }.with_layout(Layout(stored))?);
            member =
                guarded(DAMAGED, || dataset.skip_to_end().and_then(|()| dataset.next_dataset()))?;
        }
        if let [only] = &mut sources[..] {
            only.sheet = None;
        }
        Ok(sources)
    }

    fn write(&self, tables: &[Invented]) -> io::Result<Vec<u8>> {
        let layouts = tables.iter().map(|table| Layout::deserialize(table.layout));
        let layouts = layouts.collect::<Result<Vec<_>, _>>()?;
        let mut file = Vec::new();
        guarded("SAS does not allow one of its names or values", || {
            write(tables, &layouts, &mut file)
        })?;
        Ok(file)
    }
}

fn read_member(path: &Path, place: usize, units: &[Option<f64>], sink: Sink) -> io::Result<()> {
    let file = File::open(path)?;
    let mut filler = Filler::new(units.len(), Some(&file), sink);
    let next = |member: Option<XportDataset<_>>, _| {
        member.map_or(Ok(None), |mut it| it.skip_to_end().and_then(|()| it.next_dataset()))
    };
    let mut member = guarded(DAMAGED, || (0..place).try_fold(first_member(file)?, next))?;
    while let Some(member) = member.as_mut().filter(|_| !units.is_empty())
        && let Some(record) = guarded(DAMAGED, || member.next_record())?
    {
        for (value, per_day) in record.iter().zip(units) {
            match (value, per_day) {
                (XportValue::Character(text), _) => filler.text(&**text),
                (XportValue::Number(it), None) => filler.push(Value::number(*it)),
                (XportValue::Number(it), Some(per_day)) => {
                    filler.push(Value::number(*it).moment(*per_day, START_1960))
                }
            }
        }
        filler.end_row()?;
    }
    filler.flush()
}

fn write(tables: &[Invented], layouts: &[Layout], file: &mut Vec<u8>) -> xport::Result<()> {
    // pandas reads only version 5, which has short names.
    let is_long = tables.iter().flat_map(|table| table.columns).any(|column| column.name.len() > 8);
    let (version, member_version, name_bytes) = match is_long {
        true => (XportFileVersion::V8, XportDatasetVersion::V8, 32),
        false => (XportFileVersion::V5, XportDatasetVersion::V5, 8),
    };
    let start = |text: &str, bytes| text[..text.floor_char_boundary(bytes)].to_owned();
    let metadata = XportMetadata::builder().xport_file_version(version).build();
    let mut writer =
        XportWriter::options().encoding(UTF_8).from_writer(io::Cursor::new(file), metadata)?;
    for (table, Layout(variables)) in tables.iter().zip(layouts) {
        // The real name of a file's only table is shown nowhere, and may be a participant's number.
        let member =
            stem(table.file).replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_uppercase();
        let mut schema = XportSchema::builder();
        schema
            .xport_dataset_version(member_version)
            .dataset_name(start(table.sheet.unwrap_or(&member), name_bytes));
        for (at, (column, Variable { is_text, format })) in
            table.columns.iter().zip(variables).enumerate()
        {
            let mut variable = XportVariable::builder();
            variable
                .full_name(&column.name)
                .short_label(start(column.values.label.as_deref().unwrap_or_default(), 40))
                .short_format(start(format, 8))
                .value_type(if *is_text {
                    SasVariableType::Character
                } else {
                    SasVariableType::Numeric
                })
                .value_length(if *is_text { table.width(at) as u16 } else { 8 });
            schema.add_variable(variable);
        }
        let units = Vec::from_iter(variables.iter().map(Variable::per_day));
        let mut records = writer.write_schema(schema.try_build()?)?;
        for row in 0..table.rows() {
            let value =
                |(at, variable): (usize, &Variable)| match (table.number(at, row), units[at]) {
                    _ if variable.is_text => XportValue::from(table.text(at, row)),
                    (Some(days), Some(per_day)) => {
                        ((days - f64::from(START_1960)) * per_day).floor().into()
                    }
                    (number, _) => number.unwrap_or(f64::NAN).into(),
                };
            records.write_record(&Vec::from_iter(variables.iter().enumerate().map(value)))?;
        }
        writer = records.set_count_and_next_dataset()?;
    }
    writer.finish()
}

impl Format for Sas7bdat {
    fn name(&self) -> &'static str {
        "SAS"
    }

    fn extensions(&self) -> &'static str {
        "sas7bdat"
    }

    fn open(&self, path: &Path, is_headed: bool) -> io::Result<Vec<Source>> {
        // A file that is cut short while it is mapped would end the service.
        let options = OpenOptions::builder().io_backend(IoBackendPreference::Buffered).build();
        let dataset = guarded(DAMAGED, || Dataset::open_with(path, options))?;
        let columns = dataset.columns();
        let names = columns.iter().map(|column| column.name.clone()).collect();
        let declared = columns.iter().map(|it| Declared {
            label: it.label.as_deref().and_then(label),
            ..Declared::default()
        });
        let declared = declared.collect();
        let variables = Vec::from_iter(columns.iter().map(|column| {
            Variable {
                is_text: matches!(column.logical_type, LogicalType::String | LogicalType::Bytes),
                format: match column.logical_type {
                    LogicalType::Date => "DATE",
                    LogicalType::DateTime => "DATETIME",
                    LogicalType::Time => "TIME",
                    _ => "",
                }
                .to_owned(),
            }
        }));
        let rows: Rows = Box::new(move |_, sink| read_dataset(&dataset, sink));
        let layout = Layout(variables);
        Ok(vec![Source::typed(names, declared, rows, is_headed)?.with_layout(layout)?])
    }

    fn write(&self, tables: &[Invented]) -> io::Result<Vec<u8>> {
        Transport.write(tables)
    }

    fn written_as(&self, _: &str) -> Option<&'static str> {
        Some("xpt")
    }
}

fn read_dataset(dataset: &Dataset, sink: Sink) -> io::Result<()> {
    let (mut filler, mut taken) = (Filler::new(dataset.columns().len(), None, sink), Ok(()));
    let visit = |row: sas7bdat::RowView| {
        for cell in row.iter() {
            match cell {
                CellValue::Null => filler.push(Value::Missing),
                CellValue::Int32(whole) => filler.push(Value::Whole((*whole).into())),
                CellValue::Int64(whole) => filler.push(Value::Whole(*whole)),
                CellValue::Float64(number) => filler.push(Value::number(*number)),
                CellValue::Str(text) => filler.text(text),
                CellValue::Bytes(bytes) => filler.text(bytes),
                CellValue::Date(it) => filler
                    .push(Value::Whole(it.days_since_sas_epoch.into()).moment(1.0, START_1960)),
                CellValue::DateTime(it) => filler
                    .push(Value::Whole(it.seconds_since_sas_epoch).moment(86_400.0, START_1960)),
                CellValue::Time(it) => filler.push(Value::Whole(it.seconds_since_midnight.into())),
            }
        }
        taken = filler.end_row();
        Ok(if taken.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    };
    guarded(DAMAGED, || dataset.visit_rows(visit))?;
    taken.and_then(|()| filler.flush())
}
