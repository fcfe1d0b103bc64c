//! Totals that nothing in a table names as such. The original shows which sums hold exactly, and a
//! copy is made as if every reader knew of each.

use std::collections::HashSet;

use crate::check::rules::{Examination, Relation, Sum, Total};
use crate::check::table::Place;

/// Of counts next to each other, that are tried as the parts of a total.
const LONGEST_RUN: usize = 30;

pub(super) fn find(examined: &Examination, known: &[u64]) -> Vec<Sum> {
    let (reading, mut found) = (&examined.reading, Vec::<Sum>::new());
    let count = |place: &Place| reading.count(*place);
    let is_small = |place: &Place| {
        count(place).is_some_and(|it| it > 0 && examined.rule.small().contains(&it))
    };
    let mut listed = HashSet::<_>::from_iter(
        examined
            .sums
            .iter()
            .filter(|it| it.relation == Relation::Partition)
            .map(|it| it.parts.clone()),
    );
    let mut add = |parts: &[Place], total: u64| {
        if listed.insert(parts.to_vec()) {
            let (total, relation) = (Total::Stated(total), Relation::Guess);
            found.push(Sum { parts: parts.to_vec(), total, relation });
        }
    };
    // A count that is the sum of all the others in its row or its column.
    let rows =
        reading.table.rows().map(|row| Vec::from_iter(reading.figures.iter().map(|it| (row, *it))));
    for mut line in rows.chain(reading.figures.iter().map(|it| reading.down(*it).collect())) {
        line.retain(|it| count(it).is_some());
        let all: u64 = line.iter().filter_map(count).sum();
        let total = line.iter().position(|it| count(it).is_some_and(|it| 2 * it == all));
        if let Some(total) = total.filter(|_| line.len() > 2) {
            line.remove(total);
            add(&line, all / 2);
        }
    }
    for small @ (row, column) in reading.places().filter(is_small) {
        let down = Vec::from_iter(reading.down(column).filter(|it| count(it).is_some()));
        let beside = reading.figures.iter().map(|it| (row, *it));
        let beside = Vec::from_iter(beside.filter(|it| count(it).is_some()));
        for line in [&down, &beside] {
            let at = line.iter().position(|it| *it == small).unwrap_or_default();
            let near = at.saturating_sub(LONGEST_RUN)..line.len().min(at + LONGEST_RUN);
            let sum = |from: usize, to: usize| line[from..to].iter().filter_map(count).sum::<u64>();
            for (start, end) in
                (near.start..=at).flat_map(|a| (at + 1..=near.end).map(move |b| (a, b)))
            {
                let total = sum(start, end);
                // The count next to them, or all that are on one side of them.
                let others = [
                    (start.saturating_sub(1), start),
                    (end, near.end.min(end + 1)),
                    (near.start, start),
                    (end, near.end),
                ];
                let is_total = others.iter().any(|(from, to)| sum(*from, *to) == total)
                    || known.contains(&total)
                    || examined.sizes.contains(&total);
                if end - start > 1 && is_total && total > examined.limit() as u64 {
                    add(&line[start..end], total);
                }
            }
        }
        // The levels of another variable add up to the same.
        let sum = |parts: &[Place]| parts.iter().map(count).sum::<Option<u64>>();
        let runs = Vec::from_iter(examined.runs(column));
        if let Some(own) = runs.iter().find(|run| run.len() > 1 && run.contains(&small))
            && let Some(total) = sum(own)
            && (known.contains(&total)
                || runs.iter().filter(|run| sum(run) == Some(total)).count() > 1)
        {
            add(own, total);
        }
    }
    found
}
