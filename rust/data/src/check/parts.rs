//! A file of any format, as the tables, prose and code that it holds.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use heartwood_markup::Page;
use heartwood_project::Text;
use serde_json::Value;

use super::MAX_CHECKED_BYTES;
use super::cell::Heading;
use super::grid::{self, Block, Grid, MAX_CELLS};
use crate::formats::{self, Output};

const IMAGES: [&str; 8] = ["png", "jpg", "jpeg", "gif", "webp", "svg", "tif", "tiff"];
const CODE: &str =
    "py r sql sh bash jl do sas m js ts rs c cpp h toml yml yaml cfg ini lock css wdl nf smk";
const PICTURE: &str = "Pictures are not checked. Look for single points, small bars and labels that could be one person.";

pub(super) enum Part {
    Table(Grid),
    Prose(String),
    /// Its numbers count nobody.
    Code(String),
}

#[derive(Default)]
pub(super) struct Content {
    /// Each with where it is, which is empty for a whole file.
    pub parts: Vec<(String, Part)>,
    /// Set for a plain delimited file, which can be written again.
    pub separator: Option<u8>,
    /// Why some or all of it could not be read.
    pub unread: Option<String>,
    pub notes: Vec<String>,
}

impl Content {
    pub(super) fn read(name: &str, bytes: &[u8]) -> Self {
        let mut content = Self::default();
        let name = name.to_lowercase();
        if bytes.starts_with(&[0x1f, 0x8b]) {
            let mut plain = Vec::new();
            match MultiGzDecoder::new(bytes).take(MAX_CHECKED_BYTES + 1).read_to_end(&mut plain) {
                Ok(length) if length as u64 <= MAX_CHECKED_BYTES => {
                    content.file(name.trim_end_matches(".gz"), &plain)
                }
                _ => {
                    content.unread = Some(
                        "it is damaged, or unpacks to over 64 MiB, so it was not checked"
                            .to_owned(),
                    )
                }
            }
            content.separator = None;
        } else {
            content.file(&name, bytes);
        }
        if content.parts.iter().any(|(_, part)| matches!(part, Part::Table(grid) if grid.is_cut)) {
            content.unread =
                Some("only the first 2 million cells of a table were checked".to_owned());
        }
        content.notes.dedup();
        content
    }

    fn file(&mut self, name: &str, bytes: &[u8]) {
        let extension = name.rsplit(['.', '/']).next().unwrap_or_default();
        let (is_image, text) =
            (IMAGES.contains(&extension), Text::decode(bytes).map(|text| text.content));
        self.notes.extend(is_image.then(|| PICTURE.to_owned()));
        match (formats::of(name).map(|format| format.read_output(bytes, 2 * MAX_CELLS)), text) {
            (Some(Err(error)), _) => {
                self.unread = Some(format!("it was not checked, since {error}"))
            }
            (Some(Ok(Output::Records(records))), _) => {
                self.parts.push((String::new(), Part::Table(Grid::new(records))))
            }
            (Some(Ok(Output::Delimited { is_tabbed })), Some(text)) => {
                let (grid, separator) = Grid::delimited(&text, is_tabbed);
                self.parts.push((String::new(), Part::Table(grid)));
                self.separator = Some(separator);
            }
            (_, Some(text)) if extension == "svg" => {
                let Page { text, scripts, hidden, .. } = self.read_page(&text);
                self.parts.push((
                    String::new(),
                    Part::Code([vec![text], scripts, hidden].concat().join("\n")),
                ))
            }
            (_, Some(text)) if is_image || CODE.split(' ').any(|known| known == extension) => {
                self.parts.push((String::new(), Part::Code(text)))
            }
            (_, Some(text)) if extension != "pdf" => {
                match (extension, serde_json::from_str::<Value>(&text)) {
                    ("ipynb", Ok(notebook)) if notebook["cells"].is_array() => {
                        self.notebook(&notebook)
                    }
                    ("ipynb", _) => {
                        self.unread = Some(
                            "it is not a valid notebook of format 4, so it was not checked"
                                .to_owned(),
                        )
                    }
                    ("tex", _) => {
                        self.text(&text.replace('&', "|").replace(['\\', '{', '}'], " "), "")
                    }
                    ("html" | "htm", _) => self.page(&text, ""),
                    (_, Ok(value)) if value.is_object() || value.is_array() => {
                        self.json(&value, "")
                    }
                    _ => self.text(&text, ""),
                }
            }
            (_, _) => {
                self.parts.push((String::new(), Part::Code(readable_runs(bytes))));
                self.unread = (!is_image).then(|| {
                    "the checks cannot read this format: look through it yourself, or \
                     save it as CSV"
                        .to_owned()
                });
            }
        }
    }

    fn text(&mut self, text: &str, place: &str) {
        for (line, block) in grid::blocks(&text.replace("\r\n", "\n").replace('\r', "\n")) {
            let place = if place.is_empty() { format!("line {line}") } else { place.to_owned() };
            match block {
                Block::Table(grid) => self.parts.push((place, Part::Table(grid))),
                Block::Words(words) if words.trim().is_empty() => {}
                Block::Words(words) => self.parts.push((place, Part::Prose(words))),
            }
        }
    }

    fn read_page(&mut self, html: &str) -> Page {
        let page = Page::read(html);
        if page.is_cut {
            self.unread =
                Some("a tag or comment is never closed, so not all of it was checked".to_owned());
        }
        page
    }

    /// Its scripts can hold the data behind a plot.
    fn page(&mut self, html: &str, place: &str) {
        let Page { text, scripts, hidden, .. } = self.read_page(html);
        let place = if place.is_empty() { "the page" } else { place };
        self.text(&text, place);
        self.parts.push((format!("the markup of {place}"), Part::Code(hidden.join("\n"))));
        let own = scripts.into_iter().filter(|script| script.len() < 1 << 20);
        self.parts.extend(own.map(|script| (format!("a script in {place}"), Part::Code(script))));
        if html.contains("<script") || html.contains("<img") {
            self.notes.push(PICTURE.to_owned());
        }
    }

    fn json(&mut self, value: &Value, key: &str) {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let is_flat = |value: &Value| !value.is_object() && !value.is_array();
        let place =
            if key.is_empty() { "the top level".to_owned() } else { format!("`{key:.60}`") };
        match value {
            Value::Array(items) if items.iter().all(is_flat) => {
                self.parts.push((
                    place,
                    Part::Table(Grid {
                        header: vec![key.to_owned()],
                        rows: items.iter().map(|item| vec![plain(item)]).collect(),
                        ..Grid::default()
                    }),
                ));
            }
            Value::Array(items)
                if items.iter().all(|item| {
                    item.as_object().is_some_and(|fields| {
                        fields.values().all(is_flat)
                            && Some(fields.len()) == items[0].as_object().map(|first| first.len())
                    })
                }) =>
            {
                // Labels come first in a table, and JSON's keys come in any order.
                let mut names: Vec<_> = items[0]
                    .as_object()
                    .into_iter()
                    .flat_map(|first| first.keys().cloned())
                    .collect();
                names.sort_by_key(|name| !items[0][name].is_string());
                let rows = items
                    .iter()
                    .map(|item| names.iter().map(|name| plain(&item[name])).collect())
                    .collect();
                self.parts
                    .push((place, Part::Table(Grid { header: names, rows, ..Grid::default() })));
            }
            Value::Array(items) => items.iter().for_each(|item| self.json(item, key)),
            Value::Object(fields) => {
                let rows = fields
                    .iter()
                    .filter(|(_, value)| is_flat(value))
                    .map(|(name, value)| vec![name.clone(), plain(value)]);
                // Among words it is a setting, unless its name says that it counts.
                let is_tally =
                    fields.values().all(|value| !value.is_string() && !value.is_boolean());
                let is_counted =
                    |row: &Vec<String>| is_tally || Heading::of(&row[0]) == Heading::Count;
                let (rows, others): (Vec<_>, Vec<_>) = rows.partition(is_counted);
                let header = vec![String::new(), key.to_owned()];
                self.parts.push((place.clone(), Part::Code(others.concat().join(" "))));
                self.parts.push((place, Part::Table(Grid { header, rows, ..Grid::default() })));
                fields
                    .iter()
                    .filter(|(_, value)| !is_flat(value))
                    .for_each(|(name, value)| self.json(value, name));
            }
            flat => self.parts.push((place, Part::Prose(plain(flat)))),
        }
    }

    fn notebook(&mut self, notebook: &Value) {
        let joined = |value: &Value| match value.as_array() {
            Some(lines) => lines.iter().filter_map(Value::as_str).collect(),
            None => value.as_str().map_or_else(|| value.to_string(), str::to_owned),
        };
        for (cell, number) in notebook["cells"].as_array().into_iter().flatten().zip(1..) {
            let (place, source) = (format!("cell {number}"), joined(&cell["source"]));
            match cell["cell_type"] == "code" {
                true => self.parts.push((place, Part::Code(source))),
                false => self.text(&source, &place),
            }
            let place = format!("the output of cell {number}");
            for output in cell["outputs"].as_array().into_iter().flatten() {
                let data = output["data"].as_object().into_iter().flatten();
                // A table comes in several forms, and one is enough for its counts.
                let best = ["text/html", "text/markdown", "text/plain"]
                    .into_iter()
                    .find(|kind| !output["data"][kind].is_null());
                let others = ["text", "evalue", "traceback"].map(|key| (key, &output[key]));
                for (kind, value) in data
                    .map(|(kind, value)| (kind.as_str(), value))
                    .chain(others)
                    .filter(|(_, value)| !value.is_null())
                {
                    match kind {
                        "text/html" => self.page(&joined(value), &place),
                        _ if kind == "text" || best == Some(kind) => {
                            self.text(&joined(value), &place)
                        }
                        _ if kind.starts_with("image/") || kind == "application/pdf" => {
                            self.notes.push(PICTURE.to_owned())
                        }
                        _ => self.parts.push((place.clone(), Part::Code(joined(value)))),
                    }
                }
            }
        }
        self.parts.push((
            "the state of its widgets".to_owned(),
            Part::Code(notebook["metadata"]["widgets"].to_string()),
        ));
    }
}

/// What `strings` would print.
fn readable_runs(bytes: &[u8]) -> String {
    let runs =
        bytes.split(|byte| !byte.is_ascii_graphic() && *byte != b' ').filter(|run| run.len() >= 8);
    runs.map(String::from_utf8_lossy).collect::<Vec<_>>().join(" ")
}
