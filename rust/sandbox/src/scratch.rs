//! The private folder that stands in for an action's home and temporary folders.
//!
//! It lies in the system's temporary folder, since sockets are made in it and their paths are
//! limited to 107 bytes.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use heartwood_protocol::random_hex;

use crate::process;

/// The first argument that has the executable remove a scratch folder once its input ends.
pub const SWEEPER_ARGUMENT: &str = "__sweeper";

const PARTS: [&str; 5] = ["home", "tmp", "shm", "output", "keep"];

/// Removed, with all that is in it, when it is dropped.
#[derive(Debug)]
pub struct Scratch(PathBuf, OnceLock<Child>);

impl Scratch {
    /// `owner` tells this folder from those of other projects, for [`Self::remove_abandoned`].
    pub fn new(owner: &str, project: &Path) -> io::Result<Self> {
        let root = temporary_folder(project)?.join(format!("heartwood-{owner}-{}", random_hex(4)));
        DirBuilder::new().mode(0o700).create(&root)?;
        let scratch = Self(root, OnceLock::new());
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
                remove(&entry.path());
            }
        }
    }

    /// Has it removed even if this process is killed, for a folder that may come to hold real data.
    pub fn sweep_if_abandoned(&self) -> io::Result<()> {
        if self.1.get().is_none() {
            let mut sweeper = Command::new(process::THIS_EXECUTABLE);
            sweeper
                .arg0("hw-sweeper")
                .arg(SWEEPER_ARGUMENT)
                .arg(&self.0)
                .env_clear()
                .current_dir("/");
            sweeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            let _ = self.1.set(sweeper.spawn()?);
        }
        Ok(())
    }

    /// Deletes all that actions have left in it.
    pub fn clear(&self) {
        remove(&self.writable());
        let _ = fs::create_dir(self.writable());
        self.mend();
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

    /// Where it writes the datasets that it keeps.
    pub fn keep(&self) -> PathBuf {
        self.writable().join("keep")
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
        remove(&self.0);
        if let Some(mut sweeper) = self.1.take() {
            let _ = sweeper.kill().and(sweeper.wait());
        }
    }
}

pub fn sweeper_main(folder: &Path) {
    // Not `heartwood`, so that it outlives whoever kills that by name.
    let _ = rustix::thread::set_name(c"hw-sweeper");
    let _ = process::detach().and_then(|()| io::copy(&mut io::stdin(), &mut io::sink()));
    // The run's own processes may still be writing, until their warden has ended them.
    for _ in (0..100).take_while(|_| folder.exists()) {
        remove(folder);
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Removes a folder, however a sandboxed program has left it.
pub fn remove(folder: &Path) {
    if fs::remove_dir_all(folder).is_err() {
        open_up(folder, 64);
        let _ = fs::remove_dir_all(folder);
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
pub fn open_up(folder: &Path, depth: usize) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if depth > 0 && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            open_up(&entry.path(), depth - 1);
        }
    }
}
