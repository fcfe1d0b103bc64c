//! Carries a plan out. It runs outside the sandbox, so it follows no link, and it can be run again
//! after a crash: whatever is back already drops out of the next plan.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{DirBuilder, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use heartwood_protocol::{Code, Result, STATE_DIR, random_hex};
use rustix::fs::{self, AtFlags, Mode, OFlags, Timespec, Timestamps};

use crate::plan::Step;
use crate::tracker::failure;
use crate::version::{Copied, Kind, Name, Version};
use crate::{Tracker, Undo, marks};

/// Beside the store, with a folder for each of the last few undos.
const BINS: &str = "undone";
const KEPT_BINS: usize = 5;
/// For more files than this, one sync of the whole file system is quicker than one for each.
const SYNCED_SINGLY: usize = 32;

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
            let _ = (is_file && !moved.contains(&name) && !is_linked(step))
                .then(|| self.put_in_bin(name, &bin));
            Ok(())
        })?;
        for (name, step) in undo.steps.iter().filter(|(_, step)| !step.step.acts()) {
            let _ = step.old.as_ref().map(|old| self.copy_to_bin(name, old, &bin));
        }
        // The action may have left its folders closed. Any other change of mode would look, after a
        // crash, like the researcher's.
        let open = |name: &Name, folder: &Option<Version>| {
            let mode = folder.as_ref().map_or(0, |folder| folder.stamp.mode);
            self.tree.set_mode(name, mode | 0o700)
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
        pass(false, &|name, step| {
            if is_folder(&step.old) != Some(true) || is_folder(&step.new) == Some(true) {
                return Ok(());
            }
            self.tree.change(name, &|folder, name| Ok(fs::mkdirat(folder, name, Mode::RWXU)?))?;
            open(name, &step.old)
        })?;
        let moves = steps.iter().filter_map(|(name, step)| Some((step.moved_to.clone()?, *name)));
        self.move_back(moves.filter(|(from, to)| from != *to).collect())?;
        let syncs_each =
            steps.iter().filter(|(_, step)| step.old.is_some()).count() <= SYNCED_SINGLY;
        pass(true, &|name, step| {
            if is_folder(&step.new) == Some(true) && is_folder(&step.old) != Some(true) {
                self.remove(name, AtFlags::REMOVEDIR)?;
            }
            match &step.old {
                Some(old) if old.stamp.kind == Kind::Folder || step.moved_to.is_some() => {
                    self.tree.set_mode(name, old.stamp.mode)
                }
                Some(old) if is_linked(step) => self.put_in_place(name, old),
                Some(old) => self.put(name, old, syncs_each),
                None => Ok(()),
            }
        })?;
        if !syncs_each {
            let synced = File::open(&self.root).and_then(|root| Ok(fs::syncfs(root)?));
            synced.map_err(|error| cannot_restore(b".", &error))?;
        }
        self.store
            .atomically(|| self.store.forget("set_id", undo.plan.set.as_str()))
            .map_err(failure(&self.file))
    }

    /// `moves` has, for each place, where its file belongs. No file is moved over one that has yet to be.
    fn move_back(&self, mut moves: HashMap<Name, &Name>) -> Result<()> {
        let rename = |from: &Name, to: &Name| {
            let renamed = self.tree.change(from, &|from_folder, from| {
                self.tree.change(to, &|folder, to| Ok(fs::renameat(from_folder, from, folder, to)?))
            });
            renamed.map_err(|error| cannot_restore(to, &error))
        };
        for first in Vec::from_iter(moves.keys().cloned()) {
            let (mut chain, mut place) = (Vec::new(), &first);
            while let Some((from, to)) = moves.remove_entry(place) {
                chain.push((from, to));
                place = to;
            }
            // Files that have changed places with each other need a spare one.
            if let Some((from, _)) = chain.first_mut().filter(|_| *place == first) {
                let aside = [&from[..], STATE_DIR.as_bytes()].concat();
                rename(&std::mem::replace(from, aside), from)?;
            }
            chain.iter().rev().try_for_each(|(from, to)| rename(from, to))?;
        }
        Ok(())
    }

    /// Deletes the store at `file`, which must be closed, and what earlier undos took away.
    pub fn delete(file: &Path) -> Result<()> {
        let (bins, journal) = (file.with_file_name(BINS), format!("{}-journal", file.display()));
        let files = marks::files(file).chain([journal.into(), file.to_owned()]);
        let removed =
            Vec::from_iter(files.map(std::fs::remove_file).chain([std::fs::remove_dir_all(bins)]));
        let mut errors = removed.into_iter().filter_map(io::Result::err);
        let error = errors.find(|error| error.kind() != io::ErrorKind::NotFound);
        error.map_or(Ok(()), Err).map_err(failure(file))
    }

    /// The folder for what this undo takes away. With no supervisor, tracking cannot tell an action's file
    /// from one that the researcher saved while it ran, so nothing is destroyed at once.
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
        let kept = place_in(bin, name)?;
        let link = |folder: &OwnedFd, name: &OsStr| {
            fs::linkat(folder, name, fs::CWD, &kept, AtFlags::empty())
        };
        self.tree.change(name, &|folder, name| Ok(link(folder, name)?))
    }

    /// For what a file that is left alone held before the set, of which the store is about to let go.
    fn copy_to_bin(&self, name: &[u8], old: &Version, bin: &Path) -> io::Result<()> {
        let (mut copy, kept) = (self.copy_of(old)?, place_in(bin, name)?);
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(kept)?;
        io::copy(&mut copy, &mut file).map(drop)
    }

    fn copy_of(&self, old: &Version) -> io::Result<impl Read> {
        let copy = self.store.read(old.digest().ok_or(io::ErrorKind::NotFound)?);
        let capacity = old.stamp.size.clamp(1, 256 << 10) as usize;
        Ok(io::BufReader::with_capacity(capacity, copy.map_err(io::Error::other)?))
    }

    fn put(&self, name: &[u8], old: &Version, syncs: bool) -> io::Result<()> {
        let draft = format!("{STATE_DIR}-draft-{}", random_hex(8));
        let write = |folder: &OwnedFd, name: &OsStr| {
            if old.is(Kind::Link) {
                let mut target = Vec::new();
                self.copy_of(old)?.read_to_end(&mut target)?;
                fs::symlinkat(target, folder, &draft)?;
            } else {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file =
                    File::from(fs::openat(folder, &draft, flags, Mode::RUSR | Mode::WUSR)?);
                self.fill(&mut file, old)?;
                syncs.then(|| file.sync_all()).transpose()?;
            }
            Ok(fs::renameat(folder, &draft, folder, name)?)
        };
        self.tree.change(name, &|folder, name| {
            write(folder, name)
                .inspect_err(|_| fs::unlinkat(folder, &draft, AtFlags::empty()).unwrap_or_default())
        })
    }

    /// So that it comes back under its other names too, wherever they are.
    fn put_in_place(&self, name: &[u8], old: &Version) -> io::Result<()> {
        self.tree.set_mode(name, old.stamp.mode | 0o200)?;
        self.tree.change(name, &|folder, name| {
            let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let mut file = File::from(fs::openat(folder, name, flags, Mode::empty())?);
            file.set_len(old.stamp.size)?;
            self.fill(&mut file, old).and_then(|()| file.sync_all())
        })
    }

    fn fill(&self, file: &mut File, old: &Version) -> io::Result<()> {
        io::copy(&mut self.copy_of(old)?, file)?;
        fs::fchmod(&file, Mode::from_raw_mode(old.stamp.mode & 0o777))?;
        let time = Timespec {
            tv_sec: old.stamp.modified.div_euclid(1_000_000_000),
            tv_nsec: old.stamp.modified.rem_euclid(1_000_000_000),
        };
        Ok(fs::futimens(file, &Timestamps { last_access: time, last_modification: time })?)
    }

    fn remove(&self, name: &[u8], flags: AtFlags) -> io::Result<()> {
        match self.tree.change(name, &|folder, name| Ok(fs::unlinkat(folder, name, flags)?)) {
            // The plan cannot see into a folder that the action left closed.
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
            removed => removed,
        }
    }
}

/// The file had other names before the set, and is still that file.
fn is_linked(Step { old, now, .. }: &Step) -> bool {
    let same =
        old.as_ref().zip(now.as_ref()).filter(|(old, now)| old.stamp.inode == now.stamp.inode);
    same.is_some_and(|(old, now)| {
        old.is(Kind::File) && old.stamp.is_partial && now.stamp.is_partial
    })
}

fn place_in(bin: &Path, name: &[u8]) -> io::Result<PathBuf> {
    let kept = bin.join(OsStr::from_bytes(name));
    DirBuilder::new()
        .mode(0o700)
        .recursive(true)
        .create(kept.parent().unwrap_or(bin))
        .map(|()| kept)
}

fn cannot_restore(name: &[u8], error: &io::Error) -> heartwood_protocol::Diagnostic {
    Code::Storage.says(
        format!("the undo stopped at `{}`: {error}", String::from_utf8_lossy(name)),
        "mend that, then run `heartwood undo` again to finish",
    )
}
