//! The private folder that stands in for an action's home and temporary folders.
//!
//! It lies in the system's temporary folder, since sockets are made in it and their paths are
//! limited to 107 bytes.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use heartwood_protocol::random_hex;

const PARTS: [&str; 4] = ["home", "tmp", "shm", "output"];

/// Removed, with all that is in it, when it is dropped.
#[derive(Debug)]
pub struct Scratch(PathBuf);

impl Scratch {
    /// `owner` tells this folder from those of other projects, for [`Self::remove_abandoned`].
    pub fn new(owner: &str, project: &Path) -> io::Result<Self> {
        let root = temporary_folder(project)?.join(format!("heartwood-{owner}-{}", random_hex(4)));
        DirBuilder::new().mode(0o700).create(&root)?;
        let scratch = Self(root);
        fs::create_dir(scratch.empty())?;
        fs::create_dir(scratch.writable())?;
        scratch.mend();
        Ok(scratch)
    }

    /// Removes what a killed service left. Call it while holding the project, before making any.
    pub fn remove_abandoned(owner: &str, project: &Path) {
        let start = format!("heartwood-{owner}-");
        for entry in
            temporary_folder(project).and_then(fs::read_dir).into_iter().flatten().flatten()
        {
            let is_ours = |folder: fs::Metadata| {
                folder.is_dir() && folder.uid() == rustix::process::geteuid().as_raw()
            };
            if entry.file_name().to_string_lossy().starts_with(&start)
                && entry.metadata().is_ok_and(is_ours)
            {
                drop(Self(entry.path()));
            }
        }
    }

    /// Makes again any part that an earlier action removed, or replaced with a link.
    pub fn mend(&self) {
        let _ = fs::set_permissions(self.writable(), Permissions::from_mode(0o700));
        for part in PARTS.map(|part| self.writable().join(part)) {
            if !part.symlink_metadata().is_ok_and(|part| part.is_dir()) {
                let _ = fs::remove_file(&part);
                let _ = fs::create_dir(&part);
            }
        }
    }

    /// Outside every policy.
    pub(crate) fn root(&self) -> &Path {
        &self.0
    }

    /// The part that actions can write.
    pub fn writable(&self) -> PathBuf {
        self.0.join("w")
    }

    /// For copies of Skills, which actions can read and not change. It exists once it holds one.
    pub fn skills(&self) -> PathBuf {
        self.0.join("skills")
    }

    /// For stand-ins and links to data, which actions can read and not change.
    pub fn data(&self) -> PathBuf {
        self.0.join("data")
    }

    /// For a copy of the project. No policy has it until [`Policy::move_to`](crate::Policy::move_to).
    pub fn project_copy(&self) -> PathBuf {
        self.0.join("project")
    }

    /// Where code that is meant for real data writes its results.
    pub fn output(&self) -> PathBuf {
        self.writable().join("output")
    }

    /// A folder that stays empty, to be shown in place of a hidden one.
    pub(crate) fn empty(&self) -> PathBuf {
        empty_beside(&self.writable())
    }

    pub(crate) fn environment(&self) -> impl Iterator<Item = (String, String)> {
        // joblib would choose /dev/shm by its size, which the supervised tier cannot fake.
        let variables = [("HOME", "home"), ("TMPDIR", "tmp"), ("JOBLIB_TEMP_FOLDER", "tmp")];
        variables
            .map(|(name, part)| {
                (name.to_owned(), self.writable().join(part).to_string_lossy().into_owned())
            })
            .into_iter()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if fs::remove_dir_all(&self.0).is_err() {
            open_up(&self.0, 64);
            let _ = fs::remove_dir_all(&self.0);
        }
    }
}

pub(crate) fn empty_beside(writable: &Path) -> PathBuf {
    writable.with_file_name("empty")
}

/// `TMPDIR`, unless that is missing or lies in the project.
fn temporary_folder(project: &Path) -> io::Result<PathBuf> {
    let named =
        std::env::temp_dir().canonicalize().ok().filter(|folder| !folder.starts_with(project));
    named.map_or_else(|| Path::new("/tmp").canonicalize(), Ok)
}

/// Package caches make their folders read-only, which stops their removal.
fn open_up(folder: &Path, depth: usize) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if depth > 0 && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            open_up(&entry.path(), depth - 1);
        }
    }
}
