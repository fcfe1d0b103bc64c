//! Repairs. Setting them up and publishing them is left to the terminal.

use axum::Json;
use heartwood_protocol::Digest;
use heartwood_protocol::repair::{Repair, RepairList, RepairOrder};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Shared;
use crate::extract::Body;
use crate::failure::Answer;
use crate::project::{Project, Which};

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(list_repairs))
        .routes(routes!(run_repair))
        .routes(routes!(stop_repair))
        .routes(routes!(apply_repair))
        .routes(routes!(discard_repair))
}

/// List the repairs, with their evidence and proposals
#[utoipa::path(get, path = "/api/repairs", tag = "repairs", params(Which),
    responses((status = OK, description = "The repairs", body = RepairList)))]
async fn list_repairs(project: Project) -> Answer<Json<RepairList>> {
    project.work(|project| project.client.repairs(RepairOrder::List).map(Json)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct WantedRepairRun {
    id: String,
    /// Lets an amber error through.
    #[serde(default)]
    approve: bool,
}

/// Attempt a repair that is on the list
///
/// It answers when the attempt has ended.
#[utoipa::path(post, path = "/api/repairs/run", tag = "repairs", params(Which), request_body = WantedRepairRun,
    responses((status = OK, description = "The repair", body = Repair)))]
async fn run_repair(
    project: Project,
    Body(WantedRepairRun { id, approve }): Body<WantedRepairRun>,
) -> Answer<Json<Repair>> {
    project
        .work(move |project| project.client.repair(RepairOrder::Run { id, approve }).map(Json))
        .await
}

/// End the attempt that is under way
#[utoipa::path(post, path = "/api/repairs/stop", tag = "repairs", params(Which),
    responses((status = OK, description = "The repairs", body = RepairList)))]
async fn stop_repair(project: Project) -> Answer<Json<RepairList>> {
    project.work(|project| project.client.repairs(RepairOrder::Stop).map(Json)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct WantedProposal {
    id: String,
    /// From the seal that was shown.
    proposal_sha256: Digest,
}

/// Write a proposal's files into the project
#[utoipa::path(post, path = "/api/repairs/apply", tag = "repairs", params(Which), request_body = WantedProposal,
    responses((status = OK, description = "The repair", body = Repair)))]
async fn apply_repair(
    project: Project,
    Body(WantedProposal { id, proposal_sha256 }): Body<WantedProposal>,
) -> Answer<Json<Repair>> {
    project
        .work(|project| project.client.repair(RepairOrder::Apply { id, proposal_sha256 }).map(Json))
        .await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct WantedRepair {
    id: String,
}

/// Take a repair off the list
#[utoipa::path(post, path = "/api/repairs/discard", tag = "repairs", params(Which), request_body = WantedRepair,
    responses((status = OK, description = "Those that are left", body = RepairList)))]
async fn discard_repair(
    project: Project,
    Body(WantedRepair { id }): Body<WantedRepair>,
) -> Answer<Json<RepairList>> {
    project.work(|project| project.client.repairs(RepairOrder::Discard { id }).map(Json)).await
}
