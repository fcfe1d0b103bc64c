//! Held files and controlled data. Reading or running can take hours, so each request has a thread.

mod declaring;
mod queries;
mod releasing;
mod runs;
mod standing;

use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use heartwood_data::{Keeping, Prepared};
use heartwood_exec::query;
use heartwood_exec::waiting::block_on;
use heartwood_project::{Address, sent};
use heartwood_protocol::Result;
use heartwood_protocol::data::{Data, Draft, Run};
use heartwood_protocol::local::Progress;
use heartwood_protocol::methods::{
    AddData, ApproveRoute, CheckOpening, CloseData, DiscardRun, Handle, InspectData, KeepHeld,
    ListData, ListSent, OpenData, RemoveData, RestoreDataset, ReviseData, RevokeRoute, RunOnData,
    SealProject, StopRun,
};
use heartwood_protocol::sent::Sent;
use heartwood_protocol::wire::Update;

use super::{Call, Work};

const READING: &str = "Reading the data";
const BETWEEN_UPDATES: Duration = Duration::from_millis(200);

impl Handle<ListData> for Call {
    async fn handle(self, _: ListData) -> Result<Data> {
        self.service.report_jobs().await;
        self.detached(|work| work.list_data()).await
    }
}

impl Handle<InspectData> for Call {
    async fn handle(self, InspectData(dataset): InspectData) -> Result<Draft> {
        self.detached(move |work| {
            if Address::is_meant(&dataset.path) {
                return work.preview(block_on(query::inspect(
                    &work.shared,
                    &work.caller,
                    &dataset,
                ))??);
            }
            let told = Cell::new(Instant::now() + BETWEEN_UPDATES * 2);
            let watcher = |done_bytes, total_bytes| {
                if told.get().elapsed() > BETWEEN_UPDATES {
                    let progress = Progress { step: READING.to_owned(), done_bytes, total_bytes };
                    told.set(Instant::now());
                    let _ = work.updates.try_send(Update::Reading { progress });
                }
                !work.updates.is_closed()
            };
            work.preview(heartwood_data::inspect(&work.shared.project, &dataset, &watcher)?)
        })
        .await
    }
}

impl Handle<ReviseData> for Call {
    async fn handle(self, ReviseData { draft, keep_levels, omit }: ReviseData) -> Result<Draft> {
        self.detached(move |work| {
            let _alone = lock_drafts();
            let keeping = Keeping { keep: &keep_levels, omit: &omit };
            work.preview(Prepared::new(&work.shared.project, &draft, Some(keeping))?)
        })
        .await
    }
}

impl Handle<AddData> for Call {
    async fn handle(self, AddData { draft, keep_levels }: AddData) -> Result<Data> {
        self.hide_data(move |work| {
            let _alone = lock_drafts();
            let keeping = keep_levels.as_deref().map(|keep| Keeping { keep, omit: &[] });
            let withdrew = work.add(Prepared::new(&work.shared.project, &draft, keeping)?)?;
            // Nobody waits for this. If it fails or is cut short, the first check does it, and says why.
            let shared = work.shared.clone();
            std::thread::spawn(move || heartwood_data::index_values(&shared.project));
            Ok(withdrew)
        })
        .await
    }
}

impl Handle<RemoveData> for Call {
    async fn handle(self, RemoveData { name }: RemoveData) -> Result<Data> {
        self.change_data(move |work| work.remove(&name)).await
    }
}

impl Handle<RestoreDataset> for Call {
    async fn handle(self, RestoreDataset { name }: RestoreDataset) -> Result<Data> {
        self.change_data(move |work| work.restore(&name)).await
    }
}

impl Handle<OpenData> for Call {
    async fn handle(self, OpenData { paths }: OpenData) -> Result<Data> {
        self.change_data(move |work| work.open(&paths)).await
    }
}

impl Handle<CheckOpening> for Call {
    async fn handle(self, CheckOpening { paths }: CheckOpening) -> Result<()> {
        self.blocking(move |work| work.openable(&paths).map(drop)).await
    }
}

impl Handle<CloseData> for Call {
    async fn handle(self, CloseData { paths }: CloseData) -> Result<Data> {
        self.hide_data(move |work| work.close(&paths)).await
    }
}

impl Handle<KeepHeld> for Call {
    async fn handle(self, KeepHeld { folder, kind }: KeepHeld) -> Result<Data> {
        self.change_data(move |work| work.keep(folder, kind)).await
    }
}

impl Handle<ApproveRoute> for Call {
    async fn handle(self, ApproveRoute { route }: ApproveRoute) -> Result<Data> {
        self.change_data(move |work| work.approve(Some(&route))).await
    }
}

impl Handle<RevokeRoute> for Call {
    async fn handle(self, _: RevokeRoute) -> Result<Data> {
        self.change_data(|work| work.approve(None)).await
    }
}

impl Handle<SealProject> for Call {
    async fn handle(self, _: SealProject) -> Result<Data> {
        self.change_data(|Work { shared, .. }| {
            shared.seal_for(shared.project.settings()?.require_model()?)
        })
        .await
    }
}

impl Handle<RunOnData> for Call {
    async fn handle(self, request: RunOnData) -> Result<Run> {
        let stop = Arc::clone(&self.service.stop_runs);
        self.detached(move |work| work.run(request, &stop)).await
    }
}

impl Handle<StopRun> for Call {
    async fn handle(self, _: StopRun) -> Result<Data> {
        self.service.stop_runs.notify_waiters();
        self.change_data(|_| Ok(())).await
    }
}

impl Handle<DiscardRun> for Call {
    async fn handle(self, DiscardRun { run }: DiscardRun) -> Result<Data> {
        self.change_data(move |work| work.discard(&run)).await
    }
}

impl Handle<ListSent> for Call {
    async fn handle(self, request: ListSent) -> Result<Sent> {
        self.blocking(move |work| sent::sent(&work.shared.project, &request)).await
    }
}

impl Call {
    /// Tells the watchers of the change, and replies with how the data then stands.
    async fn change_data(
        self,
        change: impl FnOnce(&Work) -> Result<()> + Send + 'static,
    ) -> Result<Data> {
        self.hide_data(|work| change(work).map(|()| false)).await
    }

    /// The same, for a change that says whether it hid something which the model could have read.
    async fn hide_data(
        self,
        change: impl FnOnce(&Work) -> Result<bool> + Send + 'static,
    ) -> Result<Data> {
        self.detached(|work| {
            let withdrew = change(&work)?;
            work.shared.project_log.announce();
            Ok(Data { withdrew, ..work.list_data()? })
        })
        .await
    }
}

/// A draft must not be made again while it is being declared.
fn lock_drafts() -> MutexGuard<'static, ()> {
    static DRAFTS: Mutex<()> = Mutex::new(());
    DRAFTS.lock().unwrap_or_else(PoisonError::into_inner)
}
