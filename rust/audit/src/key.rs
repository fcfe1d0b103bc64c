//! The keys that checkpoints are verified with.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_protocol::evidence::Algorithm;
use heartwood_protocol::{Code, Digest, Result};
use p256::ecdsa::signature::Verifier;
use p256::pkcs8::{DecodePublicKey, Document, EncodePublicKey, LineEnding};

const BEGIN: &str = "-----BEGIN PUBLIC KEY-----";
const END: &str = "-----END PUBLIC KEY-----";
const MAX_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PublicKey {
    Ed25519(ed25519_dalek::VerifyingKey),
    P256(p256::ecdsa::VerifyingKey),
}

impl PublicKey {
    pub fn read(file: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = match file.metadata() {
            Ok(found) if found.is_dir() => Err("it is a folder".to_owned()),
            _ => File::open(file)
                .and_then(|open| open.take(MAX_BYTES).read_to_end(&mut bytes))
                .map_err(|error| error.kind().to_string()),
        };
        read.and_then(|_| Self::from_pem(&bytes).map_err(str::to_owned)).map_err(|why| {
            Code::BadPublicKey.says(
                format!("cannot use {} as a public key: {why}", file.display()),
                format!("get the signer's key from whoever runs it; the file starts with {BEGIN}"),
            )
        })
    }

    /// Keys travel by mail and through editors, so the text around the key and the way that its
    /// lines are broken or quoted do not matter. Nor does UTF-16, whose zero bytes are dropped.
    pub fn from_pem(pem: &[u8]) -> Result<Self, &'static str> {
        let text: String = pem
            .iter()
            .filter(|byte| (1..128).contains(*byte))
            .map(|byte| char::from(*byte))
            .collect();
        let inside = match text.split(BEGIN).collect::<Vec<_>>()[..] {
            _ if text.contains("PRIVATE KEY-----") => return Err("it is a private key"),
            [_, rest] => rest.split_once(END).ok_or("it is cut short")?.0,
            [_] => return Err("it is not in PEM form"),
            _ => return Err("it holds more than one key"),
        };
        let inside: String =
            inside.replace("\\n", "").replace('>', "").split_ascii_whitespace().collect();
        let der = BASE64_STANDARD.decode(inside).map_err(|_| "it is damaged")?;
        ed25519_dalek::VerifyingKey::from_public_key_der(&der)
            .map(Self::Ed25519)
            .or_else(|_| p256::ecdsa::VerifyingKey::from_public_key_der(&der).map(Self::P256))
            .map_err(|_| "it is neither an Ed25519 nor a P-256 key")
    }

    pub fn to_pem(&self) -> String {
        self.der().to_pem("PUBLIC KEY", LineEnding::LF).expect("a valid key can be encoded")
    }

    pub fn algorithm(&self) -> Algorithm {
        match self {
            Self::Ed25519(_) => Algorithm::Ed25519,
            Self::P256(_) => Algorithm::EcdsaP256Sha256,
        }
    }

    /// Of the key as it is encoded anew, so that a compressed point names the same key.
    pub fn fingerprint(&self) -> Digest {
        Digest::of(self.der().as_bytes())
    }

    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        match self {
            Self::Ed25519(key) => ed25519_dalek::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify_strict(message, &signature).is_ok()),
            // Key services return either of the two values of S, and both are accepted.
            Self::P256(key) => p256::ecdsa::Signature::from_der(signature)
                .is_ok_and(|signature| key.verify(message, &signature).is_ok()),
        }
    }

    fn der(&self) -> Document {
        let der = match self {
            Self::Ed25519(key) => key.to_public_key_der(),
            Self::P256(key) => key.to_public_key_der(),
        };
        der.expect("a valid key can be encoded")
    }
}
