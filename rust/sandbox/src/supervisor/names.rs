//! Making, removing and renaming names on the caller's behalf.
//!
//! None of it may change a held file's state, nor lay a trap: a name under which a file that the
//! researcher saves later would be visible.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use heartwood_visibility::{Ground, Subject, Visibility};
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::Result;
use super::authorship::Before;
use super::files::Call;
use super::resolve::{Changeable, Object, Place};
use crate::Access;

const PYTHON_CACHE: &str = "__pycache__";

impl Call<'_, '_> {
    pub(super) fn make(&self, place: Place, kind: FileType, mode: Mode) -> Result<()> {
        let (folder, name, path) = self.vacant(&place)?;
        self.caller.adopt_umask()?;
        self.making(path, None, || match kind.is_dir() {
            true => fs::mkdirat(folder, name, mode),
            false => fs::mknodat(folder, name, kind, mode, 0),
        })
    }

    /// What a link leads to is judged when it is followed.
    pub(super) fn symlink(&self, target: &[u8], place: Place) -> Result<()> {
        let (folder, name, path) = self.vacant(&place)?;
        self.refuse_trap(&path, Path::new(OsStr::from_bytes(target)))?;
        self.making(path, None, || fs::symlinkat(target, folder, name))
    }

    /// A second name would give a protected file the rights of its new folder.
    pub(super) fn link(&self, source: Place, place: Place) -> Result<()> {
        let source = source.object.ok_or(Errno::NOENT)?;
        let (folder, name, to) = self.vacant(&place)?;
        let from = self.resolver.location(&source.handle)?;
        let (then, is_link) = (source.metadata()?, source.kind.is_symlink());
        // One that has no name yet can only be the action's.
        let has_name = then.nlink() > 0;
        if has_name && let Some((.., ground)) = self.resolver.admit(&source, true)? {
            self.resolver.authorship().iter_mut().for_each(|own| own.using(&from, &then, ground));
        }
        let crosses = has_name && self.side(&from) != self.side(&to);
        if self.resolver.access(&source)? != Access::Write || crosses {
            // As between two mounts, so that package managers fall back to copying.
            return Err(Errno::XDEV);
        } else if is_link {
            self.refuse_trap(&to, &from.read_link().map_err(|_| Errno::NOENT)?)?;
        }
        let was = self.before(from)?;
        let link = || fs::linkat(CWD, source.path(), folder, name, AtFlags::SYMLINK_FOLLOW);
        self.making(to, was.as_ref(), link)?;
        was.iter().filter(|_| has_name).for_each(|was| self.note(was, None));
        Ok(())
    }

    pub(super) fn remove(&self, place: Place, flags: i32) -> Result<()> {
        let object = place.object.as_ref().ok_or(Errno::NOENT)?;
        let (folder, name, path) = self.resolver.changeable(&place)?;
        self.resolver.admit(object, true)?;
        self.keep(&path, object)?;
        self.leaving(&path)?;
        let unlink =
            || fs::unlinkat(folder, name, AtFlags::from_bits_retain(flags.cast_unsigned()));
        unlink().or_else(|error| match error {
            Errno::NOTEMPTY => {
                self.clear_caches(&path);
                self.meet_first(&path);
                unlink()
            }
            error => Err(error),
        })?;
        self.resolver.authorship().iter_mut().for_each(|own| own.removed(&path));
        Ok(())
    }

    pub(super) fn rename(&self, from: Place, to: Place, flags: i32) -> Result<()> {
        let moved = from.object.as_ref().ok_or(Errno::NOENT)?;
        if to.must_be_folder && !moved.kind.is_dir() {
            return Err(Errno::NOTDIR);
        }
        let flags = RenameFlags::from_bits(flags.cast_unsigned())
            .filter(|flags| !flags.contains(RenameFlags::WHITEOUT));
        let flags = flags.ok_or(Errno::INVAL)?;
        // `mv file folder` first tries this, and goes by the error.
        if flags.contains(RenameFlags::NOREPLACE) && to.object.is_some() {
            return Err(Errno::EXIST);
        }
        let ((from_folder, from_name, old), (to_folder, to_name, new)) =
            (self.resolver.changeable(&from)?, self.resolver.changeable(&to)?);
        // The kernel leaves both names of one file in place.
        let inode = |object: &Object| object.metadata().map(|it| (it.dev(), it.ino()));
        if to.object.as_ref().map(inode).transpose()? == Some(inode(moved)?) {
            return self.resolver.admit(moved, true).map(drop);
        }
        let mut moves = self.moves(&old, &new)?;
        match &to.object {
            Some(_) if flags.contains(RenameFlags::EXCHANGE) => {
                moves.extend(self.moves(&new, &old)?)
            }
            Some(replaced) => {
                self.resolver.admit(replaced, true)?;
                self.keep(&new, replaced)?;
            }
            None => {}
        }
        fs::renameat_with(from_folder, from_name, to_folder, to_name, flags)?;
        for (was, _) in &moves {
            self.resolver.authorship().iter_mut().for_each(|own| own.removed(&was.path));
        }
        moves.iter().for_each(|(was, is)| self.note(is, Some(was)));
        Ok(())
    }

    /// Everything at and below `old`, with its place below `new`, provided that it all may go there.
    fn moves(&self, old: &Path, new: &Path) -> Result<Vec<(Before, Before)>> {
        let visibility = self.resolver.policy.visibility.as_ref();
        let (Some(visibility), mut moves) = (visibility, Vec::new()) else { return Ok(Vec::new()) };
        let mut waiting = vec![(old.to_owned(), new.to_owned())];
        while let Some((from, to)) =
            waiting.pop_if(|_| visibility.covers(old) || visibility.covers(new))
        {
            let metadata = &from.symlink_metadata().map_err(|_| Errno::ACCESS)?;
            if let Some(mut own) = self.resolver.authorship() {
                let ground = own.admit(&Subject { path: &from, via: &from, metadata }, true)?;
                own.using(&from, metadata, ground);
            }
            if metadata.is_dir() {
                self.clear_caches(&from);
                for entry in from.read_dir().map_err(|_| Errno::ACCESS)? {
                    let name = entry.map_err(|_| Errno::ACCESS)?.file_name();
                    waiting.push((from.join(&name), to.join(name)));
                }
            } else if metadata.is_symlink() {
                self.refuse_trap(&to, &from.read_link().map_err(|_| Errno::ACCESS)?)?;
            } else if metadata.nlink() > 1 && self.side(&from) != self.side(&to) {
                return Err(Errno::XDEV);
            }
            // As in the other tier. Out there, nothing follows who writes to it.
            if self.side(&from).0 != self.side(&to).0 {
                return Err(Errno::XDEV);
            }
            moves.extend(self.before(from)?.zip(self.before(to)?));
        }
        self.leaving(old).map(|()| moves)
    }

    /// Deletes what Python and macOS leave in a folder and make again. It is held and out of sight, so
    /// it would keep the folder from being moved or removed.
    fn clear_caches(&self, folder: &Path) {
        let Some(visibility) = self.resolver.policy.visibility.as_ref() else { return };
        let clear = |folder: &Path| {
            let handle = fs::open(folder, OFlags::PATH | OFlags::DIRECTORY, Mode::empty()).ok()?;
            // No link may have led elsewhere.
            self.resolver.location(&handle).ok().filter(|real| real == folder)?;
            for entry in folder.read_dir().ok()?.flatten() {
                let (path, name) = (entry.path(), entry.file_name());
                let is_cache = name == ".DS_Store"
                    || folder.ends_with(PYTHON_CACHE)
                        && path.extension().is_some_and(|it| it == "pyc");
                if is_cache && visibility.ground_at(&path) == Ground::Unknown {
                    let _ = fs::unlinkat(&handle, name, AtFlags::empty());
                }
            }
            Some(handle)
        };
        let cache = folder.join(PYTHON_CACHE);
        if let Some(handle) = clear(folder).filter(|_| !visibility.is_listed(&cache)) {
            clear(&cache);
            let _ = fs::unlinkat(handle, PYTHON_CACHE, AtFlags::REMOVEDIR);
        }
    }

    /// So that the model is told why a folder that looks empty is not.
    fn meet_first(&self, folder: &Path) {
        let first =
            folder.read_dir().ok().and_then(|mut entries| Some(entries.next()?.ok()?.path()));
        let found = first.as_deref().and_then(|path| Some((path, path.symlink_metadata().ok()?)));
        if let (Some((path, metadata)), Some(mut own)) = (&found, self.resolver.authorship()) {
            let _ = own.admit(&Subject { path, via: path, metadata }, true);
        }
    }

    /// Whether `path` is in the project, and whether it is guarded. A file's names all have to agree.
    fn side(&self, path: &Path) -> (bool, bool) {
        let visibility = self.resolver.policy.visibility.as_ref();
        (visibility.is_some_and(|it| path.starts_with(&it.rules.root)), self.is_guarded(path))
    }

    /// Whether a file that the researcher saves at `path` is judged by its kind.
    fn is_guarded(&self, path: &Path) -> bool {
        let visibility = self.resolver.policy.visibility.as_ref();
        visibility.is_some_and(|visibility| visibility.by_place(path).is_none())
    }

    /// Refuses a link through which a file that should be held would be saved where it is visible.
    fn refuse_trap(&self, link: &Path, target: &Path) -> Result<()> {
        let mut end = PathBuf::new();
        for part in link.with_file_name(target).components() {
            match part {
                Component::ParentDir => drop(end.pop()),
                name => end.push(name),
            }
            end = end.canonicalize().unwrap_or(end);
        }
        let is_visible = |path: &Path| !self.is_guarded(path) || Visibility::has_known_name(path);
        let policy = self.resolver.policy;
        let is_writable = [&policy.project, &policy.scratch].iter().any(|own| end.starts_with(own));
        // A folder counts by what would be saved in it.
        let is_trap = is_visible(&end) || !self.is_guarded(&end.join("file"));
        if is_writable && is_trap && !is_visible(link) { Err(Errno::ACCESS) } else { Ok(()) }
    }

    fn making(
        &self,
        path: PathBuf,
        source: Option<&Before>,
        make: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let before = self.before(path)?;
        make().map(|()| before.iter().for_each(|before| self.note(before, source)))
    }

    pub(super) fn before(&self, path: PathBuf) -> Result<Option<Before>> {
        let now = path.symlink_metadata().ok();
        self.resolver.authorship().map(|mut own| own.before(path, now)).transpose()
    }

    fn keep(&self, path: &Path, object: &Object) -> Result<()> {
        self.resolver.authorship().map_or(Ok(()), |mut own| own.keep(path, object))
    }

    fn leaving(&self, path: &Path) -> Result<()> {
        self.resolver.authorship().map_or(Ok(()), |mut own| own.leaving(path))
    }

    fn note(&self, place: &Before, source: Option<&Before>) {
        if let (Some(mut own), Ok(now)) =
            (self.resolver.authorship(), place.path.symlink_metadata())
        {
            own.changed(place, source, &now);
        }
    }

    /// `mkdir -p` goes down from the root, and needs to hear that each folder exists.
    fn vacant<'p>(&self, place: &'p Place) -> Result<Changeable<'p>> {
        if place.object.is_some() { Err(Errno::EXIST) } else { self.resolver.changeable(place) }
    }
}
