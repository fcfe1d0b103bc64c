//! A column's values: from what was kept of it, or else from its name and type alone.

use std::collections::HashSet;

use fastrand::Rng;

use crate::columns::column::{Column, Kind, Level};
use crate::columns::dates::MONTHS;
use crate::names::mentions;

/// Nearly every category has two, and one of numbers has 1 and 2.
const INVENTED_LEVELS: usize = 2;
const INVENTED_OCCASIONS: usize = 3;
const INVENTED_TEXTS: usize = 800;

const RANGES: [(&str, f64, f64); 13] = [
    ("age", 18.0, 90.0),
    ("month", 1.0, 12.0),
    ("day", 1.0, 28.0),
    ("hour", 0.0, 23.0),
    ("year yr", 2010.0, 2023.0),
    ("bmi", 17.0, 45.0),
    ("height", 150.0, 195.0),
    ("weight", 45.0, 130.0),
    ("sbp systolic", 95.0, 180.0),
    ("dbp diastolic", 55.0, 110.0),
    ("hba1c a1c", 4.0, 12.0),
    ("percent pct", 0.0, 99.0),
    ("proportion probability fraction p pvalue", 0.0, 1.0),
];

/// One for each of `chances`.
pub(super) fn draw(column: &Column, seed: u64, chances: &mut [Rng]) -> Vec<String> {
    let (levels, rows) = (&column.values.levels, chances.len());
    if !levels.is_empty() && column.values.range.is_none() {
        return draw_levels(levels, column.is_personal, chances);
    }
    let mut places = Vec::from_iter(0..rows);
    Rng::with_seed(seed).shuffle(&mut places);
    let named = RANGES.into_iter().find(|(words, ..)| mentions(&column.name, words));
    let range = column.values.range.or(named.map(|(_, low, high)| (low, high)));
    let (low, high) = range.unwrap_or(column.notation.usual_range());
    let cell = |(chance, place): (&mut Rng, usize)| {
        if let Some(level) = levels.iter().find(|level| chance.u8(..100) < level.percent.max(2)) {
            return level.value.clone();
        } else if let Some((_, codes)) = &column.reference {
            return codes[chance.usize(..codes.len())].clone();
        }
        let among = if column.is_category { INVENTED_LEVELS } else { INVENTED_TEXTS };
        let number = match &column.kind {
            Kind::Flag(yes, no) => return if chance.bool() { yes } else { no }.clone(),
            Kind::Text { mask } | Kind::TextKey { mask } => {
                return text(
                    mask.as_deref(),
                    if column.is_unique { place } else { chance.usize(..among) },
                    rows,
                );
            }
            Kind::Zero => 0.0,
            _ if range.is_none() && column.is_category => f64::from(chance.u8(1..=2)),
            Kind::Integer if range.is_none() && column.is_unique => (place + 1) as f64,
            // More lie near the middle than near the ends.
            _ => {
                low + (high - low)
                    * if chance.bool() { chance.f64() } else { chance.f64().midpoint(chance.f64()) }
            }
        };
        spell(number, column)
    };
    chances.iter_mut().zip(places).map(cell).collect()
}

/// How many rows each participant has, if the column numbers them.
pub(super) fn occasions(column: &Column) -> Option<usize> {
    let kept = Some(column.values.levels.len()).filter(|kept| *kept > 0);
    let invented = if let Kind::Flag(..) = column.kind { 2 } else { INVENTED_OCCASIONS };
    column.is_occasion.then(|| kept.unwrap_or(invented))
}

/// The value of such a column in this one of a participant's rows.
pub(super) fn occasion(column: &Column, place: usize) -> String {
    match (column.values.levels.get(place), &column.kind) {
        (Some(level), _) => level.value.clone(),
        (_, Kind::Flag(yes, no)) => if place == 0 { no } else { yes }.clone(),
        (_, Kind::Text { mask } | Kind::TextKey { mask }) => {
            text(mask.as_deref(), place, INVENTED_OCCASIONS)
        }
        _ => spell((place + 1) as f64, column),
    }
}

/// Each comes about as often as it really does, but none so seldom that a study of it finds nobody.
fn draw_levels(levels: &[Level], is_personal: bool, chances: &mut [Rng]) -> Vec<String> {
    let least = (100.0 / levels.len() as f64).min(2.0);
    let sums = Vec::from_iter(levels.iter().scan(0.0, |sum, level| {
        *sum += f64::from(level.percent).max(least);
        Some(*sum)
    }));
    let draw = |chance: &mut Rng| {
        let lot = chance.f64() * sums[sums.len() - 1];
        sums.partition_point(|sum| *sum < lot)
    };
    let mut drawn = Vec::from_iter(chances.iter_mut().map(draw));
    let mut seen = HashSet::new();
    let repeats =
        Vec::from_iter((0..drawn.len()).filter(|row| !seen.insert(drawn[*row]) && !is_personal));
    let unseen = Vec::from_iter((0..levels.len()).filter(|level| !seen.contains(level)));
    let step = (repeats.len() / unseen.len().max(1)).max(1);
    repeats.into_iter().step_by(step).zip(unseen).for_each(|(row, level)| drawn[row] = level);
    drawn.into_iter().map(|level| levels[level].value.clone()).collect()
}

fn spell(number: f64, column: &Column) -> String {
    match column.kind {
        Kind::Decimal { places, mark } => column.notation.spell(number, places, mark),
        _ => column.notation.spell(number, 0, '.'),
    }
}

/// The text that is so many from the end of what the mask can spell, where real numbering seldom gets to.
/// It has more digits if it could not otherwise spell `count` different ones.
pub(super) fn text(mask: Option<&str>, mut number: usize, count: usize) -> String {
    let mask = match mask {
        None => return format!("fake-{}", number + 1),
        Some(mask @ ("99:99" | "99:99:99")) => {
            return format!("{:02}:{:02}:00", number % 24, number / 24 % 60)[..mask.len()]
                .to_owned();
        }
        Some("9999-99") => return format!("{}-{:02}", 2010 + number / 12 % 12, number % 12 + 1),
        Some("99/9999") => return format!("{:02}/{}", number % 12 + 1, 2010 + number / 12 % 12),
        Some("Aaa-99") => return format!("{:.3}-{}", MONTHS[number % 12], 10 + number / 12 % 12),
        Some(mask) => mask,
    };
    let choices = |shape: char| match shape {
        '9' => 10,
        'A' | 'a' => 26,
        _ => 1,
    };
    let room = mask.chars().map(choices).fold(1, usize::saturating_mul);
    let more =
        if number < room { 0 } else { (count.max(number + 1) - 1).div_ceil(room).ilog10() + 1 };
    let spell = |shape: char| {
        let last = if let 'A' | 'a' = shape { shape as u8 + 25 } else { shape as u8 };
        let digit = number % choices(shape);
        number /= choices(shape);
        char::from(last - digit as u8)
    };
    let reversed = Vec::from_iter(
        std::iter::repeat_n('9', more as usize).chain(mask.chars().rev()).map(spell),
    );
    reversed.into_iter().rev().collect()
}
