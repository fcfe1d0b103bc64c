//! The digest of a file that a run or a person may have put anything in place of.

use std::fs::File;
use std::io;
use std::path::Path;

use heartwood_protocol::{Digest, Hasher};

/// `None` unless it is a regular file that can be read.
pub(crate) fn digest(path: &Path) -> Option<Digest> {
    path.symlink_metadata().ok().filter(|file| file.is_file())?;
    let mut hasher = Hasher::default();
    io::copy(&mut io::BufReader::with_capacity(1 << 16, File::open(path).ok()?), &mut hasher)
        .ok()?;
    Some(hasher.finish().1)
}
