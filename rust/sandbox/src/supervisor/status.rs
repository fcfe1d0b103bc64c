//! Answering `stat`, where there is controlled data.
//!
//! A file's size would give away its number of rows. And a run on the real data could spell out a
//! message in the times at which it read files, so no time of access is ever told.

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
    match resolver.policy.secrecy(&resolver.location(&object.handle)?) {
        Secrecy::Open => {}
        Secrecy::Inside => return Err(Errno::NOENT),
        // Its name is in a listing, so `ls -l` and `find` expect an answer.
        Secrecy::Itself => {
            (status.st_size, status.st_blocks, status.st_nlink) = (0, 0, 1);
            (status.st_mtime, status.st_mtime_nsec) = (0, 0);
            (status.st_ctime, status.st_ctime_nsec) = (0, 0);
        }
    }
    (status.st_atime, status.st_atime_nsec) = (status.st_mtime, status.st_mtime_nsec);
    Ok(status)
}

/// The kernel's `struct stat` on x86-64.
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
        status.st_atime.cast_unsigned(),
        status.st_atime_nsec,
        status.st_mtime.cast_unsigned(),
        status.st_mtime_nsec,
        status.st_ctime.cast_unsigned(),
        status.st_ctime_nsec,
    ];
    words.into_iter().chain([0; 3]).flat_map(u64::to_le_bytes).collect()
}
