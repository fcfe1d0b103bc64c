//! Hiding small counts, and whatever would give them away: in a copy of an output, or in a table that
//! a bundled Skill is about to print.

mod counts;

use std::collections::BTreeSet;

use heartwood_protocol::data::Rule;

pub use self::counts::suppression_main;
use super::cell;
use super::counts::Counts;
use super::derive::{self, Place};
use super::grid::Grid;
use crate::names;

/// The same for every hidden cell, so that a reader cannot tell the small ones from their cover.
const MARK: &str = "suppressed";
/// Each round reads the whole table again.
const MOST_CELL_READINGS: usize = 5_000_000;

/// `None` if no cell can be hidden that would stop a leak.
pub(super) fn copy(grid: &Grid, rule: Rule) -> Option<Grid> {
    // One row of these less the next is a count.
    if grid.header.iter().any(|name| names::mentions(name, "cum cumsum cumulative risk remaining"))
    {
        return None;
    }
    let (original, mut copy) = (Counts::of(grid), grid.clone());
    let mut small = Vec::new();
    for (row, column, value) in original.shown() {
        if rule.small().contains(&value) {
            small.push((row, column));
        } else if let Some(to) = rule.rounding() {
            copy.rows[row][column] = (value.saturating_add(to / 2) / to * to).to_string();
            // It was worked out from the exact count.
            drop_shares(&mut copy, &original, column, row..row + 1);
        }
    }
    hide(&mut copy, &original, small);
    for _ in 0..MOST_CELL_READINGS / (grid.rows.len() * grid.header.len()).max(100) {
        let leaks = derive::leaks(&Counts::of(&copy), &copy, rule);
        let Some(first) = leaks.first() else { return Some(copy) };
        // Leaks in other rows and columns are not helped by this cell, so they go in the same round.
        let mut hidden = vec![*first.remedies.first()?];
        for leak in &leaks[1..] {
            let is_apart = |place: &Place| !leak.remedies.contains(place) && place.0 != leak.cell.0;
            hidden.extend(leak.remedies.first().filter(|_| hidden.iter().all(is_apart)));
        }
        hide(&mut copy, &original, hidden);
    }
    None
}

fn hide(copy: &mut Grid, counts: &Counts, places: Vec<Place>) {
    // A rate would give the count back, and a mean or a range of so few is nearly their own values.
    let is_statistic =
        |at: &usize| cell::is_statistic(&copy.header[*at]) && !counts.labels.contains(at);
    let statistics: Vec<_> = (0..copy.header.len()).filter(is_statistic).collect();
    let mut columns = BTreeSet::new();
    for (row, column) in places {
        let beside = statistics.iter().filter(|_| counts.at(row, column).is_some());
        beside.chain([&column]).for_each(|at| copy.rows[row][*at] = MARK.to_owned());
        columns.insert(column);
    }
    // Any other count with its percentage would give the total back.
    columns.into_iter().for_each(|column| drop_shares(copy, counts, column, counts.rows()));
}

fn drop_shares(copy: &mut Grid, counts: &Counts, column: usize, rows: std::ops::Range<usize>) {
    for row in rows {
        for (at, _) in counts
            .shares
            .iter()
            .filter(|(at, beside)| *beside == column && counts.percents[row][*at].is_some())
        {
            copy.rows[row][*at] = MARK.to_owned();
        }
        if counts.at(row, column).is_some_and(|count| count.share.is_some()) {
            let cell = &mut copy.rows[row][column];
            cell.truncate(cell.split(['(', '[']).next().unwrap_or_default().trim_end().len());
        }
    }
}
