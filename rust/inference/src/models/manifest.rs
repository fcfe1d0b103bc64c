//! What a model is made of, and where it came from. It is stored with the model and in its bundle.

use heartwood_planner::{Description, Files, catalog, describe, is_plain_name};
use heartwood_protocol::local::{ModelCard, Runtime};
use heartwood_protocol::{Digest, Result};
use serde::{Deserialize, Serialize};

pub(super) const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub(super) version: u32,
    pub id: String,
    pub runtime: Runtime,
    /// Heartwood fetched it from the source that it names. Otherwise that is the importer's word.
    pub is_downloaded: bool,
    pub source: Option<String>,
    pub revision: Option<String>,
    /// The GGUF file that was chosen from the repository.
    pub(super) file: Option<String>,
    pub(super) license: Option<String>,
    /// Sorted by name.
    pub(super) files: Vec<Hashed>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Hashed {
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
}

impl Manifest {
    /// With no origin and no files yet.
    pub(super) fn new(name: &str, runtime: Runtime) -> Self {
        let plain =
            |c: char| if c.is_ascii_alphanumeric() || c == '.' || c == '_' { c } else { '-' };
        let id: String = name.to_lowercase().chars().map(plain).take(80).collect();
        let id = Some(id.trim_matches(['.', '-'])).filter(|id| !id.is_empty()).unwrap_or("model");
        Self {
            version: VERSION,
            id: id.to_owned(),
            runtime,
            is_downloaded: false,
            source: None,
            revision: None,
            file: None,
            license: None,
            files: Vec::new(),
        }
    }

    /// Of the lines that `sha256sum` prints for its files.
    pub fn digest(&self) -> Digest {
        let lines = self.files.iter().map(|file| format!("{}  {}\n", file.sha256, file.name));
        Digest::of(lines.collect::<String>())
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().fold(0, |all, file| all.saturating_add(file.bytes))
    }

    pub fn card(&self) -> ModelCard {
        let known = self.entry().map(catalog::Entry::card);
        ModelCard {
            id: self.id.clone(),
            source: self.source.clone(),
            revision: self.revision.clone(),
            license: self.license.clone(),
            runtime: self.runtime,
            bytes: self.bytes(),
            // An importer can claim any source.
            evidence: known
                .as_ref()
                .filter(|_| self.is_downloaded)
                .map(|card| card.evidence)
                .unwrap_or_default(),
            is_starter: known.as_ref().is_some_and(|card| card.is_starter),
            note: known.and_then(|card| card.note),
        }
    }

    pub(super) fn entry(&self) -> Option<&'static catalog::Entry> {
        let (source, revision) = (self.source.as_ref()?, self.revision.as_ref()?);
        catalog::pinned(source, revision, self.file.as_deref(), self.runtime)
    }

    /// What its files say of themselves, with what the catalog knows besides.
    pub(super) fn describe(&self, files: &dyn Files) -> Result<Description> {
        let mut description = describe(files, None)?;
        self.apply_catalog(&mut description);
        Ok(description)
    }

    pub(super) fn apply_catalog(&self, Description { needs, .. }: &mut Description) {
        if let Some(entry) = self.entry() {
            (needs.usual_tokens, needs.most_gpus) =
                (entry.needs.usual_tokens, entry.needs.most_gpus);
        }
    }

    /// Why one that was read from a disk cannot be acted on, if it cannot.
    pub(super) fn fault(&self) -> Option<String> {
        let is_hash = |text: &str| text.len() == 64 && text.bytes().all(|b| b.is_ascii_hexdigit());
        let mut names = [&self.id].into_iter().chain(self.files.iter().map(|file| &file.name));
        let claims = [&self.source, &self.revision, &self.license, &self.file];
        if let Some(name) = names.find(|name| !is_plain_name(name)) {
            Some(format!(
                "`{name:.200}` is not a plain name, and could lead out of the model's folder"
            ))
        } else if claims.into_iter().flatten().any(|claim| claim.len() > 300) {
            Some("its source, revision or licence is over 300 characters".to_owned())
        } else if self.files.is_empty() || !self.files.is_sorted_by(|a, b| a.name < b.name) {
            Some("its list of files is empty, out of order or repeats one".to_owned())
        } else {
            let odd = self.files.iter().find(|file| !is_hash(&file.sha256));
            odd.map(|file| format!("{} has no SHA-256", file.name))
        }
    }
}
