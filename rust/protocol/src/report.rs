//! The record as a reviewer reads it. The terminal and the page show the same tables.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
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
