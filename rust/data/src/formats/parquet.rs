//! Reading a Parquet file a column at a time, and writing another with its schema.
//!
//! The file's own metadata is left behind: it can hold extremes, counts and category labels.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::civil::{Date, date};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType, Int96};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::record::Field;
use parquet::schema::types::{ColumnDescriptor, Type};
use serde::Deserialize;
use serde_json::Value;

use crate::columns::column::{Column, Kind};
use crate::columns::dates::DateFormat;
use crate::columns::keys::{FirstRows, Keys};
use crate::columns::samples;
use crate::columns::tally::Tally;
use crate::formats::{Cells, EachRecord, Format, Opening, Output, Pass, Rows, refuse_too_wide};
use crate::{identifiers, names};

const BATCH: usize = 4096;
const GLANCED_ROWS: usize = 400;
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
    let per_second = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1000,
        TimeUnit::MICROS => 1_000_000,
        TimeUnit::NANOS => 1_000_000_000,
    };
    match (column.logical_type_ref(), column.converted_type(), column.physical_type()) {
        _ if column.path().parts().len() > 1 || column.max_rep_level() > 0 => Meaning::Other,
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

fn open(path: &Path) -> io::Result<SerializedFileReader<File>> {
    let file = File::open(path)?;
    guarded(|| SerializedFileReader::new(file))
}

pub(super) struct Parquet;

struct Reader(SerializedFileReader<File>, PathBuf);

impl Format for Parquet {
    fn name(&self) -> &'static str {
        "Parquet"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["parquet", "pq"]
    }

    fn open(&self, path: &Path, is_headed: bool) -> io::Result<(Opening, Box<dyn Rows>)> {
        begin(path, is_headed).map(|(opening, reader)| (opening, Box::new(reader) as _))
    }

    /// The layout is the real file's path, whose schema is read again.
    fn write(&self, layout: &Value, columns: &[Column], cells: &Cells) -> io::Result<Vec<u8>> {
        write(&PathBuf::deserialize(layout)?, columns, cells)
    }

    fn output(&self) -> Output {
        Output::Records(records)
    }
}

impl Rows for Reader {
    fn profile(
        &mut self,
        names: &[String],
        keys: &Keys,
        pass: &mut Pass,
    ) -> io::Result<(Vec<Column>, Value)> {
        Ok((self.columns(names, keys, pass)?, serde_json::to_value(&self.1)?))
    }

    fn scan(&mut self, each: &mut dyn FnMut(&csv::StringRecord) -> bool) -> io::Result<()> {
        rows(&self.0, &mut |row| each(&row.into()))
    }
}

/// `is_headed` is the researcher's word that no column is named after a sample.
fn begin(path: &Path, is_headed: bool) -> io::Result<(Opening, Reader)> {
    let reader = Reader(open(path)?, path.to_owned());
    let leaves = reader.0.metadata().file_metadata().schema_descr().columns();
    refuse_too_wide(leaves.len())?;
    let names: Vec<_> = leaves.iter().map(|leaf| leaf.path().string()).collect();
    let mut rows = Vec::<Vec<String>>::new();
    for at in (0..leaves.len().min(GLANCED_COLUMNS)).filter(|_| reader.0.num_row_groups() > 0) {
        let cells =
            reader.column(0, at)?.map(|mut column| guarded(|| batch(&mut column))).transpose()?;
        for (row, cell) in cells.iter().flatten().take(GLANCED_ROWS).enumerate() {
            rows.resize(
                rows.len().max(row + 1),
                vec![String::new(); leaves.len().min(GLANCED_COLUMNS)],
            );
            rows[row][at] = String::from_utf8_lossy(cell).into_owned();
        }
    }
    let mut samples = samples::find(&names, &rows);
    samples.retain(|at| !is_headed && leaves[*at].path().parts().len() == 1);
    Ok((Opening::new(FirstRows { names, rows }, &samples), reader))
}

impl Reader {
    /// `None` if it has values that no key could have.
    fn column(&self, group: usize, at: usize) -> io::Result<Option<ColumnReader>> {
        let meaning = meaning(&self.0.metadata().file_metadata().schema_descr().column(at));
        let is_read =
            matches!(meaning, Meaning::Integer | Meaning::Text | Meaning::Float | Meaning::Decimal);
        is_read.then(|| guarded(|| self.0.get_row_group(group)?.get_column_reader(at))).transpose()
    }

    /// The keys are read again beside each column, so that memory does not grow with the width.
    fn read(
        &self,
        at: usize,
        keys: &Keys,
        mut watch: Option<&mut Tally>,
        pass: &mut Pass,
    ) -> io::Result<()> {
        let is_indexed = keys.indexed.contains(&at);
        for group in (0..self.0.num_row_groups())
            .filter(|_| is_indexed || watch.is_some())
            .collect::<Vec<_>>()
        {
            let Some(mut values) = self.column(group, at)? else { break };
            let owners = keys.counted.iter().map(|key| self.column(group, key.at));
            let mut owners = owners.collect::<io::Result<Vec<_>>>()?;
            loop {
                pass.go_on()?;
                let cells = guarded(|| batch(&mut values))?;
                owners.retain(|_| watch.as_ref().is_some_and(|watch| watch.is_levelled()));
                let read = |owner: &mut Option<_>| owner.as_mut().map_or(Ok(Vec::new()), batch);
                let whose: Vec<_> = guarded(|| owners.iter_mut().map(read).collect())?;
                let mut hashes = Vec::new();
                for (row, cell) in cells.iter().enumerate() {
                    hashes.clear();
                    hashes.extend(whose.iter().map(|key: &Vec<Vec<u8>>| {
                        key.get(row).map_or(0, |key| identifiers::hash(key))
                    }));
                    watch.iter_mut().for_each(|watch| watch.see(cell, &hashes));
                    if is_indexed && !cell.is_empty() {
                        pass.identifiers.note(identifiers::hash(cell))?;
                    }
                }
                if cells.is_empty() {
                    break;
                }
            }
        }
        Ok(())
    }

    fn columns(&self, names: &[String], keys: &Keys, pass: &mut Pass) -> io::Result<Vec<Column>> {
        let (file, mut watches) = (&self.0, Vec::new());
        let leaves = file.metadata().file_metadata().schema_descr().columns();
        for (at, leaf) in leaves.iter().enumerate() {
            let is_watched = matches!(meaning(leaf), Meaning::Integer | Meaning::Text);
            let mut watch = is_watched.then(|| keys.watch(at, names, pass.shared_by));
            self.read(at, keys, watch.as_mut(), pass)?;
            watches.push(watch);
        }
        let (plausible, mut columns) = (keys.plausible(|at| watches[at].as_ref()), Vec::new());
        for (at, ((leaf, name), watch)) in leaves.iter().zip(names).zip(watches).enumerate() {
            let has_nulls = file.metadata().row_groups().iter().any(|group| {
                group.column(at).statistics().and_then(|known| known.null_count_opt()) != Some(0)
            });
            let text = |level: &[u8]| String::from_utf8_lossy(level).into_owned();
            let mut column = watch.map(|watch| watch.finish(&plausible, text)).unwrap_or_else(
                || match meaning(leaf) {
                    Meaning::Flag => {
                        Column::new(name.clone(), Kind::Flag("true".into(), "false".into()))
                    }
                    Meaning::Float | Meaning::Decimal
                        if names::is_key(name) || keys.participant == Some(at) =>
                    {
                        Column::new(name.clone(), Kind::NumberKey { places: 0 })
                    }
                    Meaning::Float | Meaning::Decimal => {
                        Column::new(name.clone(), Kind::Decimal { places: 2, mark: '.' })
                    }
                    Meaning::Moment(_) => {
                        Column::new(name.clone(), Kind::Date(DateFormat::year_first(Some('-'))))
                    }
                    Meaning::Integer | Meaning::Text | Meaning::Other => {
                        Column::new(name.clone(), Kind::Empty)
                    }
                },
            );
            column.missing = (has_nulls && leaf.max_def_level() > 0).then(String::new);
            columns.push(column);
        }
        Ok(columns)
    }
}

/// The next cells as text, a null being empty.
fn batch(reader: &mut ColumnReader) -> Result<Vec<Vec<u8>>> {
    fn read<T: DataType>(
        reader: &mut ColumnReaderImpl<T>,
        text: fn(&T::T) -> Vec<u8>,
    ) -> Result<Vec<Vec<u8>>> {
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        let (rows, ..) = reader.read_records(BATCH, Some(&mut levels), None, &mut values)?;
        let mut values = values.iter().map(text);
        let cell = |row| if levels.get(row) == Some(&0) { None } else { values.next() };
        Ok((0..rows).map(cell).map(Option::unwrap_or_default).collect())
    }
    match reader {
        ColumnReader::Int32ColumnReader(reader) => read(reader, |value| value.to_string().into()),
        ColumnReader::Int64ColumnReader(reader) => read(reader, |value| value.to_string().into()),
        ColumnReader::FloatColumnReader(reader) => read(reader, |value| value.to_string().into()),
        ColumnReader::DoubleColumnReader(reader) => read(reader, |value| value.to_string().into()),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => read(reader, |value| {
            let whole =
                value.data().iter().fold(0u128, |whole, byte| whole << 8 | u128::from(*byte));
            whole.to_string().into()
        }),
        ColumnReader::ByteArrayColumnReader(reader) => read(reader, |value| value.data().into()),
        _ => Ok(Vec::new()),
    }
}

fn write(real: &Path, columns: &[Column], cells: &[Vec<Option<String>>]) -> io::Result<Vec<u8>> {
    let file = open(real)?;
    let schema = file.metadata().file_metadata().schema_descr();
    let is_same = |(leaf, column): (&Arc<ColumnDescriptor>, &Column)| {
        leaf.path().string() == column.name || column.is_renamed
    };
    if schema.num_columns() != columns.len() || !schema.columns().iter().zip(columns).all(is_same) {
        return Err(io::Error::other("its columns have changed since it was read"));
    }
    guarded(|| {
        let mut fields = schema.root_schema().get_fields().to_vec();
        for (at, (leaf, column)) in schema.columns().iter().zip(columns).enumerate() {
            if leaf.path().string() != column.name {
                fields[schema.get_column_root_idx(at)] = Arc::new(renamed(leaf, &column.name)?);
            }
        }
        let root = Arc::new(Type::group_type_builder("schema").with_fields(fields).build()?);
        let mut file = SerializedFileWriter::new(Vec::new(), root, Arc::default())?;
        let mut group = file.next_row_group()?;
        for (leaf, cells) in schema.columns().iter().zip(cells) {
            let mut writer =
                group.next_column()?.ok_or_else(|| ParquetError::General(String::new()))?;
            write_column(writer.untyped(), leaf, cells)?;
            writer.close()?;
        }
        group.close()?;
        file.into_inner()
    })
}

fn renamed(leaf: &ColumnDescriptor, name: &str) -> Result<Type> {
    Type::primitive_type_builder(name, leaf.physical_type())
        .with_repetition(leaf.get_basic_info().repetition())
        .with_converted_type(leaf.converted_type())
        .with_logical_type(leaf.logical_type_ref().cloned())
        .with_length(leaf.type_length())
        .with_precision(leaf.type_precision())
        .with_scale(leaf.type_scale())
        .build()
}

fn write_column(
    writer: &mut ColumnWriter,
    leaf: &ColumnDescriptor,
    cells: &[Option<String>],
) -> Result<()> {
    fn put<T: DataType>(
        writer: &mut ColumnWriterImpl<T>,
        leaf: &ColumnDescriptor,
        cells: &[Option<String>],
        value: impl Fn(&str) -> T::T,
    ) -> Result<()> {
        let present = cells.iter().filter(|cell| cell.is_some() || leaf.max_def_level() == 0);
        let values: Vec<_> =
            present.map(|cell| value(cell.as_deref().unwrap_or_default())).collect();
        let levels: Vec<_> = cells.iter().map(|cell| i16::from(cell.is_some())).collect();
        writer.write_batch(&values, Some(&levels), Some(&vec![0; cells.len()])).map(drop)
    }
    let float = |cell: &str| cell.parse::<f64>().unwrap_or_default();
    let whole = |cell: &str| match meaning(leaf) {
        Meaning::Moment(per_day) => {
            let since = cell.parse::<Date>().map(|day| day.duration_since(date(1970, 1, 1)));
            since.map_or(0, |since| since.as_secs() / 86_400) * per_day
        }
        Meaning::Decimal => {
            let unscaled = (float(cell) * 10f64.powi(leaf.type_scale())) as i64;
            unscaled % 10i64.saturating_pow(leaf.type_precision().unsigned_abs())
        }
        _ => cell.parse().unwrap_or_default(),
    };
    let narrow = |cell: &str| match leaf.converted_type() {
        ConvertedType::INT_8 | ConvertedType::UINT_8 if whole(cell) > 0xff => whole(cell) % 100,
        ConvertedType::INT_16 | ConvertedType::UINT_16 if whole(cell) > 0xffff => {
            whole(cell) % 10_000
        }
        _ => whole(cell),
    };
    let fixed = |cell: &str| {
        let bytes = whole(cell).to_le_bytes().into_iter().chain(std::iter::repeat(0));
        let mut bytes: Vec<_> = bytes.take(leaf.type_length().clamp(0, 1 << 16) as usize).collect();
        bytes.reverse();
        ByteArray::from(bytes).into()
    };
    let bytes = |cell: &str| match meaning(leaf) {
        Meaning::Decimal => whole(cell).to_be_bytes().to_vec().into(),
        _ => cell.into(),
    };
    match writer {
        ColumnWriter::BoolColumnWriter(writer) => put(writer, leaf, cells, |cell| cell == "true"),
        ColumnWriter::Int32ColumnWriter(writer) => {
            put(writer, leaf, cells, |cell| narrow(cell) as i32)
        }
        ColumnWriter::Int64ColumnWriter(writer) => put(writer, leaf, cells, whole),
        ColumnWriter::Int96ColumnWriter(writer) => put(writer, leaf, cells, |cell| {
            Int96::from(vec![0, 0, (whole(cell) + JULIAN_1970) as u32])
        }),
        ColumnWriter::FloatColumnWriter(writer) => {
            put(writer, leaf, cells, |cell| float(cell) as f32)
        }
        ColumnWriter::DoubleColumnWriter(writer) => put(writer, leaf, cells, float),
        ColumnWriter::ByteArrayColumnWriter(writer) => put(writer, leaf, cells, bytes),
        ColumnWriter::FixedLenByteArrayColumnWriter(writer) => put(writer, leaf, cells, fixed),
    }
}

/// The headings and then the rows, as text, up to about `most_cells`.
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
    let mut give = |mut record: Vec<String>| (record.rotate_right(index), each(&record), true).2;
    give(
        fields
            .iter()
            .map(|it| it.name())
            .map(|it| if it.starts_with("__index_level_") { "" } else { it }.to_owned())
            .collect(),
    );
    rows(&file, &mut give)
}

fn rows(file: &dyn FileReader, each: &mut dyn FnMut(Vec<String>) -> bool) -> io::Result<()> {
    let cell = |(_, field)| match field {
        Field::Null => String::new(),
        Field::Str(text) => text,
        other => other.to_string(),
    };
    let mut rows = guarded(|| file.get_row_iter(None))?;
    while let Some(row) = guarded(|| rows.next().transpose())? {
        if !each(row.into_columns().into_iter().map(cell).collect()) {
            break;
        }
    }
    Ok(())
}
