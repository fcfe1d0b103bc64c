//! The counts that follow from a share, a frequency or a mean, though no cell shows them.

use heartwood_protocol::checks::ConcernKind::Derivable;

use super::Examination;
use super::shares::{NEAREST, Share};
use crate::check::cell::{Cell, Number};
use crate::check::meaning::{Meaning, Word, mentions, without_size};
use crate::check::roles::Role;
use crate::check::table::Place;
use crate::names;

/// With no number of people beside it, a share this far from none and from all is let through.
const COMMON: f64 = 0.05;

impl Examination<'_> {
    /// A share that fits no pair of counts is of the nearest number of people.
    pub(super) fn by_itself(&mut self, place @ (row, column): Place, number: Number, scale: f64) {
        let (reading, share) = (&self.reading, Share::of(number, scale));
        let statements = &reading.table.statements;
        let is_near = |it: &Place| {
            statements.get(it.0).is_none_or(|other| other.line == statements[row].line)
        };
        let beside = reading.figures.iter().map(|it| (row, *it));
        let mut above = Vec::from_iter(
            (row.saturating_sub(NEAREST)..reading.table.height().min(row + NEAREST))
                .map(|it| (it, column))
                .filter(is_near),
        );
        above.sort_by_key(|it| it.0.abs_diff(row));
        let is_number = |it: &Place| {
            *it != place
                && matches!(reading.role(*it), Role::Count | Role::PersonTime)
                && !reading.cell(*it).is_empty()
        };
        let near = Vec::from_iter(
            beside
                .chain(above.into_iter().filter(|_| !reading.columns[column].summarises()))
                .filter(is_number),
        );
        let value = |it: &Place| reading.cell(*it).lead().map(|lead| lead.value);
        let stated = without_size(&reading.row_name(row)).1.map(|it| it as f64);
        let totals =
            self.totals_of(column, row).into_iter().filter_map(|(total, _)| self.total(total));
        // A row of sizes under a heading for shares is read as shares too.
        let sized =
            self.total_rows.iter().filter_map(|it| value(&(*it, column))).filter(|it| *it > 100.0);
        let earlier = |meaning| {
            let rows = (0..row).rev().take(100);
            let rows =
                rows.filter(move |it| statements.get(*it).is_some_and(|it| it.meaning == meaning));
            rows.filter_map(|it| value(&(it, column)))
        };
        let time = earlier(Meaning::PersonTime).filter(|_| scale > 100.0);
        let sizes = time.chain(stated).chain(totals).chain(sized).chain(earlier(Meaning::Size));
        let sizes = Vec::from_iter(sizes);

        if let Cell::Fraction { .. } = reading.cell(place) {
            return;
        } else if reading.role(place) == Role::Count {
            return match (reading.count(place), sizes.first()) {
                (Some(count), _) => self.complement(place, count, share),
                (None, Some(size)) => self.gives_away(place, share.value * size, true),
                (None, None) => self.doubt(place, "is hidden, but its share is not"),
            };
        } else if share.value > 1.0
            && scale <= 100.0
            && !number.is_percent
            && self.is_total_row(row)
        {
            return;
        }
        let all = || near.iter().filter_map(value).chain(sizes.iter().copied());
        let part = near.iter().find(|it| {
            value(it).is_some_and(|part| {
                reading.role(**it) == Role::Count
                    && all().any(|all| all != part && share.fits(part, all))
            })
        });
        let is_whole = |it: &&Place| {
            matches!(reading.meaning(**it), Meaning::Size | Meaning::PersonTime | Meaning::AtRisk)
                || it.0 == row
                    && !mentions(&reading.headings[it.1], Word::Event)
                    && statements.is_empty()
        };
        let events = near.iter().find(|it| it.0 == row && !is_whole(it));
        let whole = near
            .iter()
            .filter(is_whole)
            .min_by_key(|it| reading.role(**it) != Role::PersonTime || scale <= 100.0);
        let is_time = whole.is_some_and(|it| reading.role(*it) == Role::PersonTime);
        self.links.extend(
            near.iter()
                .filter(|it| it.0 == row || Some(*it) == part || Some(*it) == whole)
                .map(|it| (place, *it)),
        );
        let spoken =
            near.iter().filter(|_| !statements.is_empty()).filter_map(value).reduce(f64::max);
        let size = whole.and_then(value).or(sizes.first().copied()).or(spoken);
        match (part, events.map(|it| reading.count(*it)), size) {
            (Some(_), ..) => {}
            (_, Some(Some(count)), None) => self.complement(place, count, share),
            (_, events, Some(size)) => {
                let is_hidden = events == Some(None);
                if share.value > 0.0 || is_hidden {
                    self.gives_away(place, share.value * size, is_hidden);
                }
                if !is_time && share.value < 1.0 && share.value > 0.5 {
                    self.gives_away(place, (1.0 - share.value) * size, false);
                } else if !is_time && share.value == 1.0 {
                    self.whole_group(
                        place,
                        self.reading.columns[column].summarises()
                            && whole.is_some_and(|it| it.0 == row),
                    );
                }
            }
            _ if whole.is_some() => self.doubt(place, "is a share of a count that is hidden"),
            _ if scale > 100.0
                || share.value > 1.0
                || self.is_total_row(row) && share.value == 1.0 => {}
            _ => {
                let is_of_few = |all: u64| {
                    share.slack * (all * all) as f64 <= 0.01
                        && share.fits((share.value * all as f64).round(), all as f64)
                };
                if !(COMMON..=1.0 - COMMON).contains(&share.value)
                    || (2..=2 * self.limit() as u64).any(is_of_few)
                {
                    self.doubt(
                        place,
                        "is a share that may stand for few people, and nothing says of how many",
                    );
                }
            }
        }
    }

    /// At one time, the share who survive in each group is a share like any other.
    pub(super) fn check_survivors(&mut self, column: usize) {
        for place in self.reading.down(column) {
            if let Some(number) = self.reading.cell(place).lead()
                && self.reading.columns.contains(&Meaning::Size)
                && self.reading.columns[column] == Meaning::Survival
            {
                self.by_itself(place, number, if number.value > 1.0 { 100.0 } else { 1.0 });
            }
        }
    }

    /// With `is_someone`, it is known not to be zero.
    pub(super) fn gives_away(&mut self, place: Place, people: f64, is_someone: bool) {
        let people = if is_someone || people > 0.0 { people.max(1.0) } else { people };
        if self.rule.rounding().is_none_or(|_| people < 5.0 || is_someone) && self.is_small(people)
        {
            self.flag(Derivable, place, || {
                format!("has a share that gives away a count of about {}", people.round())
            });
        }
    }

    /// A count with its share gives the size of its group, and so how many are not counted.
    pub(super) fn complement(&mut self, place: Place, count: u64, share: Share) {
        if share.value == 1.0 && count > 0 {
            self.whole_group(
                place,
                self.reading.role(place) != Role::Count
                    && mentions(&self.reading.headings[place.1], Word::Event),
            );
        } else if share.value > 0.0 && share.value < 1.0 && !self.is_small(count as f64) {
            self.gives_away(place, count as f64 / share.value - count as f64, false);
        }
    }

    /// plink counts alleles beside a frequency, and people beside an effect.
    pub(super) fn alleles(&mut self, column: usize, shares: &[(usize, Number)], counts: &[usize]) {
        let reading = &self.reading;
        // `AF_case` is among `N_cases`.
        let group = |column: usize| {
            let says = |list| names::mentions(&reading.headings[column], list);
            [says("case cases a aff"), says("control controls ctrl ctrls u unaff")]
        };
        let own = counts
            .iter()
            .copied()
            .find(|it| group(*it) == group(column) && group(column).contains(&true));
        let size = own
            .or(counts.iter().copied().find(|it| reading.columns[*it] == Meaning::Size))
            .or(counts.last().copied());
        let are_alleles = size.is_some_and(|it| {
            names::mentions(&reading.headings[it], "ct an allele alleles nchrobs")
        }) && !reading
            .columns
            .iter()
            .any(|it| matches!(it, Meaning::Estimate | Meaning::Symbol));
        let stated = reading.table.sizes.first().copied();
        for (row, number) in shares {
            let rarer = Share::of(*number, 1.0).value.min(1.0 - Share::of(*number, 1.0).value);
            match size.and_then(|it| self.reading.count((*row, it))).or(stated) {
                Some(size) if rarer > 0.0 => self.gives_away(
                    (*row, column),
                    rarer * size as f64 * if are_alleles { 1.0 } else { 2.0 },
                    false,
                ),
                None if rarer < COMMON / 5.0 => self.doubt(
                    (*row, column),
                    "is the frequency of a rare allele, and nothing says among how many",
                ),
                _ => {}
            }
        }
    }

    /// The mean of a yes or no is a share. It is one if it makes a whole number of people.
    pub(super) fn means(&mut self, column: usize, counts: &[usize]) {
        for place @ (row, _) in self.reading.down(column) {
            let reading = &self.reading;
            if reading.role(place) != Role::Estimate
                || !matches!(reading.meaning(place), Meaning::Mean | Meaning::Measure)
            {
                continue;
            }
            let Some(mean) =
                reading.cell(place).lead().filter(|it| it.value > 0.0 && it.value <= 1.0)
            else {
                continue;
            };
            if mean.value == 1.0 {
                let is_share =
                    |it| reading.cell(it).lead().is_none_or(|it| (0.0..=1.0).contains(&it.value));
                let is_named = names::mentions(&reading.headings[column], "mean avg average");
                if is_named && reading.down(column).take(100).all(is_share) {
                    self.whole_group(place, true);
                }
                continue;
            }
            let beside = || counts.iter().find_map(|it| reading.count((row, *it)));
            let total = || self.total(self.totals_of(column, row).first()?.0).map(|it| it as u64);
            // In a list of names and values, any of the counts may be what it is a share of.
            let is_list = reading.figures.len() == 1 && reading.rows[row] == Meaning::Mean;
            let listed = reading.down(column).take(if is_list { NEAREST } else { 0 });
            let sizes = beside()
                .or_else(total)
                .into_iter()
                .chain(listed.filter_map(|it| reading.count(it)));
            let people = sizes.map(|size| {
                (mean.value.min(1.0 - mean.value) * size as f64, mean.slack() * size as f64)
            });
            let whole = people.filter(|(people, slack)| {
                (people - people.round()).abs() <= slack + 1e-6 && people.round() > 0.0
            });
            if let Some(people) = whole.map(|it| it.0).reduce(f64::min) {
                self.gives_away(place, people, false);
            }
        }
    }
}
