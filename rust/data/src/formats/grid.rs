//! Finding the headings of a table that has them in its rows, as text and spreadsheets do.

use std::collections::HashSet;
use std::io;

use crate::columns::column::Declared;
use crate::columns::keys::FirstRows;
use crate::columns::{header, samples};
use crate::formats::{Source, refuse_too_wide};

const SEVERAL: &str = "has more than one row of headings, and so has its stand-in";

/// `records` start below any titles. Also returns how many of them are headings.
pub(super) fn headed(
    records: &[Vec<String>],
    has_row_names: bool,
    is_headed: bool,
) -> io::Result<(Source, usize)> {
    let Some((first, rows)) = records.split_first() else {
        return Ok((Source::new(FirstRows::default(), &[]), 0));
    };
    let mut names = first.clone();
    names.splice(..0, has_row_names.then(String::new));
    refuse_too_wide(names.len())?;
    let (further, rows) = rows.split_at(header::further_rows(&names, rows));
    let samples = if is_headed { Vec::new() } else { samples::find(&names, rows) };
    // Names of samples look like data, so a matrix is known by the columns before them.
    let is_matrix =
        samples.len() >= 2 && samples[0] > 0 && samples.last() == Some(&(names.len() - 1));
    let own = &names[..if is_matrix { samples[0] } else { names.len() }];
    let warning = match header::is_header(own, rows) {
        Some(false) if !is_headed => header::NO_HEADER,
        None if !is_headed => header::UNSURE,
        _ => {
            let mut source = Source::new(FirstRows { names, rows: rows.to_vec() }, &samples);
            if !further.is_empty() {
                add_headings(&mut source, further);
            }
            return Ok((source, 1 + further.len()));
        }
    };
    let names = Vec::from_iter((1..=names.len()).map(|number| format!("column_{number}")));
    let source = Source {
        renamed: (0..names.len()).collect(),
        doubted: (warning == header::UNSURE).then(|| first.clone()),
        warning: Some(warning),
        ..Source::new(FirstRows { names, rows: records.to_vec() }, &[])
    };
    Ok((source, 0))
}

fn add_headings(source: &mut Source, further: &[Vec<String>]) {
    // Below a row that only groups the columns stands their real header, which is judged as any is.
    let FirstRows { names, rows } = &source.first_rows;
    let is_whole = |row: &[String]| {
        HashSet::<_>::from_iter(row.iter().filter(|it| !it.is_empty())).len() == names.len()
    };
    let own = further.last().filter(|row| {
        !is_whole(names) && is_whole(row) && header::is_header(row, rows) == Some(true)
    });
    let declare = |(at, name): (usize, &mut String)| {
        let own = own.map(|row| row[at].trim());
        let is_sample = source.renamed.binary_search(&at).is_ok();
        let below = further.iter().map(|row| row.get(at).map_or("", |cell| cell.trim()));
        let shown = below.clone().map(|cell| match cell {
            _ if cell.is_empty()
                || !is_sample && (own == Some(cell) || header::is_plain_heading(cell, name)) =>
            {
                cell
            }
            _ => "label",
        });
        let all = |below: &mut dyn Iterator<Item = &str>| {
            Vec::from_iter([name.clone()].into_iter().chain(below.map(str::to_owned)))
        };
        let shown = all(&mut { shown });
        let real = if is_sample { shown.clone() } else { all(&mut { below }) };
        let label = (shown != real).then(|| real[1..].join(" / "));
        let top = shown.iter().find(|cell| !cell.is_empty()).map(String::as_str);
        *name = own.filter(|_| !is_sample).or(top).unwrap_or_default().to_owned();
        Declared { label, headings: [shown, real], ..Declared::default() }
    };
    source.declared = source.first_rows.names.iter_mut().enumerate().map(declare).collect();
    source.warning.get_or_insert(SEVERAL);
}
