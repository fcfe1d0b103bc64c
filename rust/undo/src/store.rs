//! The database of copies, the index and the changes.
//!
//! One file, not one for each copy: clusters count inodes, and make them slowly. A copy goes when
//! the last row that needs it goes, and is overwritten as it does.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use heartwood_protocol::{ActionId, Digest, SessionId, SetId};
use rusqlite::blob::Blob;
use rusqlite::{Connection, MAIN_DB, OptionalExtension, Result, Row, params};

use crate::Work;
use crate::version::{Copied, Name, Stamp, Version};

pub(crate) const VERSION: i32 = 1;

/// SQLite has no longer value than a billion bytes.
pub(crate) const MAX_COPY_BYTES: u64 = 990_000_000;

/// How many sets can be undone, one after the other.
const KEPT_SETS: u32 = 100;

const SCHEMA: &str = "
    CREATE TABLE copies (digest TEXT PRIMARY KEY, size INTEGER NOT NULL, bytes BLOB NOT NULL);
    CREATE TABLE files (name BLOB PRIMARY KEY, digest TEXT, version TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE changes (
        session TEXT NOT NULL, set_id TEXT NOT NULL, action INTEGER NOT NULL, name BLOB NOT NULL,
        old_digest TEXT, old TEXT NOT NULL, new_digest TEXT, new TEXT NOT NULL,
        is_uncertain INTEGER NOT NULL, UNIQUE (session, action, name)
    );
    CREATE INDEX files_by_digest ON files (digest);
    CREATE INDEX changes_by_old ON changes (old_digest);
    CREATE INDEX changes_by_new ON changes (new_digest);
    CREATE INDEX changes_by_set ON changes (set_id);
";

pub(crate) struct Store(Connection);

pub(crate) struct Recorded {
    pub action: ActionId,
    pub name: Name,
    pub old: Option<Version>,
    pub new: Option<Version>,
    pub is_uncertain: bool,
    /// The action left the old file whole, under this name or another.
    pub is_moved: bool,
}

impl Recorded {
    pub(crate) fn new(work: &Work, name: Name, old: Option<Stamp>, new: Option<Stamp>) -> Self {
        let [old, new] = [old, new].map(|stamp| stamp.map(Version::uncopied));
        Self { action: work.action, name, old, new, is_uncertain: false, is_moved: false }
    }

    pub(crate) fn with_moves(mut changes: Vec<Self>) -> Vec<Self> {
        let key = |action, version: &Option<Version>| Some((action, version.as_ref()?.identity()?));
        let left: HashSet<_> = changes.iter().filter_map(|it| key(it.action, &it.new)).collect();
        for change in &mut changes {
            change.is_moved =
                key(change.action, &change.old).is_some_and(|old| left.contains(&old));
        }
        changes
    }
}

impl Store {
    /// Returns the file's format version instead, if that is newer than ours.
    pub(crate) fn open(file: &Path) -> Result<std::result::Result<Self, i32>> {
        let connection = Connection::open_with_flags(
            file,
            rusqlite::OpenFlags::SQLITE_OPEN_READ_WRITE | rusqlite::OpenFlags::SQLITE_OPEN_NOFOLLOW,
        )?;
        match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => connection.execute_batch(&format!(
                "PRAGMA auto_vacuum = FULL; BEGIN; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT"
            ))?,
            VERSION => {}
            newer => return Ok(Err(newer)),
        }
        connection.execute_batch(
            "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; \
             PRAGMA secure_delete = FAST",
        )?;
        Ok(Ok(Self(connection)))
    }

    pub(crate) fn atomically<T, E: From<rusqlite::Error>>(
        &self,
        work: impl FnOnce() -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let transaction = self.0.unchecked_transaction()?;
        let done = work()?;
        Ok(transaction.commit().map(|()| done)?)
    }

    pub(crate) fn index(&self) -> Result<BTreeMap<Name, Version>> {
        self.0
            .prepare("SELECT name, version FROM files")?
            .query_map([], |row| Ok((row.get(0)?, json(row, 1)?)))?
            .collect()
    }

    pub(crate) fn clear_index(&self) -> Result<()> {
        self.0.execute_batch(
            "DELETE FROM files; DELETE FROM copies
             WHERE NOT EXISTS (SELECT 1 FROM changes WHERE old_digest = digest)
             AND NOT EXISTS (SELECT 1 FROM changes WHERE new_digest = digest)",
        )
    }

    pub(crate) fn keep(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        let mut insert =
            self.0.prepare_cached("INSERT OR IGNORE INTO copies VALUES (?1, length(?2), ?2)")?;
        insert.execute(params![digest.hex(), bytes]).map(|_| digest)
    }

    /// Makes room for a copy, which is to be written there, unless there is one already.
    pub(crate) fn reserve(&self, digest: &Digest, size: u64) -> Result<Option<Blob<'_>>> {
        let mut insert =
            self.0.prepare_cached("INSERT OR IGNORE INTO copies VALUES (?1, ?2, zeroblob(?2))")?;
        let is_new = insert.execute(params![digest.hex(), size.cast_signed()])? > 0;
        let row = self.0.last_insert_rowid();
        is_new.then(|| self.0.blob_open(MAIN_DB, c"copies", c"bytes", row, false)).transpose()
    }

    pub(crate) fn read(&self, digest: &Digest) -> Result<Blob<'_>> {
        let mut select = self.0.prepare_cached("SELECT rowid FROM copies WHERE digest = ?1")?;
        let row = select.query_row([digest.hex()], |row| row.get(0))?;
        self.0.blob_open(MAIN_DB, c"copies", c"bytes", row, true)
    }

    pub(crate) fn bytes(&self, digest: &Digest) -> Result<Vec<u8>> {
        self.0
            .prepare_cached("SELECT bytes FROM copies WHERE digest = ?1")?
            .query_row([digest.hex()], |row| row.get(0))
    }

    pub(crate) fn set_file(&self, name: &[u8], version: Option<&Version>) -> Result<()> {
        match version {
            None => self.0.prepare_cached("DELETE FROM files WHERE name = ?1")?.execute([name]),
            Some(_) => self
                .0
                .prepare_cached("REPLACE INTO files VALUES (?1, ?2, ?3)")?
                .execute(params![name, hex(version), text(version)]),
        }
        .map(drop)
    }

    /// A second change by the same action keeps the first one's old version.
    pub(crate) fn add_change(
        &self,
        work: &Work,
        name: &[u8],
        old: Option<&Version>,
        new: Option<&Version>,
        is_uncertain: bool,
    ) -> Result<()> {
        let mut insert = self.0.prepare_cached(
            "INSERT INTO changes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE
             SET new_digest = ?7, new = ?8, is_uncertain = is_uncertain OR ?9",
        )?;
        let (session, set, action) =
            (work.session.as_str(), work.set.as_str(), work.action.0 as i64);
        insert
            .execute(params![
                session,
                set,
                action,
                name,
                hex(old),
                text(old),
                hex(new),
                text(new),
                is_uncertain
            ])
            .map(drop)
    }

    /// Gives the copies that a set made of what it found to the earlier actions that left those files.
    pub(crate) fn share_copies(&self, set: &[Recorded]) -> Result<()> {
        let olds = set.iter().filter_map(|change| change.old.as_ref());
        let copies: HashMap<_, _> = olds
            .filter_map(|old| Some((old.identity()?, (old.digest()?, old.stamp.changed))))
            .collect();
        for side in ["old", "new"].iter().filter(|_| !copies.is_empty()) {
            let mut select = self.0.prepare(&format!(
                "SELECT rowid, {side} FROM changes WHERE {side}_digest IS NULL AND {side} != 'null'"
            ))?;
            let mut update = self.0.prepare(&format!(
                "UPDATE changes SET {side}_digest = ?2, {side} = ?3 WHERE rowid = ?1"
            ))?;
            let rows = select.query_map([], |row| Ok((row.get(0)?, json(row, 1)?)))?;
            for (row, version) in rows.collect::<Result<Vec<(i64, Version)>>>()? {
                let copy = version.identity().and_then(|file| copies.get(&file));
                if let Some((digest, _)) = copy.filter(|(_, at)| version.stamp.changed <= *at) {
                    let version = Version { copy: Copied::As((*digest).clone()), ..version };
                    update.execute(params![row, digest.hex(), text(Some(&version))])?;
                }
            }
        }
        Ok(())
    }

    /// In the order in which they happened. A set with no action, which is a repair, is every session's.
    pub(crate) fn changes(
        &self,
        session: &SessionId,
        set: Option<&SetId>,
    ) -> Result<Vec<Recorded>> {
        let (which, id) = match set {
            Some(set) => ("set_id = ?1", set.as_str()),
            None => ("session = ?1 OR action = 0", session.as_str()),
        };
        let mut select = self.0.prepare_cached(&format!(
            "SELECT action, name, old, new, is_uncertain FROM changes WHERE {which}
             ORDER BY min(rowid) OVER (PARTITION BY session, action), name",
        ))?;
        let recorded = |row: &Row| {
            let action = ActionId(row.get::<_, i64>(0)? as usize);
            Ok(Recorded {
                action,
                name: row.get(1)?,
                old: json(row, 2)?,
                new: json(row, 3)?,
                is_uncertain: row.get(4)?,
                is_moved: false,
            })
        };
        let rows = select.query_map([id], recorded)?;
        rows.collect::<Result<_>>().map(Recorded::with_moves)
    }

    pub(crate) fn last_set(&self, session: &SessionId) -> Result<Option<SetId>> {
        let last = "SELECT set_id FROM changes WHERE session = ?1 OR action = 0 ORDER BY rowid DESC LIMIT 1";
        let set: Option<String> =
            self.0.query_row(last, [session.as_str()], |row| row.get(0)).optional()?;
        Ok(set.and_then(|set| set.try_into().ok()))
    }

    pub(crate) fn is_repair(&self, set: &SetId) -> Result<bool> {
        self.0.query_row(
            "SELECT action = 0 FROM changes WHERE set_id = ?1",
            [set.as_str()],
            |row| row.get(0),
        )
    }

    /// Forgets the changes of a set, or of a session.
    pub(crate) fn forget(&self, column: &'static str, value: &str) -> Result<()> {
        let mut delete = self.0.prepare(&format!(
            "DELETE FROM changes WHERE {column} = ?1 RETURNING old_digest, new_digest"
        ))?;
        let freed = delete
            .query_map([value], |row| Ok([row.get::<_, Option<String>>(0)?, row.get(1)?]))?
            .collect::<Result<Vec<_>>>()?;
        freed.iter().flatten().flatten().try_for_each(|digest| self.release(digest))
    }

    /// Drops the copy with this digest, unless something still needs it.
    pub(crate) fn release(&self, digest: &str) -> Result<()> {
        let mut delete = self.0.prepare_cached(
            "DELETE FROM copies WHERE digest = ?1
             AND NOT EXISTS (SELECT 1 FROM files WHERE digest = ?1)
             AND NOT EXISTS (SELECT 1 FROM changes WHERE old_digest = ?1)
             AND NOT EXISTS (SELECT 1 FROM changes WHERE new_digest = ?1)",
        )?;
        delete.execute([digest]).map(drop)
    }

    /// Forgets the oldest sets while there are too many, or the file is over `bytes`. It never
    /// forgets the newest, nor one that is `in_use`.
    pub(crate) fn trim(&self, bytes: u64, in_use: impl Fn(&str) -> bool) -> Result<()> {
        // From set to set, where grouping would go through every change.
        let mut select = self.0.prepare_cached(
            "WITH RECURSIVE sets (id) AS (
                SELECT min(set_id) FROM changes UNION ALL
                SELECT (SELECT min(set_id) FROM changes WHERE set_id > id) FROM sets WHERE id NOT NULL
             ) SELECT id FROM sets WHERE id NOT NULL
             ORDER BY (SELECT max(rowid) FROM changes WHERE set_id = id) DESC",
        )?;
        let mut sets =
            select.query_map([], |row| row.get::<_, String>(0))?.collect::<Result<Vec<_>>>()?;
        let size = || {
            let pragma = |name| self.0.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
            Ok::<_, rusqlite::Error>(
                ((pragma("page_count")? - pragma("freelist_count")?) * pragma("page_size")?)
                    .cast_unsigned(),
            )
        };
        sets.drain(..sets.len().min(1));
        sets.retain(|set| !in_use(set));
        while let Some(oldest) = sets.pop() {
            if sets.len() + 2 <= KEPT_SETS as usize && size()? <= bytes {
                break;
            }
            self.forget("set_id", &oldest)?;
        }
        Ok(())
    }
}

fn hex(version: Option<&Version>) -> Option<&str> {
    version?.digest().map(Digest::hex)
}

fn text(version: Option<&Version>) -> String {
    serde_json::to_string(&version).unwrap_or_default()
}

fn json<T: serde::de::DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into())
    })
}
