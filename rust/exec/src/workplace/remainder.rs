//! A copy of the project for work that must leave the project as it is.
//!
//! Whatever an action could not write, and whatever is too large to copy, is a link to the original.
//! The sandbox then decides what that shows, as it does for any action: a dataset's link leads to its
//! stand-in, if it is hidden. A held file is left out, name and all.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path};

use heartwood_project::files::ProjectPath;
use heartwood_project::private::storage;
use heartwood_protocol::{Code, FileKind, Listed, Result, STATE_DIR};
use heartwood_sandbox::{Access, Policy};

use crate::trace::is_installation;

const MAX_ENTRIES: usize = 200_000;
/// The largest file that is copied, and the most that is copied in all.
const COPIED_BYTES: (u64, u64) = (64 << 20, 1 << 30);

/// What a copy does not have yet.
pub struct Remainder<'a> {
    /// Files and folders that the work is to make itself.
    left_out: BTreeSet<&'a str>,
    /// Folders whose content is copied once they are there.
    awaited: Vec<ProjectPath>,
    entries: usize,
    room: u64,
}

impl<'a> Remainder<'a> {
    /// All of the project at `root`.
    pub(crate) fn of(root: &Path, left_out: BTreeSet<&'a str>) -> Result<Self> {
        let awaited = vec![ProjectPath::resolve(root, ".")?];
        Ok(Self { left_out, awaited, entries: 0, room: COPIED_BYTES.1 })
    }

    /// Copies what belongs in the awaited folders that `copy` has by now, of those files that are `wanted`.
    /// No work may be running in it.
    pub fn fill(
        &mut self,
        policy: &Policy,
        copy: &Path,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let (root, mut files) = (policy.project(), Vec::new());
        let real_copy = copy.canonicalize().map_err(storage("read", copy))?;
        // Work in the copy may have put a link there, and this runs outside the sandbox.
        let is_there = |folder: &ProjectPath| {
            let place = real_copy.join(folder.as_str());
            place.is_dir() && place.canonicalize().is_ok_and(|real| real == place)
        };
        let mut folders = std::mem::take(&mut self.awaited);
        while let Some(folder) = folders.pop() {
            if !is_there(&folder) {
                self.awaited.push(folder);
                continue;
            }
            // One that cannot be listed stays empty.
            for listed in folder.list(MAX_ENTRIES + 1).unwrap_or_default() {
                self.entries += 1;
                if self.entries > MAX_ENTRIES {
                    return Err(Code::Storage.says(
                        format!("the project has over {MAX_ENTRIES} files and folders, which is too many to copy"),
                        "declare its data as an input, with `heartwood sandbox allow --input FOLDER`",
                    ));
                }
                let entry = folder.entry(&listed);
                let (real, new) = (root.join(entry.as_str()), copy.join(entry.as_str()));
                let is_the_works =
                    self.left_out.contains(entry.as_str()) || new.symlink_metadata().is_ok();
                let made = match listed {
                    _ if listed.name == "__pycache__" || entry.as_str() == STATE_DIR => Ok(()),
                    _ if !policy.lists(&real) || policy.holds(&real) => Ok(()),
                    Listed { kind: FileKind::Folder, .. } if is_the_works => {
                        folders.push(entry);
                        Ok(())
                    }
                    _ if is_the_works || !wanted(entry.as_str()) => Ok(()),
                    _ if policy.access(&real) != Access::Write => {
                        symlink(policy.cover(&real).unwrap_or(&real), &new)
                    }
                    Listed { kind: FileKind::Folder, .. } if is_installation(&real) => {
                        symlink(&real, &new)
                    }
                    Listed { kind: FileKind::Folder, .. } => {
                        fs::create_dir(&new).map(|()| folders.push(entry))
                    }
                    Listed { kind: FileKind::Link, .. } => match real.canonicalize() {
                        _ if let Some(target) = inner_target(&real, entry.as_str()) => {
                            symlink(target, &new)
                        }
                        Ok(end)
                            if policy.access(&end) == Access::Hidden && !policy.conceals(&end) =>
                        {
                            Ok(())
                        }
                        Ok(ref end) if let Ok(inside) = end.strip_prefix(root) => {
                            symlink(copy.join(inside), &new)
                        }
                        _ => symlink(real, &new),
                    },
                    Listed { bytes: Some(bytes), .. } => {
                        files.push((bytes, entry));
                        Ok(())
                    }
                    Listed { bytes: None, .. } => Ok(()),
                };
                made.map_err(storage("create", &new))?;
            }
        }
        files.sort_by_key(|(bytes, _)| *bytes);
        for (bytes, file) in files {
            let new = copy.join(file.as_str());
            let made =
                match file.open_file().ok().filter(|_| bytes <= COPIED_BYTES.0.min(self.room)) {
                    Some(original) => {
                        duplicate(&original, bytes, &new).map(|()| self.room -= bytes)
                    }
                    None => symlink(root.join(file.as_str()), &new),
                };
            made.map_err(storage("write", &new))?;
        }
        Ok(())
    }
}

/// With its time, which `make` goes by.
pub(super) fn duplicate(original: &File, bytes: u64, new: &Path) -> io::Result<()> {
    let (metadata, mut file) = (original.metadata()?, File::create_new(new)?);
    io::copy(&mut original.take(bytes), &mut file)?;
    file.set_modified(metadata.modified()?)?;
    file.set_permissions(fs::Permissions::from_mode(metadata.permissions().mode() & 0o777))
}

/// The target of a link that would stay inside the copy.
fn inner_target(link: &Path, relative: &str) -> Option<std::path::PathBuf> {
    let target = link.read_link().ok().filter(|target| target.is_relative())?;
    let steps_up = target.components().filter(|part| *part == Component::ParentDir).count();
    (steps_up < Path::new(relative).iter().count()).then_some(target)
}
