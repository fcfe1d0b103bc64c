//! The project's Skills.

use heartwood_exec::ProjectLog;
use heartwood_protocol::methods::{
    DeclineSkill, Handle, InspectSkill, InstallSkill, ListSkills, RefreshSkills, RemoveSkill,
};
use heartwood_protocol::skills::{SkillLocator, SkillReview, Skills};
use heartwood_protocol::{Actor, Code, Digest, ProjectEvent, Result};
use heartwood_skills::Library;

use super::{Call, Work};

impl Handle<ListSkills> for Call {
    async fn handle(self, _: ListSkills) -> Result<Skills> {
        self.blocking(|work| Library(&work.shared.project).list()).await
    }
}

impl Handle<RefreshSkills> for Call {
    async fn handle(self, RefreshSkills { source }: RefreshSkills) -> Result<Skills> {
        self.blocking(move |Work { shared, caller, .. }| {
            let library = Library(&shared.project);
            for (source, visit) in library.refresh(source.as_deref())? {
                let (code, actor) = (visit.err().map(|error| error.code), caller.actor.clone());
                shared.project_log.note(ProjectEvent::SkillSourceRefreshed {
                    source,
                    code,
                    actor,
                })?;
            }
            library.list()
        })
        .await
    }
}

impl Handle<InspectSkill> for Call {
    async fn handle(self, InspectSkill(skill): InspectSkill) -> Result<SkillReview> {
        self.blocking(move |Work { shared, caller, .. }| {
            let library = Library(&shared.project);
            match library.find(&skill).and_then(|skill| library.review(&skill)) {
                Err(mistyped) if mistyped.code == Code::NoSuchSkill => Err(mistyped),
                review => noting_refusal(review, &shared.project_log, caller.actor),
            }
        })
        .await
    }
}

impl Handle<InstallSkill> for Call {
    async fn handle(
        self,
        InstallSkill { skill, tree_sha256 }: InstallSkill,
    ) -> Result<SkillReview> {
        self.blocking(move |Work { shared, caller, .. }| {
            let installed = install(&shared.project_log, &skill, &tree_sha256, &caller.actor);
            noting_refusal(installed, &shared.project_log, caller.actor)
        })
        .await
    }
}

impl Handle<DeclineSkill> for Call {
    async fn handle(self, DeclineSkill { tree_sha256 }: DeclineSkill) -> Result<Skills> {
        // It goes into the export, which must hold no free text.
        let tree_sha256 = Digest::typed(tree_sha256.as_str()).ok_or_else(|| {
            Code::BadInput.says(
                "that is not a Skill's digest",
                "give the `tree_sha256` that inspecting it showed",
            )
        })?;
        self.blocking(|Work { shared, caller, .. }| {
            shared
                .project_log
                .note(ProjectEvent::SkillDeclined { tree_sha256, actor: caller.actor })?;
            Library(&shared.project).list()
        })
        .await
    }
}

impl Handle<RemoveSkill> for Call {
    async fn handle(self, RemoveSkill { name }: RemoveSkill) -> Result<Skills> {
        self.blocking(move |Work { shared, caller, .. }| {
            let library = Library(&shared.project);
            library.remove(&name, |approval| {
                let removed =
                    ProjectEvent::SkillRemoved { skill: approval.identity(), actor: caller.actor };
                shared.project_log.record(removed, |project| project.set_approval(&name, None))
            })?;
            library.list()
        })
        .await
    }
}

fn noting_refusal<T>(outcome: Result<T>, project_log: &ProjectLog, actor: Actor) -> Result<T> {
    outcome.or_else(|error| {
        project_log.note(ProjectEvent::SkillRefused { code: error.code, actor })?;
        Err(error)
    })
}

/// The Skill is read and verified anew, so only its digest carries over from the review.
fn install(
    project_log: &ProjectLog,
    wanted: &SkillLocator,
    shown: &str,
    actor: &Actor,
) -> Result<SkillReview> {
    let library = Library(&project_log.project);
    let approved = library.find(wanted)?.approve(shown)?;
    let skill = approved.skill();
    let review = library.review(skill)?;
    library.install(&approved, |approval| {
        let (for_controlled_data, actor) = (skill.is_for_controlled_data(), actor.clone());
        let installed =
            ProjectEvent::SkillInstalled { skill: skill.identity(), for_controlled_data, actor };
        project_log.record(installed, |project| project.set_approval(skill.name(), Some(approval)))
    })?;
    Ok(SkillReview { is_installed: true, ..review })
}
