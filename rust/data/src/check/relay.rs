//! Jobs that run side by side, and hand in their results in the order in which they were started.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, channel};
use std::thread::{Scope, ScopedJoinHandle};

/// Reading a table is about a quarter of the work, so more would only wait for that.
const MOST_THREADS: usize = 4;

pub(super) struct Relay<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    running: VecDeque<ScopedJoinHandle<'scope, ()>>,
    latest: Turn,
}

/// It comes when the job before has ended.
#[derive(Default)]
pub(super) struct Turn(Option<Receiver<()>>);

impl Turn {
    pub(super) fn wait(self) {
        self.0.map(|ended| ended.recv());
    }
}

impl<'scope, 'env> Relay<'scope, 'env> {
    pub(super) fn new(scope: &'scope Scope<'scope, 'env>) -> Self {
        Self { scope, running: VecDeque::new(), latest: Turn::default() }
    }

    pub(super) fn start(&mut self, job: impl FnOnce(Turn) + Send + 'scope) {
        if self.running.len() == MOST_THREADS
            && let Some(Err(panic)) = self.running.pop_front().map(ScopedJoinHandle::join)
        {
            std::panic::resume_unwind(panic);
        }
        let (running, ended) = channel();
        let turn = std::mem::replace(&mut self.latest, Turn(Some(ended)));
        self.running.push_back(self.scope.spawn(move || (job(turn), drop(running)).0));
    }

    /// Waits for all that have been started.
    pub(super) fn catch_up(&mut self) {
        std::mem::take(&mut self.latest).wait();
    }
}
