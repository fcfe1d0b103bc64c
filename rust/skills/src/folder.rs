//! A tree on disk.
//!
//! An action can change a project while it is read, so every step is taken from an open folder and
//! follows no link. Otherwise a file from outside could be copied into a Skill, for the model to read.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use heartwood_protocol::{Diagnostic, Result};
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};

use crate::tree::{Tree, TreeBuilder, check_path, refusal};

/// Folders count too, which a tree's own limit on files would let grow without end.
const MAX_ENTRIES: usize = 2048;

const PLAIN: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

#[derive(Default)]
struct Reader {
    tree: TreeBuilder,
    entries: usize,
}

/// Reads the folder `below` in `base`.
pub(crate) fn read(base: &Path, below: &str) -> Result<Tree> {
    let open = || {
        below.split('/').try_fold(OwnedFd::from(File::open(base)?), |folder, name| {
            rustix::fs::openat(folder, name, PLAIN | OFlags::DIRECTORY, Mode::empty())
                .map_err(io::Error::from)
        })
    };
    let mut reader = Reader::default();
    reader.folder(&open().map_err(unreadable(below))?, "")?;
    Ok(reader.tree.finish())
}

/// Fills `folder`, which must hold none of the files. With `durably`, they survive a power cut.
pub(crate) fn write(tree: &Tree, folder: &Path, durably: bool) -> io::Result<()> {
    for (file, content) in tree.files() {
        let path = folder.join(&file.path);
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(folder))?;
        let mode = if file.executable { 0o700 } else { 0o600 };
        let mut written = File::options().write(true).create_new(true).mode(mode).open(&path)?;
        written.write_all(content)?;
        if durably {
            written.sync_all()?;
            let mut inside = path.ancestors().take_while(|entry| *entry != folder);
            inside.try_for_each(heartwood_project::private::sync_folder_of)?;
        }
    }
    Ok(())
}

/// Removes whatever is there, if anything.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

impl Reader {
    /// `prefix` is empty, or ends in `/`.
    fn folder(&mut self, folder: &OwnedFd, prefix: &str) -> Result<()> {
        let mut names = Vec::new();
        for entry in Dir::read_from(folder).map_err(unreadable(prefix))? {
            let name = entry.map_err(unreadable(prefix))?.file_name().to_owned();
            let path = format!("{prefix}{}", name.to_string_lossy());
            match name.to_str() {
                Ok("." | "..") => continue,
                Ok(name) => names.push((name.to_owned(), path.clone())),
                Err(_) => return Err(refusal(&path, "has a name that is not UTF-8", "rename it")),
            }
            self.entries += 1;
            if self.entries > MAX_ENTRIES {
                let hint = "name the folder that holds just the Skill";
                return Err(refusal(&path, "is far past the limit of 256 files", hint));
            }
        }
        names.sort();
        names.iter().try_for_each(|(name, path)| self.entry(folder, name, path))
    }

    fn entry(&mut self, folder: &OwnedFd, name: &str, path: &str) -> Result<()> {
        check_path(path)?;
        let special = || refusal(path, "is a pipe, socket or device, not a file", "remove it");
        let found = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW);
        match FileType::from_raw_mode(found.map_err(unreadable(path))?.st_mode) {
            FileType::Directory | FileType::RegularFile => {}
            FileType::Symlink => {
                return Err(refusal(
                    path,
                    "is a symbolic link",
                    "remove it, or replace it with a copy",
                ));
            }
            _ => return Err(special()),
        }
        let open = rustix::fs::openat(folder, name, PLAIN, Mode::empty());
        let open = File::from(open.map_err(unreadable(path))?);
        let found = open.metadata().map_err(unreadable(path))?;
        if found.is_dir() {
            return self.folder(&open.into(), &format!("{path}/"));
        } else if !found.is_file() {
            return Err(special());
        } else if found.nlink() > 1 {
            return Err(refusal(
                path,
                "has a second name, as a hard link",
                "replace it with a copy",
            ));
        }
        self.tree.add(path, found.mode() & 0o111 != 0, |limit| {
            let mut content = Vec::new();
            open.take(limit).read_to_end(&mut content).map_err(unreadable(path))?;
            Ok(content)
        })
    }
}

fn unreadable<E: Into<io::Error>>(path: &str) -> impl FnOnce(E) -> Diagnostic {
    move |error| {
        let why = match error.into().kind() {
            io::ErrorKind::NotFound => "does not exist".to_owned(),
            kind => format!("cannot be read: {kind}"),
        };
        refusal(path, &why, "name a folder that you can read, and that holds a SKILL.md")
    }
}
