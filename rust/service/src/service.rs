//! What the service does for a request: it passes it to a session, or acts for the project.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use heartwood_agent::{Bench, Caller, Chronicle, Listener, Order, Session, Shared};
use heartwood_models::Keys;
use heartwood_project::{Limits, Settings, records};
use heartwood_protocol::data::DataAccess;
use heartwood_protocol::skills::SkillOrder;
use heartwood_protocol::wire::{Request, Response};
use heartwood_protocol::{
    Actor, Code, Finding, Inquiry, Overview, Profile, ProjectEvent, Result, ReviewMode, SessionId,
    TermsChange,
};
use heartwood_repair::Repairs;
use tokio::sync::{Notify, mpsc, watch};

use crate::local::Local;
use crate::{data, inquiry, models, notify, skills};

pub(crate) struct Service {
    pub shared: Arc<Shared>,
    pub chronicle: Arc<Chronicle>,
    pub local: Local,
    pub repairs: Arc<Repairs>,
    pub signing_in: Bench,
    pub token: String,
    pub profile: Profile,
    sessions: RefCell<HashMap<SessionId, (Session, JoinHandle<()>)>>,
    clients: watch::Sender<usize>,
    leaving: watch::Sender<bool>,
    pub stop_runs: Arc<Notify>,
    pub stop_reproducing: Arc<Notify>,
    last_needed: Cell<Instant>,
    /// Read when the service falls idle, so that an edit to it needs no restart.
    idle_limit: Cell<Option<Duration>>,
}

/// Counts as a client until it is dropped.
pub(crate) struct Visit<'a>(&'a Service);

impl Service {
    pub(crate) fn new(shared: Arc<Shared>, local: Local, token: String, profile: Profile) -> Self {
        Self {
            repairs: Arc::new(Repairs::new(Arc::clone(&shared))),
            shared,
            chronicle: Arc::clone(&local.chronicle),
            local,
            signing_in: Bench::default(),
            token,
            profile,
            sessions: RefCell::default(),
            clients: watch::Sender::new(0),
            leaving: watch::Sender::new(false),
            stop_runs: Arc::default(),
            stop_reproducing: Arc::default(),
            last_needed: Cell::new(Instant::now()),
            idle_limit: Cell::new(None),
        }
    }

    pub(crate) async fn handle(&self, request: Request, caller: Caller, listener: Listener) {
        let answer = |response| drop(listener.try_send(response));
        let done = match request {
            Request::Command { session, id, command, follow } => {
                return self.pass(
                    &session,
                    Order::Command { id, command, caller: Box::new(caller), follow },
                    listener,
                );
            }
            Request::View { session } => return self.pass(&session, Order::View, listener),
            Request::Watch { session } => return self.pass(&session, Order::Watch, listener),
            Request::PlanUndo { session } => {
                // Planning copies files, and has to know the key to leave out those that hold it.
                if let Ok(Settings { model: Some(model), .. }) = self.shared.project.settings() {
                    self.shared.keys.accept(&model.service(), &caller.handover);
                }
                return self.pass(&session, Order::PlanUndo, listener);
            }
            Request::Changes { session, path } => {
                return self.pass(&session, Order::Changes { path }, listener);
            }
            Request::Local { order } => return self.local.obey(order, caller, listener),
            Request::Data { order } => {
                return data::obey(
                    Arc::clone(&self.shared),
                    Arc::clone(&self.stop_runs),
                    order,
                    caller,
                    listener,
                );
            }
            Request::Reproduce { path } => return self.reproduce(path, caller, listener).await,
            Request::StopReproducing => {
                self.stop_reproducing.notify_waiters();
                Ok(())
            }
            Request::Repair { order } => return self.repair(order, caller, listener),
            Request::Notify { order } => {
                let chronicle = Arc::clone(&self.chronicle);
                let obeyed = aside(move || notify::obey(&chronicle, order, caller.actor)).await;
                obeyed.map(|notifications| answer(Response::Notifications { notifications }))
            }
            Request::Why { path } => self.why(path).await.map(answer),
            Request::Jobs { order } => self.jobs(order, caller.actor).await.map(answer),
            Request::ChangeTerms { change } => self.change_terms(change, caller),
            Request::ReportDenials { denials } => {
                self.record(ProjectEvent::EgressDenied { denials, actor: caller.actor })
            }
            Request::ChooseSigner { profile } => {
                let chosen =
                    ProjectEvent::SignerChosen { profile: profile.clone(), actor: caller.actor };
                self.chronicle.record(chosen, |project| project.choose_signer(profile.as_deref()))
            }
            Request::ReportCheckpoint { checkpoint } => self.record(ProjectEvent::Checkpointed {
                chain: checkpoint.id,
                records: checkpoint.records,
                head: checkpoint.head,
                key: checkpoint.signer.public_key_sha256,
                actor: caller.actor,
            }),
            Request::ChooseModel { model, remember } => {
                self.choose_model(&model, remember, caller).await
            }
            Request::ListModels { service } => {
                models::list(&self.shared.project, &self.shared.keys, &service, &caller.handover)
                    .await
                    .map(answer)
            }
            Request::ValidateModel => self.validate_model(caller).await.map(answer),
            Request::SignIn { begins } => self.sign_in(begins, caller.actor).await.map(answer),
            Request::ForgetKey => self.forget_key(caller).await.map(answer),
            Request::DeleteSession { session } => self.delete(session, caller.actor).await,
            Request::Overview => {
                self.overview(&caller).map(|overview| answer(Response::Overview { overview }))
            }
            Request::Inquire { inquiry } => {
                self.inquire(inquiry).await.map(|finding| answer(Response::Finding { finding }))
            }
            Request::Skills { order } => self.skills(order, caller.actor).await.map(answer),
            Request::Describe => {
                let model = self.shared.project.settings().ok().and_then(|settings| settings.model);
                // A terminal hands over a key that was typed, and then keeps no copy.
                if let Some(model) = model
                    .as_ref()
                    .filter(|model| caller.handover.entered_key(&model.base_url.origin()).is_some())
                {
                    self.shared.keys.accept(&model.service(), &caller.handover);
                    self.announce_change();
                }
                answer(Response::Service {
                    pid: std::process::id(),
                    held_key: model
                        .and_then(|model| Some(self.shared.keys.given(&model.service())?.0)),
                    sandbox: self.shared.sandbox.report.clone(),
                });
                Ok(())
            }
        };
        let _ = listener.try_send(done.map_or_else(Response::from, |()| Response::Done));
    }

    /// Gives the order to the session, opening it first if it is not open.
    pub(crate) fn pass(&self, id: &SessionId, order: Order, listener: Listener) {
        if id.is_of_repair() {
            return drop(listener.try_send(of_repair(id).into()));
        }
        let mut sessions = self.sessions.borrow_mut();
        let unsent = match sessions.get(id) {
            Some((session, _)) => session.send(order, listener),
            None => Err((order, listener)),
        };
        let Err((order, listener)) = unsent else { return };
        if self.is_leaving() {
            return;
        }
        match Session::open(Arc::clone(&self.shared), id.clone(), order, listener.clone()) {
            Ok(opened) => drop(sessions.insert(id.clone(), opened)),
            Err(error) => {
                let error = Code::CannotStartService.says(
                    format!("cannot open the session: {error}"),
                    "run `heartwood stop` to close the other sessions, then try again",
                );
                let _ = listener.try_send(error.into());
            }
        }
    }

    fn overview(&self, caller: &Caller) -> Result<Overview> {
        let (terms, sandbox) = (self.shared.project.terms()?, self.shared.sandbox.report.clone());
        let grant = self.grant().ok();
        let credential_source =
            grant.as_ref().and_then(|grant| self.key_source(grant, &caller.handover));
        let boundary =
            grant.map(|grant| Keys::boundary(&grant, credential_source, sandbox.is_proven()));
        let model = self.shared.project.settings().ok().and_then(|settings| settings.model);
        let is_approved = self.shared.project.is_approved(&terms.register, model.as_ref())?;
        Ok(Overview {
            sees: self.shared.project.model_sees(sandbox.is_proven())?,
            controlled_data: if is_approved || terms.register.sealed_at.is_some() {
                DataAccess::Real
            } else {
                terms.register.access(false)
            },
            credential_boundary: boundary.unwrap_or_default(),
            credential_source,
            engine: self.shared.project.engine()?.engine,
            review: terms.review,
            review_in_force: if sandbox.is_proven() {
                terms.review
            } else {
                ReviewMode::AskEveryTime
            },
            permissions: terms.permissions,
            sandbox,
        })
    }

    async fn inquire(&self, inquiry: Inquiry) -> Result<Finding> {
        let project = self.shared.project.clone();
        let open: Vec<_> = self.sessions.borrow().keys().cloned().collect();
        aside(move || inquiry::answer(&project, &open, inquiry)).await
    }

    async fn skills(&self, order: SkillOrder, actor: Actor) -> Result<Response> {
        let chronicle = Arc::clone(&self.chronicle);
        aside(move || skills::obey(&chronicle, order, actor)).await
    }

    fn change_terms(&self, change: TermsChange, caller: Caller) -> Result<()> {
        let change = self.shared.project.check_change(change)?;
        let has_key =
            self.grant().is_ok_and(|grant| self.key_source(&grant, &caller.handover).is_some());
        if change == TermsChange::Review(ReviewMode::AutoApproveLowRisk)
            && has_key
            && !self.shared.sandbox.report.is_proven()
        {
            return Err(Code::KeyNotIsolated.says(
                "actions cannot be approved automatically, because no sandbox keeps them from the model key",
                "run `heartwood sandbox check` to see why",
            ));
        }
        let event = ProjectEvent::TermsChanged { change: change.clone(), actor: caller.actor };
        self.chronicle
            .record(event, |project| project.change_terms(&change))
            .map(|()| self.announce_change())
    }

    async fn delete(&self, session: SessionId, actor: Actor) -> Result<()> {
        let store = records::existing(&self.shared.project, &session)?;
        self.repairs.refuse_while_running(&session)?;
        // Another client may open the session again while it closes, so close until it is closed.
        loop {
            self.shared.jobs.refuse_during("deleting the session", Some(&session))?;
            let (listener, mut answer) = mpsc::channel(1);
            let sent = self
                .sessions
                .borrow()
                .get(&session)
                .map(|(open, _)| open.send(Order::Close, listener));
            let Some(Ok(())) = sent else { break };
            if let Some(Response::Failed { error }) = answer.recv().await {
                return Err(error);
            }
        }
        let head = records::last_hash(&store)?;
        self.record(ProjectEvent::SessionDeleted { session: session.clone(), head, actor })?;
        records::delete(&self.shared.project, &store, &self.shared.lease)?;
        self.shared.jobs.forget_session(&session)?;
        self.shared.with_tracker(|tracker| tracker.forget_session(&session))
    }

    pub(crate) fn record(&self, event: ProjectEvent) -> Result<()> {
        self.chronicle.note(event)
    }

    pub(crate) fn announce_change(&self) {
        self.chronicle.changes.send_replace(());
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.chronicle.changes.subscribe()
    }

    pub(crate) fn visit(&self) -> Visit<'_> {
        self.clients.send_modify(|clients| *clients += 1);
        Visit(self)
    }

    pub(crate) fn is_needed(&self) -> bool {
        *self.clients.borrow() > 0
            || self.shared.is_busy()
            || self.local.is_busy()
            || self.shared.jobs.has_local()
    }

    pub(crate) fn has_idled(&self) -> bool {
        if self.is_needed() {
            self.was_needed();
            return false;
        }
        let limit = self.idle_limit.get().unwrap_or_else(|| {
            self.shared
                .project
                .settings()
                .map_or_else(|_| Limits::default(), |settings| settings.limits)
                .service_idle
        });
        self.idle_limit.set(Some(limit));
        self.last_needed.get().elapsed() >= limit
    }

    fn was_needed(&self) {
        self.last_needed.set(Instant::now());
        self.idle_limit.set(None);
    }

    pub(crate) fn leave(&self) {
        self.leaving.send_replace(true);
    }

    pub(crate) fn is_leaving(&self) -> bool {
        *self.leaving.borrow()
    }

    pub(crate) fn asked_to_leave(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut leaving = self.leaving.subscribe();
        async move { drop(leaving.wait_for(|leaving| *leaving).await) }
    }

    /// Stops every turn and local job, and waits until each has recorded that and its processes have ended.
    pub(crate) async fn close_sessions(&self) {
        self.leave();
        self.stop_runs.notify_waiters();
        self.stop_reproducing.notify_waiters();
        let threads: Vec<_> =
            self.sessions.take().into_values().map(|(_, thread)| thread).collect();
        let shared = Arc::clone(&self.shared);
        let _ = tokio::task::spawn_blocking(move || {
            threads.into_iter().for_each(|thread| drop(thread.join()));
            shared.jobs.close();
        })
        .await;
    }

    pub(crate) async fn clients_gone(&self) {
        let _ = self.clients.subscribe().wait_for(|clients| *clients == 0).await;
    }
}

fn of_repair(session: &SessionId) -> heartwood_protocol::Diagnostic {
    Code::WrongState.says(
        format!("`{session}` is the record of a repair, and takes no commands"),
        format!("read it with `{} replay`", session.command()),
    )
}

/// On another thread, so that slow storage holds up no other client.
pub(crate) async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|_| Code::ServiceGone.says("the service could not finish reading", "try again"))?
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.0.clients.send_modify(|clients| *clients -= 1);
        self.0.was_needed();
    }
}
