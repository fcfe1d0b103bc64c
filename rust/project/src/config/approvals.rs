//! The Skills that the researcher has approved for a project.
//!
//! They are noted with the user's confirmation, so a Skill that arrives with a folder is not used.

use heartwood_protocol::skills::{SkillIdentity, SkillOrigin};
use heartwood_protocol::{Digest, Result};
use serde::{Deserialize, Serialize};

use crate::Project;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    pub name: String,
    pub tree_sha256: Digest,
    /// The signed source's id. `None` for a local Skill.
    pub source: Option<String>,
}

impl Approval {
    pub fn identity(&self) -> SkillIdentity {
        let Self { name, tree_sha256, source } = self.clone();
        let origin = if source.is_some() { SkillOrigin::Signed } else { SkillOrigin::Local };
        SkillIdentity { name, tree_sha256, origin, source }
    }
}

impl Project {
    pub fn approvals(&self) -> Result<Vec<Approval>> {
        Ok(self.trust()?.map(|trust| trust.skills).unwrap_or_default())
    }

    /// Replaces, in one step, whatever was approved under `name`.
    pub fn set_approval(&self, name: &str, approval: Option<Approval>) -> Result<()> {
        self.update_trust(|trust| {
            trust.skills.retain(|old| old.name != name);
            trust.skills.extend(approval);
        })
    }
}
