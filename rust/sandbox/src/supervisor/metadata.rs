//! Changing a file's mode, owner or times. A descriptor is judged like a path, because one
//! that is open only for reading is enough for most of these.

use std::os::unix::fs::MetadataExt;

use libc::AT_SYMLINK_NOFOLLOW as NO_FOLLOW;
use rustix::fs::{self, AtFlags, CWD, Gid, Mode, Timespec, Timestamps, Uid};
use rustix::io::Errno;

use super::caller::Caller;
use super::resolve::{Object, Place, Resolver};
use super::{Answer, Result};
use crate::Access;

enum Change {
    /// Each holds the index of its first argument.
    Mode(usize),
    Owner(usize),
    /// With the nanoseconds in one unit of the times' second field, or 0 if they have none.
    Times(usize, i64),
}

/// `None` if the call is not one of these.
pub(super) fn answer(caller: &Caller, resolver: &Resolver) -> Option<Result<Answer>> {
    let named = |at, path, flags| caller.place(resolver, at, path, flags);
    let held = || caller.held(resolver, 0);
    let named_or_held =
        |flags| if caller.arguments[1] == 0 { held() } else { named(Some(0), 1, flags) };
    let (place, change) = match caller.number {
        libc::SYS_chmod => (named(None, 0, 0), Change::Mode(1)),
        libc::SYS_fchmod => (held(), Change::Mode(1)),
        libc::SYS_fchmodat => (named(Some(0), 1, 0), Change::Mode(2)),
        libc::SYS_fchmodat2 => (named(Some(0), 1, caller.int(3)), Change::Mode(2)),
        libc::SYS_chown => (named(None, 0, 0), Change::Owner(1)),
        libc::SYS_lchown => (named(None, 0, NO_FOLLOW), Change::Owner(1)),
        libc::SYS_fchown => (held(), Change::Owner(1)),
        libc::SYS_fchownat => (named(Some(0), 1, caller.int(4)), Change::Owner(2)),
        libc::SYS_utime => (named(None, 0, 0), Change::Times(1, 0)),
        libc::SYS_utimes => (named(None, 0, 0), Change::Times(1, 1000)),
        libc::SYS_futimesat => (named_or_held(0), Change::Times(2, 1000)),
        libc::SYS_utimensat => (named_or_held(caller.int(3)), Change::Times(2, 1)),
        _ => return None,
    };
    Some(
        writable(place, resolver)
            .and_then(|object| noted(caller, resolver, &object, change))
            .map(|()| Answer::Done),
    )
}

fn writable(place: Result<Place>, resolver: &Resolver) -> Result<Object> {
    let object = place?.object.ok_or(Errno::NOENT)?;
    if resolver.access(&object)? == Access::Write { Ok(object) } else { Err(Errno::ROFS) }
}

fn noted(caller: &Caller, resolver: &Resolver, object: &Object, change: Change) -> Result<()> {
    let (path, then) = (resolver.location(&object.handle)?, object.metadata()?);
    // One that has no name any more can only be the action's.
    if then.nlink() > 0 {
        resolver.admit(object, true)?;
    }
    let Some(mut own) = resolver.authorship() else { return apply(caller, object, change) };
    own.touching(&path, &then)?;
    apply(caller, object, change)?;
    object.metadata().map(|now| own.touched(&path, &then, &now))
}

fn apply(caller: &Caller, object: &Object, change: Change) -> Result<()> {
    let number = |index: usize| caller.arguments[index] as u32;
    match change {
        Change::Mode(_) if object.kind.is_symlink() => Err(Errno::OPNOTSUPP),
        Change::Mode(at) => fs::chmod(object.path(), Mode::from_raw_mode(number(at))),
        Change::Owner(at) => {
            let given = |index| Some(number(index)).filter(|id| *id != u32::MAX);
            fs::chownat(
                &object.handle,
                "",
                given(at).map(Uid::from_raw),
                given(at + 1).map(Gid::from_raw),
                AtFlags::EMPTY_PATH,
            )
        }
        // The path stops at the object, even if that is a link.
        Change::Times(at, unit) => {
            fs::utimensat(CWD, object.path(), &times(caller, at, unit)?, AtFlags::empty())
        }
    }
}

fn times(caller: &Caller, at: usize, unit: i64) -> Result<Timestamps> {
    if caller.arguments[at] == 0 {
        let now = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
        return Ok(Timestamps { last_access: now, last_modification: now });
    }
    let fields = if unit == 0 { 1 } else { 2 };
    let bytes = caller.bytes(at, 2 * fields * 8)?;
    let numbers: Vec<_> =
        bytes.as_chunks().0.iter().map(|bytes| i64::from_ne_bytes(*bytes)).collect();
    let time = |first: usize| Timespec {
        tv_sec: numbers[first],
        tv_nsec: numbers[first + fields - 1].saturating_mul(unit),
    };
    Ok(Timestamps { last_access: time(0), last_modification: time(fields) })
}
