//! Where a file came from, and making it again. A job that has just ended counts too.

use std::sync::Arc;

use heartwood_exec::provenance;
use heartwood_exec::waiting::block_on;
use heartwood_protocol::Result;
use heartwood_protocol::methods::{ExplainFile, Handle, ReproduceFile, StopReproducing};
use heartwood_protocol::provenance::{Provenance, Reproduction};

use super::Call;

impl Handle<ExplainFile> for Call {
    async fn handle(self, ExplainFile { path }: ExplainFile) -> Result<Provenance> {
        self.service.report_jobs().await;
        self.blocking(move |work| provenance::why(&work.shared.project, &path)).await
    }
}

impl Handle<ReproduceFile> for Call {
    async fn handle(self, ReproduceFile { path }: ReproduceFile) -> Result<Reproduction> {
        self.service.report_jobs().await;
        let stop = Arc::clone(&self.service.stop_reproducing);
        self.detached(move |work| {
            let (_running, stop) = (work.shared.begin_turn(), work.stopped(stop.notified()));
            block_on(provenance::reproduce(&work.shared, &work.caller, &path, stop))?
        })
        .await
    }
}

impl Handle<StopReproducing> for Call {
    async fn handle(self, _: StopReproducing) -> Result<()> {
        self.service.stop_reproducing.notify_waiters();
        Ok(())
    }
}
