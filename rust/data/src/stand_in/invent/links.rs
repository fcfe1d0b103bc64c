//! Which row of another table each row points to. It is one of the same person, and the keys of one row
//! agree with each other.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::{PEOPLE, chance};
use crate::columns::column::Place;
use crate::identifiers::hash;
use crate::profile::{Grain, Table};

const CATEGORIES: usize = 4;

pub(super) struct Links<'a> {
    tables: &'a [Table],
    /// For each column that points to a table, the key of that table.
    targets: &'a BTreeMap<Place, Place>,
    whose: &'a [Vec<usize>],
    /// It has an entry for a column from when that is begun.
    rows: HashMap<Place, Vec<usize>>,
}

/// A person's rows.
pub(super) fn own_rows(whose: &[usize], person: usize) -> Range<usize> {
    whose.partition_point(|it| *it < person)..whose.partition_point(|it| *it <= person)
}

/// Leaves a table with at most one row for each row of another no more rows for a person than that has.
pub(super) fn fit(tables: &[Table], targets: &BTreeMap<Place, Place>, whose: &mut [Vec<usize>]) {
    let is_events = |table: usize| tables[table].grain == Grain::Events;
    let one_each = targets.iter().filter(|((table, at), target)| {
        tables[*table].columns[*at].is_unique
            && target.0 != *table
            && is_events(*table)
            && is_events(target.0)
    });
    // Once more, for a table whose own parent has shrunk since.
    for ((table, _), (parent, _)) in one_each.clone().chain(one_each) {
        let count = |table: usize, person| own_rows(&whose[table], person).len();
        let rows =
            |person| std::iter::repeat_n(person, count(*table, person).min(count(*parent, person)));
        whose[*table] = (0..PEOPLE).flat_map(rows).collect();
    }
}

/// For each column that points to a table, the row there of each of its own.
pub(super) fn all(
    tables: &[Table],
    targets: &BTreeMap<Place, Place>,
    whose: &[Vec<usize>],
) -> HashMap<Place, Vec<usize>> {
    let mut links = Links { tables, targets, whose, rows: HashMap::new() };
    targets.keys().for_each(|place| links.link(*place));
    links.rows
}

impl Links<'_> {
    fn of(&self, table: usize) -> impl Iterator<Item = (Place, Place)> {
        self.targets.range((table, 0)..(table + 1, 0)).map(|(place, target)| (*place, *target))
    }

    fn link(&mut self, place: Place) {
        if self.rows.contains_key(&place) {
            return;
        }
        self.rows.insert(place, Vec::new());
        let target = self.targets[&place];
        // A measurement's admission is that of its stay.
        let through = self
            .of(place.0)
            .filter(|(_, between)| ![place.0, target.0].contains(&between.0))
            .find_map(|(first, between)| {
                let (second, _) = self.of(between.0).find(|(_, onward)| *onward == target)?;
                Some([first, second])
            });
        through.into_iter().flatten().for_each(|step| self.link(step));
        let rows = match through.map(|steps| steps.map(|step| &self.rows[&step])) {
            Some([first, second])
                if !first.is_empty()
                    && !second.is_empty()
                    && !self.tables[place.0].columns[place.1].is_unique =>
            {
                first.iter().map(|between| second[*between]).collect()
            }
            _ => self.draw(place, target),
        };
        self.rows.insert(place, rows);
    }

    fn draw(&self, (number, at): Place, target: Place) -> Vec<usize> {
        let (table, ours, theirs) =
            (&self.tables[number], &self.whose[number], &self.whose[target.0]);
        let (column, seed) =
            (&table.columns[at], hash(format!("{}:{at}", table.title()).as_bytes()));
        // A table of doctors has a key that could be taken for participants'.
        let is_theirs =
            self.tables[target.0].grain == Grain::Events || table.participant == Some(at);
        let any = 0..if column.is_category { CATEGORIES } else { PEOPLE }.min(theirs.len());
        let link = |(row, &person): (usize, &usize)| {
            let (own, mut chance) = (
                own_rows(theirs, person),
                chance(seed, if column.is_personal { person } else { row }),
            );
            match is_theirs && !own.is_empty() {
                _ if target.0 == number => (row + theirs.len() - 1) % theirs.len(),
                true if column.is_unique => {
                    own.start + row.saturating_sub(own_rows(ours, person).start) % own.len()
                }
                true => chance.usize(own),
                false if column.is_unique => row % theirs.len(),
                false => chance.usize(any.clone()),
            }
        };
        ours.iter().enumerate().map(link).collect()
    }
}
