//! Held files and stand-ins.

use heartwood_protocol::data::{Draft, DraftTable};
use heartwood_protocol::{Action, Tool};

pub const ONE_WAY: &str = "This cannot be taken back. Once the model can read the real data, any \
        file or conversation here may hold it, so the whole project is controlled from then on: other \
        models and all network access are refused. Approve a model only if your data use agreement \
        allows it.";

/// It goes with a stand-in, and [`ONE_WAY`] follows it.
pub const APPROVED: &str = "The connected model is approved, so it will read the real data.";

pub const LEGEND: &str = "What is marked real comes from your data, and so do the names of files and \
        columns unless they are marked invented. All other values are invented, as is the number of rows.";

/// All that the researcher should know before accepting it.
pub fn cautions(draft: &Draft) -> Vec<String> {
    let named = &draft.unindexed[..draft.unindexed.len().min(10)];
    let more = if named.len() < draft.unindexed.len() { ", and others" } else { "" };
    let notes = [
        (draft.hidden_files > 0)
            .then(|| format!("Files that are hidden with no stand-in: {}.", draft.hidden_files)),
        (!named.is_empty()).then(|| {
            format!(
                "No participant identifiers are known for {}{more}, so outputs \
                 are not checked for theirs.",
                named.join(", ")
            )
        }),
        draft.withdraws.then(|| {
            "The model could have read some of this, so afterwards it is sent \
                 nothing from before, and earlier changes can no longer be undone."
                .to_owned()
        }),
    ];
    draft.warnings.iter().cloned().chain(notes.into_iter().flatten()).collect()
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
    held like any other files, unless you have opened them or the project.";

pub const AFTER_OPENING: &str = "Whatever the model reads is sent to its service, and cannot be taken \
    back. Open only what your data use agreement lets you share with it.";

pub const IN_QUARANTINE: &str = "The model is told only that the run is over.";

pub const WITHDRAWN: &str = "Something that the model could have read is now hidden, so it is sent \
    nothing from before, and earlier changes can no longer be undone.";

/// Who will see the output of these actions, if they are allowed.
pub fn who_sees_output(actions: &[Action]) -> &'static str {
    let real = actions.iter().filter(|action| action.tool == Tool::DataRun.name()).count();
    match real {
        0 => "The model sees the output.",
        _ if real == actions.len() => "Only you see the output, until you release it.",
        _ => "Only you see the output of a run on the real data. The model sees that of the rest.",
    }
}

pub const HELD_QUESTION: &str =
    "These look like data. Keep them from the model (recommended), or may it read them?";

pub const MARKS: &str = "Real values are marked: the lines of outputs that you released, and the levels that you kept in a stand-in.";
