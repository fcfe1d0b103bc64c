//! A SQLite database: its tables, without their indexes, constraints and views.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use rusqlite::types::{Value as Stored, ValueRef};
use rusqlite::{Connection, OpenFlags};
use serde::Deserialize;

use crate::formats::{Filler, Format, Invented, Rows, Sink, Source, Value, guarded};

const DAMAGED: &str = "it is damaged or encrypted, or is not a SQLite database";
const TABLES: &str = "SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0 \
    AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\' ORDER BY rowid";
const VIEWS: &str = "has views, which its stand-in lacks";

pub(super) struct Sqlite;

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Format for Sqlite {
    fn name(&self) -> &'static str {
        "SQLite"
    }

    fn extensions(&self) -> &'static str {
        "sqlite sqlite3 db db3"
    }

    fn open(&self, path: &Path, is_headed: bool) -> io::Result<Vec<Source>> {
        let mut journal = path.as_os_str().to_owned();
        journal.push("-wal");
        if Path::new(&journal).metadata().is_ok_and(|journal| journal.len() > 0) {
            return Err(io::Error::other(
                "a program has it open, with changes that are not in it yet",
            ));
        }
        // As immutable, so that no lock or journal is made beside it.
        let escaped = String::from_iter(
            path.as_os_str().as_bytes().iter().map(|byte| format!("%{byte:02x}")),
        );
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let (database, tables, has_views) = guarded(DAMAGED, || {
            let database =
                Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)?;
            database.pragma_update(None, "trusted_schema", false)?;
            let tables: Vec<String> = database
                .prepare(TABLES)?
                .query_map([], |row| row.get(0))?
                .collect::<Result<_, _>>()?;
            let has_views =
                database.prepare("SELECT 1 FROM sqlite_schema WHERE type = 'view'")?.exists([])?;
            Ok::<_, rusqlite::Error>((Rc::new(database), tables, has_views))
        })?;
        let open = |(at, table): (usize, String)| {
            let columns: Vec<(String, String)> = guarded(DAMAGED, || {
                let mut asked = database.prepare("SELECT name, type FROM pragma_table_xinfo(?)")?;
                asked.query_map([&table], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
            })?;
            let (names, types): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
            let (database, query, width) =
                (database.clone(), format!("SELECT * FROM {}", quoted(&table)), names.len());
            let rows: Rows = Box::new(move |_, sink| read(&database, &query, width, sink));
            let source = Source::typed(names, Vec::new(), rows, is_headed)?;
            let warning = source.warning.or((has_views && at == 0).then_some(VIEWS));
            Source { sheet: Some(table), warning, ..source }.with_layout(types)
        };
        tables.into_iter().enumerate().map(open).collect()
    }

    fn write(&self, tables: &[Invented]) -> io::Result<Vec<u8>> {
        let types = tables.iter().map(|table| Vec::<String>::deserialize(table.layout));
        let types = types.collect::<Result<Vec<_>, _>>()?;
        guarded("SQLite does not allow one of its names", || {
            let mut database = Connection::open_in_memory()?;
            database.execute_batch("BEGIN")?;
            tables
                .iter()
                .zip(types)
                .try_for_each(|(table, types)| write(&database, table, &types))?;
            database.execute_batch("COMMIT")?;
            database.serialize("main").map(|bytes| bytes.to_vec())
        })
    }
}

fn read(database: &Connection, query: &str, width: usize, sink: Sink) -> io::Result<()> {
    let mut query = guarded(DAMAGED, || database.prepare(query))?;
    let (mut rows, mut filler) =
        (guarded(DAMAGED, || query.query([]))?, Filler::new(width, None, sink));
    while let Some(row) = guarded(DAMAGED, || rows.next())? {
        for at in 0..width {
            match row.get_ref(at) {
                Ok(ValueRef::Integer(whole)) => filler.push(Value::Whole(whole)),
                Ok(ValueRef::Real(number)) => filler.push(Value::number(number)),
                Ok(ValueRef::Text(text)) => filler.text(text),
                _ => filler.push(Value::Missing),
            }
        }
        filler.end_row()?;
    }
    filler.flush()
}

fn write(database: &Connection, table: &Invented, types: &[String]) -> rusqlite::Result<()> {
    let name = quoted(table.sheet.unwrap_or_default());
    let columns = table.columns.iter().zip(types).map(|(column, kind)| match &**kind {
        "" => quoted(&column.name),
        kind => format!("{} {}", quoted(&column.name), quoted(kind)),
    });
    database
        .execute(&format!("CREATE TABLE {name} ({})", Vec::from_iter(columns).join(", ")), [])?;
    let places = vec!["?"; table.columns.len()].join(", ");
    let mut insert = database.prepare(&format!("INSERT INTO {name} VALUES ({places})"))?;
    for row in 0..table.rows() {
        let values =
            table.columns.iter().zip(&table.cells).map(|(column, cells)| match &cells[row] {
                None => column
                    .missing
                    .clone()
                    .filter(|it| !it.is_empty())
                    .map_or(Stored::Null, Stored::Text),
                Some(cell) if !column.is_typed => Stored::Text(cell.clone()),
                Some(cell) => (cell.parse().map(Stored::Integer))
                    .or_else(|_| cell.parse().map(Stored::Real))
                    .unwrap_or_else(|_| Stored::Text(cell.clone())),
            });
        insert.execute(rusqlite::params_from_iter(values))?;
    }
    Ok(())
}
