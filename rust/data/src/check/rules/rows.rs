//! Tells participants' own rows from a summary of them.

use std::collections::HashSet;

use crate::check::cell::Cell;
use crate::check::meaning::Meaning;
use crate::check::roles::{Reading, Role};
use crate::names;

/// With this many rows and nothing counted or estimated, a table is not a summary.
const LONG_TABLE: usize = 100;
/// The same for a list of measurements that nothing names.
const LONG_LIST: usize = 12;

/// The names of the datasets' columns, in lower case.
#[derive(Default)]
pub(in crate::check) struct Variables(pub HashSet<String>);

impl Variables {
    /// Each person has one: it is in the data, or is named as such things are.
    pub(in crate::check) fn has(&self, name: &str) -> bool {
        let words = names::words(name);
        self.0.contains(&name.to_lowercase())
            || Meaning::of(name) == Meaning::Measure
            || (1..=3).contains(&words.len())
                && !Meaning::of(name).summarises()
                && words.iter().all(|word| {
                    names::is_attribute(word) || ["visits", "died"].contains(&word.as_str())
                })
    }
}

pub(super) fn why_row_level(reading: &Reading, variables: &Variables) -> Option<String> {
    let (table, headings) = (reading.table, &reading.headings);
    if table.height() == 0 || !table.statements.is_empty() || reading.is_matrix {
        return None;
    }
    let is_own = |column: &usize| variables.0.contains(&headings[*column].to_lowercase());
    let summaries =
        (0..table.width).filter(|it| reading.columns[*it].summarises() && !is_own(it)).count();
    let is_summary = summaries > 0;
    let is_telling = |name: &&String| {
        // Results number and name their own rows too.
        names::numbers_people(name) && !(is_summary && name.ends_with('s'))
            || names::is_identifier(name) && !is_summary && reading.figures.len() != 1
            || ["person", "individual"].contains(&&*name.to_lowercase()) && *name == &headings[0]
            || names::mentions(name, "cooks dffits leverage") && table.height() > 1
            || names::mentions(name, "surname lastname firstname forename dob birthdate")
    };
    if let Some(name) = headings.iter().find(is_telling) {
        return Some(format!("it has the column “{name:.60}”"));
    }
    if lists_outcomes(reading) {
        return Some(
            "it has a yes or a no in each row, and nothing names or counts its rows".to_owned(),
        );
    }
    let stated_rows = reading.rows.iter().filter(|meaning| meaning.summarises()).count();
    let named = (0..table.width).filter(|it| variables.has(&headings[*it])).count();
    if stated_rows * 2 >= table.height() || summaries * 3 >= table.width.max(1) && is_summary {
        return None;
    }

    let first_figure = reading.figures.first().copied().unwrap_or(table.width);
    let keys = Vec::from_iter(
        reading
            .labels
            .iter()
            .copied()
            .filter(|it| *it < first_figure && !reading.is_numbering(*it)),
    );
    let is_keyed = !keys.is_empty() && reading.tells_rows_apart(&keys);
    let has_later_words = reading.labels.iter().any(|column| *column > first_figure);
    let has = |role| !reading.columns_with(role).is_empty();
    let is_loose = |column: &usize| !reading.columns[*column].summarises();
    let measures = reading
        .figures
        .iter()
        .filter(|it| is_loose(it) && (reading.columns[**it] == Meaning::Measure || is_own(it)))
        .count();
    let is_counted = reading.columns.contains(&Meaning::Size);
    match () {
        () if is_counted && (is_keyed || measures == 0) || is_summary && measures == 0 => None,
        () if measures > 0
            && !is_keyed
            && (!keys.is_empty() || table.height() > 1 || has_later_words)
            || named >= 2 && has_later_words && !is_summary =>
        {
            Some(
                "its columns are what each person has, and nothing in it is counted or summarised"
                    .to_owned(),
            )
        }
        () if is_summary => None,
        () if reading.figures.is_empty() && named >= 2 && !is_keyed => {
            Some("it lists what each person has".to_owned())
        }
        () if measures > 0
            && keys.len() >= 2
            && keys.len() + measures == named
            && table.height() == 1 =>
        {
            Some("it is one row of what each person has".to_owned())
        }
        () if is_transposed(reading, variables) => {
            Some("it is people's own rows, turned on their side".to_owned())
        }
        () if !is_keyed && table.height() >= LONG_TABLE => Some(format!(
            "it has {} rows or more, and no column of counts or estimates",
            table.height()
        )),
        () if keys.is_empty() && table.height() >= LONG_LIST && has(Role::Unknown) => Some(
            "it is a list of measurements, and nothing says that they are summaries".to_owned(),
        ),
        () if has_later_words && !is_keyed && table.height() > 1 && reading.figures.len() > 1 => {
            Some("it mixes words and numbers, and nothing names its rows".to_owned())
        }
        () => None,
    }
}

/// As a model's predictions are kept beside what happened.
fn lists_outcomes(reading: &Reading) -> bool {
    let is_flag = |column: usize| {
        let is =
            |place, value| matches!(reading.cell(place), Cell::Number(it) if it.value == value);
        !reading.columns[column].summarises()
            && reading.down(column).all(|place| is(place, 0.0) || is(place, 1.0))
    };
    let first_figure = reading.figures.first().copied().unwrap_or_default();
    let keys = Vec::from_iter(
        reading.naming().filter(|it| *it < first_figure && !reading.is_numbering(*it)),
    );
    reading.table.height() > 2
        && !reading.columns.iter().any(|it| it.counts() || *it == Meaning::Position)
        && (0..reading.table.width).any(is_flag)
        && (keys.is_empty() || !reading.tells_rows_apart(&keys))
}

/// As pandas prints one row, or a few under their numbers.
fn is_transposed(reading: &Reading, variables: &Variables) -> bool {
    let ([label], [figure, others @ ..]) = (&reading.labels[..], &reading.figures[..]) else {
        return false;
    };
    let named =
        reading.down(*label).filter(|place| variables.has(reading.table.text(*place))).count();
    named >= 3
        && others.iter().all(|it| reading.headings[*it].parse::<u64>().is_ok())
        && reading.down(*figure).any(|place| reading.cell(place) == Cell::Words)
        && reading.down(*figure).any(|place| reading.role(place) == Role::Value)
}
