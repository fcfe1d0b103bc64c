//! Whole percentages under an unknown heading, which look like counts.

use super::Examination;
use super::shares::{Whole, nearest};
use crate::check::cell::{Cell, Number};
use crate::check::meaning::Meaning;
use crate::check::roles::Role;
use crate::check::table::Place;

/// Of the columns that are tried, and of the rows that are tied to their counts.
const MOST: usize = 200;
/// With fewer numbers that fit, it could be chance.
const CONVINCING: usize = 3;

struct Fit {
    column: usize,
    numbers: Vec<(usize, Number)>,
    part: usize,
    whole: Whole,
}

impl Examination<'_> {
    /// Those that could fit by chance stay counts, and are hidden with their counts all the same.
    pub(super) fn find_whole_percentages(&mut self) {
        let mut counts = self.reading.columns_with(Role::Count);
        counts.truncate(MOST);
        // Where each count has its percentage beside it, a row adds up only without those.
        let (own, beside): (Vec<_>, Vec<_>) =
            counts.as_chunks().0.iter().map(|[a, b]| (*a, *b)).unzip();
        let numbers = Vec::from_iter(beside.iter().map_while(|it| self.percentages(*it)));
        if numbers.len() == beside.len() && beside.len() > 1 {
            beside.iter().for_each(|column| self.retake(*column, Role::Count, Role::Share));
            let open =
                beside.iter().zip(numbers).filter(|it| it.1.iter().any(|it| it.1.value != 100.0));
            let fits = open.map(|(column, numbers)| self.fitted(*column, numbers, &own));
            if fits.collect::<Option<Vec<_>>>().is_some_and(|it| evidence(it.iter()) >= CONVINCING)
            {
                return;
            }
            beside.iter().for_each(|column| self.retake(*column, Role::Share, Role::Count));
        }
        let fits = counts.iter().filter_map(|it| self.fitted(*it, self.percentages(*it)?, &counts));
        let fits = Vec::from_iter(fits);
        for Fit { column, numbers, part, whole } in &fits {
            // Columns that fit in the same way bear each other out.
            if evidence(fits.iter().filter(|it| it.whole == *whole)) >= CONVINCING {
                self.retake(*column, Role::Count, Role::Share);
                continue;
            }
            let beside = if let Whole::Beside(other) = whole { *other } else { *part };
            for (row, _) in numbers.iter().copied().take(MOST) {
                let sources =
                    [vec![(row, *part), (row, beside)], self.members(*whole, (row, *part))];
                self.links.extend(sources.concat().into_iter().map(|it| ((row, *column), it)));
            }
        }
    }

    /// A column's numbers, if they could all be percentages.
    fn percentages(&self, column: usize) -> Option<Vec<(usize, Number)>> {
        let (reading, meaning) = (&self.reading, self.reading.columns[column]);
        let counts = reading.down(column).filter(|place| reading.role(*place) == Role::Count);
        let number = |place: Place| match reading.cell(place) {
            Cell::Number(it) if it.value <= 100.0 => Some(Some((place.0, it))),
            Cell::Hidden { share: None, .. } | Cell::Blank | Cell::Absent => None,
            _ => Some(None),
        };
        (!meaning.counts() && meaning != Meaning::Sum)
            .then(|| counts.filter_map(number).collect())?
    }

    fn fitted(
        &self,
        column: usize,
        numbers: Vec<(usize, Number)>,
        counts: &[usize],
    ) -> Option<Fit> {
        let mut others = nearest(counts, column);
        others.retain(|other| {
            numbers.iter().any(|it| self.reading.count((it.0, *other)) != Some(it.1.value as u64))
        });
        let (_, part, whole) = self.fit(&numbers, &[100.0], &others, &others)?;
        Some(Fit { column, numbers, part, whole })
    }

    fn retake(&mut self, column: usize, from: Role, to: Role) {
        for place in self.reading.down(column) {
            let is_percent = matches!(self.reading.cell(place), Cell::Number(it) if it.is_percent);
            if self.reading.role(place) == from && !is_percent {
                self.reading.set_role(place, to);
            }
        }
    }
}

/// Counts that only keep in proportion to others, as cases do to people, show nothing.
fn evidence<'a>(fits: impl Iterator<Item = &'a Fit>) -> usize {
    let fits = fits.filter(|fit| !matches!(fit.whole, Whole::Constant(_)));
    fits.flat_map(|fit| &fit.numbers).filter(|it| (1.0..100.0).contains(&it.1.value)).count()
}
