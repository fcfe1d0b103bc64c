//! The review of a run's outputs.

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_present as present;
use heartwood_present::Label;
use heartwood_protocol::checks::{Mark, MarkedCell, Role, Rule, Verdict};
use heartwood_protocol::data::{Output, OutputReview, Proposer, RunReview};
use heartwood_protocol::local::size;
use heartwood_protocol::methods::{OutputContent, ReadOutput, ReviewRun};
use heartwood_protocol::{ActionId, Result, SessionId};
use serde::Deserialize;

use super::{Page, render};
use crate::content::notebook::{Notebook, Part};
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
    /// It stands in the conversation, and not under Data.
    is_card: bool,
    /// Each with its own content and its copy's.
    outputs: Vec<(&'a OutputReview, Shown, Option<Shown>)>,
}

struct Shown {
    content: Content,
    is_whole: bool,
    /// What the rehearsal made, if that is a table too.
    rehearsed: Option<Table>,
}

enum Content {
    Image(String),
    Table(Table),
    /// In pieces, each with whether it differs from the rehearsal's.
    Text(Vec<(bool, String)>),
    Notebook(Notebook),
    /// In base64.
    Pdf(String),
    Nothing,
}

#[derive(Deserialize)]
pub(super) struct ReleaseQuery {
    run: Option<String>,
    rule: Option<Rule>,
    #[serde(default)]
    session: SessionId,
    /// In place of `run`, an action of the session.
    action: Option<ActionId>,
    #[serde(default)]
    card: bool,
}

pub(super) async fn review(
    project: Project,
    Params(ReleaseQuery { run, rule, session, action, card }): Params<ReleaseQuery>,
) -> Page {
    let work = move |project: Project| {
        let proposed = action.map(|action| Proposer { session_id: session, action });
        let (review, mut room) =
            (&project.client.call(ReviewRun { run, rule, proposed })?, PAGE_BYTES);
        let mut show =
            |output: &Output| match room.checked_sub(output.bytes).map(|left| room = left) {
                Some(()) => project
                    .client
                    .call(ReadOutput(review.choose(output)))
                    .map(|content| Shown::new(&output.name, content)),
                None => Ok(Shown { content: Content::Nothing, is_whole: false, rehearsed: None }),
            };
        let outputs = review.outputs.iter().map(|each| {
            Ok((each, show(&each.output)?, each.suppressed.as_ref().map(&mut show).transpose()?))
        });
        Ok(render(&Release { review, is_card: card, outputs: outputs.collect::<Result<_>>()? }))
    };
    project.work(work).await
}

impl Shown {
    fn new(
        name: &str,
        OutputContent { base64, truncated, rehearsed_base64 }: OutputContent,
    ) -> Self {
        let (name, is_whole) = (name.to_lowercase(), !truncated);
        let plain = |content, is_whole| Self { content, is_whole, rehearsed: None };
        if let Some(media) = image::media_type(&name).filter(|_| is_whole) {
            return plain(Content::Image(image::address(media, &base64)), true);
        } else if name.ends_with(".pdf") && is_whole {
            return plain(Content::Pdf(base64), true);
        }
        let [bytes, rehearsed] =
            [Some(base64), rehearsed_base64].map(|it| BASE64_STANDARD.decode(it?).ok());
        let bytes = bytes.unwrap_or_default();
        let notebook = str::from_utf8(&bytes).ok().filter(|_| name.ends_with(".ipynb"));
        if let Some(notebook) = notebook.and_then(Notebook::read) {
            // An output can have other forms than the one that is shown.
            return plain(Content::Notebook(notebook), false);
        }
        // A byte order mark overrules this encoding, and is dropped.
        let start = |bytes: &[u8]| {
            encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(TEXT_BYTES)]).0.into_owned()
        };
        let (text, rehearsed, is_whole) =
            (start(&bytes), rehearsed.as_deref().map(start), bytes.len() <= TEXT_BYTES);
        if text.contains('\0') {
            return plain(Content::Nothing, false);
        }
        let is_tabbed = [".csv", ".tsv"].iter().position(|it| name.ends_with(it)).map(|at| at == 1);
        let table = |text: &str| Table::read(text, is_whole, is_tabbed?);
        // What is released must all be on view, so a table that would be cut is shown as its text.
        if let Some(own) = table(&text).filter(Table::is_whole) {
            let rehearsed = rehearsed.as_deref().and_then(table);
            return Self { content: Content::Table(own), is_whole, rehearsed };
        }
        let (text, rehearsed) = (text.as_code(), rehearsed.map(|it| it.as_code()));
        let pieces = present::release::differences(&text, rehearsed.as_ref().unwrap_or(&text));
        let runs = pieces
            .chunk_by(|a, b| a.0 == b.0)
            .map(|run| (run[0].0, run.iter().map(|it| it.1).collect()));
        plain(Content::Text(runs.collect()), is_whole)
    }

    /// Whether the rehearsal's table has something else in that place.
    fn differs(&self, row: &usize, column: &usize) -> bool {
        let (Content::Table(own), Some(rehearsed)) = (&self.content, &self.rehearsed) else {
            return false;
        };
        let [own, rehearsed] = [own, rehearsed].map(|table| table.rows.get(*row)?.get(*column));
        own != rehearsed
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

    fn has_choice(&self) -> bool {
        self.review.outputs.iter().any(|each| self.released_to(&each.output).is_none())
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
