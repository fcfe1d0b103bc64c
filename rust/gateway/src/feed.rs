//! One live session, rendered once for every page that shows it.
//!
//! A thread follows the service and keeps the latest state. Pages read that state at their own
//! pace, so none can make the session or another page wait.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use heartwood_protocol::methods::{Request, WatchSession};
use heartwood_protocol::{
    Code, Diagnostic, EntryKind, Result, SessionId, Status, View, random_hex, wire,
};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::markdown;
use crate::pages::conversation::{self, Standing};
use crate::project::Project;

/// A page that is further behind than this reads the transcript again.
const KEPT_ENTRIES: usize = 256;
/// Covers the gap between two polls. A feed keeps its service from ending, so it is short.
const LINGER: Duration = Duration::from_secs(5);
const DRAFT_INTERVAL: Duration = Duration::from_millis(50);
const TICK: Duration = Duration::from_millis(500);

type Key = (PathBuf, SessionId);

#[derive(Clone, Default)]
pub(crate) struct Feeds(Arc<Mutex<HashMap<Key, watch::Sender<Feed>>>>);

#[derive(Default)]
pub(crate) struct Feed {
    /// Empty until the service has answered.
    epoch: String,
    /// Counts changes. Each part notes the count at which it last changed.
    revision: u64,
    /// Every entry from this sequence number up to `next` is in `entries`.
    covers_from: u64,
    next: u64,
    entries: VecDeque<(u64, String)>,
    standing: (u64, Option<Standing>),
    draft: (u64, String),
    project_changed: u64,
    ended: Option<Diagnostic>,
}

/// How far a page has got. It is the page's to keep, so any connection can go on from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Cursor {
    epoch: String,
    revision: u64,
    next: u64,
}

/// What a page lacks. With nothing but the cursor, it is a sign of life.
#[derive(Default, Serialize)]
pub(crate) struct Update {
    pub cursor: Cursor,
    /// The page must read the transcript again, and come back with its end.
    pub must_reload: bool,
    entries: String,
    standing: Option<Standing>,
    draft: Option<String>,
    has_project_changed: bool,
    /// Why nothing more will come, as HTML.
    pub ended: Option<String>,
}

impl Feeds {
    /// A feed never starts a service: an open page must not undo `heartwood stop`.
    pub(crate) fn subscribe(
        &self,
        project: &Project,
        session: &SessionId,
    ) -> watch::Receiver<Feed> {
        let key = (project.folder.clone(), session.clone());
        let mut feeds = self.lock();
        if let Some(feed) = feeds.get(&key) {
            return feed.subscribe();
        }
        let (feed, receiver) = watch::channel(Feed::default());
        let follower = Follower {
            feeds: self.clone(),
            key: key.clone(),
            feed: feed.clone(),
            draft: String::new(),
            view: None,
            stage: None,
        };
        let project = project.clone();
        match std::thread::Builder::new().spawn(move || follower.run(&project)) {
            Ok(_) => drop(feeds.insert(key, feed)),
            Err(_) => feed.send_modify(|feed| feed.ended = Some(stopped())),
        }
        receiver
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Key, watch::Sender<Feed>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Feed {
    /// `None` while a page at `cursor` lacks nothing.
    pub(crate) fn since(&self, cursor: &Cursor) -> Option<Update> {
        let ended = self.ended.as_ref().map(conversation::ended);
        if self.epoch.is_empty() {
            return ended.map(|ended| Update { ended: Some(ended), ..cursor.unchanged() });
        }
        let is_same = cursor.epoch == self.epoch;
        // Under another epoch the session may have been deleted, and begun again.
        let is_stale = !is_same && !cursor.epoch.is_empty();
        if cursor.next < self.covers_from || is_stale && cursor.next != self.next {
            return Some(Update { must_reload: true, ..cursor.unchanged() });
        }
        let is_news = |revision: u64| !is_same || revision > cursor.revision;
        let start = self.entries.partition_point(|(sequence, _)| *sequence < cursor.next);
        (is_news(self.revision) || ended.is_some()).then(|| Update {
            cursor: Cursor {
                epoch: self.epoch.clone(),
                revision: self.revision,
                next: self.next.max(cursor.next),
            },
            must_reload: false,
            entries: self.entries.range(start..).map(|(_, html)| html.as_str()).collect(),
            standing: self.standing.1.clone().filter(|_| is_news(self.standing.0)),
            draft: is_news(self.draft.0).then(|| self.draft.1.clone()),
            has_project_changed: is_stale || self.project_changed > cursor.revision,
            ended,
        })
    }

    fn push(&mut self, sequence: u64, html: String) {
        self.entries.push_back((sequence, html));
        self.next = sequence + 1;
        if self.entries.len() > KEPT_ENTRIES
            && let Some((dropped, _)) = self.entries.pop_front()
        {
            self.covers_from = dropped + 1;
        }
    }
}

impl Cursor {
    pub(crate) fn unchanged(&self) -> Update {
        Update { cursor: self.clone(), ..Update::default() }
    }
}

struct Follower {
    feeds: Feeds,
    key: Key,
    feed: watch::Sender<Feed>,
    /// The Markdown of the reply under way.
    draft: String,
    view: Option<Box<View>>,
    stage: Option<String>,
}

impl Follower {
    fn run(mut self, project: &Project) {
        if let Err(error) = self.follow(project) {
            self.feeds.lock().remove(&self.key);
            let error = if error.code == Code::ServiceGone { stopped() } else { error };
            self.change(|feed| feed.ended = Some(error));
        }
    }

    /// Returns once nobody has looked for a while, having left the list of feeds.
    fn follow(&mut self, project: &Project) -> Result<()> {
        let watch = Request::new(&WatchSession { session: self.key.1.clone() });
        let absent = || match project.client.service() {
            Ok(Some(_)) => Code::OtherVersion.says(
                "Heartwood is at work in this project with another version, sandbox tier or policy",
                "wait until it has finished, then reload this page",
            ),
            _ => stopped(),
        };
        let mut responses = project.client.send_if_running(&watch)?.ok_or_else(absent)?;
        let (mut last_wanted, mut draft_due) = (Instant::now(), None::<Instant>);
        loop {
            if responses.is_ready(
                draft_due.map_or(TICK, |due| due.saturating_duration_since(Instant::now())),
            ) {
                let response = responses.next().ok_or_else(stopped)??;
                if matches!(response, wire::Update::Text { .. }) {
                    draft_due.get_or_insert_with(|| Instant::now() + DRAFT_INTERVAL);
                }
                self.take(response);
            }
            if draft_due.take_if(|due| *due <= Instant::now()).is_some() {
                let html = markdown::render(&self.draft);
                self.change(|feed| feed.draft = (feed.revision, html));
            }
            // Under the lock, so that nobody subscribes to a feed as it ends.
            let mut feeds = self.feeds.lock();
            if !self.feed.is_closed() {
                last_wanted = Instant::now();
            } else if last_wanted.elapsed() > LINGER {
                feeds.remove(&self.key);
                return Ok(());
            }
        }
    }

    fn take(&mut self, response: wire::Update) {
        match response {
            wire::Update::Position { next } => self.change(|feed| {
                (feed.epoch, feed.covers_from, feed.next) = (random_hex(8), next, next);
            }),
            wire::Update::Entry { entry } => {
                let html = conversation::entry(&entry);
                let ends_draft =
                    matches!(entry.kind, EntryKind::Reply { .. } | EntryKind::Retry { .. });
                self.change_and_end_draft(ends_draft, |feed| feed.push(entry.sequence, html));
            }
            wire::Update::View { view } => {
                self.view = Some(view);
                self.show_standing();
            }
            wire::Update::Local { status } => {
                self.stage = status.runtime.stage.is_starting().then_some(status.runtime.detail);
                // A card that waits for review must not be replaced under the reader's hand.
                if self.view.as_ref().is_some_and(|view| view.status == Status::Running) {
                    self.show_standing();
                }
            }
            wire::Update::Text { offset: 0, text } => self.draft = text,
            wire::Update::Text { offset, text } if offset == self.draft.len() => {
                self.draft += &text
            }
            wire::Update::ProjectChanged => {
                self.change(|feed| feed.project_changed = feed.revision)
            }
            _ => {}
        }
    }

    fn show_standing(&mut self) {
        let Some(view) = &self.view else { return };
        let standing = Some(Standing::of(view, self.stage.as_deref()));
        self.change_and_end_draft(view.status != Status::Running, |feed| {
            feed.standing = (feed.revision, standing)
        });
    }

    fn change(&self, change: impl FnOnce(&mut Feed)) {
        self.feed.send_modify(|feed| {
            feed.revision += 1;
            change(feed);
        });
    }

    /// In one step, so that a reply takes its draft's place without a flicker.
    fn change_and_end_draft(&mut self, ends_draft: bool, change: impl FnOnce(&mut Feed)) {
        if ends_draft {
            self.draft.clear();
        }
        self.change(|feed| {
            if ends_draft {
                feed.draft = (feed.revision, String::new());
            }
            change(feed);
        });
    }
}

fn stopped() -> Diagnostic {
    Code::ServiceGone
        .says("Heartwood has stopped working on this project", "nothing that was recorded is lost")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn feed(entries: std::ops::Range<u64>) -> Feed {
        let (start, epoch) = (entries.start, "now".to_owned());
        let mut feed =
            Feed { epoch, revision: 1, covers_from: start, next: start, ..Feed::default() };
        entries.for_each(|sequence| feed.push(sequence, format!("{sequence};")));
        feed
    }

    fn cursor(epoch: &str, next: u64) -> Cursor {
        Cursor { epoch: epoch.to_owned(), revision: 0, next }
    }

    #[test]
    fn a_page_gets_each_entry_once() {
        let feed = feed(5..8);
        let update = feed.since(&cursor("", 6)).unwrap();
        assert_eq!((update.entries.as_str(), update.must_reload), ("6;7;", false));
        assert!(feed.since(&update.cursor).is_none());
        // The transcript may have been read ahead of the feed.
        assert_eq!(feed.since(&cursor("", 9)).unwrap().cursor.next, 9);
    }

    #[test]
    fn a_page_that_could_miss_an_entry_reads_the_transcript_again() {
        let must_reload =
            |feed: &Feed, epoch, next| feed.since(&cursor(epoch, next)).unwrap().must_reload;
        assert!(must_reload(&feed(5..8), "", 4));
        assert!(must_reload(&feed(5..8), "before", 6));
        assert!(!must_reload(&feed(5..8), "before", 8));
        let long = feed(0..KEPT_ENTRIES as u64 + 1);
        assert!(must_reload(&long, "now", 0));
        assert!(!must_reload(&long, "now", 1));
    }
}
