//! Picking or making a project's folder. Only the names of folders are read here.

use std::fs;
use std::path::Path;

use askama::Template;
use axum::Json;
use axum::extract::State;
use axum::response::Html;
use heartwood_present as present;
use heartwood_protocol::{Code, Diagnostic, Result, STATE_DIR, safe};
use serde::{Deserialize, Serialize};

use super::files::{Crumb, crumbs, join};
use super::{Page, render};
use crate::content::Visible;
use crate::extract::Body;
use crate::failure::Answer;
use crate::project::Project;
use crate::{Config, Shared};

const LISTED: usize = 1000;
const READ: usize = 20_000;
const MAX_NAME_BYTES: usize = 200;

#[derive(Template)]
#[template(path = "folders.html")]
struct Picker<'a> {
    project: &'a Project,
    root: String,
    crumbs: Vec<Crumb>,
    folders: Vec<Folder>,
    is_cut: bool,
    /// Why this folder itself cannot be a project.
    unfit: Option<&'a Diagnostic>,
}

struct Folder {
    name: String,
    path: String,
    is_project: bool,
}

pub(super) fn is_project(folder: &Path) -> bool {
    folder.join(STATE_DIR).is_dir()
}

pub(super) async fn list(State(gateway): State<Shared>, project: Project) -> Page {
    project
        .work(move |project| picker(&gateway.config, &project, project.survey().err().as_ref()))
        .await
}

pub(super) fn picker(
    config: &Config,
    project: &Project,
    unfit: Option<&Diagnostic>,
) -> Result<Html<String>> {
    let entries = fs::read_dir(&project.folder).map_err(|error| {
        Code::UnusableFile
            .says(format!("cannot read this folder: {}", error.kind()), "choose another folder")
    })?;
    let entries: Vec<_> = entries.flatten().take(READ).collect();
    let mut names: Vec<_> = entries
        .iter()
        .filter(|entry| {
            entry
                .file_type()
                .is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && entry.path().is_dir())
        })
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| !name.starts_with('.'))
        .collect();
    names.sort_by_cached_key(|name| name.to_lowercase());
    let is_cut = entries.len() == READ || names.len() > LISTED;
    let folder = |name: String| Folder {
        path: join(&project.path, &name),
        is_project: is_project(&project.folder.join(&name)),
        name,
    };
    let mut folders: Vec<_> = names.into_iter().take(LISTED).map(folder).collect();
    folders.sort_by_key(|folder| !folder.is_project);
    let root = config.root.to_string_lossy().into_owned();
    Ok(render(&Picker { project, root, crumbs: crumbs(&project.path), folders, is_cut, unfit }))
}

#[derive(Deserialize)]
pub(super) struct NewFolder {
    name: String,
}

#[derive(Serialize)]
pub(super) struct Made {
    path: String,
}

pub(super) async fn create(
    project: Project,
    Body(NewFolder { name }): Body<NewFolder>,
) -> Answer<Json<Made>> {
    let work = move |parent: Project| {
        let name = name.trim();
        if name.is_empty()
            || name.len() > MAX_NAME_BYTES
            || name.starts_with('.')
            || name.contains('/')
            || safe::line(name) != name
        {
            return Err(Code::BadInput.says(
                "that cannot be a folder's name",
                "use a short name, such as statin-study, without `/` and with no `.` at its start",
            ));
        }
        if parent.folder.iter().any(|name| name == STATE_DIR) {
            return Err(Code::ReservedPath
                .says("this is Heartwood's private state", "choose another folder"));
        }
        fs::create_dir(parent.folder.join(name)).map_err(|error| match error.kind() {
            std::io::ErrorKind::AlreadyExists => Code::BadInput.says(
                format!("`{name}` exists already"),
                "open it from the list, or choose another name",
            ),
            kind => Code::Storage.says(
                format!("cannot make `{name}` here: {kind}"),
                "choose a folder that you can write to",
            ),
        })?;
        Ok(Json(Made { path: join(&parent.path, name) }))
    };
    project.work(work).await
}
