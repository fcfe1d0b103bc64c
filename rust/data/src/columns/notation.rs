//! What stands round and among a column's digits, as its first rows have it.

use serde::{Deserialize, Serialize};

use crate::columns::cell::{self, Cell, Number};

const PREFIXES: [&str; 3] = ["$", "€", "£"];
const SUFFIXES: [&str; 4] = [" %", "%", " €", "€"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Notation {
    prefix: String,
    suffix: String,
    thousands: Option<String>,
    /// As p-values are written.
    is_scientific: bool,
    /// An identifier of digits starts with a zero.
    pub has_leading_zero: bool,
    /// Whether a cell of text has a space before it, and after.
    pub padding: [bool; 2],
}

impl Notation {
    /// `cells` are as the file has them, and none is missing.
    pub(crate) fn of<'a>(cells: impl Iterator<Item = &'a str> + Clone, is_key: bool) -> Self {
        let count = cells.clone().count();
        let mostly =
            |test: &dyn Fn(&str) -> bool| cells.clone().filter(|it| test(it)).count() * 2 > count;
        let padding = [mostly(&|it| it.starts_with(' ')), mostly(&|it| it.ends_with(' '))];
        if is_key {
            return Self { padding, ..Self::default() };
        }
        let prefix = PREFIXES.into_iter().find(|mark| mostly(&|it| it.trim().starts_with(mark)));
        let suffix = SUFFIXES.into_iter().find(|mark| mostly(&|it| it.trim().ends_with(mark)));
        let (prefix, suffix) = (prefix.unwrap_or_default(), suffix.unwrap_or_default());
        let bare = cells.map(|it| it.trim().trim_start_matches(prefix).trim_end_matches(suffix));
        let is_small =
            |it: &str| it.contains(['e', 'E']) && it.parse().is_ok_and(|it: f64| it.abs() < 1.0);
        Self {
            prefix: prefix.to_owned(),
            suffix: suffix.to_owned(),
            thousands: cell::thousands(bare.clone()).map(str::to_owned),
            is_scientific: { bare }.any(is_small),
            has_leading_zero: false,
            padding,
        }
    }

    /// Whether its numbers have anything but digits and a decimal mark.
    pub(crate) fn is_marked(&self) -> bool {
        self.thousands.is_some() || !self.prefix.is_empty() || !self.suffix.is_empty()
    }

    /// Of a column whose name says nothing of it.
    pub(crate) fn usual_range(&self) -> (f64, f64) {
        match self {
            Self { is_scientific: true, .. } => (0.0, 1.0),
            Self { thousands: Some(_), .. } => (100.0, 99_999.0),
            _ => (1.0, 99.0),
        }
    }

    pub(crate) fn read(&self, cell: &[u8]) -> Option<Number> {
        let cell = cell.strip_prefix(self.prefix.as_bytes()).unwrap_or(cell);
        let cell = cell.strip_suffix(self.suffix.as_bytes()).unwrap_or(cell);
        let grouped = self.thousands.as_ref().and_then(|mark| Number::grouped(cell, mark));
        grouped.or(if let Cell::Number(number) = Cell::read(cell) { Some(number) } else { None })
    }

    pub(crate) fn spell(&self, number: f64, places: usize, mark: char) -> String {
        let plain = match self.is_scientific && number.abs() < 1.0 {
            true => format!("{number:.2e}"),
            false => format!("{number:.places$}"),
        };
        let mut spelled = plain.replace('.', mark.encode_utf8(&mut [0; 4]));
        if let Some(thousands) = &self.thousands {
            let whole = usize::from(number < 0.0) + 1..plain.find('.').unwrap_or(plain.len());
            whole.rev().skip(2).step_by(3).for_each(|at| spelled.insert_str(at, thousands));
        }
        [&*self.prefix, &spelled, &self.suffix].concat()
    }
}

/// The shape of the longest of these cells, if they are all digits with the same marks between them, as
/// times of day and blood pressures are.
pub(crate) fn loose_mask<'a>(cells: impl Iterator<Item = &'a str> + Clone) -> Option<String> {
    let marks = |cell: &str| cell.replace(|c: char| c.is_ascii_digit(), "");
    let longest = cells.clone().max_by_key(|cell| cell.len())?;
    let own = marks(longest);
    (["/", ":", "::"].contains(&&*own) && { cells }.all(|cell| marks(cell) == own))
        .then(|| longest.replace(|c: char| c.is_ascii_digit(), "9"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_number_is_written_as_the_column_writes_its_own() {
        for (cells, first, number, expected) in [
            ("$1,300.00|$25.10", 1300.0, 12_345.6, "$12,345.60"),
            ("12%|7%", 12.0, 5.0, "5.00%"),
            ("2.01e-09|0.5", 2.01e-9, 0.000_012_3, "1.23e-5"),
            (" 1.5| 2", 1.5, -1234.5, "-1234.50"),
        ] {
            let notation = Notation::of(cells.split('|'), false);
            let read = notation.read(cells.split('|').next().unwrap().trim().as_bytes());
            assert_eq!((read.unwrap().value, &*notation.spell(number, 2, '.')), (first, expected));
        }
        assert_eq!(loose_mask(["9:05", "12:30"].into_iter()).as_deref(), Some("99:99"));
        assert_eq!(loose_mask(["9:05", "12 h"].into_iter()), None);
    }
}
