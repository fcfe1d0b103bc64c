//! A project's Skills: finding one, installing it, and deciding each time whether it may be used.
//!
//! Copies lie in `.heartwood/skills/<digest>` and count for nothing by themselves. An install takes
//! effect in the one step that writes its approval, so a crash leaves the old Skill or the new.

use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use heartwood_project::private::{ensure_folder, storage, sync_folder_of};
use heartwood_project::{Approval, Project, write_private};
use heartwood_protocol::skills::{SkillLocator, SkillOrigin, SkillReview};
use heartwood_protocol::{Code, Diagnostic, Digest, Result};

use crate::catalog::Entry;
use crate::memory::{Memory, now};
use crate::registry::{self, Source};
use crate::{Approved, Skill, folder};

/// Each adds its description to every request.
const MAX_INSTALLED: usize = 100;
/// How long a remote source's last answer serves a Skill that is in use.
const RECENT_SECONDS: i64 = 300;
const DRAFT: &str = ".draft-";
/// Followed by the digest of a copy that is to go, unless it turns out to be approved.
const IN_DOUBT: &str = ".in-doubt-";

pub struct Library<'a>(pub &'a Project);

/// Which sources are read again first. One that fails is judged by its last catalog, until that expires.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Only those in a folder, so nothing waits for the network.
    Offline,
    /// Remote ones too, unless they were tried in the last five minutes.
    Stale,
    All,
}

impl Library<'_> {
    /// Reads the source again, or all of them, and says how each went.
    pub fn refresh(&self, id: Option<&str>) -> Result<Vec<(String, Result<()>)>> {
        let refresh = |source: Source| {
            let visit = Memory::refresh(&source, self.0.user());
            (source.id, visit.map(drop))
        };
        Ok(self.sources(id)?.into_iter().map(refresh).collect())
    }

    pub fn find(&self, wanted: &SkillLocator) -> Result<Skill> {
        match wanted {
            SkillLocator::Source { name, source } => self.fetch(name, source.as_deref()),
            SkillLocator::Project { name } => self.activate(name, Reach::Offline),
            SkillLocator::Local { path } => {
                let skill = Skill::local(self.0, path)?;
                self.refuse_revoked(skill.name(), skill.digest()).map(|()| skill)
            }
        }
    }

    pub fn review(&self, skill: &Skill) -> Result<SkillReview> {
        let mut review = skill.review();
        let approval = self.approval(skill.name())?;
        let held = self.activate(skill.name(), Reach::Offline).ok();
        review.is_installed = held
            .as_ref()
            .is_some_and(|held| held.digest() == skill.digest() && held.source() == skill.source());
        let version = |skill: &Skill| semver::Version::parse(&skill.version()?).ok();
        if let Some((old, new)) = held.as_ref().and_then(version).zip(version(skill))
            && new < old
        {
            review
                .warnings
                .push(format!("Its version, {new}, is older than the {old} that you have."));
        }
        let replaced = match (approval, held) {
            _ if review.is_installed => None,
            (Some(Approval { source: Some(source), .. }), _) => {
                Some(format!("from the source `{source}`"))
            }
            (Some(_), _) => Some("from a local folder".to_owned()),
            (None, held) => held.map(|_| "that is bundled with Heartwood".to_owned()),
        };
        review
            .warnings
            .extend(replaced.map(|old| format!("It replaces the Skill of this name {old}.")));
        Ok(review)
    }

    /// Copies the Skill in and checks the copy. `commit` then has to record and write the approval.
    pub fn install(
        &self,
        approved: &Approved,
        commit: impl FnOnce(Approval) -> Result<()>,
    ) -> Result<()> {
        let (skill, _turn) = (approved.skill(), take_turn());
        let (old, others): (Vec<_>, Vec<_>) =
            self.0.approvals()?.into_iter().partition(|old| old.name == skill.name());
        if skill.origin() == SkillOrigin::Bundled {
            return Err(Code::BadInput.says(
                format!("`{}` is bundled with Heartwood", skill.name()),
                "it needs no installing",
            ));
        } else if others.len() >= MAX_INSTALLED {
            return Err(Code::SkillNotAllowed
                .says("this project has 100 Skills, which is the limit", "remove one first"));
        }
        let (name, source) = (skill.name().to_owned(), skill.source().map(str::to_owned));
        self.changing(old.iter().map(|old| &old.tree_sha256).chain([skill.digest()]), || {
            self.place(approved)?;
            commit(Approval { name, tree_sha256: skill.digest().clone(), source })
        })
    }

    /// `commit` has to record the removal, and delete the approval.
    pub fn remove(&self, name: &str, commit: impl FnOnce(&Approval) -> Result<()>) -> Result<()> {
        let _turn = take_turn();
        let Some(approval) = self.approval(name)? else {
            return Err(match Skill::bundled().any(|skill| skill.name() == name) {
                true => Code::BadInput.says(
                    format!("`{name}` is bundled with Heartwood, and cannot be removed"),
                    "it does nothing until the agent loads it",
                ),
                false => unknown(name),
            });
        };
        self.changing([&approval.tree_sha256], || commit(&approval))
    }

    /// Removes drafts, and the copies in doubt that nothing approves. Any other copy stays, since the
    /// project may have been moved away from its approvals.
    pub fn sweep(&self) {
        let Ok(approvals) = self.0.approvals() else { return };
        for entry in fs::read_dir(self.store()).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let copy = name.strip_prefix(IN_DOUBT).and_then(Digest::typed);
            let unused = copy
                .as_ref()
                .filter(|copy| !approvals.iter().any(|kept| kept.tree_sha256 == **copy));
            let removed =
                unused.map_or(Ok(()), |copy| folder::remove(&self.store().join(copy.hex())));
            if removed.is_ok() && (copy.is_some() || name.starts_with(DRAFT)) {
                let _ = folder::remove(&entry.path());
            }
        }
    }

    /// The Skill, if it may be used now: its content as approved, its source still behind it.
    pub fn activate(&self, name: &str, reach: Reach) -> Result<Skill> {
        match self.approval(name)? {
            Some(approval) => self.admit(&approval, reach),
            None => {
                Skill::bundled().find(|skill| skill.name() == name).ok_or_else(|| unknown(name))
            }
        }
    }

    /// All that may be used now, by name.
    pub fn usable(&self) -> Result<Vec<Skill>> {
        let approvals = self.0.approvals()?;
        let admitted =
            approvals.iter().filter_map(|approval| self.admit(approval, Reach::Offline).ok());
        let mut skills: Vec<_> = unreplaced(&approvals).chain(admitted).collect();
        skills.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(skills)
    }

    pub(crate) fn admit(&self, approval: &Approval, reach: Reach) -> Result<Skill> {
        let Approval { name, tree_sha256, source } = approval;
        let Some(id) = source else {
            self.refuse_revoked(name, tree_sha256)?;
            return Skill::installed(&self.store(), approval, None);
        };
        let withdrawn = |why: &str| {
            Code::SkillRevoked.says(
                format!("the Skill `{name}` cannot be used: {why}"),
                "remove it, or ask whoever administers Heartwood here",
            )
        };
        let source = registry::sources(self.0.user())?.into_iter().find(|source| source.id == *id);
        let source = source
            .ok_or_else(|| withdrawn(&format!("the registry no longer has its source `{id}`")))?;
        let memory = self.consult(&source, reach)?;
        self.refuse_revoked(name, tree_sha256)?;
        let entry = memory.current(&source)?.entry(name);
        let entry =
            entry.ok_or_else(|| withdrawn(&format!("the source `{id}` no longer offers it")))?;
        // The old root may have been replaced because its keys were stolen.
        if !memory.signed.contains(tree_sha256.hex()) {
            let why =
                format!("the root that `{id}` has now is not known to have signed this version");
            return Err(withdrawn(&why).instead("install it again"));
        }
        refuse_revoked_entry(entry)?;
        let skill = Skill::installed(&self.store(), approval, Some((&source, entry)))?;
        self.refuse_platforms(name, skill.platforms().iter()).map(|()| skill)
    }

    pub(crate) fn consult(&self, source: &Source, reach: Reach) -> Result<Memory> {
        let (user, recalled) = (self.0.user(), Memory::recall(source, self.0.user())?);
        let is_recent = (0..RECENT_SECONDS).contains(&(now() - recalled.tried));
        if source.is_remote() && (reach == Reach::Offline || (reach == Reach::Stale && is_recent)) {
            return Ok(recalled);
        }
        match Memory::refresh(source, user) {
            // What was seen but could not be remembered may have been a revocation.
            Err(error) if error.code == Code::Storage => Err(error),
            _ => Memory::recall(source, user),
        }
    }

    /// What stands against an entry, whatever its archive holds.
    pub(crate) fn refuse_entry(&self, entry: &Entry) -> Result<()> {
        refuse_revoked_entry(entry)?;
        self.refuse_platforms(&entry.claims.name, entry.claims.policy.platforms.iter())
    }

    fn refuse_platforms<'a>(
        &self,
        name: &str,
        platforms: impl Iterator<Item = &'a String>,
    ) -> Result<()> {
        let (here, platforms) =
            (self.0.deployment()?.platform().name(), Vec::from_iter(platforms.cloned()));
        if !platforms.iter().any(|platform| platform == "generic" || platform == here) {
            let platforms = platforms.join(", ");
            return Err(Code::SkillNotAllowed.says(
                format!("the Skill `{name}` is for {platforms:.200}, and this platform is {here}"),
                "use it there, or ask its publisher for one that suits this platform",
            ));
        }
        Ok(())
    }

    /// From metadata that was verified just now, never from memory.
    fn fetch(&self, name: &str, id: Option<&str>) -> Result<Skill> {
        let (mut offers, mut failure) = (Vec::new(), None);
        for source in self.sources(id)? {
            match Memory::refresh(&source, self.0.user()) {
                Ok((repository, catalog)) => offers
                    .extend(catalog.entry(name).cloned().map(|entry| (repository, entry, source))),
                Err(error) => drop(failure.get_or_insert(error)),
            }
        }
        match &offers[..] {
            [] if failure.is_none() && Skill::bundled().any(|skill| skill.name() == name) => {
                Err(Code::NoSuchSkill.says(
                    format!("no source offers `{name}`, which is bundled with Heartwood"),
                    "it needs no installing",
                ))
            }
            [] => Err(failure.unwrap_or_else(|| unknown(name))),
            [(repository, entry, source)] => {
                self.refuse_entry(entry)?;
                let skill = Skill::signed(repository, entry, source)?;
                self.refuse_revoked(name, skill.digest()).map(|()| skill)
            }
            several => {
                let ids: Vec<_> = several.iter().map(|(_, _, source)| source.id.as_str()).collect();
                Err(Code::BadInput.says(
                    format!("`{name}` is offered by several sources: {}", ids.join(", ")),
                    "choose one with `--source`",
                ))
            }
        }
    }

    fn refuse_revoked(&self, name: &str, digest: &Digest) -> Result<()> {
        Memory::revocations(self.0.user())?
            .get(digest.hex())
            .map_or(Ok(()), |reason| Err(revoked(name, reason)))
    }

    fn sources(&self, id: Option<&str>) -> Result<Vec<Source>> {
        let mut sources = registry::sources(self.0.user())?;
        sources.retain(|source| id.is_none_or(|id| id == source.id));
        match id {
            Some(id) if sources.is_empty() => Err(Code::BadInput.says(
                format!("the registry has no enabled source `{id:.80}`"),
                "run `heartwood skills list` to see the sources",
            )),
            _ => Ok(sources),
        }
    }

    fn approval(&self, name: &str) -> Result<Option<Approval>> {
        Ok(self.0.approvals()?.into_iter().find(|approval| approval.name == name))
    }

    fn place(&self, approved: &Approved) -> Result<()> {
        let (store, digest) = (self.store(), approved.skill().digest());
        let is_exact =
            |name: &str| folder::read(&store, name).is_ok_and(|copy| copy.digest() == digest);
        if is_exact(digest.hex()) {
            return Ok(());
        }
        let draft = tempfile::Builder::new()
            .prefix(DRAFT)
            .tempdir_in(&store)
            .map_err(storage("write in", &store))?;
        folder::write(approved.tree(), draft.path(), true).map_err(storage("write in", &store))?;
        if !is_exact(&draft.path().file_name().unwrap_or_default().to_string_lossy()) {
            return Err(Code::SkillChanged.says(
                format!(
                    "the copy of `{}` does not have the digest that you approved",
                    approved.skill().name()
                ),
                "keep the project on a file system that preserves names and the executable bit",
            ));
        }
        let place = store.join(digest.hex());
        let placed = folder::remove(&place)
            .and_then(|()| fs::rename(draft.path(), &place))
            .and_then(|()| sync_folder_of(&place));
        placed.map_err(storage("write", &place))
    }

    /// Marks the copies first, so that none is left behind wherever `change` is cut short.
    fn changing<'a>(
        &self,
        copies: impl IntoIterator<Item = &'a Digest>,
        change: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        ensure_folder(&self.store())?;
        let mark = |copy: &Digest| {
            write_private(&self.store().join(IN_DOUBT.to_owned() + copy.hex()), b"")
        };
        let changed = copies.into_iter().try_for_each(mark).and_then(|()| change());
        self.sweep();
        changed
    }

    fn store(&self) -> PathBuf {
        self.0.state().join("skills")
    }
}

fn refuse_revoked_entry(entry: &Entry) -> Result<()> {
    entry
        .revocation_reason
        .as_ref()
        .map_or(Ok(()), |reason| Err(revoked(&entry.claims.name, reason)))
}

/// The bundled Skills whose names no installed one has taken.
pub(crate) fn unreplaced(approvals: &[Approval]) -> impl Iterator<Item = Skill> {
    Skill::bundled().filter(|skill| !approvals.iter().any(|approval| approval.name == skill.name()))
}

/// Only the project's one service installs and removes.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn unknown(name: &str) -> Diagnostic {
    Code::NoSuchSkill.says(
        format!("there is no Skill `{name:.80}`"),
        "run `heartwood skills list` to see those that there are",
    )
}

fn revoked(name: &str, reason: &str) -> Diagnostic {
    Code::SkillRevoked.says(
        format!("the Skill `{name}` was revoked by its publisher: {reason:.500}"),
        "remove it or install a later version, and check any result that came from it",
    )
}
