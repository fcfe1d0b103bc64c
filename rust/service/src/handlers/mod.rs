//! One handler for each method, in one file for each area of the table.
//!
//! Handlers run on the thread that serves everyone, so whatever may block goes to another. Each
//! decision is recorded before it takes effect.

mod audit;
mod data;
mod files;
mod jobs;
mod local;
mod models;
mod notifications;
mod project;
mod provenance;
mod repairs;
mod sessions;
mod skills;

use std::rc::Rc;
use std::sync::Arc;

use heartwood_exec::{Caller, ServiceState};
use heartwood_project::Project;
use heartwood_protocol::wire::Update;
use heartwood_protocol::{Handover, Result};
use tokio::sync::mpsc;

use crate::service::Service;
use crate::threads;

/// One request to the service.
pub(crate) struct Call {
    pub service: Rc<Service>,
    pub caller: Caller,
    /// It is closed once the client has gone.
    pub updates: mpsc::Sender<Update>,
}

/// As much of a [`Call`] as can go to another thread.
struct Work {
    shared: Arc<ServiceState>,
    caller: Caller,
    updates: mpsc::Sender<Update>,
}

/// One request to a process of its own, in a folder that need not be a project.
pub(crate) struct Standalone {
    pub project: Project,
    /// It holds no key.
    pub handover: Handover,
}

impl Call {
    async fn blocking<T: Send + 'static>(
        self,
        work: impl FnOnce(Work) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let sent = self.into_work();
        threads::blocking(|| work(sent)).await
    }

    async fn detached<T: Send + 'static>(
        self,
        work: impl FnOnce(Work) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let sent = self.into_work();
        threads::detached(|| work(sent)).await
    }

    fn into_work(self) -> Work {
        Work {
            shared: Arc::clone(&self.service.shared),
            caller: self.caller,
            updates: self.updates,
        }
    }

    /// Makes the caller's key known, so that it is removed from whatever the request stores.
    fn note_key(&self) -> Result<()> {
        let ServiceState { project, keys, .. } = &*self.service.shared;
        project
            .settings()?
            .model
            .iter()
            .for_each(|model| keys.accept(&model.service(), &self.caller.handover));
        Ok(())
    }
}

impl Work {
    /// Completes when `stop` does, or when the client has gone.
    async fn stopped(&self, stop: impl Future<Output = ()>) {
        tokio::select! {
            () = self.updates.closed() => {}
            () = stop => {}
        }
    }
}
