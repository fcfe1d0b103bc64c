//! The models that Heartwood knows by name, each pinned to a commit.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use heartwood_protocol::local::{Evidence, ModelCard, Runtime};
use serde::Deserialize;

use crate::Needs;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub id: String,
    pub source: String,
    pub revision: String,
    pub file: Option<String>,
    /// Of the files whose hashes we know without asking the hub.
    #[serde(default)]
    pub sha256: BTreeMap<String, String>,
    license: String,
    evidence: Evidence,
    #[serde(default)]
    is_starter: bool,
    note: String,
    pub needs: Needs,
}

/// Best first.
pub fn entries() -> &'static [Entry] {
    #[derive(Deserialize)]
    struct Catalog {
        models: Vec<Entry>,
    }
    static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
        toml::from_str(include_str!("catalog.toml")).expect("a test reads the catalog")
    });
    &CATALOG.models
}

/// By its id or its repository, in any letter case.
pub fn named(name: &str) -> Option<&'static Entry> {
    let is_it = |entry: &&Entry| {
        [&entry.id, &entry.source].iter().any(|own| own.eq_ignore_ascii_case(name.trim()))
    };
    entries().iter().find(is_it)
}

/// The entry for exactly these files, run in this way.
pub fn pinned(
    source: &str,
    revision: &str,
    file: Option<&str>,
    runtime: Runtime,
) -> Option<&'static Entry> {
    named(source).filter(|entry| {
        (entry.revision.as_str(), entry.file.as_deref(), entry.needs.runtime)
            == (revision, file, runtime)
    })
}

impl Entry {
    pub fn card(&self) -> ModelCard {
        ModelCard {
            id: self.id.clone(),
            source: Some(self.source.clone()),
            revision: Some(self.revision.clone()),
            license: Some(self.license.clone()),
            runtime: self.needs.runtime,
            bytes: self.needs.weight_bytes,
            evidence: self.evidence,
            is_starter: self.is_starter,
            note: Some(self.note.clone()),
        }
    }
}
