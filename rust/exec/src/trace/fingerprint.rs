//! Knowing a file's content again: by its digest, or if it is large, by its size and time.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use heartwood_data::MAX_TIMELESS_BYTES;
use heartwood_protocol::provenance::{Fingerprint, Trace};
use heartwood_protocol::{Digest, Hasher};
use rustix::fs::{Mode, OFlags};

/// The largest file that is hashed after an action, and the most of all its files together.
const HASHED_BYTES: (u64, u64) = (64 << 20, 256 << 20);

/// Without a digest. `None` unless `path` is a regular file.
pub(crate) fn glance(root: &Path, path: &str) -> Option<Fingerprint> {
    let file = root.join(path).symlink_metadata().ok().filter(Metadata::is_file)?;
    let modified = file.mtime().saturating_mul(1_000_000).saturating_add(file.mtime_nsec() / 1000);
    Some(Fingerprint {
        path: path.to_owned(),
        bytes: file.len(),
        modified: Some(modified),
        sha256: None,
    })
}

/// For a file whose content is no longer there to be known.
pub(crate) fn unknown(path: &str) -> Fingerprint {
    Fingerprint { path: path.to_owned(), bytes: 0, modified: None, sha256: None }
}

/// Gives digests to those that are still as they were seen, smallest first.
pub(crate) fn add_digests<'a>(root: &Path, files: impl Iterator<Item = &'a mut Fingerprint>) {
    let (mut files, (largest, mut room)) = (Vec::from_iter(files), HASHED_BYTES);
    files.sort_by_key(|file| file.bytes);
    for file in files.into_iter().filter(|file| file.modified.is_some()) {
        if file.bytes <= largest.min(room) {
            room -= file.bytes;
            file.sha256 = digest(&root.join(&file.path)).filter(|_| looks_the_same(root, file));
        }
    }
}

pub(crate) fn digest(file: &Path) -> Option<Digest> {
    digest_of_start(file, u64::MAX)
}

/// Whether the file at `path` starts with what another held then, and goes on.
pub(crate) fn has_grown_from(root: &Path, path: &str, then: &Fingerprint) -> bool {
    then.bytes > 0
        && then.sha256.is_some()
        && glance(root, path).is_some_and(|now| now.bytes > then.bytes)
        && digest_of_start(&root.join(path), then.bytes) == then.sha256
}

/// Whether two PDFs, SVGs or workbooks differ at most in their time stamps.
pub(crate) fn are_alike(first: &Path, second: &Path) -> bool {
    let timeless = |path: &Path| {
        let (file, mut bytes) = (open(path, OFlags::empty())?, Vec::new());
        file.metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_TIMELESS_BYTES)?;
        file.take(MAX_TIMELESS_BYTES).read_to_end(&mut bytes).ok()?;
        heartwood_data::timeless(path.to_str()?, &bytes)
    };
    timeless(first).is_some_and(|digest| timeless(second) == Some(digest))
}

/// Only a file's owner can.
pub(crate) fn can_read_unnoticed(file: &Path) -> bool {
    open(file, OFlags::NOATIME).is_some()
}

/// An action may have put a pipe or a link there.
fn open(file: &Path, more: OFlags) -> Option<File> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC | more;
    rustix::fs::open(file, flags, Mode::empty()).ok().map(File::from)
}

fn digest_of_start(file: &Path, bytes: u64) -> Option<Digest> {
    let file = open(file, OFlags::NOATIME).or_else(|| open(file, OFlags::empty()))?;
    let length = file.metadata().ok().filter(Metadata::is_file)?.len();
    let (mut file, mut hasher, mut buffer) =
        (file.take(length.min(bytes)), Hasher::default(), vec![0; 64 << 10]);
    loop {
        match file.read(&mut buffer) {
            Ok(0) => return Some(hasher.finish().1),
            Ok(length) => hasher.update(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) => return None,
        }
    }
}

/// Whether the file holds now what it held then.
pub(crate) fn is_current(root: &Path, then: &Fingerprint) -> bool {
    match &then.sha256 {
        Some(sha256) => {
            glance(root, &then.path).is_some_and(|now| now.bytes == then.bytes)
                && digest(&root.join(&then.path)).as_ref() == Some(sha256)
        }
        None => looks_the_same(root, then),
    }
}

pub(crate) fn are_same(a: &Fingerprint, b: &Fingerprint) -> bool {
    a.path == b.path
        && match a.sha256.as_ref().zip(b.sha256.as_ref()) {
            Some((first, second)) => first == second,
            None => a.modified.is_some() && (a.bytes, a.modified) == (b.bytes, b.modified),
        }
}

/// A move keeps a file's time too, which another file with the same few bytes does not have.
pub(crate) fn is_moved(then: &Fingerprint, now: &Fingerprint) -> bool {
    let is_unlike = then.sha256.as_ref().zip(now.sha256.as_ref()).is_some_and(|(a, b)| a != b);
    then.bytes > 0 && (then.bytes, then.modified) == (now.bytes, now.modified) && !is_unlike
}

fn looks_the_same(root: &Path, then: &Fingerprint) -> bool {
    glance(root, &then.path)
        .is_some_and(|now| (now.bytes, now.modified) == (then.bytes, then.modified))
}

/// The trace of an edit that has just written these files.
pub fn of_edit(root: &Path, paths: &[&str]) -> Trace {
    let mut written = Vec::from_iter(paths.iter().filter_map(|path| glance(root, path)));
    add_digests(root, written.iter_mut());
    Trace { written, ..Trace::default() }
}
