//! Where a run on the real data, or its rehearsal, works: a private copy of the project, and a folder
//! each for its outputs and for the datasets that it keeps.

mod order;
mod remainder;

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use heartwood_data::Left;
use heartwood_project::private::{ensure_folder, storage};
use heartwood_protocol::Result;
use heartwood_protocol::data::{KEEP_VARIABLE, OUTPUT_VARIABLE};
use heartwood_sandbox::journal::Stamp;
use heartwood_sandbox::{Input, Job, Policy, Stream, Warden};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

pub(crate) use self::order::{RealOrder, confine, read_in, workplaces};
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

    pub(crate) fn enter(&self, confinement: &mut Confinement, is_beside_actions: bool) {
        confinement.move_to(&self.copy());
        confinement.write_in(OUTPUT_VARIABLE, self.output());
        confinement.write_in(KEEP_VARIABLE, self.keep());
        confinement.policy.is_beside_actions = is_beside_actions;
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
