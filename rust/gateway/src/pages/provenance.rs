//! Where a file came from, and how its reproduction went. Both are part of the Changes panel.

use askama::Template;
use heartwood_protocol::provenance::{Provenance, Reproduction, Step, Used};

use super::{Page, render, wording};
use crate::api::WantedFile;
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

fn files(step: &Step) -> impl Iterator<Item = (&'static str, &[Used])> {
    [("Code", &step.code[..]), ("Inputs", &step.inputs[..])].into_iter()
}

pub(super) async fn why(project: Project, Params(WantedFile { path }): Params<WantedFile>) -> Page {
    project.work(|project| Ok(render(&Why { found: project.client.why(path)? }))).await
}

#[derive(Template)]
#[template(path = "reproduced.html")]
struct Reproduced {
    found: Reproduction,
}

pub(super) async fn reproduce(
    project: Project,
    Body(WantedFile { path }): Body<WantedFile>,
) -> Page {
    project.work(|project| Ok(render(&Reproduced { found: project.client.reproduce(path)? }))).await
}
