//! Orders about repairs. Each has a thread, since a repair can take an hour.

use std::sync::Arc;

use heartwood_agent::waiting::block_on;
use heartwood_agent::{Caller, Listener};
use heartwood_protocol::repair::RepairOrder;
use heartwood_protocol::wire::Response;

use crate::service::Service;
use crate::startup::cannot_start;

impl Service {
    /// The thread is never waited for: a service that ends takes its repair with it, as a crash would.
    pub(crate) fn repair(&self, order: RepairOrder, caller: Caller, listener: Listener) {
        let (repairs, leaving, client) =
            (Arc::clone(&self.repairs), self.asked_to_leave(), listener.clone());
        let work = move || {
            let tell = |answer| drop(client.try_send(Response::Repair { answer }));
            let stop = async {
                tokio::select! {
                    () = client.closed() => {}
                    () = leaving => {}
                }
            };
            let done =
                block_on(repairs.obey(order, &caller, &tell, stop)).and_then(|done| done).map(tell);
            let _ = client.try_send(done.map_or_else(Response::from, |()| Response::Done));
        };
        if let Err(error) = std::thread::Builder::new().name("repair".into()).spawn(work) {
            let _ = listener.try_send(cannot_start(error).into());
        }
    }
}
