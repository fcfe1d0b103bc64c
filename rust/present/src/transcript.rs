//! A session's steps, and the set that waits for review.

use heartwood_protocol::{Actor, ApprovalPolicy, Decider, EntryKind, Interface, Pending, Verdict};

use crate::{Label, Tone, data, skills};

/// A step in one line. Either part can quote a model or a file.
#[derive(Debug, PartialEq, Eq)]
pub struct Caption {
    pub tone: Tone,
    pub title: String,
    pub detail: Option<String>,
}

/// `None` for the kinds that each interface lays out in its own way, such as a reply or a diff.
pub fn caption(kind: &EntryKind) -> Option<Caption> {
    let (tone, title, detail) = match kind {
        EntryKind::Decision { verdict, actor, proven, .. } => {
            let verdict = if *verdict == Verdict::Allowed { "Allowed" } else { "Rejected" };
            let proof = if *proven { "" } else { " (unproven: there was no sandbox)" };
            (Tone::Plain, format!("{verdict} by {}{proof}", decider(actor)), None)
        }
        EntryKind::Result { quarantined: true, .. } => {
            (Tone::Caution, "In quarantine".to_owned(), Some(data::IN_QUARANTINE.to_owned()))
        }
        EntryKind::Result { sent: true, .. } => (
            Tone::Plain,
            "Sent to the database".to_owned(),
            Some(
                "It runs as a job, which you can cancel. Only you are told how it ends.".to_owned(),
            ),
        ),
        EntryKind::Undo { set, count: 0, actor } => (
            Tone::Plain,
            format!("Passed over by {}", person(actor)),
            Some(format!("No file of {set} was changed.")),
        ),
        EntryKind::Undo { set, count, actor } => {
            let files = if *count == 1 { "file or folder" } else { "files and folders" };
            (
                Tone::Plain,
                format!("Undone by {}", person(actor)),
                Some(format!("{count} {files} of {set}.")),
            )
        }
        EntryKind::JobEnded { job, state, detail, .. } => {
            (state.tone(), format!("{job} {detail}"), None)
        }
        EntryKind::Release { paths, note, actor, .. } => {
            let what = if paths.is_empty() { "Nothing released" } else { "Released" };
            let details = Some(data::first(paths))
                .filter(|it| !it.is_empty())
                .into_iter()
                .chain(note.clone());
            (
                Tone::Plain,
                format!("{what} by {}", person(actor)),
                details.reduce(|a, b| format!("{a}. {b}")),
            )
        }
        EntryKind::Planted { file, column, values } => (
            Tone::Plain,
            format!("Put its own values in the stand-in's {column}, in {file}"),
            Some(format!("{:.300}", values.join(", "))),
        ),
        EntryKind::LookedUp { table, text } => (
            Tone::Plain,
            format!("Looked up {:.100}", table.as_deref().unwrap_or("the database's tables")),
            text.as_ref().map(|text| format!("{text:.200}")),
        ),
        EntryKind::SkillLoaded { skill } => (
            Tone::Plain,
            format!("Loaded the Skill {} ({})", skill.name, skills::origin(skill.origin)),
            None,
        ),
        EntryKind::SkillRefused { error } => {
            (Tone::Caution, "A Skill was not loaded".to_owned(), Some(error.to_string()))
        }
        EntryKind::SkillWithdrawn { error, .. } => {
            (Tone::Bad, "A Skill was withdrawn".to_owned(), Some(error.to_string()))
        }
        EntryKind::Question { specialist, by_agent, .. } => {
            let who = if *by_agent { "The agent asks" } else { "You ask" };
            (Tone::Plain, format!("{who} the {}", specialist.title().to_lowercase()), None)
        }
        EntryKind::Unanswered { why } => {
            (Tone::Caution, "The specialist was not asked".to_owned(), Some(why.clone()))
        }
        EntryKind::Retry { error, attempt, attempts, wait_ms } => {
            let title =
                format!("Trying again in {} s ({attempt} of {attempts})", wait_ms.div_ceil(1000));
            (Tone::Caution, title, Some(error.to_string()))
        }
        EntryKind::Shortened => (Tone::Plain, SHORTENED.to_owned(), None),
        EntryKind::Withheld => {
            (Tone::Caution, data::WITHDRAWN.trim_end_matches('.').to_owned(), None)
        }
        EntryKind::Paused { cause } => {
            (Tone::Plain, "Paused".to_owned(), cause.as_ref().map(ToString::to_string))
        }
        EntryKind::Resumed => (Tone::Plain, "Resumed".to_owned(), None),
        EntryKind::Failure { error } => (Tone::Bad, "Failed".to_owned(), Some(error.to_string())),
        EntryKind::Message { .. }
        | EntryKind::Reply { .. }
        | EntryKind::Proposal { .. }
        | EntryKind::Started { .. }
        | EntryKind::Result { .. }
        | EntryKind::Changes { .. }
        | EntryKind::Denials { .. }
        | EntryKind::Plan { .. }
        | EntryKind::Opinion { .. } => return None,
    };
    Some(Caption { tone, title, detail })
}

const SHORTENED: &str =
    "The model's window is filling, so earlier steps are left out of what it is sent";
pub const PLAN: &str = "The agent's plan";

impl Caption {
    /// What follows the title.
    pub fn rest(&self) -> String {
        self.detail.as_ref().map_or(".".to_owned(), |detail| format!(": {detail}"))
    }
}

/// These are part of the view that follows them.
pub fn is_restated(kind: &EntryKind) -> bool {
    matches!(
        kind,
        EntryKind::Proposal { .. } | EntryKind::Paused { .. } | EntryKind::Failure { .. }
    )
}

pub fn review_heading(set: &Pending) -> String {
    match set.actions.len() {
        1 => "Review this action".to_owned(),
        count => format!("Review these {count} actions, which run in order"),
    }
}

/// An action's output, without a last line that says no more than its outcome does.
pub fn printed(output: &str) -> &str {
    output.strip_suffix("[exit status 0]").unwrap_or(output)
}

pub fn person(actor: &Actor) -> String {
    let name = actor.user.clone().unwrap_or_else(|| format!("user {}", actor.uid));
    match actor.interface {
        Interface::Terminal => format!("{name} in the terminal"),
        Interface::Python => format!("{name} in Python"),
        Interface::Web => format!("{name} in the browser"),
    }
}

pub fn decider(decider: &Decider) -> String {
    match decider {
        Decider::Person(actor) => person(actor),
        Decider::Policy { policy: ApprovalPolicy::AutoApproveLowRisk } => {
            "your setting for low-risk actions".to_owned()
        }
        Decider::Policy { policy: ApprovalPolicy::RepairCopy } => {
            "the policy for a repair's copy".to_owned()
        }
    }
}
