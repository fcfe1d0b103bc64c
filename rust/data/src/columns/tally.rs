//! Watches a column's cells go by, in memory that does not grow with their number.

use foldhash::{HashMap, HashSet};

use crate::columns::column::{Column, Kind};
use crate::columns::dates::{DateFormat, Spelled};
use crate::{identifiers, names};

const MOST_LEVELS: usize = 300;
const LEVELS_IN_A_TABLE: usize = 100_000;
const LEVEL_BYTES: usize = 100;
const MASK_BYTES: usize = 40;
/// A key is taken to be unique if this many of its first values are.
const SAMPLED_KEYS: usize = 2000;
const FEW: usize = 20;

const MISSING: [&str; 12] =
    ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "\\N", ".", "#N/A"];
const FLAGS: [(&str, &str); 9] = [
    ("1", "0"),
    ("true", "false"),
    ("True", "False"),
    ("TRUE", "FALSE"),
    ("T", "F"),
    ("yes", "no"),
    ("Yes", "No"),
    ("YES", "NO"),
    ("Y", "N"),
];

pub(crate) struct Tally {
    name: String,
    is_person: bool,
    /// A level is offered, and a mask kept, only if this many share it.
    shared_by: usize,
    missing: Option<&'static str>,
    /// Until there are too many values.
    levels: Option<HashMap<Box<[u8]>, Sharers>>,
    most_levels: usize,
    /// Until one repeats.
    keys: Option<HashSet<u64>>,
    has_repeats: bool,
    /// Until a value differs from it.
    mask: Option<Vec<u8>>,
    /// These count a known level once.
    numbers: usize,
    dates: usize,
    texts: usize,
    places: usize,
    mark: u8,
    date: Option<DateFormat>,
    has_codes: bool,
}

/// Who has one level.
#[derive(Default)]
struct Sharers {
    rows: usize,
    /// The first distinct values of each key.
    by_key: Vec<Vec<u64>>,
    /// Of each key, there are as many as are wanted.
    is_common: bool,
}

impl Sharers {
    fn add(&mut self, keys: &[u64], shared_by: usize) {
        if self.is_common {
            return;
        }
        self.rows += 1;
        self.by_key.resize_with(keys.len(), Vec::new);
        for (seen, key) in self.by_key.iter_mut().zip(keys) {
            if seen.len() < shared_by && !seen.contains(key) {
                seen.push(*key);
            }
        }
        self.is_common = self.are_enough(std::iter::repeat(true), shared_by);
    }

    fn are_enough(&self, plausible: impl Iterator<Item = bool>, shared_by: usize) -> bool {
        let mut keys = self.by_key.iter().zip(plausible);
        self.rows >= shared_by
            && keys.all(|(seen, is_plausible)| !is_plausible || seen.len() == shared_by)
    }
}

pub(crate) enum Cell<'a> {
    Missing,
    /// A leading zero makes it a code, which is text.
    Number {
        places: usize,
        mark: u8,
        is_code: bool,
    },
    Date(Spelled<'a>),
    Text,
}

impl<'a> Cell<'a> {
    pub(crate) fn read(cell: &'a [u8]) -> Self {
        let digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let unsigned = if let [b'-' | b'+', rest @ ..] = cell { rest } else { cell };
        let (whole, rest) = unsigned.split_at(digits(unsigned));
        let (mark, places, rest) = match rest {
            [mark @ (b'.' | b','), rest @ ..] => (*mark, digits(rest), &rest[digits(rest)..]),
            _ => (b'.', 0, rest),
        };
        let is_code = whole.len() > 1 && whole[0] == b'0';
        match rest {
            _ if whole.len() + places == 0 && missing(cell).is_some() => Self::Missing,
            _ if whole.len() + places == 0 => Self::Text,
            [] => Self::Number { places, mark, is_code },
            [b'e' | b'E', b'-' | b'+', power @ ..] if digits(power) == power.len() => {
                Self::Number { places: places.max(1), mark, is_code }
            }
            _ => Spelled::read(cell).map_or(Self::Text, Self::Date),
        }
    }
}

fn missing(cell: &[u8]) -> Option<&'static str> {
    MISSING.into_iter().find(|token| token.as_bytes() == cell)
}

pub(crate) fn shape(byte: u8) -> u8 {
    match byte {
        b'0'..=b'9' => b'9',
        b'A'..=b'Z' => b'A',
        b'a'..=b'z' => b'a',
        other => other,
    }
}

impl Tally {
    /// `columns` is the width of the table, which shares one allowance of memory.
    pub(crate) fn new(name: &str, columns: usize, is_person: bool, shared_by: usize) -> Self {
        Self {
            name: name.to_owned(),
            is_person,
            shared_by,
            missing: None,
            levels: (!is_person && !names::is_identifier(name)).then(HashMap::default),
            most_levels: MOST_LEVELS.min(LEVELS_IN_A_TABLE / columns.max(1)),
            keys: (is_person || names::is_key(name) || columns <= 200).then(HashSet::default),
            has_repeats: false,
            mask: None,
            numbers: 0,
            dates: 0,
            texts: 0,
            places: 0,
            mark: b'.',
            date: None,
            has_codes: false,
        }
    }

    /// It has had few enough values to keep them all.
    pub(crate) fn is_levelled(&self) -> bool {
        self.levels.is_some()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.numbers + self.dates + self.texts == 0
    }

    pub(crate) fn has_few(&self) -> bool {
        self.levels.as_ref().is_some_and(|levels| levels.len() <= FEW)
    }

    /// `keys` are the row's values in the columns that could say whose it is.
    pub(crate) fn see(&mut self, cell: &[u8], keys: &[u64]) {
        let cell = cell.trim_ascii();
        if cell.is_empty() {
            self.missing.get_or_insert("");
        } else if let Some(sharers) = self.levels.as_mut().and_then(|levels| levels.get_mut(cell)) {
            sharers.add(keys, self.shared_by);
            self.has_repeats = true;
        } else {
            self.see_new(cell, keys);
        }
    }

    fn see_new(&mut self, cell: &[u8], owners: &[u64]) {
        let is_first = self.is_empty();
        match Cell::read(cell) {
            Cell::Missing => return self.missing = self.missing.or(missing(cell)),
            Cell::Number { places, mark, is_code } => {
                self.numbers += 1;
                self.has_codes |= is_code;
                if places > self.places {
                    (self.places, self.mark) = (places, mark);
                }
            }
            Cell::Date(spelled) => {
                self.dates += 1;
                spelled.refine(&mut self.date);
            }
            Cell::Text => self.texts += 1,
        }
        let shaped = || cell.iter().copied().map(shape);
        if is_first && cell.len() <= MASK_BYTES && cell.is_ascii() {
            self.mask = Some(shaped().collect());
        }
        self.mask.take_if(|mask| !shaped().eq(mask.iter().copied()));
        if let Some(keys) = self.keys.as_mut().filter(|keys| keys.len() < SAMPLED_KEYS) {
            self.has_repeats |= !keys.insert(identifiers::hash(cell));
            self.keys.take_if(|_| self.has_repeats);
        }
        self.levels.take_if(|levels| levels.len() == self.most_levels || cell.len() > LEVEL_BYTES);
        if let Some(levels) = &mut self.levels {
            levels.entry(cell.into()).or_default().add(owners, self.shared_by);
        }
    }

    /// `plausible` says which of the keys count. `decode` turns the file's bytes into text.
    pub(crate) fn finish(self, plausible: &[bool], decode: impl Fn(&[u8]) -> String) -> Column {
        let kind = self.kind();
        let has_levels = !matches!(kind, Kind::Date(_) | Kind::Flag(..)) && self.places <= 1;
        let seen = self.levels.as_ref().filter(|_| has_levels && self.has_repeats);
        let common = seen
            .into_iter()
            .flatten()
            .filter(|(_, sharers)| sharers.are_enough(plausible.iter().copied(), self.shared_by));
        let mut levels: Vec<_> = common.map(|(level, _)| decode(level)).collect();
        // Their order in the file would say which came first.
        levels.sort();
        let is_typed = matches!(kind, Kind::Integer | Kind::Decimal { .. } | Kind::Date(_));
        Column {
            missing: self.missing.map(str::to_owned),
            is_category: seen.is_some_and(|seen| seen.len() <= FEW)
                || !is_typed && !levels.is_empty(),
            is_unique: self.keys.is_some() && !self.has_repeats,
            has_stray_text: is_typed && self.texts > 0,
            levels,
            is_person: self.is_person,
            ..Column::new(self.name, kind)
        }
    }

    fn kind(&self) -> Kind {
        let Self { numbers, dates, texts, mark, .. } = *self;
        let (values, places) = (numbers + dates + texts, self.places.min(6));
        let mask = self.mask.as_deref().filter(|_| values >= self.shared_by);
        let mask = mask.map(|mask| String::from_utf8_lossy(mask).into_owned());
        let has = |level: &str| {
            self.levels.as_ref().is_some_and(|seen| seen.contains_key(level.as_bytes()))
        };
        let flag = FLAGS.into_iter().find(|(yes, no)| values == 2 && has(yes) && has(no));
        let is_packed_date = self.mask.as_deref() == Some(b"99999999")
            && names::mentions(&self.name, "date dt dob dod");
        match (self.is_person || names::is_key(&self.name), flag, &self.date) {
            _ if values == 0 && self.missing.is_some() => Kind::Empty,
            (true, ..) if numbers == values && !self.has_codes => Kind::NumberKey { places },
            (true, ..) => Kind::TextKey { mask },
            (_, Some((yes, no)), _) => Kind::Flag(yes.to_owned(), no.to_owned()),
            (_, _, Some(format)) if dates * 2 > values => Kind::Date(format.clone()),
            _ if is_packed_date => Kind::Date(DateFormat::year_first(None)),
            _ if numbers * 2 <= values || self.has_codes => Kind::Text { mask },
            _ if places == 0 => Kind::Integer,
            _ => Kind::Decimal { places, mark: mark.into() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is a participant's number and a cell.
    fn watched(name: &str, rows: impl IntoIterator<Item = (u64, String)>) -> Column {
        let mut watch = Tally::new(name, 3, false, 21);
        rows.into_iter().for_each(|(participant, cell)| watch.see(cell.as_bytes(), &[participant]));
        watch.finish(&[true], |level| String::from_utf8_lossy(level).into_owned())
    }

    #[test]
    fn a_level_is_offered_from_21_participants_however_many_rows_fewer_have() {
        let rows = |level: &'static str, people: u64, each: u64| {
            (0..people * each).map(move |n| (n % people, level.to_owned()))
        };
        let all = rows("common", 21, 1).chain(rows("rare", 20, 50));
        assert_eq!(watched("diagnosis", all.clone()).levels, ["common"]);
        assert!(watched("email", all).levels.is_empty());
    }

    #[test]
    fn a_column_has_the_kind_that_a_library_would_read() {
        let kind =
            |name, cell: fn(u64) -> String| watched(name, (0..500).map(|n| (n, cell(n)))).kind;
        assert_eq!(kind("age", |n| format!("{n}")), Kind::Integer);
        assert_eq!(kind("dose", |n| format!("-{n},25")), Kind::Decimal { places: 2, mark: ',' });
        assert_eq!(kind("zip", |n| format!("{n:05}")), Kind::Text { mask: Some("99999".into()) });
        assert_eq!(
            kind("PatientID", |n| format!("P-{n:04}")),
            Kind::TextKey { mask: Some("A-9999".into()) }
        );
        assert_eq!(kind("died", |n| format!("{}", n % 2)), Kind::Flag("1".into(), "0".into()));
        assert_eq!(kind("note", |n| format!("seen {n} times")), Kind::Text { mask: None });
        assert_eq!(kind("unused", |_| "NA".into()), Kind::Empty);
        assert_eq!(kind("site", |_| "North-7".into()), Kind::Text { mask: None });
    }
}
