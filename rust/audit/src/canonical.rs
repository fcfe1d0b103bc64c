//! Canonical JSON: the one spelling of a value that gets hashed.
//!
//! This is what Python's `json.dumps(value, sort_keys=True, separators=(",", ":"))` writes, which
//! is not RFC 8785: the output is ASCII, keys sort by code point, and `1.0` is not `1`.
//!
//! It goes from text to text. No parsed value of `serde_json` can hold an integer of any size or a
//! lone surrogate, and Python writes both.

use std::io::Write;
use std::ops::Range;

use serde::Serialize;

/// Twice what `serde_json` parses, so that any value of ours fits inside an event.
const MAX_DEPTH: usize = 256;

pub fn canonical(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("our values have string keys");
    respell(&json).expect("serde_json writes JSON")
}

/// `None` unless `json` is one value, with finite numbers and no repeated key.
pub fn respell(json: &str) -> Option<String> {
    let mut speller = Canonicalizer::new(json);
    speller.value(0)?;
    String::from_utf8(speller.finish()?).ok()
}

/// Reads JSON, and writes its canonical spelling. `None` from any method means that it is not JSON.
pub(crate) struct Canonicalizer<'a> {
    rest: &'a str,
    out: Vec<u8>,
}

impl<'a> Canonicalizer<'a> {
    pub(crate) fn new(json: &'a str) -> Self {
        Self { rest: json, out: Vec::with_capacity(json.len()) }
    }

    pub(crate) fn finish(mut self) -> Option<Vec<u8>> {
        self.peek().is_none().then_some(self.out)
    }

    /// Copies `text`, if that comes next.
    pub(crate) fn literal(&mut self, text: &str) -> Option<()> {
        self.peek();
        self.rest.starts_with(text).then(|| self.copy(text.len()))
    }

    /// Returns where in the output the value lies.
    pub(crate) fn value(&mut self, depth: usize) -> Option<Range<usize>> {
        let start = self.out.len();
        match self.peek().filter(|_| depth < MAX_DEPTH)? {
            b'"' => self.string(),
            b'{' => self.object(depth),
            b'[' => self.list("[", "]", |this| this.value(depth + 1).map(drop)),
            b't' => self.literal("true"),
            b'f' => self.literal("false"),
            b'n' => self.literal("null"),
            _ => self.number(),
        }?;
        Some(start..self.out.len())
    }

    fn list(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.literal(open)?;
        if self.literal(close).is_some() {
            return Some(());
        }
        item(self)?;
        while self.literal(",").is_some() {
            item(self)?;
        }
        self.literal(close)
    }

    fn object(&mut self, depth: usize) -> Option<()> {
        let (start, mut members) = (self.out.len(), Vec::new());
        self.list("{", "}", |this| {
            let key = this.out.len();
            this.string()?;
            let name = key + 1..this.out.len() - 1;
            this.literal(":")?;
            members.push((name, key..this.value(depth + 1)?.end));
            Some(())
        })?;
        let out = &self.out;
        let order = |a: &Range<usize>, b: &Range<usize>| {
            code_points(&out[a.clone()]).cmp(code_points(&out[b.clone()]))
        };
        let ascend = |members: &[(_, _)]| members.is_sorted_by(|a, b| order(&a.0, &b.0).is_lt());
        if ascend(&members) {
            return Some(());
        }
        members.sort_unstable_by(|a, b| order(&a.0, &b.0));
        // A repeated key could show one thing to a person and another to a program.
        ascend(&members).then_some(())?;
        let sorted: Vec<_> = members.into_iter().map(|(_, whole)| &out[whole]).collect();
        let sorted = sorted.join(&b',');
        self.out[start + 1..][..sorted.len()].copy_from_slice(&sorted);
        Some(())
    }

    fn string(&mut self) -> Option<()> {
        self.literal("\"")?;
        loop {
            self.copy(self.rest.bytes().position(|byte| !IS_BARE[usize::from(byte)])?);
            let c = self.rest.chars().next()?;
            match c {
                '"' => return self.literal("\""),
                '\\' => {
                    let (unit, length) = unescape(self.rest.as_bytes())?;
                    self.rest = &self.rest[length..];
                    self.write_unit(unit);
                }
                ..' ' => return None,
                _ => {
                    self.rest = &self.rest[c.len_utf8()..];
                    c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| self.write_unit(*unit));
                }
            }
        }
    }

    fn write_unit(&mut self, unit: u16) {
        match (u8::try_from(unit), ESCAPES.iter().find(|(_, byte)| u16::from(*byte) == unit)) {
            (Ok(byte), _) if IS_BARE[usize::from(byte)] => self.out.push(byte),
            (_, Some((letter, _))) => self.out.extend([b'\\', *letter]),
            _ => drop(write!(self.out, "\\u{unit:04x}")),
        }
    }

    fn number(&mut self) -> Option<()> {
        let is_part = |byte: &u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
        let (token, rest) = self.rest.split_at(self.rest.bytes().take_while(is_part).count());
        self.rest = rest;
        let digits = token.strip_prefix('-').unwrap_or(token);
        if digits.bytes().all(|byte| byte.is_ascii_digit()) {
            let spelled = match digits.as_bytes() {
                b"0" => digits,
                [b'1'..=b'9', ..] => token,
                _ => return None,
            };
            self.out.extend(spelled.as_bytes());
            return Some(());
        }
        let float: f64 = serde_json::from_str(token).ok()?;
        self.out.extend(python_float(float).as_bytes());
        Some(())
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\t' | b'\r' | b'\n') = self.rest.as_bytes().first() {
            self.rest = &self.rest[1..];
        }
        self.rest.bytes().next()
    }

    fn copy(&mut self, length: usize) {
        let (taken, rest) = self.rest.split_at(length);
        self.out.extend_from_slice(taken.as_bytes());
        self.rest = rest;
    }
}

/// Rust and Python agree on how many digits a float needs, and on when to use an exponent. Where two
/// spellings of that length are equally near, Python takes the even one, as Rust does only when it
/// is given the precision.
fn python_float(float: f64) -> String {
    let shortest = format!("{float:?}");
    let decimals = |text: &str| text.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    let even = match shortest.split_once('e') {
        None => format!("{float:.*}", decimals(&shortest)),
        Some((digits, _)) => format!("{float:.*e}", decimals(digits)),
    };
    let text = if even.parse() == Ok(float) { even } else { shortest };
    match text.split_once('e') {
        None => text,
        Some((digits, exponent)) => match exponent.strip_prefix('-') {
            Some(exponent) => format!("{digits}e-{exponent:0>2}"),
            None => format!("{digits}e+{exponent:0>2}"),
        },
    }
}

/// The bytes that stand for themselves in a string.
const IS_BARE: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], b' ');
    while byte <= b'~' {
        table[byte as usize] = byte != b'"' && byte != b'\\';
        byte += 1;
    }
    table
};

/// What follows a backslash, and what it stands for.
const ESCAPES: [(u8, u8); 8] = [
    (b'"', b'"'),
    (b'\\', b'\\'),
    (b'/', b'/'),
    (b'b', 0x08),
    (b't', b'\t'),
    (b'n', b'\n'),
    (b'f', 0x0c),
    (b'r', b'\r'),
];

/// The UTF-16 unit that the escape at the start of `text` stands for, and the escape's length.
fn unescape(text: &[u8]) -> Option<(u16, usize)> {
    match text {
        [b'\\', b'u', rest @ ..] => {
            let mut unit = [0; 2];
            hex::decode_to_slice(rest.get(..4)?, &mut unit).ok()?;
            Some((u16::from_be_bytes(unit), 6))
        }
        [b'\\', next, ..] => {
            ESCAPES.iter().find(|(letter, _)| letter == next).map(|(_, byte)| ((*byte).into(), 2))
        }
        _ => None,
    }
}

/// Of the inside of a string that is canonical already.
fn code_points(mut text: &[u8]) -> impl Iterator<Item = u32> {
    let units = std::iter::from_fn(move || {
        let (unit, length) = unescape(text).or_else(|| Some(((*text.first()?).into(), 1)))?;
        text = &text[length..];
        Some(unit)
    });
    char::decode_utf16(units)
        .map(|unit| unit.map_or_else(|lone| lone.unpaired_surrogate().into(), u32::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_spelled_as_python_spells_them() {
        let cases = [
            (r#"{ "b": [1, true, null], "a": {} }"#, r#"{"a":{},"b":[1,true,null]}"#),
            (
                r#"{"😀": 1, "\uffff": 2, "\ud800": 3}"#,
                r#"{"\ud800":3,"\uffff":2,"\ud83d\ude00":1}"#,
            ),
            (r#""é\/\u007F\u0001\u0041\b\f\"\\""#, r#""\u00e9/\u007f\u0001A\b\f\"\\""#),
            ("[0, -0, 0.0, -0.0, 1e2, 0.0001]", "[0,0,0.0,-0.0,100.0,0.0001]"),
            ("[0.00001, 1.5e16, 1e15, 1e-100]", "[1e-05,1.5e+16,1000000000000000.0,1e-100]"),
            ("[2.98023223876953125e-8, 5e-324]", "[2.9802322387695312e-08,5e-324]"),
            ("[-123456789012345678901234567890]", "[-123456789012345678901234567890]"),
        ];
        for (json, expected) in cases {
            assert_eq!(respell(json).unwrap(), expected);
        }
    }

    #[test]
    fn what_is_not_one_value_with_one_meaning_is_refused() {
        let texts = r#"01 - 1. .5 +1 1e999 NaN [1,] [1]] {"a":1,"a":1} {"a":1,"\u0061":2} {1:2} "\x" "\u12é" "é"#;
        for text in texts.split(' ').chain(["", "\"\n\"", "1 2", &"[".repeat(100_000)]) {
            assert_eq!(respell(text), None, "{text:.20}");
        }
    }
}
