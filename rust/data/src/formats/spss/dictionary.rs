//! What an SPSS file says of its variables, before its rows.

use std::collections::HashMap;
use std::io::{self, Read};
use std::rc::Rc;

use encoding_rs::Encoding;

use super::{Shown, damaged};
use crate::columns::cell;
use crate::columns::column::{Declared, Level};
use crate::formats::{Value, label};

/// Of everything before the rows.
const MOST_BYTES: u64 = 64 << 20;
/// A variable's labels are looked up for each of its levels. A longer list is one of people or places.
const MOST_LABELS: usize = 50_000;

pub(super) struct Dictionary {
    /// None, codes, or codes and zlib.
    pub compression: u32,
    pub bias: f64,
    pub variables: Vec<Variable>,
    encoding: Option<&'static Encoding>,
}

pub(super) struct Variable {
    pub name: Vec<u8>,
    /// Of a text, and 0 for a number.
    pub width: usize,
    pub shown: Shown,
    /// It holds more of the long text before it.
    pub is_continuation: bool,
    /// Its first place in a row, from 1.
    slot: u32,
    label: Vec<u8>,
    labels: Rc<Vec<([u8; 8], Vec<u8>)>>,
    /// Values that stand for no answer, of which the first two may be the ends of a range.
    missing: Vec<[u8; 8]>,
    has_missing_range: bool,
}

struct Fields<R>(io::Take<R>);

impl<R: Read> Fields<R> {
    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }

    fn number(&mut self) -> io::Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn bytes(&mut self, count: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = (&mut self.0).take(count).read_to_end(&mut bytes)?;
        if read as u64 == count { Ok(bytes) } else { Err(damaged()) }
    }

    /// Text of this length, in a field of that one.
    fn padded(&mut self, length: u64, field: u64) -> io::Result<Vec<u8>> {
        let text = self.bytes(length)?;
        self.bytes(field - length).map(|_| text)
    }

    /// `None` for a record that only holds a place for more of a text.
    fn variable(&mut self, slot: u32) -> io::Result<Option<Variable>> {
        let (width, has_label, missing) = (self.number()?, self.number()?, self.number()? as i32);
        let (shown, _, name) = (self.number()?, self.number()?, self.array::<8>()?);
        let length = if has_label == 1 { self.number()?.into() } else { 0 };
        let variable = Variable {
            name: name.trim_ascii_end().to_vec(),
            width: width as usize,
            shown: Shown(shown & 0xff_ffff),
            is_continuation: false,
            slot,
            label: self.padded(length, u64::next_multiple_of(length, 4))?,
            labels: Rc::default(),
            missing: (0..missing.unsigned_abs())
                .map(|_| self.array())
                .collect::<io::Result<_>>()?,
            has_missing_range: missing < -1,
        };
        match width {
            u32::MAX => Ok(None),
            0..=255 if (width > 0) == variable.shown.is_text() => Ok(Some(variable)),
            _ => Err(damaged()),
        }
    }
}

impl Dictionary {
    /// Leaves the file at its rows. One from a big-endian machine is refused.
    pub(super) fn read(file: &mut impl Read) -> io::Result<Self> {
        let mut fields = Fields(file.take(MOST_BYTES));
        let (magic, _, order) = (fields.array::<4>()?, fields.bytes(60)?, fields.number()?);
        if !matches!((&magic, order), (b"$FL2" | b"$FL3", 2 | 3)) {
            return Err(damaged());
        }
        let (_, compression, _) = (fields.number()?, fields.number()?, fields.bytes(8)?);
        let (bias, _) = (f64::from_le_bytes(fields.array()?), fields.bytes(84)?);
        let mut dictionary = Self { compression, bias, variables: Vec::new(), encoding: None };
        let (mut slots, mut extensions) = (0, HashMap::new());
        loop {
            match fields.number()? {
                2 => {
                    slots += 1;
                    dictionary.variables.extend(fields.variable(slots)?);
                }
                3 => dictionary.read_labels(&mut fields)?,
                6 => drop(fields.number().and_then(|lines| fields.bytes(u64::from(lines) * 80))?),
                7 => {
                    let (kind, size, count) =
                        (fields.number()?, fields.number()?, fields.number()?);
                    extensions.insert(kind, fields.bytes(u64::from(size) * u64::from(count))?);
                }
                999 => break fields.number().map(|_| dictionary.extend(&extensions)),
                _ => break Err(damaged()),
            }
        }
    }

    fn read_labels(&mut self, fields: &mut Fields<impl Read>) -> io::Result<()> {
        let labels = (0..fields.number()?).map(|_| {
            let (value, length) = (fields.array()?, u64::from(fields.array::<1>()?[0]));
            Ok((value, fields.padded(length, (length + 1).next_multiple_of(8) - 1)?))
        });
        let (labels, _) = (Rc::new(labels.collect::<io::Result<Vec<_>>>()?), fields.number()?);
        for _ in 0..fields.number()? {
            let slot = fields.number()?;
            let at =
                self.variables.binary_search_by_key(&slot, |it| it.slot).map_err(|_| damaged())?;
            self.variables[at].labels = labels.clone();
        }
        Ok(())
    }

    /// Long names, texts of over 255 bytes and the encoding were added to the format later.
    fn extend(mut self, extensions: &HashMap<u32, Vec<u8>>) -> Self {
        let pairs = |kind| {
            let pairs = extensions
                .get(&kind)
                .into_iter()
                .flat_map(|it: &Vec<u8>| it.split(|byte| b"\t\0".contains(byte)));
            HashMap::<_, _>::from_iter(pairs.filter_map(|pair| {
                let at = pair.iter().position(|byte| *byte == b'=')?;
                Some((&pair[..at], &pair[at + 1..]))
            }))
        };
        let (names, widths, mut following) = (pairs(13), pairs(14), 0);
        for variable in &mut self.variables {
            variable.is_continuation = following > 0;
            let width =
                widths.get(&*variable.name).and_then(|it| cell::text(it).parse::<usize>().ok());
            following = width.map_or(following, |width| width.div_ceil(252)).saturating_sub(1);
            variable.name =
                names.get(&*variable.name).map_or(variable.name.clone(), |long| long.to_vec());
        }
        Self { encoding: extensions.get(&20).and_then(|name| Encoding::for_label(name)), ..self }
    }

    pub(super) fn text(&self, bytes: &[u8]) -> String {
        let bytes = bytes.trim_ascii_end();
        self.encoding
            .map_or_else(|| cell::text(bytes), |encoding| encoding.decode(bytes).0)
            .into_owned()
    }

    pub(super) fn declared(&self, variable: &Variable) -> Declared {
        let number = |bytes: &[u8; 8]| f64::from_le_bytes(*bytes);
        let (range, single) =
            variable.missing.split_at(if variable.has_missing_range { 2 } else { 0 });
        let level = |bytes: &[u8; 8], text: &[u8]| Level {
            value: if variable.width > 0 {
                self.text(bytes)
            } else {
                Value::number(number(bytes)).spelled()
            },
            label: label(&self.text(text)),
            percent: 0,
            is_missing: single.contains(bytes)
                || matches!(range, [low, high] if (number(low)..=number(high)).contains(&number(bytes))),
        };
        let labelled =
            variable.labels.iter().take(MOST_LABELS).map(|(bytes, text)| level(bytes, text));
        // Of two for one value, the later counts.
        let levels =
            variable.missing.iter().map(|bytes| level(bytes, b"")).chain(labelled).collect();
        Declared { label: label(&self.text(&variable.label)), levels, ..Declared::default() }
    }
}
