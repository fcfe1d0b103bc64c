//! The file of a dataset's rare values: a table of offsets, and then the entries in order.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Ends in the format's version.
const MAGIC: [u8; 8] = *b"HWval\0\0\x01";
const BUCKET_BITS: u32 = 14;
const BUCKETS: usize = 1 << BUCKET_BITS;
const TOTALS: usize = 256;
/// The mark, the number of rows, the number of tables that could not be read, and the totals.
const FIRST_OFFSET: usize = 3 + TOTALS;
const HEADER_WORDS: usize = FIRST_OFFSET + BUCKETS + 1;
/// Holders are counted no further, and a value that so many have is seldom kept.
pub(super) const COMMON: u64 = 63;

/// From the least telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// A rare level, or a date. A summary's labels are made of these.
    Level,
    /// A measurement, a long number or free text.
    Record,
    Name,
    Identifier,
}

/// 56 bits of hash, then 2 for its kind and 6 for how many have it.
#[derive(Clone, Copy)]
pub(super) struct Entry(pub u64);

impl Entry {
    pub(super) fn key(hash: u64) -> u64 {
        (hash ^ hash >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) & !0xff
    }

    pub(super) fn new(key: u64, kind: Kind, holders: u64) -> Self {
        Self(key | (kind as u64) << 6 | holders.min(COMMON))
    }

    pub(super) fn kind(self) -> Kind {
        [Kind::Level, Kind::Record, Kind::Name, Kind::Identifier][(self.0 >> 6 & 3) as usize]
    }

    pub(super) fn holders(self) -> u64 {
        self.0 & COMMON
    }
}

fn bucket(key: u64) -> usize {
    (key >> (64 - BUCKET_BITS)) as usize
}

pub(super) struct Writer {
    file: BufWriter<File>,
    sizes: Vec<u64>,
}

impl Writer {
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        let mut file = BufWriter::new(File::create(path)?);
        file.write_all(&vec![0; HEADER_WORDS * 8]).map(|()| Self { file, sizes: vec![0; BUCKETS] })
    }

    /// In order.
    pub(super) fn add(&mut self, entry: Entry) -> io::Result<()> {
        self.sizes[bucket(entry.0)] += 1;
        self.file.write_all(&entry.0.to_le_bytes())
    }

    pub(super) fn finish(mut self, rows: u64, unread: u64, mut totals: Vec<u64>) -> io::Result<()> {
        let ends = self.sizes.iter().scan(0, |end, size| Some((*end += size, *end).1));
        self.file.rewind()?;
        totals.resize(TOTALS, 0);
        let counts = [u64::from_le_bytes(MAGIC), rows, unread].into_iter().chain(totals);
        for word in counts.chain([0]).chain(ends) {
            self.file.write_all(&word.to_le_bytes())?;
        }
        self.file.into_inner()?.sync_all()
    }
}

pub(crate) struct Index {
    pub(super) file: File,
    /// It is of a query's result, which is only a part of its source.
    pub(super) is_result: bool,
    pub(super) counts_people: bool,
    /// In all its tables. No count of anything in it is greater.
    pub rows: u64,
    /// Every table that has a stand-in could be read again.
    pub is_whole: bool,
    /// How many rows each table has, and how many participants there are.
    pub totals: Vec<u64>,
}

impl Index {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut index = Self {
            file: File::open(path)?,
            is_result: false,
            counts_people: false,
            rows: 0,
            is_whole: false,
            totals: Vec::new(),
        };
        match index.words(0, FIRST_OFFSET as u64)?[..] {
            [mark, rows, unread, ref totals @ ..] if mark.to_le_bytes() == MAGIC => {
                index.totals.extend(totals.iter().filter(|it| **it > 0));
                (index.rows, index.is_whole) = (rows, unread == 0)
            }
            _ => return Err(io::Error::other("it is in a format that this version does not know")),
        }
        Ok(index)
    }

    /// Calls `found` for each of `wanted` that it holds. They are in the order of their keys.
    pub(super) fn find<T>(
        &self,
        wanted: &[T],
        key: impl Fn(&T) -> u64,
        mut found: impl FnMut(&T, Entry),
    ) -> io::Result<()> {
        for run in wanted.chunk_by(|a, b| bucket(key(a)) == bucket(key(b))) {
            let ends = self.words((FIRST_OFFSET + bucket(key(&run[0]))) as u64, 2)?;
            let entries = self.words(
                HEADER_WORDS as u64 + ends[0],
                ends[1].saturating_sub(ends[0]).min(1 << 26),
            )?;
            for each in run {
                if let Ok(at) = entries.binary_search_by_key(&key(each), |entry| entry & !0xff) {
                    found(each, Entry(entries[at]));
                }
            }
        }
        Ok(())
    }

    fn words(&self, first: u64, count: u64) -> io::Result<Vec<u64>> {
        let mut bytes = vec![0; count as usize * 8];
        self.file.read_exact_at(&mut bytes, first.saturating_mul(8))?;
        Ok(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect())
    }
}
