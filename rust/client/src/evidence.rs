//! Errands about a project's evidence.

use heartwood_protocol::Result;
use heartwood_protocol::evidence::{Evidence, EvidenceErrand, Loss, Published};
use heartwood_protocol::wire::{Errand, Request, Response};

use crate::{Client, connection, start};

impl Client {
    /// Returns what `pick` takes from the answer. It needs no service, and starts none.
    pub fn evidence<T>(
        &self,
        errand: EvidenceErrand,
        pick: impl FnOnce(Evidence) -> Option<T>,
    ) -> Result<T> {
        match start::errand(&self.executable, &self.root, &Errand::Evidence { errand })? {
            Response::Evidence { evidence } => pick(*evidence),
            _ => None,
        }
        .ok_or_else(connection::gone)
    }

    /// Ends the service first, since it may have the lost entries in its memory.
    pub fn accept_losses(&self, losses: Vec<Loss>) -> Result<()> {
        if losses.is_empty() {
            return Ok(());
        }
        self.stop()?;
        self.evidence(EvidenceErrand::Accept { losses }, |_| Some(()))
    }

    /// The checkpoint stands whether or not the project can record it. A backup cannot.
    pub fn record_checkpoint(&self, published: &mut Published) {
        let checkpoint = Box::new(published.checkpoint.clone());
        if let Err(error) = self.order(&Request::ReportCheckpoint { checkpoint }) {
            published.warnings.push(format!(
                "The project's own record does not mention it, because {}.",
                error.message
            ));
        }
    }
}
