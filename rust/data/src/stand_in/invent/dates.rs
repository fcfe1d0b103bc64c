//! Each person's dates. Most of their events are near one day, so that a window round one finds others.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;

use super::{PEOPLE, chance};
use crate::columns::column::{Column, Kind, Level, Place};
use crate::columns::dates::{date_of, day_of};
use crate::profile::{Grain, Table};
use crate::{identifiers, names};

const BIRTHS: (f64, f64) = (1940.0, 2005.0);
const EVENTS: (f64, f64) = (2010.0, 2023.0);
const YEAR: i32 = 365;
const NEAR_PERCENT: u8 = 70;
/// In days, on average.
const NEAR: f64 = 60.0;

pub(super) struct Calendar {
    births: Vec<i32>,
    days: HashMap<Place, Vec<i32>>,
}

/// For a table whose rows are parts of another's: that table, and the row there of each.
pub(super) type Parents<'a> = HashMap<usize, (usize, &'a [usize])>;

struct Drawing<'a> {
    tables: &'a [Table],
    whose: &'a [Vec<usize>],
    /// The first and the last day for a column whose range was not kept.
    window: (i32, i32),
    /// The day that each person's events are near.
    anchors: Vec<i32>,
    /// The dates that come before all of a person's in some other table.
    openers: HashSet<Place>,
    parents: Parents<'a>,
    begun: HashSet<Place>,
    calendar: Calendar,
}

fn span((first, last): (f64, f64)) -> (i32, i32) {
    (day_of(first as i32, 1, 1), day_of(last as i32, 12, 31))
}

fn between(chance: &mut Rng, first: i32, last: i32) -> i32 {
    chance.i32(first..=last.max(first))
}

/// Which part of the date of birth a column of whole numbers has.
fn part_of_birth(column: &Column) -> Option<usize> {
    let is_birth = column.kind == Kind::Integer && names::is_birth(&column.name);
    ["year yr yob", "month", "day"]
        .iter()
        .position(|part| is_birth && names::mentions(&column.name, part))
}

impl Calendar {
    pub(super) fn new(tables: &[Table], whose: &[Vec<usize>], parents: Parents) -> Self {
        let columns = || {
            let tables = tables.iter().enumerate();
            tables.flat_map(|(number, it)| {
                it.columns.iter().enumerate().map(move |(at, it)| ((number, at), it))
            })
        };
        let dates = || columns().filter(|(_, column)| column.kind.is_date());
        let is_birth = |it: &Column| {
            it.kind.is_date() && names::is_birth(&it.name) || part_of_birth(it) == Some(0)
        };
        let years = |column: &Column| {
            let year = |level: Option<&Level>| level?.value.parse().ok();
            column
                .values
                .range
                .or(year(column.values.levels.first()).zip(year(column.values.levels.last())))
        };
        let born = span(
            columns()
                .filter(|(_, it)| is_birth(it))
                .find_map(|(_, it)| years(it))
                .unwrap_or(BIRTHS),
        );
        let events = dates().filter(|(_, it)| !is_birth(it)).filter_map(|(_, it)| it.values.range);
        let (firsts, lasts): (Vec<_>, Vec<_>) = events.unzip();
        let median = |mut years: Vec<f64>| {
            (years.sort_by(f64::total_cmp), years.get(years.len() / 2).copied()).1
        };
        let window = span(median(firsts).zip(median(lasts)).unwrap_or(EVENTS));
        let margin = ((window.1 - window.0) / 4).min(3 * YEAR);
        let life = |person| {
            let (chance, last) = (&mut chance(1, person), window.1 - margin);
            let birth = between(chance, born.0, born.1.min(last).max(born.0 + YEAR));
            let grown = birth + if birth + 18 * YEAR < last { 18 * YEAR } else { margin };
            (birth, between(chance, grown.max(window.0 + margin), last))
        };
        let (births, anchors) = (0..PEOPLE).map(life).unzip();
        let openers =
            dates().flat_map(|(place, it)| it.follows.iter().filter(move |it| it.0 != place.0));
        let calendar = Self { births, days: HashMap::new() };
        let mut drawing = Drawing {
            tables,
            whose,
            window,
            anchors,
            openers: openers.copied().collect(),
            parents,
            begun: HashSet::new(),
            calendar,
        };
        dates().for_each(|(place, _)| drawing.draw(place));
        drawing.calendar
    }

    pub(super) fn days(&self, place: Place) -> &[i32] {
        &self.days[&place]
    }

    /// `None` unless the column is a year, a month or a day of birth.
    pub(super) fn parts_of_births(&self, column: &Column, whose: &[usize]) -> Option<Vec<String>> {
        let part = part_of_birth(column)?;
        Some(
            whose
                .iter()
                .map(|it| <[i32; 3]>::from(date_of(self.births[*it]))[part].to_string())
                .collect(),
        )
    }
}

impl Drawing<'_> {
    fn column(&self, (table, at): Place) -> &Column {
        &self.tables[table].columns[at]
    }

    /// The start and the end of the events that a table's rows are parts of, which may be one column.
    /// Those that have to wait for another table's events are no frame.
    fn frame(&self, table: usize) -> Option<[Place; 2]> {
        let (parent, _) = *self.parents.get(&table)?;
        let is_free = |(table, at): &Place| {
            let is_before = |it: &Place| it.0 == *table || self.is_early(*it);
            let column = self.column((*table, *at));
            column.kind.is_date()
                && column.same_day.is_none()
                && column.follows.iter().all(is_before)
                && !names::is_birth(&column.name)
                && !names::is_death(&column.name)
        };
        let dates = (0..self.tables[parent].columns.len()).map(|at| (parent, at)).filter(is_free);
        let start = dates
            .clone()
            .find(|it| self.column(*it).follows.iter().all(|it| self.is_early(*it)))?;
        let has_own_frame = self.parents.get(&parent).is_some_and(|(above, _)| *above == table);
        (!has_own_frame).then(|| {
            [start, { dates }.find(|it| self.column(*it).follows.contains(&start)).unwrap_or(start)]
        })
    }

    /// It is a birth or the start of someone's time, and follows no event.
    fn is_early(&self, place: Place) -> bool {
        let (column, grain) = (self.column(place), self.tables[place.0].grain);
        (names::is_birth(&column.name)
            || grain != Grain::Events && !self.parents.contains_key(&place.0))
            && column.follows.iter().all(|earlier| self.is_early(*earlier))
    }

    /// And first those that it follows. A dictionary's order has no circle.
    fn draw(&mut self, place @ (table, at): Place) {
        let column = &self.tables[table].columns[at];
        if !self.begun.insert(place) {
            return;
        }
        column.follows.iter().for_each(|earlier| self.draw(*earlier));
        self.frame(table).into_iter().flatten().for_each(|end| self.draw(end));
        let days = match column.same_day {
            Some(twin) => {
                (self.draw((table, twin)), self.calendar.days.get(&(table, twin)).cloned()).1
            }
            None => None,
        };
        let days = days.unwrap_or_else(|| self.days(place, column));
        self.calendar.days.insert(place, days);
    }

    fn days(&self, place: Place, column: &Column) -> Vec<i32> {
        let whose = &self.whose[place.0];
        let is_death = names::is_death(&column.name);
        let (mut by_row, mut by_person) = (vec![i32::MIN; whose.len()], vec![i32::MIN; PEOPLE]);
        for earlier in &column.follows {
            // One that is still being drawn has led here through a frame.
            for (row, day) in self.calendar.days.get(earlier).into_iter().flatten().enumerate() {
                let bound = if earlier.0 == place.0 && !is_death {
                    &mut by_row[row]
                } else {
                    &mut by_person[self.whose[earlier.0][row]]
                };
                *bound = (*bound).max(*day);
            }
        }
        let is_event =
            |earlier: &Place| earlier.0 == place.0 && !names::is_birth(&self.column(*earlier).name);
        let (is_birth, is_end) =
            (names::is_birth(&column.name), column.follows.iter().any(is_event));
        let is_opener =
            self.openers.contains(&place) && self.tables[place.0].grain != Grain::Events;
        let (first, last) = column.values.range.map_or(self.window, span);
        let seed =
            identifiers::hash(format!("{}:{}", self.tables[place.0].title(), place.1).as_bytes());
        let frame = self
            .frame(place.0)
            .filter(|_| !is_birth && !is_death && !column.is_personal)
            .and_then(|[start, end]| {
                Some((
                    self.calendar.days.get(&start)?,
                    self.calendar.days.get(&end)?,
                    self.parents[&place.0].1,
                ))
            });
        let day = |(row, &person): (usize, &usize)| {
            let chance =
                &mut chance(seed, if column.is_personal || is_death { person } else { row });
            let (bound, anchor) = (by_row[row].max(by_person[person]), self.anchors[person]);
            // As many gaps are under a month as are from there to three years.
            let gap = 1000f64.powf(chance.f64()) as i32;
            let day = match () {
                () if is_birth => return self.calendar.births[person].max(bound),
                () if let Some((starts, ends, rows)) = frame => {
                    return between(chance, starts[rows[row]].max(bound), ends[rows[row]]);
                }
                () if is_end => bound + gap,
                () if is_opener => anchor - between(chance, 2 * YEAR, 3 * YEAR),
                () if chance.u8(..100) < NEAR_PERCENT => {
                    let distance = (-NEAR * (1.0 - chance.f64()).ln()) as i32;
                    anchor + if chance.bool() { distance } else { -distance }
                }
                () => anchor + between(chance, -2 * YEAR, 2 * YEAR),
            };
            let day = if day < bound { bound + gap } else { day };
            // The order comes before the range.
            if (first..=last).contains(&day) {
                day
            } else {
                between(chance, first.max(bound), last)
            }
        };
        whose.iter().enumerate().map(day).collect()
    }
}
