//! The record as a reviewer reads it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Diagnostic;
use crate::data::DataAccess;
use crate::evidence::{Sealed, Verified};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub created_at: String,
    /// The chains that passed.
    pub verified: Vec<Verified>,
    /// What is wrong with the others. Their entries are reported up to the fault.
    pub failures: Vec<Diagnostic>,
    /// Set if the report is of a checkpoint, and that passed.
    pub checkpoint: Option<Sealed>,
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub findings: Findings,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Findings {
    pub decisions: Vec<Decision>,
    pub routes: Vec<Route>,
    /// How many actions ran in each tier.
    pub actions_by_sandbox: BTreeMap<String, u64>,
    pub sandbox_tests: Vec<Note>,
    pub skills: Vec<Note>,
    pub controlled_data: Vec<Note>,
    pub denials: Vec<Note>,
    pub changes: Vec<Note>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Decision {
    pub at: String,
    pub chain: String,
    pub by: Option<String>,
    pub verdict: String,
    pub proven: Option<bool>,
    pub actions: Vec<String>,
    pub outcomes: Vec<String>,
}

/// Amounts are null where no record gives them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Route {
    pub origin: String,
    pub model: Option<String>,
    pub requests: u64,
    pub request_bytes: Option<u64>,
    pub prompt_tokens: Option<u64>,
    pub completion_tokens: Option<u64>,
    /// The most that its actions could read at any request.
    pub controlled_data: Option<DataAccess>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Note {
    pub at: String,
    pub chain: String,
    pub by: Option<String>,
    pub what: String,
}
