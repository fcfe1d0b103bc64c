//! Columns of several tables, side by side as a query would join them.

use super::{Inventor, PEOPLE, links};
use crate::columns::column::Place;
use crate::formats::Cells;
use crate::profile::Grain;

impl Inventor<'_> {
    /// Whose each row is, and the cells of each of `places`. A column with no place has none.
    pub(crate) fn join(&self, places: &[Option<Place>], is_one_each: bool) -> (Vec<usize>, Cells) {
        let fineness = |table: &usize| match self.tables[*table].grain {
            Grain::Events => 0,
            Grain::Everyone => 1,
            Grain::Some => 2,
            _ => 3,
        };
        let Some(base) = places.iter().flatten().map(|(table, _)| *table).min_by_key(fineness)
        else {
            return ((0..PEOPLE).collect(), vec![Vec::new(); places.len()]);
        };
        let (whose, own_key) = (&self.whose[base], self.tables[base].participant);
        let is_first = |row: &usize| !is_one_each || *row == 0 || whose[row - 1] != whose[*row];
        let rows = Vec::from_iter((0..whose.len()).filter(is_first));
        let column = |mut place @ (table, at): Place| {
            if let Some(own) = own_key.filter(|_| self.tables[table].participant == Some(at)) {
                place = (base, own);
            }
            let (cells, theirs) = (self.column(place, 0), &self.whose[place.0]);
            let pointers = self
                .numbering
                .targets
                .iter()
                .filter(|(from, to)| (from.0, to.0) == (base, place.0));
            let pointer =
                pointers.map(|(from, _)| *from).min_by_key(|from| !places.contains(&Some(*from)));
            let other = |row: usize| match pointer {
                _ if place.0 == base => Some(row),
                Some(pointer) => Some(self.links[&pointer][row]),
                None if self.tables[place.0].participant.is_none() => row.checked_rem(theirs.len()),
                None => links::own_rows(theirs, whose[row]).next(),
            };
            Vec::from_iter(rows.iter().map(|row| cells.get(other(*row)?)?.clone()))
        };
        let cells = places.iter().map(|place| place.map(column).unwrap_or_default()).collect();
        (rows.iter().map(|row| whose[*row]).collect(), cells)
    }
}
