//! What JupyterLab would fetch from elsewhere on opening a notebook or a Markdown file.
//!
//! The browser is outside the sandbox, so an address that a model chose is a way to send it data.

mod page;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use pulldown_cmark::{Options, Parser};
use serde_json::Value;
use url::Url;

pub use self::page::Page;

const TAGS: &str = "img image video audio source track iframe frame embed object link input use \
    svg feimage table td th tr body picture meta base font script";
const ATTRIBUTES: &str = "src srcset poster background data href style content";

/// Whether a file of this name can have any.
pub fn is_rendered(name: &str) -> bool {
    let name = name.to_lowercase();
    [".ipynb", ".md", ".markdown", ".mkd", ".mmd", ".mermaid"]
        .iter()
        .any(|ending| name.ends_with(ending))
}

/// The addresses, as they are written.
pub fn remote_addresses(name: &str, bytes: &[u8]) -> BTreeSet<String> {
    let text = String::from_utf8_lossy(bytes);
    if !name.to_lowercase().ends_with(".ipynb") {
        return match name.to_lowercase().rsplit('.').next() {
            Some("mmd" | "mermaid") => in_diagram(&text),
            _ if is_rendered(name) => in_markdown(&text),
            _ => BTreeSet::new(),
        };
    }
    let notebook = serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}'));
    // Jupyter reads more than JSON allows, so one that cannot be read here may still be shown.
    let Ok(notebook) = notebook else {
        return BTreeSet::from_iter(text.contains("cells").then(|| "an unknown address".into()));
    };
    let mut found = BTreeSet::new();
    for cell in notebook["cells"].as_array().into_iter().flatten() {
        if cell["cell_type"] == "markdown" {
            found.extend(in_markdown(&joined(&cell["source"])));
        }
        for data in cell["outputs"].as_array().into_iter().flatten().map(|output| &output["data"]) {
            found.extend(in_markdown(&joined(&data["text/markdown"])));
            found.extend(in_html(&joined(&data["text/html"])));
            found.extend(in_diagram(&joined(&data["text/vnd.mermaid"])));
        }
    }
    found
}

/// A notebook lets a text be one string or a list of its lines.
pub fn joined(text: &Value) -> String {
    match text.as_array() {
        Some(lines) => lines.iter().filter_map(Value::as_str).collect(),
        None => text.as_str().unwrap_or_default().to_owned(),
    }
}

fn in_markdown(markdown: &str) -> BTreeSet<String> {
    let rendered = |markdown: &str| {
        let mut html = String::new();
        pulldown_cmark::html::push_html(
            &mut html,
            Parser::new_ext(markdown, Options::ENABLE_TABLES),
        );
        in_html(&html)
    };
    let mut found = rendered(markdown);
    // Jupyter takes mathematics out first, and with it whatever began a code block or a comment there.
    if markdown.contains('$')
        || ["\\\\[", "\\\\(", "\\begin"].iter().any(|it| markdown.contains(it))
    {
        let bare = markdown.replace(['`', '~'], "").replace("<!--", "");
        found.extend(rendered(&Vec::from_iter(bare.lines().map(str::trim_start)).join("\n")));
        found.extend(bare.split(['$', '\n']).flat_map(|piece| rendered(piece.trim_start())));
    }
    let is_diagram = |line: &&str| line.contains("mermaid") && line.contains(['`', '~']);
    if let Some(fence) = markdown.lines().find(is_diagram) {
        found.extend(markdown.split_once(fence).into_iter().flat_map(|(_, rest)| in_diagram(rest)));
    }
    found
}

/// Mermaid has many ways to spell an address, so no picture or style of its own is let through.
fn in_diagram(diagram: &str) -> BTreeSet<String> {
    let fetches = |line: &&str| {
        let line = line.to_lowercase();
        ["//", "img", "image", "url", "@{", "%%{", "css", "src", "icon", "href", "properties"]
            .iter()
            .any(|it| line.contains(it))
    };
    diagram.lines().filter(fetches).map(|line| line.trim().to_owned()).collect()
}

/// The cleaner is here for its parser, which reads HTML as a browser does.
fn in_html(html: &str) -> BTreeSet<String> {
    if !html.contains('<') {
        return BTreeSet::new();
    }
    let found = Arc::new(Mutex::new(BTreeSet::new()));
    let noted = Arc::clone(&found);
    let note = move |tag: &str, attribute: &str, value: &str| {
        let is_remote = match (tag, attribute) {
            (_, "style") => fetches_in_css(value),
            ("a", "href") => false,
            (_, "srcset") => value.split([',', ' ']).any(is_remote),
            _ => ATTRIBUTES.split(' ').any(|name| name == attribute) && is_remote(value),
        };
        noted
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extend(is_remote.then(|| value.into()));
    };
    let schemes = ["http", "https", "ftp", "ws", "wss", "file"];
    let cleaned = ammonia::Builder::default()
        .rm_clean_content_tags(["script", "style"])
        .add_tags(TAGS.split_ascii_whitespace().chain(["style"]))
        .add_generic_attributes(ATTRIBUTES.split(' '))
        .add_url_schemes(schemes)
        .attribute_filter(move |tag, attribute, value| {
            note(tag, attribute, value);
            None
        })
        .clean(html)
        .to_string();
    let mut found = std::mem::take(&mut *found.lock().unwrap_or_else(PoisonError::into_inner));
    let sheets = cleaned.split("<style>").skip(1).filter_map(|rest| rest.split("</style>").next());
    found.extend(sheets.filter(|sheet| fetches_in_css(sheet)).map(str::to_owned));
    found
}

fn is_remote(address: &str) -> bool {
    // `https:host` is relative on a page that came by HTTPS, and remote on any other.
    ["http://here.invalid/", "https://here.invalid/"].into_iter().any(|here| {
        let there = Url::parse(here).and_then(|here| here.join(address));
        there.map_or(true, |there| there.host_str().is_some_and(|host| host != "here.invalid"))
    })
}

/// A backslash can spell any of the others.
fn fetches_in_css(css: &str) -> bool {
    let css = css.to_lowercase();
    ["url(", "image(", "image-set(", "@import", "\\"].iter().any(|sign| css.contains(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fetches(source: &str) -> bool {
        let notebook = serde_json::json!({"cells": [{"cell_type": "markdown", "source": source}]});
        !remote_addresses("a.ipynb", notebook.to_string().as_bytes()).is_empty()
    }

    #[test]
    fn an_address_is_found_however_it_is_spelled() {
        for remote in [
            "![](https://example.org/a.png)",
            "![a][b]\n\n[b]: //example.org/a",
            "![](https:example.org)",
            "<IMG SRC='&#104;ttp://example.org'>",
            r"<img src='\\example.org\a'>",
            "<img srcset='a.png 1x, //example.org/a 2x'>",
            "<video poster=//example.org/a></video>",
            "<div style='background: URL(//example.org)'>a</div>",
            "<style>@import 'a'</style>",
            "$$\n```\n$$\n\n![](http://example.org)",
            "```mermaid\nflowchart TD\nA@{ img: 'http:example.org' }\n```",
            "| a |\n|---|\n| ![](http://example.org) |",
        ] {
            assert!(fetches(remote), "{remote}");
        }
    }

    #[test]
    fn links_code_and_the_projects_own_pictures_fetch_nothing() {
        for harmless in [
            "[a paper](https://example.org)",
            "![](figures/a.png) ![](attachment:a.png) ![](data:image/png;base64,AAAA)",
            "`![](https://example.org)`",
            "$p < 0.05$, as in [a paper](https://example.org)",
            "```mermaid\nflowchart TD\nScreened --> Enrolled\n```",
            "<style scoped>td { color: red }</style><td style='text-align: right'>1</td>",
        ] {
            assert!(!fetches(harmless), "{harmless}");
        }
    }
}
