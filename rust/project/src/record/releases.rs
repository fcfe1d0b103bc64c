//! What has stood at each path in the folder of releases. Every version is kept, so that a release can
//! take another's place and a deleted one can be put back.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use heartwood_protocol::data::ReleaseVersion;
use heartwood_protocol::{Digest, Result, wire};
use serde::{Deserialize, Serialize};

use crate::disk::private::{copy_private, ensure_folder, read_versioned, storage, write_private};
use crate::{Project, now};

const FILE: &str = "paths.json";

#[derive(Serialize, Deserialize)]
pub struct ReleaseHistory {
    version: u32,
    /// By their paths in the project, the latest last.
    paths: BTreeMap<String, Vec<Version>>,
}

#[derive(Serialize, Deserialize)]
struct Version {
    sha256: Digest,
    /// `None` for a file that was found there, and that no release of this version had put there.
    released_at: Option<String>,
}

impl ReleaseHistory {
    pub fn of(project: &Project) -> Result<Self> {
        let stored = read_versioned(&folder(project).join(FILE))?;
        Ok(stored.unwrap_or(Self { version: 1, paths: BTreeMap::new() }))
    }

    /// Each path, with what was last released there.
    pub fn latest(&self) -> impl Iterator<Item = (&str, &Digest)> {
        self.paths.iter().filter_map(|(path, versions)| Some((&**path, &versions.last()?.sha256)))
    }

    /// The paths at which nothing is any longer.
    pub fn missing(&self, project: &Project) -> impl Iterator<Item = (&str, &Digest)> {
        self.latest().filter(|(path, _)| project.root().join(path).symlink_metadata().is_err())
    }

    /// All that has stood at `path` but what does `now`, from the latest.
    pub fn others(
        &self,
        project: &Project,
        path: &str,
        now: Option<&Digest>,
    ) -> Vec<ReleaseVersion> {
        let others =
            self.paths.get(path).into_iter().flatten().rev().filter(|it| Some(&it.sha256) != now);
        let shown = |Version { sha256, released_at }: &Version| {
            let copy = Self::copy(project, path, sha256);
            let kept_at = copy.strip_prefix(project.root()).unwrap_or(&copy).display().to_string();
            ReleaseVersion { sha256: sha256.clone(), released_at: released_at.clone(), kept_at }
        };
        others.map(shown).collect()
    }

    /// Of every version.
    pub(crate) fn copies(&self, project: &Project) -> Vec<PathBuf> {
        let versions = self
            .paths
            .iter()
            .flat_map(|(path, versions)| versions.iter().map(move |it| (path, it)));
        versions.map(|(path, version)| Self::copy(project, path, &version.sha256)).collect()
    }

    /// Where that version is kept. It has the file's name, so that a program can open it.
    pub fn copy(project: &Project, path: &str, sha256: &Digest) -> PathBuf {
        let name = Path::new(path).file_name().unwrap_or_default();
        folder(project).join("versions").join(sha256.hex()).join(name)
    }

    /// Keeps what is at `path` now, which has this digest, unless it has been kept.
    pub fn keep_found(
        &mut self,
        project: &Project,
        path: &str,
        sha256: &Digest,
        file: File,
    ) -> Result<()> {
        if !self
            .paths
            .get(path)
            .is_some_and(|versions| versions.iter().any(|it| it.sha256 == *sha256))
        {
            copy_private(&place(project, path, sha256)?, file)?;
            let found = Version { sha256: sha256.clone(), released_at: None };
            self.paths.entry(path.to_owned()).or_default().push(found);
        }
        Ok(())
    }

    /// `file` is the project's own, and never changes, so it gets a second name if it can.
    pub fn keep_released(
        mut self,
        project: &Project,
        path: &str,
        sha256: &Digest,
        file: &Path,
    ) -> Result<()> {
        let copy = place(project, path, sha256)?;
        if !copy.exists() && fs::hard_link(file, &copy).is_err() {
            copy_private(&copy, File::open(file).map_err(storage("read", file))?)?;
        }
        let versions = self.paths.entry(path.to_owned()).or_default();
        versions.retain(|earlier| earlier.sha256 != *sha256);
        versions.push(Version { sha256: sha256.clone(), released_at: Some(now()) });
        write_private(&folder(project).join(FILE), &wire::line(&self))
    }
}

fn folder(project: &Project) -> PathBuf {
    project.data_folder().join("released")
}

fn place(project: &Project, path: &str, sha256: &Digest) -> Result<PathBuf> {
    let copy = ReleaseHistory::copy(project, path, sha256);
    copy.parent().map(ensure_folder).transpose().map(|_| copy)
}
