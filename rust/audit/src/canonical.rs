//! Canonical JSON: the one spelling of a value that gets hashed.
//!
//! This is what Python's `json.dumps(value, sort_keys=True, separators=(",", ":"))` writes, which
//! is not RFC 8785: the output is ASCII, keys sort by code point, and `1.0` is not `1`.

use std::fmt::Write;

use serde_json::{Number, Value};

pub fn canonical(value: &Value) -> String {
    let mut out = String::new();
    write_value(&mut out, value);
    out
}

fn write_value(out: &mut String, value: &Value) {
    match value {
        Value::Null => out.push_str("null"),
        Value::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
        Value::Number(number) => write_number(out, number),
        Value::String(text) => write_string(out, text),
        Value::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write_value(out, item);
            }
            out.push(']');
        }
        Value::Object(map) => {
            // Any dependency can switch on serde_json's `preserve_order`, so do not rely on the map.
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_unstable_by_key(|(key, _)| *key);
            out.push('{');
            for (index, (key, value)) in entries.into_iter().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write_string(out, key);
                out.push(':');
                write_value(out, value);
            }
            out.push('}');
        }
    }
}

fn write_string(out: &mut String, text: &str) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\u{8}' => out.push_str("\\b"),
            '\t' => out.push_str("\\t"),
            '\n' => out.push_str("\\n"),
            '\u{c}' => out.push_str("\\f"),
            '\r' => out.push_str("\\r"),
            ' '..='~' => out.push(c),
            _ => {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    let _ = write!(out, "\\u{unit:04x}");
                }
            }
        }
    }
    out.push('"');
}

fn write_number(out: &mut String, number: &Number) {
    let Some(float) = number.as_f64().filter(|_| number.is_f64()) else {
        let _ = write!(out, "{number}");
        return;
    };
    // Rust and Python agree on the shortest digits, and on when to use an exponent.
    let shortest = format!("{float:?}");
    let _ = match shortest.split_once('e') {
        None => write!(out, "{shortest}"),
        Some((digits, exponent)) => match exponent.strip_prefix('-') {
            Some(exponent) => write!(out, "{digits}e-{exponent:0>2}"),
            None => write!(out, "{digits}e+{exponent:0>2}"),
        },
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_spelled_as_python_spells_them() {
        let cases = [
            (r#"{ "b": [1, true, null], "a": {} }"#, r#"{"a":{},"b":[1,true,null]}"#),
            (r#"{"😀": 1, "\uffff": 2}"#, r#"{"\uffff":2,"\ud83d\ude00":1}"#),
            (r#""é/\u007f\u0001\b\f\"\\""#, r#""\u00e9/\u007f\u0001\b\f\"\\""#),
            ("[0, 0.0, -0.0, 1e2, 0.0001]", "[0,0.0,-0.0,100.0,0.0001]"),
            ("[0.00001, 1.5e16, 1e15, 1e-100]", "[1e-05,1.5e+16,1000000000000000.0,1e-100]"),
            ("[18446744073709551615, -7]", "[18446744073709551615,-7]"),
        ];
        for (json, expected) in cases {
            assert_eq!(canonical(&serde_json::from_str(json).unwrap()), expected);
        }
    }
}
