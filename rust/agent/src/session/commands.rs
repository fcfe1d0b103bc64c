//! What each command does to a session. One that fails has changed nothing.

use heartwood_exec::Caller;
use heartwood_models::Redactor;
use heartwood_protocol::{
    Code, Command, Digest, Event, MAX_MESSAGE_BYTES, NextStep, Outcome, Result, SetId, Specialist,
    Status, Verdict, View,
};

use super::driver::Driver;
use super::{Submitted, history, undo};
use crate::tools::aside;
use crate::turn::{Batch, Turn, TurnSetup};

const MAX_NAME_CHARS: usize = 200;
const WITHDRAWN: &str =
    "Not run: the researcher paused before this action started, and sent a new message.";

impl Driver {
    /// A command that fails has changed nothing, and its id stays unused. A repeat returns
    /// its first result, unless that is the view as it is or is still to come.
    pub(super) fn command(
        &mut self,
        Submitted { id, command, caller }: Submitted,
    ) -> Result<Option<View>> {
        let digest = Digest::of(heartwood_protocol::wire::line(&command));
        match self.ledger.command(&id) {
            Some(first) if *first == digest => {
                if let Command::Undo { set, .. } = &command {
                    undo::finish(&self.shared, &self.ledger, set)?;
                }
                return self.ledger.first_result(&self.shared, &id);
            }
            Some(_) => {
                let message =
                    format!("the command id `{id}` was already used for a different command");
                return Err(
                    Code::CommandIdReused.says(message, "give each command an id of its own")
                );
            }
            None => {}
        }
        let receipt = Event::CommandReceived {
            id,
            kind: command.kind(),
            digest,
            actor: caller.actor.clone(),
        };
        self.carry_out(command, receipt, &caller).map(|()| None)
    }

    fn carry_out(&mut self, command: Command, receipt: Event, caller: &Caller) -> Result<()> {
        let goes_on =
            matches!(command, Command::Allow { .. } | Command::Reject { .. } | Command::Resume);
        let asks = matches!(command, Command::Prompt { .. } | Command::Consult { .. });
        let has_work = self.ledger.view().pending.is_some() || matches!(command, Command::Resume);
        let has_ended_past = (goes_on || asks) && self.seal_or_withhold()?;
        if has_ended_past && goes_on && has_work {
            return self.ledger.commit(vec![receipt]);
        }
        let status = self.ledger.view().status;
        match command {
            Command::Prompt { text } => self.prompt(receipt, &text, caller),
            Command::Allow { set } => self.decide(receipt, set, Verdict::Allowed, None, caller),
            Command::Reject { set, reason } => {
                self.decide(receipt, set, Verdict::Rejected, reason, caller)
            }
            Command::Pause { now } if status == Status::Running => {
                // The researcher's stop takes effect even if it cannot be recorded.
                self.turn.pause(now, None);
                self.ledger.commit(vec![receipt])
            }
            Command::Resume
                if matches!(status, Status::Paused | Status::Failed) || self.turn.is_pausing() =>
            {
                let setup = self.set_up_turn(caller, false)?;
                self.ledger.commit(vec![receipt, Event::Resumed])?;
                self.turn.setup = Some(setup);
                self.turn.cancel_pause();
                Ok(())
            }
            // Nothing to do, but the id is spent, so that a late repeat cannot act on a later turn.
            Command::Pause { .. } | Command::Resume if self.ledger.view().updated_at.is_some() => {
                self.ledger.commit(vec![receipt])
            }
            Command::Pause { .. } | Command::Resume => Ok(()),
            Command::Undo { set, skip_edited, pass_over } => undo::carry_out(
                &self.shared,
                &mut self.ledger,
                receipt,
                set,
                skip_edited,
                pass_over,
                caller.actor.clone(),
            ),
            Command::Consult { specialist, question } => {
                self.consult(receipt, specialist, &question, caller)
            }
            Command::Rename { name } => {
                self.ledger.commit(vec![receipt, Event::Renamed { name: session_name(&name)? }])
            }
        }
    }

    /// Says whether the session's past has ended. That stands even if the command then fails.
    pub(super) fn seal_or_withhold(&mut self) -> Result<bool> {
        let ended = if self.is_running() {
            None
        } else {
            history::seal_or_withhold(&self.shared, &mut self.ledger)?
        };
        if ended.is_some() {
            // Its scratch folder goes with it.
            self.turn = Turn::default();
        }
        Ok(ended == Some(true))
    }

    fn decide(
        &mut self,
        receipt: Event,
        set: Option<SetId>,
        verdict: Verdict,
        reason: Option<String>,
        caller: &Caller,
    ) -> Result<()> {
        let setup = self.set_up_turn(caller, false)?;
        let reason = reason.filter(|reason| !reason.trim().is_empty());
        let reason = reason.map(|reason| message(&reason, &setup.runner.redactor())).transpose()?;
        let approved =
            self.ledger.decide(receipt, set.as_ref(), verdict, reason, caller.actor.clone())?;
        (self.turn.batch, self.turn.setup) = (Batch::new(approved), Some(setup));
        Ok(())
    }

    fn prompt(&mut self, receipt: Event, text: &str, caller: &Caller) -> Result<()> {
        let status = self.ledger.view().status;
        if status == Status::WaitingForReview {
            return Err(Code::WrongState.says(
                "actions are waiting for your review, so this message was not sent",
                NextStep::Decide,
            ));
        }
        let setup = self.set_up_turn(caller, status != Status::Running)?;
        // Someone who pauses and then writes has thought again, so the rest of the set lapses.
        let withdraws = status == Status::Paused || self.turn.is_pausing();
        let withdrawn =
            self.turn.batch.waiting().filter(|_| withdraws).map(|action| Event::ActionFinished {
                action,
                outcome: Outcome::NotRun,
                output: WITHDRAWN.to_owned(),
                invented: false,
            });
        let message = Event::UserMessage { text: message(text, &setup.runner.redactor())? };
        let unasked = self.unasked().filter(|_| withdraws || status == Status::Failed);
        self.ledger.commit(
            [receipt].into_iter().chain(withdrawn).chain(unasked).chain([message]).collect(),
        )?;
        if withdraws {
            self.turn.batch = Batch::default();
            self.turn.cancel_pause();
        }
        // Guidance leaves a running set with the environment that it was allowed in.
        if withdraws || status != Status::Running {
            self.turn.setup = Some(setup);
        }
        Ok(())
    }

    fn consult(
        &mut self,
        receipt: Event,
        specialist: Specialist,
        question: &str,
        caller: &Caller,
    ) -> Result<()> {
        if self.is_running() || self.ledger.conversation().is_working() {
            return Err(Code::WrongState.says(
                "the session is in the middle of a turn, so the specialist was not asked",
                "let the turn finish, or tell the agent to consult the specialist",
            ));
        }
        let setup = self.set_up_turn(caller, true)?;
        let question = setup.runner.redactor().text(aside::question(question)?);
        let asked = Event::SpecialistAsked { specialist, question, call: None };
        self.ledger.commit([receipt].into_iter().chain(self.unasked()).chain([asked]).collect())?;
        self.turn.setup = Some(setup);
        Ok(())
    }

    /// Drops the questions that a pause or a failure left unanswered.
    fn unasked(&self) -> impl Iterator<Item = Event> {
        let dropped = |_| Event::ConsultationDropped { why: "the researcher moved on".to_owned() };
        self.ledger.conversation().consultations().iter().map(dropped)
    }

    pub(super) fn set_up_turn(&self, caller: &Caller, is_new_turn: bool) -> Result<TurnSetup> {
        TurnSetup::new(&self.shared, &caller.handover, self.turn.setup.as_ref(), is_new_turn)
    }
}

pub(super) fn message(text: &str, redactor: &Redactor) -> Result<String> {
    if text.trim().is_empty() {
        Err(Code::BadInput.says("the message is empty", "say what you would like done"))
    } else if text.len() > MAX_MESSAGE_BYTES {
        Err(heartwood_protocol::wire::too_long())
    } else {
        Ok(redactor.text(text))
    }
}

fn session_name(name: &str) -> Result<String> {
    let name = name.trim();
    if (1..=MAX_NAME_CHARS).contains(&name.chars().count()) && !name.contains(char::is_control) {
        return Ok(name.to_owned());
    }
    Err(Code::BadInput
        .says("that cannot be a session's name", "use one line of 1 to 200 characters"))
}
