//! The store: one SQLite database per chain, one row per event.
//!
//! A row holds the full event and its audit record, so neither can be written without the other.
//! Every read checks the chain and its noted end, so no event is ever used unverified. A page, which is only shown,
//! is checked from its own first record on.
//!
//! The database always has a rollback journal. A write-ahead log is quicker, but corrupts when two
//! hosts open it, and a project can be moved to shared storage at any time.

mod pages;

use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use heartwood_audit::{Audited, Chain, Fault, canonical, has_hash};
use heartwood_protocol::evidence::{Loss, PROJECT_CHAIN, Verified};
use heartwood_protocol::{
    Code, Diagnostic, Event, ProjectEvent, Result, SessionId, Stamped, random_hex,
};
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::disk::private::{self, Kind, newer_format, present, storage};
use crate::record::heads::{HeadWriter, Heads, Note, lost};
use crate::{Host, Lease, Project};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"HWjl");
const VERSION: i32 = 1;
const SCHEMA: &str = "CREATE TABLE journal (
    sequence INTEGER PRIMARY KEY,
    event    TEXT NOT NULL,
    record   TEXT NOT NULL
)";

/// Lets a session's name be found without reading the session. A record is whole without it.
const RENAMINGS: &str =
    r#"CREATE INDEX IF NOT EXISTS renamings ON journal (sequence) WHERE instr(event, '"renamed"')"#;

/// Rows read under one lock. A reader keeps the writer waiting, so it lets go often.
const BATCH: i64 = 256;

/// Where a chain of events `E` is kept. It need not exist yet.
#[derive(Clone, Debug)]
pub struct Store<E> {
    project: Project,
    id: SessionId,
    file: PathBuf,
    heeds_note: bool,
    /// Where locks do not reach across hosts, a reader would take the holder's unfinished
    /// transaction for a crashed one and roll it back. So it may then not write at all.
    is_held_elsewhere: bool,
    events: PhantomData<fn() -> E>,
}

/// The writing end of a [`Store`].
pub struct Journal<E> {
    store: Store<E>,
    lease: Arc<Lease>,
    chain: Chain,
    /// `None` until the first event, so that looking at a session does not make one.
    connection: Option<Connection>,
    pen: Option<HeadWriter>,
}

/// A chain that is sound in itself.
struct Scanned {
    chain: Chain,
    is_noted: bool,
    loss: Option<Loss>,
}

impl Scanned {
    fn whole(self) -> Result<Chain> {
        self.loss.map_or(Ok(self.chain), |loss| Err(lost(&loss)))
    }
}

impl Store<Event> {
    pub fn session(project: &Project, id: &SessionId) -> Result<Self> {
        if id.as_str() == PROJECT_CHAIN {
            return Err(Code::BadInput.says(
                format!("`{id}` names the project's own record"),
                "choose another session id",
            ));
        }
        let file = project.state().join("sessions").join(id.as_str()).join("session.sqlite3");
        Ok(Self::new(project, id.clone(), file))
    }
}

impl Store<ProjectEvent> {
    pub fn project(project: &Project) -> Self {
        let id = PROJECT_CHAIN.parse().expect("the name is a valid id");
        Self::new(project, id, project.state().join("audit/project.sqlite3"))
    }
}

impl<E: DeserializeOwned> Store<E> {
    fn new(project: &Project, id: SessionId, file: PathBuf) -> Self {
        let is_held_elsewhere = Lease::refuse_other_host(project, &Host::this()).is_err();
        Self {
            project: project.clone(),
            id,
            file,
            heeds_note: true,
            is_held_elsewhere,
            events: PhantomData,
        }
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(present(self.folder(), Kind::Folder)? && present(&self.file, Kind::File)?)
    }

    /// For a chain that should be there.
    pub fn require(&self) -> Result<()> {
        if self.is_expected()? { Ok(()) } else { Err(self.damaged("it is missing")) }
    }

    /// It exists, or did. In that case, reading it will say what was lost.
    pub(crate) fn is_expected(&self) -> Result<bool> {
        Ok(self.exists()? || self.note()?.is_some())
    }

    /// For recording that the loss was accepted.
    pub(crate) fn despite_loss(self) -> Self {
        Self { heeds_note: false, ..self }
    }

    pub(crate) fn loss(&self) -> Result<Option<Loss>> {
        Ok(self.scan(self.connect()?.as_ref(), |_, _| Ok(()))?.loss)
    }

    pub(crate) fn note(&self) -> Result<Option<Note>> {
        if self.heeds_note { Heads::of(&self.project)?.note(&self.id) } else { Ok(None) }
    }

    /// Verifies the chain, and passes on each audit record.
    pub fn records(&self, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<Verified> {
        let scanned = self.scan(self.connect()?.as_ref(), |_, record| each(record))?;
        let end_checked = scanned.is_noted;
        Ok(scanned.whole()?.verified(end_checked))
    }

    /// Verifies the chain, and passes on each event.
    pub fn events(&self, each: impl FnMut(Stamped<E>)) -> Result<Chain> {
        self.scan_events(self.connect()?.as_ref(), each)
    }

    /// Reads as [`Self::events`] does, and then stays open for writing.
    pub fn open(mut self, lease: Arc<Lease>, each: impl FnMut(Stamped<E>)) -> Result<Journal<E>> {
        lease.check()?;
        self.is_held_elsewhere = false;
        let connection = self.connect()?;
        let chain = self.scan_events(connection.as_ref(), each)?;
        Ok(Journal { store: self, lease, chain, connection, pen: None })
    }

    pub(crate) fn id(&self) -> &SessionId {
        &self.id
    }

    pub(crate) fn file(&self) -> &Path {
        &self.file
    }

    pub(crate) fn folder(&self) -> &Path {
        self.file.parent().expect("the file is inside the state folder")
    }

    fn scan_events(
        &self,
        connection: Option<&Connection>,
        mut each: impl FnMut(Stamped<E>),
    ) -> Result<Chain> {
        self.scan(connection, |event, _| {
            // The hash has matched, so this event is as it was written, by a version that knew it.
            each(serde_json::from_slice(event).map_err(|_| newer_format(&self.file))?);
            Ok(())
        })?
        .whole()
    }

    fn scan(
        &self,
        connection: Option<&Connection>,
        mut each: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<Scanned> {
        // Before the chain, which a service may be extending: the note is then never ahead of it.
        let note = self.note()?;
        let (mut count, mut is_reached) = (0, false);
        let chain = self.follow(connection, |event, record| {
            count += 1;
            is_reached |=
                note.as_ref().is_some_and(|note| note.records == count && note.is_of(record));
            each(event, record)
        })?;
        let loss = note
            .as_ref()
            .filter(|_| !is_reached)
            .map(|note| note.loss(&self.id, count, &self.file));
        Ok(Scanned { chain, is_noted: note.is_some(), loss })
    }

    fn follow(
        &self,
        connection: Option<&Connection>,
        mut each: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<Chain> {
        let mut chain = Chain::new(self.id.clone());
        let Some(connection) = connection else { return Ok(chain) };
        let failed = |error| self.failure(&error);
        let mut statement = connection
            .prepare("SELECT sequence, event, record FROM journal WHERE sequence >= ?1 ORDER BY sequence LIMIT ?2")
            .map_err(failed)?;
        let mut from = i64::MIN;
        loop {
            let mut rows = statement.query([from, BATCH]).map_err(failed)?;
            while let Some(row) = rows.next().map_err(failed)? {
                let place = chain.length();
                let column =
                    |index| row.get_ref(index).ok().and_then(|value| value.as_bytes().ok());
                let (event, record) =
                    (column(1).unwrap_or_default(), column(2).unwrap_or_default());
                let checked = match row.get(0) == Ok(place.cast_signed()) {
                    true => chain.follow(record).and_then(|record| record.binds(event)),
                    false => Err(Fault::OutOfPlace),
                };
                checked.map_err(|fault| self.broken(place, fault))?;
                each(event, record)?;
            }
            if from == chain.length().cast_signed() {
                return Ok(chain);
            }
            from = chain.length().cast_signed();
        }
    }

    fn connect(&self) -> Result<Option<Connection>> {
        if !self.exists()? {
            return Ok(None);
        }
        let failed = |error| self.failure(&error);
        // Readers too ask to write, since they may have to roll back what a killed service left.
        let rights = if self.is_held_elsewhere {
            OpenFlags::SQLITE_OPEN_READ_ONLY
        } else {
            OpenFlags::SQLITE_OPEN_READ_WRITE
        };
        let flags = rights | OpenFlags::SQLITE_OPEN_NOFOLLOW | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&self.file, flags).map_err(failed)?;
        connection.busy_timeout(Duration::from_secs(10)).map_err(failed)?;
        let header = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        match (header("application_id").map_err(failed)?, header("user_version").map_err(failed)?) {
            (APPLICATION_ID, VERSION) => {}
            (APPLICATION_ID, version) if version > VERSION => return Err(newer_format(&self.file)),
            _ => return Err(self.damaged("it is not a Heartwood record")),
        }
        let pragmas = "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL;
            PRAGMA trusted_schema = OFF; PRAGMA cache_size = -256";
        connection.execute_batch(pragmas).map_err(failed)?;
        Ok(Some(connection))
    }

    /// The database gets its name only once it is whole, so an empty file is always damage.
    fn create(&self) -> Result<Connection> {
        private::ensure_folder(self.folder())?;
        let draft = private::draft(&self.file).map_err(storage("create", &self.file))?;
        let schema = format!(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};
             {SCHEMA}; {RENAMINGS}"
        );
        Connection::open(draft.path())
            .and_then(|connection| connection.execute_batch(&schema))
            .map_err(|error| self.failure(&error))?;
        private::publish(draft, &self.file)
            .and_then(|()| private::sync_folder_of(self.folder()))
            .map_err(storage("create", &self.file))?;
        self.connect()?.ok_or_else(|| self.damaged("it vanished"))
    }

    fn broken(&self, place: u64, fault: Fault) -> Diagnostic {
        Code::BrokenChain.says(
            format!("the record of {} fails verification at entry {place}: {fault}", self.id),
            self.what_to_do(),
        )
    }

    fn damaged(&self, why: &str) -> Diagnostic {
        Code::DamagedRecord
            .says(format!("{} is damaged: {why}", self.file.display()), self.what_to_do())
    }

    fn what_to_do(&self) -> String {
        let go_on = match self.id.as_str() {
            PROJECT_CHAIN => "move it elsewhere to start a new record",
            _ => "go on in a new session with `--session-id NAME`",
        };
        format!("keep {} as evidence; restore it from a backup, or {go_on}", self.file.display())
    }

    fn failure(&self, error: &rusqlite::Error) -> Diagnostic {
        match error.sqlite_error_code() {
            Some(ErrorCode::ReadOnly) if self.is_held_elsewhere => Code::OtherHost.says(
                "another host holds this project, and was in the middle of writing this record",
                "try again; if that host has gone, run `heartwood stop --take-over`",
            ),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            | None => self.damaged(&error.to_string()),
            Some(_) => Code::CannotRecord.says(
                format!("cannot use the record {}: {error}", self.file.display()),
                "nothing runs unrecorded; check that the folder is writable, has free space and \
                 supports file locks, then try again",
            ),
        }
    }
}

impl<E: Audited + Serialize + DeserializeOwned> Journal<E> {
    /// The next event's sequence number.
    pub fn length(&self) -> u64 {
        self.chain.length()
    }

    /// Stores the events and their audit records durably, all of them or none.
    pub fn commit(&mut self, events: Vec<E>) -> Result<Vec<Stamped<E>>> {
        self.lease.check()?;
        let pen = match &mut self.pen {
            Some(pen) => pen,
            none => {
                let pen = HeadWriter::open(&self.store.project, &self.chain, &self.store.file)?;
                let _ = self.connection.as_ref().map(|stored| stored.execute_batch(RENAMINGS));
                none.insert(pen)
            }
        };
        let connection = match &mut self.connection {
            Some(connection) => connection,
            none => none.insert(self.store.create()?),
        };
        let mut chain = self.chain.clone();
        let occurred_at = now();
        let failed = |error| self.store.failure(&error);
        let transaction =
            connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(failed)?;
        // The file may have been edited, or written over, since it was read.
        let last: Option<String> = transaction
            .prepare_cached("SELECT record FROM journal ORDER BY sequence DESC LIMIT 1")
            .and_then(|mut last| last.query_row([], |row| row.get(0)).optional())
            .map_err(failed)?;
        match (last, chain.head()) {
            (None, None) => {}
            (Some(record), Some(head)) if has_hash(record.as_bytes(), head) => {}
            _ => {
                return Err(Code::EntriesLost.says(
                    format!("{} was changed while it was open", self.store.file.display()),
                    "run `heartwood stop`, then `heartwood audit verify`",
                ));
            }
        }
        let mut committed = Vec::new();
        for event in events {
            let stamped =
                Stamped { sequence: chain.length(), occurred_at: occurred_at.clone(), event };
            let body = salted(&stamped);
            let record = chain.extend(&stamped, &body);
            transaction
                .prepare_cached("INSERT INTO journal VALUES (?1, ?2, ?3)")
                .and_then(|mut insert| {
                    insert.execute((stamped.sequence.cast_signed(), body, record))
                })
                .map_err(failed)?;
            committed.push(stamped);
        }
        // Again, because waiting for the database's lock may have taken seconds.
        self.lease.check()?;
        transaction.commit().map_err(failed)?;
        pen.note(&chain, &self.store.file);
        self.chain = chain;
        Ok(committed)
    }
}

/// The salt never leaves the store, so the hash in an export cannot be used to test a guess at a
/// short prompt or a small count.
fn salted(stamped: &Stamped<impl Serialize>) -> String {
    let mut body = serde_json::json!(stamped);
    body["salt"] = random_hex(16).into();
    canonical(&body)
}

/// The time as every record spells it.
pub fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}
