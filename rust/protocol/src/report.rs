//! The record as a reviewer reads it. The terminal and the page show the same tables.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::Diagnostic;
use crate::data::DataAccess;
use crate::evidence::{LOCAL_SIGNER, Sealed, Verified, chain_title};
use crate::local::size;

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

pub struct Table {
    pub title: &'static str,
    pub columns: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// Columns that are empty throughout are left out.
    fn new<const N: usize>(
        title: &'static str,
        columns: [&'static str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let rows: Vec<_> = rows.into_iter().collect();
        let used: Vec<_> =
            (0..N).filter(|at| rows.iter().any(|row| !row[*at].is_empty())).collect();
        Self {
            title,
            columns: used.iter().map(|at| columns[*at]).collect(),
            rows: rows.iter().map(|row| used.iter().map(|at| row[*at].clone()).collect()).collect(),
        }
    }
}

impl Report {
    pub fn verdict(&self) -> &'static str {
        match (&self.failures[..], &self.checkpoint) {
            ([], None) => "The record is intact",
            ([], Some(_)) => "The checkpoint is valid",
            _ => "The record FAILS verification",
        }
    }

    pub fn tables(&self) -> Vec<Table> {
        let Findings {
            decisions,
            routes,
            actions_by_sandbox,
            sandbox_tests,
            skills,
            controlled_data,
            denials,
            changes,
        } = &self.findings;
        let notes = |title, notes: &[Note]| {
            let row = |Note { at, chain, by, what }| {
                [time(&at), chain_title(&chain), by.unwrap_or_default(), what]
            };
            Table::new(title, ["When", "In", "Who", "What"], notes.iter().cloned().map(row))
        };
        let chain = |chain: &Verified| {
            let head = chain.head.as_ref().map(ToString::to_string).unwrap_or_default();
            [chain_title(chain.id.as_str()), chain.records.to_string(), head]
        };
        let tiers =
            actions_by_sandbox.iter().map(|(tier, count)| [tier.clone(), count.to_string()]);
        let signed = self.checkpoint.iter().map(|sealed| {
            Table::new(
                "Checkpoint",
                ["Field", "Value"],
                sealed.terms().map(|(name, value)| [name.to_owned(), value]),
            )
        });
        signed
            .chain([
                Table::new(
                    "Verified",
                    ["Record of", "Entries", "Last hash"],
                    self.verified.iter().map(chain),
                ),
                Table::new(
                    "Decisions",
                    ["When", "In", "Who", "Decision", "Actions", "Outcomes"],
                    decisions.iter().map(Decision::row),
                ),
                Table::new(
                    "Sent to models",
                    [
                        "Service",
                        "Model",
                        "Requests",
                        "Sent",
                        "Tokens sent",
                        "Tokens back",
                        "Controlled data",
                    ],
                    routes.iter().map(Route::row),
                ),
                Table::new("Actions that ran", ["Sandbox tier", "Actions"], tiers),
                notes("Sandbox tests", sandbox_tests),
                notes("Denials", denials),
                notes("Controlled data", controlled_data),
                notes("Skills", skills),
                notes("Settings and other changes", changes),
            ])
            .collect()
    }
}

impl Decision {
    fn row(&self) -> [String; 6] {
        let doubt = if self.proven == Some(false) { " (unproven: no sandbox)" } else { "" };
        [
            time(&self.at),
            chain_title(&self.chain),
            self.by.clone().unwrap_or_default(),
            format!("{}{doubt}", self.verdict),
            self.actions.join("; "),
            self.outcomes.join("; "),
        ]
    }
}

impl Route {
    fn row(&self) -> [String; 7] {
        let count = |count: Option<u64>| count.map(|count| count.to_string()).unwrap_or_default();
        [
            self.origin.clone(),
            self.model.clone().unwrap_or_default(),
            self.requests.to_string(),
            self.request_bytes.map(size).unwrap_or_default(),
            count(self.prompt_tokens),
            count(self.completion_tokens),
            self.controlled_data.map(DataAccess::words).unwrap_or_default().to_owned(),
        ]
    }
}

impl Sealed {
    pub const DEVELOPMENT: &str = "A development signer signed it. That is not independent evidence, because the \
        researcher can reach such a key and sign another history.";

    /// What whoever relies on it should know.
    pub fn limits(&self) -> Vec<String> {
        let always = "The signature shows that these entries are unchanged since then. It does not show that \
            they were complete, that they will be kept, or that anyone approved the work.";
        let is_own = self.signer.signer_id.as_str() == LOCAL_SIGNER;
        is_own.then_some(Self::DEVELOPMENT).into_iter().chain([always]).map(str::to_owned).collect()
    }

    /// What it states, each with its name.
    pub fn terms(&self) -> [(&'static str, String); 6] {
        let Self { id, records, created_at, claims, signer, .. } = self;
        [
            ("Covers", format!("the first {records} entries of {}", chain_title(id.as_str()))),
            ("Made", created_at.clone()),
            ("Deployment", claims.deployment_id.to_string()),
            ("Retention", format!("{}, until {}", claims.retention_policy, claims.retain_until)),
            (
                "Signer",
                format!(
                    "{}, key {} {} ({})",
                    signer.signer_id,
                    signer.key_id,
                    signer.key_version,
                    signer.algorithm.name()
                ),
            ),
            ("Fingerprint", signer.public_key_sha256.to_string()),
        ]
    }
}

fn time(at: &str) -> String {
    at.replacen('T', " ", 1).replacen('Z', " UTC", 1)
}

/// A record in words: what happened, and its details.
pub fn describe<'a>(event_type: &'a str, payload: &Value) -> (&'a str, String) {
    (title(event_type), details(payload))
}

fn details(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            let shown = fields.iter().filter(|(name, value)| {
                !name.ends_with("_hash") && !name.ends_with("_sha256") && !value.is_null()
            });
            let field = |(name, value): (&String, &Value)| match value {
                Value::Object(_) | Value::Array(_) => {
                    format!("{} ({})", name.replace('_', " "), details(value))
                }
                _ => format!("{}: {}", name.replace('_', " "), details(value)),
            };
            shown.map(field).collect::<Vec<_>>().join(", ")
        }
        Value::Array(items) => items.iter().map(details).collect::<Vec<_>>().join("; "),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn title(event_type: &str) -> &str {
    match event_type {
        "agent.lifecycle.updated" => "The turn ended",
        "agent_message.emitted" => "The model replied",
        "audit.checkpointed" => "A checkpoint was signed",
        "audit.loss_accepted" => "The loss of entries was accepted",
        "audit.signer_chosen" => "A signer was chosen",
        "command.received" => "A command arrived",
        "confirmation.requested" => "Review was asked for",
        "confirmation.resolved" => "A decision was made",
        "data.added" => "Data was declared controlled",
        "data.released" => "An output was released",
        "data.removed" => "Data was declared no longer controlled",
        "data.route_approved" => "A model was approved for controlled data",
        "data.route_revoked" => "A model's approval was taken back",
        "data.run_discarded" => "A run's outputs were discarded",
        "data.run_started" => "Code was run on the real data",
        "data.sealed" => "The data became readable, and the whole project controlled",
        "egress.denied" => "A connection was blocked",
        "engine.started" => "The engine was started",
        "project.signed_in" => "The researcher signed in with ChatGPT",
        "error.recorded" => "An error stopped the turn",
        "files.changed" => "Files changed",
        "files.undone" => "Changes were undone",
        "history.shortened" => "The model's history was shortened",
        "history.withheld" => "Earlier conversation was withheld from the model",
        "model_call.decision.recorded" => "A request to the model was decided on",
        "history.reasoning_dropped" => "The model's reasoning was left out",
        "model_call.retried" => "A request will be tried again",
        "notification.sent" => "A notification was sent",
        "notifications.changed" => "Notifications were set or switched off",
        "repair.applied" => "A repair was applied",
        "repair.configured" => "Repair was set up or switched off",
        "repair.discarded" => "A repair was discarded",
        "repair.ended" => "A repair ended",
        "repair.published" => "A repair was handed out for a pull request",
        "repair.queued" => "An error was queued for repair",
        "repair.started" => "A repair started",
        "repair.tested" => "A repair's tests were run",
        "repair.token_drawn" => "The webhook's token was replaced",
        "pictures.drawn" => "Pictures were kept for the model",
        "plan.recorded" => "The model used its plan",
        "project.key_forgotten" => "The key was forgotten",
        "project.key_remembered" => "The key was saved in the keyring",
        "project.model_validated" => "The model was tested",
        "project.confirmed" => "The project was confirmed",
        "project.model_chosen" => "A model was chosen",
        "project.model_added" => "A local model was added",
        "project.model_removed" => "A local model was removed",
        "project.session_deleted" => "A session was deleted",
        "project.taken_over" => "The project was taken over",
        "project.terms_changed" => "A setting changed",
        "runtime.allocation_requested" => "Slurm was asked for an allocation",
        "runtime.ended" => "The local model ended",
        "runtime.started" => "The local model was started",
        "sandbox.measured" => "The sandbox was tested",
        "session.paused" => "Paused",
        "session.renamed" => "The session was renamed",
        "session.resumed" => "Resumed",
        "skill.declined" => "A Skill was declined",
        "skill.installed" => "A Skill was approved and installed",
        "skill.loaded" => "The agent loaded a Skill",
        "skill.refused" => "A Skill was refused",
        "skill.removed" => "A Skill was removed",
        "skill.source_refreshed" => "A source of Skills was read",
        "skill.withdrawn" => "A loaded Skill was withdrawn",
        "skill_call.proposed" => "The agent asked for a Skill",
        "specialist.answered" => "A specialist answered",
        "specialist.asked" => "A specialist was asked",
        "specialist.dropped" => "A question to a specialist was dropped",
        "tool.execution.recorded" => "An action ended",
        "tool.execution.started" => "An action started",
        "tool_call.proposed" => "An action was proposed",
        "user_message.recorded" => "You sent a message",
        other => other,
    }
}
