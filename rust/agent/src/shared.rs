//! What all the sessions of one service have in common.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use heartwood_project::{Lease, ModelSettings, Project};
use heartwood_protocol::Handover;
use secrecy::SecretString;

pub struct Shared {
    pub project: Project,
    pub lease: Arc<Lease>,
    /// The only place that a key is kept, with the origin that it was handed over for.
    key: Mutex<Option<(String, SecretString)>>,
    turns: AtomicUsize,
}

/// Counts as a running turn until it is dropped.
pub(crate) struct Running(Arc<Shared>);

impl Shared {
    pub fn new(project: Project, lease: Lease) -> Arc<Self> {
        Arc::new(Self {
            project,
            lease: Arc::new(lease),
            key: Mutex::default(),
            turns: AtomicUsize::new(0),
        })
    }

    /// The key for `model`: the one in `handover`, which is then kept, or else the last one that
    /// was handed over for the same origin.
    pub fn key(&self, model: &ModelSettings, handover: &Handover) -> Option<SecretString> {
        let origin = model.base_url.origin();
        let mut kept = self.key.lock().unwrap_or_else(PoisonError::into_inner);
        let is_for_it = handover.key_origin.as_ref().is_none_or(|typed_for| *typed_for == origin);
        match handover.key(model.source).filter(|_| is_for_it) {
            Some(key) => *kept = Some((origin, key.clone())),
            None => drop(kept.take_if(|(kept_for, _)| *kept_for != origin)),
        }
        kept.as_ref().map(|(_, key)| key.clone())
    }

    pub fn holds_key(&self) -> bool {
        self.key.lock().unwrap_or_else(PoisonError::into_inner).is_some()
    }

    pub fn is_busy(&self) -> bool {
        self.turns.load(Ordering::SeqCst) > 0
    }

    pub(crate) fn begin_turn(self: &Arc<Self>) -> Running {
        self.turns.fetch_add(1, Ordering::SeqCst);
        Running(Arc::clone(self))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.turns.fetch_sub(1, Ordering::SeqCst);
    }
}
