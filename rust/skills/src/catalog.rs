//! The signed catalog, and what a Skill has to be to stand in one.
//!
//! The format is the Python Heartwood's; `docs/operators/skill-sources.md` specifies it. The publisher and
//! the verifier hold a Skill to the same rules, by making its [`Claims`] here.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use heartwood_protocol::skills::SkillFile;
use heartwood_protocol::{Code, Digest, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::definition::{Definition, MAX_DESCRIPTION_CHARS, is_name, one_line};
use crate::tree::Tree;

pub(crate) const CATALOG: &str = "catalog.json";
pub(crate) const MAX_CATALOG_BYTES: u64 = 8 << 20;
/// Ours alone. A catalog has one entry for a name, so it cannot revoke a version that it has replaced.
pub(crate) const REVOCATIONS: &str = "revocations.json";

const CATALOG_SCHEMA: &str = "heartwood.skill-catalog.v1";
const REVOCATIONS_SCHEMA: &str = "heartwood.skill-revocations.v1";
const ENTRY_SCHEMA: &str = "heartwood.skill-catalog-entry.v1";
const POLICY_SCHEMA: &str = "heartwood.skill-policy.v1";
const REVIEW: &str = "repository-reviewed";
const PHI_RISKS: [&str; 3] = ["none", "reads-phi", "writes-outside-boundary"];
const MAX_SUMMARY_CHARS: usize = 500;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Catalog {
    pub entries: Vec<Entry>,
    /// Reasons, by bare tree digest.
    pub revoked: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    schema_version: String,
    #[serde(flatten)]
    pub claims: Claims,
    pub archive_sha256: String,
    pub archive_size: u64,
    pub target: String,
    pub source_repository: Option<String>,
    pub source_revision: Option<String>,
    review: String,
    pub revoked: bool,
    pub revocation_reason: Option<String>,
}

/// The part of an entry that follows from the Skill's own files.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claims {
    pub name: String,
    pub description: String,
    license: String,
    compatibility: Option<String>,
    pub policy: Policy,
    allowed_tools: BTreeSet<String>,
    mcp_servers: Vec<Value>,
    dynamic_context: bool,
    pub files: Vec<SkillFile>,
    pub tree_sha256: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Policy {
    schema_version: String,
    skill_id: String,
    pub version: String,
    dataset_types: BTreeSet<String>,
    pub platforms: BTreeSet<String>,
    phi_risk: String,
    requires_network: bool,
    controlled_data: String,
    approval_summary: String,
    entrypoint: Option<String>,
}

impl Catalog {
    /// Reads the two targets. The error follows "its catalog".
    pub(crate) fn read(catalog: &[u8], revocations: Option<&[u8]>) -> Result<Self, String> {
        let entries: Vec<Entry> = part(catalog, CATALOG_SCHEMA, "entries")?;
        let revoked =
            revocations.map(|bytes| part(bytes, REVOCATIONS_SCHEMA, "revoked")).transpose()?;
        let mut catalog = Self { entries, revoked: revoked.unwrap_or_default() };
        catalog.check()?;
        for entry in catalog.entries.iter().filter(|entry| entry.revoked) {
            let reason = entry.revocation_reason.clone().unwrap_or_default();
            catalog.revoked.insert(entry.claims.tree_sha256.clone(), reason);
        }
        Ok(catalog)
    }

    /// The two targets, each with its name.
    pub(crate) fn write(&self) -> [(&'static str, String); 2] {
        let catalog =
            serde_json::json!({ "schema_version": CATALOG_SCHEMA, "entries": self.entries });
        let revoked =
            serde_json::json!({ "schema_version": REVOCATIONS_SCHEMA, "revoked": self.revoked });
        [(CATALOG, catalog), (REVOCATIONS, revoked)]
            .map(|(name, value)| (name, heartwood_audit::canonical(&value) + "\n"))
    }

    pub(crate) fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.claims.name == name)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let (mut names, mut ids) = (HashSet::new(), HashSet::new());
        for entry in &self.entries {
            let Claims { name, policy, .. } = &entry.claims;
            let why =
                if entry.schema_version != ENTRY_SCHEMA || policy.schema_version != POLICY_SCHEMA {
                    "in a format that needs a newer Heartwood"
                } else if !is_name(name) || semver::Version::parse(&policy.version).is_err() {
                    "with a name or version that is not valid"
                } else if !names.insert(name) || !ids.insert(&policy.skill_id) {
                    "with the name or id of another"
                } else if digest(&entry.claims.tree_sha256).is_none()
                    || entry.target != entry.claims.target()
                {
                    "under a digest or path that is not its own"
                } else if entry.review != REVIEW {
                    "without the mark of review"
                } else if entry.revoked != entry.revocation_reason.is_some() {
                    "as revoked with no reason, or the reverse"
                } else {
                    continue;
                };
            return Err(format!("lists `{name:.80}` {why}"));
        }
        Ok(())
    }
}

fn part<T: serde::de::DeserializeOwned>(
    bytes: &[u8],
    schema: &str,
    key: &str,
) -> Result<T, String> {
    let unreadable =
        |error: serde_json::Error| format!("cannot be read: {:.200}", error.to_string());
    let mut whole: Value = serde_json::from_slice(bytes).map_err(unreadable)?;
    if whole["schema_version"] != schema {
        return Err(format!("is not `{schema}`, and may need a newer Heartwood"));
    }
    serde_json::from_value(whole[key].take()).map_err(unreadable)
}

/// From bare hex.
pub(crate) fn digest(hex: &str) -> Option<Digest> {
    Digest::parse(&format!("sha256:{hex}"))
}

impl Entry {
    pub(crate) fn new(
        claims: Claims,
        archive: &[u8],
        built_from: Option<(String, String)>,
    ) -> Self {
        let (source_repository, source_revision) = built_from.unzip();
        Self {
            schema_version: ENTRY_SCHEMA.to_owned(),
            target: claims.target(),
            claims,
            archive_sha256: Digest::of(archive).hex().to_owned(),
            archive_size: archive.len() as u64,
            source_repository,
            source_revision,
            review: REVIEW.to_owned(),
            revoked: false,
            revocation_reason: None,
        }
    }
}

impl Claims {
    /// Fails for a Skill that no catalog may hold.
    pub(crate) fn of(tree: &Tree, definition: &Definition) -> Result<Self> {
        Self::strictly(tree, definition).map_err(|why| {
            Code::SkillNotAllowed.says(
                format!("the Skill `{}` {why}, which a signed Skill may not", definition.name),
                "its author has to change that, as docs/operators/skill-sources.md describes",
            )
        })
    }

    fn strictly(tree: &Tree, definition: &Definition) -> Result<Self, String> {
        let Definition { name, description, declared, .. } = definition;
        fn required<T>(key: &str, value: Option<T>) -> Result<T, String> {
            value.ok_or_else(|| format!("lacks a valid `{key}` in SKILL.md"))
        }
        let own = |key: &str, is_valid: fn(&str) -> bool| {
            let text = required(&format!("heartwood.{key}"), definition.own(key))?;
            let like = match key {
                "version" => "one like 1.0.0",
                "phi-risk" => "none, reads-phi or writes-outside-boundary",
                _ => "a shorter one",
            };
            let invalid = format!("has `{text:.40}` for `heartwood.{key}` instead of {like}");
            if is_valid(&text) { Ok(text) } else { Err(invalid) }
        };
        let set = |key, items: &Option<Vec<String>>| {
            required(key, items.clone().filter(|items| !items.is_empty()).map(BTreeSet::from_iter))
        };
        let policy = Policy {
            schema_version: POLICY_SCHEMA.to_owned(),
            skill_id: own("id", |_| true)?,
            version: own("version", |version| semver::Version::parse(version).is_ok())?,
            dataset_types: set("heartwood.dataset-types", &declared.dataset_types)?,
            platforms: set("heartwood.platforms", &declared.platforms)?,
            phi_risk: own("phi-risk", |risk| PHI_RISKS.contains(&risk))?,
            requires_network: required("heartwood.requires-network", declared.requires_network)?,
            controlled_data: own("controlled-data", |_| true)?,
            approval_summary: own("approval-summary", |text| {
                text.chars().count() <= MAX_SUMMARY_CHARS
            })?,
            entrypoint: definition.own("entrypoint"),
        };
        let has = |path: &str| tree.manifest().any(|file| file.path == path);
        let allowed_tools = BTreeSet::from_iter(declared.tools.clone().unwrap_or_default());
        if let Some(tool) = allowed_tools.iter().find(|tool| *tool != "terminal") {
            return Err(format!("asks for the tool `{tool:.80}`"));
        } else if let Some(file) =
            tree.manifest().find(|file| file.executable && file.role != "script")
        {
            return Err(format!("has the executable `{}` outside `scripts/`", file.path));
        }
        let faults = [
            (!has("SKILL.md"), "spells SKILL.md in other letters"),
            (
                description.chars().count() > MAX_DESCRIPTION_CHARS,
                "has a description of over 1,024 characters",
            ),
            (policy.requires_network, "needs the network"),
            (policy.controlled_data != "not-approved", "claims approval for controlled data"),
            (
                policy.entrypoint.as_deref().is_some_and(|path| !has(path)),
                "names an entrypoint that it lacks",
            ),
            (definition.has_mcp_servers, "brings an MCP server"),
            (
                definition.has_inline_shell(),
                "has inline shell (`!` next to a backtick) in SKILL.md",
            ),
        ];
        if let Some((_, why)) = faults.into_iter().find(|(is_so, _)| *is_so) {
            return Err(why.to_owned());
        }
        Ok(Self {
            name: name.clone(),
            description: description.clone(),
            license: required("license", definition.license.clone())?,
            compatibility: definition.compatibility.clone(),
            policy,
            allowed_tools,
            mcp_servers: Vec::new(),
            dynamic_context: false,
            files: tree.manifest().cloned().collect(),
            tree_sha256: tree.digest().hex().to_owned(),
        })
    }

    /// The first field in which the signed `other` says something else than these files do.
    pub(crate) fn difference(&self, other: &Self) -> Option<String> {
        let mut other = other.clone();
        let texts =
            [&mut other.description, &mut other.license, &mut other.policy.approval_summary];
        texts.into_iter().chain(&mut other.compatibility).for_each(|text| *text = one_line(text));
        let [ours, theirs] = [self, &other].map(|claims| serde_json::json!(claims));
        ours.as_object()?.keys().find(|key| ours[key] != theirs[key]).cloned()
    }

    fn target(&self) -> String {
        format!("skills/{}/{}/{}.zip", self.name, self.policy.version, self.tree_sha256)
    }
}
