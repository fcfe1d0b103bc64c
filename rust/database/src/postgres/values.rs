//! PostgreSQL's values, from their binary form.

use heartwood_protocol::database::ValueType;
use postgres_protocol::types::array_from_sql;
use tokio_postgres::fallible_iterator::FallibleIterator;
use tokio_postgres::types::{FromSql, Kind, Type};

use crate::decimal;
use crate::rows::{Cell, Column};

/// From 1970 to 2000, where the server's own count begins.
const EPOCH_DAYS: i32 = 10_957;
const DAY_MICROSECONDS: i64 = 86_400_000_000;

/// A column's type.
#[derive(Clone, Copy)]
pub(super) struct Wire {
    form: Form,
    pub is_array: bool,
}

#[derive(Clone, Copy)]
enum Form {
    Plain(ValueType),
    Int16,
    /// `char(n)`, whose padding the server itself ignores.
    Padded,
    Jsonb,
    Uuid,
    Interval,
}

pub(super) struct Raw<'a>(pub Option<&'a [u8]>);

type Decoded<T> = Result<T, Box<dyn std::error::Error + Sync + Send>>;

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, bytes: &'a [u8]) -> Decoded<Self> {
        Ok(Self(Some(bytes)))
    }

    fn from_sql_null(_: &Type) -> Decoded<Self> {
        Ok(Self(None))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl Wire {
    pub(super) fn of(of: &Type, modifier: i32) -> Option<Self> {
        let plain = match (of.kind(), of.name()) {
            (Kind::Array(item), _) => {
                return Self::of(item, modifier)
                    .filter(|it| !it.is_array)
                    .map(|it| Self { is_array: true, ..it });
            }
            (Kind::Domain(base), _) => return Self::of(base, modifier),
            (Kind::Enum(_), _) => ValueType::Text,
            (Kind::Simple, name) => match name {
                "bool" => ValueType::Boolean,
                "int4" => ValueType::Int32,
                "int8" => ValueType::Int64,
                "float4" => ValueType::Float,
                "float8" => ValueType::Double,
                "numeric" => ValueType::decimal(
                    (i64::from(modifier) - 4) >> 16,
                    (i64::from(modifier) - 4) & 0xffff,
                ),
                "text" | "varchar" | "name" | "citext" | "json" | "xml" => ValueType::Text,
                "bytea" => ValueType::Bytes,
                "date" => ValueType::Date,
                "time" => ValueType::Time,
                "timestamp" | "timestamptz" => {
                    ValueType::Timestamp { is_utc: name.ends_with("tz") }
                }
                other => {
                    let forms = [
                        ("int2", Form::Int16),
                        ("bpchar", Form::Padded),
                        ("jsonb", Form::Jsonb),
                        ("uuid", Form::Uuid),
                        ("interval", Form::Interval),
                    ];
                    return forms
                        .into_iter()
                        .find(|it| it.0 == other)
                        .map(|(_, form)| Self { form, is_array: false });
                }
            },
            _ => return None,
        };
        Some(Self { form: Form::Plain(plain), is_array: false })
    }

    pub(super) fn value_type(self) -> ValueType {
        match self.form {
            Form::Plain(plain) => plain,
            Form::Int16 => ValueType::Int32,
            Form::Padded | Form::Jsonb | Form::Uuid | Form::Interval => ValueType::Text,
        }
    }

    /// `None` if it cannot be stored as it is.
    #[inline]
    pub(super) fn push(self, bytes: Option<&[u8]>, column: &mut Column) -> Option<()> {
        match bytes {
            _ if !self.is_array => column.push(self.cell(bytes)?),
            None => column.push_array(None),
            Some(bytes) => {
                let array = array_from_sql(bytes).ok()?;
                let items = array.values().iterator().map(|item| self.cell(item.ok()?));
                let is_flat = array.dimensions().count().ok()? <= 1;
                column.push_array(Some(is_flat.then(|| items.collect::<Option<_>>())??));
            }
        }
        Some(())
    }

    #[inline]
    fn cell(self, bytes: Option<&[u8]>) -> Option<Cell<'_>> {
        let Some(bytes) = bytes else { return Some(Cell::Null) };
        let int32 = || bytes.try_into().ok().map(i32::from_be_bytes);
        let int64 = || bytes.try_into().ok().map(i64::from_be_bytes);
        Some(match self.form {
            Form::Plain(ValueType::Boolean) => Cell::Boolean(bytes != [0]),
            Form::Plain(ValueType::Int32) => Cell::Int32(int32()?),
            Form::Plain(ValueType::Int64) => Cell::Int64(int64()?),
            Form::Plain(ValueType::Time) => {
                Cell::Int64(int64().filter(|it| *it < DAY_MICROSECONDS)?)
            }
            Form::Padded => Cell::Bytes(
                &bytes[..bytes.iter().rposition(|it| *it != b' ').map_or(0, |at| at + 1)],
            ),
            Form::Plain(ValueType::Float) => {
                Cell::Float(f32::from_be_bytes(bytes.try_into().ok()?))
            }
            Form::Plain(ValueType::Double) => {
                Cell::Double(f64::from_be_bytes(bytes.try_into().ok()?))
            }
            Form::Plain(ValueType::Text | ValueType::Bytes) => Cell::Bytes(bytes),
            // The least and the greatest are the infinities.
            Form::Plain(ValueType::Date) => {
                Cell::Int32(int32().filter(|it| *it > i32::MIN)?.checked_add(EPOCH_DAYS)?)
            }
            Form::Plain(ValueType::Timestamp { .. }) => Cell::Int64(
                int64()
                    .filter(|it| *it > i64::MIN)?
                    .checked_add(i64::from(EPOCH_DAYS) * DAY_MICROSECONDS)?,
            ),
            Form::Plain(ValueType::Decimal { precision, scale }) => {
                let [_, weight, sign @ ([0, 0] | [0x40, 0]), _, groups @ ..] = bytes.as_chunks().0
                else {
                    return None;
                };
                let first = i32::from(i16::from_be_bytes(*weight));
                let groups = groups
                    .iter()
                    .zip(0..)
                    .map(|(it, at)| (u16::from_be_bytes(*it), 4 * (first - at)));
                Cell::Decimal(decimal::unscaled(sign[0] > 0, groups, (precision, scale))?)
            }
            Form::Int16 => Cell::Int32(i16::from_be_bytes(bytes.try_into().ok()?).into()),
            Form::Jsonb => Cell::Bytes(bytes.strip_prefix(&[1])?),
            Form::Uuid => {
                let parts =
                    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| bytes.get(part).map(hex::encode));
                Cell::Owned(parts.into_iter().collect::<Option<Vec<_>>>()?.join("-").into())
            }
            Form::Interval => {
                let (time, rest) = bytes.split_first_chunk()?;
                let [days, months] = rest.as_chunks().0 else { return None };
                let seconds = i64::from_be_bytes(*time) as f64 / 1e6;
                Cell::Owned(
                    format!(
                        "P{}M{}DT{seconds}S",
                        i32::from_be_bytes(*months),
                        i32::from_be_bytes(*days)
                    )
                    .into(),
                )
            }
        })
    }
}
