//! Checkpoints and their signers, as the interfaces speak of them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ClaimId, Digest, SessionId};

/// The id of the project's own chain.
pub const PROJECT_CHAIN: &str = "heartwood.project";

/// The `signer_id` of every user's own signer.
pub const LOCAL_SIGNER: &str = "local-development";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Algorithm {
    Ed25519,
    EcdsaP256Sha256,
}

impl Algorithm {
    pub const ALL: [Self; 2] = [Self::Ed25519, Self::EcdsaP256Sha256];

    pub fn name(self) -> &'static str {
        match self {
            Self::Ed25519 => "ed25519",
            Self::EcdsaP256Sha256 => "ecdsa-p256-sha256",
        }
    }
}

/// A signer and one version of its key. All of it is covered by the signature.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    pub signer_id: ClaimId,
    pub key_id: String,
    pub key_version: String,
    pub algorithm: Algorithm,
    pub public_key_sha256: Digest,
}

impl Identity {
    pub fn check(&self) -> Result<(), String> {
        let is_label = |text: &str| {
            (1..=512).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
        };
        if !(is_label(&self.key_id) && is_label(&self.key_version)) {
            Err("`key_id` and `key_version` are 1 to 512 ASCII characters, with no space".into())
        } else if Digest::parse(self.public_key_sha256.as_str()).is_none() {
            Err("`public_key_sha256` is `sha256:` and 64 lower-case hex digits".into())
        } else {
            Ok(())
        }
    }
}

/// What the person who asks for a checkpoint says about it. The signer decides whether to agree.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Claims {
    pub deployment_id: ClaimId,
    pub retention_policy: ClaimId,
    /// YYYY-MM-DD.
    pub retain_until: String,
}

/// A checkpoint that passed verification.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Sealed {
    /// Of its chain.
    pub id: SessionId,
    pub records: u64,
    pub head: Option<Digest>,
    pub created_at: String,
    #[serde(flatten)]
    pub claims: Claims,
    pub signer: Identity,
}

impl Sealed {
    pub const DEVELOPMENT: &str = "A development signer signed it. That is not independent evidence, because the \
        researcher can reach such a key and sign another history.";
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Published {
    pub path: String,
    pub checkpoint: Sealed,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SignerMode {
    Production,
    Development,
}

/// The registry, as a project sees it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Signers {
    /// The file. Null where there is none.
    pub registry: Option<String>,
    pub default_profile: Option<String>,
    /// The project's own choice, if it has made one.
    pub selected_profile: Option<String>,
    pub profiles: Vec<SignerProfile>,
}

impl Signers {
    pub fn active(&self) -> Option<&SignerProfile> {
        let name = self.selected_profile.as_ref().or(self.default_profile.as_ref())?;
        self.profiles.iter().find(|profile| profile.name == *name)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SignerProfile {
    pub name: String,
    pub mode: SignerMode,
    pub endpoint: String,
    #[serde(flatten)]
    pub identity: Identity,
    pub trusted_public_key: String,
}

/// A chain that no longer reaches the end that was noted for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Loss {
    pub id: SessionId,
    pub noted_records: u64,
    pub noted_head: Option<Digest>,
    pub found_records: u64,
    /// The same in a sentence, with the likely cause.
    pub message: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    pub sessions: Vec<Verified>,
    pub project: Verified,
    /// What this does not show, and whether the project was moved or copied.
    pub notes: Vec<String>,
}

/// A chain that passed verification.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Verified {
    pub id: SessionId,
    pub records: u64,
    pub head: Option<Digest>,
    /// It reaches the end that was noted for it outside the project, or that was signed.
    pub end_checked: bool,
}

/// What people call a chain.
pub fn chain_title(id: &str) -> String {
    match id {
        PROJECT_CHAIN => "the project".to_owned(),
        _ if id.starts_with("session") => id.to_owned(),
        _ => format!("session {id}"),
    }
}
