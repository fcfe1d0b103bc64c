//! What each share or rate was worked out from.

use foldhash::HashMap;
use heartwood_protocol::checks::ConcernKind::NotRounded;

use super::sections::Section;
use super::{Examination, Relation, Total};
use crate::check::cell::{Cell, Number};
use crate::check::meaning::{Meaning, is_total};
use crate::check::roles::{Role, names_its_scale};
use crate::check::table::Place;
use crate::names;

const SCALES: [f64; 5] = [1.0, 100.0, 1e3, 1e4, 1e5];
/// So many of the nearest columns are tried as a share's parts and wholes.
pub(super) const NEAREST: usize = 12;

/// A fraction of one, and by how much rounding may have moved it.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub value: f64,
    pub slack: f64,
}

/// What a column's shares are of.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Whole {
    /// The same row's number in this column.
    Beside(usize),
    /// The total of the part's column.
    Total,
    /// The sum of the part's section, of all its column, or of its row.
    Section,
    Column,
    Row,
    /// One number for all rows, which is not shown.
    Constant(f64),
}

impl Share {
    pub(super) fn of(number: Number, scale: f64) -> Self {
        let scale = if number.is_percent { 100.0 } else { scale };
        Self { value: number.value / scale, slack: number.slack() / scale }
    }

    pub(super) fn fits(self, part: f64, all: f64) -> bool {
        all > 0.0 && (part / all - self.value).abs() <= self.slack * 1.001 + 1e-9
    }
}

/// Those before it come first.
pub(super) fn nearest(columns: &[usize], column: usize) -> Vec<usize> {
    let mut columns = Vec::from_iter(columns.iter().copied().filter(|it| *it != column));
    columns.sort_by_key(|it| (*it > column, it.abs_diff(column)));
    columns.truncate(NEAREST);
    columns
}

impl Examination<'_> {
    pub(super) fn check_shares(&mut self) {
        let counts = self.reading.columns_with(Role::Count);
        let mut wholes = [counts.clone(), self.reading.columns_with(Role::PersonTime)].concat();
        wholes.sort_unstable();
        for column in self.reading.figures.clone() {
            let reading = &self.reading;
            let with = |role| {
                Vec::from_iter(reading.down(column).filter_map(|it| {
                    Some((it.0, self.own_share(it).filter(|_| reading.role(it) == role)?))
                }))
            };
            let (inner, named, unknown) =
                (with(Role::Count), with(Role::Share), with(Role::Unknown));
            let (parts, wholes) = (nearest(&counts, column), nearest(&wholes, column));
            if !reading.table.statements.is_empty() {
                for (row, number) in inner.iter().chain(&named) {
                    let is_fraction = number.value <= 1.0
                        && self.reading.role((*row, column)) == Role::Share
                        && !names_its_scale(self.reading.table.text((*row, 0)));
                    let scale = match self.reading.rows[*row] {
                        Meaning::Rate(per) => f64::from(per),
                        _ if is_fraction => 1.0,
                        _ => 100.0,
                    };
                    self.by_itself((*row, column), *number, scale);
                }
                self.means(column, &[]);
                continue;
            }
            if !inner.is_empty() && !self.explain(column, &inner, &[100.0, 1.0], &[column], &wholes)
            {
                inner
                    .iter()
                    .for_each(|(row, number)| self.by_itself((*row, column), *number, 100.0));
            }
            if !named.is_empty() {
                self.named(column, &named, &parts, &wholes);
            }
            // Whatever it is called, a column that fits the counts is their share.
            let is_fine = |(_, number): &(usize, Number)| number.value > 50.0 * number.slack();
            if unknown.iter().any(is_fine)
                && self.explain(column, &unknown, &SCALES, &parts, &wholes)
            {
                unknown
                    .iter()
                    .for_each(|(row, _)| self.reading.set_role((*row, column), Role::Share));
            }
            self.means(column, &parts);
        }
    }

    fn own_share(&self, place: Place) -> Option<Number> {
        match (self.reading.role(place), self.reading.cell(place)) {
            (
                _,
                Cell::Pair(_, share)
                | Cell::Hidden { share: Some(share), .. }
                | Cell::Fraction { share: Some(share), .. },
            ) if self.reading.role(place) == Role::Count => Some(share),
            (Role::Count, _) => None,
            // `<0.1%` is more than none.
            (_, Cell::Bound(limit)) if limit.value <= 1.0 => {
                Some(Number { value: limit.value / 2.0, ..limit })
            }
            (_, cell) => cell.lead(),
        }
    }

    fn named(
        &mut self,
        column: usize,
        shares: &[(usize, Number)],
        parts: &[usize],
        wholes: &[usize],
    ) {
        let (reading, heading) = (&self.reading, &self.reading.headings[column]);
        if reading.columns[column] == Meaning::AlleleFrequency {
            return self.alleles(column, shares, parts);
        }
        let scale_of = |place: Place| match reading.meaning(place) {
            Meaning::Rate(per) => Some(f64::from(per)),
            Meaning::AlleleFrequency => Some(1.0),
            _ if names_its_scale(heading)
                || !reading.columns[column].summarises()
                    && names_its_scale(&reading.row_name(place.0)) =>
            {
                Some(100.0)
            }
            _ => None,
        };
        // Columns that are named for groups are all on one scale.
        let is_alike = |it: &Place| {
            reading.role(*it) == Role::Share
                && (it.1 == column
                    || !reading.columns[it.1].summarises() && !reading.columns[column].summarises())
        };
        let is_fraction =
            |it: Place| reading.cell(it).lead().is_none_or(|it| it.value <= 1.0 || it.is_percent);
        let likely = if reading.places().filter(is_alike).all(is_fraction) { 1.0 } else { 100.0 };
        let scales =
            scale_of((shares[0].0, column)).map_or(SCALES.to_vec(), |scale| vec![scale, 1.0]);
        let own = Vec::from_iter(
            shares.iter().map(|(row, _)| scale_of((*row, column)).unwrap_or(likely)),
        );
        if !self.explain(column, shares, &scales, parts, wholes) {
            if self.rule.rounding().is_some() && parts.len() > 1 {
                self.flag(NotRounded, (shares[0].0, column), || {
                    "was not worked out from the rounded counts beside it".to_owned()
                });
                shares[1..]
                    .iter()
                    .for_each(|(row, _)| self.flag(NotRounded, (*row, column), String::new));
            }
            shares
                .iter()
                .zip(own)
                .for_each(|((row, number), scale)| self.by_itself((*row, column), *number, scale));
        }
    }

    fn explain(
        &mut self,
        column: usize,
        shares: &[(usize, Number)],
        scales: &[f64],
        parts: &[usize],
        wholes: &[usize],
    ) -> bool {
        let fit = self.fit(shares, scales, parts, wholes);
        fit.inspect(|(scale, part, whole)| self.adopt(column, shares, *scale, *part, *whole))
            .is_some()
    }

    /// Looks for a scale, a column of parts and a kind of whole that every one of the shares fits.
    pub(super) fn fit(
        &self,
        shares: &[(usize, Number)],
        scales: &[f64],
        parts: &[usize],
        wholes: &[usize],
    ) -> Option<(f64, usize, Whole)> {
        let is_long = self.reading.table.rows_before.is_some();
        // One number for all rows fits on any scale, so it comes last, and as small as it can be.
        let mut rising = scales.to_vec();
        rising.sort_by(f64::total_cmp);
        let tries = [(scales, false), (&rising, true)].into_iter().flat_map(|(scales, is_last)| {
            parts
                .iter()
                .flat_map(move |part| scales.iter().map(move |scale| (*part, *scale, is_last)))
        });
        for (part, scale, is_last) in tries {
            let pairs = || {
                shares.iter().filter_map(|(row, it)| {
                    Some((*row, self.reading.count((*row, part))? as f64, Share::of(*it, scale)))
                })
            };
            let largest = pairs().filter(|it| it.2.value > 0.0).max_by(|a, b| a.1.total_cmp(&b.1));
            // With two rows or more, and shares of at most all, one number for them all is no chance.
            let constant = largest.filter(|it| {
                is_last
                    && pairs().count() > 1
                    && it.2.value <= 1.0
                    && it.2.value > 20.0 * it.2.slack
                    && pairs().any(|other| other.1 != it.1)
            });
            let constant =
                constant.map(|(_, count, share)| Whole::Constant((count / share.value).round()));
            let beside = wholes.iter().filter(|it| **it != part).map(|it| Whole::Beside(*it));
            let summed = [Whole::Total, Whole::Row, Whole::Section, Whole::Column]
                .into_iter()
                .filter(|it| !is_long || *it == Whole::Row);
            for whole in summed.chain(beside).filter(|_| !is_last).chain(constant) {
                let mut sizes = HashMap::default();
                let mut fits = |(row, count, share): (usize, f64, Share)| {
                    let key = self.group(whole, row);
                    let size = (*sizes.entry(key).or_insert_with(|| {
                        self.size(whole, (row, part), &self.members(whole, (row, part)))
                    }))?;
                    let slack = if matches!(whole, Whole::Constant(_)) {
                        share.slack + share.value * largest?.2.slack / largest?.2.value
                    } else {
                        share.slack
                    };
                    // Totals have shares of their own kind.
                    Some(Share { slack, ..share }.fits(count, size))
                        .filter(|fits| *fits || !self.is_total_row(row))
                };
                let fitted = pairs()
                    .filter_map(&mut fits)
                    .try_fold(0, |rows, fits| fits.then_some(rows + 1));
                if fitted.is_some_and(|rows| rows > 0) {
                    return Some((scale, part, whole));
                }
            }
        }
        None
    }

    /// The same for rows that have the same whole.
    fn group(&self, whole: Whole, row: usize) -> usize {
        match whole {
            Whole::Beside(_) | Whole::Row => row,
            Whole::Section | Whole::Total => {
                self.sections.partition_point(|it| it.rows[0] <= row).saturating_sub(1)
            }
            Whole::Column | Whole::Constant(_) => 0,
        }
    }

    /// The cells that make up a whole, if it is a sum.
    pub(super) fn members(&self, whole: Whole, (row, column): Place) -> Vec<Place> {
        let down = |sections: &[Section]| {
            Vec::from_iter(sections.iter().flat_map(|it| &it.rows).map(|row| (*row, column)))
        };
        let is_inner = |it: &usize| {
            !is_total(&self.reading.headings[*it])
                && !names::mentions(&self.reading.headings[*it], "missing")
        };
        let own = self.group(whole, row);
        let mut cells = match whole {
            Whole::Section => down(self.sections.get(own..=own).unwrap_or_default()),
            Whole::Column | Whole::Constant(_) => down(&self.sections),
            Whole::Row => {
                self.reading.figures.iter().copied().filter(is_inner).map(|it| (row, it)).collect()
            }
            Whole::Beside(_) | Whole::Total => Vec::new(),
        };
        cells.retain(|it| self.reading.role(*it) == Role::Count);
        cells
    }

    fn size(&self, whole: Whole, (row, column): Place, cells: &[Place]) -> Option<f64> {
        match whole {
            Whole::Beside(other) => Some(self.reading.cell((row, other)).lead()?.value),
            Whole::Total => self.total(self.totals_of(column, row).first()?.0),
            Whole::Constant(size) => Some(size),
            _ => cells
                .iter()
                .map(|it| self.reading.count(*it))
                .sum::<Option<u64>>()
                .filter(|_| cells.len() > 1)
                .map(|it| it as f64),
        }
    }

    fn adopt(
        &mut self,
        column: usize,
        shares: &[(usize, Number)],
        scale: f64,
        part: usize,
        whole: Whole,
    ) {
        let mut implied = HashMap::default();
        // The first step of an attrition table is what the others are shares of.
        let is_all = |it: &&(usize, Number)| Share::of(it.1, scale).value == 1.0;
        let all = shares.iter().filter(is_all).max_by_key(|it| self.reading.count((it.0, part)));
        if let Some((all, _)) = all.filter(|_| matches!(whole, Whole::Constant(_))) {
            self.links.extend(shares.iter().map(|(row, _)| ((*row, column), (*all, part))));
        }
        for (row, number) in shares.iter().copied() {
            let (place, counted, share) = ((row, column), (row, part), Share::of(number, scale));
            let key = self.group(whole, row);
            let cells =
                if implied.contains_key(&key) { Vec::new() } else { self.members(whole, counted) };
            self.links.push((place, counted));
            let total = match whole {
                Whole::Beside(other) => Some(Total::Cell((row, other))),
                Whole::Total => self.totals_of(part, row).first().map(|it| it.0),
                _ => implied.get(&key).copied().or_else(|| {
                    let estimate = || {
                        Some((self.reading.count(counted)? as f64 / share.value).round())
                            .filter(|it| it.is_finite())
                    };
                    let size = self.size(whole, counted, &cells).or_else(estimate)?;
                    let total = Total::Implied(self.implied.len());
                    self.implied.push((size, Vec::new()));
                    implied.insert(key, total);
                    match whole {
                        Whole::Constant(_) if !self.add(cells.clone(), total, Relation::Guess) => {
                            self.guess(&cells, total)
                        }
                        Whole::Constant(_) => {}
                        _ => drop(self.add(cells, total, Relation::Partition)),
                    }
                    Some(total)
                }),
            };
            let size = match total {
                Some(Total::Cell(other)) => {
                    self.links.push((place, other));
                    let is_new = matches!(whole, Whole::Beside(it) if self.reading.columns[it] != Meaning::Size);
                    if is_new && scale <= 100.0 {
                        self.add(vec![counted], Total::Cell(other), Relation::Subset);
                    }
                    self.reading.cell(other).lead().map(|it| it.value)
                }
                Some(Total::Implied(at)) => {
                    self.implied[at].1.push(place);
                    total.and_then(|it| self.total(it))
                }
                _ => total.and_then(|it| self.total(it)),
            };
            match (self.reading.count(counted), size) {
                (None, Some(size)) => self.gives_away(place, share.value * size, true),
                (Some(count), _) if matches!(whole, Whole::Constant(_)) || size.is_none() => {
                    self.complement(place, count, share)
                }
                _ => {}
            }
        }
    }
}
