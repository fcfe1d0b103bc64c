//! The words of an output that could be a participant's identifier.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;

use super::grid::Grid;
use crate::{identifiers, names};

/// A shorter number is as likely a count or a year, unless the words before it say otherwise.
const LEAST_DIGITS: usize = 5;
const LEAST_CHARS: usize = 4;
const MOST_WORDS: usize = 3_000_000;

#[derive(Default)]
pub(super) struct Mentions {
    /// Each word's hash, with where it first occurs.
    words: HashMap<u64, (usize, usize)>,
    /// Each with what its parts are called.
    places: Vec<(String, &'static str)>,
}

impl Mentions {
    pub(super) fn in_text(&mut self, text: &str, place: &str) {
        self.places
            .push((place.to_owned(), if text.trim_end().contains('\n') { "line" } else { "" }));
        text.lines().zip(1..).for_each(|(line, number)| self.in_line(line, number, false));
    }

    pub(super) fn in_table(
        &mut self,
        grid: &Grid,
        place: &str,
        is_count: impl Fn(usize, usize) -> bool,
    ) {
        self.places.push((place.to_owned(), "row"));
        grid.titles
            .iter()
            .chain([&grid.header])
            .flatten()
            .for_each(|cell| self.in_line(cell, 0, false));
        let is_named: Vec<_> = grid.header.iter().map(|name| names::is_identifier(name)).collect();
        let is_counted: Vec<_> = grid
            .header
            .iter()
            .map(|name| super::cell::Heading::of(name) == super::cell::Heading::Count)
            .collect();
        for (row, cells) in grid.rows.iter().enumerate() {
            for (column, cell) in cells
                .iter()
                .enumerate()
                .filter(|(column, _)| !(is_counted[*column] && is_count(row, *column)))
            {
                self.note(cell.trim(), row + 1, false);
                self.in_line(
                    cell,
                    row + 1,
                    is_named[column] && names::words(&grid.header[column]).len() > 1,
                );
            }
        }
    }

    fn in_line(&mut self, line: &str, number: usize, mut is_announced: bool) {
        for word in line.split(|c: char| !c.is_alphanumeric() && !"_@.-".contains(c)) {
            let word = word.trim_matches(['.', '-', '_']);
            self.note(word, number, is_announced);
            // The digits after a decimal point are no word of their own.
            if word.parse::<f64>().is_err() {
                word.split(['_', '.'])
                    .chain(word.split(['_', '.', '-']))
                    .for_each(|part| self.note(part, number, false));
                if word.len() < 20 && !["", "in", "isin", "c"].contains(&word) {
                    let name = word.rsplit('.').next().unwrap_or(word);
                    is_announced = names::is_participant(name) && name.len() > 2;
                }
            }
        }
    }

    fn note(&mut self, word: &str, number: usize, is_announced: bool) {
        let digits = word.trim_end_matches(".0").trim_start_matches('0');
        let least = if digits.bytes().all(|byte| byte.is_ascii_digit()) {
            LEAST_DIGITS
        } else {
            LEAST_CHARS
        };
        if (digits.len() >= least || is_announced && !digits.is_empty())
            && self.words.len() < MOST_WORDS
        {
            self.words
                .entry(identifiers::hash(word.as_bytes()))
                .or_insert((self.places.len() - 1, number));
        }
    }

    /// Says where the first of those in `index` is, and never what it is.
    pub(super) fn of(&self, index: &Path) -> io::Result<Option<String>> {
        let wanted: HashSet<_> = self.words.keys().copied().collect();
        let found = if wanted.is_empty() { wanted } else { identifiers::find(index, &wanted)? };
        Ok(found.iter().map(|hash| self.words[hash]).min().map(|(place, number)| {
            let (place, unit) = &self.places[place];
            let part = (number > 0 && !unit.is_empty()).then(|| format!("{unit} {number}"));
            let at: Vec<_> = Some(place.clone())
                .filter(|place| !place.is_empty())
                .into_iter()
                .chain(part)
                .collect();
            let at = if at.is_empty() { "it".to_owned() } else { at.join(", ") };
            match found.len() {
                1 => format!("{at} holds a participant identifier"),
                count => format!("{at} holds the first of {count} participant identifiers"),
            }
        }))
    }
}
