//! One hash for all the ways in which a value is written, in the data and in an output.

use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::identifiers;

/// A longer text is known by each run of so many words.
pub(super) const PHRASE: usize = 4;
/// A shorter word or number could be anything.
pub(super) const LEAST_CHARS: usize = 4;
const LEAST_DIGITS: usize = 5;
const MONTHS: &str = "jan feb mar apr may jun jul aug sep oct nov dec";

static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let (day, year) = ("[0-9]{1,2}", "(?:19|20)[0-9]{2}");
    let month = format!("(?:{})[a-z]*", MONTHS.replace(' ', "|"));
    let spellings = [
        format!("({year})[-/.]({day})[-/.]({day})"),
        format!("({day})[-/.]({day})[-/.]({year})"),
        format!(r"({day})/({day})/([0-9]{{2}})\b"),
        format!("({day})(?:st|nd|rd|th)?[-/ ]?({month})[-/ ,]*({year})"),
        format!(r"({day})-({month})-([0-9]{{2}})\b"),
        format!(r"({year})([01][0-9])([0-3][0-9])\b"),
        format!("({month})[. ]+({day})(?:st|nd|rd|th)?,? ({year})"),
    ];
    Regex::new(&format!(r"(?i-u)\b(?:{})", spellings.join("|"))).expect("the pattern is sound")
});

/// Day and month are not told apart, since writers differ on their order.
pub(super) fn dates(text: &str, mut each: impl FnMut(u64)) {
    let is_part = |byte: &&u8| b"-/. ".contains(byte);
    let is_possible = text.len() >= 6
        && (text.bytes().filter(|it| is_part(&it)).count() >= 2
            || text.len() == 9 && text.starts_with(|c: char| c.is_ascii_digit())
            || text.len() == 8 && ["19", "20"].iter().any(|it| text.starts_with(it))
            || text.contains(" 19")
            || text.contains(" 20"));
    let mut hash = |mut parts: [u32; 3]| {
        parts.sort_unstable();
        each(identifiers::hash(format!("date {parts:?}").as_bytes()));
    };
    // Most of a dataset's dates are like this, and there are millions.
    if let [y @ .., b'-', _, _, b'-', _, _] = text.as_bytes().get(..10).unwrap_or_default()
        && y.len() == 4
        && text.len() <= 32
        && let (Ok(year), Ok(month), Ok(day)) =
            (text[..4].parse(), text[5..7].parse(), text[8..10].parse())
        && !text[10..].contains('-')
    {
        return hash([year, month, day]);
    }
    for found in is_possible.then(|| DATE.captures_iter(text)).into_iter().flatten() {
        let number = |part: &str| {
            let month = || MONTHS.split(' ').position(|it| part.to_lowercase().starts_with(it));
            part.parse().ok().or_else(|| Some(month()? as u32 + 1)).unwrap_or_default()
        };
        match found.extract::<3>().1.map(number) {
            [a, b, year] if a < 100 && year < 100 => {
                hash([a, b, 1900 + year]);
                hash([a, b, 2000 + year]);
            }
            parts => hash(parts),
        }
    }
}

/// Of a decimal that is precise enough to be one person's, with how many digits it has.
pub(super) fn measurement(text: &str) -> Option<(u64, usize)> {
    let (whole, places) = text.trim_start_matches('-').split_once(['.', ','])?;
    let places = places.trim_end_matches('0');
    let digits = || whole.bytes().chain(places.bytes());
    let significant = digits().skip_while(|digit| *digit == b'0').count();
    if places.is_empty() || significant < LEAST_DIGITS || !digits().all(|it| it.is_ascii_digit()) {
        return None;
    }
    // pandas prints six places.
    if places.len() > 6 {
        let rounded = format!("{:.6}", format!("{whole}.{places}").parse::<f64>().ok()?);
        return measurement(&rounded);
    }
    Some((
        join(
            identifiers::hash(whole.as_bytes()),
            identifiers::hash(format!("1{places}").as_bytes()),
        ),
        significant,
    ))
}

/// Or a digit, or an accent that is written after its letter.
pub(super) fn is_letter(c: char) -> bool {
    c.is_alphanumeric() || !c.is_ascii() && is_combining_mark(c)
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !is_letter(c)).filter(|word| !word.is_empty())
}

pub(super) fn word(word: &str) -> u64 {
    match word.is_ascii() {
        true => identifiers::hash(word.as_bytes()),
        false => {
            let plain = String::from_iter(word.nfd().filter(|c| !is_combining_mark(*c)));
            identifiers::hash(plain.to_lowercase().as_bytes())
        }
    }
}

pub(super) fn join(before: u64, next: u64) -> u64 {
    (before.rotate_left(23) ^ next).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_is_one_value_however_it_is_spelled() {
        let hashes = |text| {
            let mut found = Vec::new();
            dates(text, |hash| found.push(hash));
            found
        };
        let one = hashes("1913-07-02");
        assert_eq!(one.len(), 1);
        for text in [
            "1913-07-02 00:00:00",
            "born 02/07/1913.",
            "7/2/1913",
            "02jul1913",
            "on July 2nd, 1913",
            "2 July 1913",
            "19130702",
        ] {
            assert_eq!(hashes(text), one, "{text}");
        }
        assert!(["7/2/13", "02-Jul-13"].iter().all(|text| hashes(text).contains(&one[0])));
        assert_ne!(hashes("1913-07-03"), one);
    }

    #[test]
    fn only_a_precise_decimal_is_a_measurement() {
        assert_eq!(measurement("58213.770"), measurement("58213,77"));
        assert_eq!(measurement("27.04481234"), measurement("27.044812"));
        assert_ne!(measurement("1.02345"), measurement("1.2345"));
        assert_eq!(["27.1", "0.0013", "58213", "58213.0"].map(measurement), [None; 4]);
    }
}
