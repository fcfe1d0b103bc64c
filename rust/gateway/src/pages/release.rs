//! The review of a run's outputs.

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_present as present;
use heartwood_present::Label;
use heartwood_protocol::Result;
use heartwood_protocol::checks::{Mark, MarkedCell, Role, Rule, Verdict};
use heartwood_protocol::data::{Output, OutputReview, RunReview};
use heartwood_protocol::local::size;
use heartwood_protocol::methods::{OutputContent, ReadOutput, ReviewRun};
use serde::Deserialize;

use super::{Page, render};
use crate::content::table::Table;
use crate::content::{Visible, image};
use crate::extract::Params;
use crate::project::Project;

const TEXT_BYTES: usize = 100 << 10;
/// Of all a run's outputs together.
const PAGE_BYTES: u64 = 32 << 20;

#[derive(Template)]
#[template(path = "release.html")]
struct Release<'a> {
    review: &'a RunReview,
    /// Each with its own content and its copy's.
    outputs: Vec<(&'a OutputReview, Shown, Option<Shown>)>,
}

struct Shown {
    content: Content,
    is_whole: bool,
}

enum Content {
    Image(String),
    Table(Table),
    Text(String),
    Nothing,
}

#[derive(Deserialize)]
pub(super) struct ReleaseQuery {
    run: Option<String>,
    rule: Option<Rule>,
}

pub(super) async fn review(
    project: Project,
    Params(ReleaseQuery { run, rule }): Params<ReleaseQuery>,
) -> Page {
    let work = move |project: Project| {
        let (review, mut room) = (&project.client.call(ReviewRun { run, rule })?, PAGE_BYTES);
        let mut show =
            |output: &Output| match room.checked_sub(output.bytes).map(|left| room = left) {
                Some(()) => project
                    .client
                    .call(ReadOutput(review.choose(output)))
                    .map(|content| Shown::new(&output.name, content)),
                None => Ok(Shown { content: Content::Nothing, is_whole: false }),
            };
        let outputs = review.outputs.iter().map(|each| {
            Ok((each, show(&each.output)?, each.suppressed.as_ref().map(&mut show).transpose()?))
        });
        Ok(render(&Release { review, outputs: outputs.collect::<Result<_>>()? }))
    };
    project.work(work).await
}

impl Shown {
    fn new(name: &str, OutputContent { base64, truncated }: OutputContent) -> Self {
        let is_whole = !truncated;
        if let Some(media) = image::media_type(name).filter(|_| is_whole) {
            return Self { content: Content::Image(image::address(media, &base64)), is_whole };
        }
        let bytes = BASE64_STANDARD.decode(base64).unwrap_or_default();
        // A byte order mark overrules this encoding, and is dropped.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(TEXT_BYTES)]);
        if text.contains('\0') {
            return Self { content: Content::Nothing, is_whole: false };
        }
        let (text, is_whole) = (&*text, bytes.len() <= TEXT_BYTES);
        let is_tabbed = [".csv", ".tsv"]
            .iter()
            .position(|ending| name.to_lowercase().ends_with(ending))
            .map(|at| at == 1);
        // What is released must all be on view, so a table that would be cut is shown as its text.
        let table = is_tabbed
            .and_then(|is_tabbed| Table::read(text, is_whole, is_tabbed))
            .filter(Table::is_whole);
        Self {
            content: table.map_or_else(|| Content::Text(text.as_code()), Content::Table),
            is_whole,
        }
    }
}

impl Release<'_> {
    fn released_to(&self, output: &Output) -> Option<&str> {
        self.review
            .run
            .released
            .iter()
            .find(|released| released.sha256 == output.sha256)
            .map(|released| released.path.as_str())
    }

    fn threshold(&self) -> Option<u32> {
        if let Rule::Threshold(least) = self.review.rule { Some(least) } else { None }
    }
}

fn mark_class(cell: &MarkedCell) -> &'static str {
    if cell.mark == Some(Mark::Finding) { "" } else { "caution" }
}

/// The marked table is all of the file, so it can stand for it.
fn is_all_marked(each: &OutputReview, shown: &Shown) -> bool {
    let (Content::Table(table), [marked]) = (&shown.content, &each.checked.tables[..]) else {
        return false;
    };
    let texts = marked.rows.iter().flatten().map(|cell| cell.text.as_str());
    table.preamble.is_empty()
        && table.header.iter().map(|it| it.trim()).eq(&marked.headings)
        && table.rows.iter().flatten().map(|it| it.trim()).eq(texts)
}
