//! The project's own files, reached only through [`ProjectPath`].
//!
//! A path is judged where it really leads. It is then opened one name at a time without following
//! links, so a link swapped in after the judgement leads nowhere.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use heartwood_protocol::{
    Code, Diagnostic, Digest, FileKind, Hasher, Listed, Result, STATE_DIR, random_hex,
};
use rustix::fs::{Access, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::Text;

/// The largest file that is edited, and the most that is shown of any file.
pub const MAX_TEXT_BYTES: u64 = 16 << 20;

/// A place inside the project and outside Heartwood's state. It need not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProjectPath {
    root: PathBuf,
    relative: String,
}

/// The start of a text file.
#[derive(Debug)]
pub struct Excerpt {
    pub text: String,
    pub is_whole: bool,
}

impl ProjectPath {
    /// `root` is the project's real path; `path` is relative to it, or absolute.
    pub fn resolve(root: &Path, path: &str) -> Result<Self> {
        let outside = || {
            Code::OutsideProject.says(
                format!("`{path}` leads outside the project"),
                "use a path inside the project folder",
            )
        };
        // To a shell this is the home folder, and a folder named `~` invites `rm -r ~`.
        if path == "~" || path.starts_with("~/") {
            return Err(outside());
        }
        let real = follow(&root.join(path)).map_err(|(reached, error)| {
            match reached.starts_with(root) {
                true => unusable(path, &error),
                // Why a path outside cannot be followed is itself a fact about the outside.
                false => outside(),
            }
        })?;
        let relative = real.strip_prefix(root).map_err(|_| outside())?;
        if relative.iter().any(is_reserved) {
            return Err(Code::ReservedPath.says(
                format!("`{path}` is part of Heartwood's private state"),
                "use a path outside `.heartwood`",
            ));
        }
        let relative = relative.to_str().ok_or_else(|| unusable(path, &Errno::ILSEQ.into()))?;
        Ok(Self { root: root.to_owned(), relative: relative.to_owned() })
    }

    /// What is at the real path of an input, for a process that the sandbox confines.
    pub fn outside(real: &str) -> Self {
        Self { root: PathBuf::new(), relative: real.to_owned() }
    }

    /// Relative to the project; `.` for the project itself.
    pub fn as_str(&self) -> &str {
        if self.relative.is_empty() { "." } else { &self.relative }
    }

    /// One of the folder's entries, by a name that [`Self::list`] gave. It is not followed.
    pub fn entry(&self, listed: &Listed) -> Self {
        let relative = Path::new(&self.relative).join(&listed.name).to_string_lossy().into_owned();
        Self { root: self.root.clone(), relative }
    }

    pub fn is_folder(&self) -> bool {
        self.open(OFlags::DIRECTORY).is_ok()
    }

    /// The folder's entries by name, without Heartwood's state. It stops after `limit` of them.
    pub fn list(&self, limit: usize) -> Result<Vec<Listed>> {
        let list = || -> io::Result<_> {
            let folder = self.open(OFlags::DIRECTORY)?;
            let mut listed = Vec::new();
            for entry in fs::read_dir(format!("/proc/self/fd/{}", folder.as_raw_fd()))?.take(limit)
            {
                let entry = entry?;
                let Ok(metadata) = entry.metadata() else { continue };
                let kind = match metadata.file_type() {
                    _ if is_reserved(&entry.file_name()) => continue,
                    kind if kind.is_dir() => FileKind::Folder,
                    kind if kind.is_file() => FileKind::File,
                    kind if kind.is_symlink() => FileKind::Link,
                    _ => FileKind::Other,
                };
                let name = entry.file_name().to_string_lossy().into_owned();
                listed.push(Listed {
                    name,
                    kind,
                    bytes: metadata.is_file().then_some(metadata.len()),
                });
            }
            listed.sort_unstable_by(|a, b| a.name.cmp(&b.name));
            Ok(listed)
        };
        list().map_err(|error| unusable(self.as_str(), &error))
    }

    /// The whole file, or `None` if there is none.
    pub fn read(&self) -> Result<Option<Vec<u8>>> {
        match self.read_start(MAX_TEXT_BYTES) {
            Ok((bytes, true)) => Ok(Some(bytes)),
            Ok((_, false)) => Err(Code::NotText.says(
                format!("`{}` is over 16 MiB, which is too large to edit", self.as_str()),
                "change it with a script instead",
            )),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(unusable(self.as_str(), &error)),
        }
    }

    pub fn digest(&self) -> Result<Option<Digest>> {
        Ok(self.read()?.map(Digest::of))
    }

    /// No more than `limit` bytes, however large the file is, and whether that is all of them.
    pub fn start(&self, limit: u64) -> Result<(Vec<u8>, bool)> {
        self.read_start(limit).map_err(|error| unusable(self.as_str(), &error))
    }

    pub fn excerpt(&self, limit: u64) -> Result<Excerpt> {
        let (bytes, is_whole) = self.start(limit)?;
        let text = if is_whole { Text::decode(&bytes) } else { Text::decode_start(&bytes) };
        Ok(Excerpt { text: text.ok_or_else(|| self.not_text())?.content, is_whole })
    }

    pub(crate) fn not_text(&self) -> Diagnostic {
        Code::NotText.says(
            format!("`{}` is not a text file", self.as_str()),
            "open it with a program that reads its format",
        )
    }

    /// Fails unless the file has this digest, or is absent as `None` expects.
    pub fn expect(&self, expected: Option<&Digest>) -> Result<()> {
        if self.digest()?.as_ref() == expected { Ok(()) } else { Err(self.conflict()) }
    }

    pub fn conflict(&self) -> Diagnostic {
        Code::Conflict.says(
            format!(
                "conflict: `{}` changed after this edit was proposed, so nothing was written",
                self.as_str()
            ),
            "look at the file again, then propose the edit anew",
        )
    }

    /// A rename would get round the mode, which is how people protect raw data.
    pub fn refuse_read_only(&self) -> Result<()> {
        let is_denied = || {
            let (folder, name) = self.parent(false).ok()?;
            rustix::fs::accessat(folder, name, Access::WRITE_OK, AtFlags::empty()).err()
        };
        match self.open(OFlags::empty()).and_then(|file| file.metadata()) {
            Ok(metadata) if metadata.permissions().readonly() || is_denied().is_some() => {
                Err(unusable(self.as_str(), &io::Error::other("it is read-only")))
            }
            _ => Ok(()),
        }
    }

    /// Puts `content` in the file's place in one step, keeping its mode and group, provided that
    /// the file is still as `expected`. Missing folders are made.
    pub fn replace(&self, content: &[u8], expected: Option<&Digest>) -> Result<()> {
        self.replace_if(|draft| draft.write_all(content), || self.expect(expected))
    }

    /// As [`Self::replace`], whatever is there, provided that `content` proves to have this digest.
    pub fn replace_with(
        &self,
        mut content: impl Read,
        sha256: &Digest,
        mismatch: impl FnOnce() -> Diagnostic,
    ) -> Result<()> {
        let found = std::cell::Cell::new(None);
        let fill = |draft: &mut File| {
            io::copy(&mut content, draft)?;
            let mut hasher = Hasher::default();
            draft.rewind().and_then(|()| io::copy(&mut io::BufReader::new(draft), &mut hasher))?;
            found.set(Some(hasher.finish().1));
            Ok(())
        };
        self.replace_if(fill, || {
            if found.take().as_ref() == Some(sha256) { Ok(()) } else { Err(mismatch()) }
        })
    }

    fn replace_if(
        &self,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
        check: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let failed = |error: io::Error| unusable(self.as_str(), &error);
        self.refuse_read_only()?;
        let (folder, name) = self.parent(true).map_err(failed)?;
        let draft = format!("{STATE_DIR}-draft-{}", random_hex(8));
        let written = self
            .write_draft(&folder, &draft, fill)
            .map_err(failed)
            // As late as can be: only a save within the next few microseconds goes unseen.
            .and_then(|()| check())
            .and_then(|()| {
                rustix::fs::renameat(&folder, &draft, &folder, name).map_err(|e| failed(e.into()))
            });
        if written.is_err() {
            let _ = rustix::fs::unlinkat(&folder, &draft, AtFlags::empty());
        }
        written
    }

    fn write_draft(
        &self,
        folder: &OwnedFd,
        name: &str,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let old = self.open(OFlags::empty()).and_then(|old| old.metadata()).ok();
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(if old.is_some() { 0o600 } else { 0o666 });
        let mut draft = File::from(rustix::fs::openat(folder, name, flags, mode)?);
        fill(&mut draft)?;
        if let Some(old) = old {
            // Only root may keep another's ownership, and only a member may keep the group.
            let _ = std::os::unix::fs::fchown(&draft, None, Some(old.gid()));
            let _ = std::os::unix::fs::fchown(&draft, Some(old.uid()), None);
            draft.set_permissions(Permissions::from_mode(old.mode() & 0o777))?;
        }
        draft.sync_all()
    }

    /// Opens it for reading, if it is a regular file.
    pub fn open_file(&self) -> io::Result<File> {
        let file = self.open(OFlags::empty())?;
        match file.metadata()? {
            metadata if metadata.is_dir() => Err(Errno::ISDIR.into()),
            metadata if !metadata.is_file() => Err(io::Error::other("it is not a regular file")),
            _ => Ok(file),
        }
    }

    /// Up to `limit` bytes, and whether that is all of them.
    fn read_start(&self, limit: u64) -> io::Result<(Vec<u8>, bool)> {
        let mut bytes = Vec::new();
        self.open_file()?.take(limit + 1).read_to_end(&mut bytes)?;
        let is_whole = bytes.len() as u64 <= limit;
        bytes.truncate(limit as usize);
        Ok((bytes, is_whole))
    }

    fn open(&self, flags: OFlags) -> io::Result<File> {
        // Without NONBLOCK, opening a named pipe would wait for a writer.
        let flags = flags | OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        if self.root.as_os_str().is_empty() {
            return Ok(rustix::fs::open(&self.relative, flags, Mode::empty())?.into());
        }
        let (folder, name) = self.parent(false)?;
        Ok(rustix::fs::openat(folder, name, flags, Mode::empty())?.into())
    }

    fn parent(&self, create: bool) -> io::Result<(OwnedFd, &str)> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut folder = rustix::fs::open(&self.root, flags, Mode::empty())?;
        let (above, name) = self.as_str().rsplit_once('/').unwrap_or((".", self.as_str()));
        for part in above.split('/') {
            if create {
                match rustix::fs::mkdirat(&folder, part, Mode::from_raw_mode(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            folder = rustix::fs::openat(&folder, part, flags, Mode::empty())?;
        }
        Ok((folder, name))
    }
}

/// Where `path` leads, taking names that do not exist yet as they are written. On failure, how
/// far it got.
fn follow(path: &Path) -> Result<PathBuf, (PathBuf, io::Error)> {
    let mut real = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(component);
        match real.symlink_metadata() {
            Ok(metadata) if metadata.is_symlink() => match real.canonicalize() {
                Ok(target) => real = target,
                Err(_) => return Err((real, io::Error::other("it is a link that leads nowhere"))),
            },
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err((real, error)),
            _ => {}
        }
    }
    Ok(real)
}

/// In any letter case, since a mounted host folder may ignore it.
pub(crate) fn is_reserved(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_lowercase();
    name.strip_prefix(STATE_DIR).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

fn unusable(path: &str, error: &io::Error) -> Diagnostic {
    let why = match error.kind() {
        io::ErrorKind::NotFound => "it does not exist".to_owned(),
        io::ErrorKind::IsADirectory => "it is a folder".to_owned(),
        io::ErrorKind::NotADirectory => "a file stands where a folder is needed".to_owned(),
        _ => error.to_string(),
    };
    Code::UnusableFile.says(
        format!("cannot use `{path}`: {why}"),
        "check the name, the permissions and the free space of the folder",
    )
}
