//! Any method of the table, by its name. Values cross as JSON.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use heartwood_client::Responses;
use heartwood_protocol::methods::{METHODS, Request};
use heartwood_protocol::{Handover, SessionId};
use pyo3::prelude::*;
use serde_json::json;

use crate::{parse, raise};

/// How long an interrupt can go unnoticed.
const HEARTBEAT: Duration = Duration::from_millis(50);

#[pyclass(frozen, module = "heartwood._native")]
pub(crate) struct Client {
    root: PathBuf,
    executable: PathBuf,
}

/// Yields the updates to one request, and then has its reply.
#[pyclass(frozen, module = "heartwood._native")]
pub(crate) struct Updates(Mutex<Responses>);

#[pymethods]
impl Client {
    /// `root` is the project's real path.
    #[new]
    fn new(root: PathBuf, executable: PathBuf) -> Self {
        Self { root, executable }
    }

    /// The environment is read each time, since a cell may have set the key since.
    fn send(&self, python: Python, method: String, params: &str) -> PyResult<Updates> {
        let (request, handover) = (
            Request { method, params: parse(params)? },
            Handover::from_environment(std::env::vars_os()),
        );
        let client = heartwood_client::Client::new(&self.root, &self.executable, handover);
        python
            .detach(|| client.send(&request))
            .map(|responses| Updates(responses.into()))
            .map_err(raise)
    }
}

#[pymethods]
impl Updates {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, python: Python) -> PyResult<Option<String>> {
        loop {
            let next = python.detach(|| {
                let mut responses = self.responses();
                responses.is_ready(HEARTBEAT).then(|| responses.next())
            });
            match next {
                Some(next) => {
                    return Ok(next
                        .transpose()
                        .map_err(raise)?
                        .map(|update| json!(update).to_string()));
                }
                None => python.check_signals()?,
            }
        }
    }

    fn reply(&self, python: Python) -> PyResult<String> {
        while self.__next__(python)?.is_some() {}
        Ok(self.responses().json().map_err(raise)?.to_string())
    }
}

impl Updates {
    fn responses(&self) -> MutexGuard<'_, Responses> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pyfunction]
pub(crate) fn methods() -> Vec<&'static str> {
    METHODS.iter().map(|(name, _)| *name).collect()
}

#[pyfunction]
pub(crate) fn check_session_id(id: &str) -> PyResult<()> {
    id.parse::<SessionId>().map(drop).map_err(raise)
}
