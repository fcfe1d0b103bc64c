//! Whose each row of a batch could be, and counting how many have something.

/// Each is a bit of a [`KeySet`], and of what [`Sharers`] remember.
pub(crate) const MOST_KEYS: usize = 16;

pub(crate) type KeySet = u16;

pub(crate) struct Owners<'a> {
    /// For each column that could say whose a row is, the hash of its value in each row.
    pub hashes: &'a [Vec<u64>],
    /// Those that count, on what has been seen so far. The set only grows, and one that joins it late
    /// makes a value seem rarer than it is.
    pub counted: KeySet,
    /// How many are enough.
    pub shared_by: usize,
}

impl Owners<'_> {
    pub(super) fn keys(&self) -> impl Iterator<Item = usize> + use<> {
        members(self.counted)
    }

    pub(super) fn of(&self, key: usize, row: usize) -> u32 {
        self.hashes[key][row] as u32
    }
}

fn members(mut set: KeySet) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let key = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(key)
    })
}

/// Who has one value. Two whose hashes are alike count as one.
#[derive(Default)]
pub(super) struct Sharers {
    pub rows: u64,
    /// Hashes, with the number of their key in the lowest bits.
    seen: Vec<u32>,
    /// The keys by which they are enough.
    enough: KeySet,
}

impl Sharers {
    /// Returns whether they were enough already.
    #[inline]
    pub(super) fn add(&mut self, row: usize, owners: &Owners) -> bool {
        self.rows += 1;
        self.are_enough(owners.counted) || {
            self.remember(row, owners);
            false
        }
    }

    fn remember(&mut self, row: usize, owners: &Owners) {
        for key in members(owners.counted & !self.enough) {
            let owner = owners.of(key, row) << MOST_KEYS.ilog2() | key as u32;
            if self.seen.contains(&owner) {
                continue;
            }
            self.seen.push(owner);
            let is_of_key = |seen: &u32| *seen as usize % MOST_KEYS == key;
            if self.seen.iter().filter(|seen| is_of_key(seen)).count() >= owners.shared_by {
                self.enough |= 1 << key;
                self.seen.retain(|seen| !is_of_key(seen));
                self.seen.shrink_to_fit();
            }
        }
    }

    #[inline]
    pub(super) fn are_enough(&self, counted: KeySet) -> bool {
        self.enough & counted == counted
    }
}
