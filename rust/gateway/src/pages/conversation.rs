//! The transcript, and what the session waits for.

use askama::Template;
use heartwood_present as present;
use heartwood_present::Label;
use heartwood_protocol::methods::GetTranscript;
use heartwood_protocol::{
    Change, ChangeKind, Code, DenialReason, Diagnostic, Entry, EntryKind, History, Outcome,
    SandboxTier, SessionId, Status, View, safe,
};
use serde::{Deserialize, Serialize};

use super::{Page, render};
use crate::content::{Visible, image, markdown};
use crate::extract::Params;
use crate::project::Project;

const LISTED_CHANGES: usize = 12;
const PLOTS: usize = 6;
/// A longer output starts folded.
const SHORT_OUTPUT_LINES: usize = 12;

#[derive(Template)]
#[template(path = "entry.html")]
struct Shown<'a> {
    entry: &'a Entry,
}

#[derive(Template)]
#[template(path = "standing.html")]
struct Waiting<'a> {
    view: &'a View,
    /// What a local model is doing, while it is not yet ready.
    stage: Option<&'a str>,
}

#[derive(Template)]
#[template(path = "history.html")]
struct Transcript {
    page: History,
}

#[derive(Template)]
#[template(path = "ended.html")]
struct Ended<'a> {
    error: &'a Diagnostic,
}

#[derive(Clone, Serialize)]
pub(crate) struct Standing {
    status: Status,
    /// For a screen reader to announce.
    words: &'static str,
    name: Option<String>,
    html: String,
}

impl Standing {
    pub(crate) fn of(view: &View, stage: Option<&str>) -> Self {
        let name = view.name.as_deref().map(safe::line);
        Self {
            status: view.status,
            words: view.status.words(),
            name,
            html: render(&Waiting { view, stage }).0,
        }
    }
}

pub(crate) fn entry(entry: &Entry) -> String {
    render(&Shown { entry }).0
}

pub(crate) fn ended(error: &Diagnostic) -> String {
    render(&Ended { error }).0
}

#[derive(Deserialize)]
pub(super) struct HistoryQuery {
    #[serde(default)]
    session: SessionId,
    before: Option<u64>,
}

pub(super) async fn history(
    project: Project,
    Params(HistoryQuery { session, before }): Params<HistoryQuery>,
) -> Page {
    project
        .work(move |project| {
            Ok(render(&Transcript {
                page: project.client.call(GetTranscript { session, before })?,
            }))
        })
        .await
}

fn printed(output: &str) -> String {
    present::transcript::printed(output).trim_end().as_output()
}

fn gist(command: &str) -> String {
    let (first, is_cut) = present::text::gist(command, 100);
    first.as_line() + if is_cut { " …" } else { "" }
}

fn plots(changes: &[Change]) -> impl Iterator<Item = &str> {
    let present = changes.iter().filter(|change| change.kind != ChangeKind::Removed);
    let paths = present.map(|change| change.path.as_str());
    paths.filter(|path| image::media_type(path).is_some()).take(PLOTS)
}

fn has_real_job(view: &View) -> bool {
    view.jobs.iter().any(|job| job.is_real)
}
