//! A column's range, without its extremes: enough participants are at or beyond each end.

use crate::columns::owners::{KeySet, Owners};

pub(super) struct Range {
    /// Of the values turned negative, and of the values.
    tails: [Tail; 2],
    counted: KeySet,
}

struct Tail {
    /// For each key, the owners of the greatest values with the greatest of each, from the least.
    greatest: Vec<Vec<(f64, u32)>>,
    /// By every key, enough have this or more.
    end: f64,
}

impl Default for Range {
    fn default() -> Self {
        let tail = || Tail { greatest: Vec::new(), end: f64::NEG_INFINITY };
        Self { tails: [tail(), tail()], counted: 0 }
    }
}

impl Range {
    /// Before each batch.
    pub(super) fn count_by(&mut self, counted: KeySet) {
        if std::mem::replace(&mut self.counted, counted) != counted {
            self.tails.iter_mut().for_each(|tail| tail.end = f64::NEG_INFINITY);
        }
    }

    #[inline]
    pub(super) fn see(&mut self, value: f64, row: usize, owners: &Owners) {
        for (tail, value) in self.tails.iter_mut().zip([-value, value]) {
            if value > tail.end {
                tail.see(value, row, owners);
            }
        }
    }

    pub(super) fn ends(&self, counted: KeySet) -> Option<(f64, f64)> {
        let (low, high) = (-self.tails[0].end, self.tails[1].end);
        (self.counted == counted && low <= high && (high - low).is_finite()).then_some((low, high))
    }
}

impl Tail {
    fn see(&mut self, value: f64, row: usize, owners: &Owners) {
        self.greatest.resize_with(owners.hashes.len(), Vec::new);
        self.end = f64::INFINITY;
        for key in owners.keys() {
            let (greatest, owner) = (&mut self.greatest[key], owners.of(key, row));
            let own = greatest.iter().position(|(_, other)| *other == owner);
            let outdone = own.or((greatest.len() == owners.shared_by).then_some(0));
            if outdone.is_none_or(|at| greatest[at].0 < value) {
                outdone.map(|at| greatest.remove(at));
                greatest.insert(greatest.partition_point(|it| it.0 < value), (value, owner));
            }
            let is_full = greatest.len() == owners.shared_by;
            self.end = self.end.min(if is_full { greatest[0].0 } else { f64::NEG_INFINITY });
        }
    }
}

/// Rounds each end inwards, to a multiple of 5 in its second digit or in that of the width.
pub(super) fn coarsen((low, high): (f64, f64), is_whole: bool) -> Option<(f64, f64)> {
    let power = |size: f64| size.abs().log10().floor() as i32;
    let round = |end: f64, inwards: fn(f64) -> f64| {
        let power = power(end).min(power(high - low)).max(power(end).saturating_sub(2)).max(-12);
        match power {
            ..=0 if is_whole => inwards(end),
            ..=0 => inwards(end * 2.0 * 10f64.powi(-power)) / (2.0 * 10f64.powi(-power)),
            _ => inwards(end * 2.0 / 10f64.powi(power)) * 10f64.powi(power) / 2.0,
        }
    };
    // Adding zero takes the sign off one.
    Some((round(low, f64::ceil) + 0.0, round(high, f64::floor) + 0.0))
        .filter(|(low, high)| low < high)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_end_is_coarse_and_never_further_out_than_it_was() {
        assert_eq!(coarsen((23.0, 87.0), true), Some((25.0, 85.0)));
        assert_eq!(coarsen((1923.0, 1987.0), true), Some((1925.0, 1985.0)));
        assert_eq!(coarsen((12.3, 58_213.0), false), Some((15.0, 55_000.0)));
        assert_eq!(coarsen((-0.87, 0.0), false), Some((-0.85, 0.0)));
        assert_eq!(coarsen((0.0, 7.0), true), Some((0.0, 7.0)));
        assert_eq!(coarsen((58_213.771, 58_213.779), false), None);
    }

    #[test]
    fn one_participant_s_many_rows_do_not_move_an_end() {
        let rows = (0..100).map(|n| (n, n as f64)).chain((0..500).map(|n| (7, 1e3 + f64::from(n))));
        let (people, values): (Vec<u64>, Vec<f64>) = rows.unzip();
        let (owners, mut range) =
            (Owners { hashes: &[people], counted: 1, shared_by: 21 }, Range::default());
        range.count_by(1);
        values.iter().enumerate().for_each(|(row, value)| range.see(*value, row, &owners));
        assert_eq!(range.ends(1), Some((20.0, 80.0)));
    }
}
