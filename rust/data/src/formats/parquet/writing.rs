//! Writing a Parquet file with another's schema.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::ConvertedType;
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType, Int96};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type};

use super::{JULIAN_1970, Meaning, own_meaning};
use crate::columns::dates;
use crate::formats::Invented;

/// A file with this schema and no rows, in which each column that is not nested has one of `names`.
pub(super) fn empty<'a>(
    schema: &SchemaDescriptor,
    names: impl Iterator<Item = &'a String>,
) -> Result<SerializedFileWriter<Vec<u8>>> {
    let mut fields = schema.root_schema().get_fields().to_vec();
    for (at, (leaf, name)) in schema.columns().iter().zip(names).enumerate() {
        if leaf.path().parts().len() == 1 && leaf.name() != name {
            fields[schema.get_column_root_idx(at)] = Arc::new(renamed(leaf, name)?);
        }
    }
    let root = Arc::new(Type::group_type_builder("schema").with_fields(fields).build()?);
    SerializedFileWriter::new(Vec::new(), root, Arc::default())
}

pub(super) fn write(model: Bytes, table: &Invented) -> Result<Vec<u8>> {
    let model = SerializedFileReader::new(model)?;
    let schema = model.metadata().file_metadata().schema_descr();
    let mut file = empty(schema, table.columns.iter().map(|column| &column.name))?;
    let mut group = file.next_row_group()?;
    for (leaf, cells) in schema.columns().iter().zip(&table.cells) {
        let mut writer =
            group.next_column()?.ok_or_else(|| ParquetError::General(String::new()))?;
        write_column(writer.untyped(), leaf, cells)?;
        writer.close()?;
    }
    group.close()?;
    file.into_inner()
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
        // A list has one item.
        let level = |cell: &Option<_>| i16::from(cell.is_some()) * leaf.max_def_level();
        let levels: Vec<_> = cells.iter().map(level).collect();
        writer.write_batch(&values, Some(&levels), Some(&vec![0; cells.len()])).map(drop)
    }
    let float = |cell: &str| cell.parse::<f64>().unwrap_or_default();
    let unscaled = |cell: &str| {
        let places = leaf.type_scale().clamp(0, 6);
        let rest = 10i128.saturating_pow((leaf.type_scale() - places).unsigned_abs());
        let unscaled = ((float(cell) * 10f64.powi(places)).round() as i128).saturating_mul(rest);
        unscaled % 10i128.saturating_pow(leaf.type_precision().unsigned_abs())
    };
    let whole = |cell: &str| match own_meaning(leaf) {
        Meaning::Moment(per_day) => {
            let hours = dates::moment(cell).map_or(0, |days| (days * 24.0).round() as i64);
            hours
                .div_euclid(24)
                .saturating_mul(per_day)
                .saturating_add(hours.rem_euclid(24) * (per_day / 24))
        }
        Meaning::Decimal => unscaled(cell) as i64,
        _ => cell.parse().unwrap_or_default(),
    };
    let narrow = |cell: &str| match leaf.converted_type() {
        ConvertedType::INT_8 if whole(cell) > 0x7f => whole(cell) % 100,
        ConvertedType::UINT_8 if whole(cell) > 0xff => whole(cell) % 100,
        ConvertedType::INT_16 if whole(cell) > 0x7fff => whole(cell) % 10_000,
        ConvertedType::UINT_16 if whole(cell) > 0xffff => whole(cell) % 10_000,
        _ => whole(cell),
    };
    let fixed = |cell: &str| {
        let sign = if unscaled(cell) < 0 { 0xff } else { 0 };
        let bytes = unscaled(cell).to_le_bytes().into_iter().chain(std::iter::repeat(sign));
        let mut bytes: Vec<_> = bytes.take(leaf.type_length().clamp(0, 1 << 16) as usize).collect();
        bytes.reverse();
        ByteArray::from(bytes).into()
    };
    let bytes = |cell: &str| match own_meaning(leaf) {
        Meaning::Decimal => unscaled(cell).to_be_bytes().to_vec().into(),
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
