//! Held files and stand-ins.

use heartwood_protocol::data::{
    DictionaryEntry, Draft, DraftColumn, DraftLevel, DraftTable, KeptStage, ListedDataset,
    Released, Run,
};
use heartwood_protocol::{Action, ReviewedScript, Tool};

use crate::database;

pub const ONE_WAY: &str = "This cannot be taken back. Once the model can read the real data, any \
        file or conversation here may hold it, so the whole project is controlled from then on: other \
        models and all network access are refused. Approve a model only if your data use agreement \
        allows it.";

/// It goes with a stand-in, and [`ONE_WAY`] follows it.
pub const APPROVED: &str = "The connected model is approved, so it will read the real data.";

const LEGEND: &str = "What is marked real comes from your data, and so do the names of files and \
        columns unless they are marked invented. All other values are invented, as is the number of rows.";

pub const INVENTED: &str = "Invented data, not a finding";

pub const INVENTED_FILE: &str = "It was made from invented data, and shows no finding.";

const REFERENCES: &str = "These files look public, such as a list of codes. The model can read those \
    that you confirm as they are, and so look codes up by name.";

pub fn legend(draft: &Draft) -> &'static str {
    if draft.dialect.is_some() { database::LEGEND } else { LEGEND }
}

pub fn references(draft: &Draft) -> &'static str {
    if draft.dialect.is_some() { database::REFERENCES } else { REFERENCES }
}

/// It goes with the data dictionary.
pub fn dictionary(draft: &Draft) -> String {
    if draft.dialect.is_some() {
        return database::DESCRIPTIONS.to_owned();
    }
    format!(
        "The data dictionary has the values that {} or more participants share, with rounded shares, \
         ranges without their extremes, and the files' own labels. With it, code that works on the \
         stand-in is far likelier to work on the real data. What you keep is released to the model.",
        draft.shared_by
    )
}

fn percent(percent: u8) -> String {
    if percent == 0 { "under 1%".to_owned() } else { format!("{percent}%") }
}

pub fn level(DraftLevel { value, label, percent: share, .. }: &DraftLevel) -> String {
    let label = label.as_ref().map(|label| format!(" = {label}")).unwrap_or_default();
    format!("{value}{label} ({})", percent(*share))
}

/// All of it but its levels.
pub fn entry(
    DictionaryEntry { label, range, missing_percent, .. }: &DictionaryEntry,
) -> Vec<String> {
    let label = label.as_ref().map(|label| format!("“{label}”"));
    let range = range.map(|[low, high]| format!("{low} to {high}"));
    let missing = missing_percent.map(|share| format!("{} missing", percent(share)));
    [label, range, missing].into_iter().flatten().collect()
}

/// All that a column of the stand-in has from the data.
pub fn real(column: &DraftColumn) -> Vec<String> {
    let kept = column.offer.as_ref().filter(|_| column.is_kept);
    let levels =
        Vec::from_iter(kept.iter().flat_map(|it| &it.levels).filter(|level| level.is_kept));
    // Kept levels come first among them.
    let others = column.real.iter().skip(levels.len()).cloned();
    levels.into_iter().map(level).chain(others).chain(kept.into_iter().flat_map(entry)).collect()
}

/// What the researcher should know of a dataset that has been declared.
pub fn dataset_cautions(dataset: &ListedDataset) -> Vec<String> {
    let changed = (!dataset.changed_references.is_empty()).then(|| {
        format!(
            "Hidden again, since they changed after you confirmed them: {}.",
            dataset.changed_references.join(", ")
        )
    });
    let stale = dataset
        .is_out_of_date
        .then(|| "The data has changed since its stand-in was made.".to_owned());
    let stage = dataset.stage.iter().flat_map(
        |KeptStage { changed, has_real_files, has_earlier, .. }| {
            let empty = (!has_real_files).then(|| {
                "It has no real files: its run is under way, or did not keep any.".to_owned()
            });
            let stale = (!changed.is_empty()).then(|| {
                format!("It is stale, after a change to {}. Run its command again.", first(changed))
            });
            let earlier = has_earlier.then(|| {
                format!(
                    "The earlier one can be put back, with `heartwood data restore --dataset {}`.",
                    dataset.name
                )
            });
            empty.into_iter().chain(earlier).chain(stale)
        },
    );
    stale.into_iter().chain(changed).chain(stage).collect()
}

/// Where its stand-in comes from.
pub fn stand_in_origin(dataset: &ListedDataset) -> String {
    match &dataset.stage {
        Some(stage) if stage.is_query => {
            format!(
                "an invented stand-in for `{:.2000}`",
                Vec::from_iter(stage.command.split_whitespace()).join(" ")
            )
        }
        None if let Some(dialect) = dataset.dialect => {
            format!("a description of its {} tables", dialect.title())
        }
        Some(stage) => format!("the stand-in from the rehearsal of `{:.80}`", stage.command),
        None if dataset.has_own_stand_in => "your own stand-in".to_owned(),
        None => "an invented stand-in".to_owned(),
    }
}

pub(crate) fn first(names: &[String]) -> String {
    let more = if names.len() > 10 { ", and others" } else { "" };
    format!("{}{more}", names[..names.len().min(10)].join(", "))
}

/// All that the researcher should know before accepting it.
pub fn cautions(draft: &Draft) -> Vec<String> {
    let lacking = match &*draft.without_stand_in {
        [] => String::new(),
        names => format!(" ({})", first(names)),
    };
    let is_database = draft.dialect.is_some();
    let notes = [
        is_database.then(|| database::CHECKS.to_owned()),
        (is_database && !draft.references.is_empty()).then(|| database::CUT_DOWN.to_owned()),
        (draft.hidden_files > 0)
            .then(|| format!("Files that are hidden with no stand-in: {}{lacking}.", draft.hidden_files)),
        (!draft.unindexed.is_empty()).then(|| {
            let names = first(&draft.unindexed);
            format!("No participant identifiers are known for {names}, so outputs are not checked for theirs.")
        }),
        (!draft.references.is_empty())
            .then(|| format!("The model will read these as they are: {}.", draft.references.join(", "))),
        draft.withdraws.then(|| {
            "The model could have read some of this, so afterwards it is sent \
                 nothing from before, and earlier changes can no longer be undone."
                .to_owned()
        }),
    ];
    let told = draft.notes.iter().map(|note| format!("The model is told: {note}"));
    draft.warnings.iter().cloned().chain(told).chain(notes.into_iter().flatten()).collect()
}

/// Whose its rows are.
pub fn whose(table: &DraftTable) -> String {
    table
        .participant
        .as_ref()
        .map_or(table.rows.clone(), |name| format!("participant: {name}, {}", table.rows))
}

/// What a level has to be shared by.
pub fn sharers(draft: &Draft, table: &DraftTable) -> String {
    format!(
        "{} or more {}",
        draft.shared_by,
        if table.participant.is_some() { "participants" } else { "rows" }
    )
}

/// What becomes of a dataset's files when it is no longer declared.
pub const AFTER_REMOVAL: &str = "Its files stay where they are, and its stand-in goes. They are then \
    held like any other files, unless you have opened them or the project. What a run or a query made is deleted.";

pub const AFTER_OPENING: &str = "Whatever the model reads is sent to its service, and cannot be taken \
    back. Open only what your data use agreement lets you share with it.";

pub const IN_QUARANTINE: &str = "The model is told only that the run is over.";

pub const WITHDRAWN: &str = "Something that the model could have read is now hidden, so it is sent \
    nothing from before, and earlier changes can no longer be undone.";

/// Who will see the output of these actions, if they are allowed.
pub fn who_sees_output(actions: &[Action]) -> &'static str {
    let count = |tool: Tool| actions.iter().filter(|action| action.tool == tool.name()).count();
    let real = count(Tool::DataRun) + count(Tool::Query);
    match real {
        1.. if count(Tool::Query) == actions.len() => {
            "The model sees only the result's columns, and never its rows, its size, its cost or an error."
        }
        0 => "The model sees the output.",
        _ if real == actions.len() => {
            "The model sees only a rehearsal that fails. Only you see the real output, until you release it."
        }
        _ => "Only you see the output of a run on the real data. The model sees that of the rest.",
    }
}

pub const HELD_QUESTION: &str =
    "These look like data. Keep them from the model (recommended), or may it read them?";

pub const MARKS: &str = "Real values are marked: the lines of outputs that you released, and the levels that you kept in a stand-in.";

/// A line for each file that a run wrote and that is not in quarantine.
pub fn left_out(run: &Run) -> Vec<String> {
    let named = run
        .left_out_files
        .iter()
        .map(|file| format!("{} was not kept, since {}.", file.name, file.why));
    let others = run.left_out.saturating_sub(run.left_out_files.len());
    named
        .chain(
            (others > 0)
                .then(|| format!("Files that were not kept, and are not named here: {others}.")),
        )
        .collect()
}

pub fn released(Released { path, replaced, is_too_large, .. }: &Released) -> String {
    let reader = if *is_too_large {
        ". It is over 64 MiB, so the agent cannot"
    } else {
        ", where the agent can"
    };
    let earlier = replaced
        .as_ref()
        .map(|_| " It replaces a file, which is kept: `heartwood why` says where.");
    format!("Released to {path}{reader} read it.{}", earlier.unwrap_or_default())
}

/// A script's path, and how it stands to its last run on the real data.
pub fn script(ReviewedScript { path, changes, is_cut, is_held, .. }: &ReviewedScript) -> String {
    let standing = match changes.as_deref() {
        _ if *is_held => "may hold data, so it is not shown here. Open it to read it",
        _ if *is_cut => "is too long to show whole",
        None => "has not run on the real data before",
        Some("") => "is as it was when it last ran on the real data",
        Some(_) => "has changed since it last ran on the real data",
    };
    format!("{path} {standing}.")
}

pub const SCRIPT_CHANGES: &str = "What has changed:";
