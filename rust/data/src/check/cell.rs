//! What one cell of a result says, apart from what its headings make of it.

use heartwood_protocol::is_in;

/// In lower case. Each stands where a count was taken out.
const MARKS: &str = "* ** *** x xx suppressed redacted masked withheld hidden supp";
/// These stand for nothing at all as often.
const ABSENT: &str = "- -- --- – — . .. ... … na n/a <na> nan null none nat";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cell {
    Blank,
    /// `NA` and its like.
    Absent,
    Words,
    /// `most` is what a mark such as `<21` allows.
    Hidden {
        most: Option<u64>,
        share: Option<Number>,
    },
    Number(Number),
    /// `<0.001`, `>89` or `65+`.
    Bound(Number),
    /// `12 (3.5)`: a count and its share, or a mean and its deviation.
    Pair(Number, Number),
    /// `12/340`.
    Fraction {
        part: u64,
        all: u64,
        share: Option<Number>,
    },
    /// `3 (2, 5)` or `54 ± 12`.
    Spread(Number),
    /// `18-39` or `(1.2, 3.4]`, by its upper end.
    Interval(Number),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Number {
    pub value: f64,
    /// How many decimal places it is given to. Negative for `2.4e+04`.
    pub places: i16,
    pub is_percent: bool,
}

impl Number {
    /// By how much rounding may have moved it.
    pub(super) fn slack(self) -> f64 {
        0.5 * 10f64.powi(-i32::from(self.places))
    }

    /// It could count something, even if it is spelled `12.0`.
    pub(super) fn is_whole(self) -> bool {
        !self.is_percent && self.value >= 0.0 && (self.value as u64) as f64 == self.value
    }

    /// It is spelled as a count is.
    pub(super) fn is_plain(self) -> bool {
        self.places == 0 && self.is_whole()
    }

    /// Where a comma may be the decimal mark, `1.234` is a thousand and more.
    pub(super) fn read(text: &str, has_decimal_comma: bool) -> Option<Self> {
        if !has_decimal_comma && let Some(number) = Self::bare(text) {
            return Some(number);
        }
        let text = text.trim();
        let (text, is_percent) =
            text.strip_suffix('%').map_or((text, false), |it| (it.trim(), true));
        if !text.ends_with(|c: char| c.is_numeric() || c == '.') {
            return None;
        }
        let text: String = text.chars().map(ascii).collect();
        let (mark, grouping) = if has_decimal_comma { (',', '.') } else { ('.', ',') };
        let (whole, rest) = text.split_at(text.find(mark).unwrap_or(text.len()));
        let is_grouping = |c: char| c == grouping || " '’_".contains(c);
        let mut groups = whole.trim_start_matches(['-', '+']).split(is_grouping);
        let is_grouped = groups.next().is_some_and(|it| it.len() <= 3 && !it.starts_with('0'))
            && groups.all(|group| group.len() == 3);
        let whole = if is_grouped { whole.replace(is_grouping, "") } else { whole.to_owned() };
        Some(Self { is_percent, ..Self::bare(&(whole + rest).replace(',', "."))? })
    }

    fn bare(text: &str) -> Option<Self> {
        if !matches!(text.as_bytes().last()?, b'0'..=b'9' | b'.') {
            return None;
        }
        let value = text.parse::<f64>().ok().filter(|value| value.is_finite())?;
        let end = text.bytes().position(|byte| byte | 0x20 == b'e').unwrap_or(text.len());
        let power = text.get(end + 1..).map_or(0, |power| power.parse().unwrap_or(i16::MIN));
        let places = text.bytes().position(|byte| byte == b'.').map_or(0, |at| end - at - 1);
        let places = (places.min(300) as i16).saturating_sub(power);
        Some(Self { value, places, is_percent: false })
    }
}

/// The digits of other scripts, and what typesetters make of a minus, a point and a space.
fn ascii(c: char) -> char {
    const ZEROS: [u32; 6] = [0x660, 0x6f0, 0x966, 0x9e6, 0xe50, 0xff10];
    let digit = ZEROS.iter().find_map(|zero| char::from_digit((c as u32).checked_sub(*zero)?, 10));
    match c {
        '−' => '-',
        '·' => '.',
        '\u{a0}' | '\u{2009}' | '\u{202f}' => ' ',
        _ => digit.unwrap_or(c),
    }
}

impl Cell {
    pub(super) fn read(text: &str, has_decimal_comma: bool) -> Self {
        match text.as_bytes() {
            [] => Self::Blank,
            [b'1' | b'2', _, _, _, b'-', _, _, b'-', b'0'..=b'3', _] => Self::Words,
            [first, ..] if first.is_ascii_alphabetic() => Self::worded(text, has_decimal_comma),
            _ => Number::read(text, has_decimal_comma)
                .map_or_else(|| Self::compound(text, has_decimal_comma), Self::Number),
        }
    }

    /// Most cells of a long table that are not numbers come here, and leave at the first test.
    fn worded(text: &str, has_decimal_comma: bool) -> Self {
        match text.as_bytes()[0].to_ascii_lowercase() {
            b'r' if text.as_bytes().get(1) == Some(&b's') => Self::Words,
            b'n' | b's' | b'r' | b'm' | b'w' | b'h' | b'x' if text.len() < 30 => {
                Self::compound(text, has_decimal_comma)
            }
            _ => Self::Words,
        }
    }

    fn compound(text: &str, has_decimal_comma: bool) -> Self {
        let number = |text: &str| Number::read(text.trim(), has_decimal_comma);
        let text = text.trim().trim_start_matches('\'');
        let text = text.strip_prefix("=\"").and_then(|it| it.strip_suffix('"')).unwrap_or(text);
        let mark = text.trim_matches(['[', ']', '(', ')']).to_lowercase();
        if text.is_empty() {
            return Self::Blank;
        } else if is_in(ABSENT, &mark) {
            return Self::Absent;
        } else if is_in(MARKS, &mark) {
            return Self::Hidden { most: None, share: None };
        }
        let text = text.trim_matches(['*', '†', '‡', '_']).trim();
        let text = ["n=", "n = ", "N=", "N = "].iter().fold(text, |it, n| it.trim_start_matches(n));
        let bracketed = text.strip_suffix([')', ']']).and_then(|it| it.split_once(['(', '[']));
        if let Some((main, inner)) = bracketed {
            return Self::bracketed(main.trim(), inner.trim(), has_decimal_comma);
        }
        let two = |by: &[&str]| {
            let splits = by.iter().flat_map(|by| text.match_indices(by));
            splits
                .into_iter()
                .find_map(|(at, by)| number(&text[..at]).zip(number(&text[at + by.len()..])))
        };
        let limit = text.trim_start_matches(['<', '≤', '>', '≥', '=', ' ']).trim_end_matches('+');
        if let Some(number) = number(text) {
            Self::Number(number)
        } else if let Some(limit) = number(limit) {
            let is_strict = !text.contains(['=', '≤']);
            match text.starts_with(['<', '≤']) && limit.is_plain() {
                true => {
                    let most = (limit.value as u64).saturating_sub(is_strict.into());
                    Self::Hidden { most: Some(most), share: None }
                }
                false => Self::Bound(limit),
            }
        } else if let Some((part, all)) = two(&["/", " of "])
            .filter(|(part, all)| part.is_plain() && all.is_plain() && part.value <= all.value)
        {
            Self::Fraction { part: part.value as u64, all: all.value as u64, share: None }
        } else if let Some((centre, _)) = two(&["±", "+/-", "+-"]) {
            Self::Spread(centre)
        } else if let Some((_, upper)) = two(&["-", "–", " to ", ", ", ";"]) {
            Self::Interval(upper)
        } else {
            Self::Words
        }
    }

    fn bracketed(main: &str, inner: &str, has_decimal_comma: bool) -> Self {
        if inner.contains(['(', '[']) {
            return Self::Words;
        }
        let read = |text: &str| Self::read(text, has_decimal_comma);
        // tableone leaves no space in `[39.0,82.0]`.
        let is_two = !has_decimal_comma && inner.split(',').count() == 2 && !inner.ends_with('%');
        let second = if is_two { read(&inner.replace(',', ", ")) } else { read(inner) };
        match (read(main), second) {
            (Self::Blank, only @ (Self::Interval(_) | Self::Number(_))) => only,
            (Self::Number(share), Self::Number(count)) if share.is_percent && count.is_plain() => {
                Self::Pair(count, share)
            }
            (Self::Number(share), Self::Fraction { part, all, .. })
            | (Self::Fraction { part, all, .. }, Self::Number(share)) => {
                Self::Fraction { part, all, share: Some(share) }
            }
            (Self::Number(one), Self::Words) if inner.to_lowercase().starts_with("ref") => {
                Self::Number(one)
            }
            (Self::Number(first), Self::Number(second)) => Self::Pair(first, second),
            (Self::Number(centre), Self::Interval(_)) => Self::Spread(centre),
            (Self::Number(first), Self::Bound(_) | Self::Hidden { .. } | Self::Absent) => {
                Self::Number(first)
            }
            (Self::Hidden { most, .. }, Self::Number(share)) => {
                Self::Hidden { most, share: Some(share) }
            }
            (
                hidden @ (Self::Hidden { .. } | Self::Absent),
                Self::Bound(_) | Self::Hidden { .. } | Self::Absent,
            ) => hidden,
            _ => Self::Words,
        }
    }

    /// Its first number, unless that is only a limit.
    pub(super) fn lead(self) -> Option<Number> {
        match self {
            Self::Number(lead) | Self::Pair(lead, _) | Self::Spread(lead) => Some(lead),
            Self::Fraction { part, .. } => {
                Some(Number { value: part as f64, places: 0, is_percent: false })
            }
            _ => None,
        }
    }

    pub(super) fn is_empty(self) -> bool {
        matches!(self, Self::Blank | Self::Absent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_however_it_is_spelled() {
        let points =
            [("1,234", 1234.0), ("1 234.5", 1234.5), ("−0.5", -0.5), ("٧", 7.0), ("194.", 194.0)];
        for (text, value) in points {
            assert_eq!(Number::read(text, false).map(|it| it.value), Some(value), "{text}");
        }
        assert_eq!(Number::read("1.234,5", true).map(|it| it.value), Some(1234.5));
        assert_eq!(Number::read("2.4e+04", false).map(Number::slack), Some(500.0));
        assert_eq!(["inf", "1-2", "12a"].map(|text| Number::read(text, false)), [None; 3]);
    }

    #[test]
    fn a_cell_of_several_numbers_has_its_form() {
        let read = |text| Cell::read(text, false);
        assert!(matches!(read("12 ( 3.5%)"), Cell::Pair(_, Number { is_percent: true, .. })));
        assert!(matches!(read("7.5% (3/40)"), Cell::Fraction { part: 3, all: 40, share: Some(_) }));
        assert!(matches!(read("60.0 [39.0,82.0]"), Cell::Spread(_)));
        assert!(matches!(read("(-0.3 to -0.1)"), Cell::Interval(_)));
        assert_eq!(read("<21"), Cell::Hidden { most: Some(20), share: None });
        assert_eq!(read("[REDACTED]"), Cell::Hidden { most: None, share: None });
        assert_eq!(read("3 patients"), Cell::Words);
    }
}
