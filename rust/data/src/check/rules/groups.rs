//! Groups in which everyone has a trait: to know that someone is in one is to know the trait.

use heartwood_protocol::checks::ConcernKind::WholeGroup;

use super::{Examination, Relation, Total};
use crate::check::cell::Cell;
use crate::check::meaning::{Meaning, Word, is_total, mentions};
use crate::check::roles::Role;
use crate::check::table::Place;
use crate::names;

/// That everyone is in the data tells nothing about them.
const PRESENT: &str =
    "complete nonmissing non valid available observed unique distinct used loaded founders count";
const ABSENT: &str = "no 0 false negative neg none without alive never censored";

impl Examination<'_> {
    pub(super) fn check_groups(&mut self) {
        let (reading, mut found) = (&self.reading, Vec::new());
        for sum in self
            .sums
            .iter()
            .filter(|sum| matches!(sum.relation, Relation::Partition | Relation::Subset))
        {
            let is_all = |part: &&Place| {
                reading
                    .count(**part)
                    .is_some_and(|it| it > 0 && Some(it as f64) == self.total(sum.total))
            };
            // Where counts are rounded, a total leaves out what is hidden.
            if self.rule.rounding().is_some() && !self.are_shown(&sum.parts) {
                continue;
            }
            let is_across = matches!(sum.total, Total::Cell(total) if total.0 == sum.parts[0].0);
            found.extend(sum.parts.iter().find(is_all).map(|part| (*part, is_across)));
        }
        let columns = reading.columns_with(Role::Count);
        let are_levels = columns.len() > 1
            && columns.iter().all(|it| {
                reading.columns[*it] == Meaning::Unknown || reading.columns[*it] == Meaning::Symbol
            });
        for row in reading.table.rows().filter(|_| are_levels) {
            let mut others = columns.iter().filter(|it| reading.count((row, **it)) != Some(0));
            if let (Some(only), None) = (others.next(), others.next()) {
                found.extend(reading.count((row, *only)).map(|_| ((row, *only), true)));
            }
        }
        let is_whole = |place: &Place| matches!(reading.cell(*place), Cell::Fraction { part, all, .. } if part == all && all > 0);
        found.extend(reading.places().filter(is_whole).map(|place| (place, false)));
        found.sort_unstable();
        found.dedup_by_key(|(place, _)| *place);
        found.into_iter().for_each(|(place, is_across)| self.whole_group(place, is_across));
    }

    /// `is_across` if the trait is the column's.
    pub(super) fn whole_group(&mut self, place @ (row, column): Place, is_across: bool) {
        let (heading, label) = (&self.reading.headings[column], self.reading.row_name(row));
        let name = if is_across { heading } else { &label };
        let is_everyone = self.is_total_row(row) && !is_across
            || is_across && (is_total(heading) || self.reading.columns[column] == Meaning::Size)
            || !is_across && (self.reading.rows[row] == Meaning::Size || !self.reading.table.statements.is_empty() && self.reading.role(place) == Role::Count && !matches!(self.reading.cell(place), Cell::Fraction { .. }))
            || self.reading.columns.contains(&Meaning::Cumulative) && row == 0
            || names::mentions(name, PRESENT)
            || mentions(name, Word::Step)
            || mentions(name, Word::Total)
            // A table by arm has a row for each arm.
            || !label.is_empty() && names::words(&label).last().is_some_and(|level| names::words(heading).contains(level));
        let is_told = self
            .flags
            .iter()
            .rev()
            .take(50)
            .any(|flag| flag.kind.is_some() && flag.place.is_some_and(|it| it.0 == row));
        if is_everyone || is_told {
        } else if names::words(name)
            .last()
            .is_some_and(|word| heartwood_protocol::is_in(ABSENT, word))
        {
            self.doubt(place, "is all of its group, so nobody in the group has the trait");
        } else {
            self.flag(WholeGroup, place, || {
                "is all of its group, so everyone in the group has the trait".to_owned()
            });
        }
    }
}
