//! A dataset's participant identifiers, as a file of hashes that goes into the index of its values.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

pub(crate) const FILE: &str = "identifiers";
/// Ends in the format's version.
const MAGIC: [u8; 8] = *b"HWid\0\0\0\x01";

/// 32 MB. It keeps nearly all repeats out of the file, and one that gets through does no harm.
const RECENT: usize = 1 << 22;

pub(crate) struct Index {
    file: BufWriter<File>,
    recent: Vec<u64>,
}

impl Index {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let mut file = BufWriter::new(File::create_new(path)?);
        file.write_all(&MAGIC).map(|()| Self { file, recent: vec![0; RECENT] })
    }

    /// 0 is no identifier.
    pub(crate) fn note(&mut self, hashes: &[u64]) -> io::Result<()> {
        // With no branch, the processor looks many up at once.
        let (mut new, mut count) = (vec![[0; 8]; hashes.len()], 0);
        for &hash in hashes {
            new[count] = hash.to_le_bytes();
            let before = std::mem::replace(&mut self.recent[hash as usize % RECENT], hash);
            count += usize::from((before != hash) & (hash != 0));
        }
        self.file.write_all(new[..count].as_flattened())
    }

    pub(crate) fn finish(self) -> io::Result<()> {
        self.file.into_inner()?.sync_all()
    }
}

pub(crate) fn each(path: &Path, mut take: impl FnMut(u64)) -> io::Result<()> {
    let (mut file, mut word) = (BufReader::new(File::open(path)?), [0; 8]);
    file.read_exact(&mut word)?;
    if word != MAGIC {
        return Err(io::Error::other("it is in a format that this version does not know"));
    }
    loop {
        match file.read_exact(&mut word) {
            Ok(()) => take(u64::from_le_bytes(word)),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}

/// FNV-1a, since it is stored. `17`, `017` and `17.0` are alike, as a table library makes them.
#[inline]
pub(crate) fn hash(value: &[u8]) -> u64 {
    let value = value.trim_ascii();
    let value = value.strip_suffix(b".0").unwrap_or(value);
    let bytes = value
        .iter()
        .filter(|byte| **byte != 0)
        .skip_while(|byte| **byte == b'0')
        .map(u8::to_ascii_lowercase);
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    hash ^ hash >> 32
}
