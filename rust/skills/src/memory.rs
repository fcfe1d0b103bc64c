//! What a source has been seen to sign, kept with the user and outside every project.
//!
//! It is what shows a rollback from one run to the next, and what makes a revocation last.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use heartwood_project::private::{Kind, ensure_folder, present, read_versioned, storage};
use heartwood_project::{User, write_private};
use heartwood_protocol::{Code, Diagnostic, Digest, NextStep, Result, wire};
use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::registry::Source;
use crate::repository::{Datastore, Repository, expired};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Memory {
    version: u32,
    /// Of the registry's trusted root, from which the rest was verified.
    anchor: Option<Digest>,
    datastore: Datastore,
    /// Its revocations outlast the entries that made them.
    pub catalog: Catalog,
    /// Every digest that a catalog has listed under this root, or one that it endorsed.
    pub signed: BTreeSet<String>,
    /// In Unix seconds. `None` until a catalog has passed.
    pub expires: Option<i64>,
    /// Of a remote source, in Unix seconds.
    pub tried: i64,
    pub problem: Option<Diagnostic>,
}

impl Memory {
    pub(crate) fn recall(source: &Source, user: &User) -> Result<Self> {
        Ok(Self::read(&file(source, user)?)?.anchored(&source.trusted_root(user)?))
    }

    /// Visits the source, and remembers the outcome whatever it is.
    pub(crate) fn refresh(source: &Source, user: &User) -> Result<(Repository, Catalog)> {
        let (file, anchor) = (file(source, user)?, source.trusted_root(user)?);
        let _turn = take_turn(&file)?;
        let before = Self::read(&file)?;
        let mut memory = before.clone().anchored(&anchor);
        let place = (&source.metadata, &source.targets);
        let visit = Repository::load(title(source), place, &anchor, &mut memory.datastore)
            .and_then(|repository| memory.learn(&repository).map(|()| repository));
        memory.problem = visit.as_ref().err().cloned();
        memory.tried = if source.is_remote() { now() } else { 0 };
        if memory != before {
            write_private(&file, &wire::line(&memory))?;
        }
        visit.map(|repository| (repository, memory.catalog))
    }

    /// The catalog, for as long as its signatures vouch that it is the latest.
    pub(crate) fn current(&self, source: &Source) -> Result<&Catalog> {
        match self.expires {
            Some(expires) if now() < expires => Ok(&self.catalog),
            Some(_) => Err(expired(&title(source), "a catalog")),
            None => Err(self.problem.clone().unwrap_or_else(|| {
                Code::SourceUnavailable.says(
                    format!("{} has not been read yet", title(source)),
                    NextStep::RefreshSkills,
                )
            })),
        }
    }

    /// What any source has revoked, even one that has since left the registry.
    pub(crate) fn revocations(user: &User) -> Result<BTreeMap<String, String>> {
        let mut all = BTreeMap::new();
        for entry in fs::read_dir(folder(user)?).into_iter().flatten().flatten() {
            if entry.path().extension().is_some_and(|end| end == "json") {
                all.append(&mut Self::read(&entry.path())?.catalog.revoked);
            }
        }
        Ok(all)
    }

    fn read(file: &Path) -> Result<Self> {
        if !present(file, Kind::File)? {
            return Ok(Self::default());
        }
        read_versioned(file)?.ok_or_else(|| {
            Code::Storage
                .says(
                    format!(
                        "{} is damaged, so a rollback or a revocation could be missed",
                        file.display()
                    ),
                    "delete it",
                )
                .then(NextStep::RefreshSkills)
        })
    }

    /// With another root, nothing stands until it is verified again. The versions are kept, since
    /// tough heeds them only if the new root's keys signed them.
    fn anchored(mut self, root: &str) -> Self {
        let anchor = Some(Digest::of(root));
        if self.anchor != anchor {
            self.datastore.remove("root.json");
            (self.version, self.anchor, self.expires, self.problem) = (1, anchor, None, None);
            (self.tried, self.catalog.entries, self.signed) = Default::default();
        }
        self
    }

    fn learn(&mut self, repository: &Repository) -> Result<()> {
        let Catalog { entries, revoked } = repository.catalog()?;
        // Only listing the same content again, unrevoked, takes a revocation back.
        entries
            .iter()
            .for_each(|entry| drop(self.catalog.revoked.remove(&entry.claims.tree_sha256)));
        self.catalog.revoked.extend(revoked);
        self.signed.extend(entries.iter().map(|entry| entry.claims.tree_sha256.clone()));
        (self.catalog.entries, self.expires) = (entries, Some(repository.expires()));
        Ok(())
    }
}

pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// Keeps a slower writer from putting older knowledge back, where the file system has locks.
pub(crate) fn take_turn(file: &Path) -> Result<File> {
    file.parent().map(ensure_folder).transpose()?;
    let path = file.with_extension("lock");
    let lock = File::create(&path).map_err(storage("write", &path))?;
    let _ = lock.lock();
    Ok(lock)
}

fn title(source: &Source) -> String {
    format!("the source `{}`", source.id)
}

fn file(source: &Source, user: &User) -> Result<PathBuf> {
    Ok(folder(user)?.join(format!("{}.json", source.id)))
}

fn folder(user: &User) -> Result<PathBuf> {
    user.state
        .as_ref()
        .map(|state| state.join("skill-sources"))
        .ok_or_else(heartwood_project::no_home)
}
