//! Parquet. Its own metadata is left behind: that can hold extremes, counts and category labels.

mod writing;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::Result;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::ColumnDescriptor;
use serde::Deserialize;

use crate::columns::batch::CELLS;
use crate::columns::column::Declared;
use crate::formats::reading::FIRST_ROWS;
use crate::formats::{
    Batch, EachRecord, Format, Invented, Output, Reading, Rows, Sink, Source, Value,
};

/// Each column that is open has a page and a dictionary in memory.
const OPEN_AT_ONCE: usize = 32;
const GLANCED_COLUMNS: usize = 500;
const JULIAN_1970: i64 = 2_440_588;

/// What a column's physical values mean.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Flag,
    Integer,
    Float,
    Decimal,
    Text,
    /// With so many units in a day.
    Moment(i64),
    /// Nested, or of a type that has no invented value.
    Other,
}

fn meaning(column: &ColumnDescriptor) -> Meaning {
    let is_nested = column.path().parts().len() > 1 || column.max_rep_level() > 0;
    if is_nested { Meaning::Other } else { own_meaning(column) }
}

/// Of one value, wherever it lies.
fn own_meaning(column: &ColumnDescriptor) -> Meaning {
    let per_second = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1000,
        TimeUnit::MICROS => 1_000_000,
        TimeUnit::NANOS => 1_000_000_000,
    };
    match (column.logical_type_ref(), column.converted_type(), column.physical_type()) {
        (Some(LogicalType::Unknown), ..) => Meaning::Other,
        (Some(LogicalType::Timestamp(stamp)), ..) => {
            Meaning::Moment(86_400 * per_second(&stamp.unit))
        }
        (_, ConvertedType::TIMESTAMP_MILLIS, _) => Meaning::Moment(86_400_000),
        (_, ConvertedType::TIMESTAMP_MICROS, _) => Meaning::Moment(86_400_000_000),
        (_, ConvertedType::DATE, _) | (.., Physical::INT96) => Meaning::Moment(1),
        (_, ConvertedType::DECIMAL, _) => Meaning::Decimal,
        (.., Physical::BOOLEAN) => Meaning::Flag,
        (.., Physical::INT32 | Physical::INT64) => Meaning::Integer,
        (.., Physical::FLOAT | Physical::DOUBLE) => Meaning::Float,
        (.., Physical::BYTE_ARRAY) => Meaning::Text,
        (.., Physical::FIXED_LEN_BYTE_ARRAY) => Meaning::Other,
    }
}

pub(super) struct Parquet;

impl Format for Parquet {
    fn name(&self) -> &'static str {
        "Parquet"
    }

    fn extensions(&self) -> &'static str {
        "parquet pq"
    }

    fn open(&self, path: &Path, is_headed: bool) -> io::Result<Vec<Source>> {
        let file = File::open(path)?;
        let file = Rc::new(guarded(|| SerializedFileReader::new(file))?);
        let schema = file.metadata().file_metadata().schema_descr_ptr();
        let names = schema.columns().iter().map(|leaf| leaf.path().string()).collect();
        let rows: Rows = Box::new(move |reading, sink| match reading {
            Reading::FirstRows => sink(guarded(|| first_rows(&file))?),
            Reading::Whole(beside) => read(&file, beside, sink),
        });
        let declared = schema.columns().iter().map(|leaf| Declared {
            is_narrow: matches!(
                leaf.converted_type(),
                ConvertedType::INT_16 | ConvertedType::UINT_16
            ),
            ..Declared::default()
        });
        let source = Source::typed(names, declared.collect(), rows, is_headed)?;
        if source.renamed.iter().any(|at| schema.column(*at).path().parts().len() > 1) {
            return Err(io::Error::other(
                "it has nested columns that seem to be named after samples",
            ));
        }
        let model =
            guarded(|| writing::empty(&schema, source.first_rows.names.iter())?.into_inner())?;
        Ok(vec![source.with_layout(BASE64_STANDARD.encode(model))?])
    }

    fn write(&self, tables: &[Invented]) -> io::Result<Vec<u8>> {
        let model = BASE64_STANDARD.decode(<&str>::deserialize(tables[0].layout)?);
        let model = model.map_err(io::Error::other)?;
        guarded(|| writing::write(model.into(), &tables[0]))
    }

    fn output(&self) -> Option<Output> {
        Some(Output::Records(records))
    }
}

fn first_rows(file: &SerializedFileReader<File>) -> Result<Batch> {
    let width = file.metadata().file_metadata().schema_descr().num_columns().min(GLANCED_COLUMNS);
    let mut batch = Batch::new(width);
    if let Some(first) = file.metadata().row_groups().iter().position(|group| group.num_rows() > 0)
    {
        let group = file.get_row_group(first)?;
        let rows = FIRST_ROWS.min(group.metadata().num_rows() as usize);
        for at in 0..width {
            let leaf = group.metadata().column(at).column_descr();
            fill(&mut batch, at, rows, leaf, &mut group.get_column_reader(at)?)?;
        }
    }
    Ok(batch)
}

fn read(file: &SerializedFileReader<File>, beside: &[usize], sink: Sink) -> io::Result<()> {
    let about = file.metadata().file_metadata();
    let (leaves, mut done) = (about.schema_descr().columns(), 0);
    let step = if beside.len() == leaves.len() { leaves.len().max(1) } else { OPEN_AT_ONCE };
    let slices = (0..leaves.len()).step_by(step).map(|start| start..leaves.len().min(start + step));
    let total = about.num_rows() as f64 * slices.len() as f64;
    let mut read_slice = |fresh: Range<usize>, group: usize| {
        let group = guarded(|| file.get_row_group(group))?;
        let wanted = fresh.clone().chain(beside.iter().copied().filter(|at| !fresh.contains(at)));
        let readers = wanted.map(|at| Ok((at, group.get_column_reader(at)?)));
        let mut readers = guarded(|| readers.collect::<Result<Vec<_>>>())?;
        let mut left = usize::try_from(group.metadata().num_rows()).unwrap_or(0);
        while left > 0 {
            let (mut batch, rows) =
                (Batch::new(leaves.len()), left.min(CELLS / readers.len()).max(1));
            guarded(|| {
                readers
                    .iter_mut()
                    .try_for_each(|(at, it)| fill(&mut batch, *at, rows, &leaves[*at], it))
            })?;
            (left, done) = (left - rows, done + rows);
            sink(Batch { fresh: fresh.clone(), done: done as f64 / total, ..batch })?;
        }
        Ok(())
    };
    { slices }.try_for_each(|fresh| {
        (0..file.num_row_groups()).try_for_each(|group| read_slice(fresh.clone(), group))
    })
}

/// Reads so many more cells of a column. It fails if there are fewer.
fn fill(
    batch: &mut Batch,
    at: usize,
    rows: usize,
    leaf: &ColumnDescriptor,
    reader: &mut ColumnReader,
) -> Result<()> {
    fn cells<T: DataType>(
        reader: &mut ColumnReaderImpl<T>,
        rows: usize,
        value: impl FnMut(&T::T) -> Value,
    ) -> Result<Vec<Value>> {
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        if reader.read_records(rows, Some(&mut levels), Some(&mut Vec::new()), &mut values)?.0
            < rows
        {
            return Err(parquet::errors::ParquetError::EOF(String::new()));
        }
        let mut values = values.iter().map(value);
        if values.len() == rows {
            return Ok(values.collect());
        }
        let cell =
            |level: &i16| (*level > 0).then(|| values.next()).flatten().unwrap_or(Value::Missing);
        Ok(levels.iter().take(rows).map(cell).collect())
    }
    let (meaning, scale) = (meaning(leaf), 10f64.powi(leaf.type_scale()));
    let whole = |whole: i64| match meaning {
        Meaning::Moment(per_day) => Value::Whole(whole).moment(per_day as f64, 0),
        Meaning::Decimal => Value::number(whole as f64 / scale),
        _ => Value::Whole(whole),
    };
    let decimal = |bytes: &[u8]| {
        let sign = -i128::from(bytes.first().is_some_and(|first| *first > 0x7f));
        Value::number(
            bytes.iter().fold(sign, |sum, byte| sum << 8 | i128::from(*byte)) as f64 / scale,
        )
    };
    let mut column = match reader {
        ColumnReader::BoolColumnReader(it) => {
            let flags = [batch.keep(b"false"), batch.keep(b"true")];
            cells(it, rows, |flag| flags[usize::from(*flag)])
        }
        ColumnReader::Int32ColumnReader(it) => cells(it, rows, |value| whole((*value).into())),
        ColumnReader::Int64ColumnReader(it) => cells(it, rows, |value| whole(*value)),
        ColumnReader::Int96ColumnReader(it) => {
            cells(it, rows, |value| whole(i64::from(value.data()[2]) - JULIAN_1970))
        }
        ColumnReader::FloatColumnReader(it) => cells(it, rows, |value| Value::single(*value)),
        ColumnReader::DoubleColumnReader(it) => cells(it, rows, |value| Value::number(*value)),
        ColumnReader::FixedLenByteArrayColumnReader(it) => {
            cells(it, rows, |value| decimal(value.data()))
        }
        ColumnReader::ByteArrayColumnReader(it) if meaning == Meaning::Text => {
            cells(it, rows, |value| batch.keep(value.data()))
        }
        ColumnReader::ByteArrayColumnReader(it) => cells(it, rows, |value| decimal(value.data())),
    }?;
    if meaning == Meaning::Other {
        column.fill(Value::Missing);
    }
    batch.columns[at] = column;
    Ok(())
}

fn guarded<T>(work: impl FnOnce() -> Result<T>) -> io::Result<T> {
    let why = "it is damaged or encrypted, is not Parquet, or is compressed with Brotli or LZO";
    super::guarded(why, work)
}

fn records(bytes: bytes::Bytes, each: EachRecord) -> io::Result<()> {
    let file = guarded(|| SerializedFileReader::new(bytes))?;
    let fields = file.metadata().file_metadata().schema().get_fields();
    // pandas keeps an index in the last columns, and it names the rows.
    let index =
        fields.iter().rev().take_while(|it| it.name().starts_with("__index_level_")).count();
    let mut give = |mut record: Vec<String>| {
        record.rotate_right(index);
        each(&record);
    };
    give(
        fields
            .iter()
            .map(|it| it.name())
            .map(|it| if it.starts_with("__index_level_") { "" } else { it }.to_owned())
            .collect(),
    );
    let cell = |(_, field)| match field {
        Field::Null => String::new(),
        Field::Str(text) => text,
        // A wide one has eighteen places.
        Field::Decimal(ref it) if it.scale() > 6 => {
            field.to_string().trim_end_matches('0').trim_end_matches('.').to_owned()
        }
        other => other.to_string(),
    };
    let mut rows = guarded(|| file.get_row_iter(None))?;
    while let Some(row) = guarded(|| rows.next().transpose())? {
        give(row.into_columns().into_iter().map(cell).collect());
    }
    Ok(())
}
