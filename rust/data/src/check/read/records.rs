//! Gathers records into tables: whole if they are few, and otherwise a part at a time.

use super::{Part, Reader};
use crate::check::meaning::Meaning;
use crate::check::table::{MOST_CELLS, Table};

pub(super) struct Records {
    /// The part that is being filled, once there are too many for one.
    long: Table,
    first: Vec<Vec<String>>,
    width: usize,
    /// Its writer would use a decimal comma, unless it shows otherwise.
    pub is_european: bool,
}

impl Records {
    pub(super) fn new(place: &str) -> Self {
        Self {
            long: Table::headed(place, Vec::new()),
            first: Vec::new(),
            width: 0,
            is_european: false,
        }
    }

    pub(super) fn push<'a>(
        &mut self,
        reader: &mut Reader,
        record: impl IntoIterator<Item = &'a str>,
    ) {
        if self.long.rows_before.is_some() {
            self.long.push(record);
        } else {
            self.first.push(record.into_iter().map(str::to_owned).collect());
            self.width = self.width.max(self.first.last().map_or(0, Vec::len));
            if self.first.len() * self.width <= MOST_CELLS {
                return;
            }
            let first = std::mem::take(&mut self.first);
            let above = self.long.take_headings(&first);
            first[above..]
                .iter()
                .for_each(|record| self.long.push(record.iter().map(String::as_str)));
            self.long.rows_before = Some(0);
            reader.prepare(&mut self.long, self.is_european);
        }
        if self.long.is_full() {
            (reader.take)(Part::Rows(self.long.take_rows().into()));
        }
    }

    pub(super) fn finish(self, reader: &mut Reader, separator: Option<u8>) {
        self.finish_with(reader, separator, |_| {});
    }

    fn finish_with(self, reader: &mut Reader, separator: Option<u8>, amend: impl Fn(&mut Table)) {
        if self.long.rows_before.is_some() {
            return (reader.take)(Part::Rows(self.long.into()));
        }
        // statsmodels sets names and values side by side, two pairs to a row.
        let is_pairs = |record: &Vec<String>| {
            record.len() == 4
                && [0, 2].iter().all(|at| {
                    record[*at].trim().is_empty() || record[*at].trim().ends_with([':', '.'])
                })
                && record.concat().contains(':')
        };
        let (pairs, records): (Vec<_>, Vec<_>) = self.first.into_iter().partition(is_pairs);
        if !pairs.is_empty() {
            reader.text(
                &Vec::from_iter(pairs.iter().map(|it| it.join(" "))).join("\n"),
                &self.long.place,
            );
        }
        let mut tables = Table::all_in(&self.long.place, records);
        let separator = separator.filter(|_| tables.len() == 1 && pairs.is_empty());
        for table in &mut tables {
            reader.prepare(table, self.is_european);
            amend(table);
            (reader.take)(Part::Table(table, separator));
        }
    }
}

impl Reader<'_> {
    /// Its titles are sentences, and so are headings with nothing under them.
    fn prepare(&mut self, table: &mut Table, is_european: bool) {
        let headings = table.heading_rows.iter().filter(|_| table.height() == 0);
        let titles =
            Vec::from_iter(table.titles.iter().chain(headings).map(|title| title.join(" ")));
        if !titles.is_empty() {
            table.caption = titles.join("\n");
            table.topic = Meaning::of(&titles[titles.len() - 1]);
            self.text(&table.caption, &table.place);
        }
        table.has_decimal_comma =
            table.shows_decimal_comma() || is_european && !table.shows_decimal_point();
        table.sizes.clone_from(&self.sizes);
    }

    pub(super) fn records(&mut self, place: &str, records: &[Vec<String>]) {
        self.records_with(place, records, |_| {});
    }

    /// `amend` adds what is known of the table from around it.
    pub(super) fn records_with(
        &mut self,
        place: &str,
        records: &[Vec<String>],
        amend: impl Fn(&mut Table),
    ) {
        let mut gathered = Records::new(place);
        records.iter().for_each(|record| gathered.push(self, record.iter().map(String::as_str)));
        gathered.finish_with(self, None, amend);
    }
}
