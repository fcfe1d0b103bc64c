//! A Jupyter notebook: its code, its prose, and each form of each output.

use std::io;

use heartwood_markup::joined;
use serde_json::Value;

use super::{Reader, latex, sentences};
use crate::check::meaning::Meaning;

impl Reader<'_> {
    pub(super) fn notebook(&mut self, text: &str) -> io::Result<()> {
        let notebook = serde_json::from_str::<Value>(text).unwrap_or_default();
        let cells = notebook["cells"].as_array();
        for (cell, number) in cells
            .ok_or_else(|| io::Error::other("it is not a notebook of format 4"))?
            .iter()
            .zip(1..)
        {
            let (place, source) = (format!("cell {number}"), joined(&cell["source"]));
            if cell["cell_type"] != "code" {
                self.text(&source, &place);
            } else {
                self.words(&place, &source);
                // A comment is a sentence, and a long list may have been pasted from the data.
                let comments = source
                    .lines()
                    .filter_map(|line| line.split_once("# "))
                    .map(|(_, comment)| comment);
                self.text(&Vec::from_iter(comments).join("\n\n"), &place);
                if source
                    .lines()
                    .flat_map(sentences::read)
                    .filter(|it| it.meaning == Meaning::Listed)
                    .count()
                    > 8
                {
                    self.doubt(&place, "its code has a long list of numbers");
                }
            }
            if cell["attachments"].as_object().is_some_and(|it| !it.is_empty()) {
                self.picture(&place);
            }
            for output in cell["outputs"].as_array().into_iter().flatten() {
                self.output(output, &format!("the output of cell {number}"));
            }
        }
        if let Some(widgets) = notebook["metadata"].get("widgets") {
            self.words("the state of its widgets", &widgets.to_string());
            self.doubt("", "the state of its widgets was not judged");
        }
        Ok(())
    }

    fn output(&mut self, output: &Value, place: &str) {
        if output["output_type"] == "error" || output["name"] == "stderr" {
            self.doubt(place, "it is an error's message, which can quote a row");
        }
        for key in ["evalue", "traceback"] {
            self.words(place, &joined(&output[key]));
        }
        self.text(&joined(&output["text"]), place);
        for (kind, value) in output["data"].as_object().into_iter().flatten() {
            match kind.as_str() {
                "text/html" => self.page(&joined(value), place),
                "text/plain" | "text/markdown" => self.text(&joined(value), place),
                "text/latex" => self.text(&latex::as_text(&joined(value)), place),
                "application/json" if self.json(&value.to_string(), place) => {}
                _ if kind.starts_with("image/") || kind == "application/pdf" => self.picture(place),
                _ => {
                    self.words(place, &value.to_string());
                    self.doubt(place, "it is in a form that the checks cannot read");
                }
            }
        }
    }
}
