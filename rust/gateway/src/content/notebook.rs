//! A Jupyter notebook as it was saved. No output is trusted, whatever its signature.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::highlight::Highlighter;
use super::{Visible, image, markdown, spell_out_in_html};

const CELLS: usize = 500;
const OUTPUTS: usize = 100;
const TABLE_TAGS: usize = 10_000;
const OUTPUT_BYTES: usize = 50_000;

/// Keeps a data frame's table, and nothing else of an HTML output.
static TABLES: LazyLock<ammonia::Builder> = LazyLock::new(|| {
    let spans = || HashSet::from(["colspan", "rowspan"]);
    let mut cleaner = ammonia::Builder::empty();
    cleaner
        .tags(["br", "caption", "p", "table", "tbody", "td", "tfoot", "th", "thead", "tr"].into())
        .clean_content_tags(["script", "style"].into())
        .generic_attributes(HashSet::new())
        .tag_attributes(HashMap::from([("td", spans()), ("th", spans())]))
        .set_tag_attribute_value("table", "tabindex", "0");
    cleaner
});

pub(crate) struct Notebook {
    pub parts: Vec<Part>,
    pub has_more: bool,
}

pub(crate) enum Part {
    /// Already safe.
    Html(String),
    /// Lines of HTML.
    Code(Vec<String>),
    Output(String),
    Image(String),
}

impl Notebook {
    /// `None` unless it is a notebook of format 4.
    pub(crate) fn read(text: &str) -> Option<Self> {
        let notebook: Value = serde_json::from_str(text).ok()?;
        let (cells, about) = (notebook["cells"].as_array()?, &notebook["metadata"]);
        let language =
            about["language_info"]["name"].as_str().or(about["kernelspec"]["language"].as_str());
        let highlighter = Highlighter::new();
        let (mut parts, mut has_more) = (Vec::new(), cells.len() > CELLS);
        for cell in cells.iter().take(CELLS) {
            let source = joined(&cell["source"]).unwrap_or_default();
            parts.push(match cell["cell_type"].as_str() {
                Some("markdown") => Part::Html(markdown::render(&source)),
                Some("code") => {
                    Part::Code(highlighter.lines(&bounded(&source), language.unwrap_or("python")))
                }
                _ => plain(&source),
            });
            let outputs = cell["outputs"].as_array().map_or(&[][..], Vec::as_slice);
            has_more |= outputs.len() > OUTPUTS;
            parts.extend(outputs.iter().take(OUTPUTS).map(|each| output(each, &highlighter)));
        }
        Some(Self { parts, has_more })
    }
}

fn output(output: &Value, highlighter: &Highlighter) -> Part {
    let data = |media: &str| joined(&output["data"][media]);
    let picture = |media| Some(Part::Image(image::address(media, &data(media)?)));
    let drawing =
        |media| Some(Part::Image(image::address(media, &BASE64_STANDARD.encode(data(media)?))));
    let table = || {
        let html = data("text/html")
            .filter(|html| html.contains("<table") && html.len() <= markdown::MAX_BYTES)?;
        let is_affordable = !highlighter.is_spent() && html.matches('<').count() <= TABLE_TAGS;
        is_affordable.then(|| Part::Html(spell_out_in_html(&TABLES.clean(&html).to_string())))
    };
    let traceback = || {
        let lines = output["traceback"].as_array()?.iter().filter_map(Value::as_str);
        Some(lines.collect::<Vec<_>>().join("\n"))
    };
    picture("image/png")
        .or_else(|| picture("image/jpeg"))
        .or_else(|| drawing("image/svg+xml"))
        .or_else(table)
        .or_else(|| data("text/markdown").map(|text| Part::Html(markdown::render(&text))))
        .or_else(|| {
            joined(&output["text"])
                .or_else(|| data("text/plain"))
                .or_else(traceback)
                .map(|text| plain(&text))
        })
        .unwrap_or_else(|| plain("(This output needs JupyterLab.)"))
}

fn plain(text: &str) -> Part {
    Part::Output(bounded(text).as_output())
}

fn bounded(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(OUTPUT_BYTES)];
    start.to_owned() + if start.len() < text.len() { "\n… (the rest is not shown)" } else { "" }
}

/// The format lets a text be one string or a list of its lines.
fn joined(text: &Value) -> Option<String> {
    match text {
        Value::String(text) => Some(text.clone()),
        Value::Array(lines) => Some(lines.iter().filter_map(Value::as_str).collect()),
        _ => None,
    }
}
