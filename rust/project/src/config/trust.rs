//! The user's own note that they confirmed a project, kept outside it.
//!
//! A `.heartwood/` can arrive with a clone and name any endpoint, so nothing in it can vouch
//! for itself.

use std::fs;
use std::path::{Path, PathBuf};

use heartwood_protocol::{Code, Diagnostic, Digest, Permission, Result, ReviewMode};
use serde::{Deserialize, Serialize};

use crate::config::unattended::Unattended;
use crate::disk::private::{ensure_folder, read_versioned, write_private};
use crate::{Approval, User};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Trust {
    pub version: u32,
    pub root: String,
    /// Matches the id in the state folder, so another folder put at this path is not trusted.
    pub state_id: String,
    /// Drawn when the folder was confirmed; no record that came with it can hold this value.
    pub confirmation: String,
    /// The model endpoints that the user has seen and accepted for this project.
    pub endpoints: Vec<String>,
    #[serde(default)]
    pub review: ReviewMode,
    #[serde(default)]
    pub engine: heartwood_protocol::engine::Engine,
    #[serde(default)]
    pub permissions: Vec<Permission>,
    /// The name of the keyring's entry that holds the project's key.
    #[serde(default)]
    pub saved_key: Option<String>,
    /// Entries that are no longer used, and that the keyring has yet to delete.
    #[serde(default)]
    pub discarded_keys: Vec<String>,
    #[serde(default)]
    pub skills: Vec<Approval>,
    #[serde(default)]
    pub unattended: Unattended,
    /// No session's history can hold a file that is held now. Not so of a project from before files
    /// were held, until something is declared.
    #[serde(default)]
    pub has_guarded_past: bool,
}

impl Trust {
    pub(crate) fn read(root: &Path, user: &User) -> Result<Option<Self>> {
        read_versioned(&file(root, user)?)
    }

    pub(crate) fn write(&self, root: &Path, user: &User) -> Result<()> {
        ensure_writable(user)?;
        write_private(&file(root, user)?, &heartwood_protocol::wire::line(self))
    }
}

pub(crate) fn ensure_writable(user: &User) -> Result<()> {
    ensure_folder(&folder(user)?)
}

pub(crate) fn known_projects(user: &User) -> Result<Vec<PathBuf>> {
    Ok(all(user)?.map(|trust| trust.root.into()).collect())
}

pub(crate) fn all(user: &User) -> Result<impl Iterator<Item = Trust>> {
    let files = fs::read_dir(folder(user)?).into_iter().flatten().flatten();
    Ok(files.filter_map(|file| read_versioned(&file.path()).ok().flatten()))
}

fn folder(user: &User) -> Result<PathBuf> {
    user.state.as_ref().map(|state| state.join("projects")).ok_or_else(no_home)
}

pub fn no_home() -> Diagnostic {
    Code::Storage.says(
        "this account has no home folder in which to remember confirmed projects",
        "set HOME or XDG_STATE_HOME to a folder of your own, outside the project",
    )
}

fn file(root: &Path, user: &User) -> Result<PathBuf> {
    let name = Digest::of_path(root);
    Ok(folder(user)?.join(format!("{}.json", name.hex())))
}
