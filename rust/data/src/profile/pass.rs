//! Going through a table once. One thread reads batches, and others share out each batch's columns.

use std::io;
use std::sync::mpsc;

use foldhash::HashSet;
use rayon::prelude::*;

use crate::columns::batch::Batch;
use crate::columns::column::Column;
use crate::columns::keys::{Keys, MANY};
use crate::columns::owners::{KeySet, Owners};
use crate::columns::tally::Tally;
use crate::formats::{Reading, Source};
use crate::identifiers::Index;
use crate::profile::people::People;

/// Past so many levels in a table, the columns that have most forget their rarer ones.
const HELD_LEVELS: usize = 200_000;
const LEAST_HELD: usize = 32;

pub(crate) struct Pass {
    pub identifiers: Index,
    /// How many have to share a level for it to be offered.
    pub shared_by: usize,
    threads: rayon::ThreadPool,
}

/// It is told how much of a table has been read, and says whether to go on.
pub(crate) type Progress<'a> = &'a dyn Fn(f64) -> bool;

pub(super) struct Seen {
    pub columns: Vec<Column>,
    pub people: People,
    pub note: Option<&'static str>,
}

struct Watch<'a> {
    keys: &'a Keys,
    names: &'a [String],
    shared_by: usize,
    identifiers: &'a mut Index,
    tallies: Vec<Tally>,
    people: People,
    /// The first values of each of the keys that are counted.
    values: Vec<HashSet<u64>>,
    counted: KeySet,
    /// The first of the columns that are being read, and how many of their rows have been.
    place: (usize, u64),
}

impl Pass {
    pub(crate) fn new(identifiers: Index, shared_by: usize) -> io::Result<Self> {
        Ok(Self { identifiers, shared_by, threads: crate::threads::pool()? })
    }

    pub(super) fn read(
        &mut self,
        source: &mut Source,
        keys: &Keys,
        progress: Progress,
    ) -> io::Result<Seen> {
        let Source { first_rows: first, declared, renamed, rows, .. } = source;
        let mut declared = declared.drain(..);
        let tally = |at| {
            let mut declared = declared.next().unwrap_or_default();
            // A sample's label would name it again.
            declared.label.take_if(|_| renamed.binary_search(&at).is_ok());
            Tally::new(first, at, keys.person(first, at), declared)
        };
        let mut watch = Watch {
            keys,
            names: &first.names,
            shared_by: self.shared_by,
            identifiers: &mut self.identifiers,
            tallies: (0..first.names.len()).map(tally).collect(),
            people: People::new(first),
            values: vec![HashSet::default(); keys.counted.len()],
            counted: 0,
            place: (0, 0),
        };
        let mut beside =
            Vec::from_iter(keys.counted.iter().map(|key| key.at).chain(watch.people.columns()));
        beside.sort_unstable();
        beside.dedup();
        let (mut note, mut watched) = (None, Ok(()));
        let read = self.threads.in_place_scope(|scope| {
            let (sender, batches) = mpsc::sync_channel::<Batch>(1);
            scope.spawn(|_| watched = batches.into_iter().try_for_each(|batch| watch.see(&batch)));
            rows(Reading::Whole(&beside), &mut |batch| {
                note = note.or(batch.note);
                let goes_on = progress(batch.done) && sender.send(batch).is_ok();
                if goes_on { Ok(()) } else { Err(io::ErrorKind::ConnectionAborted.into()) }
            })
        });
        watched.and(read)?;
        let Watch { tallies, people, counted, .. } = watch;
        let columns = tallies.into_iter().map(|tally| tally.finish(counted.max(1), self.shared_by));
        Ok(Seen { columns: columns.collect(), people, note })
    }
}

impl Watch<'_> {
    fn see(&mut self, batch: &Batch) -> io::Result<()> {
        let (keys, fresh) = (self.keys, batch.fresh.clone());
        let before = if self.place.0 == fresh.start { self.place.1 } else { 0 };
        self.place = (fresh.start, before + batch.rows() as u64);
        let mut hashes: Vec<_> = keys.counted.par_iter().map(|key| batch.hashes(key.at)).collect();
        for (key, (values, hashes)) in self.values.iter_mut().zip(&hashes).enumerate() {
            let mut hashes = hashes.iter().filter(|hash| **hash != 0);
            while let Some(hash) = hashes.next().filter(|_| values.len() <= MANY) {
                values.insert(*hash);
            }
            let counts = keys.counts(key, &self.names[keys.counted[key].at], values.len());
            self.counted |= KeySet::from(counts) << key;
        }
        // With no participant, rows are counted too.
        let own =
            keys.counted.iter().position(|key| Some(key.at) == keys.participant).unwrap_or_else(
                || {
                    self.counted |= 1 << hashes.len();
                    hashes.push((before + 1..=self.place.1).collect());
                    hashes.len() - 1
                },
            );
        let owners = Owners { hashes: &hashes, counted: self.counted, shared_by: self.shared_by };
        let index = || {
            if fresh.start == 0 {
                self.people.see(batch, &hashes[own]);
            }
            keys.indexed.iter().filter(|at| fresh.contains(at)).try_for_each(|at| {
                match keys.counted.iter().position(|key| key.at == *at) {
                    Some(key) => self.identifiers.note(&hashes[key]),
                    None => self.identifiers.note(&batch.hashes(*at)),
                }
            })
        };
        let tally = || {
            let tallies = self.tallies[fresh.clone()].par_iter_mut().zip(fresh.clone());
            tallies.for_each(|(tally, at)| tally.see(batch, at, &owners));
        };
        let ((), indexed) = rayon::join(tally, index);
        if self.tallies.iter().map(Tally::held).sum::<usize>() > HELD_LEVELS {
            let share = (HELD_LEVELS / self.tallies.len()).max(LEAST_HELD);
            self.tallies
                .iter_mut()
                .filter(|it| it.held() > share)
                .for_each(|it| it.thin(self.counted));
        }
        indexed
    }
}
