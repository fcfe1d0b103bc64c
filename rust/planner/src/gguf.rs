//! The header of a GGUF file, read in bounded time and memory whatever the file claims.

use std::collections::HashMap;
use std::io::{self, Read};

pub const MAGIC: &[u8; 4] = b"GGUF";
pub const ALIGNMENT: u64 = 32;

/// Real headers, vocabulary included, are under 20 MB.
const MAX_HEADER_BYTES: u64 = 128 << 20;
const MAX_ENTRIES: u64 = 100_000;

/// The format's numbers for the types of values.
pub mod kind {
    pub const U32: u32 = 4;
    pub const I32: u32 = 5;
    pub const F32: u32 = 6;
    pub const BOOL: u32 = 7;
    pub const TEXT: u32 = 8;
    pub const ARRAY: u32 = 9;
}

#[derive(Debug, Default)]
pub struct Header {
    /// Of an array, its largest.
    numbers: HashMap<String, u64>,
    texts: HashMap<String, String>,
    /// The file cannot be shorter.
    pub least_bytes: u64,
}

enum Value {
    Number(u64),
    Text(String),
    Other,
}

struct Reader<R>(io::Take<R>);

impl Header {
    pub fn read(file: impl Read) -> io::Result<Self> {
        let mut reader = Reader(file.take(MAX_HEADER_BYTES));
        if reader.number(4)? != u64::from(u32::from_le_bytes(*MAGIC)) {
            return Err(invalid("it does not start as one"));
        }
        if !matches!(reader.number(4)?, 2 | 3) {
            return Err(invalid("its version is not 2 or 3"));
        }
        let (tensors, entries) = (reader.number(8)?, reader.number(8)?);
        if tensors.max(entries) > MAX_ENTRIES {
            return Err(invalid("it claims over 100,000 entries"));
        }
        let mut header = Self::default();
        for _ in 0..entries {
            let (key, kind) = (reader.text()?, reader.number(4)?);
            match reader.value(kind as u32)? {
                Value::Number(number) => drop(header.numbers.insert(key, number)),
                Value::Text(text) => drop(header.texts.insert(key, text)),
                Value::Other => {}
            }
        }
        let mut data_bytes = 0;
        for _ in 0..tensors {
            data_bytes = reader.tensor_end()?.max(data_bytes);
        }
        let header_bytes = MAX_HEADER_BYTES - reader.0.limit();
        let alignment = header.number("general.alignment").unwrap_or(ALIGNMENT).clamp(1, 1 << 20);
        header.least_bytes = match data_bytes {
            0 => header_bytes,
            _ => header_bytes.next_multiple_of(alignment).saturating_add(data_bytes),
        };
        Ok(header)
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.numbers.get(key).copied()
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.texts.get(key).map(String::as_str)
    }
}

impl<R: Read> Reader<R> {
    fn number(&mut self, bytes: usize) -> io::Result<u64> {
        let mut buffer = [0; 8];
        self.0.read_exact(&mut buffer[..bytes])?;
        Ok(u64::from_le_bytes(buffer))
    }

    fn text(&mut self) -> io::Result<String> {
        let (length, mut bytes) = (self.number(8)?, Vec::new());
        if length > self.0.limit()
            || (&mut self.0).take(length).read_to_end(&mut bytes)? < length as usize
        {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn value(&mut self, kind: u32) -> io::Result<Value> {
        match kind {
            0 | 1 | kind::BOOL => self.number(1).map(Value::Number),
            2 | 3 => self.number(2).map(Value::Number),
            kind::U32 | kind::I32 => self.number(4).map(Value::Number),
            10 | 11 => self.number(8).map(Value::Number),
            kind::F32 => self.number(4).map(|_| Value::Other),
            12 => self.number(8).map(|_| Value::Other),
            kind::TEXT => self.text().map(Value::Text),
            kind::ARRAY => {
                let (kind, length) = (self.number(4)? as u32, self.number(8)?);
                if kind == kind::ARRAY || length > self.0.limit() {
                    return Err(invalid("it holds an array that no model has"));
                }
                let mut largest = None;
                for _ in 0..length {
                    if let Value::Number(number) = self.value(kind)? {
                        largest = largest.max(Some(number));
                    }
                }
                Ok(largest.map_or(Value::Other, Value::Number))
            }
            _ => Err(invalid("it holds a value of no known type")),
        }
    }

    /// Where the tensor's data ends, or at least where it starts.
    fn tensor_end(&mut self) -> io::Result<u64> {
        self.text()?;
        let mut values = 1u64;
        for _ in 0..self.number(4)? {
            values = values.saturating_mul(self.number(8)?);
        }
        let (block, bytes) = match self.number(4)? {
            0 => (1, 4),
            1 | 30 => (1, 2),
            2 => (32, 18),
            8 => (32, 34),
            12 => (256, 144),
            13 => (256, 176),
            14 => (256, 210),
            // No type takes less than a bit a value.
            _ => (8, 1),
        };
        Ok(self.number(8)?.saturating_add((values / block).saturating_mul(bytes)))
    }
}

fn invalid(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}
