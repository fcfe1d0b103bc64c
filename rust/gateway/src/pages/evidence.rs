//! Verification, checkpoints and lost entries, and the report that is handed to a reviewer.

use askama::Template;
use heartwood_protocol::evidence::{
    Loss, Published, SignerMode, Signers, Verification, chain_title,
};
use heartwood_protocol::report::Report;

use super::{Page, render, wording};
use crate::api::NewCheckpoint;
use crate::content::Visible;
use crate::extract::Body;
use crate::project::Project;

#[derive(Template)]
#[template(path = "verification.html")]
struct Verdict {
    chains: Verification,
}

pub(super) async fn verify(project: Project) -> Page {
    project.work(|project| Ok(render(&Verdict { chains: project.verification(None)? }))).await
}

#[derive(Template)]
#[template(path = "checkpoint.html")]
struct Form {
    signers: Signers,
}

pub(super) async fn form(project: Project) -> Page {
    project.work(|project| Ok(render(&Form { signers: project.signers()? }))).await
}

pub(super) async fn create_signer(project: Project) -> Page {
    project.work(|project| Ok(render(&Form { signers: project.create_local_signer()? }))).await
}

#[derive(Template)]
#[template(path = "checkpointed.html")]
struct Done {
    published: Published,
}

pub(super) async fn checkpoint(project: Project, Body(wanted): Body<NewCheckpoint>) -> Page {
    project.work(|project| Ok(render(&Done { published: project.checkpoint(wanted)? }))).await
}

#[derive(Template)]
#[template(path = "losses.html")]
struct Losses {
    losses: Vec<Loss>,
}

impl Losses {
    fn request(&self) -> String {
        serde_json::json!({ "losses": self.losses }).to_string()
    }
}

pub(super) async fn losses(project: Project) -> Page {
    project.work(|project| Ok(render(&Losses { losses: project.losses()? }))).await
}

#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage<'a> {
    report: &'a Report,
}

/// A whole page that loads nothing and runs nothing.
pub fn report_page(report: &Report) -> String {
    render(&ReportPage { report }).0
}
