//! One file for each repair, in `.heartwood/repairs`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_project::Project;
use heartwood_project::files::ProjectPath;
use heartwood_project::private::{
    Kind, ensure_folder, present, read_versioned, storage, write_private,
};
use heartwood_protocol::repair::{Repair, RepairOutcome};
use heartwood_protocol::{Code, Diagnostic, Digest, RepairId, Result, wire};
use serde::{Deserialize, Serialize};

use crate::gate::{Base, Proven};

#[derive(Serialize, Deserialize)]
pub(crate) struct Stored {
    version: u32,
    /// The user's, of the project. A proposal that came with the folder has passed no gate of theirs.
    confirmation: String,
    pub repair: Repair,
    /// Orders those of one second.
    nanosecond: u32,
    /// In base64, by path.
    contents: BTreeMap<String, String>,
    base: Base,
}

pub(crate) struct Store<'a>(pub &'a Project);

impl Store<'_> {
    pub(crate) fn prepare(&self, repair: Repair) -> Result<Stored> {
        Ok(Stored {
            version: 1,
            confirmation: self.0.confirmation()?,
            repair,
            nanosecond: UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos(),
            contents: BTreeMap::new(),
            base: Base::new(),
        })
    }

    pub(crate) fn save(&self, stored: &Stored) -> Result<()> {
        ensure_folder(&self.folder())?;
        write_private(&self.file(&stored.repair.id), &wire::line(stored))
    }

    pub(crate) fn remove(&self, id: &RepairId) -> Result<()> {
        std::fs::remove_file(self.file(id)).map_err(storage("remove", &self.file(id)))
    }

    /// The latest first. A file that makes no sense is left as it is.
    pub(crate) fn all(&self) -> Result<Vec<Stored>> {
        let (folder, confirmation, mut all) = (self.folder(), self.0.confirmation()?, Vec::new());
        if present(&folder, Kind::Folder)? {
            for file in std::fs::read_dir(&folder)
                .map_err(storage("read", &folder))?
                .flatten()
                .map(|entry| entry.path())
            {
                let is_own = |stored: &Stored| {
                    stored.confirmation == confirmation && self.file(&stored.repair.id) == file
                };
                all.extend(read_versioned(&file)?.filter(is_own));
            }
        }
        all.sort_by_cached_key(|each: &Stored| {
            Reverse((each.repair.created_at.clone(), each.nanosecond))
        });
        Ok(all)
    }

    fn folder(&self) -> PathBuf {
        self.0.state().join("repairs")
    }

    fn file(&self, id: &RepairId) -> PathBuf {
        self.folder().join(format!("{id}.json"))
    }
}

impl Stored {
    pub(crate) fn propose(&mut self, Proven { proposal, files, base }: Proven) {
        self.contents = files
            .iter()
            .map(|file| (file.path().to_owned(), BASE64_STANDARD.encode(file.after())))
            .collect();
        (self.repair.outcome, self.repair.proposal, self.base) =
            (RepairOutcome::Proposed, Some(proposal), base);
    }

    /// Each path with its new bytes, provided that this is the proposal that was `shown`.
    pub(crate) fn files(&self, shown: &Digest) -> Result<Vec<(&str, Vec<u8>)>> {
        let wrong = || {
            Code::WrongState.says(
                format!("{} does not hold the proposal that was shown", self.repair.id),
                "run `heartwood repair list`",
            )
        };
        let proposal = self
            .repair
            .proposal
            .as_ref()
            .filter(|proposal| proposal.seal.proposal_sha256 == *shown)
            .ok_or_else(wrong)?;
        let files = proposal.files.iter().map(|file| {
            let bytes = BASE64_STANDARD.decode(self.contents.get(&file.path)?).ok()?;
            (Digest::of(&bytes) == file.after).then_some((file.path.as_str(), bytes))
        });
        files.collect::<Option<_>>().ok_or_else(wrong)
    }

    /// Refuses a project in which the evidence would not hold. A file that has its new bytes already,
    /// as after a crash, is no change.
    pub(crate) fn require_base(&self, project: &Project) -> Result<()> {
        let proposed = self.repair.proposal.iter().flat_map(|proposal| &proposal.files);
        let afters: BTreeMap<_, _> = proposed.map(|file| (&file.path, &file.after)).collect();
        for (path, then) in &self.base {
            let file = ProjectPath::resolve(project.root(), path)
                .ok()
                .filter(|file| file.as_str() == path);
            let is_sound = |now: Option<Digest>| {
                now == *then || now.is_some_and(|now| afters.get(path) == Some(&&now))
            };
            if !file.and_then(|file| file.digest().ok()).is_some_and(is_sound) {
                return Err(self.base_changed(path));
            }
        }
        Ok(())
    }

    /// Whether each of its files is as it was before.
    pub(crate) fn is_undone(&self, project: &Project) -> bool {
        self.contents.keys().all(|path| {
            let now = ProjectPath::resolve(project.root(), path).and_then(|file| file.digest());
            now.ok().as_ref() == self.base.get(path)
        })
    }

    fn base_changed(&self, path: &str) -> Diagnostic {
        Code::BaseChanged.says(
            format!("`{path}` has changed since the tests proved this fix, so nothing was written"),
            format!("run `heartwood repair run {}` for a new proposal", self.repair.id),
        )
    }
}
