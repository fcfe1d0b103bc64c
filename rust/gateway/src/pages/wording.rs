//! The page's words for the protocol's values.

use heartwood_protocol::jobs::JobState;
use heartwood_protocol::repair::Lane;
use heartwood_protocol::skills::SkillOrigin;
use heartwood_protocol::visibility::SeesState;
use heartwood_protocol::{
    Actor, ChangeKind, Code, CredentialBoundary, Decider, Diagnostic, Interface, Outcome,
    PlanStatus, Platform, ReviewMode, Risk, SandboxTier, Status,
};

pub(super) trait Worded {
    fn words(&self) -> &'static str;

    /// The class that colours it: `good`, `caution`, `bad` or `plain`.
    fn tone(&self) -> &'static str;
}

macro_rules! worded {
    ($($kind:ident { $($variant:ident => $tone:ident $words:literal,)+ })+) => {$(
        impl Worded for $kind {
            fn words(&self) -> &'static str {
                match self { $(Self::$variant => $words,)+ }
            }

            fn tone(&self) -> &'static str {
                match self { $(Self::$variant => stringify!($tone),)+ }
            }
        }
    )+};
}

worded! {
    Risk {
        Low => good "Low risk",
        Medium => caution "Medium risk",
        High => bad "High risk",
    }
    Outcome {
        Succeeded => good "Done",
        Failed => bad "Failed",
        NotRun => caution "Not run",
        Unknown => caution "Outcome unknown",
    }
    Status {
        Idle => plain "Ready",
        Running => good "Working",
        WaitingForReview => caution "Waiting for your review",
        Paused => plain "Paused",
        Failed => bad "Stopped by an error",
    }
    Lane {
        Green => good "Green lane",
        Amber => caution "Amber lane",
        Red => bad "Red lane",
    }
    JobState {
        Queued => plain "Queued",
        Running => good "Running",
        Succeeded => good "Done",
        Failed => bad "Failed",
        Cancelled => caution "Cancelled",
        OutcomeUnknown => caution "Outcome unknown",
    }
    ChangeKind {
        Made => good "Made",
        Changed => plain "Changed",
        Removed => bad "Removed",
    }
    SandboxTier {
        Namespaces => plain "on (namespaces)",
        Supervised => plain "on (supervised)",
        None => bad "none",
    }
    CredentialBoundary {
        CredentialFree => plain "none in use",
        ApplicationScrubbed => caution "not isolated",
        SandboxIsolated => plain "isolated",
        PlatformIsolated => plain "held by the platform",
    }
    ReviewMode {
        AskEveryTime => plain "every action",
        AutoApproveLowRisk => caution "all but low risk",
    }
    SeesState {
        Guarded => good "Guarded",
        PartlyOpen => caution "Partly open",
        Open => caution "Open",
        Unprotected => bad "No sandbox",
        Approved => caution "Approved",
        Exposed => bad "Controlled",
    }
    PlanStatus {
        Todo => plain "to do",
        InProgress => caution "in progress",
        Done => good "done",
    }
    SkillOrigin {
        Bundled => plain "Bundled",
        Signed => good "Signed",
        Local => caution "Unreviewed",
    }
    Platform {
        Generic => plain "A workstation or cluster",
        Terra => plain "Terra",
        Carina => plain "Carina",
    }
}

pub(super) fn person(actor: &Actor) -> String {
    let name = actor.user.clone().unwrap_or_else(|| format!("user {}", actor.uid));
    match actor.interface {
        Interface::Terminal => format!("{name} in the terminal"),
        Interface::Python => format!("{name} in Python"),
        Interface::Web => format!("{name} in the browser"),
    }
}

pub(super) fn decider(decider: &Decider) -> String {
    match decider {
        Decider::Person(actor) => person(actor),
        Decider::Policy { policy } => policy.words().to_owned(),
    }
}

/// A message is a clause, and the page shows it as a sentence.
pub(super) fn sentence(clause: &str) -> String {
    let mut characters = clause.chars();
    let first = characters.next().map(|first| first.to_uppercase().to_string()).unwrap_or_default();
    first + characters.as_str() + if clause.ends_with(['.', '?']) { "" } else { "." }
}

/// The service's hints name commands. Where the page has a control for the same, this names that.
pub(super) fn hint(error: &Diagnostic) -> String {
    let own = match error.code {
        Code::KeyMissing | Code::KeyMalformed | Code::ModelRefusedKey
            if error.hint.contains("heartwood setup") =>
        {
            "Enter a working key under Settings, then try again."
        }
        _ if error.hint.contains("models sign-in") => "Sign in under Settings, then try again.",
        Code::ModelRefusedRequest if error.hint.contains("heartwood setup") => {
            "Under Settings, check the model's name and its address, which often ends in /v1. If the \
             model has no tool support, set tool calls to text."
        }
        Code::ModelUnavailable if error.hint.contains("heartwood doctor") => {
            "Check that the model is running at the address under Settings, then try again."
        }
        Code::ContextFull => "Start a new session, or give the model a larger window.",
        Code::NotSetUp
        | Code::Unconfirmed
        | Code::PythonState
        | Code::NoModel
        | Code::OtherHost => "Reload this page to see what is needed.",
        Code::WrongState if error.hint.contains("specialist") => "",
        Code::NoSuchData if error.hint.contains("`heartwood") => {
            "The Data panel shows what there is."
        }
        Code::DataUnhidden if error.hint.contains("data add") => {
            "Under Data, declare it again under the same name, or remove it if it is gone."
        }
        Code::DataUnhidden if error.hint.contains("data open") => {
            "If the model may read everything here, open the whole project under Data."
        }
        Code::CannotDeclare if error.hint.contains("data list") => {
            "Give its path within the project."
        }
        Code::JobsRunning => "Try again when they have ended, or cancel them under Jobs.",
        Code::NoSuchJob => "The list under Jobs shows those that there are.",
        Code::NoSuchSkill => "The list under Skills shows those that there are.",
        Code::WrongState => "This page shows where the session stands now.",
        Code::NoSuchSession => "A session has a record from its first message on.",
        Code::NothingToUndo => "Changes lists what can still be undone.",
        Code::EditedSince => "Choose Undo again to see what can still be put back.",
        Code::SessionBusy if error.hint.contains(" pause") => "Pause it first.",
        Code::ServiceGone => "Nothing that was recorded is lost.",
        Code::Stuck => "Tell it what to try instead, or let it go on.",
        Code::OutcomeUnknown => {
            "When you resume, the agent is told, and can check what the action left behind."
        }
        Code::BroadRoot => {
            "The agent can work anywhere in a project, so give the analysis a folder of its own."
        }
        Code::ModelAbsent => "Download it, import it or choose another under Local model.",
        Code::RuntimeMissing => "Install it under Local model.",
        Code::NeedsAllocation | Code::AllocationEnded => {
            "Start the model under Local model, which shows the request to Slurm."
        }
        Code::DoesNotFit | Code::NoRoom => {
            "Choose a smaller model. The list under Local model shows what fits."
        }
        Code::ModelsBusy => "Wait for it, or stop it under Local model.",
        Code::EntriesLost => {
            "Put the newer record back if you have it. If you restored a backup, this is expected."
        }
        Code::NestedProject => "One project cannot lie inside another.",
        _ => "",
    };
    if !own.is_empty() {
        return own.to_owned();
    }
    // The button below the message does that.
    match error
        .hint
        .rsplit_once("run `heartwood")
        .filter(|(_, command)| command.contains(" resume`"))
    {
        Some(("", _)) => String::new(),
        Some((first, _)) => {
            sentence(first.trim_end().trim_end_matches(", then").trim_end_matches(", or"))
        }
        None => {
            let hint =
                error.hint.replace("run `heartwood skills refresh`", "choose Check for updates");
            sentence(&hint.replace("run `heartwood", "in a terminal, run `heartwood"))
        }
    }
}

pub(super) fn is_loss(error: &Diagnostic) -> bool {
    error.code == Code::EntriesLost
}

pub(super) fn is_about_local_model(error: Option<&Diagnostic>) -> bool {
    let families = ["HW-MODEL-", "HW-RUNTIME-", "HW-SLURM-"];
    error.is_some_and(|error| families.iter().any(|family| error.code.as_str().starts_with(family)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_names_no_command_that_the_page_has_a_button_for() {
        let worded = |text| hint(&Code::ModelRateLimit.says("", text));
        assert_eq!(
            worded("wait a little, then run `heartwood --session-id a resume`"),
            "Wait a little."
        );
        assert_eq!(worded("run `heartwood resume` to go on"), "");
        assert_eq!(worded("run `heartwood doctor`"), "In a terminal, run `heartwood doctor`.");
    }
}
