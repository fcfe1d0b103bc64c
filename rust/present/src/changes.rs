//! What actions changed, and what an undo would do.

use heartwood_protocol::{ActionId, Change, UndoPlan, UndoStep};

pub const FETCHES: &str =
    "opening this in JupyterLab fetches an address from the internet: read it as text first";

pub const BLOCKED: &str = "Undoing these changes would lose later work. If you keep them for good, \
    the next undo reaches the changes before.";

pub fn author(change: &Change) -> String {
    match change.action {
        ActionId::REPAIR => "Applied repair".to_owned(),
        ActionId(number) => format!("Action {number}"),
    }
}

/// What the researcher has to know of it, in words.
pub fn flags(change: &Change) -> Vec<&'static str> {
    let flags = [
        (change.runs_later, "other programs run this outside the sandbox: read it first"),
        (change.fetches, FETCHES),
        (!change.restorable, "undo has no copy"),
    ];
    flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)).collect()
}

/// How many names an undo's plan lists under one heading.
pub const NAMED: usize = 30;

/// Whatever is flagged comes first, and is never left out.
pub fn first(changes: &[Change], most: usize) -> &[Change] {
    let flagged = changes.iter().filter(|change| !flags(change).is_empty()).count();
    &changes[..changes.len().min(flagged.max(most))]
}

/// The plan's files under what would become of them, the gravest first.
pub fn undo_sections(plan: &UndoPlan) -> Vec<(UndoStep, Vec<&str>)> {
    use UndoStep::*;
    let section = |step| {
        let items = plan.files.iter().filter(|item| item.step == step);
        (step, Vec::from_iter(items.map(|item| item.path.as_str())))
    };
    let sections = [NotKept, Restore, Remove, MayBeOnlyCopy, Edited, Uncertain].map(section);
    sections.into_iter().filter(|(_, paths)| !paths.is_empty()).collect()
}
