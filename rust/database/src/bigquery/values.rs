//! BigQuery's types, and its values, which all come as text.

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_protocol::database::{Field, ValueType};
use jiff::civil::{Date, DateTime, Time, date};
use serde::Deserialize;
use serde_json::Value;

use super::text;
use crate::decimal;
use crate::rows::{Cell, Column};

const EPOCH: Date = date(1970, 1, 1);

#[derive(Deserialize)]
pub(super) struct Sent {
    #[serde(default)]
    v: Value,
}

pub(super) fn field(field: &Value) -> Field {
    let (declared, is_array) = (text(&field["type"]), field["mode"] == "REPEATED");
    let [precision, scale] = ["precision", "scale"].map(|it| text(&field[it]).parse().ok());
    let value_type = match declared {
        "BOOLEAN" | "BOOL" => Some(ValueType::Boolean),
        "INTEGER" | "INT64" => Some(ValueType::Int64),
        "FLOAT" | "FLOAT64" => Some(ValueType::Double),
        "NUMERIC" | "BIGNUMERIC" if let Some(precision) = precision => {
            Some(ValueType::decimal(precision, scale.unwrap_or(0)))
        }
        "NUMERIC" => Some(ValueType::decimal(38, 9)),
        "BIGNUMERIC" => Some(ValueType::WIDE_DECIMAL),
        "STRING" | "JSON" | "GEOGRAPHY" | "INTERVAL" => Some(ValueType::Text),
        "BYTES" => Some(ValueType::Bytes),
        "DATE" => Some(ValueType::Date),
        "TIME" => Some(ValueType::Time),
        "DATETIME" | "TIMESTAMP" => Some(ValueType::Timestamp { is_utc: declared == "TIMESTAMP" }),
        _ => None,
    };
    Field {
        name: text(&field["name"]).to_owned(),
        declared: spelled(field),
        value_type,
        is_array,
        description: field["description"].as_str().map(str::to_owned),
    }
}

/// As a statement would have it.
fn spelled(field: &Value) -> String {
    let own = match text(&field["type"]) {
        "INTEGER" => "INT64".to_owned(),
        "FLOAT" => "FLOAT64".to_owned(),
        "RECORD" | "STRUCT" => {
            let parts = super::items(&field["fields"])
                .map(|it| format!("{} {}", text(&it["name"]), spelled(it)));
            format!("STRUCT<{}>", Vec::from_iter(parts).join(", "))
        }
        other => other.to_owned(),
    };
    if field["mode"] == "REPEATED" { format!("ARRAY<{own}>") } else { own }
}

/// `None` if it cannot be stored as it is.
pub(super) fn push(Sent { v: value }: Sent, field: &Field, column: &mut Column) -> Option<()> {
    let value_type = field.value_type?;
    match value {
        _ if !field.is_array => column.push(cell(value, value_type)?),
        Value::Null => column.push_array(None),
        Value::Array(items) => {
            let items =
                items.into_iter().map(|mut item| cell(item.get_mut("v")?.take(), value_type));
            column.push_array(Some(items.collect::<Option<_>>()?));
        }
        _ => return None,
    }
    Some(())
}

fn cell(value: Value, value_type: ValueType) -> Option<Cell<'static>> {
    let Value::String(text) = value else { return value.is_null().then_some(Cell::Null) };
    let microseconds =
        |since: jiff::SignedDuration| since.as_micros().try_into().ok().map(Cell::Int64);
    Some(match value_type {
        ValueType::Boolean => Cell::Boolean(text.parse().ok()?),
        ValueType::Int32 => Cell::Int32(text.parse().ok()?),
        ValueType::Int64 | ValueType::Timestamp { is_utc: true } => Cell::Int64(text.parse().ok()?),
        ValueType::Float => Cell::Float(text.parse().ok()?),
        ValueType::Double => Cell::Double(text.parse().ok()?),
        ValueType::Decimal { precision, scale } => {
            Cell::Decimal(decimal::from_text(&text, (precision, scale))?)
        }
        ValueType::Text => Cell::Owned(text.into()),
        ValueType::Bytes => Cell::Owned(BASE64_STANDARD.decode(text).ok()?),
        ValueType::Date => Cell::Int32(
            (text.parse::<Date>().ok()?.duration_since(EPOCH).as_secs() / 86_400) as i32,
        ),
        ValueType::Time => {
            microseconds(text.parse::<Time>().ok()?.duration_since(Time::midnight()))?
        }
        ValueType::Timestamp { is_utc: false } => {
            microseconds(text.parse::<DateTime>().ok()?.duration_since(EPOCH.into()))?
        }
    })
}
