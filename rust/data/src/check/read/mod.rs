//! A file of any format, as the tables and the words that it holds.

mod delimited;
mod json;
mod latex;
mod notebook;
mod pictures;
mod printed;
mod records;
pub(super) mod sentences;
mod text;
mod tokens;
mod workbook;

use std::io::{self, BufRead, BufReader, Cursor, Read};

use flate2::bufread::MultiGzDecoder;
use heartwood_markup::Page;
use heartwood_project::Text;
use heartwood_protocol::is_in;

use self::records::Records;
use super::table::Table;
use crate::formats::{self, Output};

/// Of a file that has to be in memory to be read. Delimited text has no limit.
const MAX_WHOLE_BYTES: u64 = 64 << 20;
const SAMPLE_BYTES: u64 = 1 << 20;
const CODE: &str =
    "py r sql sh bash jl do sas m js ts rs c cpp h toml yml yaml cfg ini lock css wdl nf smk";

pub(super) enum Part<'a> {
    /// With its separator, if it is all of a delimited file, which can be written again.
    Table(&'a Table, Option<u8>),
    /// The next of a table that is too long to be in memory.
    Rows(Box<Table>),
    /// To look for the data's values in. Its plain numbers are left out if they are in a table too.
    Words { place: &'a str, first_line: usize, text: &'a str, has_own_numbers: bool },
    /// Something that the checks cannot judge.
    Doubt(String),
    /// Why some or all of the file could not be read.
    Unread(String),
}

pub(super) struct Reader<'a> {
    take: &'a mut dyn FnMut(Part),
    /// How many people the text so far says that there are.
    sizes: Vec<u64>,
}

pub(super) fn read(name: &str, source: &mut dyn Read, take: &mut dyn FnMut(Part)) {
    let mut reader = Reader { take, sizes: Vec::new() };
    if let Err(error) = reader.file(&name.to_lowercase(), source) {
        reader.unread(&format!("not all of it was checked, since {error}"));
    }
}

impl Reader<'_> {
    fn file(&mut self, name: &str, source: &mut dyn Read) -> io::Result<()> {
        let mut source = BufReader::with_capacity(1 << 16, source);
        let is_packed = source.fill_buf()?.starts_with(&[0x1f, 0x8b]);
        let mut source: Box<dyn Read> =
            if is_packed { Box::new(MultiGzDecoder::new(source)) } else { Box::new(source) };
        let extension = name.trim_end_matches(".gz").rsplit(['.', '/']).next().unwrap_or_default();
        let mut bytes = Vec::new();
        let is_whole =
            ((&mut source).take(SAMPLE_BYTES).read_to_end(&mut bytes)? as u64) < SAMPLE_BYTES;
        let output = formats::of(name).and_then(|format| format.output());
        if let Some(layout) = delimited::Layout::of(&bytes, is_whole, extension, output) {
            return self.delimited(layout, Cursor::new(bytes).chain(source), !is_packed);
        }
        source.take(MAX_WHOLE_BYTES).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_WHOLE_BYTES {
            return Err(io::Error::other("it is over 64 MiB, and is not delimited text"));
        } else if let Some(Output::Records(read)) = output {
            let mut records = Records::new("");
            read(bytes.into(), &mut |record| {
                records.push(self, record.iter().map(String::as_str))
            })?;
            records.finish(self, None);
            return Ok(());
        } else if bytes.starts_with(b"%PDF") {
            return self.pdf(&bytes);
        } else if bytes.starts_with(b"PK") && is_in("xlsx xlsm", extension) {
            return self.workbook(&bytes);
        }
        let Some(Text { content: text, .. }) = Text::decode(&bytes) else {
            return self.binary(&bytes, extension);
        };
        let start = text.trim_start().chars().take(15).collect::<String>().to_lowercase();
        match extension {
            "svg" => self.svg(&text),
            "ipynb" => self.notebook(&text)?,
            "html" | "htm" => self.page(&text, ""),
            _ if is_in(CODE, extension) => {
                self.words("", &text);
                if text.contains(|c: char| c.is_numeric()) {
                    self.doubt("", "it is code, so its numbers were not judged");
                }
            }
            _ if extension == "tex" || text.contains("\\begin{tabular") => {
                self.text(&latex::as_text(&text), "")
            }
            _ if ["<table", "<div", "<html", "<!doctype html"]
                .iter()
                .any(|it| start.starts_with(it)) =>
            {
                self.page(&text, "")
            }
            _ if self.json(&text, "") => {}
            _ => self.text(&text, ""),
        }
        Ok(())
    }

    /// Its scripts can hold the data behind a plot.
    fn page(&mut self, html: &str, place: &str) {
        let page = self.markup(html, place);
        self.text(&page.text, place);
        let has_number = |text: &String| {
            !sentences::is_understood(text) || !sentences::counts_in_label(text).is_empty()
        };
        if page
            .scripts
            .iter()
            .chain(page.hidden.iter().filter(|it| !it.contains('<')))
            .any(has_number)
        {
            self.doubt(
                place,
                "its scripts, comments or attributes hold numbers, which were not judged",
            );
        }
        if page.has_pictures {
            self.picture(place);
        }
    }

    fn markup(&mut self, markup: &str, place: &str) -> Page {
        let page = Page::read(markup);
        if page.is_cut {
            self.unread("a tag or comment is never closed, so not all of it was checked");
        }
        for unseen in page.scripts.iter().chain(&page.hidden) {
            self.words(place, unseen);
        }
        page
    }

    fn words(&mut self, place: &str, text: &str) {
        (self.take)(Part::Words { place, first_line: 1, text, has_own_numbers: true });
    }

    fn doubt(&mut self, place: &str, what: &str) {
        (self.take)(Part::Doubt(if place.is_empty() {
            what.to_owned()
        } else {
            format!("{place}: {what}")
        }));
    }

    fn unread(&mut self, why: &str) {
        (self.take)(Part::Unread(why.to_owned()));
    }
}
