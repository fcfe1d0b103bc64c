//! A folder's entries, and a file in the form that suits it.

use std::collections::BTreeSet;

use askama::Template;
use heartwood_markup::{is_rendered, remote_addresses};
use heartwood_present as present;
use heartwood_protocol::methods::{IsInvented, ListFiles, ReadBase64, ReadText};
use heartwood_protocol::{Code, Diagnostic, FileKind, Listing, Result};
use serde::Deserialize;

use super::{Page, render};
use crate::content::highlight::Highlighter;
use crate::content::notebook::{Notebook, Part};
use crate::content::table::Table;
use crate::content::{Visible, image, markdown};
use crate::extract::Params;
use crate::project::Project;

const TEXT_BYTES: u64 = 256 << 10;
const TEXT_LINES: usize = 5000;
const TABLE_BYTES: u64 = 2 << 20;
const NOTEBOOK_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
pub(super) struct FileQuery {
    #[serde(default)]
    path: String,
    /// Show the source of what would be rendered.
    #[serde(default)]
    as_text: bool,
}

#[derive(Template)]
#[template(path = "files.html")]
struct Files {
    path: String,
    crumbs: Vec<Crumb>,
    as_text: bool,
    is_invented: bool,
    content: Content,
}

enum Content {
    Folder(Listing),
    Image(String),
    Table(Table),
    Notebook(Notebook),
    Markdown(String),
    Text { lines: Vec<String>, is_cut: bool, note: Option<&'static str> },
    Unshown(Diagnostic),
}

pub(super) struct Crumb {
    pub name: String,
    pub path: String,
}

#[derive(Template)]
#[template(path = "fetches.html")]
struct Fetches {
    path: String,
    addresses: BTreeSet<String>,
}

/// What to ask before the file is opened in JupyterLab. Nothing, unless it would fetch something.
pub(super) async fn fetches(
    project: Project,
    Params(FileQuery { path, .. }): Params<FileQuery>,
) -> Page {
    let work = move |project: Project| {
        let text = is_rendered(&path).then(|| text(&project, &path, NOTEBOOK_BYTES).ok()).flatten();
        let addresses = text.map(|(text, _)| remote_addresses(&path, text.as_bytes()));
        Ok(render(&Fetches { addresses: addresses.unwrap_or_default(), path }))
    };
    project.work(work).await
}

pub(super) async fn show(
    project: Project,
    Params(FileQuery { path, as_text }): Params<FileQuery>,
) -> Page {
    let work = move |project: Project| {
        // A model may link to a file by its absolute path.
        let inside = std::path::Path::new(&path)
            .strip_prefix(&project.folder)
            .ok()
            .and_then(|path| path.to_str());
        let path =
            inside.unwrap_or(&path).trim_start_matches("./").trim_end_matches('/').to_owned();
        let content = match project.client.call(ListFiles { path: literal(&path) }) {
            Ok(mut listing) => {
                listing.entries.sort_by_cached_key(|entry| {
                    (entry.kind != FileKind::Folder, entry.name.to_lowercase())
                });
                Content::Folder(listing)
            }
            Err(_) => file(&project, &path, as_text).unwrap_or_else(Content::Unshown),
        };
        let is_invented = is_invented(&project, &path);
        Ok(render(&Files { crumbs: crumbs(&path), is_invented, path, as_text, content }))
    };
    project.work(work).await
}

/// The service takes a leading `~` for the home folder, but here it came from a listing.
fn literal(path: &str) -> String {
    if path.starts_with('~') { format!("./{path}") } else { path.to_owned() }
}

/// Up to `limit` bytes of the file, and whether that is all.
fn text(project: &Project, path: &str, limit: u64) -> Result<(String, bool)> {
    project
        .client
        .call(ReadText { path: literal(path), limit })
        .map(|file| (file.text, !file.truncated))
}

fn file(project: &Project, path: &str, as_text: bool) -> Result<Content> {
    let extension = path.rsplit(['.', '/']).next().unwrap_or_default().to_lowercase();
    let read = |limit| text(project, path, limit);
    let mut note = None;
    match (image::media_type(path), extension.as_str()) {
        _ if as_text => {}
        (Some(media), _) => {
            return Ok(Content::Image(image::address(
                media,
                &project.client.call(ReadBase64 { path: literal(path) })?,
            )));
        }
        (_, "csv" | "tsv" | "tab") => {
            let (text, is_whole) = read(TABLE_BYTES)?;
            if let Some(table) = Table::read(&text, is_whole, extension != "csv") {
                return Ok(Content::Table(table));
            }
        }
        (_, "ipynb") => {
            let (text, is_whole) = read(NOTEBOOK_BYTES)?;
            match Notebook::read(&text) {
                Some(notebook) => return Ok(Content::Notebook(notebook)),
                None if is_whole => {
                    note = Some("This is not a valid notebook of format 4, so here is its text.")
                }
                None => {
                    note = Some("This notebook is over 16 MiB, so here is the start of its text.")
                }
            }
        }
        (_, "md" | "markdown") => {
            return Ok(Content::Markdown(markdown::render(&read(TEXT_BYTES)?.0)));
        }
        (_, "html" | "htm") => note = Some("A web page could run code, so here is its text."),
        _ => {}
    }
    let (text, is_whole) = read(TEXT_BYTES)?;
    let end = text.match_indices('\n').nth(TEXT_LINES - 1).map_or(text.len(), |(at, _)| at + 1);
    let lines = Highlighter::new().lines(&text[..end], &extension);
    Ok(Content::Text { lines, is_cut: !is_whole || end < text.len(), note })
}

#[derive(Template)]
#[template(path = "plot.html")]
struct Plot {
    path: String,
    is_invented: bool,
    address: Result<String>,
}

pub(super) async fn plot(
    project: Project,
    Params(FileQuery { path, .. }): Params<FileQuery>,
) -> Page {
    let work = |project: Project| {
        let media = image::media_type(&path)
            .ok_or_else(|| Code::NotText.says("that is not a picture", "open it under Files"))?;
        let address = project
            .client
            .call(ReadBase64 { path: path.clone() })
            .map(|base64| image::address(media, &base64));
        Ok(render(&Plot { is_invented: is_invented(&project, &path), path, address }))
    };
    project.work(work).await
}

fn is_invented(project: &Project, path: &str) -> bool {
    project.client.call(IsInvented { path: literal(path) }).unwrap_or(false)
}

pub(super) fn crumbs(path: &str) -> Vec<Crumb> {
    let names = path.split('/').filter(|name| !matches!(*name, "" | "."));
    let crumb = |above: &mut String, name: &str| {
        *above = join(above, name);
        Some(Crumb { name: name.as_line(), path: above.clone() })
    };
    names.scan(String::new(), crumb).collect()
}

pub(super) fn join(folder: &str, name: &str) -> String {
    if matches!(folder, "" | ".") { name.to_owned() } else { format!("{folder}/{name}") }
}
