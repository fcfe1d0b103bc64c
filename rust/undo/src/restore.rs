//! Carries a plan out. It runs outside the sandbox, so it follows no link, and it can be run again
//! after a crash: whatever is back already drops out of the next plan.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use heartwood_protocol::{Code, Result, STATE_DIR, random_hex};
use rustix::fs::{self, AtFlags, Mode, OFlags, Timespec, Timestamps};

use crate::plan::Step;
use crate::scan::{self, Copied, Kind, Name, Version};
use crate::tracker::failure;
use crate::{Tracker, Undo};

/// Beside the store, with a folder for each of the last few undos.
const BINS: &str = "undone";
const KEPT_BINS: usize = 5;

impl Tracker {
    pub fn undo(&mut self, undo: &Undo) -> Result<()> {
        let steps: Vec<_> = undo.steps.iter().filter(|(_, step)| step.step.acts()).collect();
        let moved: HashSet<_> =
            steps.iter().filter_map(|(_, step)| step.moved_to.as_ref()).collect();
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

        let bin = self.open_bin(undo).map_err(failure(&self.file))?;
        pass(false, &|name, step| {
            let is_file = step
                .new
                .as_ref()
                .is_some_and(|new| new.stamp.kind == Kind::File && new.copy != Copied::Never);
            // A second name costs no space. Where the file system has none to give, the undo goes on.
            let _ = (is_file && !moved.contains(&name)).then(|| self.put_in_bin(name, &bin));
            Ok(())
        })?;
        // The action may have left its folders closed. Any other change of mode would look, after a
        // crash, like the researcher's.
        let open = |name: &Name, folder: &Option<Version>| {
            let mode = folder.as_ref().map_or(0, |folder| folder.stamp.mode);
            self.set_mode(name, mode | 0o700)
        };
        pass(false, &|name, step| {
            if is_folder(&step.new) == Some(true) { open(name, &step.new) } else { Ok(()) }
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
                    self.at(name, |folder, name| Ok(fs::mkdirat(folder, name, Mode::RWXU)?))?;
                    open(name, &step.old)
                }
                (_, _, Some(moved)) => self.at(moved, |from, from_name| {
                    self.at(name, |folder, name| Ok(fs::renameat(from, from_name, folder, name)?))
                }),
                _ => Ok(()),
            },
        )?;
        pass(true, &|name, step| {
            if is_folder(&step.new) == Some(true) && is_folder(&step.old) != Some(true) {
                self.remove(name, AtFlags::REMOVEDIR)?;
            }
            match &step.old {
                Some(old) if old.stamp.kind == Kind::Folder || step.moved_to.is_some() => {
                    self.set_mode(name, old.stamp.mode)
                }
                Some(old) => self.put(name, old),
                None => Ok(()),
            }
        })?;
        self.store
            .atomically(|| self.store.forget("set_id", undo.plan.set.as_str()))
            .map_err(failure(&self.file))
    }

    /// Deletes the store at `file`, which must be closed, and what earlier undos took away.
    pub fn delete(file: &Path) -> Result<()> {
        let (bins, journal) = (file.with_file_name(BINS), format!("{}-journal", file.display()));
        let removed = [
            std::fs::remove_dir_all(bins),
            std::fs::remove_file(journal),
            std::fs::remove_file(file),
        ];
        let mut errors = removed.into_iter().filter_map(io::Result::err);
        let error = errors.find(|error| error.kind() != io::ErrorKind::NotFound);
        error.map_or(Ok(()), Err).map_err(failure(file))
    }

    /// The folder for what this undo takes away. With no supervisor, or after a crash, tracking cannot
    /// tell an action's file from one that the researcher saved while it ran, so nothing is destroyed at once.
    fn open_bin(&self, undo: &Undo) -> io::Result<PathBuf> {
        let bins = self.file.with_file_name(BINS);
        if !bins.symlink_metadata().is_ok_and(|bins| bins.is_dir()) {
            let _ = std::fs::remove_file(&bins);
            DirBuilder::new().mode(0o700).create(&bins)?;
        }
        let mut earlier: Vec<_> = std::fs::read_dir(&bins)?.flatten().collect();
        earlier.sort_by_key(|bin| {
            std::cmp::Reverse(bin.metadata().and_then(|bin| bin.modified()).ok())
        });
        earlier
            .iter()
            .skip(KEPT_BINS - 1)
            .for_each(|bin| drop(std::fs::remove_dir_all(bin.path())));
        Ok(bins.join(undo.plan.set.as_str()))
    }

    fn put_in_bin(&self, name: &[u8], bin: &Path) -> io::Result<()> {
        let kept = bin.join(OsStr::from_bytes(name));
        DirBuilder::new().mode(0o700).recursive(true).create(kept.parent().unwrap_or(bin))?;
        let (folder, name) = scan::parent(&self.root, name)?;
        Ok(fs::linkat(folder, name, fs::CWD, kept, AtFlags::empty())?)
    }

    fn put(&self, name: &[u8], old: &Version) -> io::Result<()> {
        let bytes = self
            .store
            .bytes(old.digest().ok_or(io::ErrorKind::NotFound)?)
            .map_err(io::Error::other)?;
        let draft = format!("{STATE_DIR}-draft-{}", random_hex(8));
        let write = |folder: &OwnedFd, name: &OsStr| {
            if old.stamp.kind == Kind::Link {
                fs::symlinkat(&bytes[..], folder, &draft)?;
            } else {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file =
                    File::from(fs::openat(folder, &draft, flags, Mode::RUSR | Mode::WUSR)?);
                file.write_all(&bytes)?;
                fs::fchmod(&file, Mode::from_raw_mode(old.stamp.mode & 0o777))?;
                let time = Timespec {
                    tv_sec: old.stamp.modified.div_euclid(1_000_000_000),
                    tv_nsec: old.stamp.modified.rem_euclid(1_000_000_000),
                };
                fs::futimens(&file, &Timestamps { last_access: time, last_modification: time })?;
                file.sync_all()?;
            }
            Ok(fs::renameat(folder, &draft, folder, name)?)
        };
        self.at(name, |folder, name| {
            write(folder, name)
                .inspect_err(|_| fs::unlinkat(folder, &draft, AtFlags::empty()).unwrap_or_default())
        })
    }

    fn remove(&self, name: &[u8], flags: AtFlags) -> io::Result<()> {
        match self.at(name, |folder, name| Ok(fs::unlinkat(folder, name, flags)?)) {
            // Pipes and sockets are not tracked, so a folder can hold more than the plan knew.
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
            removed => removed,
        }
    }

    fn set_mode(&self, name: &[u8], mode: u32) -> io::Result<()> {
        let (folder, name) = scan::parent(&self.root, name)?;
        // The kernel refuses this for a link, so none is followed.
        chmod(
            &fs::openat(
                folder,
                name,
                OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                Mode::empty(),
            )?,
            mode,
        )
    }

    /// A file can be changed in a folder that is read-only, and putting it back takes a rename.
    fn at(
        &self,
        name: &[u8],
        work: impl FnOnce(&OwnedFd, &OsStr) -> io::Result<()>,
    ) -> io::Result<()> {
        let (folder, name) = scan::parent(&self.root, name)?;
        let mode = fs::fstat(&folder)?.st_mode & 0o7777;
        if mode & 0o200 != 0 {
            return work(&folder, name);
        }
        chmod(&folder, mode | 0o200)?;
        work(&folder, name).and(chmod(&folder, mode))
    }
}

fn chmod(handle: &OwnedFd, mode: u32) -> io::Result<()> {
    Ok(fs::chmod(format!("/proc/self/fd/{}", handle.as_raw_fd()), Mode::from_raw_mode(mode))?)
}

fn cannot_restore(name: &[u8], error: &io::Error) -> heartwood_protocol::Diagnostic {
    Code::Storage.says(
        format!("the undo stopped at `{}`: {error}", String::from_utf8_lossy(name)),
        "mend that, then run `heartwood undo` again to finish",
    )
}
