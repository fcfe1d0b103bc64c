//! Invents cells from a column's description. What looks plausible comes from its name alone.

use fastrand::Rng;
use jiff::civil::Date;

use crate::columns::column::{Column, Kind};
use crate::formats::Cells;
use crate::names::{self, mentions};
use crate::profile::Table;

const ROWS: usize = 1000;
/// A wide table gets fewer rows.
const CELLS: usize = 2_000_000;
/// Every key is this plus a number below `ROWS`, so any two join.
const FIRST_KEY: usize = 9_000_001;
/// The keys that other tables refer to. The rest make room for ticked levels.
const REFERRED: usize = 800;
const INVENTED_LEVELS: usize = 4;

const ANY: (u32, u32) = (1, 99);
const RANGES: [(&str, u32, u32); 14] = [
    ("age", 18, 90),
    ("month", 1, 12),
    ("day", 1, 28),
    ("hour", 0, 23),
    ("yob", 1940, 2005),
    ("year yr", 2010, 2023),
    ("bmi", 17, 45),
    ("height", 150, 195),
    ("weight", 45, 130),
    ("sbp systolic", 95, 180),
    ("dbp diastolic", 55, 110),
    ("hba1c a1c", 4, 12),
    ("percent pct", 0, 99),
    ("proportion probability fraction p pvalue", 0, 1),
];

pub(crate) struct Inventor {
    chance: Rng,
    /// Each ticked level, with the words of its column's name.
    ticked: Vec<(Vec<String>, String)>,
}

impl Table {
    /// The file, and its cells by column.
    pub(crate) fn invent(&self, inventor: &mut Inventor) -> std::io::Result<(Vec<u8>, Cells)> {
        let cells = inventor.cells(&self.columns);
        self.format.write(&self.columns, &cells).map(|bytes| (bytes, cells))
    }
}

impl Inventor {
    /// The same tables give the same stand-in.
    pub(crate) fn new(tables: &[Table]) -> Self {
        let columns = tables.iter().flat_map(|table| &table.columns);
        let ticked = columns.flat_map(|column| {
            column.levels.iter().map(|level| (names::words(&column.name), level.clone()))
        });
        Self { chance: Rng::with_seed(1), ticked: ticked.collect() }
    }

    pub(crate) fn cells(&mut self, columns: &[Column]) -> Cells {
        let rows = ROWS.min(CELLS / columns.len().max(1));
        columns.iter().map(|column| self.column(column, rows)).collect()
    }

    fn column(&mut self, column: &Column, rows: usize) -> Vec<Option<String>> {
        let (range, years) = (range(column), years(&column.name));
        // `visit_start_date` and `visit_start_datetime` are of one event, on one day.
        let mut event = names::words(&column.name);
        event.retain(|word| !["date", "datetime", "time"].contains(&word.as_str()));
        let event = crate::identifiers::hash(event.concat().as_bytes());
        let mut referred_to = self.referred_to(column).into_iter();
        let cell = |row: usize| {
            let chance = &mut self.chance;
            let key = match column {
                Column { is_unique: true, .. } => row,
                Column { is_category: true, .. } => chance.usize(..INVENTED_LEVELS),
                _ => chance.usize(..REFERRED),
            };
            let is_missing = column.missing.is_some() && row > 1 && chance.u8(..10) == 0;
            Some(match &column.kind {
                _ if is_missing => return None,
                Kind::Empty => return None,
                _ if !column.levels.is_empty() => chance.choice(&column.levels)?.clone(),
                _ if column.has_stray_text && row % 50 == 49 => "text".to_owned(),
                _ if row >= REFERRED && referred_to.len() > 0 => referred_to.next()?,
                Kind::NumberKey { places } => format!("{:.places$}", (FIRST_KEY + key) as f64),
                Kind::TextKey { mask: Some(mask) } | Kind::Text { mask: Some(mask) } => {
                    fill(mask, key)
                }
                Kind::TextKey { mask: None } | Kind::Text { mask: None } => {
                    format!("fake-{}", key + 1)
                }
                Kind::Flag(yes, no) => if chance.bool() { yes } else { no }.clone(),
                Kind::Integer if column.is_unique && range == ANY => (key + 1).to_string(),
                Kind::Integer => chance.u32(range.0..=range.1).to_string(),
                Kind::Decimal { places, mark } => {
                    let value = f64::from(range.0) + chance.f64() * f64::from(range.1 - range.0);
                    format!("{value:.places$}").replace('.', &mark.to_string())
                }
                Kind::Date(format) => {
                    let mut chance = Rng::with_seed(event ^ row as u64);
                    let date =
                        Date::new(chance.i16(years.clone()), chance.i8(1..=12), chance.i8(1..=28));
                    format.spell(date.ok()?, chance.u8(1..=9))
                }
            })
        };
        (0..rows).map(cell).collect()
    }

    /// The values in the column's cells that come from the data.
    pub(crate) fn real(&self, column: &Column) -> Vec<String> {
        let flags = match &column.kind {
            Kind::Flag(yes, no) => vec![yes.clone(), no.clone()],
            _ => Vec::new(),
        };
        let missing = column.missing.clone().filter(|spelling| !spelling.is_empty());
        [column.levels.clone(), self.referred_to(column), flags, Vec::from_iter(missing)].concat()
    }

    /// A ticked `gender_concept_id` has to be found under `concept_id`.
    fn referred_to(&self, column: &Column) -> Vec<String> {
        let own = names::words(&column.name);
        let fits = |level: &str| match column.kind {
            Kind::NumberKey { .. } => level.parse::<f64>().is_ok(),
            Kind::TextKey { .. } => true,
            _ => false,
        };
        let referring = self.ticked.iter().filter(|(name, level)| {
            column.is_unique && own.len() > 1 && name.ends_with(&own) && fits(level)
        });
        let mut levels: Vec<_> = referring.map(|(_, level)| level.clone()).collect();
        levels.sort();
        levels.dedup();
        levels
    }
}

fn range(column: &Column) -> (u32, u32) {
    let is_birth_year = mentions(&column.name, "year") && mentions(&column.name, "birth");
    let name = if is_birth_year { "yob" } else { &column.name };
    match RANGES.into_iter().find(|(words, ..)| mentions(name, words)) {
        Some((_, least, most)) => (least, most),
        None if column.is_category => (1, INVENTED_LEVELS as u32),
        None => ANY,
    }
}

/// Births come before events, and events end after they start.
fn years(name: &str) -> std::ops::RangeInclusive<i16> {
    if mentions(name, "birth birthdate dob") {
        1940..=2005
    } else if mentions(name, "end stop discharge dischtime outtime death deathdate dod") {
        2022..=2023
    } else {
        2010..=2021
    }
}

/// Counts down from the end of what the mask can spell, where real numbering seldom gets to.
fn fill(mask: &str, mut number: usize) -> String {
    match mask {
        "99:99" | "99:99:99" => {
            return format!("{:02}:{:02}:00", number % 24, number % 60)[..mask.len()].to_owned();
        }
        "9999-99" => return format!("{}-{:02}", 2010 + number / 12 % 12, number % 12 + 1),
        _ => {}
    }
    let mut place = |last: u8, base: usize| {
        let digit = number % base;
        number /= base;
        char::from(last - digit as u8)
    };
    let spelled = mask.chars().rev().map(|shape| match shape {
        '9' => place(b'9', 10),
        'A' => place(b'Z', 26),
        'a' => place(b'z', 26),
        other => other,
    });
    spelled.collect::<Vec<_>>().into_iter().rev().collect()
}
