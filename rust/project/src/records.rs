//! Reading a project's records: replay, verification and export.
//!
//! None of this needs the service, so it works on a backup, and while another host holds the
//! project.

use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use heartwood_audit::Chain;
use heartwood_protocol::{Code, Diagnostic, Entry, Event, Result, SessionId, Verified, View};
use serde::de::DeserializeOwned;

use crate::private::{self, storage};
use crate::{Lease, Project, Store};

fn verified(chain: Chain) -> Verified {
    Verified { id: chain.id().clone(), records: chain.length(), head: chain.head().cloned() }
}

/// The sessions that have a record, by id.
pub fn sessions(project: &Project) -> Result<Vec<SessionId>> {
    let folders = fs::read_dir(project.state().join("sessions")).into_iter().flatten().flatten();
    let mut ids = Vec::new();
    for id in folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok()) {
        if Store::session(project, &id).is_ok_and(|store| store.exists() != Ok(false)) {
            ids.push(id);
        }
    }
    ids.sort();
    Ok(ids)
}

/// The store of a session that must exist already.
pub fn existing(project: &Project, id: &SessionId) -> Result<Store<Event>> {
    let store = Store::session(project, id)?;
    if store.exists()? {
        return Ok(store);
    }
    Err(Code::NoSuchSession.says(
        format!("nothing has been recorded in a session `{id}`"),
        "run `heartwood sessions list` to see this project's sessions",
    ))
}

/// Rebuilds the view, passing on the transcript as it goes.
pub fn replay(project: &Project, id: &SessionId, mut each: impl FnMut(Entry)) -> Result<View> {
    let mut view = View::new(id.clone());
    Store::session(project, id)?
        .events(|event| view.apply(&event).into_iter().for_each(&mut each))?;
    Ok(view)
}

pub fn verify_session(project: &Project, id: &SessionId) -> Result<Verified> {
    existing(project, id)?.records(|_| Ok(())).map(verified)
}

/// Checks only the latest entries, in a time that does not grow with the session.
pub fn verify_latest(project: &Project, id: &SessionId) -> Result<()> {
    crate::history::page(project, id, None).map(drop)
}

pub fn verify_project(project: &Project) -> Result<Verified> {
    let store = Store::project(project);
    store.require()?;
    store.records(|_| Ok(())).map(verified)
}

/// Writes a chain's audit records to `output`, or into the state folder. The file appears only if
/// the whole chain verifies.
pub fn export(
    project: &Project,
    store: &Store<impl DeserializeOwned>,
    output: Option<&Path>,
) -> Result<(PathBuf, Verified)> {
    store.require()?;
    let output = match output {
        Some(output) => destination(project, output)?,
        None => project.state().join("audit").join(format!("{}.jsonl", store.id())),
    };
    let failed = |error: std::io::Error| cannot_export(&output, &error.kind().to_string());
    let mut draft = BufWriter::new(private::draft(&output).map_err(failed)?);
    let chain = store.records(|record| {
        draft.write_all(record).and_then(|()| draft.write_all(b"\n")).map_err(failed)
    })?;
    let draft = draft.into_inner().map_err(|error| failed(error.into_error()))?;
    private::publish(draft, &output).map_err(failed)?;
    Ok((output, verified(chain)))
}

/// Removes a session's folder. The caller has closed the session and recorded the deletion.
pub fn delete(store: &Store<Event>, lease: &Lease) -> Result<()> {
    lease.check()?;
    fs::remove_dir_all(store.folder()).map_err(storage("remove", store.folder()))
}

/// An export replaces an earlier export and nothing else, so a slip of the hand loses no data.
fn destination(project: &Project, output: &Path) -> Result<PathBuf> {
    let absolute =
        std::path::absolute(output).map_err(|_| cannot_export(output, "it is not a path"))?;
    let (Some(folder), Some(name), false) = (
        absolute.parent(),
        absolute.file_name(),
        absolute.is_dir() || output.as_os_str().as_encoded_bytes().ends_with(b"/"),
    ) else {
        return Err(cannot_export(output, "it is a folder"));
    };
    let folder =
        folder.canonicalize().map_err(|_| cannot_export(output, "its folder does not exist"))?;
    if folder.starts_with(project.state()) {
        return Err(cannot_export(output, "it is inside Heartwood's private state"));
    }
    let file = folder.join(name);
    match file.symlink_metadata() {
        Ok(existing) if !(existing.is_file() && is_export(&file)) => {
            Err(cannot_export(output, "something other than an audit export is there already"))
        }
        _ => Ok(file),
    }
}

fn is_export(file: &Path) -> bool {
    const START: &[u8] = br#"{"event_hash":"sha256:"#;
    let mut start = Vec::new();
    let read =
        File::open(file).and_then(|file| file.take(START.len() as u64).read_to_end(&mut start));
    read.is_ok() && (start.is_empty() || start == START)
}

fn cannot_export(output: &Path, why: &str) -> Diagnostic {
    Code::CannotExport.says(
        format!("cannot export to {}: {why}", output.display()),
        "give `--output` the name of a new file in a folder that you can write to",
    )
}
