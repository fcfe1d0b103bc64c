//! Requests about jobs and about where files came from.

use heartwood_protocol::Result;
use heartwood_protocol::jobs::{Job, JobLog, JobOrder};
use heartwood_protocol::provenance::{Provenance, Reproduction};
use heartwood_protocol::wire::{Request, Response};

use crate::Client;

impl Client {
    /// The latest first.
    pub fn jobs(&self) -> Result<Vec<Job>> {
        self.ask(&Request::Jobs { order: JobOrder::List }, |response| match response {
            Response::Jobs { jobs } => Some(jobs),
            _ => None,
        })
    }

    /// For an order that is answered by a job's log.
    pub fn job(&self, order: JobOrder) -> Result<JobLog> {
        self.ask(&Request::Jobs { order }, |response| match response {
            Response::JobLog { log } => Some(*log),
            _ => None,
        })
    }

    pub fn why(&self, path: String) -> Result<Provenance> {
        self.ask(&Request::Why { path }, |response| match response {
            Response::Provenance { provenance } => Some(*provenance),
            _ => None,
        })
    }

    /// Waits for as long as the steps take.
    pub fn reproduce(&self, path: String) -> Result<Reproduction> {
        self.ask(&Request::Reproduce { path }, |response| match response {
            Response::Reproduction { reproduction } => Some(*reproduction),
            _ => None,
        })
    }
}
