//! The rules that one cell can break by itself.

use heartwood_protocol::checks::ConcernKind::*;

use super::Examination;
use crate::check::cell::Cell;
use crate::check::meaning::{Meaning, without_size};
use crate::check::read::sentences;
use crate::check::roles::Role;
use crate::check::table::Place;

/// ACRO's least, which holds under any rule.
const LEAST_DEGREES: f64 = 10.0;

impl Examination<'_> {
    pub(super) fn check_cells(&mut self) {
        let table = self.reading.table;
        // A footnote can say what is in the brackets.
        let caption = table.caption.to_lowercase().replace(['[', '('], " (").replace("  ", " ");
        let are_ranges = ["(range", "(min"].iter().any(|it| caption.contains(it));
        for row in table.rows() {
            for column in 0..table.width {
                match (self.reading.role((row, column)), self.reading.cell((row, column))) {
                    (Role::Count, cell) => self.check_count((row, column), cell),
                    (Role::Estimate, cell @ Cell::Spread(_)) if are_ranges => self.check_extreme((row, column), cell),
                    (Role::Extreme, cell) => self.check_extreme((row, column), cell),
                    (Role::ResidualDegrees, Cell::Number(degrees))
                        if degrees.value < LEAST_DEGREES || degrees.value <= self.limit() =>
                    {
                        self.flag(FewDegreesOfFreedom, (row, column), || {
                            format!("is {}: a model with so few residual degrees of freedom nearly repeats its rows", degrees.value)
                        })
                    }
                    (Role::Value, _) if self.reading.rows[row] == Meaning::Listed => {
                        self.flag(RowLevel, (row, column), || "lists participants' own values".to_owned())
                    }
                    (Role::Text, Cell::Words) if table.statements.is_empty() => self.check_words((row, column)),
                    _ => {}
                }
            }
        }
        let texts = table.heading_rows.iter().flatten().filter(|_| table.height() > 0);
        for text in texts.filter(|_| table.rows_before.is_none_or(|before| before == 0)) {
            for count in sentences::counts_in_label(text) {
                self.check_stated(None, count, text);
            }
        }
    }

    fn check_count(&mut self, place: Place, cell: Cell) {
        if let Cell::Hidden { most: Some(most), .. } = cell {
            // `<20` is the usual mark under a rule that hides 20 too.
            if (most as f64) < self.limit() - 1.0 {
                self.flag(SmallCount, place, || {
                    format!("is marked as {most} or less, which is narrower than the rule allows")
                });
            }
        } else if let Cell::Interval(upper) = cell
            && upper.value < self.limit() - 1.0
        {
            self.flag(SmallCount, place, || "is given as a range of small counts".to_owned());
        }
        let Some(value) = self.reading.count(place) else { return self.check_hidden_size(place) };
        if let Cell::Fraction { all, .. } = cell
            && all > value
            && self.is_small((all - value) as f64)
        {
            self.flag(Derivable, place, || {
                format!("leaves a group of {} that is not shown", all - value)
            });
        }
        let is_midpoint = self.reading.meaning(place) == Meaning::Midpoint;
        match self.rule.rounding() {
            Some(_) if is_midpoint && (value == 0 || value % 6 == 3) => {}
            Some(_) if is_midpoint => self.flag(NotRounded, place, || {
                format!("is {value}, which is not one of 0, 3, 9, 15 and so on")
            }),
            _ if self.is_small(value as f64) => {
                self.flag(SmallCount, place, || format!("is {value}, a small count"))
            }
            Some(to) if value % to != 0 => {
                self.flag(NotRounded, place, || format!("is {value}, which is not rounded to {to}"))
            }
            _ => {}
        }
    }

    /// A mean of so few is nearly their own values.
    fn check_hidden_size(&mut self, place @ (row, _): Place) {
        let reading = &self.reading;
        let is_shown =
            |it: &Place| reading.role(*it) == Role::Estimate && reading.cell(*it).lead().is_some();
        if matches!(reading.cell(place), Cell::Hidden { .. })
            && reading.columns[place.1] == Meaning::Size
            && let Some(shown) = reading.figures.iter().map(|it| (row, *it)).find(is_shown)
        {
            self.doubt(shown, "sums up a group whose size is hidden, and may be small");
        }
    }

    fn check_extreme(&mut self, place: Place, cell: Cell) {
        // Those of a yes or no say only that both occur.
        let is_flag = matches!(cell, Cell::Number(it) if it.value == 0.0 || it.value == 1.0);
        // R sums up a model's residuals in five numbers, and those are nobody's values.
        let table = self.reading.table;
        let is_residual = self.reading.columns[place.1] == Meaning::Extreme
            && table.height() == 1
            && table.caption.to_lowercase().contains("residuals:");
        if !is_flag && !is_residual && !matches!(cell, Cell::Hidden { .. } | Cell::Bound(_)) {
            self.flag(Extreme, place, || {
                "is a least or greatest value, which is one person's".to_owned()
            });
        }
    }

    /// A label can have any number in its name. Among figures, words with numbers are a sentence.
    fn check_words(&mut self, place: Place) {
        let text = self.reading.table.text(place);
        let starts_with_digit = text.starts_with(|c: char| c.is_numeric());
        let has_any = |marks: &[u8]| text.bytes().any(|byte| marks.contains(&byte));
        // As in `1:14930:A:G`.
        let is_variant = !has_any(b" =([,{") && self.reading.columns.contains(&Meaning::Position);
        if is_variant && self.reading.labels.contains(&place.1)
            || !starts_with_digit && !has_any(b" =(:[,{")
        {
            return;
        }
        let counts = sentences::counts_in_label(text);
        counts.iter().for_each(|count| self.check_stated(Some(place), *count, text));
        let is_label = self.reading.figures.first().is_none_or(|first| place.1 < *first)
            || self.reading.labels.contains(&place.1) && !text.contains(' ');
        if !is_label && without_size(text).1.is_none() && !sentences::is_understood(text) {
            self.doubt(place, "has numbers among words that were not understood");
        }
    }

    fn check_stated(&mut self, place: Option<Place>, count: u64, text: &str) {
        let kind = match self.rule.rounding() {
            _ if self.is_small(count as f64) => SmallCount,
            Some(to) if !count.is_multiple_of(to) => NotRounded,
            _ => return,
        };
        let fault = if kind == SmallCount { "a small count" } else { "which is not rounded" };
        match place {
            Some(place) => self.flag(kind, place, || format!("says {count}, {fault}")),
            None => {
                self.flag_table(Some(kind), format!("“{:.60}” says {count}, {fault}", text.trim()))
            }
        }
    }
}
