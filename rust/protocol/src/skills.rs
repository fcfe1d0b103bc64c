//! Skills as a researcher reviews, installs and lists them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Diagnostic, Digest};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SkillOrigin {
    /// Part of Heartwood.
    Bundled,
    /// From a source in the registry.
    Signed,
    /// From a folder in the project. Nobody has reviewed it.
    Local,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "from", rename_all = "kebab-case", deny_unknown_fields)]
pub enum SkillLocator {
    /// `source` is needed only where several offer the name.
    Source { name: String, source: Option<String> },
    /// A folder in the project.
    Local { path: String },
    /// The one that is installed or bundled.
    Project { name: String },
}

/// Which Skill exactly, as the record names it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SkillIdentity {
    pub name: String,
    pub tree_sha256: Digest,
    pub origin: SkillOrigin,
    /// The source's id.
    pub source: Option<String>,
}

/// One row of the manifest whose hash is the tree digest, so no field can be added.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SkillFile {
    pub path: String,
    pub size: u64,
    /// Bare hex.
    pub sha256: String,
    pub executable: bool,
    pub role: String,
}

/// What a Skill's author says of it. Null is undeclared. None of it grants anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Declared {
    pub tools: Option<Vec<String>>,
    pub requires_network: Option<bool>,
    pub phi_risk: Option<String>,
    pub dataset_types: Option<Vec<String>>,
    pub platforms: Option<Vec<String>>,
    pub approval_summary: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Script {
    pub path: String,
    /// Null if it is not text, or comes after the first MiB of scripts.
    pub text: Option<String>,
}

/// Everything that an approval is given on.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SkillReview {
    pub name: String,
    pub description: String,
    pub version: Option<String>,
    pub license: Option<String>,
    pub compatibility: Option<String>,
    pub origin: SkillOrigin,
    /// The source's id, or a local Skill's folder.
    pub source: Option<String>,
    pub source_repository: Option<String>,
    pub source_revision: Option<String>,
    pub declared: Declared,
    /// The system's registry lists this exact digest.
    pub controlled_data_approved: bool,
    pub tree_sha256: Digest,
    pub files: Vec<SkillFile>,
    /// What the model is given when it loads the Skill.
    pub instructions: String,
    pub scripts: Vec<Script>,
    pub warnings: Vec<String>,
    /// This very content is installed or bundled.
    pub is_installed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ListedSkill {
    pub name: String,
    pub description: String,
    pub version: Option<String>,
    pub origin: SkillOrigin,
    /// The source's id.
    pub source: Option<String>,
    pub tree_sha256: Digest,
    /// Why it cannot be used, or installed.
    pub problem: Option<Diagnostic>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SkillSource {
    pub id: String,
    /// An address or a folder.
    pub location: String,
    /// When the last catalog that passed expires. Null if none has.
    pub expires_at: Option<String>,
    /// Of the last attempt.
    pub problem: Option<Diagnostic>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Skills {
    /// The bundled ones too.
    pub installed: Vec<ListedSkill>,
    /// What the sources offered when they were last read, less what is installed.
    pub available: Vec<ListedSkill>,
    pub sources: Vec<SkillSource>,
    /// Why the registry of sources cannot be read.
    pub problem: Option<Diagnostic>,
}
