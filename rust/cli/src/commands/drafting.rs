//! A stand-in that the researcher looks at, changes and accepts, in `data add` or in a conversation.

use heartwood_present as present;
use heartwood_protocol::Result;
use heartwood_protocol::data::{Data, Draft, NewDataset};
use heartwood_protocol::methods::{AddData, InspectData, ListData, ReviseData};

use super::Context;
use crate::terminal::{render, render_data};

#[derive(Clone)]
pub(super) struct Drafting {
    wanted: NewDataset,
    keep_levels: Vec<String>,
    pub draft: Draft,
}

/// What the researcher can change about a draft.
pub(super) enum Change {
    Participant(String),
    /// The first rows of these files hold column names.
    Headings(Vec<String>),
    Levels(Vec<String>),
}

impl Drafting {
    pub(super) fn new(
        context: &Context,
        wanted: NewDataset,
        keep_levels: Vec<String>,
    ) -> Result<Self> {
        let mut draft = context.client.call(InspectData(wanted.clone()))?;
        if !keep_levels.is_empty() {
            draft = context
                .client
                .call(ReviseData { draft: draft.id, keep_levels: keep_levels.clone() })?;
        }
        Ok(Self { wanted, keep_levels, draft })
    }

    /// A change that fails leaves it as it was.
    pub(super) fn change(&mut self, context: &Context, change: Change) -> Result<()> {
        let mut wanted = self.wanted.clone();
        match change {
            Change::Participant(column) => wanted.participants.push(column),
            Change::Headings(files) => wanted.headings.extend(files),
            Change::Levels(columns) => {
                self.draft = context.client.call(ReviseData {
                    draft: self.draft.id.clone(),
                    keep_levels: columns.clone(),
                })?;
                self.keep_levels = columns;
                return Ok(());
            }
        }
        // What was offered may be so no longer.
        Self::new(context, wanted, Vec::new()).map(|anew| *self = anew)
    }

    pub(super) fn doubted(&self) -> Vec<String> {
        let tables = self.draft.tables.iter().filter(|table| table.doubted_heading.is_some());
        tables.map(|table| table.file.clone()).collect()
    }

    pub(super) fn offers_levels(&self) -> bool {
        self.keep_levels.is_empty()
            && self.draft.columns().any(|(_, column)| !column.levels.is_empty())
    }

    pub(super) fn preview(&self, context: &Context) -> Result<String> {
        let approved = approval_warning(context)?.map(|warning| render::warning(&warning));
        Ok(render_data::draft(&self.draft) + &approved.unwrap_or_default())
    }

    pub(super) fn accept(&self, context: &Context) -> Result<(Data, String)> {
        let data =
            context.client.call(AddData { draft: self.draft.id.clone(), keep_levels: None })?;
        Ok((
            data,
            format!(
                "`{0}` is controlled. Code finds it at $HEARTWOOD_DATA/{0}/.\n",
                self.draft.name
            ),
        ))
    }
}

pub(super) fn approval_warning(context: &Context) -> Result<Option<String>> {
    let is_approved =
        context.client.call(ListData {})?.route.is_some_and(|route| route.is_approved);
    Ok(is_approved.then(|| format!("{} {}", present::data::APPROVED, present::data::ONE_WAY)))
}
