//! The Data panel: datasets, a draft of a stand-in, and what the model saw.

use askama::Template;
use axum::response::Html;
use heartwood_present as present;
use heartwood_present::Label;
use heartwood_protocol::checks::Rule;
use heartwood_protocol::data::{Data, DictionaryEntry, Draft, DraftColumn, DraftTable, NewDataset};
use heartwood_protocol::methods::{InspectData, ListData, ListSent, ReviseData};
use heartwood_protocol::sent::Sent;
use heartwood_protocol::{Result, SessionId};
use serde::Deserialize;

use super::{Page, render};
use crate::content::Visible;
use crate::extract::{Body, Params};
use crate::project::Project;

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

/// A column with more has one box for them all.
const TICKED_LEVELS: usize = 200;

impl StandIn {
    fn has_offers(&self) -> bool {
        self.draft.columns().any(|(_, column)| column.offer.is_some())
    }
}

fn keeps_any(table: &DraftTable) -> bool {
    table.columns.iter().any(|column| column.is_kept)
}

/// Kept levels are all listed beside this.
fn gist(column: &DraftColumn) -> String {
    match column.real.len() {
        count @ 9.. if column.is_kept => format!("{count} values"),
        _ => column.real.join(", ").as_line(),
    }
}

fn summary(offer: &DictionaryEntry) -> String {
    let count = offer.levels.len();
    let levels = (count > 0).then(|| format!("{count} level{}", if count == 1 { "" } else { "s" }));
    Vec::from_iter(present::data::entry(offer).into_iter().chain(levels)).join(", ")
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
