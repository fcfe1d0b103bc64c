//! Where an action finds Skills.

use std::path::{Path, PathBuf};

use heartwood_project::private::storage;
use heartwood_protocol::Result;

/// Where an action finds the loaded Skills, each in a folder of its name.
pub const VARIABLE: &str = "HEARTWOOD_SKILLS";
/// Where their scripts find Heartwood, which decides which counts they hide.
pub(super) const EXECUTABLE_VARIABLE: &str = "HEARTWOOD_EXECUTABLE";

/// The one that is installed now, which a reinstall may have put in the place of the one that runs.
pub(super) fn executable() -> Option<PathBuf> {
    let running = std::env::current_exe().ok()?;
    Some(
        running
            .to_str()
            .and_then(|path| path.strip_suffix(" (deleted)"))
            .map_or(running.clone(), PathBuf::from),
    )
}

/// Copies a folder of staged Skills, which exists only once it holds one.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    match from.exists() {
        true => heartwood_data::copy_files(from, to).map_err(storage("copy", from)),
        false => Ok(()),
    }
}
