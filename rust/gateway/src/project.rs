//! The folder that a request is about, and the way to its service.

use std::path::PathBuf;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use heartwood_client::Client;
use heartwood_protocol::evidence::{
    Evidence, EvidenceErrand, Loss, Published, Signers, Verification,
};
use heartwood_protocol::local::{
    DownloadPlan, LocalFinding, LocalInquiry, Managed, Placement, StartPlan, Wanted,
};
use heartwood_protocol::report::Report;
use heartwood_protocol::sent::{Sent, WantedSent};
use heartwood_protocol::wire::{Errand, Request, Response};
use heartwood_protocol::{
    Change, Code, Diagnostic, Finding, History, Inquiry, Listing, Overview, Result, SessionId,
    SessionSummary, Survey, UndoPlan,
};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::api::NewCheckpoint;
use crate::extract::Params;
use crate::failure::{Answer, Failure};
use crate::{Config, Shared};

/// Its methods block. Handlers reach them through [`Project::work`].
#[derive(Clone)]
pub(crate) struct Project {
    /// As the request named it: relative to the gateway's root, and empty for the root itself.
    pub path: String,
    /// With links followed.
    pub folder: PathBuf,
    pub client: Client,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Which {
    /// The project's folder, below the one that the gateway serves. By default, that folder itself.
    project: Option<String>,
}

/// Asks one [`Inquiry`], and takes its [`Finding`] apart.
macro_rules! inquire {
    ($project:expr, $inquiry:expr, $finding:pat => $value:expr) => {
        $project.client.ask(&Request::Inquire { inquiry: $inquiry }, |response| match response {
            Response::Finding { finding: $finding } => Some($value),
            _ => None,
        })
    };
}

/// The same for a [`LocalInquiry`].
macro_rules! inquire_local {
    ($project:expr, $inquiry:expr, $finding:path) => {
        match $project.client.inquire_local($inquiry)? {
            $finding(value) => Ok(value),
            _ => Err(Code::ServiceGone.says("another question was answered", "try again")),
        }
    };
}

/// The same for an [`EvidenceErrand`].
macro_rules! evidence {
    ($project:expr, $errand:expr, $evidence:path) => {
        $project.client.evidence($errand, |evidence| match evidence {
            $evidence(value) => Some(value),
            _ => None,
        })
    };
}

impl FromRequestParts<Shared> for Project {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, gateway: &Shared) -> Answer<Self> {
        let Params(Which { project }) = Params::from_request_parts(parts, gateway).await?;
        let gateway = gateway.clone();
        let mut project =
            blocking(move || Self::at(&gateway.config, &project.unwrap_or_default())).await?;
        project.client.may_start =
            parts.headers.get(crate::pages::PAGE_HEADER).is_none_or(|mark| mark != "passive");
        Ok(project)
    }
}

/// Runs work that may wait for a disk or a service, off the thread that serves everyone.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Answer<T> {
    let failed =
        |_| Code::ServiceGone.says("the gateway could not finish this request", "try again");
    Ok(tokio::task::spawn_blocking(work).await.map_err(failed)??)
}

impl Project {
    /// A link below the root is followed, as in Jupyter's file browser: that is how people reach
    /// a cluster's project storage.
    pub(crate) fn at(config: &Config, path: &str) -> Result<Self> {
        let names: Vec<_> = path.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        if path.starts_with('/') || names.contains(&"..") {
            return Err(Code::OutsideProject.says(
                format!("`{path}` is not below the folder that Heartwood was opened in"),
                "give a relative path without `..`",
            ));
        }
        let path = names.join("/");
        let folder = config.root.join(&path).canonicalize().ok().filter(|folder| folder.is_dir());
        let folder = folder.ok_or_else(|| no_folder(&path))?;
        let client = Client::new(&folder, &config.executable, config.handover.clone());
        Ok(Self { path, folder, client })
    }

    pub(crate) async fn work<T: Send + 'static>(
        self,
        work: impl FnOnce(Self) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        blocking(|| work(self)).await
    }

    /// The path of the folder above, unless this is the root.
    pub(crate) fn parent(&self) -> Option<&str> {
        (!self.path.is_empty()).then(|| self.path.rsplit_once('/').map_or("", |(parent, _)| parent))
    }

    pub(crate) fn survey(&self) -> Result<Survey> {
        self.client.survey(&Errand::Survey)
    }

    pub(crate) fn overview(&self) -> Result<Overview> {
        self.client.ask(&Request::Overview, |response| match response {
            Response::Overview { overview } => Some(overview),
            _ => None,
        })
    }

    pub(crate) fn managed(&self) -> Result<Managed> {
        inquire_local!(self, LocalInquiry::Managed, LocalFinding::Managed)
    }

    pub(crate) fn download_plan(&self, wanted: Wanted) -> Result<DownloadPlan> {
        inquire_local!(self, LocalInquiry::Download { wanted }, LocalFinding::Download)
    }

    pub(crate) fn start_plan(&self, placement: Placement) -> Result<StartPlan> {
        inquire_local!(self, LocalInquiry::Start { placement }, LocalFinding::Start)
    }

    pub(crate) fn changes(&self, session: SessionId, path: Option<String>) -> Result<Vec<Change>> {
        self.client.ask(&Request::Changes { session, path }, |response| match response {
            Response::Changes { changes } => Some(changes),
            _ => None,
        })
    }

    pub(crate) fn undo_plan(&self, session: SessionId) -> Result<UndoPlan> {
        self.client.ask(&Request::PlanUndo { session }, |response| match response {
            Response::UndoPlan { plan } => Some(plan),
            _ => None,
        })
    }

    pub(crate) fn sessions(&self) -> Result<Vec<SessionSummary>> {
        inquire!(self, Inquiry::Sessions, Finding::Sessions(sessions) => sessions)
    }

    pub(crate) fn history(&self, session: SessionId, before: Option<u64>) -> Result<History> {
        inquire!(self, Inquiry::History { session, before }, Finding::History(page) => page)
    }

    pub(crate) fn sent(&self, wanted: WantedSent) -> Result<Sent> {
        inquire!(self, Inquiry::Sent { wanted }, Finding::Sent(sent) => sent)
    }

    pub(crate) fn listing(&self, path: String) -> Result<Listing> {
        inquire!(self, Inquiry::Folder { path }, Finding::Folder(listing) => listing)
    }

    /// The file's path in the project, up to `limit` bytes of it, and whether that is all.
    pub(crate) fn text(&self, path: String, limit: u64) -> Result<(String, String, bool)> {
        inquire!(self, Inquiry::Text { path, limit }, Finding::Text { path, text, is_whole } => (path, text, is_whole))
    }

    pub(crate) fn base64(&self, path: String) -> Result<String> {
        inquire!(self, Inquiry::Bytes { path }, Finding::Bytes { base64 } => base64)
    }

    pub(crate) fn records(
        &self,
        session: Option<SessionId>,
        before: Option<u64>,
    ) -> Result<(Vec<serde_json::Value>, Option<u64>)> {
        inquire!(self, Inquiry::Records { session, before }, Finding::Records { records, earlier } => (records, earlier))
    }

    pub(crate) fn verification(&self, session: Option<SessionId>) -> Result<Verification> {
        evidence!(self, EvidenceErrand::Verify { session }, Evidence::Verification)
    }

    pub(crate) fn report(&self, session: Option<SessionId>) -> Result<Box<Report>> {
        evidence!(self, EvidenceErrand::Report { session }, Evidence::Report)
    }

    pub(crate) fn losses(&self) -> Result<Vec<Loss>> {
        evidence!(self, EvidenceErrand::Losses, Evidence::Losses)
    }

    pub(crate) fn signers(&self) -> Result<Signers> {
        evidence!(self, EvidenceErrand::Signers, Evidence::Signers)
    }

    pub(crate) fn create_local_signer(&self) -> Result<Signers> {
        evidence!(self, EvidenceErrand::CreateLocalSigner, Evidence::Signers)
    }

    pub(crate) fn checkpoint(
        &self,
        NewCheckpoint { session, output, claims }: NewCheckpoint,
    ) -> Result<Published> {
        let mut published = evidence!(
            self,
            EvidenceErrand::Checkpoint { session, output, claims },
            Evidence::Published
        )?;
        self.client.record_checkpoint(&mut published);
        Ok(published)
    }

    pub(crate) fn export(&self, session: Option<SessionId>) -> Result<String> {
        inquire!(self, Inquiry::Export { session }, Finding::Export(lines) => lines)
    }
}

fn no_folder(path: &str) -> Diagnostic {
    Code::UnusableFile
        .says(format!("there is no folder `{path}` that you can open"), "choose another folder")
}
