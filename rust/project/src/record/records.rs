//! Reading a project's records: replay and export.
//!
//! None of this needs the service, so it works on a backup, and while another host holds the
//! project.

use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use heartwood_audit::{CHECKPOINT_FILE, RECORDS_FILE};
use heartwood_protocol::evidence::{PROJECT_CHAIN, Verified};
use heartwood_protocol::{Code, Diagnostic, Digest, Entry, Event, Result, SessionId, View};

use crate::disk::private::{self, storage};
use crate::record::heads::Heads;
use crate::{Lease, Project, Store};

const EXPORT_START: &[u8] = br#"{"event_hash":"sha256:"#;
const REPORT_START: &[u8] = b"<!doctype html>\n<!-- Heartwood audit report -->";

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
    if store.is_expected()? {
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

/// Verifies a session's chain, or else the project's own, and passes on each audit record.
pub fn scan(
    project: &Project,
    session: Option<&SessionId>,
    each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<Verified> {
    let Some(id) = session else {
        let store = Store::project(project);
        return store.require().and_then(|()| store.records(each));
    };
    existing(project, id)?.records(each)
}

/// Checks only the latest entries, in a time that does not grow with the session.
pub fn verify_latest(project: &Project, id: &SessionId) -> Result<()> {
    crate::record::history::page(project, id, None)?;
    Store::session(project, id)?.check_end()
}

/// Writes a chain's audit records to `output`, or into the state folder. The file appears only if
/// the whole chain verifies.
pub fn export(
    project: &Project,
    session: Option<&SessionId>,
    output: Option<&Path>,
) -> Result<(PathBuf, Verified)> {
    let name = session.map_or(PROJECT_CHAIN, SessionId::as_str);
    let output = match output {
        Some(output) => destination(output, EXPORT_START)?,
        None => project.state().join("audit").join(format!("{name}.jsonl")),
    };
    let failed = |error: std::io::Error| cannot_export(&output, &error.kind().to_string());
    let mut draft = BufWriter::new(private::draft(&output).map_err(failed)?);
    let chain = scan(project, session, |record| {
        draft.write_all(record).and_then(|()| draft.write_all(b"\n")).map_err(failed)
    })?;
    let draft = draft.into_inner().map_err(|error| failed(error.into_error()))?;
    private::publish(draft, &output).map_err(failed)?;
    Ok((output, chain))
}

/// Writes a report to `output`.
pub fn save_report(output: &Path, page: &str) -> Result<PathBuf> {
    let output = destination(output, REPORT_START)?;
    private::write_private(&output, page.as_bytes()).map(|()| output)
}

/// The hash to record when a session is deleted. Deleting is no way round a loss.
pub fn last_hash(store: &Store<Event>) -> Result<Option<Digest>> {
    match store.records(|_| Ok(())) {
        Ok(chain) => Ok(chain.head),
        Err(error) if error.code == Code::EntriesLost => Err(error),
        Err(_) => Ok(store.note()?.and_then(|note| note.head)),
    }
}

/// Removes a session's folder. The caller has closed the session and recorded the deletion.
pub fn delete(project: &Project, store: &Store<Event>, lease: &Lease) -> Result<()> {
    lease.check()?;
    Heads::forget(project, store.id())?;
    match fs::remove_dir_all(store.folder()) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(storage("remove", store.folder())),
    }
}

/// An export or a report replaces an earlier one and nothing else, so a slip of the hand loses no data.
fn destination(output: &Path, start: &[u8]) -> Result<PathBuf> {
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
    if folder.iter().any(crate::disk::files::is_reserved) {
        return Err(cannot_export(output, "it is inside Heartwood's private state"));
    } else if folder.join(CHECKPOINT_FILE).exists() && folder.join(RECORDS_FILE).exists() {
        return Err(cannot_export(output, "it is inside a checkpoint, which would then fail"));
    }
    let file = folder.join(name);
    match file.symlink_metadata() {
        Ok(existing) if !(existing.is_file() && starts_with(&file, start)) => {
            Err(cannot_export(output, "another kind of file is there already"))
        }
        _ => Ok(file),
    }
}

fn starts_with(file: &Path, expected: &[u8]) -> bool {
    let mut start = Vec::new();
    let read =
        File::open(file).and_then(|file| file.take(expected.len() as u64).read_to_end(&mut start));
    read.is_ok() && (start.is_empty() || start == expected)
}

fn cannot_export(output: &Path, why: &str) -> Diagnostic {
    Code::CannotExport.says(
        format!("cannot export to {}: {why}", output.display()),
        "give `--output` the name of a new file in a folder that you can write to",
    )
}
