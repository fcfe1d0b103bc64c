//! The loop: run what was approved, ask the model, put its calls up for review.

mod action;
mod batch;
mod query;
mod real;
mod request;
mod review;
mod setup;
mod skills;
mod specialist;

use std::pin::Pin;
use std::time::Duration;

use heartwood_exec::Served;
use heartwood_exec::run::Finished;
use heartwood_models::{Failure, ModelError, Reply};
use heartwood_protocol::engine::Engine;
use heartwood_protocol::{ActionId, Diagnostic, Event, NextStep, Result, Status};
use heartwood_skills::{Reach, Skill};
use tokio::sync::oneshot;

pub(crate) use self::batch::Batch;
pub use self::request::model_call;
pub(crate) use self::setup::TurnSetup;
use crate::engine::{self, Composed, IdleWorker};
use crate::ledger::{Ledger, NAMED_FILES};
use crate::tools::database::{self, Heard};
use crate::turn::request::{ModelCaller, ModelRequest};

/// Each of OpenHands' workers holds a quarter of a gigabyte, and nothing that a new one lacks.
const WORKERS_IDLE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Turn {
    pub setup: Option<TurnSetup>,
    pub batch: Batch,
    work: Option<Work>,
    /// A pause that waits for the running action, with its cause.
    pausing: Option<Option<Diagnostic>>,
    asker: ModelCaller,
    /// For OpenHands, if that is the engine.
    idle_worker: IdleWorker,
}

pub(crate) type Task<T> = Pin<Box<dyn Future<Output = T>>>;

enum Work {
    ModelRequest(ModelRequest),
    /// For a Skill's checks, a database or the engine, or before a request is sent again or to a local model.
    Waiting(Task<TurnUpdate>),
    Acting {
        action: ActionId,
        result: Task<Finished>,
        stop: Option<oneshot::Sender<()>>,
    },
}

/// What the work under way has come up with.
pub(crate) enum TurnUpdate {
    Text {
        offset: usize,
        text: String,
    },
    Reply(Result<Reply, Failure>),
    /// With what databases said of its calls.
    Heard(Reply, Result<Vec<Option<Heard>>>),
    Waited,
    Served(Result<Served>),
    Composed(Result<Box<Composed>>),
    /// The Skill that was asked for.
    Found(Vec<Result<Skill>>),
    /// Those that are loaded, as they are now.
    Rechecked(Vec<Result<Skill>>),
    Result(ActionId, Finished),
}

impl Turn {
    /// Never completes while there is no work. It can be dropped and called again at any point.
    pub(crate) async fn news(&mut self) -> TurnUpdate {
        let news = match &mut self.work {
            None => {
                tokio::time::sleep(WORKERS_IDLE).await;
                (self.idle_worker, self.asker.subscription) = Default::default();
                std::future::pending().await
            }
            Some(Work::Waiting(wait)) => wait.await,
            Some(Work::ModelRequest(ModelRequest { reply, text, shown })) => tokio::select! {
                biased;
                Some(text) = text.recv() => {
                    let offset = *shown;
                    *shown += text.len();
                    return TurnUpdate::Text { offset, text };
                }
                reply = reply => TurnUpdate::Reply(reply),
            },
            Some(Work::Acting { action, result, .. }) => TurnUpdate::Result(*action, result.await),
        };
        self.work = None;
        news
    }

    pub(crate) fn take(&mut self, news: TurnUpdate, ledger: &mut Ledger) -> Result<()> {
        let Some(setup) = &mut self.setup else { return Ok(()) };
        match news {
            TurnUpdate::Text { offset, text } => {
                ledger.subscribers.text(offset, &text);
                Ok(())
            }
            TurnUpdate::Result(
                action,
                Finished {
                    is_invented,
                    outcome,
                    output,
                    mut changes,
                    denials,
                    pictures,
                    trace,
                    ..
                },
            ) => {
                self.batch.finished(setup.runner.root(), outcome);
                let count = changes.len();
                // What needs a look must not be among those that go unnamed.
                changes
                    .sort_by_key(|change| (!change.runs_later, !change.fetches, change.restorable));
                changes.truncate(NAMED_FILES);
                let denied =
                    (!denials.is_empty()).then_some(Event::EgressDenied { action, denials });
                let drawn = (!pictures.is_empty() && setup.model.takes_images())
                    .then_some(Event::PicturesDrawn { action, pictures });
                let changed = (count > 0).then_some(Event::FilesChanged { action, count, changes });
                let traced =
                    trace.map(|trace| ledger.traced(action, trace, &setup.runner.redactor()));
                ledger.commit(
                    [Event::ActionFinished { action, outcome, output, invented: is_invented }]
                        .into_iter()
                        .chain(drawn)
                        .chain(denied)
                        .chain(changed)
                        .chain(traced)
                        .collect(),
                )
            }
            TurnUpdate::Reply(Ok(reply)) if self.asker.was_cut(&reply) => {
                self.take(TurnUpdate::Reply(Err(ModelError::PromptCut.into())), ledger)
            }
            TurnUpdate::Reply(Ok(reply)) => {
                self.asker.rest();
                match ledger.conversation().consultations().front() {
                    Some(asked) => specialist::take_answer(asked.specialist, reply, ledger),
                    None if reply.calls.iter().any(database::is_for_engine) => {
                        let runner = setup.runner.clone();
                        self.work = Some(Work::Waiting(Box::pin(async move {
                            let heard = database::ask(&runner, &reply.calls).await;
                            TurnUpdate::Heard(reply, heard)
                        })));
                        Ok(())
                    }
                    None => self.take(TurnUpdate::Heard(reply, Ok(Vec::new())), ledger),
                }
            }
            TurnUpdate::Heard(reply, Ok(heard)) => review::take_reply(reply, heard, setup, ledger)
                .map(|allowed| self.batch = Batch::new(allowed)),
            TurnUpdate::Heard(_, Err(error)) => self.fail(error, ledger),
            TurnUpdate::Reply(Err(failure)) => {
                let wait = self.asker.recover(failure, setup, ledger)?;
                self.work = wait.map(|wait| Work::Waiting(Box::pin(wait_to_retry(wait, setup))));
                Ok(())
            }
            TurnUpdate::Waited => Ok(()),
            TurnUpdate::Found(found) => ledger.commit(
                found.into_iter().map(|found| skills::load(found, &setup.runner)).collect(),
            ),
            TurnUpdate::Rechecked(found) => {
                // It holds the description of what was withdrawn.
                if skills::recheck(found, &setup.runner, ledger)? {
                    *setup.untold.get_mut() = None;
                }
                self.go_on(ledger)
            }
            TurnUpdate::Served(served) => match served.and_then(|served| setup.take(served)) {
                Ok(()) => self.ask(ledger),
                Err(error) => self.fail(error, ledger),
            },
            TurnUpdate::Composed(Err(error)) => self.fail(error, ledger),
            TurnUpdate::Composed(Ok(mut composed)) => {
                if let Some(version) = composed.started.take() {
                    ledger.commit(vec![Event::EngineStarted {
                        engine: Engine::Openhands,
                        version,
                    }])?;
                }
                if composed.is_current(ledger.conversation()) {
                    self.work =
                        self.asker.ask(setup, Some(*composed), ledger)?.map(Work::ModelRequest);
                    return Ok(());
                }
                self.ask(ledger)
            }
        }
    }

    /// Starts the next piece of work, if the session is running and has none.
    pub(crate) fn advance(&mut self, ledger: &mut Ledger) -> Result<()> {
        let (None, Status::Running, Some(setup)) = (&self.work, ledger.view().status, &self.setup)
        else {
            return Ok(());
        };
        if let Some(cause) = self.pausing.take() {
            return ledger.commit(vec![Event::Paused { cause }]);
        }
        let (conversation, runner) = (ledger.conversation(), &setup.runner);
        let check: Task<TurnUpdate> = match (conversation.wanted_skill(), conversation.skills()) {
            (None, []) => return self.go_on(ledger),
            (Some(name), _) => {
                let found = skills::activate(runner, vec![name.to_owned()], Reach::All);
                Box::pin(async { TurnUpdate::Found(found.await) })
            }
            (None, loaded) => {
                let names = loaded.iter().map(|skill| skill.name.clone()).collect();
                let found = skills::activate(runner, names, Reach::Stale);
                Box::pin(async { TurnUpdate::Rechecked(found.await) })
            }
        };
        self.work = Some(Work::Waiting(check));
        Ok(())
    }

    /// Runs the next action, or else asks the model, unless that could only wait for a release.
    fn go_on(&mut self, ledger: &mut Ledger) -> Result<()> {
        let Some(setup) = &self.setup else { return Ok(()) };
        if let Some((approved, expected)) = self.batch.next(setup.runner.root()) {
            let action = approved.id();
            let started = ledger.start(approved)?;
            let (stop, stopped) = oneshot::channel();
            let result =
                action::run(setup.runner.clone(), started, expected, async { drop(stopped.await) });
            self.work = Some(Work::Acting { action, result: Box::pin(result), stop: Some(stop) });
            return Ok(());
        }
        specialist::drop_excess(ledger)?;
        if ledger.conversation().awaits_release() {
            return ledger.commit(vec![Event::TurnEnded]);
        }
        if setup.may_start_model() {
            let served = setup.runner.shared.local.serve(&setup.runner.handover);
            self.work = Some(Work::Waiting(Box::pin(async { TurnUpdate::Served(served.await) })));
            return Ok(());
        }
        self.ask(ledger)
    }

    /// Asks the model, or first has OpenHands compose the request. A specialist has no engine.
    fn ask(&mut self, ledger: &mut Ledger) -> Result<()> {
        let Some(setup) = &self.setup else { return Ok(()) };
        self.work = match engine::of(ledger.view().engine, setup.engine) {
            Ok(Engine::Openhands) if ledger.conversation().consultations().is_empty() => {
                if !request::brief(setup, ledger)? {
                    return Ok(());
                }
                let composed = engine::compose(
                    &self.idle_worker,
                    &setup.runner.shared,
                    setup.offer,
                    ledger.conversation(),
                );
                Some(Work::Waiting(Box::pin(async {
                    TurnUpdate::Composed(composed.await.map(Box::new))
                })))
            }
            Ok(_) => self.asker.ask(setup, None, ledger)?.map(Work::ModelRequest),
            Err(error) => return ledger.commit(vec![Event::TurnFailed { error }]),
        };
        Ok(())
    }

    fn fail(&mut self, error: Diagnostic, ledger: &mut Ledger) -> Result<()> {
        self.asker.rest();
        let error = error.then(NextStep::resume(""));
        ledger.commit(vec![Event::TurnFailed { error }])
    }

    /// Drops the model call, if there is one. A running action finishes first, unless `now`.
    pub(crate) fn pause(&mut self, now: bool, cause: Option<Diagnostic>) {
        self.pausing = Some(cause);
        self.asker.rest();
        match &mut self.work {
            Some(Work::Acting { stop, .. }) => drop(stop.take_if(|_| now)),
            work => *work = None,
        }
    }

    pub(crate) fn is_pausing(&self) -> bool {
        self.pausing.is_some()
    }

    pub(crate) fn cancel_pause(&mut self) {
        self.pausing = None;
    }
}

fn wait_to_retry(wait: Duration, setup: &TurnSetup) -> impl Future<Output = TurnUpdate> + use<> {
    let (forgetting, source) = (setup.runner.shared.keys.forgetting(), setup.model.source);
    async move {
        match tokio::time::timeout(wait, forgetting).await {
            Ok(()) => TurnUpdate::Reply(Err(ModelError::KeyForgotten(source).into())),
            Err(_) => TurnUpdate::Waited,
        }
    }
}
