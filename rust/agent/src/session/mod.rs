//! One open session: it takes commands one at a time, on a thread of its own.
//!
//! Commits and previews block, on cluster storage sometimes for seconds. A thread each keeps that
//! from holding up any other session or client.

mod commands;
mod driver;
mod history;
mod jobs;
mod releases;
mod unattended;
mod undo;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::Instant;

use heartwood_exec::waiting::block_on;
use heartwood_exec::{Caller, ServiceState};
use heartwood_protocol::wire::Update;
use heartwood_protocol::{
    Change, Code, Command, CommandId, Diagnostic, NextStep, Result, SessionId, UndoPlan, View,
};
use tokio::sync::mpsc;

use self::driver::Driver;
pub use self::releases::Decided;
pub use self::unattended::{CommandResult, UnattendedSession, WorkingCopy};
use crate::ledger::{ReplyTo, Subscriber, cut_short};

/// A command, with its id and its sender.
pub struct Submitted {
    pub id: CommandId,
    pub command: Command,
    pub caller: Caller,
}

/// What a session's thread is asked, and where the answer goes.
pub enum SessionRequest {
    Command(Box<Submitted>, ReplyTo<()>),
    Follow(Box<Submitted>, Subscriber<View>),
    View(ReplyTo<View>),
    /// The researcher has released or declined the outputs of one of its runs.
    Decided(Box<Decided>, ReplyTo<()>),
    Watch(Subscriber<()>),
    PlanUndo(ReplyTo<UndoPlan>),
    /// To all files, or to one.
    Changes(Option<String>, ReplyTo<Vec<Change>>),
    /// Closes the session, unless a turn is running.
    Close(ReplyTo<()>),
}

impl SessionRequest {
    pub fn refuse(self, error: Diagnostic) {
        match self {
            Self::Command(_, reply)
            | Self::Decided(_, reply)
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
    inbox: mpsc::UnboundedSender<SessionRequest>,
    sent: usize,
    /// How many orders the thread had obeyed when it last came to rest. None, while it works.
    rested_after: Arc<AtomicUsize>,
    watchers: Vec<mpsc::WeakSender<Update>>,
    pub last_used: Instant,
}

impl Session {
    /// Opens the session for a first order, which is refused if it cannot be opened. The thread is
    /// returned so that the service can wait for its last commit.
    pub fn open(
        shared: Arc<ServiceState>,
        id: SessionId,
        first: SessionRequest,
    ) -> Option<(Self, JoinHandle<()>)> {
        let (inbox, orders) = mpsc::unbounded_channel();
        let (hand_over, handed) = std::sync::mpsc::channel();
        let thread = std::thread::Builder::new().name("session".into());
        let rested_after = Arc::default();
        let mut session = Self {
            inbox,
            sent: 0,
            rested_after: Arc::clone(&rested_after),
            watchers: Vec::new(),
            last_used: Instant::now(),
        };
        match thread.spawn(move || {
            if let Ok(orders) = handed.recv() {
                attend(shared, &id, orders, &rested_after);
            }
        }) {
            Ok(thread) => {
                let _ = (session.send(first), hand_over.send(orders));
                Some((session, thread))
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
    pub fn send(&mut self, order: SessionRequest) -> Result<(), SessionRequest> {
        (self.sent, self.last_used) = (self.sent + 1, Instant::now());
        if let SessionRequest::Watch(watcher) = &order {
            self.watchers.retain(is_connected);
            self.watchers.push(watcher.updates.downgrade());
        }
        self.inbox.send(order).map_err(|unsent| unsent.0)
    }

    /// It has nothing to do, and nobody watches it. Only the next order can change that.
    pub fn is_idle(&self) -> bool {
        self.inbox.is_closed()
            || self.rested_after.load(Ordering::Acquire) == self.sent
                && !self.watchers.iter().any(is_connected)
    }
}

fn is_connected(watcher: &mpsc::WeakSender<Update>) -> bool {
    watcher.upgrade().is_some_and(|updates| !updates.is_closed())
}

/// The life of a session's thread. The orders that are left at its end are refused.
fn attend(
    shared: Arc<ServiceState>,
    id: &SessionId,
    mut orders: mpsc::UnboundedReceiver<SessionRequest>,
    rested_after: &AtomicUsize,
) {
    let ended = block_on(async {
        let mut driver = Driver::open(shared, id)?;
        let ended = driver.serve(&mut orders, rested_after).await;
        orders.close();
        ended.inspect_err(|error| driver.ledger.subscribers.dismiss(error))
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

impl Driver {
    /// Fails when a step of the turn cannot be recorded. The work is then dropped, which ends a
    /// running action, and the next opening settles the record as it would after a crash.
    async fn serve(
        &mut self,
        orders: &mut mpsc::UnboundedReceiver<SessionRequest>,
        rested_after: &AtomicUsize,
    ) -> Result<()> {
        let mut obeyed = 0;
        loop {
            match self.step(orders.recv()).await? {
                None => {}
                Some(None) => {
                    let cause = cut_short("Heartwood was stopped in the middle of this turn");
                    return self.run_to_rest(async {}, Some(cause)).await.map(drop);
                }
                Some(Some(SessionRequest::Close(reply))) if !self.is_running() => {
                    orders.close();
                    let _ = reply.send(Ok(()));
                    return Err(closed());
                }
                Some(Some(order)) => {
                    obeyed += 1;
                    self.take_up_jobs()?;
                    self.obey(order)?
                }
            }
            self.advance()?;
            rested_after.store(if self.is_running() { 0 } else { obeyed }, Ordering::Release);
        }
    }

    fn obey(&mut self, order: SessionRequest) -> Result<()> {
        match order {
            SessionRequest::View(reply) => self.answer(reply, Ok(self.ledger.view().clone())),
            SessionRequest::Decided(decided, reply) => {
                let done = self.take_decision(*decided);
                self.answer(reply, done)
            }
            SessionRequest::Watch(watcher) => {
                self.ledger.watch(watcher);
                Ok(())
            }
            SessionRequest::PlanUndo(reply) => {
                self.answer(reply, undo::plan(&self.shared, &self.ledger))
            }
            SessionRequest::Changes(path, reply) => {
                let session = &self.ledger.view().session_id;
                self.answer(reply, undo::changes(&self.shared, session, path.as_deref()))
            }
            SessionRequest::Close(reply) => self.answer(
                reply,
                Err(Code::SessionBusy.says(
                    "the session is in the middle of a turn",
                    NextStep::Pause { now: false },
                )),
            ),
            SessionRequest::Command(submitted, reply) => {
                let done = self.command(*submitted);
                self.answer(reply, done.map(drop))
            }
            SessionRequest::Follow(submitted, follower) => {
                match self.command(*submitted).transpose() {
                    Some(ended) => self.answer(follower.reply, ended),
                    None => {
                        self.ledger.follow(follower);
                        Ok(())
                    }
                }
            }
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
}
