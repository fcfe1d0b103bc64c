//! What a cell of text is: missing, a number, a date or words.

use std::borrow::Cow;

use encoding_rs::WINDOWS_1252;

use crate::columns::dates::Spelled;

/// The later ones trouble a library more.
pub(super) const MISSING: [&str; 16] = [
    "", "NA", "NaN", "nan", "Inf", "inf", "-Inf", "N/A", "n/a", "NULL", "null", "None", "#N/A",
    " ", "\\N", ".",
];
const THOUSANDS: [&str; 6] = [",", ".", " ", "'", "\u{a0}", "\u{202f}"];
const TENS: [f64; 7] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6];

pub(crate) enum Cell<'a> {
    Missing(&'static str),
    Number(Number),
    Date(Spelled<'a>),
    Text,
}

#[derive(Clone, Copy)]
pub(crate) struct Number {
    pub value: f64,
    pub places: usize,
    pub mark: u8,
    /// It has a leading zero, so it is text to whoever made it.
    pub is_code: bool,
}

impl<'a> Cell<'a> {
    #[inline]
    pub(crate) fn read(cell: &'a [u8]) -> Self {
        if let Some(date) = Spelled::iso(cell) {
            return Self::Date(date);
        }
        match Number::read(cell) {
            Some(number) => Self::Number(number),
            None => match MISSING.into_iter().find(|token| token.as_bytes() == cell) {
                Some(spelling) => Self::Missing(spelling),
                None => Spelled::read(cell).map_or(Self::Text, Self::Date),
            },
        }
    }

    pub(crate) fn is_missing(cell: &str) -> bool {
        MISSING.contains(&cell.trim())
    }

    pub(crate) fn is_text(cell: &str) -> bool {
        matches!(Cell::read(cell.trim().as_bytes()), Cell::Text)
    }
}

impl Number {
    #[inline]
    fn read(cell: &[u8]) -> Option<Self> {
        let unsigned = if let [b'-' | b'+', rest @ ..] = cell { rest } else { cell };
        let (whole, mut value, rest) = digits(unsigned, 0);
        let (mut mark, mut places, mut rest) = (b'.', 0, rest);
        if let [found @ (b'.' | b','), after @ ..] = rest {
            mark = *found;
            (places, value, rest) = digits(after, value);
        }
        let is_code = whole > 1 && unsigned[0] == b'0';
        let value = match rest {
            _ if whole + places == 0 => return None,
            [] if whole + places < 19 && places < TENS.len() => {
                let size = value as i64 as f64 / TENS[places];
                if cell[0] == b'-' { -size } else { size }
            }
            [] => parse(cell)?,
            [b'e' | b'E', b'-' | b'+', _, ..] => {
                places = places.max(1);
                parse(cell)?
            }
            _ => return None,
        };
        Some(Self { value, places, mark, is_code })
    }

    /// With `thousands` between its groups of three digits.
    pub(crate) fn grouped(cell: &[u8], thousands: &str) -> Option<Self> {
        let cell = text(cell);
        let end = cell.find(if thousands == "," { &['.'][..] } else { &[',', '.'][..] });
        let end = if thousands == "." { cell.find(',') } else { end }.unwrap_or(cell.len());
        let mut groups = cell[..end].trim_start_matches('-').split(thousands);
        let first = groups.next().filter(|it| (1..=3).contains(&it.len()))?;
        let is_grouped = first.len() < cell[..end].trim_start_matches('-').len()
            && !first.starts_with('0')
            && groups.all(|group| group.len() == 3);
        let plain = is_grouped.then(|| cell[..end].replace(thousands, "") + &cell[end..])?;
        Self::read(plain.as_bytes())
    }
}

/// How many digits the text starts with, their value after `before`, and the rest.
#[inline]
fn digits(text: &[u8], before: u64) -> (usize, u64, &[u8]) {
    let (mut count, mut value) = (0, before);
    while let Some(digit @ 0..=9) = text.get(count).map(|byte| byte.wrapping_sub(b'0')) {
        (count, value) = (count + 1, value.wrapping_mul(10).wrapping_add(digit.into()));
    }
    (count, value, &text[count..])
}

fn parse(cell: &[u8]) -> Option<f64> {
    let cell = str::from_utf8(cell).ok()?;
    cell.parse().or_else(|_| cell.replace(',', ".").parse()).ok().filter(|it: &f64| it.is_finite())
}

/// What separates the thousands in a column that starts with these cells.
pub(crate) fn thousands<'a>(cells: impl Iterator<Item = &'a str> + Clone) -> Option<&'static str> {
    THOUSANDS.into_iter().find(|mark| {
        let mut marked = cells.clone().filter(|cell| cell.contains(mark));
        let is_long = |cell: &str| digits(cell.as_bytes(), 0).0 > 3;
        // By itself, `1.234` is a decimal.
        let is_sure = |cell: &str| *mark != "." || cell.matches(['.', ',']).count() > 1;
        marked.clone().all(|cell| Number::grouped(cell.as_bytes(), mark).is_some())
            && marked.any(is_sure)
            && !cells.clone().any(is_long)
    })
}

/// What is not UTF-8 is taken to be from Windows.
pub(crate) fn text(cell: &[u8]) -> Cow<'_, str> {
    str::from_utf8(cell).map_or_else(|_| WINDOWS_1252.decode(cell).0, Cow::Borrowed)
}

pub(crate) fn shape(byte: u8) -> u8 {
    match byte {
        b'0'..=b'9' => b'9',
        b'A'..=b'Z' => b'A',
        b'a'..=b'z' => b'a',
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_told_from_decimals() {
        for (cells, mark, last) in [
            ("950|1,234", Some(","), 1234.0),
            ("-1,234,567.25", Some(","), -1_234_567.25),
            ("1.234|1.234,5", Some("."), 1234.5),
            ("12|1 234,5", Some(" "), 1234.5),
            ("1.234|2.345", None, 2.345),
            ("1,234|1,5", None, 1.5),
            ("0,125", None, 0.125),
            ("1234,567|1,234", None, 1.234),
        ] {
            assert_eq!(thousands(cells.split('|')), mark, "{cells}");
            let cell = cells.rsplit('|').next().unwrap().as_bytes();
            let read = mark.map_or(Number::read(cell), |mark| Number::grouped(cell, mark));
            assert_eq!(read.unwrap().value, last, "{cells}");
        }
    }
}
