//! Sessions. Whatever needs an open one goes to its thread, and the rest is read from its record.

use heartwood_agent::{BACKLOG, SessionRequest, Submitted, Subscriber};
use heartwood_project::{history, records};
use heartwood_protocol::methods::{
    Changes, DeleteSession, FollowCommand, GetTranscript, GetView, Handle, ListChanges,
    ListSessions, PlanUndo, SendCommand, Sessions, WatchSession,
};
use heartwood_protocol::wire::{Update, gone};
use heartwood_protocol::{History, ProjectEvent, Result, SessionId, Status, UndoPlan, View};
use tokio::sync::{mpsc, oneshot};

use super::Call;

impl Handle<ListSessions> for Call {
    async fn handle(self, _: ListSessions) -> Result<Sessions> {
        let open = self.service.open_sessions();
        self.blocking(move |work| {
            let project = &work.shared.project;
            let ids = records::sessions(project)?.into_iter().filter(|id| !id.is_of_repair());
            let mut sessions: Vec<_> = ids.map(|id| history::summary(project, id)).collect();
            // Its service died, and opening it will find it so.
            for session in sessions.iter_mut().filter(|session| session.status == Status::Running) {
                if !open.contains(&session.session_id) {
                    session.status = Status::Paused;
                }
            }
            sessions.sort_by(|a, b| b.updated_at.cmp(&a.updated_at));
            Ok(Sessions { sessions })
        })
        .await
    }
}

impl Handle<GetView> for Call {
    async fn handle(self, GetView { session }: GetView) -> Result<View> {
        self.service.ask(&session, SessionRequest::View).await
    }
}

impl Handle<DeleteSession> for Call {
    async fn handle(self, DeleteSession { session }: DeleteSession) -> Result<()> {
        let (service, shared) = (&self.service, &self.service.shared);
        let store = records::existing(&shared.project, &session)?;
        service.repairs.refuse_while_running(&session)?;
        service.close_session(&session).await?;
        let (head, actor) = (records::last_hash(&store)?, self.caller.actor);
        shared.project_log.note(ProjectEvent::SessionDeleted {
            session: session.clone(),
            head,
            actor,
        })?;
        records::delete(&shared.project, &store, &shared.lease)?;
        shared.jobs.forget_session(&session)?;
        shared.with_tracker(|tracker| tracker.forget_session(&session))
    }
}

impl Handle<GetTranscript> for Call {
    async fn handle(self, GetTranscript { session, before }: GetTranscript) -> Result<History> {
        self.blocking(move |work| history::page(&work.shared.project, &session, before)).await
    }
}

impl Handle<ListChanges> for Call {
    async fn handle(self, ListChanges { session, path }: ListChanges) -> Result<Changes> {
        let changes =
            self.service.ask(&session, |reply| SessionRequest::Changes(path, reply)).await?;
        Ok(Changes { changes })
    }
}

impl Handle<PlanUndo> for Call {
    async fn handle(self, PlanUndo { session }: PlanUndo) -> Result<UndoPlan> {
        // Planning copies files, and leaves out those that hold the key.
        let _ = self.note_key();
        self.service.ask(&session, SessionRequest::PlanUndo).await
    }
}

impl Handle<SendCommand> for Call {
    async fn handle(self, SendCommand { session, id, command }: SendCommand) -> Result<()> {
        let submitted = Box::new(Submitted { id, command, caller: self.caller });
        self.service.ask(&session, |reply| SessionRequest::Command(submitted, reply)).await
    }
}

impl Handle<FollowCommand> for Call {
    async fn handle(self, FollowCommand(request): FollowCommand) -> Result<View> {
        let SendCommand { session, id, command } = request;
        let submitted = Box::new(Submitted { id, command, caller: self.caller.clone() });
        self.relay(&session, false, |follower| SessionRequest::Follow(submitted, follower)).await
    }
}

impl Handle<WatchSession> for Call {
    async fn handle(self, WatchSession { session }: WatchSession) -> Result<()> {
        self.relay(&session, true, SessionRequest::Watch).await
    }
}

impl Call {
    /// Passes on a session's updates and the local model's, and to a watcher the project's too.
    async fn relay<T>(
        self,
        session: &SessionId,
        is_watch: bool,
        order: impl FnOnce(Subscriber<T>) -> SessionRequest,
    ) -> Result<T> {
        let (mut changes, mut stages) =
            (self.service.shared.project_log.changes.subscribe(), self.service.local.stages());
        let ((updates, mut received), (reply, replied)) =
            (mpsc::channel(BACKLOG), oneshot::channel());
        self.service.pass(session, order(Subscriber { updates, reply }));
        // A watcher is first told where the session stands.
        let mut has_begun = !is_watch;
        loop {
            let update = tokio::select! {
                biased;
                status = stages.next(), if has_begun => Update::Local { status },
                update = received.recv() => match update {
                    Some(update) => update,
                    None => return replied.await.map_err(|_| gone())?,
                },
                Ok(()) = changes.changed(), if is_watch => Update::ProjectChanged,
                () = self.updates.closed() => return Err(gone()),
            };
            has_begun |= matches!(update, Update::View { .. });
            self.updates.send(update).await.map_err(|_| gone())?;
        }
    }
}
