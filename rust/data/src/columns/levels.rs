//! The values that repeat in a column, in bounded memory. Forgetting one only makes it seem rarer.

use foldhash::HashMap;

use crate::columns::owners::{KeySet, Owners, Sharers};

const MOST: usize = 30_000;
const LEVEL_BYTES: usize = 200;

#[derive(Default)]
pub(super) struct Levels {
    /// By a hash of the text, or by the bits of a number.
    seen: HashMap<u64, Seen>,
    has_forgotten: bool,
}

pub(super) struct Seen {
    pub text: Box<[u8]>,
    /// NaN unless it is a number.
    pub value: f64,
    pub sharers: Sharers,
}

impl Levels {
    #[inline]
    pub(super) fn get(&mut self, key: u64) -> Option<&mut Seen> {
        self.seen.get_mut(&key)
    }

    /// Returns whether the column is still worth watching.
    pub(super) fn add(
        &mut self,
        key: u64,
        (text, value): (&[u8], f64),
        row: usize,
        owners: &Owners,
    ) -> bool {
        if text.len() > LEVEL_BYTES {
            self.has_forgotten = true;
            return true;
        }
        let mut sharers = Sharers::default();
        sharers.add(row, owners);
        self.seen.insert(key, Seen { text: text.into(), value, sharers });
        self.len() < MOST || self.thin(owners.counted)
    }

    /// Forgets the rarer half. Returns whether the column is still worth watching, which it is not if
    /// its values hardly repeat, or if they are all common and go on coming.
    pub(super) fn thin(&mut self, counted: KeySet) -> bool {
        let (before, mut rows) = (self.len(), Vec::from_iter(self.all().map(|it| it.sharers.rows)));
        let repeats = rows.iter().sum::<u64>() * 4 > before as u64 * 5;
        let median = *rows.select_nth_unstable(before / 2).1;
        self.seen.retain(|_, it| it.sharers.rows > median || it.sharers.are_enough(counted));
        self.seen.shrink_to_fit();
        self.has_forgotten = true;
        repeats && self.len() * 10 < before * 9
    }

    pub(super) fn len(&self) -> usize {
        self.seen.len()
    }

    /// How many values the column has had, if that is known.
    pub(super) fn count(&self) -> Option<usize> {
        (!self.has_forgotten).then_some(self.len())
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Seen> {
        self.seen.values()
    }
}

/// To the nearest five, or to the nearest one below ten.
pub(super) fn coarse_percent(part: u64, whole: u64) -> u8 {
    match part as f64 * 100.0 / whole.max(1) as f64 {
        exact @ ..10.0 if exact >= 1.0 => exact.round() as u8,
        exact => (exact / 5.0).round() as u8 * 5,
    }
}
