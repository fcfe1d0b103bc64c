//! One open session: it takes commands one at a time, on a thread of its own.
//!
//! Commits and previews block, on cluster storage sometimes for seconds. A thread each keeps that
//! from holding up any other session or client.

use std::sync::Arc;
use std::thread::JoinHandle;

use heartwood_models::Redactor;
use heartwood_protocol::notice::Notice;
use heartwood_protocol::{
    Actor, Change, Code, Command, CommandId, Diagnostic, Digest, Event, Handover,
    MAX_MESSAGE_BYTES, NextStep, Outcome, Result, SessionId, SetId, Specialist, Status, UndoPlan,
    Verdict, View,
};
use tokio::sync::mpsc;

use crate::audience::{ReplyTo, Subscriber};
use crate::batch::Batch;
use crate::equipment::Equipment;
use crate::ledger::{Ledger, cut_short};
use crate::shared::Running;
use crate::turn::Turn;
use crate::waiting::block_on;
use crate::{Shared, data, jobs, specialist, undo};

const MAX_NAME_CHARS: usize = 200;
const WITHDRAWN: &str =
    "Not run: the researcher paused before this action started, and sent a new message.";

/// Who sent a command, as the service found, and what they handed over.
#[derive(Clone)]
pub struct Caller {
    pub actor: Actor,
    pub handover: Handover,
}

/// A command, with its id and its sender.
pub struct Submitted {
    pub id: CommandId,
    pub command: Command,
    pub caller: Caller,
}

/// What a session's thread is asked, and where the answer goes.
pub enum Order {
    Command(Box<Submitted>, ReplyTo<()>),
    Follow(Box<Submitted>, Subscriber<View>),
    View(ReplyTo<View>),
    Watch(Subscriber<()>),
    PlanUndo(ReplyTo<UndoPlan>),
    /// To all files, or to one.
    Changes(Option<String>, ReplyTo<Vec<Change>>),
    /// Closes the session, unless a turn is running.
    Close(ReplyTo<()>),
}

impl Order {
    pub fn refuse(self, error: Diagnostic) {
        match self {
            Self::Command(_, reply)
            | Self::Watch(Subscriber { reply, .. })
            | Self::Close(reply) => drop(reply.send(Err(error))),
            Self::Follow(_, Subscriber { reply, .. }) | Self::View(reply) => {
                drop(reply.send(Err(error)))
            }
            Self::PlanUndo(reply) => drop(reply.send(Err(error))),
            Self::Changes(_, reply) => drop(reply.send(Err(error))),
        }
    }
}

/// A handle on a session's thread. Dropping it stops the turn and closes the session.
pub struct Session {
    inbox: mpsc::UnboundedSender<Order>,
}

struct Worker {
    shared: Arc<Shared>,
    ledger: Ledger,
    turn: Turn,
    running: Option<Running>,
}

impl Session {
    /// Opens the session for a first order, which is refused if it cannot be opened. The thread is
    /// returned so that the service can wait for its last commit.
    pub fn open(
        shared: Arc<Shared>,
        id: SessionId,
        first: Order,
    ) -> Option<(Self, JoinHandle<()>)> {
        let (inbox, orders) = mpsc::unbounded_channel();
        let (hand_over, handed) = std::sync::mpsc::channel();
        let thread = std::thread::Builder::new().name("session".into());
        match thread.spawn(move || {
            if let Ok(orders) = handed.recv() {
                attend(shared, &id, orders);
            }
        }) {
            Ok(thread) => {
                let _ = (inbox.send(first), hand_over.send(orders));
                Some((Self { inbox }, thread))
            }
            Err(error) => {
                first.refuse(Code::CannotStartService.says(
                    format!("cannot open the session: {error}"),
                    "run `heartwood stop` to close the other sessions, then try again",
                ));
                None
            }
        }
    }

    /// Gives the order back if the session has closed. Opening it again recovers it.
    pub fn send(&self, order: Order) -> Result<(), Order> {
        self.inbox.send(order).map_err(|unsent| unsent.0)
    }
}

/// The life of a session's thread. The orders that are left at its end are refused.
fn attend(shared: Arc<Shared>, id: &SessionId, mut orders: mpsc::UnboundedReceiver<Order>) {
    let ended = block_on(async {
        let ledger = Ledger::open(&shared, id)?;
        let mut worker = Worker { shared, ledger, turn: Turn::default(), running: None };
        let ended = worker.serve(&mut orders).await;
        orders.close();
        ended.inspect_err(|error| worker.ledger.subscribers.dismiss(error))
    });
    orders.close();
    let why = ended.flatten().err().unwrap_or_else(closed);
    while let Ok(order) = orders.try_recv() {
        order.refuse(why.clone());
    }
}

fn closed() -> Diagnostic {
    Code::SessionBusy.says("the session was closed or deleted just now", NextStep::Reopen)
}

impl Worker {
    /// Fails when a step of the turn cannot be recorded. The work is then dropped, which ends a
    /// running action, and the next opening settles the record as it would after a crash.
    async fn serve(&mut self, orders: &mut mpsc::UnboundedReceiver<Order>) -> Result<()> {
        loop {
            tokio::select! {
                biased;
                order = orders.recv() => match order {
                    None => return self.wind_down().await,
                    Some(Order::Close(reply)) if self.running.is_none() => {
                        orders.close();
                        let _ = reply.send(Ok(()));
                        return Err(closed());
                    }
                    Some(order) => {
                        self.take_up_jobs()?;
                        self.obey(order)?
                    },
                },
                news = self.turn.news() => {
                    self.turn.take(news, &mut self.ledger)?;
                    // Only a reply brings a set up for review, and the turn then has no more news.
                    if let Some(set) = &self.ledger.view().pending {
                        let _ = self.shared.notices.send(Notice::ReviewWaiting { id: set.id.clone() });
                    }
                }
            }
            self.take_up_jobs()?;
            self.turn.advance(&mut self.ledger)?;
            self.running = self.is_running().then(|| self.shared.begin_turn());
        }
    }

    async fn wind_down(&mut self) -> Result<()> {
        if self.is_running() {
            self.turn
                .pause(true, Some(cut_short("Heartwood was stopped in the middle of this turn")));
            self.turn.advance(&mut self.ledger)?;
        }
        while self.is_running() {
            let news = self.turn.news().await;
            self.turn.take(news, &mut self.ledger)?;
            self.turn.advance(&mut self.ledger)?;
        }
        Ok(())
    }

    fn take_up_jobs(&mut self) -> Result<()> {
        jobs::take_up(&self.shared, &mut self.ledger, self.turn.equipment.is_some())
    }

    fn is_running(&self) -> bool {
        self.ledger.view().status == Status::Running
    }

    fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::View(reply) => self.answer(reply, Ok(self.ledger.view().clone())),
            Order::Watch(watcher) => {
                self.ledger.watch(watcher);
                Ok(())
            }
            Order::PlanUndo(reply) => self.answer(reply, undo::plan(&self.shared, &self.ledger)),
            Order::Changes(path, reply) => {
                let session = &self.ledger.view().session_id;
                self.answer(
                    reply,
                    self.shared.with_tracker(|tracker| tracker.changes(session, path.as_deref())),
                )
            }
            Order::Close(reply) => self.answer(
                reply,
                Err(Code::SessionBusy.says(
                    "the session is in the middle of a turn",
                    NextStep::Pause { now: false },
                )),
            ),
            Order::Command(submitted, reply) => {
                let done = self.command(*submitted);
                self.answer(reply, done.map(drop))
            }
            Order::Follow(submitted, follower) => match self.command(*submitted).transpose() {
                Some(ended) => self.answer(follower.reply, ended),
                None => {
                    self.ledger.follow(follower);
                    Ok(())
                }
            },
        }
    }

    /// Fails if the session has to be opened anew.
    fn answer<T>(&self, reply: ReplyTo<T>, answer: Result<T>) -> Result<()> {
        let answer =
            answer.map_err(|error| error.for_command(&self.ledger.view().session_id.command()));
        // The file may be mended or restored, which only a fresh opening would notice.
        let is_unwritable = |error: &&Diagnostic| {
            matches!(error.code, Code::CannotRecord | Code::DamagedRecord) && !self.is_running()
        };
        let fault = answer.as_ref().err().filter(is_unwritable).cloned();
        let _ = reply.send(answer);
        fault.map_or(Ok(()), Err)
    }

    /// A command that fails has changed nothing, and its id stays unused. A repeat returns
    /// its first result, unless that is the view as it is or is still to come.
    fn command(&mut self, Submitted { id, command, caller }: Submitted) -> Result<Option<View>> {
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
        let has_ended_past = (goes_on || asks) && self.meet_data()?;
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
                let equipment = self.equip(caller, false)?;
                self.ledger.commit(vec![receipt, Event::Resumed])?;
                self.turn.equipment = Some(equipment);
                self.turn.cancel_pause();
                Ok(())
            }
            // Nothing to do, but the id is spent, so that a late repeat cannot act on a later turn.
            Command::Pause { .. } | Command::Resume if self.ledger.view().updated_at.is_some() => {
                self.ledger.commit(vec![receipt])
            }
            Command::Pause { .. } | Command::Resume => Ok(()),
            Command::Undo { set, skip_edited } => undo::carry_out(
                &self.shared,
                &mut self.ledger,
                receipt,
                set,
                skip_edited,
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
    fn meet_data(&mut self) -> Result<bool> {
        let ended =
            if self.is_running() { None } else { data::meet(&self.shared, &mut self.ledger)? };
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
        let equipment = self.equip(caller, false)?;
        let reason = reason.filter(|reason| !reason.trim().is_empty());
        let reason =
            reason.map(|reason| message(&reason, &equipment.runner.redactor())).transpose()?;
        let approved =
            self.ledger.decide(receipt, set.as_ref(), verdict, reason, caller.actor.clone())?;
        (self.turn.batch, self.turn.equipment) = (Batch::new(approved), Some(equipment));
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
        let equipment = self.equip(caller, status != Status::Running)?;
        // Someone who pauses and then writes has thought again, so the rest of the set lapses.
        let withdraws = status == Status::Paused || self.turn.is_pausing();
        let withdrawn = self.turn.batch.waiting().filter(|_| withdraws).map(|action| {
            Event::ActionFinished { action, outcome: Outcome::NotRun, output: WITHDRAWN.to_owned() }
        });
        let message = Event::UserMessage { text: message(text, &equipment.runner.redactor())? };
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
            self.turn.equipment = Some(equipment);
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
        let equipment = self.equip(caller, true)?;
        let question = equipment.runner.redactor().text(specialist::question(question)?);
        let asked = Event::SpecialistAsked { specialist, question, call: None };
        self.ledger.commit([receipt].into_iter().chain(self.unasked()).chain([asked]).collect())?;
        self.turn.equipment = Some(equipment);
        Ok(())
    }

    /// Drops the questions that a pause or a failure left unanswered.
    fn unasked(&self) -> impl Iterator<Item = Event> {
        let dropped = |_| Event::ConsultationDropped { why: "the researcher moved on".to_owned() };
        self.ledger.conversation().consultations().iter().map(dropped)
    }

    fn equip(&self, caller: &Caller, is_new_turn: bool) -> Result<Equipment> {
        Equipment::new(&self.shared, &caller.handover, self.turn.equipment.as_ref(), is_new_turn)
    }
}

fn message(text: &str, redactor: &Redactor) -> Result<String> {
    if text.trim().is_empty() {
        Err(Code::BadInput.says("the message is empty", "say what you would like done"))
    } else if text.len() > MAX_MESSAGE_BYTES {
        Err(Code::BadInput.says(
            "the message is over 1 MiB",
            "save the text as a file in the project, and name the file",
        ))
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
