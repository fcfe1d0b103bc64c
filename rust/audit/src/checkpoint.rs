//! A signed statement that a chain had this content at this time.

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_protocol::evidence::{Claims, Identity, Sealed, Verified};
use heartwood_protocol::{ClaimId, Code, Digest, Result, SessionId};
use jiff::civil::Date;
use jiff::fmt::temporal::Pieces;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{PublicKey, canonical, chain};

pub const RECORDS_FILE: &str = "audit.jsonl";
pub const CHECKPOINT_FILE: &str = "checkpoint.json";

const CHECKPOINT: &str = "heartwood.audit-checkpoint.v2";
const STATEMENT: &str = "heartwood.audit-checkpoint-statement.v1";
const RETENTION: &str = "heartwood.audit-retention.v1";
const SIGNATURE: &str = "heartwood.audit-checkpoint-signature.v1";

/// Only [`Checkpoint::new`] makes one, so its signature holds under the key that was given there.
#[derive(Clone, Debug)]
pub struct Checkpoint(Claimed);

/// What `checkpoint.json` says, before anything has vouched for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Claimed {
    schema_version: String,
    pub statement: Statement,
    pub signature: Signature,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Statement {
    schema_version: String,
    pub deployment_id: ClaimId,
    pub session_id: SessionId,
    created_at: String,
    audit_filename: String,
    audit_schema_version: String,
    pub audit_event_count: u64,
    pub audit_size_bytes: u64,
    pub audit_content_sha256: Digest,
    pub terminal_event_hash: Option<Digest>,
    pub retention: Retention,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retention {
    schema_version: String,
    pub policy_id: ClaimId,
    retain_until: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    schema_version: String,
    #[serde(flatten)]
    pub identity: Identity,
    value: String,
}

/// Why a signature is not accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsigned {
    #[error("it was signed with another key")]
    OtherKey,
    #[error("its signature does not match what it states")]
    Mismatch,
}

impl Statement {
    /// For an export of `chain` that has this size and digest.
    pub fn new(claims: &Claims, now: &str, chain: Verified, file: (u64, Digest)) -> Result<Self> {
        let statement = Self {
            schema_version: STATEMENT.to_owned(),
            deployment_id: claims.deployment_id.clone(),
            session_id: chain.id,
            created_at: now.to_owned(),
            audit_filename: RECORDS_FILE.to_owned(),
            audit_schema_version: chain::SCHEMA.to_owned(),
            audit_event_count: chain.records,
            audit_size_bytes: file.0,
            audit_content_sha256: file.1,
            terminal_event_hash: chain.head,
            retention: Retention {
                schema_version: RETENTION.to_owned(),
                policy_id: claims.retention_policy.clone(),
                retain_until: claims.retain_until.trim().to_owned(),
            },
        };
        statement.check().map(|()| statement).map_err(|why| {
            Code::BadInput.says(why, "give today or a later day as YYYY-MM-DD, such as 2040-12-31")
        })
    }

    /// The rules that its types do not hold.
    pub fn check(&self) -> Result<(), String> {
        let Retention { schema_version, retain_until, .. } = &self.retention;
        known(&self.schema_version, STATEMENT)?;
        known(schema_version, RETENTION)?;
        known(&self.audit_schema_version, chain::SCHEMA)?;
        known(&self.audit_filename, RECORDS_FILE)?;
        let created = Pieces::parse(&self.created_at).ok().filter(|at| at.offset().is_some());
        let created = created.ok_or("its time of creation is not a time with a zone")?;
        let until = retain_until.parse().ok().filter(|day: &Date| day.to_string() == *retain_until);
        let mut digests = self.terminal_event_hash.iter().chain([&self.audit_content_sha256]);
        match until {
            None => {
                Err(format!("the retention date `{retain_until:.40}` is not a YYYY-MM-DD date"))
            }
            Some(until) if until < created.date() => {
                Err(format!("the retention date {until} is before {}", created.date()))
            }
            _ if self.terminal_event_hash.is_none() != (self.audit_event_count == 0)
                || digests.any(|digest| Digest::parse(digest.as_str()).is_none()) =>
            {
                Err("its count and hashes are not those of a record".to_owned())
            }
            _ => Ok(()),
        }
    }

    /// The bytes that are signed.
    fn message(&self, identity: &Identity) -> Vec<u8> {
        let mut signed = json!(identity);
        signed["statement"] = json!(self);
        format!("{SIGNATURE}\0{}", canonical(&signed)).into_bytes()
    }

    pub fn sign(&self, identity: &Identity, sign: impl FnOnce(&[u8]) -> Vec<u8>) -> Signature {
        let value = BASE64_STANDARD.encode(sign(&self.message(identity)));
        Signature { schema_version: SIGNATURE.to_owned(), identity: identity.clone(), value }
    }
}

impl Claimed {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = str::from_utf8(bytes).map_err(|_| "it is not text")?;
        let value: serde_json::Value = serde_json::from_str(text).map_err(|_| "it is not JSON")?;
        // A later format may have keys that this version would report as mistakes.
        known(value["schema_version"].as_str().unwrap_or(CHECKPOINT), CHECKPOINT)?;
        let claimed =
            Self::deserialize(value).map_err(|error| format!("{:.200}", error.to_string()))?;
        if claimed.line() != text {
            return Err("it was reformatted or edited after it was written".to_owned());
        }
        claimed.statement.check()?;
        claimed.signature.identity.check()?;
        Ok(claimed)
    }

    fn line(&self) -> String {
        canonical(self) + "\n"
    }
}

impl Checkpoint {
    pub fn new(
        statement: Statement,
        signature: Signature,
        key: &PublicKey,
    ) -> Result<Self, Unsigned> {
        let Signature { schema_version, identity, value } = &signature;
        if identity.public_key_sha256 != key.fingerprint() || identity.algorithm != key.algorithm()
        {
            return Err(Unsigned::OtherKey);
        }
        // This decoder takes only the one padded spelling of any bytes.
        let holds = BASE64_STANDARD.decode(value).is_ok_and(|bytes| {
            schema_version == SIGNATURE && key.verifies(&statement.message(identity), &bytes)
        });
        let claimed = Claimed { schema_version: CHECKPOINT.to_owned(), statement, signature };
        if holds { Ok(Self(claimed)) } else { Err(Unsigned::Mismatch) }
    }

    pub fn statement(&self) -> &Statement {
        &self.0.statement
    }

    /// The content of `checkpoint.json`.
    pub fn line(&self) -> String {
        self.0.line()
    }

    pub fn summary(&self) -> Sealed {
        let Claimed { statement, signature, .. } = self.0.clone();
        Sealed {
            id: statement.session_id,
            records: statement.audit_event_count,
            head: statement.terminal_event_hash,
            created_at: statement.created_at,
            claims: Claims {
                deployment_id: statement.deployment_id,
                retention_policy: statement.retention.policy_id,
                retain_until: statement.retention.retain_until,
            },
            signer: signature.identity,
        }
    }
}

fn known(found: &str, expected: &str) -> Result<(), String> {
    match found == expected {
        true => Ok(()),
        false => {
            Err(format!("it says `{found:.80}`, where this Heartwood knows only `{expected}`"))
        }
    }
}
