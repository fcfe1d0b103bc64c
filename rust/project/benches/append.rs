//! Durable appends to a record, beside bare SQLite commits of rows as large. `make bench` runs it.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use heartwood_project::{Host, Lease, Project, Store, User};
use heartwood_protocol::{Event, SessionId};
use rusqlite::Connection;

const ROUNDS: u32 = 2000;

fn main() -> Result<(), Box<dyn Error>> {
    let around = tempfile::tempdir()?;
    let root = around.path().join("study");
    std::fs::create_dir(&root)?;
    let user = User { state: Some(around.path().join("state")), ..User::from_environment()? };
    let project = Project::at(&root, user)?;
    project.confirm()?;
    let lease =
        Lease::claim(&project, &Host::this(), "unused", false)?.ok_or("the project is held")?;
    let mut journal =
        Store::session(&project, &SessionId::default())?.open(Arc::new(lease), drop)?;

    let bare = Connection::open(around.path().join("bare.sqlite3"))?;
    bare.execute_batch(
        "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL;
         CREATE TABLE rows (sequence INTEGER PRIMARY KEY, content TEXT)",
    )?;
    let mut insert = bare.prepare("INSERT INTO rows VALUES (NULL, ?1)")?;

    // The two take turns, so that a disk that slows down slows both.
    let (mut ours, mut theirs) = (Duration::ZERO, Duration::ZERO);
    let (text, row) = ("x".repeat(200), "x".repeat(850));
    for _ in 0..ROUNDS {
        let start = Instant::now();
        journal.commit(vec![Event::UserMessage { text: text.clone() }])?;
        let middle = Instant::now();
        insert.execute([&row])?;
        (ours, theirs) = (ours + (middle - start), theirs + middle.elapsed());
    }
    let rate = |time: Duration| f64::from(ROUNDS) / time.as_secs_f64();
    println!("{} {}", rate(ours), rate(theirs));
    Ok(())
}
