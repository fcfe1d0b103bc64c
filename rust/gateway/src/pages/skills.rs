//! The Skills panel, and the review of one Skill.

use askama::Template;
use heartwood_present as present;
use heartwood_present::Label;
use heartwood_protocol::Specialist;
use heartwood_protocol::methods::{InspectSkill, InstallSkill, ListSkills};
use heartwood_protocol::skills::{SkillLocator, SkillOrigin, SkillReview, Skills};

use super::{Page, render};
use crate::content::Visible;
use crate::extract::Body;
use crate::project::Project;

#[derive(Template)]
#[template(path = "skills.html")]
struct Panel {
    skills: Skills,
}

pub(super) async fn panel(project: Project) -> Page {
    Ok(render(&Panel { skills: project.call(ListSkills {}).await? }))
}

#[derive(Template)]
#[template(path = "skill.html")]
struct Review {
    skill: SkillReview,
    /// What installs this content and no other.
    request: String,
}

pub(super) async fn review(project: Project, Body(wanted): Body<SkillLocator>) -> Page {
    let skill = project.call(InspectSkill(wanted.clone())).await?;
    let request = InstallSkill { skill: wanted, tree_sha256: skill.tree_sha256.to_string() };
    Ok(render(&Review { skill, request: serde_json::json!(request).to_string() }))
}
