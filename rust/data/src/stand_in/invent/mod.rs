//! Invents a stand-in from a data dictionary and what was planted, and from nothing else.
//!
//! There are a thousand people. Each row of a table is one of theirs, each key leads to a row of the
//! same person, and each person's dates are in order.

mod dates;
mod join;
mod keys;
mod links;
mod values;

use std::collections::HashMap;
use std::io;

use fastrand::Rng;
use rayon::prelude::*;

use self::dates::Calendar;
use self::keys::Numbering;
pub(crate) use self::keys::name_samples;
use crate::columns::column::{Column, Kind, Place};
use crate::formats::{self, Cells, Invented};
use crate::identifiers::hash;
use crate::names;
use crate::profile::{Grain, Table};
use crate::stand_in::planting::Planting;

const PEOPLE: usize = 1000;
const VARIANTS: usize = 220;
/// A wide table gets fewer rows.
const CELLS: usize = 2_000_000;
/// On average. A table with many codes gets more, so that each code has enough people.
const EVENTS_EACH: std::ops::RangeInclusive<usize> = 5..=40;
const MISSING_PERCENT: u8 = 5;
const PLANTED_PERCENT: u8 = 40;

pub(crate) struct Inventor<'a> {
    tables: &'a [Table],
    planted: &'a [Planting],
    /// For each table, whose each row is.
    whose: Vec<Vec<usize>>,
    numbering: Numbering,
    /// For each column that points to a table, the row there of each of its own.
    links: HashMap<Place, Vec<usize>>,
    calendar: Calendar,
}

/// A file of a stand-in.
pub(crate) struct Written {
    pub bytes: Vec<u8>,
    /// The first rows of each of its tables.
    pub examples: Vec<Cells>,
}

/// The same words give the same draws.
fn chance(seed: u64, number: usize) -> Rng {
    Rng::with_seed(
        (seed ^ number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29) ^ seed,
    )
}

impl<'a> Inventor<'a> {
    pub(crate) fn new(tables: &'a [Table], planted: &'a [Planting]) -> Self {
        Self::of_some(tables, planted, &Vec::from_iter(0..tables.len()))
    }

    /// Only the `wanted` tables get rows, and those that they point to. They get the same ones.
    pub(crate) fn of_some(tables: &'a [Table], planted: &'a [Planting], wanted: &[usize]) -> Self {
        let (numbering, mut whose) =
            (Numbering::new(tables, planted), Vec::from_iter(tables.iter().map(whose)));
        links::fit(tables, &numbering.targets, &mut whose);
        for (number, rows) in whose.iter_mut().enumerate() {
            rows.extend((0..numbering.further_rows(number)).map(|row| row % PEOPLE));
        }
        let (mut is_needed, mut waiting) = (vec![false; tables.len()], wanted.to_vec());
        while let Some(table) = waiting.pop() {
            if !std::mem::replace(&mut is_needed[table], true) {
                waiting
                    .extend(numbering.targets.range((table, 0)..(table + 1, 0)).map(|it| it.1.0));
            }
        }
        whose.iter_mut().zip(is_needed).filter(|it| !it.1).for_each(|(rows, _)| rows.clear());
        let links = links::all(tables, &numbering.targets, &whose);
        // A row's dates fall within those of the last event that it points to.
        let parents = numbering
            .targets
            .iter()
            .filter(|(own, to)| own.0 != to.0 && tables[to.0].grain == Grain::Events);
        let parents = parents.map(|(own, to)| (own.0, (to.0, &*links[own]))).collect();
        let calendar = Calendar::new(tables, &whose, parents);
        Self { tables, planted, whose, numbering, links, calendar }
    }

    /// Each file's name, and the numbers of its tables.
    pub(crate) fn files(&self) -> impl Iterator<Item = (&'a str, std::ops::Range<usize>)> {
        self.tables.chunk_by(|a, b| a.file == b.file).scan(0, |start, tables| {
            *start += tables.len();
            Some((&*tables[0].file, *start - tables.len()..*start))
        })
    }

    pub(crate) fn write(
        &self,
        tables: std::ops::Range<usize>,
        examples: usize,
    ) -> io::Result<Written> {
        let (format, threads) =
            (formats::named(&self.tables[tables.start].format)?, crate::threads::pool()?);
        let invented = Vec::from_iter(tables.map(|number| {
            let Table { file, sheet, layout, columns, .. } = &self.tables[number];
            let cells = threads.install(|| self.cells(number));
            Invented {
                file,
                sheet: sheet.as_deref(),
                layout,
                columns,
                cells,
                people: &self.numbering.people,
            }
        }));
        let first = |cells: &Vec<Option<String>>| cells.iter().take(examples).cloned().collect();
        let examples =
            invented.iter().map(|table| table.cells.iter().map(first).collect()).collect();
        Ok(Written { bytes: format.write(&invented)?, examples })
    }

    /// The codes that a column has only because another, whose values were kept, points to it.
    pub(crate) fn referred_to(&self, place: Place) -> &[String] {
        self.numbering.referred_to(place)
    }

    pub(crate) fn cells(&self, table: usize) -> Cells {
        let (columns, mut namesakes) = (&self.tables[table].columns, HashMap::new());
        let namesake = |column: &Column| {
            *namesakes.entry(column.name.to_lowercase()).and_modify(|it| *it += 1).or_insert(0)
        };
        let namesakes = Vec::from_iter(columns.iter().map(namesake));
        namesakes
            .into_par_iter()
            .enumerate()
            .map(|(at, namesake)| self.column((table, at), namesake))
            .collect()
    }

    /// `namesake` is how many earlier columns have its name.
    fn column(&self, place @ (number, at): Place, namesake: usize) -> Vec<Option<String>> {
        let (table, whose) = (&self.tables[number], &self.whose[number]);
        let column = &table.columns[at];
        let is_death = column.kind.is_date() && names::is_death(&column.name);
        let is_personal = column.is_personal
            || is_death
            || matches!(table.grain, Grain::Everyone | Grain::Some | Grain::Samples);
        // Someone is of one sex in every table, but two tables' blood pressures differ.
        let is_lasting = is_personal && names::mentions(&column.name, "sex gender race ethnicity");
        let title = if is_lasting { String::new() } else { table.title() };
        let seed = hash(format!("{title}:{}:{namesake}", column.name).as_bytes());
        let mut chances = Vec::from_iter(
            whose
                .iter()
                .enumerate()
                .map(|(row, person)| chance(seed, if is_personal { *person } else { row })),
        );
        let mut cells = match &column.kind {
            _ if !column.copied.is_empty() => {
                column.copied.iter().map(|it| it.clone().unwrap_or_default()).collect()
            }
            Kind::Empty => return vec![None; whose.len()],
            Kind::Date(format) => {
                // What ends on the day that it starts ends later in it.
                let hours = if column.same_day.is_some() && !names::is_start(&column.name) {
                    5..10
                } else {
                    1..5
                };
                let days = self.calendar.days(place).iter().zip(&mut chances);
                days.map(|(day, chance)| format.spell(*day, chance.u8(hours.clone()))).collect()
            }
            _ if column.is_occasion => {
                let places = whose
                    .iter()
                    .enumerate()
                    .map(|(row, person)| row - links::own_rows(whose, *person).start);
                places.map(|place| values::occasion(column, place)).collect()
            }
            _ => (self.calendar.parts_of_births(column, whose))
                .or_else(|| self.keys(place, &mut chances))
                .unwrap_or_else(|| values::draw(column, seed, &mut chances)),
        };
        let planted = self.planted.iter().filter(|it| it.place == place).flat_map(|it| &it.values);
        let planted = Vec::from_iter(planted);
        if column.is_unique || table.grain == Grain::Variants {
            cells.iter_mut().zip(&planted).for_each(|(cell, value)| cell.clone_from(value));
        } else if !planted.is_empty() {
            for (cell, chance) in cells.iter_mut().zip(&mut chances) {
                if chance.u8(..100) < PLANTED_PERCENT {
                    cell.clone_from(planted[chance.usize(..planted.len())]);
                }
            }
        }
        let usual = if is_death { 70 } else { MISSING_PERCENT };
        let can_lack = column.missing.is_some()
            && table.participant != Some(at)
            && !self.numbering.is_owner(place);
        let percent =
            if can_lack { column.values.missing_percent.map_or(usual, |it| it.max(2)) } else { 0 };
        // The first two rows are the examples that the researcher is shown.
        let is_shown =
            |row: usize| row < 2 || is_personal && whose[row] <= whose[1.min(whose.len() - 1)];
        let is_stray =
            |row: usize| if column.kind.is_key() { row + 1 == whose.len() } else { row % 50 == 29 };
        let cell = |(row, (cell, mut chance)): (usize, (String, Rng))| match chance.u8(..100) {
            _ if let Some(copied) = column.copied.get(row) => copied.as_ref().map(|_| cell),
            _ if column.has_stray_text && is_stray(row) => Some("text".to_owned()),
            // Of several admissions, only the last ends in death.
            _ if is_death
                && can_lack
                && !column.is_personal
                && whose.get(row + 1) == Some(&whose[row]) =>
            {
                None
            }
            lot => (lot >= percent || is_shown(row)).then_some(cell),
        };
        cells.into_iter().zip(chances).enumerate().map(cell).collect()
    }
}

fn whose(table: &Table) -> Vec<usize> {
    let (most, seed) = (CELLS / table.columns.len().max(1), hash(table.title().as_bytes()));
    let mut rows: Vec<_> = match table.grain {
        _ if table.columns.is_empty() || !table.whose.is_empty() => return table.whose.clone(),
        Grain::Nobody | Grain::Everyone | Grain::Samples => (0..PEOPLE).collect(),
        Grain::Variants => (0..VARIANTS).collect(),
        Grain::Some => (0..PEOPLE).filter(|person| chance(seed, *person).bool()).collect(),
        Grain::Events
            if let Some(each) = table.columns.iter().filter_map(values::occasions).min() =>
        {
            (0..PEOPLE).flat_map(|person| std::iter::repeat_n(person, each)).collect()
        }
        Grain::Events => {
            let codes =
                table.columns.iter().map(|column| column.values.levels.len()).max().unwrap_or(0);
            let each = (codes / 2)
                .clamp(*EVENTS_EACH.start(), *EVENTS_EACH.end())
                .min(most / PEOPLE)
                .max(2);
            let rows =
                |person| std::iter::repeat_n(person, chance(seed, person).usize(1..each * 2));
            (0..PEOPLE).flat_map(rows).collect()
        }
    };
    rows.truncate(most);
    rows
}
