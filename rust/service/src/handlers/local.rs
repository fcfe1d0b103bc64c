//! The local model. What is begun here outlasts the client that began it.

use heartwood_inference::{Download, Launch, Site, Store};
use heartwood_protocol::Result;
use heartwood_protocol::local::{DownloadPlan, LocalStatus, Managed, StartPlan};
use heartwood_protocol::methods::{
    AwaitRuntime, BeginTask, CancelTask, GetLocalStatus, Handle, ListManagedModels, PlanDownload,
    PlanStart, RunTask, StartRuntime, StopRuntime,
};
use heartwood_protocol::wire::{Update, gone};

use super::{Call, Standalone};
use crate::threads;

impl Handle<GetLocalStatus> for Call {
    async fn handle(self, _: GetLocalStatus) -> Result<LocalStatus> {
        self.with_progress(async { Ok(()) }).await
    }
}

impl Handle<BeginTask> for Call {
    async fn handle(self, BeginTask(task): BeginTask) -> Result<LocalStatus> {
        self.with_progress(async { self.service.local.begin(task, self.caller.clone()).map(drop) })
            .await
    }
}

impl Handle<RunTask> for Call {
    async fn handle(self, RunTask(task): RunTask) -> Result<LocalStatus> {
        self.with_progress(async { self.service.local.begin(task, self.caller.clone())?.await })
            .await
    }
}

impl Handle<CancelTask> for Call {
    async fn handle(self, _: CancelTask) -> Result<LocalStatus> {
        self.with_progress(async {
            self.service.local.cancel().await;
            Ok(())
        })
        .await
    }
}

impl Handle<StartRuntime> for Call {
    async fn handle(self, request: StartRuntime) -> Result<LocalStatus> {
        self.with_progress(async { self.start_runtime(request).map(drop) }).await
    }
}

impl Handle<AwaitRuntime> for Call {
    async fn handle(self, AwaitRuntime(request): AwaitRuntime) -> Result<LocalStatus> {
        self.with_progress(async { self.start_runtime(request)?.await.map(drop) }).await
    }
}

impl Handle<StopRuntime> for Call {
    async fn handle(self, _: StopRuntime) -> Result<LocalStatus> {
        self.with_progress(async {
            self.service.local.stop().await;
            Ok(())
        })
        .await
    }
}

impl Handle<ListManagedModels> for Standalone {
    async fn handle(self, _: ListManagedModels) -> Result<Managed> {
        self.plan(|site, store| site.managed(store)).await
    }
}

impl Handle<PlanDownload> for Standalone {
    async fn handle(self, PlanDownload(request): PlanDownload) -> Result<DownloadPlan> {
        self.plan(|site, store| Ok(Download::plan(site, store, request)?.shown)).await
    }
}

impl Handle<PlanStart> for Standalone {
    async fn handle(self, PlanStart(placement): PlanStart) -> Result<StartPlan> {
        self.plan(move |site, store| Ok(Launch::plan(site, store, &placement)?.shown)).await
    }
}

impl Call {
    /// Returns the wait for the model to be ready.
    fn start_runtime(
        &self,
        StartRuntime { placement, agreed }: StartRuntime,
    ) -> Result<impl Future<Output = Result<heartwood_exec::Served>>> {
        let agreed = agreed.map(|request| (request, self.caller.actor.clone()));
        self.service.local.start(&self.caller.handover, placement, agreed)
    }

    /// Sends the status whenever it changes during `work`, and replies with the last.
    async fn with_progress(&self, work: impl Future<Output = Result<()>>) -> Result<LocalStatus> {
        let (mut work, mut status) = (std::pin::pin!(work), self.service.local.status());
        // Whoever joins work that is under way is told how far it is.
        status.mark_changed();
        loop {
            let done = tokio::select! {
                biased;
                done = &mut work => Some(done),
                _ = status.changed() => None,
                () = self.updates.closed() => return Err(gone()),
            };
            let now = status.borrow().clone();
            let _ = self.updates.send(Update::Local { status: Box::new(now.clone()) }).await;
            if let Some(done) = done {
                return done.map(|()| now);
            }
        }
    }
}

impl Standalone {
    /// The hub's client blocks, and has a runtime of its own.
    async fn plan<T: Send + 'static>(
        self,
        plan: impl FnOnce(&Site, &Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        threads::blocking(move || plan(&Site::new(&self.handover), &Store::new(&self.project)))
            .await
    }
}
