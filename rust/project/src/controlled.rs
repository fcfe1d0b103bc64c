//! Which data is controlled, which routes may see it, and whether one has.
//!
//! It is kept in the project's state, so that a copy of the folder hides the same data. What widens
//! access carries this user's confirmation of the project, and counts only with it.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use heartwood_protocol::data::{DataAccess, RouteStanding};
use heartwood_protocol::{Code, Diagnostic, Result, wire};
use serde::{Deserialize, Serialize};

use crate::private::{Kind, ensure_folder, present, read_versioned, write_private};
use crate::state::STATE_ID;
use crate::{ModelSettings, Project};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Register {
    version: u32,
    /// Grows with each declaration. What was said before one may hold its data.
    pub generation: u32,
    pub datasets: Vec<Dataset>,
    approvals: Vec<RouteApproval>,
    /// When an approved route could first read the data. Nothing unsets it.
    pub sealed_at: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dataset {
    pub name: String,
    /// Real. Relative if it is in the project.
    pub path: PathBuf,
    /// Names the folder that holds its stand-in.
    pub id: String,
    pub has_own_stand_in: bool,
    /// The headings of its tables, in lower case.
    pub tables: Vec<Vec<String>>,
    pub confirmation: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct RouteApproval {
    route: String,
    confirmation: String,
}

/// Held while an action runs, so that nothing which needs the project to itself can begin.
#[must_use]
pub struct Turnstile(#[expect(dead_code, reason = "closing it unlocks it")] Option<File>);

impl Register {
    /// Real data is readable only in a sealed project, so the seal always comes first.
    pub fn access(&self, is_approved: bool) -> DataAccess {
        match self.sealed_at {
            Some(_) if is_approved => DataAccess::Real,
            None if self.datasets.is_empty() => DataAccess::None,
            _ => DataAccess::StandIn,
        }
    }

    pub fn needs_seal(&self, is_approved: bool) -> bool {
        is_approved && self.sealed_at.is_none() && !self.datasets.is_empty()
    }

    pub fn require_route(&self, is_approved: bool) -> Result<()> {
        if is_approved || self.sealed_at.is_none() {
            return Ok(());
        }
        Err(Code::ProjectControlled.says(
            "this model is not approved for controlled data, which any file or conversation here may hold since an approved one could read it",
            "connect an approved model again, or start a new project for this one",
        ))
    }
}

impl Project {
    pub fn data_folder(&self) -> PathBuf {
        self.state().join("data")
    }

    /// One that cannot be read stops all work: it may have named anything.
    pub fn register(&self) -> Result<Register> {
        let file = self.register_file();
        if !(present(&self.data_folder(), Kind::Folder)? && present(&file, Kind::File)?) {
            return Ok(Register::default());
        }
        let is_sound = |register: &Register| {
            let is_name = |name: &str| !name.contains('/') && !name.starts_with('.');
            register.datasets.iter().all(|dataset| is_name(&dataset.name) && is_name(&dataset.id))
        };
        read_versioned(&file)?.filter(is_sound).ok_or_else(|| {
            Code::DataUnhidden.says(
                format!(
                    "{} is damaged, so it is not known which data is controlled",
                    file.display()
                ),
                "restore it from a backup, or start a new project",
            )
        })
    }

    pub fn update_register(&self, update: impl FnOnce(&mut Register)) -> Result<()> {
        let mut register = Register { version: 1, ..self.register()? };
        update(&mut register);
        ensure_folder(&self.data_folder())?;
        write_private(&self.register_file(), &wire::line(&register))
    }

    /// The declared data that `path`, which is real, holds or lies in.
    pub fn overlapping_data(&self, path: &Path) -> Result<Vec<Dataset>> {
        let mut datasets = self.register()?.datasets;
        datasets.retain(|dataset| {
            let real = self.root().join(&dataset.path);
            real.starts_with(path) || path.starts_with(&real)
        });
        Ok(datasets)
    }

    /// By the policy as it is now.
    pub fn route_standing(
        &self,
        register: &Register,
        model: &ModelSettings,
    ) -> Result<RouteStanding> {
        let (is_listed, may_be_approved) = self.deployment()?.data_terms(&model.service());
        let approval = self.approval(model).ok();
        let is_declared = approval.is_some_and(|approval| register.approvals.contains(&approval));
        // The researcher takes the step that cannot be undone, even on a route that the policy lists.
        let is_approved =
            is_declared && may_be_approved || is_listed && register.sealed_at.is_some();
        Ok(RouteStanding { route: route(model), is_approved, is_listed, may_be_approved })
    }

    pub fn is_approved(&self, register: &Register, model: Option<&ModelSettings>) -> Result<bool> {
        match model.filter(|_| register.access(false) != DataAccess::None) {
            Some(model) => Ok(self.route_standing(register, model)?.is_approved),
            None => Ok(false),
        }
    }

    pub fn set_route_approval(&self, model: &ModelSettings, is_approved: bool) -> Result<()> {
        let approval = self.approval(model)?;
        self.update_register(|register| {
            register.approvals.retain(|other| other.route != approval.route);
            register.approvals.extend(is_approved.then_some(approval));
        })
    }

    /// `None` while something has the project to itself.
    pub fn enter_with_others(&self) -> Option<Turnstile> {
        let file = File::open(self.state().join(STATE_ID)).ok();
        match file.as_ref().map(File::try_lock_shared) {
            Some(Err(TryLockError::WouldBlock)) => None,
            // Where there can be no lock, `enter_alone` fails.
            _ => Some(Turnstile(file)),
        }
    }

    /// `None` while an action runs, in any process.
    pub fn enter_alone(&self) -> Result<Option<Turnstile>> {
        // This file is never replaced. NFS locks it only if it is open for writing.
        let file = File::options().write(true).open(self.state().join(STATE_ID));
        match file.map_err(TryLockError::Error).and_then(|file| file.try_lock().map(|()| file)) {
            Ok(file) => Ok(Some(Turnstile(Some(file)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Code::Storage.says(
                format!("cannot lock the project, to keep other actions out: {error}"),
                "keep the project on a file system that has `flock`",
            )),
        }
    }

    fn approval(&self, model: &ModelSettings) -> Result<RouteApproval> {
        Ok(RouteApproval { route: route(model), confirmation: self.confirmation()? })
    }

    fn register_file(&self) -> PathBuf {
        self.data_folder().join("register.json")
    }
}

/// One address can serve models that are under different agreements, so the model is part of it.
fn route(model: &ModelSettings) -> String {
    match model.base_url.address() {
        Some(address) => format!("{} at {address}", model.id),
        None => "any model that Heartwood runs here".to_owned(),
    }
}

pub(crate) fn no_network() -> Diagnostic {
    Code::ProjectControlled.says(
        "this project allows no network access, since an approved model could read its controlled data",
        "install what you need from your own terminal, outside Heartwood",
    )
}
