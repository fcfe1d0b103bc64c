//! The Data panel: datasets, a draft of a stand-in, a run's review, and what the model saw.

use askama::Template;
use axum::response::Html;
use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_protocol::data::{
    Checked, Concern, Data, DataOrder, Draft, Output, OutputReview, RouteStanding, Rule, RunReview,
    WantedData,
};
use heartwood_protocol::local::size;
use heartwood_protocol::sent::{Sent, WantedSent};
use heartwood_protocol::visibility::{AFTER_REMOVAL, HeldGroup};
use heartwood_protocol::{Result, SessionId};
use serde::Deserialize;

use super::wording::{self, Worded};
use super::{Page, render};
use crate::api::{Revision, WantedReview};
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
    project.work(|project| Ok(render(&Panel { data: project.client.data(DataOrder::List)? }))).await
}

#[derive(Template)]
#[template(path = "stand-in.html")]
struct StandIn {
    draft: Draft,
    is_route_approved: bool,
}

pub(super) async fn stand_in(project: Project, Body(wanted): Body<WantedData>) -> Page {
    project.work(|project| preview(project.client.inspect_data(wanted)?, &project)).await
}

pub(super) async fn revise(
    project: Project,
    Body(Revision { draft, keep_levels }): Body<Revision>,
) -> Page {
    project.work(|project| preview(project.client.revise_data(draft, keep_levels)?, &project)).await
}

fn preview(draft: Draft, project: &Project) -> Result<Html<String>> {
    let route = project.client.data(DataOrder::List)?.route;
    Ok(render(&StandIn { draft, is_route_approved: route.is_some_and(|route| route.is_approved) }))
}

#[derive(Template)]
#[template(path = "held.html")]
struct Question {
    data: Data,
}

/// Nothing, unless there are held files that the researcher has yet to be asked about.
pub(super) async fn question(project: Project) -> Page {
    project
        .work(|project| Ok(render(&Question { data: project.client.data(DataOrder::List)? })))
        .await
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

pub(super) async fn release(
    project: Project,
    Params(WantedReview { run, rule }): Params<WantedReview>,
) -> Page {
    let work = move |project: Project| {
        let (review, mut room) = (&project.client.review_run(run, rule)?, PAGE_BYTES);
        let mut show =
            |output: &Output| match room.checked_sub(output.bytes).map(|left| room = left) {
                Some(()) => project
                    .client
                    .output(review.run.id.clone(), output.sha256.clone(), rule)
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
    fn new(name: &str, (base64, is_whole): (String, bool)) -> Self {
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

fn rule_title(rule: &Rule) -> &'static str {
    match rule {
        Rule::AllOfUs => "All of Us",
        Rule::Cms => "CMS",
        Rule::OpenSafely => "OpenSAFELY",
        Rule::Acro => "ACRO",
        Rule::Threshold(_) => "A threshold",
    }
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
pub(super) struct WantedRequest {
    of: Option<SessionId>,
    number: Option<usize>,
    search: Option<String>,
}

pub(super) async fn sent(
    project: Project,
    Params(WantedRequest { of, number, search }): Params<WantedRequest>,
) -> Page {
    let work = move |project: Project| {
        let sent = project.sent(WantedSent { session: of, number, search: search.clone() })?;
        Ok(render(&WhatWasSent {
            sent,
            number: number.unwrap_or_default(),
            search: search.unwrap_or_default(),
        }))
    };
    project.work(work).await
}
