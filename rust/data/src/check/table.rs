//! The one form that every format is read into: cells of text, under one or more rows of headings.

use std::mem::take;
use std::ops::Range;

use super::cell::{Cell, Number};
use super::meaning::Meaning;

/// A row below the headings and a column, both from 0.
pub(super) type Place = (usize, usize);

/// A longer table is checked in parts of this size, each row by itself.
pub(super) const MOST_CELLS: usize = 100_000;
const MOST_HEADING_ROWS: usize = 5;

#[derive(Clone, Debug, Default)]
pub(super) struct Table {
    /// Where in its file it is. Empty if it is all of it.
    pub place: String,
    pub titles: Vec<Vec<String>>,
    /// The words above and below it, which are checked as sentences.
    pub caption: String,
    /// What the line above it says of its numbers.
    pub topic: Meaning,
    pub heading_rows: Vec<Vec<String>>,
    /// How many of the first columns are known to name the rows.
    pub index_width: usize,
    pub has_decimal_comma: bool,
    /// Set for one part of a long table: how many rows came before.
    pub rows_before: Option<usize>,
    /// One for each row, if it was made of the numbers in sentences.
    pub statements: Vec<Statement>,
    /// How many people the text around it says that there are.
    pub sizes: Vec<u64>,
    pub width: usize,
    text: String,
    cell_ends: Vec<usize>,
    row_ends: Vec<usize>,
}

/// What the words round a number make of it.
#[derive(Clone, Debug)]
pub(super) struct Statement {
    pub meaning: Meaning,
    pub quote: String,
    pub line: usize,
    /// It is all of its line, as `White: 812` is.
    pub is_entry: bool,
}

impl Table {
    /// Finds the headings. Records that name the columns anew begin another table.
    pub(super) fn all_in(place: &str, mut records: Vec<Vec<String>>) -> Vec<Self> {
        records.retain(|record| record.iter().any(|cell| !cell.trim().is_empty()));
        let (mut tables, mut rest) = (Vec::new(), &records[..]);
        while !rest.is_empty() {
            let mut table = Self { place: place.to_owned(), ..Self::default() };
            rest = &rest[table.take_headings(rest)..];
            let length = rows_before_new_headings(rest);
            rest[..length].iter().for_each(|record| table.push(record.iter().map(String::as_str)));
            tables.push(table);
            rest = &rest[length..];
        }
        tables
    }

    pub(super) fn headed(place: &str, headings: Vec<String>) -> Self {
        let width = headings.len();
        Self { place: place.to_owned(), heading_rows: vec![headings], width, ..Self::default() }
    }

    /// Returns how many of the records are titles and headings.
    pub(super) fn take_headings(&mut self, records: &[Vec<String>]) -> usize {
        let width =
            records.iter().take(50).map(|record| filled(record).last().map_or(0, |at| at + 1));
        let width = width.max().unwrap_or(0);
        let is_title =
            |record: &&Vec<String>| width > 1 && filled(record).eq([0]) && !is_figure(&record[0]);
        let titles = records.iter().take_while(is_title).count();
        // With no other headings, the name of an index is the heading of its column.
        let is_headed =
            records.get(titles).is_some_and(|first| is_heading(first, &records[titles + 1..]));
        let is_index_name =
            titles > 0 && !is_headed && !records[titles - 1][0].trim().contains(' ');
        let titles = titles - usize::from(is_index_name);
        self.titles.extend(records[..titles].iter().cloned());
        let records = &records[titles..];

        // pandas names the index on a line of its own, below all the headings.
        let is_index_line = |at: &usize| {
            let (record, above) = (&records[*at], &records[at - 1]);
            let named = filled(record).count();
            filled(record).eq(0..named)
                && named < width
                && record.iter().all(|cell| !is_figure(cell) && !cell.trim().contains(' '))
                && (filled(above).next() >= Some(named)
                    || above[named.min(above.len())..].iter().any(|it| is_figure(it))
                        && (is_heading(above, &records[at + 1..])
                            || *at > 1 && repeats_codes(above, &records[at - 2]))
                    || filled(above).next() == Some(named - 1) && named > 1)
        };
        let worded = |at: &usize| is_heading(&records[*at], &records[at + 1..]);
        let mut count = (0..records.len().min(MOST_HEADING_ROWS)).take_while(worded).count();
        let is_further = |at: &usize| {
            let is_name = |cell: &String| {
                matches!(Cell::read(cell.trim(), false), Cell::Words | Cell::Interval(_))
                    || is_figure(cell)
            };
            records[*at][1..].iter().any(is_name)
                && (!records[*at].iter().any(|cell| is_figure(cell))
                    || records[*at][0].trim().is_empty()
                    // Stata and R name the variable whose codes head the columns.
                    || records[at - 1][0].trim().is_empty() && filled(&records[at - 1]).count() == 1 && records[*at].len() > 2)
                && filled(&records[*at]).any(|column| {
                    column > 0
                        && records[at + 1..]
                            .iter()
                            .take(20)
                            .any(|row| row.get(column).is_some_and(|it| is_figure(it)))
                })
        };
        count = count.min(1 + (1..count).take_while(is_further).count());
        if let Some(at) =
            (1..records.len().min(count + 2)).find(is_index_line).filter(|at| *at >= count)
        {
            (count, self.index_width) = (at + 1, filled(&records[at]).count());
        } else if is_index_name {
            (count, self.index_width) = (1, 1);
        }
        self.heading_rows = records[..count].to_vec();
        self.width = self.heading_rows.iter().map(Vec::len).max().unwrap_or(0);
        titles + count
    }

    pub(super) fn push<'a>(&mut self, record: impl IntoIterator<Item = &'a str>) {
        let before = self.cell_ends.len();
        for cell in record {
            self.text.push_str(cell);
            self.cell_ends.push(self.text.len());
        }
        self.width = self.width.max(self.cell_ends.len() - before);
        self.row_ends.push(self.cell_ends.len());
    }

    /// Leaves its headings, and room for as many rows again.
    pub(super) fn take_rows(&mut self) -> Self {
        let (text, cell_ends, row_ends) =
            (take(&mut self.text), take(&mut self.cell_ends), take(&mut self.row_ends));
        let rows = Self { text, cell_ends, row_ends, ..self.clone() };
        self.rows_before = Some(rows.rows_before.unwrap_or(0) + rows.height());
        self.text.reserve(rows.text.len() * 9 / 8);
        self.cell_ends.reserve(rows.cell_ends.len());
        rows
    }

    pub(super) fn is_full(&self) -> bool {
        self.height() * self.width >= MOST_CELLS || self.text.len() >= 16 << 20
    }

    pub(super) fn height(&self) -> usize {
        self.row_ends.len()
    }

    pub(super) fn rows(&self) -> Range<usize> {
        0..self.height()
    }

    /// As it was written.
    pub(super) fn spelling(&self, (row, column): Place) -> &str {
        let at = row.checked_sub(1).map_or(0, |above| self.row_ends[above]) + column;
        match at < self.row_ends[row] {
            true => {
                &self.text[at.checked_sub(1).map_or(0, |it| self.cell_ends[it])..self.cell_ends[at]]
            }
            false => "",
        }
    }

    pub(super) fn text(&self, place: Place) -> &str {
        self.spelling(place).trim_ascii()
    }

    /// A column's headings from the top. One that spans several columns is written over the first.
    pub(super) fn levels(&self, column: usize) -> Vec<&str> {
        let is_index_line = self.index_width > 0 && self.heading_rows.len() > 1;
        let count = self.heading_rows.len() - usize::from(is_index_line);
        fn own(row: &[String], column: usize) -> &str {
            row.get(column).map_or("", |cell| cell.trim())
        }
        if is_index_line && column < self.index_width {
            return vec![own(&self.heading_rows[count], column)];
        }
        let level = |at: usize| {
            let first = if at + 1 == count { column } else { self.index_width.max(1).min(column) };
            (first..=column)
                .rev()
                .map(|column| own(&self.heading_rows[at], column))
                .find(|it| !it.is_empty())
        };
        (0..count).filter_map(level).filter(|level| !level.starts_with("Unnamed: ")).collect()
    }

    /// A comma that is not followed by just three digits can only be a decimal mark.
    pub(super) fn shows_decimal_comma(&self) -> bool {
        self.first_words().any(|word| {
            word.split_once(',').is_some_and(|(before, after)| {
                Number::read(word, true).is_some()
                    && (before == "0" || after.bytes().take_while(u8::is_ascii_digit).count() != 3)
            })
        })
    }

    pub(super) fn shows_decimal_point(&self) -> bool {
        self.first_words().any(|word| {
            word.split_once('.').is_some_and(|(before, after)| {
                Number::read(word, false).is_some() && (before == "0" || after.len() != 3)
            })
        })
    }

    /// The words of its first cells, but for those that open a pair such as `[39,82]`.
    fn first_words(&self) -> impl Iterator<Item = &str> {
        let places = self.rows().flat_map(|row| (0..self.width).map(move |column| (row, column)));
        let words = places.take(5000).flat_map(|place| self.text(place).split(' '));
        words.map(|word| if word.ends_with("%)") { word.trim_matches(['(', ')']) } else { word })
    }
}

fn filled(record: &[String]) -> impl Iterator<Item = usize> {
    (0..record.len()).filter(|at| !record[*at].trim().is_empty())
}

/// A number, or a cell that starts with one and is no label.
pub(super) fn is_figure(cell: &str) -> bool {
    Cell::read(cell.trim(), false).lead().is_some() && !cell.trim_start().starts_with(['n', 'N'])
}

/// Its cells are words, or numbers that name columns: years, quantiles, or the codes 0, 1, 2.
fn is_heading(record: &[String], below: &[Vec<String>]) -> bool {
    let is_hidden =
        |cell: &String| matches!(Cell::read(cell.trim(), false), Cell::Hidden { most: None, .. });
    let figures =
        Vec::from_iter(record.iter().map(|cell| cell.trim()).filter(|cell| is_figure(cell)));
    if figures.is_empty() {
        let is_suppressed = !record[0].is_empty()
            && record[1..].iter().any(|cell| is_hidden(cell) && cell.len() > 1);
        return !is_suppressed && filled(record).any(|at| at > 0 || record.len() == 1);
    }
    let codes: Option<Vec<u32>> =
        figures.iter().map(|it| it.trim_end_matches(".0").parse().ok()).collect();
    let codes = codes.unwrap_or_default();
    let is_rising = codes.len() > 1 && codes.is_sorted_by(|a, b| a < b);
    let is_regular = is_rising && codes.windows(2).all(|it| it[1] - it[0] == codes[1] - codes[0]);
    let has_no_stub = record[0].trim().is_empty();
    let is_series = is_regular && codes[1] - codes[0] == 1 && (codes[0] <= 1 || codes.len() > 2)
        || is_regular && codes.len() > 2 && codes[0] == 0
        || is_rising && has_no_stub && below.first().is_some_and(|row| !row[0].trim().is_empty());
    let are_years = !codes.is_empty()
        && codes.iter().all(|code| (1900..2100).contains(code))
        && (is_rising && codes[codes.len() - 1] - codes[0] < 5 * codes.len() as u32 && is_regular
            || has_no_stub);
    let is_quantile = |cell: &&str| {
        matches!(Meaning::of(cell), Meaning::Estimate | Meaning::Extreme | Meaning::Symbol)
    };
    let are_quantiles = figures.iter().all(is_quantile)
        && (has_no_stub
            || figures.len() > 1
                && figures.iter().all(|it| it.starts_with("0.") && it.len() <= 5)
                && figures.is_sorted()
                && figures.len() + 1 == record.len()
                && figures.iter().any(|it| *it != "0.5")
            || figures.iter().all(|it| it.ends_with('%'))
                && record.iter().any(|it| Meaning::of(it).summarises() && !is_figure(it))
            || record.iter().all(|it| it.trim().ends_with('%')));
    // pandas names a column that has no name 0.
    let is_unnamed = figures == ["0"] && record.len() > 1 && record[record.len() - 1].trim() == "0";
    !below.is_empty() && (is_series || are_years || are_quantiles || is_unnamed)
}

/// As `0, 1, 0, 1` does, under two headings that each span two columns.
fn repeats_codes(record: &[String], above: &[String]) -> bool {
    let code = |at: usize| record[at].trim().trim_end_matches(".0").parse::<usize>().ok();
    let is_spanned =
        |at: usize| at > 1 && above.get(at).is_none_or(|it| it.is_empty() || *it == above[at - 1]);
    let is_margin = |at: &usize| record[*at].is_empty();
    (1..record.len()).any(is_spanned)
        && (1..record.len()).filter(|at| !is_margin(at)).all(|at| match is_spanned(at) {
            true => code(at).is_some() && code(at) == code(at - 1).map(|it| it + 1),
            false => code(at).is_some_and(|it| it <= 1),
        })
}

fn rows_before_new_headings(records: &[Vec<String>]) -> usize {
    let is_worded = |cell: &String| Cell::read(cell.trim(), false) == Cell::Words;
    let is_new = |at: &usize| {
        let (above, own, below) = (&records[at - 1], &records[*at], &records[at + 1]);
        let turns = |column: usize| {
            is_worded(&own[column]) && below.get(column).is_some_and(|it| is_figure(it))
        };
        own.len() > 1
            && !own.iter().any(|cell| is_figure(cell))
            && (1..own.len()).any(|column| {
                turns(column) && own[column].trim() != "F" && Meaning::of(&own[column]).summarises()
            })
            && (above.iter().any(|cell| is_figure(cell)) || filled(above).eq([0]))
    };
    (1..records.len().saturating_sub(1)).find(is_new).unwrap_or(records.len())
}
