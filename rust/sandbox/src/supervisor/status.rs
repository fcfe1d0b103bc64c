//! Answering `stat`, where there are held files or controlled data.
//!
//! A file's size would give away its number of rows. And a run on the real data could spell out a
//! message in the times at which it read files, so no time of access is ever told.

use heartwood_visibility::Subject;
use libc::{AT_EMPTY_PATH, AT_SYMLINK_NOFOLLOW as NO_FOLLOW};
use rustix::fs::{self, Stat};
use rustix::io::Errno;

use super::caller::Caller;
use super::resolve::{Place, Resolver};
use super::{Answer, Result};
use crate::policy::Secrecy;

/// `None` if the call is not one of these.
pub(super) fn answer(caller: &Caller, resolver: &Resolver) -> Option<Result<Answer>> {
    let (place, buffer) = match caller.number {
        libc::SYS_stat => (caller.place(resolver, None, 0, 0), 1),
        libc::SYS_lstat => (caller.place(resolver, None, 0, NO_FOLLOW), 1),
        libc::SYS_fstat => (caller.held(resolver, 0), 1),
        libc::SYS_newfstatat if caller.arguments[1] == 0 && caller.int(3) & AT_EMPTY_PATH != 0 => {
            (caller.held(resolver, 0), 2)
        }
        libc::SYS_newfstatat => (caller.place(resolver, Some(0), 1, caller.int(3)), 2),
        _ => return None,
    };
    let told = place.and_then(|place| status(place, resolver));
    Some(told.and_then(|status| caller.write(buffer, &encode(&status))).map(|()| Answer::Done))
}

fn status(place: Place, resolver: &Resolver) -> Result<Stat> {
    let object = place.object.ok_or(Errno::NOENT)?;
    let mut status = fs::fstat(&object.handle)?;
    // A descriptor was judged when it was opened.
    let is_named = place.entry.is_some() && !object.kind.is_dir();
    if resolver.has_mounts && !is_named {
        return Ok(status);
    }
    let path = &resolver.location(&object.handle)?;
    let is_covered = resolver.policy.visibility.as_ref().is_some_and(|it| it.covers(path));
    let secrecy = match resolver.authorship().filter(|_| is_named && is_covered) {
        Some(own)
            if !own.shows_size(&Subject {
                path,
                via: object.path().as_ref(),
                metadata: &object.metadata()?,
            }) =>
        {
            if own.is_incidental(path) {
                Secrecy::Inside
            } else {
                Secrecy::Itself
            }
        }
        _ if resolver.has_mounts => Secrecy::Open,
        _ => resolver.policy.secrecy(path),
    };
    match secrecy {
        Secrecy::Open => {}
        Secrecy::Inside => return Err(Errno::NOENT),
        // A dataset's name is in a listing, and a held file's cannot be taken for a new one.
        Secrecy::Itself => {
            (status.st_size, status.st_blocks, status.st_nlink) = (0, 0, 1);
            (status.st_mtime, status.st_mtime_nsec) = (0, 0);
            (status.st_ctime, status.st_ctime_nsec) = (0, 0);
        }
    }
    Ok(status)
}

/// The kernel's `struct stat` on x86-64, with the time of change in place of that of access.
fn encode(status: &Stat) -> Vec<u8> {
    let words = [
        status.st_dev,
        status.st_ino,
        status.st_nlink,
        u64::from(status.st_mode) | u64::from(status.st_uid) << 32,
        status.st_gid.into(),
        status.st_rdev,
        status.st_size.cast_unsigned(),
        status.st_blksize.cast_unsigned(),
        status.st_blocks.cast_unsigned(),
        status.st_mtime.cast_unsigned(),
        status.st_mtime_nsec,
        status.st_mtime.cast_unsigned(),
        status.st_mtime_nsec,
        status.st_ctime.cast_unsigned(),
        status.st_ctime_nsec,
    ];
    words.into_iter().chain([0; 3]).flat_map(u64::to_le_bytes).collect()
}
