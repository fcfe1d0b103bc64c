//! The review of a run's outputs, and their release.

use std::sync::{Mutex, MutexGuard, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_data::{Quarantine, SecondChecks};
use heartwood_protocol::data::{Data, Released, RunReview};
use heartwood_protocol::methods::{
    ChooseRule, CorrectRole, Handle, OutputChoice, OutputContent, ReadOutput, ReleaseOutput,
    ReleaseOutputs, Releases, RestoreReleases, ReviewRun,
};
use heartwood_protocol::{Digest, ProjectEvent, Result};

use crate::handlers::{Call, Work};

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
    async fn handle(self, ReviewRun { run, rule }: ReviewRun) -> Result<RunReview> {
        self.detached(move |work| {
            let project = &work.shared.project;
            Quarantine(project).open(run.as_deref())?.review(project.rule(rule)?)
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
            Ok(OutputContent { base64: BASE64_STANDARD.encode(content), truncated })
        })
        .await
    }
}

impl Handle<ReleaseOutput> for Call {
    async fn handle(self, ReleaseOutput(output): ReleaseOutput) -> Result<Released> {
        let OutputChoice { run, sha256, rule, reason } = output;
        let request = ReleaseOutputs { run, sha256: vec![sha256], rule, reason };
        self.detached(|work| Ok(work.release(request)?.remove(0))).await
    }
}

impl Handle<ReleaseOutputs> for Call {
    async fn handle(self, request: ReleaseOutputs) -> Result<Releases> {
        self.detached(|work| Ok(Releases { released: work.release(request)? })).await
    }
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

impl Work {
    /// Releases at least one, or fails.
    fn release(
        &self,
        ReleaseOutputs { run, sha256, rule, reason }: ReleaseOutputs,
    ) -> Result<Vec<Released>> {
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
                output.place(Quarantine(project).open(Some(&run))?)
            })
        };
        outputs.into_iter().map(release).collect()
    }
}

/// Each release has to be compared with all before it.
fn lock_releases() -> MutexGuard<'static, ()> {
    static RELEASES: Mutex<()> = Mutex::new(());
    RELEASES.lock().unwrap_or_else(PoisonError::into_inner)
}
