//! The publisher's Ed25519 keys. Each file is named for its key, so a rotation overwrites none.

use std::path::{Path, PathBuf};

use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey, KeypairBytes};
use ed25519_dalek::{Signer, SigningKey};
use heartwood_audit::canonical;
use heartwood_project::guarded::{Guard, Secrecy};
use heartwood_project::{User, write_private};
use heartwood_protocol::{Code, Digest, Result};
use serde_json::{Value, json};

use super::refusal;

const GUARD: Guard = Guard { code: Code::CannotPublish, max_bytes: 4096 };

pub(super) struct Keys<'a> {
    pub folder: &'a Path,
    pub user: &'a User,
}

pub(super) struct Key(SigningKey);

impl Keys<'_> {
    /// `role` is `root`, or `targets` for the key that signs each release.
    pub(super) fn create(&self, role: &str) -> Result<Key> {
        let mut secret_key = [0; 32];
        getrandom::fill(&mut secret_key).expect("the kernel provides random bytes");
        let key = Key(SigningKey::from_bytes(&secret_key));
        // OpenSSL reads only the form that leaves the public key out.
        let pem = KeypairBytes { secret_key, public_key: None }.to_pkcs8_pem(LineEnding::LF);
        write_private(
            &self.file(role, &key.id()),
            pem.expect("any 32 bytes are a key").as_bytes(),
        )?;
        Ok(key)
    }

    /// The key that the signed `root` names for the role.
    pub(super) fn load(&self, role: &str, root: &Value) -> Result<Key> {
        let id = root["signed"]["roles"][role]["keyids"][0].as_str().unwrap_or_default();
        let file = self.file(role, id);
        let lacking = || {
            refusal(
                &format!("the {role} key {} is missing, or is another key", file.display()),
                "put it back, from wherever you keep it",
            )
        };
        if !file.exists() {
            return Err(lacking());
        }
        let key = SigningKey::from_pkcs8_pem(&GUARD.read(&file, Secrecy::OwnerOnly, self.user)?);
        key.ok().map(Key).filter(|key| key.id() == id).ok_or_else(lacking)
    }

    fn file(&self, role: &str, id: &str) -> PathBuf {
        self.folder.join(format!("{role}-{id:.12}.pem"))
    }
}

impl Key {
    pub(super) fn public(&self) -> Value {
        let public = hex::encode(self.0.verifying_key().as_bytes());
        json!({ "keytype": "ed25519", "scheme": "ed25519", "keyval": { "public": public } })
    }

    pub(super) fn id(&self) -> String {
        Digest::of(canonical(&self.public())).hex().to_owned()
    }

    /// TUF's canonical JSON is ours for printable ASCII, which is all that our metadata holds.
    pub(super) fn sign(&self, signed: &Value) -> Value {
        json!({ "keyid": self.id(), "sig": hex::encode(self.0.sign(canonical(signed).as_bytes()).to_bytes()) })
    }
}
