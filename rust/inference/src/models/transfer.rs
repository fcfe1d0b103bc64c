//! Moving a model's bytes, hashed on their way.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use heartwood_project::Space;
use heartwood_project::private::storage;
use heartwood_protocol::{Code, Diagnostic, Result};
use rustix::fs::OFlags;
use sha2::{Digest, Sha256};

use super::manifest::Hashed;
use crate::Meter;

#[derive(Default)]
pub(super) struct Tally {
    hash: Sha256,
    pub bytes: u64,
}

/// The source's own failure, which may be worth another try, or any other.
pub(super) enum TransferError {
    Source(io::Error),
    Other(Diagnostic),
}

impl Tally {
    pub(super) fn add(&mut self, bytes: &[u8]) {
        self.hash.update(bytes);
        self.bytes += bytes.len() as u64;
    }

    /// `target` is where `to` writes, for the message.
    pub(super) fn copy_hashed(
        &mut self,
        mut from: impl Read,
        (mut to, target): (impl Write, &Path),
        meter: &Meter,
    ) -> Result<(), TransferError> {
        let mut buffer = vec![0; 1 << 20];
        loop {
            let bytes = match from.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(length) => &buffer[..length],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(TransferError::Source(error)),
            };
            to.write_all(bytes).map_err(storage("write", target)).map_err(TransferError::Other)?;
            self.add(bytes);
            meter.advance(bytes.len() as u64).map_err(TransferError::Other)?;
        }
    }

    pub(super) fn of_file(path: &Path, meter: &Meter) -> Result<Self> {
        let (mut tally, file) = (Self::default(), File::open(path).map_err(storage("read", path))?);
        tally.copy_hashed(file, (io::sink(), path), meter).map_err(|spill| spill.reading(path))?;
        Ok(tally)
    }

    pub(super) fn named(self, name: &str) -> Hashed {
        Hashed {
            name: name.to_owned(),
            bytes: self.bytes,
            sha256: hex::encode(self.hash.finalize()),
        }
    }
}

impl TransferError {
    pub(super) fn reading(self, source: &Path) -> Diagnostic {
        match self {
            Self::Source(error) => storage("read", source)(error),
            Self::Other(error) => error,
        }
    }
}

/// Makes the file if need be. A link is not followed.
pub(super) fn append(path: &Path) -> Result<File> {
    let flags = OFlags::NOFOLLOW.bits().cast_signed();
    let opened =
        OpenOptions::new().create(true).append(true).mode(0o600).custom_flags(flags).open(path);
    opened.map_err(storage("write", path))
}

/// Writes all of `from` as the new file `name`.
pub(super) fn copy(
    from: impl Read,
    folder: &Path,
    name: &str,
    meter: &Meter,
) -> Result<Hashed, TransferError> {
    let (mut tally, path) = (Tally::default(), folder.join(name));
    tally.copy_hashed(from, (append(&path).map_err(TransferError::Other)?, &path), meter)?;
    Ok(tally.named(name))
}

/// Leaves some room for the record, which has to be written for anything to run.
pub(super) fn require_room(folder: &Path, bytes: u64) -> Result<()> {
    use heartwood_protocol::local::size;
    let (free, needed) =
        (Space::at(folder).free, bytes.saturating_add((bytes / 20).min(200_000_000)));
    if needed <= free {
        return Ok(());
    }
    Err(Code::NoRoom.says(
        format!(
            "the model needs {} of disk space in {}, and {} is free",
            size(needed),
            folder.display(),
            size(free)
        ),
        "free some space, or choose a smaller model; `heartwood models remove` deletes one",
    ))
}
