//! Reading a TOML file that people edit by hand, with mistakes named by line and key.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use heartwood_protocol::{Code, Diagnostic, Result};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};

use crate::Text;
use crate::disk::private::{newer_format, storage};

/// Every such file is at version 1.
const VERSION: i64 = 1;
const MAX_BYTES: u64 = 256 << 10;

/// The file's text, however an editor saved it.
pub fn read(file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|open| open.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(storage("read", file))?;
    let text =
        Text::decode(&bytes).filter(|_| bytes.len() as u64 <= MAX_BYTES).ok_or_else(|| {
            Code::BadSettings.says(
                format!("{} is not a text file of at most 256 KiB", file.display()),
                "move it away and write it anew; sessions and records are kept",
            )
        })?;
    Ok(text.content)
}

pub fn parse<T: DeserializeOwned>(text: &str, file: &Path) -> Result<T> {
    let fault =
        |error: &toml::de::Error, key| mistake(file, text, error.span(), key, error.message());
    let table = toml::de::DeTable::parse(text).map_err(|error| fault(&error, None))?;
    // A newer file may have keys that this version would report as mistakes.
    let version = table.get_ref().get("version").and_then(|value| value.get_ref().as_integer());
    if version.is_some_and(|version| version.as_str().parse().is_ok_and(|v: i64| v > VERSION)) {
        return Err(newer_format(file));
    }
    serde_path_to_error::deserialize(toml::Deserializer::from(table)).map_err(|error| {
        let key = Some(error.path().to_string()).filter(|path| path != ".");
        fault(error.inner(), key)
    })
}

/// With its comments and layout, to be changed and written back.
pub fn editable(text: &str, file: &Path) -> Result<toml_edit::DocumentMut> {
    text.parse().map_err(|error: toml_edit::TomlError| {
        mistake(file, text, error.span(), None, error.message())
    })
}

pub(crate) fn mistake(
    file: &Path,
    text: &str,
    span: Option<Range<usize>>,
    key: Option<String>,
    what: &str,
) -> Diagnostic {
    let before = text.get(..span.map_or(0, |span| span.start)).unwrap_or_default();
    let number = before.matches('\n').count() + 1;
    let line = text.lines().nth(number - 1).unwrap_or_default();
    // A syntax error has no path, but its line usually starts with the key.
    let written =
        line.split_once('=').map(|(key, _)| key.trim()).filter(|key| !key.starts_with('#'));
    let key =
        key.as_deref().or(written).map(|key| format!(", key `{key:.80}`")).unwrap_or_default();
    let hint = if line.contains(['“', '”', '‘', '’']) {
        "that line has curly quotes: replace them with straight ones (\")"
    } else if line.contains('\u{a0}') {
        "that line has a no-break space, as text pasted from a document often does: type it again"
    } else {
        "correct that line in a text editor; nothing has been changed"
    };
    let what = what.trim().replace('\n', "; ");
    Code::BadSettings.says(format!("{}, line {number}{key}: {what:.300}", file.display()), hint)
}

pub fn between<'de, D: Deserializer<'de>, const MIN: u32, const MAX: u32>(
    from: D,
) -> Result<u32, D::Error> {
    let number = toml::Value::deserialize(from)?.as_integer().and_then(|n| u32::try_from(n).ok());
    number.filter(|n| (MIN..=MAX).contains(n)).ok_or_else(|| match MIN == MAX {
        true => D::Error::custom(format!("expected {MIN}, without quotes")),
        false => {
            D::Error::custom(format!("expected a whole number from {MIN} to {MAX}, without quotes"))
        }
    })
}

pub(crate) fn amount<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    between::<_, 1, 1_000_000_000>(from)
}

pub(crate) fn some_amount<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u32>, D::Error> {
    amount(from).map(Some)
}
