//! Gathers what is found in each part of a file, in words that say where it is.

use heartwood_protocol::checks::{
    Checked, Concern, ConcernKind, Mark, MarkedCell, MarkedTable, Verdict,
};

use super::roles::Reading;
use super::rules::{Examination, Flag};
use super::table::Place;

pub(super) const MAX_LISTED: usize = 200;
const MAX_DOUBTS: usize = 50;
/// Of all a file's tables together.
const MAX_MARKED_CELLS: usize = 5000;
const MAX_MARKED_CHARS: usize = 200;

#[derive(Default)]
pub(super) struct Report {
    pub checked: Checked,
    unlisted: usize,
    marked_cells: usize,
}

impl Report {
    pub(super) fn find(&mut self, kind: ConcernKind, message: String) {
        self.add(Concern { kind, message, row: None, column: None });
    }

    pub(super) fn add(&mut self, concern: Concern) {
        match self.checked.findings.len() < MAX_LISTED {
            true if self.checked.findings.contains(&concern) => {}
            true => self.checked.findings.push(concern),
            false => self.unlisted += 1,
        }
    }

    pub(super) fn doubt(&mut self, what: String) {
        let doubts = &mut self.checked.unexamined;
        doubts.extend((doubts.len() < MAX_DOUBTS && !doubts.contains(&what)).then_some(what));
    }

    /// `number` counts the file's tables from 1.
    pub(super) fn table(&mut self, examined: &Examination, number: usize) {
        let reading = &examined.reading;
        let before = reading.table.rows_before.unwrap_or(0);
        for Flag { kind, place, what } in &examined.flags {
            let message = || match place {
                Some(place) => format!("{} {what}", name(reading, *place)),
                None => within(&reading.table.place, what),
            };
            let cell = place
                .filter(|_| reading.table.place.is_empty() && reading.table.statements.is_empty());
            match kind {
                Some(_) if what.is_empty() || self.checked.findings.len() == MAX_LISTED => {
                    self.unlisted += 1
                }
                Some(kind) => {
                    let (row, column) =
                        cell.map(|(row, column)| (before + row + 1, column + 1)).unzip();
                    self.add(Concern { kind: *kind, message: message(), row, column });
                }
                None if self.checked.unexamined.len() < MAX_DOUBTS => self.doubt(message()),
                None => {}
            }
        }
        for column in reading.figures.iter().filter(|_| !examined.is_row_level) {
            let mut open =
                reading.down(*column).filter(|place| !reading.role(*place).is_understood());
            if !reading.table.statements.is_empty() {
                open.take(MAX_DOUBTS).for_each(|it| {
                    self.doubt(format!("{} is a number that was not understood", name(reading, it)))
                });
            } else if reading.table.rows_before.is_some() {
                let what = format!(
                    "column {}, “{:.60}”, has numbers that were not understood",
                    column + 1,
                    reading.headings[*column]
                );
                open.next()
                    .into_iter()
                    .for_each(|_| self.doubt(within(&reading.table.place, &what)));
            } else if let Some(first) = open.next() {
                self.doubt(match open.count() {
                    0 => format!("{} is a number that was not understood", name(reading, first)),
                    more => format!(
                        "{} and {more} more in its column are numbers that were not understood",
                        name(reading, first)
                    ),
                });
            }
        }
        self.mark(examined, number);
    }

    fn mark(&mut self, examined: &Examination, number: usize) {
        let (reading, table) = (&examined.reading, examined.reading.table);
        let height =
            table.height().min((MAX_MARKED_CELLS - self.marked_cells) / table.width.max(1));
        if height == 0 || table.rows_before.is_some_and(|before| before > 0) {
            return;
        }
        self.marked_cells += height * table.width;
        let cell = |place: Place| MarkedCell {
            text: format!("{:.MAX_MARKED_CHARS$}", table.text(place)),
            role: reading.role(place).shown(),
            mark: (!reading.role(place).is_understood()).then_some(Mark::Unexamined),
        };
        let row = |row| Vec::from_iter((0..table.width).map(|column| cell((row, column))));
        let mut rows = Vec::from_iter((0..height).map(row));
        for Flag { kind, place, .. } in &examined.flags {
            if let Some(cell) = place.and_then(|(row, column)| rows.get_mut(row)?.get_mut(column)) {
                cell.mark = cell.mark.max(Some(if kind.is_some() {
                    Mark::Finding
                } else {
                    Mark::Unexamined
                }));
            }
        }
        self.checked.tables.push(MarkedTable {
            number,
            place: if table.statements.is_empty() {
                table.place.clone()
            } else {
                within(&table.place, "the numbers in its sentences")
            },
            headings: reading
                .headings
                .iter()
                .map(|it| format!("{it:.MAX_MARKED_CHARS$}"))
                .collect(),
            rows,
            is_whole: height == table.height() && table.rows_before.is_none(),
        });
    }

    pub(super) fn finish(mut self) -> Checked {
        if self.unlisted > 0 {
            let all = MAX_LISTED + self.unlisted;
            self.checked.notes.push(format!(
                "Only {} of {all} findings are listed.",
                self.checked.findings.len()
            ));
        }
        self.checked.verdict = verdict(&self.checked);
        self.checked
    }
}

pub(super) fn verdict(checked: &Checked) -> Verdict {
    match () {
        () if checked.findings.iter().any(|it| it.kind != ConcernKind::Unchecked) => {
            Verdict::Findings
        }
        () if checked.findings.is_empty() && checked.unexamined.is_empty() => Verdict::Clear,
        () => Verdict::Unexamined,
    }
}

pub(super) fn within(place: &str, what: &str) -> String {
    if place.is_empty() { what.to_owned() } else { format!("{place}: {what}") }
}

/// As a reader would look for it.
pub(super) fn name(reading: &Reading, (row, column): Place) -> String {
    let table = reading.table;
    if let Some(statement) = table.statements.get(row) {
        let place = if table.place.is_empty() {
            format!("line {}", statement.line)
        } else {
            table.place.clone()
        };
        let is_beside =
            |other: usize| table.statements.get(other).is_some_and(|it| it.line == statement.line);
        let number = match is_beside(row.wrapping_sub(1)) || is_beside(row + 1) {
            true => table.text((row, 1)).trim_start_matches('≈'),
            false => "number",
        };
        return format!("{place}: the {number:.30} in “{}”", statement.quote);
    }
    let row = match reading.row_name(row) {
        label if label.is_empty() => format!("row {}", table.rows_before.unwrap_or(0) + row + 1),
        label => format!("“{label:.60}”"),
    };
    within(
        &table.place,
        &match reading.headings[column].trim_matches(['“', '”']) {
            "" | "value" if reading.figures.len() == 1 => row,
            "" => format!("{row} in column {}", column + 1),
            heading => format!("{row} under “{heading:.60}”"),
        },
    )
}
