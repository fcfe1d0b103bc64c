//! Skills as a researcher reviews, installs and lists them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Diagnostic, Digest};

const UNDECLARED: &str = "undeclared";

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
pub enum WantedSkill {
    /// `source` is needed only where several offer the name.
    Source { name: String, source: Option<String> },
    /// A folder in the project.
    Local { path: String },
    /// The one that is installed or bundled.
    Project { name: String },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum SkillOrder {
    List,
    /// Without `source`, all of them.
    Refresh {
        source: Option<String>,
    },
    Inspect {
        skill: WantedSkill,
    },
    Install {
        skill: WantedSkill,
        tree_sha256: String,
    },
    /// Records that the researcher saw this content, and said no.
    Decline {
        tree_sha256: Digest,
    },
    Remove {
        name: String,
    },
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

impl SkillOrigin {
    pub fn label(self) -> &'static str {
        match self {
            Self::Bundled => "bundled",
            Self::Signed => "signed",
            Self::Local => "local, unreviewed",
        }
    }
}

impl SkillReview {
    pub const LIMITS: &str = "A Skill is instructions for the agent, and can steer it. It grants no \
        permission: whatever it runs is reviewed and sandboxed like any other action.";

    /// What is shown, each with its name.
    pub fn terms(&self) -> Vec<(&'static str, String)> {
        let Declared { tools, requires_network, phi_risk, dataset_types, platforms, .. } =
            &self.declared;
        let stated = |text: Option<&str>| text.unwrap_or(UNDECLARED).to_owned();
        let list = |items: &Option<Vec<String>>| match items.as_deref() {
            Some([]) => "none".to_owned(),
            items => stated(items.map(|items| items.join(", ")).as_deref()),
        };
        let network = requires_network.map(|needed| {
            if needed { "needed, and not granted by installing" } else { "not needed" }
        });
        let data = phi_risk.as_deref().map(|risk| match risk {
            "none" => "reads no health data",
            "reads-phi" => "reads health data",
            "writes-outside-boundary" => {
                "means to write outside the project, which the sandbox refuses"
            }
            other => other,
        });
        let approval = match self.controlled_data_approved {
            true => "approved by this deployment, for exactly this digest",
            false => "not approved by this deployment",
        };
        let mut terms = vec![
            ("Description", self.description.clone()),
            ("Summary", stated(self.declared.approval_summary.as_deref())),
            ("Source", self.provenance()),
            ("Version", stated(self.version.as_deref())),
            ("Licence", stated(self.license.as_deref())),
            ("Tools", list(tools)),
            ("Network", stated(network)),
            ("Data", stated(data)),
            ("Dataset types", list(dataset_types)),
            ("Platforms", list(platforms)),
        ];
        terms.extend(self.compatibility.clone().map(|needs| ("Needs", needs)));
        terms.push(("Controlled data", approval.to_owned()));
        terms.push(("Digest", self.tree_sha256.to_string()));
        terms
    }

    fn provenance(&self) -> String {
        let source = self.source.as_deref();
        match (self.origin, self.source_repository.as_ref().zip(self.source_revision.as_ref())) {
            (SkillOrigin::Bundled, _) => "bundled with Heartwood".to_owned(),
            (SkillOrigin::Local, _) => {
                format!("{}: unreviewed", source.unwrap_or("a local folder"))
            }
            (SkillOrigin::Signed, built) => {
                let built =
                    built.map(|(repository, commit)| format!(", from {repository} at {commit}"));
                format!("signed by {}{}", source.unwrap_or_default(), built.unwrap_or_default())
            }
        }
    }
}
