use std::sync::Arc;

use heartwood_project::{Journal, Project, Store};
use heartwood_protocol::{Code, Event};

use crate::{claim, host, project};

fn store(project: &Project) -> Store<Event> {
    Store::session(project, &"main".parse().unwrap()).unwrap()
}

fn journal(project: &Project) -> Journal<Event> {
    store(project).open(Arc::new(claim(project, &host("node-1"), false).unwrap()), drop).unwrap()
}

fn messages(count: usize) -> Vec<Event> {
    (0..count).map(|n| Event::UserMessage { text: format!("é {n}") }).collect()
}

fn stored(project: &Project) -> Vec<Event> {
    let mut events = Vec::new();
    store(project).events(|stamped| events.push(stamped.event)).unwrap();
    events
}

#[test]
fn events_come_back_whole_and_in_order_across_batches_and_restarts() {
    let (project, _around) = project();
    let events = messages(600);
    drop(journal(&project));
    assert!(!store(&project).exists().unwrap());
    journal(&project).commit(events[..256].to_vec()).unwrap();
    journal(&project).commit(events[256..].to_vec()).unwrap();
    assert_eq!(stored(&project), events);
}

#[test]
fn a_commit_that_fails_halfway_leaves_nothing_and_the_chain_goes_on() {
    let (project, _around) = project();
    let mut journal = journal(&project);
    journal.commit(messages(1)).unwrap();
    let database =
        rusqlite::Connection::open(project.state().join("sessions/main/session.sqlite3")).unwrap();
    let obstacle = "CREATE TRIGGER full BEFORE INSERT ON journal WHEN new.sequence = 2 BEGIN SELECT raise(FAIL, 'full'); END";
    database.execute_batch(obstacle).unwrap();
    assert_eq!(journal.commit(messages(3)).unwrap_err().code, Code::CannotRecord);
    assert_eq!(stored(&project), messages(1));

    database.execute_batch("DROP TRIGGER full").unwrap();
    journal.commit(messages(3)).unwrap();
    assert_eq!(stored(&project).len(), 4);
}

#[test]
fn a_displaced_owner_cannot_write() {
    let (project, _around) = project();
    let mut journal = journal(&project);
    journal.commit(messages(1)).unwrap();
    claim(&project, &host("node-2"), true).unwrap();
    assert_eq!(journal.commit(messages(1)).unwrap_err().code, Code::TakenOver);
    assert_eq!(stored(&project), messages(1));
}

#[test]
fn a_reader_leaves_another_hosts_unfinished_transaction_alone() {
    let (project, _around) = project();
    journal(&project).commit(messages(200)).unwrap();
    // A copy taken in the middle of a transaction is what a host without shared locks sees.
    let files = ["", "-journal"]
        .map(|end| project.state().join(format!("sessions/main/session.sqlite3{end}")));
    let writer = rusqlite::Connection::open(&files[0]).unwrap();
    writer
        .execute_batch("PRAGMA cache_size = 1; BEGIN; DELETE FROM journal WHERE sequence > 0")
        .unwrap();
    let unfinished = files.clone().map(|file| std::fs::read(file).unwrap());
    drop(writer);
    files.iter().zip(&unfinished).for_each(|(file, bytes)| std::fs::write(file, bytes).unwrap());

    assert_eq!(store(&project).records(|_| Ok(())).unwrap_err().code, Code::OtherHost);
    assert_eq!(files.map(|file| std::fs::read(file).unwrap()), unfinished);
    claim(&project, &host("node-2"), true).unwrap().release().unwrap();
    assert_eq!(stored(&project), messages(200));
}
