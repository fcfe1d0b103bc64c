//! Verification, checkpoints and lost entries, and the report that is handed to a reviewer.

use askama::Template;
use heartwood_present as present;
use heartwood_protocol::evidence::{
    Loss, Published, SignerMode, Signers, Verification, chain_title,
};
use heartwood_protocol::methods::{
    CreateLocalSigner, ListLosses, ListSigners, MakeCheckpoint, VerifyAudit,
};
use heartwood_protocol::report::Report;

use super::{Page, render};
use crate::content::Visible;
use crate::extract::Body;
use crate::project::Project;

#[derive(Template)]
#[template(path = "verification.html")]
struct Verdict {
    chains: Verification,
}

pub(super) async fn verify(project: Project) -> Page {
    Ok(render(&Verdict { chains: project.call(VerifyAudit { session: None }).await? }))
}

#[derive(Template)]
#[template(path = "checkpoint.html")]
struct Form {
    signers: Signers,
}

pub(super) async fn form(project: Project) -> Page {
    Ok(render(&Form { signers: project.call(ListSigners {}).await? }))
}

pub(super) async fn create_signer(project: Project) -> Page {
    Ok(render(&Form { signers: project.call(CreateLocalSigner {}).await? }))
}

#[derive(Template)]
#[template(path = "checkpointed.html")]
struct Done {
    published: Published,
}

pub(super) async fn checkpoint(project: Project, Body(wanted): Body<MakeCheckpoint>) -> Page {
    project
        .work(|project| Ok(render(&Done { published: project.client.make_checkpoint(wanted)? })))
        .await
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
    Ok(render(&Losses { losses: project.call(ListLosses {}).await?.losses }))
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
