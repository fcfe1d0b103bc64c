//! Writing files and folders that only their owner can read.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use heartwood_protocol::{Code, Diagnostic, Result};
use tempfile::NamedTempFile;

/// Replaces the file at `path` in one step: a crash leaves the old content or the new.
pub fn write_private(path: &Path, content: &[u8]) -> Result<()> {
    copy_private(path, content).map(drop)
}

/// The same from a stream. Returns its length.
pub fn copy_private(path: &Path, mut content: impl io::Read) -> Result<u64> {
    let mut write = || {
        let mut draft = draft(path)?;
        let bytes = io::copy(&mut content, draft.as_file_mut())?;
        publish(draft, path).map(|()| bytes)
    };
    write().map_err(storage("write", path))
}

/// An empty private file beside `path`, removed unless it is published.
pub(crate) fn draft(path: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(".draft-").tempfile_in(folder_of(path))
}

pub(crate) fn publish(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    draft.as_file().sync_all()?;
    drop(draft.persist(path)?);
    sync_folder_of(path)
}

/// Makes a new name survive a power cut. Some network file systems cannot, and need not.
pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    match File::open(folder_of(path))?.sync_all() {
        Err(error) if error.kind() != io::ErrorKind::InvalidInput => Err(error),
        _ => Ok(()),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the folder if it is missing, and closes it to others if it is open.
pub fn ensure_folder(path: &Path) -> Result<()> {
    let ensure = || {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        if fs::metadata(path)?.mode() & 0o077 != 0 {
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
        }
        Ok(())
    };
    ensure().map_err(storage("create", path))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
}

/// Whether a part of the state exists. A link, or anything of another kind, is refused: it could
/// send private records somewhere else.
pub fn present(path: &Path, kind: Kind) -> Result<bool> {
    let metadata = match path.symlink_metadata() {
        Ok(metadata) => metadata,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        Err(error) => return Err(storage("read", path)(error)),
    };
    let fault = match kind {
        _ if metadata.is_symlink() => "is a link",
        Kind::File if !metadata.is_file() => "is not a file",
        Kind::Folder if !metadata.is_dir() => "is not a folder",
        _ => return Ok(true),
    };
    Err(Code::UnsafeState.says(
        format!("{} {fault}, so Heartwood will not keep private state there", path.display()),
        "move it out of the way, then run the command again",
    ))
}

pub fn storage(doing: &str, path: &Path) -> impl FnOnce(io::Error) -> Diagnostic {
    move |error| {
        let hint = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "free some space or quota, then try again"
            }
            _ => "check that the folder exists and that you can read and write in it",
        };
        Code::Storage.says(format!("cannot {doing} {}: {error}", path.display()), hint)
    }
}

pub fn newer_format(path: &Path) -> Diagnostic {
    Code::NewerFormat.says(
        format!("{} was written by a newer Heartwood, and has not been touched", path.display()),
        "upgrade Heartwood to open it",
    )
}

/// Reads one of Heartwood's own small JSON files at format version 1. `None` if the file is missing
/// or makes no sense.
pub fn read_versioned<T: serde::de::DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    read_up_to(path, 1)
}

pub fn read_up_to<T: serde::de::DeserializeOwned>(path: &Path, newest: u64) -> Result<Option<T>> {
    if !present(path, Kind::File)? {
        return Ok(None);
    }
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(storage("read", path))?,
    };
    let value: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
    if value["version"].as_u64().is_some_and(|version| version > newest) {
        return Err(newer_format(path));
    }
    Ok(serde_json::from_value(value).ok())
}
