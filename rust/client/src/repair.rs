//! Orders about repairs and notifications.

use heartwood_protocol::Result;
use heartwood_protocol::notice::{NoticeOrder, Notifications};
use heartwood_protocol::repair::{Repair, RepairAnswer, RepairList, RepairOrder};
use heartwood_protocol::wire::{Request, Response};

use crate::{Client, connection};

impl Client {
    /// For an order that is answered by the list.
    pub fn repairs(&self, order: RepairOrder) -> Result<RepairList> {
        self.ask(&Request::Repair { order }, |response| match response {
            Response::Repair { answer: RepairAnswer::List(list) } => Some(list),
            _ => None,
        })
    }

    /// For one that is answered by a repair.
    pub fn repair(&self, order: RepairOrder) -> Result<Repair> {
        self.follow_repair(order, |_| {})
    }

    /// Shows the repair after each step, and returns it as it ends.
    pub fn follow_repair(
        &self,
        order: RepairOrder,
        mut show: impl FnMut(&Repair),
    ) -> Result<Repair> {
        let mut last = None;
        for response in self.request(&Request::Repair { order })? {
            if let Response::Repair { answer: RepairAnswer::Repair(repair) } = response? {
                show(last.insert(*repair));
            }
        }
        last.ok_or_else(connection::gone)
    }

    /// For one that is answered by files.
    pub fn repair_files(&self, order: RepairOrder) -> Result<Vec<(String, String)>> {
        self.ask(&Request::Repair { order }, |response| match response {
            Response::Repair { answer: RepairAnswer::Files(files) } => Some(files),
            _ => None,
        })
    }

    pub fn notifications(&self, order: NoticeOrder) -> Result<Notifications> {
        self.ask(&Request::Notify { order }, |response| match response {
            Response::Notifications { notifications } => Some(notifications),
            _ => None,
        })
    }
}
