//! Where a run on the real data, or its rehearsal, works: a private copy of the project, and a folder
//! each for its outputs and for the datasets that it keeps.

mod order;
mod remainder;

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use heartwood_data::Left;
use heartwood_project::files::ProjectPath;
use heartwood_project::private::{ensure_folder, storage};
use heartwood_protocol::Result;
use heartwood_protocol::data::{KEEP_VARIABLE, OUTPUT_VARIABLE};
use heartwood_sandbox::journal::Stamp;
use heartwood_sandbox::{Access, Input, Job, Policy, Scratch, Stream, Warden};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

pub(crate) use self::order::{RealOrder, confine, give_up, read_in, workplaces};
pub use self::remainder::Remainder;
use crate::action::BoundedOutput;
use crate::launch::confinement::{Confinement, Exited};

/// Of each stream's start. Its end is kept too.
const PRINTED_BYTES: usize = 16 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Workplace(pub PathBuf);

impl Workplace {
    pub(crate) fn copy(&self) -> PathBuf {
        self.0.join("project")
    }

    pub(crate) fn keep(&self) -> PathBuf {
        self.0.join("keep")
    }

    fn output(&self) -> PathBuf {
        self.0.join("output")
    }

    /// With those of the files that `policy` shows which are `wanted`.
    pub(crate) fn make(&self, policy: &Policy, wanted: impl Fn(&str) -> bool) -> Result<()> {
        ensure_folder(&self.0)?;
        for folder in [self.copy(), self.keep(), self.output()] {
            fs::create_dir(&folder).map_err(storage("create", &folder))?;
        }
        Remainder::of(policy.project(), Default::default())?.fill(policy, &self.copy(), wanted)
    }

    /// By the file system's own clock. Call it before anything has run there.
    fn made_at(&self) -> Option<i64> {
        let output = self.output().metadata().ok()?;
        Some(output.mtime() * 1_000_000_000 + output.mtime_nsec())
    }

    /// A held file that is too large to copy is linked, and a rehearsal that wrote its path did not
    /// meet it. So those at which the `rehearsal` wrote are copied all the same.
    pub(crate) fn copy_written(&self, policy: &Policy, rehearsal: &Self) -> Result<()> {
        for written in rehearsal.files().into_keys() {
            let Ok(inside) = written.strip_prefix(rehearsal.copy()) else { continue };
            let (original, own) = (policy.project().join(inside), self.copy().join(inside));
            let is_linked = own.read_link().is_ok_and(|target| target == original)
                && policy.access(&original) == Access::Write;
            let file = inside
                .to_str()
                .filter(|_| is_linked)
                .and_then(|it| ProjectPath::resolve(policy.project(), it).ok());
            if let Some(file) = file
                .filter(|it| Path::new(it.as_str()) == inside)
                .and_then(|it| it.open_file().ok())
            {
                let copied = fs::remove_file(&own)
                    .and_then(|()| remainder::duplicate(&file, u64::MAX, &own));
                copied.map_err(storage("write", &own))?;
            }
        }
        Ok(())
    }

    /// Adds those of these folders of the project that the copy lacks, as it does one with only held files.
    /// An action that knows such a name can write there too.
    pub(crate) fn add_folders<'a>(
        &self,
        policy: &Policy,
        paths: impl IntoIterator<Item = &'a Path>,
    ) {
        for path in paths {
            let is_folder = |real: PathBuf| real.is_dir() && policy.access(&real) == Access::Write;
            let own = self.copy().join(path);
            let is_in_copy = |above: &Path| above.canonicalize().is_ok_and(|real| real == above);
            if policy.project().join(path).canonicalize().is_ok_and(is_folder)
                && own.parent().is_some_and(is_in_copy)
            {
                let _ = fs::create_dir(own);
            }
        }
    }

    pub(crate) fn enter(
        &self,
        confinement: &mut Confinement,
        scratch: &Scratch,
        is_beside_actions: bool,
    ) -> Result<()> {
        // Scripts leave these variables unquoted, and a project's path can have a space.
        let way = scratch.data().join("run");
        symlink(&self.0, &way).map_err(storage("create", &way))?;
        confinement.move_to(&self.copy());
        confinement.write_in(self.output(), OUTPUT_VARIABLE, &way.join("output"));
        confinement.write_in(self.keep(), KEEP_VARIABLE, &way.join("keep"));
        confinement.policy.is_beside_actions = is_beside_actions;
        Ok(())
    }

    /// Afterwards the copy has only what the job wrote there.
    pub(crate) async fn run(
        &self,
        confinement: &Confinement,
        (job, input): (Job, &str),
        output: impl Fn(Stream, &[u8]),
        stop: impl Future<Output = ()>,
    ) -> (Exited, Left) {
        let job = Job { proxy_token: None, merges_output: false, ..job };
        let printed = RefCell::<[(Vec<u8>, BoundedOutput); 2]>::default();
        let hear = |stream, bytes: &[u8]| {
            let (start, rest) = &mut printed.borrow_mut()[stream as usize];
            let (first, beyond) = bytes.split_at(bytes.len().min(PRINTED_BYTES - start.len()));
            start.extend(first);
            rest.push(beyond);
            output(stream, bytes);
        };
        let (before, warden) = (self.files(), Warden::start(&self.copy()));
        let ran = confinement.run(warden, &job, Input::Bytes(input.as_bytes()), hear, stop).await;

        heartwood_sandbox::open_up(&self.0, 64);
        let is_cache = |path: &Path| path.parent().is_some_and(|it| it.ends_with("__pycache__"));
        for (path, look) in self.files() {
            if before.get(&path) == Some(&look) || is_cache(&path) {
                let _ = fs::remove_file(path);
            }
        }
        let printed = printed.take().map(|(start, rest)| [start, rest.finish().into()].concat());
        (ran, Left { printed, folders: vec![self.output(), self.copy()] })
    }

    /// Those of the copy, and its links, each with what a write would change.
    fn files(&self) -> HashMap<PathBuf, Option<(u64, u64, i64)>> {
        let look = |file: Metadata| Stamp::of(&file).map(|it| (it.inode, it.size, it.modified));
        let entries = WalkDir::new(self.copy()).into_iter().flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        files.map(|file| (file.path().to_owned(), file.metadata().ok().and_then(look))).collect()
    }
}
