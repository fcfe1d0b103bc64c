//! The project's local model: at most one task on its files, and at most one runtime.
//!
//! Each runs on a thread of its own and outlasts the client that began it. Clients read one status.

mod runtime;
mod task;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use heartwood_exec::ProjectLog;
use heartwood_inference::Meter;
use heartwood_protocol::Result;
use heartwood_protocol::local::{LocalStatus, RuntimeStatus};
use tokio::sync::watch;

#[derive(Clone)]
pub(crate) struct Local {
    pub project_log: Arc<ProjectLog>,
    status: watch::Sender<LocalStatus>,
    task: Arc<Mutex<Option<task::ActiveTask>>>,
    run: Arc<Mutex<Option<runtime::Run>>>,
}

/// A thread, and the way to stop it.
struct Worker {
    meter: Arc<Meter>,
    thread: JoinHandle<()>,
}

/// The status, each time that the runtime's part of it is new.
pub(crate) struct Stages {
    status: watch::Receiver<LocalStatus>,
    last: RuntimeStatus,
}

impl Local {
    pub(crate) fn new(project_log: ProjectLog) -> Self {
        let (task, run) = Default::default();
        Self { project_log: Arc::new(project_log), status: watch::Sender::default(), task, run }
    }

    pub(crate) fn status(&self) -> watch::Receiver<LocalStatus> {
        self.status.subscribe()
    }

    /// A model that is ready and unused keeps nothing alive, so that its memory or allocation is given back.
    pub(crate) fn is_busy(&self) -> bool {
        let status = self.status.borrow();
        status.task.progress.is_some() || status.runtime.stage.is_starting()
    }

    pub(crate) fn stages(&self) -> Stages {
        let (status, now) = (self.status.subscribe(), self.status.borrow().runtime.clone());
        // A start that is under way is news to a newcomer. How the last one ended is not.
        Stages {
            status,
            last: if now.stage.is_starting() { RuntimeStatus::default() } else { now },
        }
    }

    pub(crate) async fn close(&self) {
        // A download may be stuck in a read. What it has is safe, and it ends with the process.
        let _ = tokio::time::timeout(std::time::Duration::from_secs(1), self.cancel()).await;
        self.stop().await;
    }
}

impl Stages {
    /// It can be dropped and called again at any point.
    pub(crate) async fn next(&mut self) -> Box<LocalStatus> {
        let Ok(status) = self
            .status
            .wait_for(|status| status.runtime != self.last)
            .await
            .map(|status| status.clone())
        else {
            return std::future::pending().await;
        };
        self.last = status.runtime.clone();
        Box::new(status)
    }
}

impl Worker {
    fn spawn(meter: Meter, work: impl FnOnce(&Meter) + Send + 'static) -> Result<Self> {
        let meter = Arc::new(meter);
        let own = Arc::clone(&meter);
        let thread = std::thread::Builder::new().spawn(move || work(&own));
        Ok(Self { meter, thread: thread.map_err(crate::threads::cannot_start)? })
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
