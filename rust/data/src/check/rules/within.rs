//! Counts that lie within others, so that those who are left over are a count too.

use super::sums::MOST_STATED;
use super::{Examination, Relation, Total, Variables};
use crate::check::meaning::{Meaning, Word, is_any, mentions};
use crate::check::table::Place;
use crate::names;

impl Examination<'_> {
    /// Where each variable has its own count, the greatest is everyone, and the rest miss some.
    pub(super) fn non_missing(&mut self, columns: &[usize], variables: &Variables) {
        let reading = &self.reading;
        let mut lines = Vec::new();
        for column in columns {
            let is_variable = |place: &Place| variables.has(&reading.row_name(place.0));
            let places = Vec::from_iter(reading.down(*column));
            let is_described =
                places.iter().filter(|it| is_variable(it)).count() * 2 > places.len();
            lines.extend(
                (is_described && !names::mentions(&reading.headings[*column], "missing unique"))
                    .then_some(places),
            );
        }
        for row in reading.table.rows().filter(|row| reading.rows[*row] == Meaning::Size) {
            let is_described = columns.iter().any(|it| reading.columns[*it] == Meaning::Measure);
            lines.extend(is_described.then(|| columns.iter().map(|it| (row, *it)).collect()));
        }
        for line in lines {
            let Some(most) = line.iter().copied().max_by_key(|it| self.reading.count(*it)) else {
                continue;
            };
            for place in line
                .into_iter()
                .filter(|it| self.reading.count(*it) < self.reading.count(most))
                .collect::<Vec<_>>()
            {
                self.add(vec![place], Total::Cell(most), Relation::Subset);
            }
        }
    }

    /// In sentences, a count that speaks of everyone holds those that follow it.
    pub(super) fn between_statements(&mut self) {
        let (reading, statements) = (&self.reading, &self.reading.table.statements);
        let counted =
            Vec::from_iter((0..statements.len()).filter(|row| reading.count((*row, 1)).is_some()));
        let speaks = |row: usize, kind| mentions(reading.table.text((row, 0)), kind);
        let is_everyone = |row: usize| {
            speaks(row, Word::Total)
                || speaks(row, Word::Step)
                || names::mentions(
                    reading.table.text((row, 0)),
                    "of among loaded observations obs entries rows cohort",
                )
        };
        let mut pairs = Vec::new();
        for (at, row) in counted.iter().copied().enumerate() {
            let earlier = counted[..at].iter().rev().take(MOST_STATED).copied();
            let is_larger = |other: &usize| reading.count((*other, 1)) > reading.count((row, 1));
            let holds = |other: &usize| {
                statements[*other].meaning == Meaning::Size
                    && (is_everyone(*other) || statements[row].meaning != Meaning::Size)
                    || speaks(row, Word::Step) && !speaks(*other, Word::Removal)
            };
            let wholes = earlier.filter(|other| {
                is_larger(other)
                    && holds(other)
                    && !(statements[row].is_entry
                        && statements[*other].is_entry
                        && self.is_total_row(*other))
            });
            pairs.extend(wholes.take(3).map(|other| (row, other, speaks(row, Word::Step))));
            // As in `9812 -> 9804 rows`.
            let quote = &statements[row].quote;
            let is_change = ["->", "→", "=>"].iter().any(|it| quote.contains(it))
                || names::mentions(quote, "from") && names::mentions(quote, "to");
            let before = at.checked_sub(1).map(|it| counted[it]);
            if let Some(before) =
                before.filter(|it| is_change && statements[*it].line == statements[row].line)
            {
                pairs.push(if is_larger(&before) {
                    (row, before, true)
                } else {
                    (before, row, true)
                });
            }
        }
        let lists = counted
            .iter()
            .enumerate()
            .filter(|(_, row)| statements[**row].meaning == Meaning::Size)
            .map(|(at, row)| {
                let is_listed = |it: &&usize| {
                    statements[**it].line == statements[*row].line
                        && reading.count((**it, 1)) < reading.count((*row, 1))
                };
                (
                    Vec::from_iter(
                        counted[at + 1..].iter().take_while(is_listed).map(|it| (*it, 1)),
                    ),
                    *row,
                )
            });
        // On lines of their own, they are its parts only if they nearly make it up.
        let below = counted.iter().enumerate().filter_map(|(at, row)| {
            let mut left =
                reading.count((*row, 1)).filter(|_| statements[*row].meaning == Meaning::Size)?;
            let fits = |it: &&usize| {
                let rest = reading.count((**it, 1)).and_then(|count| left.checked_sub(count));
                statements[**it].is_entry && rest.inspect(|rest| left = *rest).is_some()
            };
            let parts = counted[at + 1..].iter().take(MOST_STATED).take_while(fits);
            let parts = Vec::from_iter(parts.map(|it| (*it, 1)));
            (left as f64 <= self.limit()).then_some((parts, *row))
        });
        for (parts, row) in Vec::from_iter(lists.chain(below).filter(|(parts, _)| parts.len() > 1))
        {
            self.add(parts, Total::Cell((row, 1)), Relation::Partition);
        }
        for (part, whole, is_step) in pairs {
            self.add(
                vec![(part, 1)],
                Total::Cell((whole, 1)),
                if is_step { Relation::Step } else { Relation::Subset },
            );
        }
    }

    /// `cases_male` lies within `cases`, and `Ischaemic stroke` within `Any stroke`. Of two columns
    /// that are not named as groups, so may one that is never the greater.
    pub(super) fn find_subsets(&mut self, columns: &[usize]) {
        let (reading, table) = (&self.reading, self.reading.table);
        let (mut subsets, mut doubts) = (Vec::new(), Vec::new());
        let is_summed = |place: Place| self.sums.iter().any(|sum| sum.parts.contains(&place));
        let headings = Vec::from_iter(columns.iter().map(|it| telling(&reading.headings[*it])));
        let is_open = |at: usize| {
            let heading = &reading.headings[columns[at]];
            matches!(reading.columns[columns[at]], Meaning::Unknown | Meaning::Count)
                && table.levels(columns[at]).len() == 1
                && !mentions(heading, Word::Level)
                && !heading.contains(|c: char| c.is_numeric())
                && heading.len() > 3
        };
        for (part, whole) in pairs(columns.len().min(MOST_STATED)) {
            let cells = |row| ((row, columns[part]), (row, columns[whole]));
            let left = |row| self.remainder(&[cells(row).0], Total::Cell(cells(row).1));
            if !table.rows().filter_map(left).all(|left| left >= 0.0) {
            } else if narrows(&headings[part], &headings[whole]) {
                subsets.extend(table.rows().map(cells));
            } else if part == whole + 1 && is_open(part) && is_open(whole) {
                let is_close =
                    |row: &usize| left(*row).is_some_and(|it| it > 0.0 && self.is_small(it));
                doubts.extend(
                    table
                        .rows()
                        .find(is_close)
                        .map(|row| cells(row).0)
                        .filter(|it| !is_summed(*it)),
                );
            }
        }
        let name = |row| match table.statements.is_empty() {
            true => telling(&reading.row_name(row)),
            false => telling(table.text((row, 0))),
        };
        let names = Vec::from_iter(table.rows().take(MOST_STATED).map(name));
        for (part, whole) in pairs(names.len()).filter(|(a, b)| narrows(&names[*a], &names[*b])) {
            subsets.extend(columns.iter().map(|column| ((part, *column), (whole, *column))));
        }
        for (part, whole) in subsets {
            if self.reading.count(part) != self.reading.count(whole)
                || self.reading.count(part).is_none()
            {
                self.add(vec![part], Total::Cell(whole), Relation::Subset);
            }
        }
        for place in doubts {
            self.doubt(place, "is a little less than the count before it: if it is a part of that, the rest is a small count");
        }
    }
}

fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(move |a| (0..count).map(move |b| (a, b))).filter(|(a, b)| a != b)
}

/// The words that say who is counted.
fn telling(name: &str) -> Vec<String> {
    let mut words = names::words(name);
    words.retain(|word| word != "any" && !is_any(word, &[Word::Size, Word::Total]) && word != "of");
    words
}

/// It has all of the other's words and more, and denies none of them.
fn narrows(part: &[String], whole: &[String]) -> bool {
    let denies = |word: &String| {
        heartwood_protocol::is_in("no non not un without never former ex pre", word)
            && !whole.contains(word)
    };
    whole.iter().any(|word| word.len() > 3)
        && part.len() > whole.len()
        && whole.iter().all(|word| part.contains(word))
        && !part.iter().any(denies)
}
