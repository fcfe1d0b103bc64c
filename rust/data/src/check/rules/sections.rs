//! The rows of totals, and the runs of rows that may add up to one.

use super::Examination;
use crate::check::meaning::{Meaning, is_total};
use crate::check::read::sentences;
use crate::check::roles::Role;
use crate::check::table::Place;

pub(super) struct Section {
    pub rows: Vec<usize>,
    /// Its rows are the levels of one variable, so nobody is in two of them.
    pub is_variable: bool,
}

impl Examination<'_> {
    pub(super) fn find_sections(&mut self) {
        let (reading, table) = (&self.reading, self.reading.table);
        let naming = Vec::from_iter(reading.naming());
        let worded = Vec::from_iter(
            naming
                .iter()
                .copied()
                .filter(|it| !matches!(reading.columns[*it], Meaning::Position))
                .take(4),
        );
        let is_total_row = |row: &usize| {
            worded.iter().any(|column| is_total(table.text((*row, *column))))
                || self.is_size_row(*row)
        };
        let total_rows = Vec::from_iter(table.rows().filter(is_total_row));
        if table.rows_before.is_some() {
            self.total_rows = total_rows;
            return;
        }

        let is_counted = |row: usize| {
            let has = |column: &usize| {
                matches!(reading.role((row, *column)), Role::Count | Role::Share)
                    && !reading.cell((row, *column)).is_empty()
            };
            reading.figures.iter().any(has)
                && !matches!(reading.rows[row], Meaning::Estimate | Meaning::Mean | Meaning::Extreme if !reading.columns.iter().any(|it| it.counts()) || reading.figures.iter().any(|it| reading.role((row, *it)) == Role::Estimate && !reading.columns[*it].summarises()))
        };
        // One blank row among others that are all counted was blanked to hide it. Several are subheadings.
        let uncounted = Vec::from_iter(table.rows().filter(|row| !is_counted(*row)));
        let is_blanked = |row: usize| {
            uncounted == [row]
                && reading.figures.iter().all(|it| reading.cell((row, *it)).is_empty())
                && (row == 0 && total_rows.last() == Some(&(table.height() - 1))
                    || row > 0 && !total_rows.contains(&(row - 1)))
        };
        let (mut sections, mut variable) = (Vec::<Section>::new(), None);
        let mut is_under_subheading = false;
        for row in table.rows() {
            let is_entry = table.statements.get(row).is_none_or(|statement| statement.is_entry);
            if total_rows.binary_search(&row).is_ok()
                || !is_entry
                || uncounted.binary_search(&row).is_ok() && !is_blanked(row)
            {
                is_under_subheading = is_entry
                    && reading.figures.iter().all(|it| {
                        reading.cell((row, *it)).is_empty()
                            || reading.columns[*it].summarises()
                                && reading.role((row, *it)) != Role::Count
                    });
                variable = None;
                continue;
            }
            // The levels under a subheading end at a row that says `n (%)` again.
            let names_itself = |row: usize| reading.row_name(row).contains('%');
            if is_under_subheading
                && variable.is_some()
                && names_itself(row)
                && !names_itself(row - 1)
            {
                (variable, is_under_subheading) = (None, false);
            }
            let own = self.variable(row, &naming);
            if variable.as_ref() != Some(&own) {
                let is_variable = !own.is_empty() || is_under_subheading && variable.is_none();
                sections.push(Section { rows: Vec::new(), is_variable });
            }
            sections.last_mut().into_iter().for_each(|section| section.rows.push(row));
            variable = Some(own);
        }
        // Rows that each say `n (%)` are each a variable of their own.
        if let [only] = &mut sections[..] {
            only.is_variable |= only.rows.iter().all(|row| reading.rows[*row] != Meaning::Count);
        }
        (self.sections, self.total_rows) = (sections, total_rows);
    }

    pub(super) fn find_sizes(&mut self) {
        let (reading, table) = (&self.reading, self.reading.table);
        self.sizes.clone_from(&table.sizes);
        if table.rows_before.is_some() || !table.statements.is_empty() {
            return;
        }
        let is_note =
            |row: &usize| reading.figures.iter().all(|it| reading.cell((*row, *it)).is_empty());
        let notes = table.rows().rev().take_while(is_note).take(3);
        self.sizes.extend(notes.flat_map(|row| sentences::counts_in_label(table.text((row, 0)))));
        for column in reading.figures.iter().filter(|it| reading.columns[**it] == Meaning::Size) {
            let first = reading.down(*column).next().and_then(|it| reading.count(it));
            let is_same =
                table.height() > 1 && reading.down(*column).all(|it| reading.count(it) == first);
            self.sizes
                .extend(first.filter(|_| is_same && reading.columns_with(Role::Count).len() > 1));
        }
    }

    /// The cells of each run that may add up.
    pub(in crate::check) fn runs(&self, column: usize) -> impl Iterator<Item = Vec<Place>> {
        self.sections.iter().map(move |it| it.rows.iter().map(|row| (*row, column)).collect())
    }

    /// What its outer labels say, or the `Race` of `Race: white`.
    fn variable(&self, row: usize, naming: &[usize]) -> String {
        let first = self.reading.figures.first().copied().unwrap_or_default();
        match Vec::from_iter(
            naming.iter().filter(|it| **it < first).map(|it| self.reading.label(row, *it)),
        )[..]
        {
            [] => String::new(),
            [label] => {
                let prefix =
                    [":", " = ", " - ", " – "].into_iter().find_map(|mark| label.split_once(mark));
                prefix
                    .filter(|(_, level)| !level.trim().is_empty())
                    .map_or("", |(prefix, _)| prefix)
                    .to_owned()
            }
            [ref outer @ .., _] => outer.join("\t"),
        }
    }

    /// `N` heads a row of sizes, unless it is one of a few letters with a `Y` among them.
    fn is_size_row(&self, row: usize) -> bool {
        let reading = &self.reading;
        let is_yes = |row: usize| {
            reading.labels.iter().any(|it| reading.table.text((row, *it)).eq_ignore_ascii_case("y"))
        };
        reading.rows[row] == Meaning::Size
            && reading.table.statements.get(row).is_none_or(|statement| statement.is_entry)
            && !(row.saturating_sub(3)..reading.table.height().min(row + 4)).any(is_yes)
    }

    pub(super) fn is_total_row(&self, row: usize) -> bool {
        self.total_rows.binary_search(&row).is_ok()
    }
}
