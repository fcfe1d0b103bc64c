//! The Skills panel, and the review of one Skill.

use askama::Template;
use heartwood_protocol::Specialist;
use heartwood_protocol::skills::{SkillOrder, SkillOrigin, SkillReview, Skills, WantedSkill};

use super::wording::{self, Worded};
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
    project
        .work(|project| Ok(render(&Panel { skills: project.client.skills(SkillOrder::List)? })))
        .await
}

#[derive(Template)]
#[template(path = "skill.html")]
struct Review {
    skill: SkillReview,
    /// What installs this content and no other.
    request: String,
}

pub(super) async fn review(project: Project, Body(wanted): Body<WantedSkill>) -> Page {
    let work = move |project: Project| {
        let skill = project.client.skill(SkillOrder::Inspect { skill: wanted.clone() })?;
        let request =
            serde_json::json!({ "skill": wanted, "tree_sha256": skill.tree_sha256 }).to_string();
        Ok(render(&Review { skill, request }))
    };
    project.work(work).await
}
