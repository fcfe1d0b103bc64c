//! The Data panel: datasets, a draft of a stand-in, a run's review, and what the model saw.

use askama::Template;
use axum::response::Html;
use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_present as present;
use heartwood_present::Label;
use heartwood_protocol::data::{
    Concern, Data, Draft, NewDataset, Output, OutputReview, Rule, RunReview,
};
use heartwood_protocol::local::size;
use heartwood_protocol::methods::{
    InspectData, ListData, ListSent, OutputContent, ReadOutput, ReviewRun, ReviseData,
};
use heartwood_protocol::sent::Sent;
use heartwood_protocol::{Result, SessionId};
use serde::Deserialize;

use super::{Page, render};
use crate::content::table::Table;
use crate::content::{Visible, image};
use crate::extract::{Body, Params};
use crate::project::Project;

const NO_FINDINGS: &[Concern] = &[];
const TEXT_BYTES: usize = 100 << 10;
/// Of all a run's outputs together.
const PAGE_BYTES: u64 = 32 << 20;
const LISTED_REQUESTS: usize = 200;
const LISTED_PATHS: usize = 50;

#[derive(Template)]
#[template(path = "data.html")]
struct Panel {
    data: Data,
}

pub(super) async fn panel(project: Project) -> Page {
    Ok(render(&Panel { data: project.call(ListData {}).await? }))
}

#[derive(Template)]
#[template(path = "stand-in.html")]
struct StandIn {
    draft: Draft,
    is_route_approved: bool,
}

pub(super) async fn stand_in(project: Project, Body(wanted): Body<NewDataset>) -> Page {
    project.work(|project| preview(project.client.call(InspectData(wanted))?, &project)).await
}

pub(super) async fn revise(project: Project, Body(request): Body<ReviseData>) -> Page {
    project.work(|project| preview(project.client.call(request)?, &project)).await
}

fn preview(draft: Draft, project: &Project) -> Result<Html<String>> {
    let route = project.client.call(ListData {})?.route;
    Ok(render(&StandIn { draft, is_route_approved: route.is_some_and(|route| route.is_approved) }))
}

#[derive(Template)]
#[template(path = "held.html")]
struct Question {
    data: Data,
}

/// Nothing, unless there are held files that the researcher has yet to be asked about.
pub(super) async fn question(project: Project) -> Page {
    Ok(render(&Question { data: project.call(ListData {}).await? }))
}

fn json(paths: &[String]) -> String {
    serde_json::json!(paths).to_string()
}

#[derive(Template)]
#[template(path = "release.html")]
struct Release<'a> {
    review: &'a RunReview,
    /// Each with its own content and its copy's.
    outputs: Vec<(&'a OutputReview, Shown, Option<Shown>)>,
}

struct Shown {
    content: Content,
    is_whole: bool,
}

enum Content {
    Image(String),
    Table(Table),
    Text(String),
    Nothing,
}

#[derive(Deserialize)]
pub(super) struct ReleaseQuery {
    run: Option<String>,
    #[serde(default)]
    rule: Rule,
}

pub(super) async fn release(
    project: Project,
    Params(ReleaseQuery { run, rule }): Params<ReleaseQuery>,
) -> Page {
    let work = move |project: Project| {
        let (review, mut room) = (&project.client.call(ReviewRun { run, rule })?, PAGE_BYTES);
        let mut show =
            |output: &Output| match room.checked_sub(output.bytes).map(|left| room = left) {
                Some(()) => project
                    .client
                    .call(ReadOutput(review.choose(output)))
                    .map(|content| Shown::new(&output.name, content)),
                None => Ok(Shown { content: Content::Nothing, is_whole: false }),
            };
        let outputs = review.outputs.iter().map(|each| {
            Ok((each, show(&each.output)?, each.suppressed.as_ref().map(&mut show).transpose()?))
        });
        Ok(render(&Release { review, outputs: outputs.collect::<Result<_>>()? }))
    };
    project.work(work).await
}

impl Shown {
    fn new(name: &str, OutputContent { base64, truncated }: OutputContent) -> Self {
        let is_whole = !truncated;
        if let Some(media) = image::media_type(name).filter(|_| is_whole) {
            return Self { content: Content::Image(image::address(media, &base64)), is_whole };
        }
        let bytes = BASE64_STANDARD.decode(base64).unwrap_or_default();
        // A byte order mark overrules this encoding, and is dropped.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(TEXT_BYTES)]);
        if text.contains('\0') {
            return Self { content: Content::Nothing, is_whole: false };
        }
        let (text, is_whole) = (&*text, bytes.len() <= TEXT_BYTES);
        let is_tabbed = [".csv", ".tsv"]
            .iter()
            .position(|ending| name.to_lowercase().ends_with(ending))
            .map(|at| at == 1);
        // What is released must all be on view, so a table that would be cut is shown as its text.
        let table = is_tabbed
            .and_then(|is_tabbed| Table::read(text, is_whole, is_tabbed))
            .filter(Table::is_whole);
        Self {
            content: table.map_or_else(|| Content::Text(text.as_code()), Content::Table),
            is_whole,
        }
    }
}

impl Release<'_> {
    fn released_to(&self, output: &Output) -> Option<&str> {
        self.review
            .run
            .released
            .iter()
            .find(|released| released.sha256 == output.sha256)
            .map(|released| released.path.as_str())
    }

    fn threshold(&self) -> Option<u32> {
        if let Rule::Threshold(least) = self.review.rule { Some(least) } else { None }
    }
}

fn is_flagged(findings: &[Concern], row: usize, column: usize) -> bool {
    findings.iter().any(|concern| (concern.row, concern.column) == (Some(row), Some(column)))
}

#[derive(Template)]
#[template(path = "sent.html")]
struct WhatWasSent {
    sent: Sent,
    number: usize,
    search: String,
}

/// The page sends its own session with every request, so the one to look in has another name.
#[derive(Deserialize)]
pub(super) struct SentQuery {
    of: Option<SessionId>,
    number: Option<usize>,
    search: Option<String>,
}

pub(super) async fn sent(
    project: Project,
    Params(SentQuery { of, number, search }): Params<SentQuery>,
) -> Page {
    let work = move |project: Project| {
        let sent = project.client.call(ListSent { session: of, number, search: search.clone() })?;
        Ok(render(&WhatWasSent {
            sent,
            number: number.unwrap_or_default(),
            search: search.unwrap_or_default(),
        }))
    };
    project.work(work).await
}
