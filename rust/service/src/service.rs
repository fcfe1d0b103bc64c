//! What the service holds between requests: its open sessions, its clients, and whether it is needed.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use heartwood_agent::{IdleWorker, ReplyTo, Session, SessionRequest};
use heartwood_exec::ServiceState;
use heartwood_models::Keys;
use heartwood_project::{Grant, Limits};
use heartwood_protocol::wire::gone;
use heartwood_protocol::{Code, Handover, KeySource, Profile, Result, SessionId};
use heartwood_repair::Repairs;
use tokio::sync::{Notify, oneshot, watch};

use crate::local::Local;
use crate::{log, threads};

/// How often the jobs' folders are looked at. Slurm is asked far less often.
const LOOK: Duration = Duration::from_millis(500);

/// Past so many, idle ones are closed. Each has a thread and about seven descriptors.
const OPEN_SESSIONS: usize = 24;

pub(crate) struct Service {
    pub shared: Arc<ServiceState>,

    pub local: Local,
    pub repairs: Arc<Repairs>,
    pub signing_in: IdleWorker,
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
    pub(crate) fn new(
        shared: Arc<ServiceState>,
        local: Local,
        token: String,
        profile: Profile,
    ) -> Self {
        Self {
            repairs: Arc::new(Repairs::new(Arc::clone(&shared))),
            shared,

            local,
            signing_in: IdleWorker::default(),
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

    pub(crate) async fn ask<T>(
        &self,
        id: &SessionId,
        order: impl FnOnce(ReplyTo<T>) -> SessionRequest,
    ) -> Result<T> {
        let (reply, replied) = oneshot::channel();
        self.pass(id, order(reply));
        replied.await.map_err(|_| gone())?
    }

    /// Gives the order to the session, opening it first if it is not open.
    pub(crate) fn pass(&self, id: &SessionId, order: SessionRequest) {
        if id.is_of_repair() {
            return order.refuse(of_repair(id));
        }
        let mut sessions = self.sessions.borrow_mut();
        let unsent = match sessions.get_mut(id) {
            Some((session, _)) => session.send(order),
            None => Err(order),
        };
        if let Err(order) = unsent
            && !self.is_leaving()
        {
            close_idle(&mut sessions);
            sessions.extend(
                Session::open(Arc::clone(&self.shared), id.clone(), order)
                    .map(|opened| (id.clone(), opened)),
            );
        }
    }

    pub(crate) fn open_sessions(&self) -> Vec<SessionId> {
        self.sessions.borrow().keys().cloned().collect()
    }

    /// Another client may open the session again while it closes, so this closes it until it is closed.
    pub(crate) async fn close_session(&self, id: &SessionId) -> Result<()> {
        loop {
            self.shared.jobs.refuse_during("deleting the session", Some(id))?;
            let (reply, closed) = oneshot::channel();
            let sent = self
                .sessions
                .borrow_mut()
                .get_mut(id)
                .map(|(open, _)| open.send(SessionRequest::Close(reply)));
            let Some(Ok(())) = sent else { return Ok(()) };
            closed.await.unwrap_or(Ok(()))?;
        }
    }

    pub(crate) async fn follow_jobs(self: Rc<Self>) {
        while !self.is_leaving() {
            if self.shared.jobs.needs_survey() && self.shared.lease.check().is_ok() {
                self.report_jobs().await;
                let shared = Arc::clone(&self.shared);
                if let Err(error) = threads::blocking(move || shared.jobs.survey()).await {
                    log::note(&format!("cannot settle a job: {}", error.code));
                }
            }
            tokio::time::sleep(LOOK).await;
        }
    }

    /// A session takes up its jobs' results before it obeys any order, and also when it is opened.
    pub(crate) async fn report_jobs(&self) {
        for (job, session) in self.shared.jobs.unreported() {
            let (shared, name) = (Arc::clone(&self.shared), job.clone());
            if let Err(error) = threads::blocking(move || shared.settle_job(&name)).await {
                log::note(&format!("cannot settle a job: {}", error.code));
                continue;
            }
            let Some(session) = session else {
                self.shared.jobs.reported(&job);
                self.shared.project_log.announce();
                continue;
            };
            let (reply, replied) = oneshot::channel();
            self.pass(&session, SessionRequest::View(reply));
            // One that cannot be opened now will look for itself when it can.
            if replied.await.is_ok() {
                self.shared.jobs.reported(&job);
            }
        }
    }

    /// For the project's model.
    pub(crate) fn grant(&self) -> Result<Grant> {
        let project = &self.shared.project;
        project.grant(project.settings()?.require_model()?.service())
    }

    pub(crate) fn key_source(&self, grant: &Grant, handover: &Handover) -> Option<KeySource> {
        Keys::source(
            grant,
            self.shared.keys.given(&grant.service).map(|(source, _)| source),
            handover,
        )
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

/// Makes room for one more. Each is waited for, so that it can be opened again at once.
fn close_idle(sessions: &mut HashMap<SessionId, (Session, JoinHandle<()>)>) {
    while sessions.len() >= OPEN_SESSIONS {
        let idle = sessions.iter().filter(|(_, (session, _))| session.is_idle());
        let oldest =
            idle.min_by_key(|(_, (session, _))| session.last_used).map(|(id, _)| id.clone());
        let Some((session, thread)) = oldest.and_then(|id| sessions.remove(&id)) else { return };
        drop(session);
        let _ = thread.join();
    }
}

fn of_repair(session: &SessionId) -> heartwood_protocol::Diagnostic {
    Code::WrongState.says(
        format!("`{session}` is the record of a repair, and takes no commands"),
        format!("read it with `{} replay`", session.command()),
    )
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.0.clients.send_modify(|clients| *clients -= 1);
        self.0.was_needed();
    }
}
