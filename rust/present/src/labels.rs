//! The word or two that stands for a value, and how it is coloured.

use std::fmt;

use heartwood_protocol::checks::Verdict;
use heartwood_protocol::jobs::JobState;
use heartwood_protocol::local::Evidence;
use heartwood_protocol::repair::{Lane, RepairOutcome};
use heartwood_protocol::skills::SkillOrigin;
use heartwood_protocol::visibility::SeesState;
use heartwood_protocol::{
    ChangeKind, CredentialBoundary, Outcome, PlanStatus, Platform, ReviewMode, Risk, SandboxTier,
    Status, UndoStep,
};

pub trait Label {
    fn words(&self) -> &'static str;
    fn tone(&self) -> Tone;
}

/// It is displayed as the page's class for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Good,
    Caution,
    Bad,
}

impl fmt::Display for Tone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Caution => "caution",
            Self::Bad => "bad",
        })
    }
}

macro_rules! labels {
    ($($kind:ident { $($variant:ident => $tone:ident $words:literal,)+ })+) => {$(
        impl Label for $kind {
            fn words(&self) -> &'static str {
                match self { $(Self::$variant => $words,)+ }
            }

            fn tone(&self) -> Tone {
                match self { $(Self::$variant => Tone::$tone,)+ }
            }
        }
    )+};
}

labels! {
    Risk {
        Low => Good "Low risk",
        Medium => Caution "Medium risk",
        High => Bad "High risk",
    }
    Verdict {
        Findings => Bad "Findings",
        Clear => Good "Clear",
        Unexamined => Caution "Unexamined",
    }
    Outcome {
        Succeeded => Good "Done",
        Failed => Bad "Failed",
        NotRun => Caution "Not run",
        Unknown => Caution "Outcome unknown",
    }
    Status {
        Idle => Plain "Ready",
        Running => Good "Working",
        WaitingForReview => Caution "Waiting for your review",
        Paused => Plain "Paused",
        Failed => Bad "Stopped by an error",
    }
    Lane {
        Green => Good "Green lane",
        Amber => Caution "Amber lane",
        Red => Bad "Red lane",
    }
    JobState {
        Queued => Plain "Queued",
        Running => Good "Running",
        Succeeded => Good "Done",
        Failed => Bad "Failed",
        Cancelled => Caution "Cancelled",
        OutcomeUnknown => Caution "Outcome unknown",
    }
    ChangeKind {
        Made => Good "Made",
        Changed => Plain "Changed",
        Removed => Bad "Removed",
    }
    SandboxTier {
        Namespaces => Plain "on (namespaces)",
        Supervised => Plain "on (supervised)",
        None => Bad "none",
    }
    CredentialBoundary {
        CredentialFree => Plain "none in use",
        ApplicationScrubbed => Caution "not isolated",
        SandboxIsolated => Plain "isolated",
        PlatformIsolated => Plain "held by the platform",
    }
    ReviewMode {
        AskEveryTime => Plain "every action",
        AutoApproveLowRisk => Caution "all but low risk",
    }
    SeesState {
        Guarded => Good "Guarded",
        PartlyOpen => Caution "Partly open",
        Open => Caution "Open",
        Unprotected => Bad "No sandbox",
        Approved => Caution "Approved",
        Exposed => Bad "Controlled",
    }
    PlanStatus {
        Todo => Plain "to do",
        InProgress => Caution "in progress",
        Done => Good "done",
    }
    SkillOrigin {
        Bundled => Plain "Bundled",
        Signed => Good "Signed",
        Local => Caution "Unreviewed",
    }
    Platform {
        Generic => Plain "A workstation or cluster",
        Terra => Plain "Terra",
        Verily => Plain "Verily Workbench",
        Carina => Plain "Carina",
    }
    RepairOutcome {
        Queued => Plain "Queued",
        Running => Good "Running",
        NeedsApproval => Caution "Needs your approval",
        Refused => Bad "Refused",
        Failed => Bad "Failed",
        Proposed => Good "Ready for review",
        Applied => Plain "Applied",
    }
    Evidence {
        RunByUs => Good "run by us",
        ReportedByOthers => Plain "reported by others",
        Untested => Caution "untested",
    }
    UndoStep {
        NotKept => Bad "CANNOT be restored: there is no copy, as for a file that is too large or holds the key",
        Restore => Plain "Put back as it was",
        Remove => Plain "Removed, since the actions made it",
        MayBeOnlyCopy => Caution "Kept, since it may be all that is left of what cannot be restored",
        Edited => Caution "Left alone, since it has changed again",
        Uncertain => Caution "Left alone, since you, a job or another session may have changed it at the same time",
    }
}
