//! A result as a Parquet file. A thread encodes each group of rows while the next arrives.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use bytes::Bytes;
use heartwood_project::Space;
use heartwood_project::private::storage;
use heartwood_protocol::Result;
use heartwood_protocol::database::{Field, ResultShape, ValueType};
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::{ParquetError, Result as Written};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, Type};

use crate::rows::{Column, Sink};

/// Above what one group takes.
const LEAST_ROOM: u64 = 32 << 20;

/// A thread that writes the groups of rows that it is sent.
type Writer = (SyncSender<Vec<Column>>, JoinHandle<Written<()>>);

pub struct ParquetFile<'a> {
    path: PathBuf,
    rows: u64,
    /// It is told how many rows have come.
    watcher: &'a dyn Fn(u64),
    writer: Option<Writer>,
}

impl<'a> ParquetFile<'a> {
    pub fn create(path: &Path, shape: &ResultShape, watcher: &'a dyn Fn(u64)) -> Result<Self> {
        let start = || {
            let mut file = writer(File::create_new(path)?, shape)?;
            let (sender, groups) = sync_channel(1);
            let thread = std::thread::Builder::new().spawn(move || {
                groups.into_iter().try_for_each(|columns| write_group(&mut file, columns))?;
                Ok(file.into_inner()?.sync_all()?)
            })?;
            io::Result::Ok((sender, thread))
        };
        let writer = Some(start().map_err(storage("write", path))?);
        Ok(Self { path: path.to_owned(), rows: 0, watcher, writer })
    }

    /// Returns how many rows it has.
    pub fn finish(&mut self) -> Result<u64> {
        let Some((sender, thread)) = self.writer.take() else { return Ok(self.rows) };
        drop(sender);
        let written = thread.join().unwrap_or(Err(ParquetError::General("it crashed".into())));
        written.map(|()| self.rows).map_err(|error| storage("write", &self.path)(error.into()))
    }
}

impl Sink for ParquetFile<'_> {
    fn take(&mut self, rows: usize, columns: Vec<Column>) -> Result<()> {
        if self.rows > 0 && Space::at(&self.path).spare < LEAST_ROOM {
            return Err(storage("write", &self.path)(io::ErrorKind::StorageFull.into()));
        }
        self.rows += rows as u64;
        (self.watcher)(self.rows);
        match self.writer.as_ref().map(|(sender, _)| sender.send(columns)) {
            Some(Ok(())) => Ok(()),
            _ => self.finish().map(drop),
        }
    }
}

/// A file with the result's columns, and no row.
pub fn empty_parquet(shape: &ResultShape) -> Result<Vec<u8>> {
    writer(Vec::new(), shape).and_then(SerializedFileWriter::into_inner).map_err(crate::failed)
}

fn writer<W: Write + Send>(file: W, shape: &ResultShape) -> Written<SerializedFileWriter<W>> {
    let fields = shape.columns.iter().map(|(field, _)| field_type(field).map(Arc::new));
    let root = Type::group_type_builder("schema").with_fields(fields.collect::<Written<_>>()?);
    let root = Arc::new(root.build()?);
    // Hashing every number would cost more than the engine takes to send it.
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_dictionary_enabled(false);
    for leaf in SchemaDescriptor::new(Arc::clone(&root)).columns() {
        let is_text = leaf.physical_type() == Physical::BYTE_ARRAY;
        properties = properties.set_column_dictionary_enabled(leaf.path().clone(), is_text);
    }
    SerializedFileWriter::new(file, root, Arc::new(properties.build()))
}

fn field_type(Field { name, value_type, is_array, .. }: &Field) -> Written<Type> {
    let typed = |physical, logical| {
        Type::primitive_type_builder(if *is_array { "element" } else { name }, physical)
            .with_logical_type(logical)
    };
    let leaf = match value_type.unwrap_or(ValueType::Bytes) {
        ValueType::Boolean => typed(Physical::BOOLEAN, None),
        ValueType::Int32 => typed(Physical::INT32, None),
        ValueType::Int64 => typed(Physical::INT64, None),
        ValueType::Float => typed(Physical::FLOAT, None),
        ValueType::Double => typed(Physical::DOUBLE, None),
        ValueType::Decimal { precision, scale } => {
            let (precision, scale) = (precision.into(), scale.into());
            typed(Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::decimal(scale, precision)))
                .with_length(size_of::<i128>() as i32)
                .with_precision(precision)
                .with_scale(scale)
        }
        ValueType::Text => typed(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        ValueType::Bytes => typed(Physical::BYTE_ARRAY, None),
        ValueType::Date => typed(Physical::INT32, Some(LogicalType::Date)),
        ValueType::Time => typed(Physical::INT64, Some(LogicalType::time(false, TimeUnit::MICROS))),
        ValueType::Timestamp { is_utc } => {
            typed(Physical::INT64, Some(LogicalType::timestamp(is_utc, TimeUnit::MICROS)))
        }
    };
    let leaf = leaf.with_repetition(Repetition::OPTIONAL).build()?;
    if !is_array {
        return Ok(leaf);
    }
    let around = |name, repetition, inner| {
        Type::group_type_builder(name)
            .with_repetition(repetition)
            .with_fields(vec![Arc::new(inner)])
    };
    let list = around("list", Repetition::REPEATED, leaf).build()?;
    around(name, Repetition::OPTIONAL, list).with_logical_type(Some(LogicalType::List)).build()
}

fn write_group(file: &mut SerializedFileWriter<File>, columns: Vec<Column>) -> Written<()> {
    fn put<T: DataType>(
        to: &mut ColumnWriterImpl<T>,
        values: &[T::T],
        of: &Column,
    ) -> Written<usize> {
        let repetitions = Some(&*of.repetitions).filter(|it| !it.is_empty());
        to.write_batch(values, Some(&of.definitions), repetitions)
    }
    let mut group = file.next_row_group()?;
    for mut column in columns {
        let Some(mut writer) = group.next_column()? else { break };
        let (bytes, column) = (Bytes::from(std::mem::take(&mut column.bytes)), &column);
        let starts = [0].into_iter().chain(column.ends.iter().copied());
        let slices =
            starts.zip(&column.ends).map(|(start, end)| ByteArray::from(bytes.slice(start..*end)));
        match writer.untyped() {
            ColumnWriter::BoolColumnWriter(to) => put(to, &column.booleans, column),
            ColumnWriter::Int32ColumnWriter(to) => put(to, &column.int32s, column),
            ColumnWriter::Int64ColumnWriter(to) => put(to, &column.int64s, column),
            ColumnWriter::FloatColumnWriter(to) => put(to, &column.floats, column),
            ColumnWriter::DoubleColumnWriter(to) => put(to, &column.doubles, column),
            ColumnWriter::ByteArrayColumnWriter(to) => put(to, &Vec::from_iter(slices), column),
            ColumnWriter::FixedLenByteArrayColumnWriter(to) => {
                put(to, &Vec::from_iter(slices.map(Into::into)), column)
            }
            ColumnWriter::Int96ColumnWriter(to) => put(to, &[], column),
        }?;
        writer.close()?;
    }
    group.close().map(drop)
}
