//! The clients that follow a session. None of them can make it wait.

use heartwood_protocol::wire::Response;
use heartwood_protocol::{Diagnostic, Entry, Status, View};
use tokio::sync::mpsc;

/// How many responses may wait for a client. One that falls further behind is let go.
pub const BACKLOG: usize = 4096;

/// Where the responses to one request go.
pub type Listener = mpsc::Sender<Response>;

#[derive(Default)]
pub(crate) struct Audience {
    /// Stay for as long as they are connected.
    watchers: Vec<Listener>,
    /// Leave when the session rests.
    followers: Vec<Listener>,
}

impl Audience {
    pub(crate) fn watch(&mut self, listener: Listener, view: &View, next: u64) {
        self.watchers.retain(|watcher| !watcher.is_closed());
        if listener.try_send(Response::Position { next }).is_ok()
            && listener.try_send(outline(view)).is_ok()
        {
            self.watchers.push(listener);
        }
    }

    pub(crate) fn follow(&mut self, listener: Listener, view: &View) {
        self.followers.push(listener);
        self.release_if_resting(view);
    }

    pub(crate) fn entry(&mut self, entry: Entry) {
        self.tell(&Response::Entry { entry: Box::new(entry) });
    }

    /// Pieces of text can be done without, so they never fill more than half of a backlog.
    pub(crate) fn text(&mut self, offset: usize, text: &str) {
        for listener in
            self.watchers.iter().chain(&self.followers).filter(|l| l.capacity() > BACKLOG / 2)
        {
            let _ = listener.try_send(Response::Text { offset, text: text.to_owned() });
        }
    }

    pub(crate) fn view_changed(&mut self, view: &View) {
        if !self.watchers.is_empty() {
            tell(&mut self.watchers, &outline(view));
        }
        self.release_if_resting(view);
    }

    fn release_if_resting(&mut self, view: &View) {
        if view.status != Status::Running {
            self.followers.drain(..).for_each(|follower| show(&follower, view));
        }
    }

    /// The session cannot go on, and cannot record why.
    pub(crate) fn dismiss(&mut self, error: Diagnostic) {
        self.tell(&error.into());
        *self = Self::default();
    }

    fn tell(&mut self, response: &Response) {
        tell(&mut self.watchers, response);
        tell(&mut self.followers, response);
    }
}

/// Ends a request with the view.
pub(crate) fn show(listener: &Listener, view: &View) {
    answer(listener, Response::View { view: Box::new(view.clone()) });
}

/// Ends a request with its one response.
pub(crate) fn answer(listener: &Listener, response: Response) {
    if listener.try_send(response).is_ok() {
        let _ = listener.try_send(Response::Done);
    }
}

fn tell(listeners: &mut Vec<Listener>, response: &Response) {
    listeners.retain(|listener| listener.try_send(response.clone()).is_ok());
}

fn outline(view: &View) -> Response {
    Response::View { view: Box::new(view.outline()) }
}
