//! A session of the project's service, for `heartwood.Session`. Values cross as JSON.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use heartwood_client::{Client, Responses};
use heartwood_protocol::data::Draft;
use heartwood_protocol::visibility::{AFTER_OPENING, HeldGroup, WITHDRAWN};
use heartwood_protocol::wire::Request;
use heartwood_protocol::{Change, Code, CommandId, Handover, Inquiry, SessionId, safe};
use pyo3::prelude::*;
use serde_json::json;

use crate::raise;

/// How long an interrupt can go unnoticed.
const HEARTBEAT: Duration = Duration::from_millis(50);

#[pyclass(frozen, module = "heartwood._native")]
pub(crate) struct Line {
    root: PathBuf,
    executable: PathBuf,
    session: SessionId,
}

/// The responses to one request.
#[pyclass(frozen, module = "heartwood._native")]
pub(crate) struct Updates(Mutex<Responses>);

#[pymethods]
impl Line {
    /// `root` is the project's real path.
    #[new]
    fn new(root: PathBuf, executable: PathBuf, session: &str) -> PyResult<Self> {
        Ok(Self { root, executable, session: session.parse().map_err(raise)? })
    }

    /// With `follow`, the updates end in the view at which the session next rests.
    fn command(&self, python: Python, command: &str, follow: bool) -> PyResult<Updates> {
        let command = parse(command)?;
        self.send(
            python,
            Request::Command {
                session: self.session.clone(),
                id: CommandId::random(),
                command,
                follow,
            },
        )
    }

    fn view(&self, python: Python) -> PyResult<Updates> {
        self.send(python, Request::View { session: self.session.clone() })
    }

    fn watch(&self, python: Python) -> PyResult<Updates> {
        self.send(python, Request::Watch { session: self.session.clone() })
    }

    fn jobs(&self, python: Python, order: &str) -> PyResult<Updates> {
        self.send(python, Request::Jobs { order: parse(order)? })
    }

    fn data(&self, python: Python, order: &str) -> PyResult<Updates> {
        self.send(python, Request::Data { order: parse(order)? })
    }

    fn history(&self, python: Python, before: Option<u64>) -> PyResult<Updates> {
        self.send(
            python,
            Request::Inquire {
                inquiry: Inquiry::History { session: self.session.clone(), before },
            },
        )
    }
}

impl Line {
    /// The environment is read each time, since a cell may have set the key since.
    fn send(&self, python: Python, request: Request) -> PyResult<Updates> {
        let handover = Handover::from_environment(std::env::vars_os());
        let client = Client::new(&self.root, Path::new(&self.executable), handover);
        python
            .detach(|| client.request(&request))
            .map(|responses| Updates(responses.into()))
            .map_err(raise)
    }
}

fn parse<T: serde::de::DeserializeOwned>(json: &str) -> PyResult<T> {
    serde_json::from_str(json).map_err(|error| {
        raise(
            Code::BadInput.says(
                format!("that is not a command: {error}"),
                "check the types of its arguments",
            ),
        )
    })
}

#[pymethods]
impl Updates {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, python: Python) -> PyResult<Option<String>> {
        loop {
            let next = python.detach(|| {
                let mut responses = self.0.lock().unwrap_or_else(PoisonError::into_inner);
                responses.is_ready(HEARTBEAT).then(|| responses.next())
            });
            match next {
                Some(next) => {
                    return Ok(next
                        .transpose()
                        .map_err(raise)?
                        .map(|response| json!(response).to_string()));
                }
                None => python.check_signals()?,
            }
        }
    }
}

/// Spells out the characters that would hide or reorder text, and keeps its line breaks.
#[pyfunction]
pub(crate) fn visible(text: &str, is_code: bool) -> String {
    match is_code {
        true => text.split('\n').map(safe::code).collect::<Vec<_>>().join("\n"),
        false => safe::prose(text),
    }
}

/// Each line that a reviewer reads, after its kind.
#[pyfunction]
pub(crate) fn diff_lines(hunks: &str) -> Vec<(&'static str, String)> {
    heartwood_protocol::diff::lines(hunks).into_iter().map(|line| (line.kind, line.text)).collect()
}

/// What the researcher has to know of a change, in words.
#[pyfunction]
pub(crate) fn change_flags(change: &str) -> PyResult<Vec<&'static str>> {
    parse(change).map(|change: Change| change.flags())
}

/// What the researcher should know before accepting a stand-in.
#[pyfunction]
pub(crate) fn draft_cautions(draft: &str) -> PyResult<Vec<String>> {
    parse(draft).map(|draft: Draft| draft.cautions())
}

/// Sentences that every interface shows alike.
#[pyfunction]
pub(crate) fn sentences() -> HashMap<&'static str, &'static str> {
    HashMap::from([
        ("question", HeldGroup::QUESTION),
        ("opening", AFTER_OPENING),
        ("legend", Draft::LEGEND),
        ("withdrawn", WITHDRAWN),
    ])
}
