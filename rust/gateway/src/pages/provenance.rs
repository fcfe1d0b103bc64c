//! Where a file came from, and how its reproduction went. Both are part of the Changes panel.

use askama::Template;
use heartwood_present as present;
use heartwood_protocol::methods::{ExplainFile, ReproduceFile};
use heartwood_protocol::provenance::{Provenance, Reproduction};

use super::{Page, render};
use crate::content::Visible;
use crate::extract::{Body, Params};
use crate::project::Project;

/// Of each kind, for one step.
const LISTED: usize = 50;

#[derive(Template)]
#[template(path = "why.html")]
struct Why {
    found: Provenance,
}

#[derive(serde::Deserialize)]
pub(super) struct WhyQuery {
    path: String,
}

pub(super) async fn why(project: Project, Params(WhyQuery { path }): Params<WhyQuery>) -> Page {
    Ok(render(&Why { found: project.call(ExplainFile { path }).await? }))
}

#[derive(Template)]
#[template(path = "reproduced.html")]
struct Reproduced {
    found: Reproduction,
}

pub(super) async fn reproduce(project: Project, Body(request): Body<ReproduceFile>) -> Page {
    Ok(render(&Reproduced { found: project.call(request).await? }))
}
