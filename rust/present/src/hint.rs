//! A failure's next step, where a command line is not the way to take it.

use heartwood_protocol::{Code, Diagnostic, NextStep, SessionId, join_steps};

use crate::text::sentence;

/// The part of the page where a step is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Panel {
    pub id: &'static str,
    pub title: &'static str,
}

pub const SETTINGS: Panel = Panel { id: "settings", title: "Settings" };
const DATA: Panel = Panel { id: "data", title: "Data" };
const JOBS: Panel = Panel { id: "jobs", title: "Jobs" };
const LOCAL: Panel = Panel { id: "local", title: "Local model" };
const SKILLS: Panel = Panel { id: "skills", title: "Skills" };

pub fn needs_key(error: &Diagnostic) -> bool {
    matches!(error.code, Code::KeyMissing | Code::KeyMalformed | Code::ModelRefusedKey)
}

/// In the terminal's conversation.
pub fn in_conversation(error: &Diagnostic, session: &SessionId) -> String {
    if needs_key(error) {
        return "type /exit, run `heartwood` again with a working key, then type /resume"
            .to_owned();
    }
    join_steps(&error.steps(), |step| match step {
        NextStep::Resume { purpose } => format!("type /resume{purpose}"),
        other => other.on_command_line(&session.command()),
    })
}

pub fn on_page(error: &Diagnostic) -> String {
    let clause =
        by_code(error.code).map_or_else(|| join_steps(&error.steps(), step_on_page), str::to_owned);
    if clause.is_empty() { clause } else { sentence(&clause) }
}

/// The panel that the page offers a button for.
pub fn panel(error: &Diagnostic) -> Panel {
    let by_step = error.next.iter().find_map(|step| match step {
        NextStep::ListData
        | NextStep::ListHeld
        | NextStep::DeclareAgain { .. }
        | NextStep::OpenProject => Some(DATA),
        NextStep::RefreshSkills => Some(SKILLS),
        _ => None,
    });
    by_step.unwrap_or(match error.code.family() {
        "MODEL" | "RUNTIME" | "SLURM" => LOCAL,
        "JOB" => JOBS,
        _ => SETTINGS,
    })
}

fn step_on_page(step: &NextStep) -> String {
    match step {
// Advice may name any command.
NextStep::Advice { text } => return text.replace("run `heartwood", "in a terminal, run `heartwood"),
// There is a button for it below the message.
NextStep::Resume { .. } | NextStep::Or => "",
NextStep::Pause { .. } => "pause it first",
NextStep::Decide | NextStep::ShowStatus => "this page shows where the session stands now",
NextStep::Reopen => "try again",
NextStep::EnterKey { .. } | NextStep::ReplaceKey => "enter a working key under Settings, then try again",
NextStep::SignIn => "sign in under Settings, then try again",
NextStep::CheckAddress | NextStep::CheckToolCalls => "under Settings, check the model's name and its address, which often ends in /v1. If the \
             model has no tool support, set tool calls to text",
NextStep::CheckModelRuns => "check that the model is running at the address under Settings, then try again",
NextStep::ListData => "the Data panel shows what there is",
NextStep::ListHeld => "give its path within the project",
NextStep::DeclareAgain { .. } => "under Data, declare it again under the same name, or remove it if it is gone",
NextStep::OpenProject => "if the model may read everything here, open the whole project under Data",
NextStep::RefreshSkills => "choose Check for updates",
}.to_owned()
}

/// Failures whose code alone says what to do on the page.
fn by_code(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::ContextFull => "start a new session, or give the model a larger window",
        Code::NotSetUp
        | Code::Unconfirmed
        | Code::PythonState
        | Code::NoModel
        | Code::OtherHost => "reload this page to see what is needed",
        Code::JobsRunning => "try again when they have ended, or cancel them under Jobs",
        Code::NoSuchJob => "the list under Jobs shows those that there are",
        Code::NoSuchSkill => "the list under Skills shows those that there are",
        Code::NoSuchSession => "a session has a record from its first message on",
        Code::NothingToUndo => "Changes lists what can still be undone",
        Code::EditedSince => "choose Undo again to see what can still be put back",
        Code::ServiceGone => "nothing that was recorded is lost",
        Code::Stuck => "tell it what to try instead, or let it go on",
        Code::OutcomeUnknown => {
            "when you resume, the agent is told, and can check what the action left behind"
        }
        Code::BroadRoot => {
            "the agent can work anywhere in a project, so give the analysis a folder of its own"
        }
        Code::ModelAbsent => "download it, import it or choose another under Local model",
        Code::RuntimeMissing => "install it under Local model",
        Code::NeedsAllocation | Code::AllocationEnded => {
            "start the model under Local model, which shows the request to Slurm"
        }
        Code::DoesNotFit | Code::NoRoom => {
            "choose a smaller model. The list under Local model shows what fits"
        }
        Code::ModelsBusy => "wait for it, or stop it under Local model",
        Code::EntriesLost => {
            "put the newer record back if you have it. If you restored a backup, this is expected"
        }
        Code::NestedProject => "one project cannot lie inside another",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_interface_words_the_same_steps_in_its_own_terms() {
        let session: SessionId = "a".parse().unwrap();
        let error = Code::ModelRateLimit.says("", "wait a little").then(NextStep::resume(""));
        let error = error.for_command(&session.command());
        assert_eq!(error.hint, "wait a little, then run `heartwood --session-id a resume`");
        assert_eq!(in_conversation(&error, &session), "wait a little, then type /resume");
        assert_eq!(on_page(&error), "Wait a little.");
        assert_eq!(on_page(&error.clone().instead(NextStep::resume(" to go on"))), "");
        assert_eq!(
            on_page(&error.instead("run `heartwood doctor`")),
            "In a terminal, run `heartwood doctor`."
        );
    }

    #[test]
    fn a_step_decides_the_button_and_its_words_do_not() {
        let typed = Code::DataUnhidden.says("", "look").or(NextStep::OpenProject);
        assert_eq!(panel(&typed), DATA);
        assert_eq!(panel(&Code::DataUnhidden.says("", typed.hint)), SETTINGS);
        assert_eq!(panel(&Code::RuntimeMissing.says("", "")), LOCAL);
    }

    #[test]
    fn a_hint_that_was_stored_as_text_still_names_its_session() {
        let stored = Code::TurnCutShort.says("", "run `heartwood resume` to go on");
        assert_eq!(
            stored.for_command("heartwood --session-id a").hint,
            "run `heartwood --session-id a resume` to go on"
        );
    }
}
