//! Which counts to hide where their sums are known exactly, as they are to the code that made them.
//!
//! A small count and one that is hidden to protect it look the same, since telling them apart would
//! narrow down both. `None` stands for a hidden count.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::process::ExitCode;

use serde::Deserialize;
use serde_json::json;

/// The counts from 1 to this are small.
#[derive(Clone, Copy, Deserialize)]
struct Limit(u64);

/// What a Skill's script asks, with its limit, on one line.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Question {
    Parts(Vec<u64>, u64),
    Crosstab(Vec<Vec<u64>>),
    Funnel(Vec<u64>),
}

/// Answers each line of standard input with one of standard output.
pub fn suppression_main() -> ExitCode {
    let answer = |line: io::Result<String>| {
        let (limit, question): (Limit, Question) = serde_json::from_str(&line?)?;
        let shown = match question {
            Question::Parts(counts, unlisted) => json!(limit.parts(&counts, unlisted)),
            Question::Crosstab(rows) => {
                json!(limit.crosstab(&rows).ok_or(io::ErrorKind::InvalidInput)?)
            }
            Question::Funnel(remaining) => json!(limit.funnel(&remaining)),
        };
        writeln!(io::stdout(), "{shown}")
    };
    io::stdin().lines().try_for_each(answer).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

impl Limit {
    fn is_small(self, count: u64) -> bool {
        (1..=self.0).contains(&count)
    }

    /// Counts that, with an `unlisted` remainder, add up to a total that is shown.
    fn parts(self, counts: &[u64], unlisted: u64) -> Vec<Option<u64>> {
        let mut hidden: BTreeSet<_> =
            (0..counts.len()).filter(|at| self.is_small(counts[*at])).collect();
        let mut total = unlisted + hidden.iter().map(|at| counts[*at]).sum::<u64>();
        for (count, at) in ascending(counts.iter().copied()) {
            // As many hidden parts as their total would each have to be 1.
            let is_exposed = self.is_small(total) || total > 0 && total == hidden.len() as u64;
            if is_exposed && count > 0 && hidden.insert(at) {
                total += count;
            }
        }
        counts
            .iter()
            .enumerate()
            .map(|(at, count)| (!hidden.contains(&at)).then_some(*count))
            .collect()
    }

    /// Each row's total, then its cells. The columns' totals are shown, and none is small. `None`
    /// unless the rows are of one length.
    ///
    /// The hidden cells form a rectangle, in which every column adds up to more than the limit. Any of
    /// them could then be larger than the limit without changing a figure that is shown.
    fn crosstab(self, rows: &[Vec<u64>]) -> Option<Vec<Vec<Option<u64>>>> {
        let width = rows
            .first()
            .map(Vec::len)
            .filter(|width| rows.iter().all(|row| row.len() == *width))?;
        let column = |at: usize| rows.iter().map(move |row| row[at]);
        if width == 1 {
            return Some(
                self.parts(&Vec::from_iter(column(0)), 0)
                    .into_iter()
                    .map(|count| vec![count; 2])
                    .collect(),
            );
        }
        let mut across: BTreeSet<_> =
            (0..width).filter(|at| column(*at).any(|count| self.is_small(count))).collect();
        if across.len() == 1 {
            across.extend(
                (0..width)
                    .filter(|at| !across.contains(at))
                    .min_by_key(|at| column(*at).sum::<u64>()),
            );
        }
        let mut down: BTreeSet<_> = (0..rows.len())
            .filter(|at| rows[*at].iter().any(|count| self.is_small(*count)))
            .collect();
        for &at in &across {
            let mut total: u64 = down.iter().map(|row| rows[*row][at]).sum();
            for (count, row) in ascending(column(at)) {
                if count > 0 && total <= self.0 && down.insert(row) {
                    total += count;
                }
            }
        }
        let within = |(at, row): (usize, &Vec<u64>)| {
            across.iter().filter(|_| down.contains(&at)).map(|column| row[*column]).sum()
        };
        let totals = self.parts(&Vec::from_iter(rows.iter().enumerate().map(within)), 0);
        let shown = rows.iter().zip(totals).enumerate().map(|(at, (row, total))| {
            let cell =
                |column| (!(down.contains(&at) && across.contains(&column))).then_some(row[column]);
            [total.map(|_| row.iter().sum())].into_iter().chain((0..width).map(cell)).collect()
        });
        Some(shown.collect())
    }

    /// Counts that never rise. No two of those that are shown differ by a small count.
    ///
    /// The last is the result, so it is the last to be hidden, and after it the first.
    fn funnel(self, remaining: &[u64]) -> Vec<Option<u64>> {
        let mut shown = vec![0];
        for &count in
            remaining.last().into_iter().chain(remaining.first()).chain(remaining.iter().rev())
        {
            if !shown.iter().any(|other| self.is_small(count.abs_diff(*other))) {
                shown.push(count);
            }
        }
        remaining.iter().map(|count| shown.contains(count).then_some(*count)).collect()
    }
}

/// Each count with its place.
fn ascending(counts: impl Iterator<Item = u64>) -> BTreeSet<(u64, usize)> {
    counts.zip(0..).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    const LIMIT: Limit = Limit(3);

    /// Every way to give `length` counts a value below `end`.
    fn worlds(end: u64, length: u32) -> Vec<Vec<u64>> {
        (0..end.pow(length))
            .map(|number| (0..length).map(|place| number / end.pow(place) % end).collect())
            .collect()
    }

    /// For each small count, some world with another value there has the same shown figures.
    fn assert_none_derivable(
        worlds: &[Vec<u64>],
        figures: impl Fn(&[u64]) -> Vec<u64>,
        show: impl Fn(&[u64]) -> Vec<Option<u64>>,
        is_tested: impl Fn(&[u64]) -> bool,
    ) {
        let (all, mut by_mask) =
            (Vec::from_iter(worlds.iter().map(|world| figures(world))), HashMap::new());
        for (world, own) in worlds.iter().zip(&all).filter(|(world, _)| is_tested(world)) {
            let shown = show(world);
            let mask = Vec::from_iter(shown.iter().map(Option::is_some));
            let masked = |figures: &[u64]| {
                Vec::from_iter(
                    figures.iter().zip(&mask).map(|(it, is_shown)| is_shown.then_some(*it)),
                )
            };
            assert_eq!(shown, masked(own));
            let alike = by_mask.entry(mask.clone()).or_insert_with(|| {
                let mut alike = HashMap::<_, Vec<_>>::new();
                worlds
                    .iter()
                    .zip(&all)
                    .for_each(|(other, its)| alike.entry(masked(its)).or_default().push(other));
                alike
            });
            for (at, count) in world.iter().enumerate().filter(|(_, count)| LIMIT.is_small(**count))
            {
                assert!(
                    alike[&shown].iter().any(|other| ![0, *count].contains(&other[at])),
                    "{world:?} {shown:?}"
                );
            }
            assert!(world.iter().any(|count| LIMIT.is_small(*count)) || !shown.contains(&None));
        }
    }

    #[test]
    fn no_small_part_follows_from_the_total() {
        let total = |world: &[u64]| world.iter().sum::<u64>();
        assert_none_derivable(
            &worlds(10, 4),
            |world| [&[total(world)], world].concat(),
            |world| [vec![Some(total(world))], LIMIT.parts(world, 0)].concat(),
            |world| world.iter().all(|count| *count < 8) && total(world) > LIMIT.0,
        );
    }

    #[test]
    fn no_small_step_follows_from_an_attrition_table() {
        let remaining =
            |world: &[u64]| Vec::from_iter((0..world.len()).map(|at| world[at..].iter().sum()));
        assert_none_derivable(
            &worlds(8, 4),
            remaining,
            |world| LIMIT.funnel(&remaining(world)),
            |world| world.iter().all(|count| *count < 6),
        );
    }

    #[test]
    fn no_small_cell_follows_from_the_margins() {
        for width in [2, 3] {
            let rows = |world: &[u64]| Vec::from_iter(world.chunks(width).map(<[u64]>::to_vec));
            let totals = |world: &[u64]| {
                Vec::from_iter((0..width).map(|at| world[at..].iter().step_by(width).sum::<u64>()))
            };
            let with_total = |row: Vec<u64>| [vec![row.iter().sum()], row].concat();
            assert_none_derivable(
                &worlds(LIMIT.0 + 3, 6),
                |world| {
                    totals(world)
                        .into_iter()
                        .chain(rows(world).into_iter().flat_map(with_total))
                        .collect()
                },
                |world| {
                    totals(world)
                        .into_iter()
                        .map(Some)
                        .chain(LIMIT.crosstab(&rows(world)).unwrap().concat())
                        .collect()
                },
                |world| {
                    world.iter().all(|count| [0, 1, 3, 4].contains(count))
                        && totals(world).iter().all(|total| *total > LIMIT.0)
                },
            );
        }
    }

    #[test]
    fn a_table_with_no_rows_or_ragged_ones_is_refused() {
        assert_eq!([LIMIT.crosstab(&[]), LIMIT.crosstab(&[vec![1, 2], vec![3]])], [None, None]);
    }
}
