//! The one loop that moves a turn on, whether or not anybody watches it.

use std::sync::Arc;

use heartwood_exec::{Running, ServiceState};
use heartwood_protocol::notice::Notice;
use heartwood_protocol::{Diagnostic, Result, SessionId, Status};

use super::jobs;
use crate::ledger::Ledger;
use crate::turn::Turn;

pub(super) struct Driver {
    pub shared: Arc<ServiceState>,
    pub ledger: Ledger,
    pub turn: Turn,
    running: Option<Running>,
}

impl Driver {
    pub(super) fn open(shared: Arc<ServiceState>, id: &SessionId) -> Result<Self> {
        Ok(Self {
            ledger: Ledger::open(&shared, id)?,
            shared,
            turn: Turn::default(),
            running: None,
        })
    }

    pub(super) fn is_running(&self) -> bool {
        self.ledger.view().status == Status::Running
    }

    /// Starts the next piece of work, if there is one.
    pub(super) fn advance(&mut self) -> Result<()> {
        self.take_up_jobs()?;
        self.turn.advance(&mut self.ledger)?;
        self.running = self.is_running().then(|| self.shared.begin_turn());
        Ok(())
    }

    /// Records what the work under way comes up with next, unless `interruption` comes first.
    pub(super) async fn step<T>(
        &mut self,
        interruption: impl Future<Output = T>,
    ) -> Result<Option<T>> {
        let news = tokio::select! {
            biased;
            interruption = interruption => return Ok(Some(interruption)),
            news = self.turn.news() => news,
        };
        self.turn.take(news, &mut self.ledger)?;
        // Only a reply brings a set up for review, and the turn then has no more news.
        if let Some(set) = &self.ledger.view().pending {
            let _ = self.shared.notices.send(Notice::ReviewWaiting { id: set.id.clone() });
        }
        Ok(None)
    }

    /// Goes on until the session rests. If `stop` completes first, it pauses at once for `cause`, and
    /// says so.
    pub(super) async fn run_to_rest(
        &mut self,
        stop: impl Future<Output = ()>,
        cause: Option<Diagnostic>,
    ) -> Result<bool> {
        let (mut stop, mut is_stopped) = (std::pin::pin!(stop), false);
        while self.is_running() {
            let stopped = async {
                if is_stopped { std::future::pending().await } else { stop.as_mut().await }
            };
            if self.step(stopped).await?.is_some() {
                is_stopped = true;
                self.turn.pause(true, cause.clone());
            }
            self.turn.advance(&mut self.ledger)?;
        }
        Ok(is_stopped)
    }

    pub(super) fn take_up_jobs(&mut self) -> Result<()> {
        jobs::take_up(&self.shared, &mut self.ledger, self.turn.setup.is_some())
    }
}
