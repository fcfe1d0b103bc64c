//! Carries a plan out. It runs outside the sandbox, so it follows no link, and it can be run again
//! after a crash: whatever is back already drops out of the next plan.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;

use heartwood_protocol::{Code, Result, STATE_DIR, random_hex};
use rustix::fs::{self, AtFlags, Mode, OFlags, Timespec, Timestamps};

use crate::plan::Step;
use crate::scan::{self, Kind, Name, Version};
use crate::tracker::failure;
use crate::{Tracker, Undo};

impl Tracker {
    pub fn undo(&mut self, undo: &Undo) -> Result<()> {
        let steps: Vec<_> = undo.steps.iter().filter(|(_, step)| step.step.acts()).collect();
        let moved: Vec<_> = steps.iter().filter_map(|(_, step)| step.moved_to.as_ref()).collect();
        let is_folder = |version: &Option<Version>| {
            version.as_ref().map(|version| version.stamp.kind == Kind::Folder)
        };
        let pass = |backwards: bool, work: &dyn Fn(&Name, &Step) -> io::Result<()>| {
            let each = |(name, step): &(&Name, &Step)| {
                work(name, step).map_err(|error| cannot_restore(name, &error))
            };
            if backwards {
                steps.iter().rev().try_for_each(each)
            } else {
                steps.iter().try_for_each(each)
            }
        };

        // The action may have left its folders closed.
        pass(false, &|name, step| {
            if is_folder(&step.new) == Some(true) { self.set_mode(name, 0o700) } else { Ok(()) }
        })?;
        pass(false, &|name, step| match (is_folder(&step.old), is_folder(&step.new)) {
            (None | Some(true), Some(false)) if !moved.contains(&name) => {
                self.remove(name, AtFlags::empty())
            }
            _ => Ok(()),
        })?;
        pass(
            false,
            &|name, step| match (is_folder(&step.old), is_folder(&step.new), &step.moved_to) {
                (Some(true), None | Some(false), _) => {
                    self.at(name, |folder, name| fs::mkdirat(folder, name, Mode::RWXU))
                }
                (_, _, Some(moved)) => {
                    let (from, from_name) = scan::parent(&self.root, moved)?;
                    self.at(name, |folder, name| fs::renameat(&from, from_name, folder, name))
                }
                _ => Ok(()),
            },
        )?;
        pass(true, &|name, step| {
            if is_folder(&step.new) == Some(true) && is_folder(&step.old) != Some(true) {
                self.remove(name, AtFlags::REMOVEDIR)?;
            }
            match &step.old {
                Some(old) if old.stamp.kind == Kind::Folder => self.set_mode(name, old.stamp.mode),
                Some(old) if step.moved_to.is_none() => self.put(name, old),
                _ => Ok(()),
            }
        })?;
        self.store
            .atomically(|| self.store.forget("set_id", undo.plan.set.as_str()))
            .map_err(failure(&self.file))
    }

    fn put(&self, name: &[u8], old: &Version) -> io::Result<()> {
        let bytes = self
            .store
            .bytes(old.digest().ok_or(io::ErrorKind::NotFound)?)
            .map_err(io::Error::other)?;
        let (folder, name) = scan::parent(&self.root, name)?;
        let draft = format!("{STATE_DIR}-draft-{}", random_hex(8));
        let write = || {
            if old.stamp.kind == Kind::Link {
                fs::symlinkat(&bytes[..], &folder, &draft)?;
            } else {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file =
                    File::from(fs::openat(&folder, &draft, flags, Mode::RUSR | Mode::WUSR)?);
                file.write_all(&bytes)?;
                fs::fchmod(&file, Mode::from_raw_mode(old.stamp.mode & 0o777))?;
                let time = Timespec {
                    tv_sec: old.stamp.modified.div_euclid(1_000_000_000),
                    tv_nsec: old.stamp.modified.rem_euclid(1_000_000_000),
                };
                fs::futimens(&file, &Timestamps { last_access: time, last_modification: time })?;
                file.sync_all()?;
            }
            Ok(fs::renameat(&folder, &draft, &folder, name)?)
        };
        write().inspect_err(|_| fs::unlinkat(&folder, &draft, AtFlags::empty()).unwrap_or_default())
    }

    fn remove(&self, name: &[u8], flags: AtFlags) -> io::Result<()> {
        match self.at(name, |folder, name| fs::unlinkat(folder, name, flags)) {
            // Pipes and sockets are not tracked, so a folder can hold more than the plan knew.
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
            removed => removed,
        }
    }

    fn set_mode(&self, name: &[u8], mode: u32) -> io::Result<()> {
        self.at(name, |folder, name| {
            let handle = fs::openat(
                folder,
                name,
                OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                Mode::empty(),
            )?;
            fs::chmod(format!("/proc/self/fd/{}", handle.as_raw_fd()), Mode::from_raw_mode(mode))
        })
    }

    fn at(
        &self,
        name: &[u8],
        work: impl FnOnce(&std::os::fd::OwnedFd, &std::ffi::OsStr) -> rustix::io::Result<()>,
    ) -> io::Result<()> {
        let (folder, name) = scan::parent(&self.root, name)?;
        Ok(work(&folder, name)?)
    }
}

fn cannot_restore(name: &[u8], error: &io::Error) -> heartwood_protocol::Diagnostic {
    Code::Storage.says(
        format!("the undo stopped at `{}`: {error}", String::from_utf8_lossy(name)),
        "mend that, then run `heartwood undo` again to finish",
    )
}
