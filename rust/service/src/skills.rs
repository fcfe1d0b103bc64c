//! Orders about the project's Skills. Each decision is recorded before it takes effect.

use heartwood_agent::Chronicle;
use heartwood_protocol::skills::{SkillOrder, SkillReview, WantedSkill};
use heartwood_protocol::wire::Response;
use heartwood_protocol::{Actor, ProjectEvent, Result};
use heartwood_skills::Library;

pub(crate) fn obey(chronicle: &Chronicle, order: SkillOrder, actor: Actor) -> Result<Response> {
    let library = Library(&chronicle.project);
    let answer = |skill| Response::Skill { skill: Box::new(skill) };
    match order {
        SkillOrder::List => {}
        SkillOrder::Inspect { skill } => return library.review(&library.find(&skill)?).map(answer),
        SkillOrder::Install { skill, tree_sha256 } => {
            return install(chronicle, &skill, &tree_sha256, &actor).map(answer).or_else(|error| {
                chronicle.note(ProjectEvent::SkillRefused { code: error.code, actor })?;
                Err(error)
            });
        }
        SkillOrder::Decline { tree_sha256 } => {
            // It goes into the export, which must hold no free text.
            let tree_sha256 =
                heartwood_protocol::Digest::typed(tree_sha256.as_str()).ok_or_else(|| {
                    heartwood_protocol::Code::BadInput.says(
                        "that is not a Skill's digest",
                        "give the `tree_sha256` that inspecting it showed",
                    )
                })?;
            chronicle.note(ProjectEvent::SkillDeclined { tree_sha256, actor })?
        }
        SkillOrder::Remove { name } => library.remove(&name, |approval| {
            let removed = ProjectEvent::SkillRemoved { skill: approval.identity(), actor };
            chronicle.record(removed, |project| project.set_approval(&name, None))
        })?,
        SkillOrder::Refresh { source } => {
            for (source, visit) in library.refresh(source.as_deref())? {
                let (code, actor) = (visit.err().map(|error| error.code), actor.clone());
                chronicle.note(ProjectEvent::SkillSourceRefreshed { source, code, actor })?;
            }
        }
    }
    library.list().map(|skills| Response::Skills { skills })
}

/// The Skill is read and verified anew, so only its digest carries over from the review.
fn install(
    chronicle: &Chronicle,
    wanted: &WantedSkill,
    shown: &str,
    actor: &Actor,
) -> Result<SkillReview> {
    let library = Library(&chronicle.project);
    let approved = library.find(wanted)?.approve(shown)?;
    let skill = approved.skill();
    let review = library.review(skill)?;
    library.install(&approved, |approval| {
        let (for_controlled_data, actor) = (skill.is_for_controlled_data(), actor.clone());
        let installed =
            ProjectEvent::SkillInstalled { skill: skill.identity(), for_controlled_data, actor };
        chronicle.record(installed, |project| project.set_approval(skill.name(), Some(approval)))
    })?;
    Ok(SkillReview { is_installed: true, ..review })
}
