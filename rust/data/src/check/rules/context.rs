//! What the rest of a table says of the numbers that their own headings leave open.

use super::{Examination, Variables};
use crate::check::cell::{Cell, Number};
use crate::check::meaning::{Meaning, is_total};
use crate::check::roles::{Reading, Role};
use crate::check::table::Place;
use crate::names;

/// These are recorded in whole numbers, so a fraction of one is an average.
const WHOLE: &str = "sbp dbp systolic diastolic pulse visits";
/// An age can be recorded to the day, but the oldest and the youngest are seldom in here.
const MIDDLE_AGE: std::ops::Range<f64> = 30.0..75.0;

impl Examination<'_> {
    pub(super) fn explain_values(&mut self, variables: &Variables) {
        let reading = &mut self.reading;
        if reading.table.statements.is_empty() && reading.table.rows_before.is_none() {
            parts_of_a_whole(reading);
        }
        let are_averages = are_averages(reading);
        for column in reading.figures.clone() {
            let open = Vec::from_iter(
                reading.down(column).filter(|it| !reading.role(*it).is_understood()),
            );
            let has_fractions = leads(reading, column).any(|lead| !lead.is_whole());
            let is_measure = reading.columns[column] == Meaning::Measure;
            let role = match reading.table.topic {
                Meaning::Extreme if reading.table.statements.is_empty() => Some(Role::Extreme),
                _ if !reading.table.statements.is_empty() => None,
                Meaning::Mean | Meaning::Estimate | Meaning::Fitted
                    if has_fractions && reading.table.height() <= 50 =>
                {
                    Some(Role::Estimate)
                }
                Meaning::Share if has_fractions => Some(Role::Share),
                _ if has_fractions
                    && (are_averages && is_measure || is_model(reading) && !is_measure) =>
                {
                    Some(Role::Estimate)
                }
                _ => counts_missing(reading, column).then_some(Role::Count),
            };
            for place in open {
                let is_fitted = reading.table.topic == Meaning::Estimate
                    && reading.rows[place.0] == Meaning::Unknown
                    && reading.cell(place).lead().is_some_and(|it| !it.is_plain());
                role.or(is_fitted.then_some(Role::Estimate))
                    .into_iter()
                    .for_each(|role| reading.set_role(place, role));
            }
            if !reading.is_corrected && is_loose(reading, column, variables) {
                let is_large = |it: &Place| {
                    reading.count(*it).is_some_and(|count| !self.rule.small().contains(&count))
                };
                Vec::from_iter(reading.down(column).filter(is_large))
                    .into_iter()
                    .for_each(|it| reading.set_role(it, Role::Value));
            }
        }
        // Each row is about a variable, as in a list of columns and their types.
        let known = reading.down(0).filter(|place| variables.has(reading.table.text(*place)));
        if reading.figures.is_empty()
            && known.count() * 2 <= reading.table.height()
            && reading.table.height() > 0
        {
            self.flag_table(
                None,
                "it lists words, and nothing says that they are not people's own",
            );
        }
    }
}

fn leads<'a>(reading: &'a Reading, column: usize) -> impl Iterator<Item = Number> + 'a {
    reading.down(column).filter_map(|place| reading.cell(place).lead())
}

/// Numbers that add up to 1 or to 100 in every row, or in every column, are shares.
fn parts_of_a_whole(reading: &mut Reading) {
    let is_open = |column: &usize| {
        reading.columns[*column] == Meaning::Unknown
            && reading.down(*column).any(|it| reading.role(it) == Role::Unknown)
    };
    if !reading.figures.iter().any(is_open) {
        return;
    }
    let columns = Vec::from_iter(
        reading
            .figures
            .iter()
            .copied()
            .filter(|it| matches!(reading.columns[*it], Meaning::Unknown | Meaning::Symbol)),
    );
    let rows = Vec::from_iter(
        reading
            .table
            .rows()
            .filter(|row| !reading.rows[*row].summarises() && !is_total(&reading.row_name(*row))),
    );
    let adds_up = |places: &mut dyn Iterator<Item = Place>| {
        let numbers = Vec::from_iter(places.filter_map(|it| {
            if let Cell::Number(it) = reading.cell(it) { Some(it) } else { None }
        }));
        let slack =
            numbers.iter().map(|it| it.slack()).fold(f64::MAX, f64::min) * numbers.len() as f64;
        let sum: f64 = numbers.iter().map(|it| it.value).sum();
        numbers.len() > 1
            && [1.0, 100.0].iter().any(|all| (sum - all).abs() <= (slack + 1e-9).min(all / 50.0))
    };
    let mut every = rows.iter().flat_map(|row| columns.iter().map(move |column| (*row, *column)));
    let shares = match () {
        () if rows.iter().all(|row| adds_up(&mut columns.iter().map(|it| (*row, *it))))
            || adds_up(&mut every) =>
        {
            columns
        }
        () => Vec::from_iter(
            columns
                .into_iter()
                .filter(|it| is_open(it) && adds_up(&mut rows.iter().map(|row| (*row, *it)))),
        ),
    };
    let totals = reading.table.rows().filter(|row| {
        is_total(&reading.row_name(*row)) && reading.rows[*row] != Meaning::Size
            || rows.contains(row)
    });
    for place in Vec::from_iter(totals.flat_map(|row| shares.iter().map(move |it| (row, *it)))) {
        if matches!(reading.cell(place), Cell::Number(_)) {
            reading.set_role(place, Role::Share);
        }
    }
}

/// Each row is a group, and its variables have been averaged, though nothing says so.
fn are_averages(reading: &Reading) -> bool {
    let is_averaged = |column: &usize| {
        let (heading, mut values) = (&reading.headings[*column], leads(reading, *column));
        names::mentions(heading, WHOLE) && values.any(|it| !it.is_whole())
            || names::mentions(heading, "age")
                && leads(reading, *column).all(|it| it.places > 0 && MIDDLE_AGE.contains(&it.value))
                && leads(reading, *column).any(|it| !it.is_whole())
    };
    reading.naming().any(|it| !reading.is_numbering(it))
        && (reading.columns.contains(&Meaning::Size) || reading.figures.iter().any(is_averaged))
}

/// Its rows are a model's terms. It counts nobody, so none of its decimals is a share of anyone.
fn is_model(reading: &Reading) -> bool {
    let is_test =
        |heading: &String| names::mentions(heading, "coef coefficient p pr pvalue pval err se");
    reading.headings.iter().filter(|it| is_test(it)).count() > 1
        && !reading.columns.iter().any(|it| it.counts())
        && reading.naming().any(|it| !reading.is_numbering(it))
        || reading.table.rows().take(200).any(|row| {
            ["intercept", "(intercept)", "const", "constant", "_cons"]
                .contains(&&*reading.row_name(row).to_lowercase())
        })
}

/// It says how many of each variable are missing, or are not.
fn counts_missing(reading: &Reading, column: usize) -> bool {
    let most = leads(reading, column).map(|lead| lead.value).fold(0.0, f64::max);
    reading.columns[column] == Meaning::Unknown
        && leads(reading, column).all(|lead| lead.is_plain())
        && (leads(reading, column).any(|lead| lead.value == 0.0)
            || most > 200.0 && leads(reading, column).filter(|it| it.value == most).count() > 1)
}

/// With no groups, or under the name of one of the data's variables, whole numbers are as likely
/// people's values as counts.
fn is_loose(reading: &Reading, column: usize, variables: &Variables) -> bool {
    let heading = &reading.headings[column];
    let is_ungrouped = reading.naming().all(|it| reading.is_numbering(it))
        && (reading.table.height() > 1 || heading.is_empty() || !reading.labels.is_empty());
    let is_variable =
        variables.0.contains(&heading.to_lowercase()) && !reading.columns.contains(&Meaning::Size);
    reading.columns[column] == Meaning::Unknown
        && reading.table.statements.is_empty()
        && (is_ungrouped || is_variable)
        && reading.rows.iter().all(|row| !row.summarises())
}
