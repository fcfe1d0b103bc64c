//! Opening files on the caller's behalf, and passing on the calls that change names.

use std::os::fd::OwnedFd;

use libc::{AT_EMPTY_PATH, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW as NO_FOLLOW};

use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::caller::Caller;
use super::resolve::{Object, Place, Resolver};
use super::{Answer, Result};
use crate::{Access, scratch};

pub(super) fn answer(caller: &Caller, resolver: &Resolver) -> Result<Answer> {
    let call = Call { caller, resolver };
    let int = |index| caller.int(index);
    let mode = |index| Mode::from_raw_mode(caller.arguments[index] as u32);
    let name = |at, path| caller.place(resolver, at, path, NO_FOLLOW);
    match caller.number {
        libc::SYS_open => return call.open(None, 0, int(1), mode(2)),
        libc::SYS_openat => return call.open(Some(0), 1, int(2), mode(3)),
        libc::SYS_creat => {
            return call.open(None, 0, libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC, mode(1));
        }
        libc::SYS_truncate => call.truncate(
            caller.place(resolver, None, 0, 0)?.object.ok_or(Errno::NOENT)?,
            caller.arguments[1],
        ),
        libc::SYS_mkdir => call.make(name(None, 0)?, FileType::Directory, mode(1)),
        libc::SYS_mkdirat => call.make(name(Some(0), 1)?, FileType::Directory, mode(2)),
        libc::SYS_mknod => call.make(name(None, 0)?, node_kind(int(1))?, mode(1)),
        libc::SYS_mknodat => call.make(name(Some(0), 1)?, node_kind(int(2))?, mode(2)),
        libc::SYS_symlink => call.symlink(&caller.string(0)?, name(None, 1)?),
        libc::SYS_symlinkat => call.symlink(&caller.string(0)?, name(Some(1), 2)?),
        libc::SYS_unlink => call.remove(name(None, 0)?, 0),
        libc::SYS_rmdir => call.remove(name(None, 0)?, AT_REMOVEDIR),
        libc::SYS_unlinkat => call.remove(name(Some(0), 1)?, int(2)),
        libc::SYS_rename => call.rename(name(None, 0)?, name(None, 1)?, 0),
        libc::SYS_renameat => call.rename(name(Some(0), 1)?, name(Some(2), 3)?, 0),
        libc::SYS_renameat2 => call.rename(name(Some(0), 1)?, name(Some(2), 3)?, int(4)),
        libc::SYS_link => call.link(name(None, 0)?, name(None, 1)?),
        libc::SYS_linkat => {
            let flags = int(4) & AT_EMPTY_PATH
                | if int(4) & AT_SYMLINK_FOLLOW == 0 { NO_FOLLOW } else { 0 };
            call.link(caller.place(resolver, Some(0), 1, flags)?, name(Some(2), 3)?)
        }
        _ => Err(Errno::NOSYS),
    }
    .map(|()| Answer::Done)
}

pub(super) struct Call<'a, 'r> {
    pub caller: &'a Caller<'a>,
    pub resolver: &'a Resolver<'r>,
}

impl Call<'_, '_> {
    fn open(&self, at: Option<usize>, path: usize, flags: i32, mode: Mode) -> Result<Answer> {
        let mut flags = OFlags::from_bits_retain(flags.cast_unsigned());
        if flags.contains(OFlags::PATH) {
            flags &= OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        }
        let is_exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let path = self.caller.string(path)?;
        let follows = !(flags.contains(OFlags::NOFOLLOW) || is_exclusive) || path.ends_with(b"/");
        // Something outside may take the name between our looking and our making. Then look again.
        for _ in 0..8 {
            let place = self.caller.confirmed(self.resolver.resolve(
                self.caller.origin(at),
                &path,
                follows,
            )?)?;
            let opened = match place.object {
                Some(_) if is_exclusive => Err(Errno::EXIST),
                Some(object) => return self.open_existing(object, flags, mode),
                None if flags.contains(OFlags::CREATE) => self.create(&place, flags, mode),
                None => Err(Errno::NOENT),
            };
            if is_exclusive || !matches!(opened, Err(Errno::EXIST)) {
                return opened.map(|descriptor| descriptor_answer(descriptor, flags));
            }
        }
        Err(Errno::AGAIN)
    }

    fn create(&self, place: &Place, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let (folder, name, path) = self.resolver.changeable(place)?;
        if place.must_be_folder {
            return Err(Errno::ISDIR);
        }
        self.caller.adopt_umask()?;
        let before =
            self.resolver.authorship().map(|mut own| own.before(path, None)).transpose()?;
        // Exclusively, which also follows no link that has appeared there.
        let file = fs::openat(
            folder,
            name,
            flags | OFlags::EXCL | OFlags::CLOEXEC | OFlags::NOCTTY,
            mode,
        )?;
        if let Some((mut own, before)) = self.resolver.authorship().zip(before) {
            own.opened_to_write(before, &self.resolver.handle_on(&file)?, flags);
        }
        Ok(file)
    }

    fn open_existing(&self, mut object: Object, asked: OFlags, mode: Mode) -> Result<Answer> {
        let is_temporary = asked.contains(OFlags::TMPFILE);
        let writes =
            asked.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC) || is_temporary;
        let is_folder = object.kind.is_dir();
        match self.resolver.access(&object)? {
            Access::Write | Access::Device => {}
            Access::Read if !writes => {}
            Access::Read => return Err(Errno::ROFS),
            // An empty folder in place of a hidden one lets `grep -r` and `find` pass over it.
            Access::Hidden if is_folder && !writes && self.is_concealed(&object)? => {
                object = Object::new(fs::open(
                    scratch::empty_beside(&self.resolver.policy.scratch),
                    OFlags::PATH | OFlags::CLOEXEC,
                    Mode::empty(),
                )?)?;
            }
            Access::Hidden if is_folder || writes => return Err(Errno::ACCESS),
            // As if the process had just ended, which is what psutil is ready for.
            Access::Hidden if self.resolver.location(&object.handle)?.starts_with("/proc") => {
                return Err(Errno::SRCH);
            }
            // As in the other tier. It is what programs that look for optional files expect.
            Access::Hidden => return Err(Errno::NOENT),
        }
        let judged = self.resolver.admit(&object, writes)?;
        if asked.contains(OFlags::DIRECTORY) && !is_folder {
            return Err(Errno::NOTDIR);
        } else if asked.contains(OFlags::CREATE) && is_folder {
            return Err(Errno::ISDIR);
        } else if is_temporary {
            self.caller.adopt_umask()?;
        }
        // A real `O_PATH` descriptor cannot be handed over, so one for reading stands in.
        let flags = asked - OFlags::PATH - OFlags::NOFOLLOW - OFlags::CREATE - OFlags::ASYNC;
        match object.kind {
            FileType::RegularFile | FileType::Directory => {}
            _ if asked.contains(OFlags::PATH) => return Err(Errno::OPNOTSUPP),
            FileType::Symlink => return Err(Errno::LOOP),
            FileType::Fifo if self.is_shared_pipe(&object)? => return Err(Errno::ACCESS),
            FileType::Fifo if !asked.contains(OFlags::NONBLOCK) => {
                let open = move || fs::open(object.path(), flags | OFlags::CLOEXEC, Mode::empty());
                return Ok(Answer::Later(Box::new(move || {
                    rustix::io::retry_on_intr(&open).map(|fd| descriptor_answer(fd, asked))
                })));
            }
            _ => {}
        }
        let reopen = || self.resolver.reopen(&object, flags, mode);
        let descriptor =
            match self.resolver.authorship().zip(judged.filter(|_| object.kind.is_file())) {
                None => reopen()?,
                Some((mut own, (path, then, ground))) if writes => {
                    if flags.contains(OFlags::RDWR)
                        && !flags.contains(OFlags::TRUNC)
                        && then.len() > 0
                    {
                        own.using(&path, &then, ground);
                    }
                    // A file that cannot be written needs no copy.
                    fs::access(object.path(), fs::Access::WRITE_OK)?;
                    own.keep(&path, &object)?;
                    let now = path.symlink_metadata().ok();
                    let (before, descriptor) = (own.before(path, now)?, reopen()?);
                    own.opened_to_write(before, &object, flags);
                    descriptor
                }
                Some((mut own, (path, then, ground))) => {
                    let descriptor = reopen()?;
                    own.opened(&path, &then, ground, &object)?;
                    descriptor
                }
            };
        Ok(descriptor_answer(descriptor, asked))
    }

    /// As an opening for writing, so that it is judged and followed like one.
    pub(super) fn truncate(&self, object: Object, length: u64) -> Result<()> {
        if !object.kind.is_file() {
            return Err(Errno::INVAL);
        }
        match self.open_existing(object, OFlags::WRONLY, Mode::empty())? {
            Answer::Descriptor { descriptor, .. } => fs::ftruncate(descriptor, length),
            _ => Err(Errno::INVAL),
        }
    }

    /// Even opening one for reading tells whoever has its other end, and a read-only mount allows writing.
    fn is_shared_pipe(&self, pipe: &Object) -> Result<bool> {
        let (policy, path) = (self.resolver.policy, self.resolver.location(&pipe.handle)?);
        Ok(policy.is_beside_actions && policy.access(&path) == Access::Read)
    }

    fn is_concealed(&self, folder: &Object) -> Result<bool> {
        Ok(self.resolver.policy.rules.get(&self.resolver.location(&folder.handle)?)
            == Some(&Access::Hidden))
    }
}

fn descriptor_answer(descriptor: OwnedFd, flags: OFlags) -> Answer {
    Answer::Descriptor { descriptor, close_on_exec: flags.contains(OFlags::CLOEXEC) }
}

fn node_kind(mode: i32) -> Result<FileType> {
    match mode.cast_unsigned() & libc::S_IFMT {
        0 | libc::S_IFREG => Ok(FileType::RegularFile),
        libc::S_IFIFO => Ok(FileType::Fifo),
        _ => Err(Errno::PERM),
    }
}
