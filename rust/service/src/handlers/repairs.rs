//! Unattended repair. An attempt can take an hour, so each request has a thread.

use std::sync::Arc;

use heartwood_exec::waiting::block_on;
use heartwood_protocol::Result;
use heartwood_protocol::methods::{
    ApplyRepair, ConfigureRepair, DiscardRepair, ExportRepair, Handle, ListLanes, ListRepairs,
    NotePullRequest, QueueRepair, RunRepair, SetWebhookToken, ShowRepair, StopRepair,
};
use heartwood_protocol::repair::{Lanes, Repair, RepairList};
use heartwood_protocol::wire::Update;
use heartwood_repair::Repairs;

use super::{Call, Standalone, Work};

impl Handle<ConfigureRepair> for Call {
    async fn handle(self, ConfigureRepair { settings }: ConfigureRepair) -> Result<()> {
        self.on_repairs(|repairs, work| repairs.configure(settings, work.caller.actor)).await
    }
}

impl Handle<ListLanes> for Standalone {
    async fn handle(self, _: ListLanes) -> Result<Lanes> {
        heartwood_repair::survey(&self.project)
    }
}

impl Handle<SetWebhookToken> for Call {
    async fn handle(self, SetWebhookToken { sha256 }: SetWebhookToken) -> Result<()> {
        self.on_repairs(|repairs, work| repairs.set_token(sha256, work.caller.actor)).await
    }
}

impl Handle<ListRepairs> for Call {
    async fn handle(self, _: ListRepairs) -> Result<RepairList> {
        self.on_repairs(|repairs, _| repairs.list()).await
    }
}

impl Handle<ShowRepair> for Call {
    async fn handle(self, ShowRepair { id }: ShowRepair) -> Result<Repair> {
        self.on_repairs(move |repairs, _| repairs.show(&id)).await
    }
}

impl Handle<QueueRepair> for Call {
    async fn handle(self, QueueRepair { fault, is_webhook }: QueueRepair) -> Result<Repair> {
        self.on_repairs(move |repairs, work| repairs.queue(fault, is_webhook, work.caller.actor))
            .await
    }
}

impl Handle<RunRepair> for Call {
    async fn handle(self, RunRepair { id, approve }: RunRepair) -> Result<Repair> {
        let leaving = self.service.asked_to_leave();
        self.on_repairs(move |repairs, work| {
            let tell = |repair: &Repair| {
                drop(work.updates.try_send(Update::Repair { repair: repair.clone().into() }))
            };
            block_on(repairs.run(&id, approve, &work.caller, &tell, work.stopped(leaving)))?
        })
        .await
    }
}

impl Handle<StopRepair> for Call {
    async fn handle(self, _: StopRepair) -> Result<RepairList> {
        self.service.repairs.stop();
        self.handle(ListRepairs {}).await
    }
}

impl Handle<ApplyRepair> for Call {
    async fn handle(self, ApplyRepair { id, proposal_sha256 }: ApplyRepair) -> Result<Repair> {
        self.on_repairs(move |repairs, work| repairs.apply(&id, proposal_sha256, work.caller.actor))
            .await
    }
}

impl Handle<DiscardRepair> for Call {
    async fn handle(self, DiscardRepair { id }: DiscardRepair) -> Result<RepairList> {
        self.on_repairs(move |repairs, work| {
            repairs.discard(&id, work.caller.actor)?;
            repairs.list()
        })
        .await
    }
}

impl Handle<ExportRepair> for Call {
    async fn handle(self, request: ExportRepair) -> Result<Vec<(String, String)>> {
        let ExportRepair { id, proposal_sha256, origin } = request;
        self.on_repairs(move |repairs, work| {
            repairs.export(&id, proposal_sha256, &origin, work.caller.actor)
        })
        .await
    }
}

impl Handle<NotePullRequest> for Call {
    async fn handle(self, NotePullRequest { id, address }: NotePullRequest) -> Result<Repair> {
        self.on_repairs(move |repairs, _| repairs.note_pull_request(&id, address)).await
    }
}

impl Call {
    async fn on_repairs<T: Send + 'static>(
        self,
        work: impl FnOnce(&Repairs, Work) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // An error's text may hold the key.
        self.note_key()?;
        let repairs = Arc::clone(&self.service.repairs);
        self.detached(move |sent| work(&repairs, sent)).await
    }
}
