//! Hands an output's words and numbers to the search for the data's own values.

use heartwood_protocol::checks::{Concern, ConcernKind};

use super::cell::Cell;
use super::meaning::Meaning;
use super::roles::Role;
use super::rules::Examination;
use super::table::Place;
use crate::names;
use crate::values::{Match, Search, Source, Trust};

/// So many cells of a column show whether most of it matches.
const SAMPLED: usize = 200;

pub(super) fn in_text(
    search: &mut Search,
    place: &str,
    first_line: usize,
    text: &str,
    has_own_numbers: bool,
) {
    if search.is_idle() || text.trim().is_empty() {
        return;
    }
    let unit = if place.is_empty() { "line" } else { "" };
    search.begin(Source { place: place.to_owned(), unit, column: None, trust: Trust::Each });
    text.lines()
        .zip(first_line..)
        .for_each(|(line, number)| search.words(line, number, has_own_numbers, false));
}

pub(super) fn in_table(search: &mut Search, examined: &Examination) {
    let (reading, table) = (&examined.reading, examined.reading.table);
    if search.is_idle() {
        return;
    }
    let (is_stated, before) = (!table.statements.is_empty(), table.rows_before.unwrap_or(0));
    let source = |column: Option<usize>, trust| {
        let unit = if !is_stated {
            "row"
        } else if table.place.is_empty() {
            "line"
        } else {
            ""
        };
        Source {
            place: table.place.clone(),
            unit,
            column: column.filter(|_| !is_stated && table.place.is_empty()),
            trust,
        }
    };
    let counts = reading.columns_with(Role::Count);
    search.begin(source(None, if counts.is_empty() { Trust::Each } else { Trust::Label }));
    table.heading_rows.iter().flatten().for_each(|heading| search.words(heading, 0, true, false));

    // A level is rightly named beside its count, whether that is hidden or is a finding of its own.
    // So is a day beside the count of that day, and a month by its first day.
    let of_label = |(row, column): Place| {
        let is_small = |it: &usize| {
            reading.count((row, *it)).map_or(reading.role((row, *it)) == Role::Count, |count| {
                count as f64 <= examined.limit()
            })
        };
        let (text, is_named) =
            (table.text((row, column)), counts.iter().any(|it| reading.columns[*it].counts()));
        let is_period = text.starts_with(|c: char| c.is_ascii_digit())
            && (is_named || text.get(7..10) == Some("-01"))
            && !names::mentions(&reading.headings[column], "birth born dob");
        match () {
            () if examined.is_row_level
                || reading.figures.first().is_none_or(|it| column > *it) =>
            {
                None
            }
            () if is_period || !counts.is_empty() && counts.iter().all(is_small) => {
                Some(Trust::Label)
            }
            () => (!counts.is_empty() && !text.starts_with(|c: char| c.is_ascii_digit()))
                .then_some(Trust::Heading),
        }
    };
    let is_genomic = reading.columns.iter().filter(|it| **it == Meaning::Position).count() > 1;
    for column in (0..table.width).skip(is_stated.into()) {
        let heading = &reading.headings[column];
        let is_announced = names::is_identifier(heading) && names::words(heading).len() > 1;
        let trust =
            |search: &Search, place: Place| match (reading.role(place), reading.meaning(place)) {
                (Role::Text, _) if !is_announced && let Some(trust) = of_label(place) => trust,
                (Role::Label | Role::Setting, _)
                    if is_genomic && reading.columns[column] == Meaning::Position =>
                {
                    Trust::Never
                }
                _ if examined.is_row_level || is_announced => Trust::Each,
                (Role::Count, meaning)
                    if meaning.counts()
                        && reading.count(place).is_some_and(|it| search.could_count(it)) =>
                {
                    Trust::Never
                }
                (Role::Estimate, Meaning::Mean) => Trust::Precise,
                (Role::Estimate | Role::Share | Role::PersonTime, _) => Trust::Most,
                _ if reading.columns[column] == Meaning::Position
                    || heading.to_lowercase().contains("concept") =>
                {
                    Trust::Most
                }
                _ => Trust::Each,
            };
        let trusts = Vec::from_iter(reading.down(column).map(|place| trust(search, place)));
        for wanted in [Trust::Each, Trust::Label, Trust::Heading, Trust::Precise, Trust::Most]
            .into_iter()
            .filter(|it| trusts.contains(it))
        {
            search.begin(source(Some(column + 1), wanted));
            let places = reading.down(column).filter(|place| trusts[place.0] == wanted);
            for place @ (row, _) in
                places.take(if wanted == Trust::Most { SAMPLED } else { usize::MAX })
            {
                let (text, part) = (
                    table.text(place),
                    table.statements.get(row).map_or(before + row + 1, |it| it.line),
                );
                match reading.cell(place) {
                    Cell::Blank => {}
                    _ if wanted == Trust::Precise => search.estimate(text, part),
                    Cell::Number(_) => search.number(text, part, is_announced),
                    _ => search.words(text, part, true, is_announced),
                }
            }
        }
    }
}

/// Says where it is, and never what it is.
pub(super) fn concern(Match { source, part, count, kind, dataset }: Match) -> Concern {
    let within = (part > 0 && !source.unit.is_empty()).then(|| format!("{} {part}", source.unit));
    let within =
        within.map(|it| source.column.map_or(it.clone(), |at| format!("{it}, column {at}")));
    let at = Vec::from_iter(
        Some(source.place.clone()).filter(|it| !it.is_empty()).into_iter().chain(within),
    );
    let at = if at.is_empty() { "it".to_owned() } else { at.join(", ") };
    let what = match (kind == ConcernKind::Identifier, count) {
        (true, 1) => "a participant identifier of".to_owned(),
        (true, _) => format!("the first of {count} participant identifiers of"),
        (false, 1) => "a name, date or other value that few participants have in".to_owned(),
        (false, _) => format!("the first of {count} values that few participants have in"),
    };
    let (row, column) = source.column.map(|column| (part, column)).unzip();
    Concern { kind, message: format!("{at} holds {what} the dataset `{dataset}`"), row, column }
}
