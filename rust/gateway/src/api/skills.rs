//! Skills, and the list of specialists. A specialist is consulted with a command to a session.

use axum::Json;
use heartwood_protocol::skills::{SkillOrder, SkillReview, Skills, WantedSkill};
use heartwood_protocol::{Digest, ListedSpecialist, Specialist};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Shared;
use crate::extract::Body;
use crate::failure::Answer;
use crate::project::{Project, Which};

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(list_skills))
        .routes(routes!(refresh_skills))
        .routes(routes!(inspect_skill))
        .routes(routes!(install_skill))
        .routes(routes!(decline_skill))
        .routes(routes!(remove_skill))
        .routes(routes!(list_specialists))
}

async fn listed(project: Project, order: SkillOrder) -> Answer<Json<Skills>> {
    project.work(|project| project.client.skills(order).map(Json)).await
}

/// List the project's Skills, and what the sources last offered
#[utoipa::path(get, path = "/api/skills", tag = "skills", params(Which),
    responses((status = OK, description = "The list", body = Skills)))]
async fn list_skills(project: Project) -> Answer<Json<Skills>> {
    listed(project, SkillOrder::List).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SkillRefresh {
    /// By default, all of them.
    source: Option<String>,
}

/// Read the sources again
///
/// One that fails has a `problem` in the list.
#[utoipa::path(post, path = "/api/skills/refresh", tag = "skills", params(Which), request_body = SkillRefresh,
    responses((status = OK, description = "The list", body = Skills)))]
async fn refresh_skills(
    project: Project,
    Body(SkillRefresh { source }): Body<SkillRefresh>,
) -> Answer<Json<Skills>> {
    listed(project, SkillOrder::Refresh { source }).await
}

/// Verify a Skill, and describe it for review
#[utoipa::path(post, path = "/api/skills/inspect", tag = "skills", params(Which), request_body = WantedSkill,
    responses((status = OK, description = "The Skill", body = SkillReview)))]
async fn inspect_skill(
    project: Project,
    Body(skill): Body<WantedSkill>,
) -> Answer<Json<SkillReview>> {
    project.work(|project| project.client.skill(SkillOrder::Inspect { skill }).map(Json)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SkillApproval {
    skill: WantedSkill,
    /// As the inspection showed it.
    tree_sha256: String,
}

/// Install a Skill, if it still has the digest that was reviewed
#[utoipa::path(post, path = "/api/skills/install", tag = "skills", params(Which), request_body = SkillApproval,
    responses((status = OK, description = "It is installed", body = SkillReview)))]
async fn install_skill(
    project: Project,
    Body(SkillApproval { skill, tree_sha256 }): Body<SkillApproval>,
) -> Answer<Json<SkillReview>> {
    project
        .work(|project| project.client.skill(SkillOrder::Install { skill, tree_sha256 }).map(Json))
        .await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SkillDecline {
    tree_sha256: Digest,
}

/// Record that a Skill was reviewed and not wanted
#[utoipa::path(post, path = "/api/skills/decline", tag = "skills", params(Which), request_body = SkillDecline,
    responses((status = OK, description = "The list", body = Skills)))]
async fn decline_skill(
    project: Project,
    Body(SkillDecline { tree_sha256 }): Body<SkillDecline>,
) -> Answer<Json<Skills>> {
    listed(project, SkillOrder::Decline { tree_sha256 }).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SkillRemoval {
    name: String,
}

/// Take a Skill out of the project
#[utoipa::path(post, path = "/api/skills/remove", tag = "skills", params(Which), request_body = SkillRemoval,
    responses((status = OK, description = "The list", body = Skills)))]
async fn remove_skill(
    project: Project,
    Body(SkillRemoval { name }): Body<SkillRemoval>,
) -> Answer<Json<Skills>> {
    listed(project, SkillOrder::Remove { name }).await
}

#[derive(Serialize, ToSchema)]
struct Specialists {
    specialists: Vec<ListedSpecialist>,
}

/// List the specialists, whom the command `consult` asks
#[utoipa::path(get, path = "/api/specialists", tag = "skills",
    responses((status = OK, description = "The list", body = Specialists)))]
async fn list_specialists() -> Json<Specialists> {
    Json(Specialists { specialists: Specialist::ALL.map(Specialist::listed).into() })
}
