//! What comes back for one request.

use std::time::Duration;

use heartwood_protocol::Result;
use heartwood_protocol::methods::Json;
use heartwood_protocol::wire::{Response, Update, gone};
use serde::de::DeserializeOwned;

use crate::connection::Connection;

/// Yields the updates, and then holds the reply. A failure is the last item.
pub struct Responses {
    connection: Option<Connection>,
    ended: Option<Result<Json>>,
}

impl Responses {
    pub(crate) fn coming(connection: Connection) -> Self {
        Self { connection: Some(connection), ended: None }
    }

    pub(crate) fn only(response: Response) -> Self {
        let ended = match response {
            Response::Reply(reply) => Ok(reply),
            Response::Failed(error) => Err(error),
            Response::Update(_) => Err(gone()),
        };
        Self { connection: None, ended: Some(ended) }
    }

    /// Waits no longer than `patience` for the next response to begin, and says whether it has.
    pub fn is_ready(&self, patience: Duration) -> bool {
        self.connection.as_ref().is_none_or(|connection| connection.is_ready(patience))
    }

    /// Waits for the reply, past any updates that are left.
    pub fn json(&mut self) -> Result<Json> {
        self.try_for_each(|update| update.map(drop))?;
        self.ended.take().ok_or_else(gone)?
    }

    pub(crate) fn reply<T: DeserializeOwned>(mut self) -> Result<T> {
        serde_json::from_slice(self.json()?.get().as_bytes()).map_err(|_| gone())
    }
}

impl Iterator for Responses {
    type Item = Result<Update>;

    fn next(&mut self) -> Option<Result<Update>> {
        match self.connection.as_mut().map(Connection::receive) {
            Some(Ok(Response::Update(update))) => return Some(Ok(update)),
            Some(last) => *self = Self::only(last.unwrap_or_else(Response::Failed)),
            None => {}
        }
        self.ended.take_if(|ended| ended.is_err())?.err().map(Err)
    }
}
