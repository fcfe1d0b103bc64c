//! Pictures and printed pages. What is drawn cannot be judged, but what is written can give a finding.

use std::io;

use heartwood_protocol::is_in;

use super::Reader;
use crate::check::table::is_figure;
use crate::formats::pdf_pages;

const IMAGES: &str = "png jpg jpeg gif webp tif tiff bmp";

impl Reader<'_> {
    pub(super) fn picture(&mut self, place: &str) {
        self.doubt(place, "pictures are not checked: look for single points, small bars and labels that could be one person");
    }

    pub(super) fn binary(&mut self, bytes: &[u8], extension: &str) -> io::Result<()> {
        // What `strings` would print.
        let runs = bytes
            .split(|byte| !byte.is_ascii_graphic() && *byte != b' ')
            .filter(|run| run.len() >= 8);
        self.words("", &Vec::from_iter(runs.map(String::from_utf8_lossy)).join(" "));
        match is_in(IMAGES, extension) {
            true => self.picture(""),
            false => self.unread(
                "the checks cannot read this format: look through it yourself, or save it as CSV",
            ),
        }
        Ok(())
    }

    pub(super) fn svg(&mut self, svg: &str) {
        let (start, rest) = svg.split_once("<metadata").unwrap_or((svg, "</metadata>"));
        let (metadata, rest) = rest.split_once("</metadata>").unwrap_or(("", rest));
        self.words("its metadata", metadata);
        // Matplotlib draws its letters, and puts each text in a comment.
        let mut page = self.markup(&[start, rest].concat(), "");
        page.hidden.retain(|hidden| !hidden.starts_with("?xml"));
        self.drawn(&[vec![page.text], page.hidden].concat().join("\n"), "");
        self.picture("");
    }

    pub(super) fn pdf(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.picture("");
        for (number, text) in pdf_pages(bytes)? {
            match text {
                Ok(text) => self.drawn(&text, &format!("page {number}")),
                Err(_) => self.doubt(&format!("page {number}"), "its text could not be read"),
            }
        }
        Ok(())
    }

    /// A number by itself is as likely a tick on an axis as a count.
    fn drawn(&mut self, text: &str, place: &str) {
        let is_tick = |line: &&str| line.split_whitespace().all(is_figure);
        let (ticks, others): (Vec<_>, Vec<_>) = text.lines().partition(is_tick);
        self.words(place, &ticks.join(" "));
        self.text(&others.join("\n"), place);
    }
}
