//! Which of a table's headings can be shown. A heading is copied, so it must not be data.

use std::ops::Range;

use super::watch::{Cell, shape};
use crate::names;

/// From this many on, numbered columns are taken for samples.
const MATRIX: usize = 20;

pub(super) const NO_HEADER: &str = "seems to have no row of column names, so the stand-in has none";
pub(super) const UNSURE: &str =
    "has only text, so its first row was taken to be column names: check that they are";
pub(super) const SAMPLES: &str =
    "seems to have a column for each sample, so the names of those columns are invented too";

/// `None` if there is no sign either way.
pub(super) fn is_header(first: &[String], rows: &[Vec<String>]) -> Option<bool> {
    let (mut is_named, mut is_data) = (false, false);
    for (at, heading) in first.iter().map(|heading| heading.trim()).enumerate() {
        // Files that were joined end to end repeat their header.
        let cells = || {
            rows.iter()
                .filter(|row| *row != first)
                .filter_map(|row| row.get(at))
                .map(|cell| cell.trim())
        };
        let present =
            || cells().filter(|cell| !matches!(Cell::read(cell.as_bytes()), Cell::Missing));
        let is_text = |cell: &str| matches!(Cell::read(cell.as_bytes()), Cell::Text);
        let is_alike = |cell: &str| cell.bytes().map(shape).eq(heading.bytes().map(shape));
        let has_digit = heading.contains(|c: char| c.is_ascii_digit());
        let recurs = cells().any(|cell| cell == heading);
        match Cell::read(heading.as_bytes()) {
            Cell::Missing => {}
            Cell::Text if at == 0 && names::is_key(heading) && !has_digit && !recurs => {
                return Some(true);
            }
            Cell::Text
                if recurs || heading.contains('@') || has_digit && present().any(is_alike) =>
            {
                is_data = true
            }
            Cell::Text => {
                is_named |= present().next().is_some() && !present().any(is_text);
            }
            Cell::Number { .. } | Cell::Date(_) => is_data = true,
        }
    }
    if is_data { Some(false) } else { is_named.then_some(true) }
}

/// The columns that are named after samples: a long run of numbered ones, in a table whose rows are
/// not participants.
pub(super) fn samples(names: &[String]) -> Option<Range<usize>> {
    let is_numbered = |name: &String| name.bytes().filter(u8::is_ascii_digit).count() >= 2;
    let names_people =
        |name: &String| names::is_participant(name) && !name.eq_ignore_ascii_case("id");
    let start = names.iter().skip(1).position(is_numbered)? + 1;
    let run = start..names.iter().rposition(is_numbered)? + 1;
    let numbered = names[run.clone()].iter().filter(|name| is_numbered(name)).count();
    let is_matrix = numbered >= MATRIX && numbered * 10 >= run.len() * 8 && !is_numbered(&names[0]);
    (is_matrix && !names.iter().any(names_people)).then_some(run)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(text: &str) -> Option<bool> {
        let rows: Vec<Vec<_>> =
            text.lines().map(|line| line.split(',').map(str::to_owned).collect()).collect();
        is_header(&rows[0], &rows[1..])
    }

    #[test]
    fn a_first_row_of_data_is_not_taken_for_names() {
        for data in [
            "1001,Ng,54\n1002,Oz,61",
            "Ng,F\nOz,F",
            "Ng,MRN-001\nOz,MRN-002",
            "Ng,unknown,54\nOz,3,61",
        ] {
            assert_eq!(judged(data), Some(false), "{data}");
        }
        for named in ["who,years\nNg,54", "eid,31,34\n1001,0,1950", "a,hba1c\nx,6.1\na,hba1c"] {
            assert_eq!(judged(named), Some(true), "{named}");
        }
        assert_eq!(judged("Jane Ng,Type II diabetes\nAl Oz,Gout"), None);
    }
}
