//! The folder that a request is about, and the way to its service.

use std::path::PathBuf;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use heartwood_client::Client;
use heartwood_protocol::methods::{GetOverview, Method, SurveyFolder};
use heartwood_protocol::{Code, Diagnostic, Overview, Result, Survey};
use serde::Deserialize;
use tokio::sync::oneshot;

use crate::failure::{Answer, Failure};
use crate::headers::PAGE_HEADER;
use crate::{Config, Shared, extract};

/// Its methods block. Handlers reach them through [`Project::work`].
#[derive(Clone)]
pub(crate) struct Project {
    /// As the request named it: relative to the gateway's root, and empty for the root itself.
    pub path: String,
    /// With links followed.
    pub folder: PathBuf,
    pub client: Client,
}

#[derive(Deserialize)]
struct Which {
    /// The project's folder, below the one that the gateway serves. By default, that folder itself.
    project: Option<String>,
}

impl FromRequestParts<Shared> for Project {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, gateway: &Shared) -> Answer<Self> {
        let Which { project } = extract::query(parts.uri.query().unwrap_or_default().as_bytes())?;
        let gateway = gateway.clone();
        let mut project =
            blocking(move || Self::at(&gateway.config, &project.unwrap_or_default())).await?;
        project.client.may_start =
            parts.headers.get(PAGE_HEADER).is_none_or(|mark| mark != "passive");
        Ok(project)
    }
}

/// Runs work that may wait for a disk or a service, off the thread that serves everyone.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Answer<T> {
    let (reply, replied) = oneshot::channel();
    // Boxed, so that the task is compiled once and not for each caller.
    let task: Box<dyn FnOnce() + Send> = Box::new(|| drop(reply.send(work())));
    tokio::task::spawn_blocking(task);
    Ok(replied.await.map_err(|_| {
        Code::ServiceGone.says("the gateway could not finish this request", "try again")
    })??)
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

    pub(crate) async fn call<M: Method<Reply: Send> + Send>(self, request: M) -> Answer<M::Reply> {
        self.work(|project| project.client.call(request)).await
    }

    pub(crate) fn survey(&self) -> Result<Survey> {
        self.client.call(SurveyFolder {})
    }

    pub(crate) fn overview(&self) -> Result<Overview> {
        self.client.call(GetOverview {})
    }
}

fn no_folder(path: &str) -> Diagnostic {
    Code::UnusableFile
        .says(format!("there is no folder `{path}` that you can open"), "choose another folder")
}
