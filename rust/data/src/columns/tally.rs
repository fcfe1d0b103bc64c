//! Watches a column's cells go by, in memory that does not grow with their number.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::RandomState;

use crate::columns::batch::{Batch, Value};
use crate::columns::cell::{self, Cell, Number, shape};
use crate::columns::column::{Column, Declared, Kind, Level, Person, Values};
use crate::columns::dates::{self, DateFormat};
use crate::columns::keys::FirstRows;
use crate::columns::levels::{Levels, coarse_percent};
use crate::columns::notation::{self, Notation};
use crate::columns::owners::{KeySet, Owners, Sharers};
use crate::columns::range::{self, Range};
use crate::names;

const MASK_BYTES: usize = 40;
/// A column is taken to be unique if this many of its first values are.
const SAMPLED_KEYS: usize = 2000;
pub(super) const FEW: usize = 20;
/// Among a measure's values, so many may have labels, such as 999 for "refused".
const MOST_SENTINELS: usize = 10;

const FLAGS: [(&str, &str); 10] = [
    ("1.0", "0.0"),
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

#[derive(Default)]
pub(crate) struct Tally {
    name: String,
    person: Option<Person>,
    declared: Declared,
    is_key: bool,
    is_coded: bool,
    hasher: RandomState,
    missing: Option<&'static str>,
    absent: Sharers,
    present: Sharers,
    /// Until its values prove not to be levels.
    levels: Option<Levels>,
    range: Option<Range>,
    sentinels: Vec<f64>,
    /// Until one repeats.
    keys: Option<HashSet<u64>>,
    /// Until a value differs from it.
    mask: Option<Vec<u8>>,
    /// These count a known level once.
    numbers: usize,
    dates: usize,
    texts: usize,
    typed: usize,
    places: usize,
    mark: u8,
    notation: Notation,
    loose_mask: Option<String>,
    date: Option<DateFormat>,
    has_codes: bool,
    has_two_spellings: bool,
}

impl Tally {
    pub(crate) fn new(
        table: &FirstRows,
        at: usize,
        person: Option<Person>,
        declared: Declared,
    ) -> Self {
        let name = &table.names[at];
        let is_key = person.is_some() || names::is_key(name);
        let is_private = person.is_some() || names::is_identifier(name) || names::is_family(name);
        let sentinels = declared.levels.iter().filter_map(|level| level.value.parse().ok());
        Self {
            name: name.clone(),
            person,
            is_key,
            is_coded: is_key || names::is_coded(name),
            levels: (!is_private).then(Levels::default),
            range: (!is_private && !is_key).then(Range::default),
            sentinels: sentinels.filter(|_| declared.levels.len() <= MOST_SENTINELS).collect(),
            keys: (is_key || table.names.len() <= 200).then(HashSet::default),
            notation: Notation::of(table.untrimmed(at), is_key),
            loose_mask: notation::loose_mask(table.values(at)),
            date: table.date_format(at),
            mark: b'.',
            declared,
            ..Self::default()
        }
    }

    /// How many levels it is holding.
    pub(crate) fn held(&self) -> usize {
        self.levels.as_ref().map_or(0, Levels::len)
    }

    pub(crate) fn thin(&mut self, counted: KeySet) {
        self.levels.take_if(|levels| !levels.thin(counted));
    }

    pub(crate) fn see(&mut self, batch: &Batch, at: usize, owners: &Owners) {
        self.range.iter_mut().for_each(|range| range.count_by(owners.counted));
        for (row, value) in batch.columns[at].iter().enumerate() {
            let missing = match *value {
                Value::Missing => Some(""),
                Value::Text(span) => self.text(batch.text(span), row, owners),
                Value::Whole(whole) => self.typed(whole as u64, whole as f64, value, row, owners),
                Value::Number(number) => self.typed(number.to_bits(), number, value, row, owners),
                Value::Date(days) => self.typed_date(days, row, owners),
            };
            match missing {
                None => self.present.add(row, owners),
                Some(spelling) => {
                    // Comparing two empty strings is slow where memcmp uses masked loads.
                    if self.missing.is_none_or(|known| !spelling.is_empty() && known != spelling) {
                        let trouble =
                            |it: &&str| cell::MISSING.iter().position(|other| other == it);
                        self.missing =
                            self.missing.into_iter().chain([spelling]).max_by_key(trouble);
                    }
                    self.absent.add(row, owners)
                }
            };
        }
    }

    /// Each of these three returns how the cell spells a missing value, if it is one.
    #[inline]
    fn text(&mut self, whole: &[u8], row: usize, owners: &Owners) -> Option<&'static str> {
        let cell = whole.trim_ascii();
        if cell.is_empty() {
            return Some(if whole.is_empty() { "" } else { " " });
        }
        let key = if self.is_watching() { self.hasher.hash_one(cell) } else { 0 };
        if self.is_known(key, row, owners) {
            return None;
        }
        let marked = self.notation.is_marked().then(|| self.notation.read(cell)).flatten();
        let value = match marked.map_or_else(|| Cell::read(cell), Cell::Number) {
            Cell::Missing(spelling) => return Some(spelling),
            Cell::Number(number) => self.number(number, row, owners),
            Cell::Date(spelled) => {
                let day = spelled.refine(&mut self.date);
                self.has_two_spellings |= self.date.as_ref().is_some_and(|it| !spelled.suits(it));
                return self.day(day, row, owners);
            }
            Cell::Text => {
                self.texts += 1;
                f64::NAN
            }
        };
        if self.numbers + self.texts == 1 && cell.len() <= MASK_BYTES && cell.is_ascii() {
            self.mask = Some(cell.iter().copied().map(shape).collect());
        }
        let fits = |mask: &[u8]| {
            mask.len() == cell.len() && mask.iter().zip(cell).all(|(it, byte)| *it == shape(*byte))
        };
        self.mask.take_if(|mask| !fits(mask));
        self.add(key, (cell, value), row, owners);
        None
    }

    #[inline]
    fn typed(
        &mut self,
        key: u64,
        value: f64,
        cell: &Value,
        row: usize,
        owners: &Owners,
    ) -> Option<&'static str> {
        if !self.is_known(key, row, owners) {
            let is_tenths = || ((value * 10.0) as i64 as f64 - value * 10.0).abs() < 1e-4;
            let places = if let Value::Whole(_) = cell { 0 } else { 2 - usize::from(is_tenths()) };
            self.typed += 1;
            self.number(Number { value, places, mark: b'.', is_code: false }, row, owners);
            if self.is_watching() {
                self.add(key, (cell.spelled().as_bytes(), value), row, owners);
            }
        }
        None
    }

    #[inline]
    fn typed_date(&mut self, days: f64, row: usize, owners: &Owners) -> Option<&'static str> {
        let has_time = days != f64::from(days as i32);
        if self.date.as_ref().is_none_or(|format| has_time && !format.has_time()) {
            self.date = Some(DateFormat::year_first("-", has_time));
        }
        self.typed += 1;
        self.day(days as i32, row, owners)
    }

    #[inline]
    fn is_watching(&self) -> bool {
        self.levels.is_some() || self.keys.as_ref().is_some_and(|keys| keys.len() < SAMPLED_KEYS)
    }

    /// Counts it, if it is a level that has been seen.
    #[inline]
    fn is_known(&mut self, key: u64, row: usize, owners: &Owners) -> bool {
        let Some(seen) = self.levels.as_mut().and_then(|levels| levels.get(key)) else {
            return false;
        };
        if !seen.sharers.add(row, owners) {
            let value = seen.value;
            self.keys = None;
            self.measure(value, row, owners);
        }
        true
    }

    #[inline]
    fn add(&mut self, key: u64, level: (&[u8], f64), row: usize, owners: &Owners) {
        self.keys.take_if(|keys| keys.len() < SAMPLED_KEYS && !keys.insert(key));
        let is_measure = self.places > 1 && !self.is_coded && self.held() > FEW;
        self.levels.take_if(|levels| is_measure || !levels.add(key, level, row, owners));
    }

    #[inline]
    fn number(&mut self, number: Number, row: usize, owners: &Owners) -> f64 {
        self.numbers += 1;
        self.has_codes |= number.is_code;
        if number.places > self.places {
            (self.places, self.mark) = (number.places, number.mark);
        }
        if self.dates == 0 {
            self.measure(number.value, row, owners);
        }
        number.value
    }

    #[inline]
    fn day(&mut self, day: i32, row: usize, owners: &Owners) -> Option<&'static str> {
        self.dates += 1;
        // A few codes can look like dates.
        if self.dates == FEW && self.present.rows < 2 * FEW as u64 {
            (self.levels, self.keys) = (None, None);
        }
        if self.numbers == 0 {
            self.measure(day.into(), row, owners);
        }
        None
    }

    #[inline]
    fn measure(&mut self, value: f64, row: usize, owners: &Owners) {
        if let Some(range) = self.range.as_mut().filter(|_| !self.sentinels.contains(&value)) {
            range.see(value, row, owners);
        }
    }

    pub(crate) fn finish(self, counted: KeySet, shared_by: usize) -> Column {
        let kind = self.kind(shared_by);
        let is_measured = matches!(kind, Kind::Integer | Kind::Decimal { .. } | Kind::Date(_));
        let is_unique = self.keys.is_some() && !kind.is_date();
        let count = self.levels.as_ref().and_then(Levels::count);
        let has_few = !is_unique && !kind.is_date() && count.is_some_and(|count| count <= FEW);
        let values = self.values(&kind, has_few, counted);
        Column {
            missing: self.missing.map(str::to_owned),
            is_category: has_few || !is_measured && !values.levels.is_empty(),
            is_unique,
            is_typed: self.typed * 2 > self.numbers + self.dates + self.texts,
            is_labelled: self.declared.levels.iter().any(|level| level.label.is_some()),
            has_stray_text: (is_measured || kind.is_number()) && self.texts > 0
                || kind.is_date() && self.has_two_spellings,
            is_narrow: self.declared.is_narrow,
            notation: self.notation,
            headings: self.declared.headings[0].clone(),
            person: self.person,
            name: self.name,
            kind,
            values,
            ..Column::default()
        }
    }

    fn values(&self, kind: &Kind, has_few: bool, counted: KeySet) -> Values {
        let all = self.levels.iter().flat_map(Levels::all).filter(|_| !kind.is_date());
        let mut common = Vec::from_iter(all.filter(|it| it.sharers.are_enough(counted)));
        let shared: u64 = common.iter().map(|it| it.sharers.rows).sum();
        let is_measure = matches!(kind, Kind::Integer | Kind::Decimal { .. })
            && !(has_few || self.is_coded)
            && (names::is_measure(&self.name) || self.places > 0 || shared * 2 < self.present.rows);
        let range = self.range(kind, counted).filter(|_| is_measure || kind.is_date());
        if is_measure {
            common.retain(|it| self.sentinels.contains(&it.value) && range.is_some());
        } else if self.is_key && !names::is_coded(&self.name) && shared * 2 < self.present.rows {
            // A key that had only these would join nothing.
            common.clear();
        } else if matches!(kind, Kind::Flag(..)) && common.len() < 2 {
            // Both are in every stand-in, so offering one would say that few have the other.
            common.clear();
        }
        // Shares of all the rows would give away that of the rare levels.
        let whole = if is_measure { self.present.rows } else { shared };
        let declared: foldhash::HashMap<_, _> =
            self.declared.levels.iter().map(|level| (&*level.value, level)).collect();
        let mut levels = Vec::from_iter(common.iter().map(|seen| {
            let value = cell::text(&seen.text).into_owned();
            let declared = declared.get(&*value).map(|it| Level::clone(it)).unwrap_or_default();
            Level { value, percent: coarse_percent(seen.sharers.rows, whole), ..declared }
        }));
        // Their order in the file would say which came first.
        let number = |level: &Level| level.value.parse().unwrap_or(f64::INFINITY);
        levels.sort_by(|a, b| number(a).total_cmp(&number(b)).then_with(|| a.value.cmp(&b.value)));
        levels.dedup_by(|a, b| a.value == b.value);
        let is_split = self.absent.are_enough(counted) && self.present.are_enough(counted);
        let [shown, real] = &self.declared.headings;
        Values {
            label: self.declared.label.clone(),
            headings: if shown == real { Vec::new() } else { real.clone() },
            levels,
            range,
            missing_percent: is_split.then(|| {
                coarse_percent(self.absent.rows, self.absent.rows + self.present.rows).min(95)
            }),
        }
    }

    fn range(&self, kind: &Kind, counted: KeySet) -> Option<(f64, f64)> {
        let (low, high) = self.range.as_ref()?.ends(counted)?;
        let year = |day: i32| f64::from(dates::date_of(day).0);
        match kind {
            _ if self.numbers > 0 && self.dates > 0 => None,
            Kind::Date(_) if self.dates > 0 => Some((year(low as i32), year(high as i32))),
            Kind::Date(_) => Some((year(dates::unpack(low)), year(dates::unpack(high)))),
            _ => range::coarsen((low, high), self.places == 0),
        }
    }

    fn kind(&self, shared_by: usize) -> Kind {
        let Self { numbers, dates, texts, mark, .. } = *self;
        let (values, places) = (numbers + dates + texts, self.places.min(6));
        let mask = self.mask.as_deref().filter(|_| numbers + texts >= shared_by);
        let mask = mask.map(|mask| String::from_utf8_lossy(mask).into_owned());
        let mask = mask.or(self.loose_mask.clone().filter(|_| texts >= shared_by));
        let has = |level: &str| {
            self.levels.iter().flat_map(Levels::all).any(|seen| *seen.text == *level.as_bytes())
        };
        let flag = FLAGS.into_iter().find(|(yes, no)| match values {
            // A library takes it for yes or no although it is never the other.
            1 => yes.eq_ignore_ascii_case("true") && (has(yes) || has(no)),
            _ => values == 2 && has(yes) && has(no),
        });
        let is_packed_date =
            self.mask.as_deref() == Some(b"99999999") && names::is_date(&self.name);
        match (self.is_key, flag, &self.date) {
            _ if values == 0 && self.missing.is_some() => Kind::Empty,
            // A row of totals may end the table.
            (true, ..) if (numbers == values || texts == 1 && numbers > FEW) && !self.has_codes => {
                Kind::NumberKey { places }
            }
            (true, ..) => Kind::TextKey { mask },
            (_, Some((yes, no)), _) => Kind::Flag(yes.to_owned(), no.to_owned()),
            (_, _, Some(format)) if dates * 2 > values => Kind::Date(format.clone()),
            _ if is_packed_date => Kind::Date(DateFormat::year_first("", false)),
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
        let (people, cells): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let first = cells.iter().take(400).map(|cell| vec![cell.clone()]).collect();
        let table = FirstRows { names: vec![name.to_owned()], rows: first };
        let (mut tally, mut batch) =
            (Tally::new(&table, 0, None, Declared::default()), Batch::new(1));
        batch.columns[0] = cells.iter().map(|cell| batch.keep(cell.as_bytes())).collect();
        tally.see(&batch, 0, &Owners { hashes: &[people], counted: 1, shared_by: 21 });
        tally.finish(1, 21)
    }

    fn levels(column: Column) -> Vec<(String, u8)> {
        column.values.levels.into_iter().map(|level| (level.value, level.percent)).collect()
    }

    #[test]
    fn a_level_is_offered_from_21_participants_however_many_rows_fewer_have() {
        let rows = |level: &'static str, people: u64, each: u64| {
            (0..people * each).map(move |n| (n % people, level.to_owned()))
        };
        let all = rows("common", 21, 1).chain(rows("rare", 20, 50));
        assert_eq!(levels(watched("diagnosis", all.clone())), [("common".to_owned(), 100)]);
        assert!(watched("email", all).values.is_empty());
    }

    #[test]
    fn thousands_of_common_codes_are_found_among_more_rare_ones_than_are_kept() {
        let code = |n: u64| {
            if n.is_multiple_of(3) { format!("R{n}") } else { format!("C{}", n / 3 % 3000) }
        };
        assert_eq!(levels(watched("code", (0..300_000).map(|n| (n, code(n))))).len(), 3000);
    }

    #[test]
    fn a_measure_has_a_range_and_a_code_has_levels() {
        let values =
            |name| watched(name, (0..3000).map(|n| (n, format!("{}", 18 + n % 70)))).values;
        assert_eq!((values("age").range, values("age").levels.len()), (Some((20.0, 85.0)), 0));
        assert_eq!((values("job_code").range, values("job_code").levels.len()), (None, 70));
        assert!(watched("age", (0..900).map(|n| (n % 20, format!("{n}")))).values.is_empty());
    }

    #[test]
    fn a_column_has_the_kind_that_a_library_would_read() {
        let kind =
            |name, cell: fn(u64) -> String| watched(name, (0..500).map(|n| (n, cell(n)))).kind;
        assert_eq!(kind("age", |n| format!("{n}")), Kind::Integer);
        assert_eq!(kind("cost", |n| format!("{},{n:03}", n + 1)), Kind::Integer);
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
