//! The page, and the pieces of HTML that its script asks for.
//!
//! Templates escape whatever they are given. The few values marked `safe` come from `content`.

mod activity;
mod changes;
pub(crate) mod conversation;
mod data;
mod evidence;
mod files;
mod folders;
mod jobs;
mod local;
mod project;
mod provenance;
mod release;
mod repairs;
mod sessions;
mod skills;

use askama::Template;
use axum::extract::State;
use axum::response::Html;
use axum::routing::{get, post};
use axum::{Extension, Router};
use heartwood_ingress::{Admitted, Ingress};
use heartwood_present as present;
use heartwood_protocol::{Diagnostic, SessionId};
use serde::Deserialize;

pub use self::evidence::report_page;
use crate::content::Visible;
use crate::failure::Answer;
use crate::{Shared, headers};

type Page = Answer<Html<String>>;

#[derive(Deserialize)]
pub(crate) struct InSession {
    #[serde(default)]
    pub session: SessionId,
}

pub(crate) fn routes() -> Router<Shared> {
    let page = async |State(gateway): State<Shared>, Extension(request): Extension<Admitted>| {
        shell(&gateway.config.ingress, Some(&request))
    };
    Router::new()
        .route("/", get(page))
        .route("/ui/start", get(project::start))
        .route("/ui/header", get(project::header))
        .route("/ui/settings", get(project::settings))
        .route("/ui/local", get(local::panel))
        .route("/ui/local-status", get(local::standing))
        .route("/ui/download", post(local::download))
        .route("/ui/launch", post(local::launch))
        .route("/ui/folders", get(folders::list).post(folders::create))
        .route("/ui/history", get(conversation::history))
        .route("/ui/sessions", get(sessions::list))
        .route("/ui/files", get(files::show))
        .route("/ui/fetches", get(files::fetches))
        .route("/ui/plot", get(files::plot))
        .route("/ui/changes", get(changes::list))
        .route("/ui/changes/why", get(provenance::why))
        .route("/ui/reproduce", post(provenance::reproduce))
        .route("/ui/jobs", get(jobs::panel))
        .route("/ui/repairs", get(repairs::panel))
        .route("/ui/undo", get(changes::plan))
        .route("/ui/data", get(data::panel))
        .route("/ui/data/stand-in", post(data::stand_in))
        .route("/ui/data/revise", post(data::revise))
        .route("/ui/held", get(data::question))
        .route("/ui/data/release", get(release::review))
        .route("/ui/data/sent", get(data::sent))
        .route("/ui/skills", get(skills::panel).post(skills::review))
        .route("/ui/activity", get(activity::list))
        .route("/ui/verification", get(evidence::verify))
        .route("/ui/checkpoint", get(evidence::form).post(evidence::checkpoint))
        .route("/ui/signer", post(evidence::create_signer))
        .route("/ui/losses", get(evidence::losses))
}

fn render(template: &impl Template) -> Html<String> {
    Html(template.render().expect("nothing that a template shows can fail to format"))
}

#[derive(Template)]
#[template(path = "shell.html")]
struct Shell {
    base: String,
    /// Repeated in the page, because Terra replaces the header.
    content_policy: String,
    referrer_policy: &'static str,
    is_direct: bool,
}

pub(crate) fn shell(ingress: &Ingress, request: Option<&Admitted>) -> Html<String> {
    render(&Shell {
        base: request.map(|request| request.page_base.clone()).unwrap_or_default(),
        content_policy: headers::content_policy(
            request.and_then(|request| request.origin.as_ref()),
        ),
        referrer_policy: headers::referrer_policy(ingress),
        is_direct: ingress.is_direct(),
    })
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Problem<'a> {
    error: &'a Diagnostic,
}

pub(crate) fn problem(error: &Diagnostic) -> Html<String> {
    render(&Problem { error })
}
