//! A stand-in that the researcher looks at, changes and accepts, in `data add` or in a conversation.

use heartwood_present as present;
use heartwood_protocol::Result;
use heartwood_protocol::data::{Data, Draft, NewDataset};
use heartwood_protocol::methods::{AddData, InspectData, ListData, ReviseData};

use heartwood_protocol::wire::Update;

use super::Context;
use crate::terminal::{ProgressLine, render, render_data};

#[derive(Clone)]
pub(super) struct Drafting {
    wanted: NewDataset,
    keeping: Keeping,
    has_bar: bool,
    pub draft: Draft,
}

/// What is asked for of the data dictionary. With nothing, what was kept before stays.
#[derive(Clone, Default)]
pub(super) struct Keeping {
    pub keep: Vec<String>,
    pub omit: Vec<String>,
}

/// What the researcher can change about a draft.
pub(super) enum Change {
    Participant(String),
    /// The first rows of these files hold column names.
    Headings(Vec<String>),
    /// The suggested references are public.
    References,
    KeepAll,
    Omit(String),
}

impl Drafting {
    /// A conversation has the screen, so there it has no bar.
    pub(super) fn new(
        context: &Context,
        wanted: NewDataset,
        keeping: Keeping,
        has_bar: bool,
    ) -> Result<Self> {
        let mut bar = has_bar.then(ProgressLine::default);
        let draft = context.client.follow(InspectData(wanted.clone()), |update| {
            if let (Update::Reading { progress }, Some(bar)) = (update, &mut bar) {
                bar.show(&progress);
            }
        })?;
        let mut drafting = Self { wanted, keeping: Keeping::default(), has_bar, draft };
        if !keeping.keep.is_empty() {
            drafting.keep(context, keeping)?;
        }
        Ok(drafting)
    }

    fn keep(&mut self, context: &Context, keeping: Keeping) -> Result<()> {
        let Keeping { keep: keep_levels, omit } = keeping.clone();
        self.draft =
            context.client.call(ReviseData { draft: self.draft.id.clone(), keep_levels, omit })?;
        self.keeping = keeping;
        Ok(())
    }

    /// A change that fails leaves it as it was.
    pub(super) fn change(&mut self, context: &Context, change: Change) -> Result<()> {
        let (mut wanted, mut keeping) = (self.wanted.clone(), self.keeping.clone());
        match change {
            Change::Participant(column) => wanted.participants.push(column),
            Change::Headings(files) => wanted.headings.extend(files),
            Change::References => {
                wanted.references =
                    [&*self.draft.references, &self.draft.suggested_references].concat()
            }
            Change::KeepAll => {
                return self.keep(context, Keeping { keep: vec!["all".to_owned()], ..keeping });
            }
            Change::Omit(what) => {
                keeping.omit.push(what);
                return self.keep(context, keeping);
            }
        }
        // What was offered may be so no longer.
        Self::new(context, wanted, Keeping::default(), self.has_bar).map(|anew| *self = anew)
    }

    /// What each answer changes, of those that would change anything.
    pub(super) fn choices(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let choices = [
            self.offers_dictionary().then_some((
                "l",
                "review the data dictionary: the common values, which help the model most",
            )),
            (!self.keeping.keep.is_empty()).then_some((
                "x COLUMN",
                "leave a column's real values out; also x FILE:COLUMN and x COLUMN=LEVEL",
            )),
            (!self.draft.suggested_references.is_empty())
                .then_some(("r", "those that look public are, so the model may read them")),
            (!self.doubted().is_empty())
                .then_some(("h", "the first rows that were not copied are column names")),
            Some(("p COLUMN", "change a participant column; also p FILE:COLUMN and p FILE:none")),
        ];
        choices.into_iter().flatten()
    }

    /// `None` unless the answer is one of [`Self::choices`].
    pub(super) fn understand(&self, word: &str, rest: &str) -> Option<Change> {
        self.choices().find(|(typed, _)| {
            typed.split(' ').next() == Some(word) && typed.contains(' ') != rest.is_empty()
        })?;
        Some(match word {
            "l" => Change::KeepAll,
            "x" => Change::Omit(rest.to_owned()),
            "r" => Change::References,
            "h" => Change::Headings(self.doubted()),
            _ => Change::Participant(rest.to_owned()),
        })
    }

    pub(super) fn doubted(&self) -> Vec<String> {
        let tables = self.draft.tables.iter().filter(|table| table.doubted_heading.is_some());
        let mut files = Vec::from_iter(tables.map(|table| table.file.clone()));
        files.dedup();
        files
    }

    pub(super) fn offers_dictionary(&self) -> bool {
        self.keeping.keep.is_empty()
            && self.draft.columns().any(|(_, column)| column.offer.is_some())
    }

    pub(super) fn preview(&self, context: &Context) -> Result<String> {
        let approved = approval_warning(context)?.map(|warning| render::warning(&warning));
        Ok(render_data::draft(&self.draft) + &approved.unwrap_or_default())
    }

    pub(super) fn accept(&self, context: &Context) -> Result<(Data, String)> {
        let data =
            context.client.call(AddData { draft: self.draft.id.clone(), keep_levels: None })?;
        let name = &self.draft.name;
        let next = match self.draft.dialect {
            Some(_) => {
                "Ask the agent a question about it, or run `heartwood data query`".to_owned()
            }
            None => format!("Code finds it at $HEARTWOOD_DATA/{name}/"),
        };
        Ok((data, format!("`{name}` is controlled. {next}.\n")))
    }
}

pub(super) fn approval_warning(context: &Context) -> Result<Option<String>> {
    let is_approved =
        context.client.call(ListData {})?.route.is_some_and(|route| route.is_approved);
    Ok(is_approved.then(|| format!("{} {}", present::data::APPROVED, present::data::ONE_WAY)))
}
