//! The record as a reviewer reads it, and what a checkpoint states.

use heartwood_protocol::data::DataAccess;
use heartwood_protocol::evidence::{LOCAL_SIGNER, Sealed, Verified, chain_title};
use heartwood_protocol::local::size;
use heartwood_protocol::report::{Decision, Findings, Note, Report, Route};

use crate::text::time;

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

pub fn verdict(report: &Report) -> &'static str {
    match (&report.failures[..], &report.checkpoint) {
        ([], None) => "The record is intact",
        ([], Some(_)) => "The checkpoint is valid",
        _ => "The record FAILS verification",
    }
}

pub fn tables(report: &Report) -> Vec<Table> {
    let Findings {
        decisions,
        routes,
        actions_by_sandbox,
        sandbox_tests,
        skills,
        controlled_data,
        denials,
        changes,
    } = &report.findings;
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
    let tiers = actions_by_sandbox.iter().map(|(tier, count)| [tier.clone(), count.to_string()]);
    let signed = report.checkpoint.iter().map(|sealed| {
        Table::new(
            "Checkpoint",
            ["Field", "Value"],
            terms(sealed).map(|(name, value)| [name.to_owned(), value]),
        )
    });
    signed
        .chain([
            Table::new(
                "Verified",
                ["Record of", "Entries", "Last hash"],
                report.verified.iter().map(chain),
            ),
            Table::new(
                "Decisions",
                ["When", "In", "Who", "Decision", "Actions", "Outcomes"],
                decisions.iter().map(decision_row),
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
                routes.iter().map(route_row),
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

fn decision_row(decision: &Decision) -> [String; 6] {
    let doubt = if decision.proven == Some(false) { " (unproven: no sandbox)" } else { "" };
    [
        time(&decision.at),
        chain_title(&decision.chain),
        decision.by.clone().unwrap_or_default(),
        format!("{}{doubt}", decision.verdict),
        decision.actions.join("; "),
        decision.outcomes.join("; "),
    ]
}

fn route_row(route: &Route) -> [String; 7] {
    let count = |count: Option<u64>| count.map(|count| count.to_string()).unwrap_or_default();
    [
        route.origin.clone(),
        route.model.clone().unwrap_or_default(),
        route.requests.to_string(),
        route.request_bytes.map(size).unwrap_or_default(),
        count(route.prompt_tokens),
        count(route.completion_tokens),
        route.controlled_data.map(DataAccess::words).unwrap_or_default().to_owned(),
    ]
}

/// What whoever relies on it should know.
pub fn limits(checkpoint: &Sealed) -> Vec<String> {
    let always = "The signature shows that these entries are unchanged since then. It does not show that \
            they were complete, that they will be kept, or that anyone approved the work.";
    let is_own = checkpoint.signer.signer_id.as_str() == LOCAL_SIGNER;
    is_own.then_some(Sealed::DEVELOPMENT).into_iter().chain([always]).map(str::to_owned).collect()
}

/// What it states, each with its name.
pub fn terms(checkpoint: &Sealed) -> [(&'static str, String); 6] {
    let Sealed { id, records, created_at, claims, signer, .. } = checkpoint;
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
