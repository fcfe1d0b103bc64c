//! Listing a folder without the names of its held files.
//!
//! The caller's own descriptor cannot be used from here. So the folder is opened again at the same
//! position, and that descriptor then takes the place of the caller's.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{self, Mode, OFlags, RawDir, RawDirEntry, SeekFrom};
use rustix::io::Errno;

use super::caller::Caller;
use super::resolve::Resolver;
use super::{Answer, Result};
use crate::process::fields;

const MOST_BYTES: usize = 64 << 10;

pub(super) fn answer(caller: &Caller, resolver: &Resolver) -> Result<Answer> {
    let object = caller.held(resolver, 0)?.object.filter(|object| object.kind.is_dir());
    let (object, number) = (object.ok_or(Errno::NOTDIR)?, caller.int(0));
    let [position, flags] =
        fields(&format!("/proc/{}/fdinfo/{number}", caller.thread), ["pos", "flags"]);
    let position = position.and_then(|position| position.parse().ok()).ok_or(Errno::BADF)?;
    let flags = flags.and_then(|flags| i32::from_str_radix(&flags, 8).ok()).ok_or(Errno::BADF)?;

    let folder = resolver.reopen(&object, OFlags::DIRECTORY, Mode::empty())?;
    let location = resolver.location(&folder)?;
    let visibility = resolver.policy.visibility.as_ref().filter(|it| it.covers(&location));
    let is_listed = |name: &[u8]| {
        let path = location.join(OsStr::from_bytes(name));
        matches!(name, b"." | b"..")
            || visibility.is_none_or(|visibility| visibility.is_listed(&path))
            || resolver.is_being_written(&path)
    };
    fs::seek(&folder, SeekFrom::Start(position))?;
    let room = (caller.arguments[2] as u32 as usize).min(MOST_BYTES);
    let (mut buffer, mut told, mut next) =
        (vec![MaybeUninit::uninit(); room], Vec::new(), position);
    let mut entries = RawDir::new(&folder, &mut buffer);
    while let Some(entry) = entries.next().transpose()? {
        if is_listed(entry.file_name().to_bytes()) {
            let encoded = encode(&entry);
            if told.len() + encoded.len() > room {
                break;
            }
            told.extend(encoded);
        }
        next = entry.next_entry_cookie();
    }
    fs::seek(&folder, SeekFrom::Start(next))?;
    if !told.is_empty() {
        caller.write(1, &told)?;
    }
    let close_on_exec = flags & libc::O_CLOEXEC != 0;
    Ok(Answer::Replacing { number, descriptor: folder, close_on_exec, value: told.len() as i64 })
}

/// The kernel's `struct linux_dirent64`.
fn encode(entry: &RawDirEntry) -> Vec<u8> {
    let name = entry.file_name().to_bytes_with_nul();
    let length = (19 + name.len()).next_multiple_of(8);
    let kind = match entry.file_type() {
        fs::FileType::Unknown => 0,
        known => (known.as_raw_mode() >> 12) as u8,
    };
    let (inode, next) = (entry.ino().to_le_bytes(), entry.next_entry_cookie().to_le_bytes());
    let mut bytes = [&inode[..], &next, &(length as u16).to_le_bytes(), &[kind], name].concat();
    bytes.resize(length, 0);
    bytes
}
