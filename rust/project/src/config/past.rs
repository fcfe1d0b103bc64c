//! Where the ends of a folder's chains are noted, which outlasts its `.heartwood`.

use std::fs;
use std::path::{Path, PathBuf};

use heartwood_protocol::evidence::PROJECT_CHAIN;
use heartwood_protocol::{Digest, Result, random_hex};
use serde::Deserialize;

use crate::Project;
use crate::disk::private::{read_versioned, storage};

pub(crate) const HEAD: &str = ".head";

/// Makes way for a new project at this path. The old one may turn up elsewhere, so its notes stay.
pub(crate) fn set_aside(project: &Project) -> Result<()> {
    let Some(own) = own_folder(project).filter(|own| own.exists()) else { return Ok(()) };
    fs::rename(&own, own.with_file_name(random_hex(16))).map_err(storage("move", &own))
}

/// When a record at this path was last written to, if there was one.
pub(crate) fn last_noted(project: &Project) -> Option<String> {
    #[derive(Deserialize)]
    struct Note {
        at: String,
    }
    let note = read_versioned::<Note>(&note_file(&own_folder(project)?, PROJECT_CHAIN));
    Some(note.ok()??.at)
}

pub(crate) fn own_folder(project: &Project) -> Option<PathBuf> {
    let name = Digest::of_path(project.root());
    Some(project.user_state()?.join("heads").join(name.hex()))
}

pub(crate) fn note_file(folder: &Path, chain: &str) -> PathBuf {
    folder.join(format!("{chain}{HEAD}"))
}
