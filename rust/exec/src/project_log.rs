//! Changes to the project as a whole, which any of the service's threads may make.

use std::sync::{Arc, Mutex, PoisonError};

use heartwood_project::{Lease, ModelSettings, Project, Store};
use heartwood_protocol::{Actor, ProjectEvent, Result};
use tokio::sync::watch;

pub struct ProjectLog {
    pub project: Project,
    lease: Mutex<Arc<Lease>>,
    /// Marked at each change to the model or the terms.
    pub changes: watch::Sender<()>,
}

impl ProjectLog {
    pub fn new(project: Project, lease: Arc<Lease>) -> Self {
        Self { project, lease: Mutex::new(lease), changes: watch::Sender::new(()) }
    }

    /// Adds to the project's own chain, and then does what was recorded. No other change comes between.
    pub fn record<T>(
        &self,
        event: ProjectEvent,
        act: impl FnOnce(&Project) -> Result<T>,
    ) -> Result<T> {
        let lease = self.lease.lock().unwrap_or_else(PoisonError::into_inner);
        // Such events are rare, so the chain is not kept open.
        Store::project(&self.project).open(Arc::clone(&lease), drop)?.commit(vec![event])?;
        act(&self.project)
    }

    /// Does what an earlier event recorded. No other change comes between.
    pub fn change(&self, act: impl FnOnce(&Project) -> Result<()>) -> Result<()> {
        let _alone = self.lease.lock().unwrap_or_else(PoisonError::into_inner);
        act(&self.project)
    }

    pub fn note(&self, event: ProjectEvent) -> Result<()> {
        self.record(event, |_| Ok(()))
    }

    /// Tells whoever watches that the model or the terms have changed.
    pub fn announce(&self) {
        self.changes.send_replace(());
    }

    pub fn choose_model(&self, model: &ModelSettings, actor: &Actor) -> Result<()> {
        let (source, origin, actor) = (model.source, model.base_url.origin(), actor.clone());
        let chosen = ProjectEvent::ModelChosen { source, origin, model: model.id.clone(), actor };
        self.record(chosen, |project| project.choose_model(model))
    }
}
