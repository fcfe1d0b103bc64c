//! The review of a run's outputs, and their release.

use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_agent::{Decided, SessionRequest};
use heartwood_data::{Quarantine, SecondChecks};
use heartwood_project::records;
use heartwood_protocol::data::{Data, Proposer, Released, Run, RunReview};
use heartwood_protocol::methods::{
    ChooseRule, CorrectRole, DeclineRun, Handle, OutputChoice, OutputContent, ReadOutput,
    ReleaseOutput, ReleaseOutputs, Releases, RestoreReleases, ReviewRun,
};
use heartwood_protocol::wire::too_long;
use heartwood_protocol::{Code, Digest, MAX_MESSAGE_BYTES, ProjectEvent, Result, SessionId};

use crate::handlers::{Call, Work};
use crate::service::Service;

const SHOWN_BYTES: u64 = 8 << 20;

impl Handle<ChooseRule> for Call {
    async fn handle(self, ChooseRule { rule }: ChooseRule) -> Result<Data> {
        self.change_data(move |work| {
            let rule = work.shared.project.rule(Some(rule))?;
            let chosen = ProjectEvent::RuleChosen { rule, actor: work.caller.actor.clone() };
            work.shared
                .project_log
                .record(chosen, |project| project.update_register(|it| it.rule = Some(rule)))
        })
        .await
    }
}

impl Handle<ReviewRun> for Call {
    async fn handle(self, ReviewRun { run, proposed, rule }: ReviewRun) -> Result<RunReview> {
        self.service.report_jobs().await;
        self.detached(move |work| {
            let project = &work.shared.project;
            let held = match proposed {
                Some(by) => Quarantine(project).proposed(&by),
                None => Quarantine(project).open(run.as_deref()),
            };
            held?.review(project.rule(rule)?)
        })
        .await
    }
}

impl Handle<CorrectRole> for Call {
    async fn handle(
        self,
        CorrectRole { run, sha256, rule, correction }: CorrectRole,
    ) -> Result<RunReview> {
        self.detached(move |work| {
            let (project, _alone) = (&work.shared.project, lock_releases());
            let (mut held, rule) = (Quarantine(project).open(Some(&run))?, project.rule(rule)?);
            held.correct(&sha256, correction, rule)?;
            held.review(rule)
        })
        .await
    }
}

impl Handle<ReadOutput> for Call {
    async fn handle(self, ReadOutput(output): ReadOutput) -> Result<OutputContent> {
        self.detached(move |work| {
            let project = &work.shared.project;
            let held = Quarantine(project).open(Some(&output.run))?;
            let (content, truncated) =
                held.read(&output.sha256, project.rule(output.rule)?, SHOWN_BYTES)?;
            let rehearsed_base64 =
                held.read_rehearsed(&output.sha256).map(|it| BASE64_STANDARD.encode(it));
            Ok(OutputContent {
                base64: BASE64_STANDARD.encode(content),
                truncated,
                rehearsed_base64,
            })
        })
        .await
    }
}

impl Handle<ReleaseOutput> for Call {
    async fn handle(self, ReleaseOutput(output): ReleaseOutput) -> Result<Released> {
        let OutputChoice { run, sha256, rule, reason } = output;
        let request = ReleaseOutputs { run, sha256: vec![sha256], rule, reason, note: None };
        Ok(self.handle(request).await?.released.remove(0))
    }
}

impl Handle<ReleaseOutputs> for Call {
    async fn handle(self, request: ReleaseOutputs) -> Result<Releases> {
        let (service, caller, note) =
            (Rc::clone(&self.service), self.caller.clone(), request.note.clone());
        require_short(note.as_deref())?;
        let (by, released) = self.detached(|work| work.release(request)).await?;
        let reply = Releases { released: released.iter().map(|(it, _)| it.clone()).collect() };
        if let Some(Proposer { session_id, action }) = by {
            // The release stands, whatever has become of the session.
            let _ = service.tell(&session_id, Decided { action, released, note, caller }).await;
        }
        Ok(reply)
    }
}

impl Handle<DeclineRun> for Call {
    async fn handle(self, DeclineRun { run, note }: DeclineRun) -> Result<Run> {
        let (service, caller) = (Rc::clone(&self.service), self.caller.clone());
        let run = self
            .blocking(move |work| Ok(Quarantine(&work.shared.project).open(run.as_deref())?.run))
            .await?;
        let Proposer { session_id, action } = run.proposed.clone().ok_or_else(|| {
            Code::WrongState.says(
                "you started this run yourself, so no agent waits for it",
                format!("leave it, or delete it with `heartwood data discard {}`", run.id),
            )
        })?;
        service
            .tell(&session_id, Decided { action, released: Vec::new(), note, caller })
            .await
            .map(|()| run)
    }
}

impl Service {
    async fn tell(&self, session: &SessionId, decided: Decided) -> Result<()> {
        records::existing(&self.shared.project, session)?;
        self.ask(session, |reply| SessionRequest::Decided(Box::new(decided), reply)).await
    }
}

fn require_short(note: Option<&str>) -> Result<()> {
    note.is_none_or(|note| note.len() <= MAX_MESSAGE_BYTES).then_some(()).ok_or_else(too_long)
}

impl Handle<RestoreReleases> for Call {
    async fn handle(self, RestoreReleases { path }: RestoreReleases) -> Result<Releases> {
        self.detached(move |work| {
            let _alone = lock_releases();
            Ok(Releases {
                released: heartwood_data::restore_releases(&work.shared.project, path.as_deref())?,
            })
        })
        .await
    }
}

/// A release, and whether it is a suppressed copy.
type Placed = (Released, bool);

impl Work {
    /// Releases at least one, or fails.
    fn release(
        &self,
        ReleaseOutputs { run, sha256, rule, reason, .. }: ReleaseOutputs,
    ) -> Result<(Option<Proposer>, Vec<Placed>)> {
        let (project, actor, _alone) = (&self.shared.project, &self.caller.actor, lock_releases());
        let (held, rule) = (Quarantine(project).open(Some(&run))?, project.rule(rule)?);
        let mut outputs = held.releasable(&sha256, rule, reason.as_deref())?;
        if let Some(rules) = project.deployment()?.data.second_check {
            let code = || heartwood_exec::provenance::code_of_run(project, &run);
            SecondChecks(&rules).require(&held, &mut outputs, rule, actor, code)?;
        }
        let release = |output: heartwood_data::Releasable| {
            let event = ProjectEvent::OutputReleased {
                run: Digest::of(&run),
                sha256: output.sha256().clone(),
                is_suppressed: output.is_suppressed(),
                rule,
                findings: output.findings(),
                grounds: Some(output.grounds.clone()),
                actor: actor.clone(),
            };
            self.shared.project_log.record(event, |project| {
                project.update_register(|it| {
                    it.releases.get_or_insert_default().push(output.sha256().clone())
                })?;
                Ok((output.place(Quarantine(project).open(Some(&run))?)?, output.is_suppressed()))
            })
        };
        Ok((held.run.proposed, outputs.into_iter().map(release).collect::<Result<_>>()?))
    }
}

/// Each release has to be compared with all before it.
fn lock_releases() -> MutexGuard<'static, ()> {
    static RELEASES: Mutex<()> = Mutex::new(());
    RELEASES.lock().unwrap_or_else(PoisonError::into_inner)
}
