//! What may not be shown, looked for in one table.

mod cells;
mod context;
mod groups;
mod hidden;
mod implied;
mod percentages;
mod rows;
mod sections;
mod shares;
mod steps;
mod sums;
mod survival;
mod within;

use heartwood_protocol::checks::{ConcernKind, Rule};

pub(super) use self::hidden::{Bounds, Network, Quantity};
pub(super) use self::rows::Variables;
pub(super) use self::sums::{Relation, Sum, Total};
use super::report::MAX_LISTED;
use super::roles::Reading;
use super::table::Place;

pub(super) struct Examination<'a> {
    pub reading: Reading<'a>,
    pub rule: Rule,
    pub flags: Vec<Flag>,
    pub sums: Vec<Sum>,
    /// Each share with a count that it was worked out from.
    pub links: Vec<(Place, Place)>,
    /// For each total that is not shown, its value and the shares that give it away.
    pub implied: Vec<(f64, Vec<Place>)>,
    pub is_row_level: bool,
    /// The rows that hold totals, in order.
    pub total_rows: Vec<usize>,
    sections: Vec<sections::Section>,
    /// How many people there are said to be: round it, in a footnote, or all the way down a column.
    pub sizes: Vec<u64>,
}

pub(super) struct Flag {
    /// `None` if the checks cannot tell.
    pub kind: Option<ConcernKind>,
    /// `None` for all of the table.
    pub place: Option<Place>,
    /// Completes a sentence about the place. Empty past those that will be listed.
    pub what: String,
}

impl<'a> Examination<'a> {
    pub(super) fn of(reading: Reading<'a>, rule: Rule, variables: &Variables) -> Self {
        let mut it = Self {
            reading,
            rule,
            flags: Vec::new(),
            sums: Vec::new(),
            links: Vec::new(),
            implied: Vec::new(),
            is_row_level: false,
            total_rows: Vec::new(),
            sections: Vec::new(),
            sizes: Vec::new(),
        };
        if let Some(why) = rows::why_row_level(&it.reading, variables) {
            it.is_row_level = true;
            it.flag_table(
                Some(ConcernKind::RowLevel),
                format!("this looks like participants' own rows: {why}"),
            );
            return it;
        }
        it.find_sections();
        it.find_sizes();
        it.explain_values(variables);
        it.find_whole_percentages();
        it.find_sums(variables);
        it.check_shares();
        it.check_cells();
        it.check_survival();
        it.check_sums();
        it.check_groups();
        it
    }

    fn is_small(&self, value: f64) -> bool {
        value > -0.5 && self.rule.small().contains(&(value.round() as u64))
    }

    /// The greatest count that may not be shown.
    pub(super) fn limit(&self) -> f64 {
        *self.rule.small().end() as f64
    }

    fn flag(&mut self, kind: ConcernKind, place: Place, what: impl FnOnce() -> String) {
        let what = if self.flags.len() < MAX_LISTED { what() } else { String::new() };
        self.flags.push(Flag { kind: Some(kind), place: Some(place), what });
    }

    pub(super) fn doubt(&mut self, place: Place, what: impl Into<String>) {
        self.flags.push(Flag { kind: None, place: Some(place), what: what.into() });
    }

    fn flag_table(&mut self, kind: Option<ConcernKind>, what: impl Into<String>) {
        self.flags.push(Flag { kind, place: None, what: what.into() });
    }
}
