//! The rules that one cell can break by itself.

use heartwood_protocol::checks::ConcernKind::*;

use super::Examination;
use crate::check::cell::{Cell, Number};
use crate::check::meaning::{Meaning, without_size};
use crate::check::read::sentences;
use crate::check::roles::Role;
use crate::check::table::Place;
use crate::names;

/// ACRO's least, which holds under any rule.
const LEAST_DEGREES: f64 = 10.0;

impl Examination<'_> {
    pub(super) fn check_cells(&mut self) {
        let table = self.reading.table;
        // A footnote can say what is in the brackets.
        let caption = table.caption.to_lowercase().replace(['[', '('], " (").replace("  ", " ");
        let are_ranges = ["(range", "(min"].iter().any(|it| caption.contains(it));
        let is_deviation = |heading: &String| {
            names::mentions(heading, "sd std stdev stddev")
                && !names::mentions(heading, "err error")
        };
        let are_deviations = Vec::from_iter(self.reading.headings.iter().map(is_deviation));
        for row in table.rows() {
            for (column, is_deviation) in are_deviations.iter().copied().enumerate() {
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
                    (Role::Text, Cell::Blank | Cell::Absent) if is_deviation => self.check_no_deviation((row, column)),
                    (Role::Label, Cell::Interval(upper)) => self.check_edges((row, column), upper),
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

    /// One person's values have a mean, and no deviation.
    fn check_no_deviation(&mut self, (row, column): Place) {
        let reading = &self.reading;
        let is_mean = |it: &Place| {
            reading.role(*it) == Role::Estimate
                && names::mentions(&reading.headings[it.1], "mean avg")
        };
        if !reading.columns.contains(&Meaning::Size)
            && let Some(mean) = column.checked_sub(1).map(|it| (row, it)).filter(is_mean)
        {
            self.doubt(mean, "is a mean with no deviation, as one person's is");
        }
    }

    /// pandas starts the first of its bins just below the least value, and ends the last at the greatest.
    fn check_edges(&mut self, place @ (row, column): Place, upper: Number) {
        let (table, text) = (self.reading.table, self.reading.table.text(place));
        let is_outer =
            row + 1 == table.height() && row > 0 && !upper.is_whole() && upper.value > 1.0
                || row == 0
                    && text.split(',').next().is_some_and(|lower| {
                        lower.contains('.') && lower.contains("99") && !lower.starts_with("(-0.00")
                    });
        let is_chosen = |row| matches!(self.reading.cell((row, column)), Cell::Interval(it) if (it.value * 2.0).fract() == 0.0);
        if is_outer
            && text.starts_with('(')
            && text.ends_with(']')
            && !(row > 0 && table.rows().all(is_chosen))
        {
            self.flag(Extreme, place, || {
                "names a bin whose edge is the least or greatest value".to_owned()
            });
        }
    }

    /// A label can have any number in its name. Among figures, words with numbers are a sentence.
    fn check_words(&mut self, place: Place) {
        let text = self.reading.table.text(place);
        let starts_with_digit = text.starts_with(|c: char| c.is_numeric());
        let has_any = |marks: &[u8]| text.bytes().any(|byte| marks.contains(&byte));
        // As in `1:14930:A:G`.
        let is_variant = !has_any(b" =([,{/") && self.reading.columns.contains(&Meaning::Position);
        if is_variant && self.reading.labels.contains(&place.1)
            || !starts_with_digit && !has_any(b" =(:[,{")
        {
            return;
        }
        let is_leading = self.reading.figures.first().is_none_or(|first| place.1 < *first);
        // plink counts the three genotypes in one cell.
        let genotypes: Option<Vec<u64>> = text.split('/').map(|it| it.parse().ok()).collect();
        if let Some(counts) = genotypes.filter(|_| {
            names::mentions(&self.reading.headings[place.1], "geno aff unaff genotypes")
        }) {
            return counts
                .into_iter()
                .for_each(|count| self.check_stated(Some(place), count, text));
        }
        let counts = sentences::counts_in_label(text);
        counts.iter().for_each(|count| self.check_stated(Some(place), *count, text));
        let is_label = is_leading
            || self.reading.labels.contains(&place.1) && !text.contains(' ') && !starts_with_digit;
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
