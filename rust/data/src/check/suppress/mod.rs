//! Hiding small counts, and whatever would give them away: in a copy of an output, or in a table that
//! a bundled Skill is about to print.

mod cover;
mod skills;
mod totals;

use std::collections::{BTreeMap, BTreeSet};

use heartwood_protocol::checks::ConcernKind;

pub use self::skills::suppression_main;
use super::cell::{Cell, Number};
use super::meaning::{Meaning, Word, mentions};
use super::roles::{Reading, Role};
use super::rules::{Examination, Relation, Total};
use super::table::Place;

/// The same for every hidden cell, so that a reader cannot tell the small ones from their cover.
const MARK: &str = "suppressed";

/// Keeps what is shown to be safe, and every label. `None` if hiding cells cannot mend the table.
/// `known` are the totals that a reader may have from elsewhere.
pub(super) fn copy(examined: &mut Examination, separator: u8, known: &[u64]) -> Option<Vec<u8>> {
    let further = totals::find(examined, known);
    examined.sums.extend(further);
    let examined = &*examined;
    let (reading, table) = (&examined.reading, examined.reading.table);
    let (mut counts, mut others) = (BTreeSet::new(), BTreeSet::new());
    for flag in &examined.flags {
        let place = flag.place.filter(|place| reading.figures.contains(&place.1))?;
        let is_remainder = |sum: &super::rules::Sum| sum.parts.contains(&place);
        match (flag.kind, reading.role(place)) {
            (Some(ConcernKind::SurvivalStep | ConcernKind::FewDegreesOfFreedom), _) => return None,
            (Some(ConcernKind::NotRounded), _) => {}
            // Which cell to hide for a small remainder is worked out with the cover.
            (Some(ConcernKind::Derivable | ConcernKind::Difference), Role::Count)
                if matches!(reading.cell(place), Cell::Number(_))
                    && examined.sums.iter().any(is_remainder) => {}
            (_, Role::Count) => drop(counts.insert(place)),
            _ => drop(others.insert(place)),
        }
    }
    others.extend(reading.places().filter(|place| !reading.role(*place).is_understood()));
    counts.extend(reading.places().filter(|it| {
        reading.role(*it) == Role::Count && matches!(reading.cell(*it), Cell::Hidden { .. })
    }));

    let mut changed = BTreeMap::new();
    let mut unshared = BTreeSet::new();
    match examined.rule.rounding() {
        Some(to) => changed = rounded(examined, &counts, to),
        // A copy whose counts are covered may be left with shares that nothing explains any more.
        None if examined.flags.is_empty() => {}
        None => unshared = cover::extend(examined, &mut counts)?,
    }
    let is_lost = |place: &Place| counts.contains(place) || changed.contains_key(place);
    unshared
        .extend(examined.links.iter().filter(|(_, count)| is_lost(count)).map(|(share, _)| *share));
    others.extend(dependents(examined, &counts, &others));
    others.extend(unrounded(examined, &changed));

    let cell = |place: Place| match (reading.cell(place), changed.get(&place)) {
        (Cell::Blank, _) if !counts.contains(&place) => String::new(),
        _ if counts.contains(&place) || others.contains(&place) => MARK.to_owned(),
        (Cell::Fraction { all, .. }, Some(count)) => {
            format!("{count}/{}", examined.rule.rounding().map_or(all, |to| nearest(all, to)))
        }
        (_, Some(count)) => count.to_string(),
        (Cell::Number(_), _) if unshared.contains(&place) => MARK.to_owned(),
        _ if unshared.contains(&place) => {
            reading.count(place).map_or(MARK.to_owned(), |it| it.to_string())
        }
        _ => inert(table.spelling(place)),
    };
    let mut writer =
        csv::WriterBuilder::new().delimiter(separator).flexible(true).from_writer(Vec::new());
    for record in table.titles.iter().chain(&table.heading_rows) {
        writer.write_record(record.iter().map(|text| inert(text))).ok()?;
    }
    for row in table.rows() {
        writer.write_record((0..table.width).map(|column| cell((row, column)))).ok()?;
    }
    writer.into_inner().ok()
}

/// The counts that change. A total becomes the sum of what is shown of its parts.
fn rounded(examined: &Examination, hidden: &BTreeSet<Place>, to: u64) -> BTreeMap<Place, u64> {
    let reading = &examined.reading;
    let round = |place: Place| {
        let count = reading.count(place).filter(|_| !hidden.contains(&place))?;
        Some((
            place,
            match reading.meaning(place) {
                Meaning::Midpoint if count > 0 => count.div_ceil(6) * 6 - 3,
                _ => nearest(count, to),
            },
        ))
    };
    let mut counts = BTreeMap::from_iter(reading.places().filter_map(round));
    let sums = || examined.sums.iter().filter(|sum| sum.relation == Relation::Partition);
    // Twice, since a grand total is a sum of totals.
    for sum in sums().chain(sums()) {
        let exact: Option<u64> = sum.parts.iter().map(|part| reading.count(*part)).sum();
        if let Total::Cell(total) = sum.total
            && counts.contains_key(&total)
            && exact
                .zip(reading.count(total))
                .is_none_or(|(exact, all)| exact.abs_diff(all) <= to * sum.parts.len() as u64)
        {
            counts.insert(total, sum.parts.iter().filter_map(|part| counts.get(part)).sum());
        }
    }
    counts.retain(|place, count| reading.count(*place) != Some(*count));
    counts
}

fn nearest(count: u64, to: u64) -> u64 {
    count.saturating_add(to / 2) / to * to
}

/// An interval or a difference would give back the count that it was worked out from.
fn unrounded(examined: &Examination, changed: &BTreeMap<Place, u64>) -> Vec<Place> {
    let reading = &examined.reading;
    let rows = BTreeSet::from_iter(changed.keys().map(|place| place.0));
    let is_exact = |place: &Place| {
        rows.contains(&place.0)
            && matches!(reading.role(*place), Role::Estimate | Role::Share)
            && !sums_up_values(reading, *place)
    };
    reading.places().filter(is_exact).collect()
}

/// It is a mean or the like of something that people have, and owes nothing to a count but its size.
fn sums_up_values(reading: &Reading, (row, column): Place) -> bool {
    [&reading.headings[column], &reading.row_name(row)].iter().any(|name| {
        mentions(name, Word::Measure)
            && crate::names::mentions(name, "mean median sd std iqr q1 q3")
    })
}

/// A mean of so few is nearly their own values, and a test or a rate would give a count back. So
/// whatever was worked out in a hidden count's row goes, and in its column if it is that column's size.
fn dependents(
    examined: &Examination,
    counts: &BTreeSet<Place>,
    others: &BTreeSet<Place>,
) -> Vec<Place> {
    let (reading, mut found) = (&examined.reading, Vec::new());
    let linked = BTreeSet::from_iter(examined.links.iter().map(|(share, _)| *share));
    let is_derived = |place: &Place| match reading.role(*place) {
        Role::Share => !linked.contains(place),
        role => matches!(role, Role::Estimate | Role::Extreme | Role::ResidualDegrees),
    };
    let shares = others.iter().filter(|place| reading.role(**place) == Role::Share);
    for (row, column) in counts.iter().chain(shares).copied() {
        let is_size = reading.meaning((row, column)) == Meaning::Size;
        for other in reading.figures.iter().copied() {
            // One test is given for all the levels of a variable, beside the first.
            let mut above = (0..=row).rev().take(100).map(|row| (row, other));
            let nearest = above
                .find(|it| !reading.cell(*it).is_empty() || !reading.columns[other].summarises());
            let is_time = |it: &Place| is_size && reading.role(*it) == Role::PersonTime;
            // The mean age of an arm does not depend on how many of it died.
            let is_free = |it: &Place| {
                reading.columns[column] == Meaning::Count
                    && reading.columns.contains(&Meaning::Size)
                    && sums_up_values(reading, *it)
            };
            found.extend(nearest.filter(|it| is_derived(it) && !is_free(it) || is_time(it)));
        }
        if reading.rows[row] == Meaning::Size && !reading.columns[column].summarises()
            || examined.total_rows.contains(&row)
        {
            found.extend(
                reading.down(column).filter(|it| is_derived(it) && reading.rows[it.0].summarises()),
            );
        }
    }
    // A running share, or the mean of all beside the means of the rest, gives a hidden one back.
    let columns = BTreeSet::from_iter(found.iter().map(|place| place.1));
    for column in columns {
        let is_running = crate::names::mentions(&reading.headings[column], "cum cumulative cumsum");
        let is_overall = |it: &Place| is_running || examined.total_rows.contains(&it.0);
        found.extend(reading.down(column).filter(|it| is_overall(it) && is_derived(it)));
    }
    found
}

/// A spreadsheet would take it for a formula.
fn inert(cell: &str) -> String {
    let starts_as_formula = cell.len() > 1 && cell.trim_start().starts_with(['=', '+', '-', '@']);
    let is_number = Number::read(cell, true).is_some()
        || Cell::read(cell, false).lead().is_some() && !cell.contains('=');
    if starts_as_formula && !is_number { format!("'{cell}") } else { cell.to_owned() }
}
