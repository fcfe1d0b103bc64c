//! The clients that follow a session. None of them can make it wait.

use heartwood_protocol::wire::Update;
use heartwood_protocol::{Diagnostic, Entry, Result, Status, View};
use tokio::sync::{mpsc, oneshot};

/// How many updates may wait for a client. One that falls further behind is let go.
pub const BACKLOG: usize = 4096;

pub type ReplyTo<T> = oneshot::Sender<Result<T>>;

/// Where the updates for one request go, and then its reply.
pub struct Subscriber<T> {
    pub updates: mpsc::Sender<Update>,
    pub reply: ReplyTo<T>,
}

#[derive(Default)]
pub(crate) struct Subscribers {
    /// Stay for as long as they are connected.
    watchers: Vec<Subscriber<()>>,
    /// Leave when the session rests.
    followers: Vec<Subscriber<View>>,
}

impl Subscribers {
    pub(crate) fn watch(&mut self, watcher: Subscriber<()>, view: &View, next: u64) {
        self.watchers.retain(|watcher| !watcher.updates.is_closed());
        if watcher.takes(&Update::Position { next }) && watcher.takes(&outline(view)) {
            self.watchers.push(watcher);
        }
    }

    pub(crate) fn follow(&mut self, follower: Subscriber<View>, view: &View) {
        self.followers.push(follower);
        self.release_if_resting(view);
    }

    pub(crate) fn entry(&mut self, entry: Entry) {
        let update = Update::Entry { entry: Box::new(entry) };
        self.watchers.retain(|watcher| watcher.takes(&update));
        self.followers.retain(|follower| follower.takes(&update));
    }

    /// Pieces of text can be done without, so they never fill more than half of a backlog.
    pub(crate) fn text(&mut self, offset: usize, text: &str) {
        let watchers = self.watchers.iter().map(|watcher| &watcher.updates);
        let all = watchers.chain(self.followers.iter().map(|follower| &follower.updates));
        for updates in all.filter(|updates| updates.capacity() > BACKLOG / 2) {
            let _ = updates.try_send(Update::Text { offset, text: text.to_owned() });
        }
    }

    pub(crate) fn view_changed(&mut self, view: &View) {
        self.watchers.retain(|watcher| watcher.takes(&outline(view)));
        self.release_if_resting(view);
    }

    /// The session cannot go on, and cannot record why.
    pub(crate) fn dismiss(&mut self, error: &Diagnostic) {
        self.watchers.drain(..).for_each(|each| drop(each.reply.send(Err(error.clone()))));
        self.followers.drain(..).for_each(|each| drop(each.reply.send(Err(error.clone()))));
    }

    fn release_if_resting(&mut self, view: &View) {
        if view.status != Status::Running {
            self.followers.drain(..).for_each(|each| drop(each.reply.send(Ok(view.clone()))));
        }
    }
}

impl<T> Subscriber<T> {
    fn takes(&self, update: &Update) -> bool {
        self.updates.try_send(update.clone()).is_ok()
    }
}

fn outline(view: &View) -> Update {
    Update::View { view: Box::new(view.outline()) }
}
