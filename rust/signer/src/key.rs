//! A private key: the local signer's, or a second checker's.

use std::path::Path;

use heartwood_audit::PublicKey;
use heartwood_project::User;
use heartwood_project::guarded::Secrecy;
use heartwood_protocol::Result;
use heartwood_protocol::evidence::Algorithm;
use p256::ecdsa::signature::Signer;
use p256::elliptic_curve::zeroize::Zeroizing;
use p256::pkcs8::{DecodePrivateKey, EncodePrivateKey, LineEnding};

use crate::GUARD;

pub enum PrivateKey {
    Ed25519(ed25519_dalek::SigningKey),
    P256(p256::ecdsa::SigningKey),
}

impl PrivateKey {
    pub(crate) fn generate(algorithm: Algorithm) -> Self {
        let mut seed = Zeroizing::new([0; 32]);
        getrandom::fill(&mut *seed).expect("the kernel provides random bytes");
        match algorithm {
            Algorithm::Ed25519 => Self::Ed25519(ed25519_dalek::SigningKey::from_bytes(&seed)),
            // One draw in four billion is not below the curve's order.
            Algorithm::EcdsaP256Sha256 => p256::ecdsa::SigningKey::from_slice(&*seed)
                .map_or_else(|_| Self::generate(algorithm), Self::P256),
        }
    }

    /// The file has to be outside every project, and its owner's alone.
    pub fn read(file: &Path, user: &User, hint: &str) -> Result<Self> {
        Self::from_pem(&Zeroizing::new(GUARD.read(file, Secrecy::OwnerOnly, user)?)).ok_or_else(
            || GUARD.code.says(format!("{} is not a private key", file.display()), hint),
        )
    }

    fn from_pem(pem: &str) -> Option<Self> {
        let ed25519 = ed25519_dalek::SigningKey::from_pkcs8_pem(pem).map(Self::Ed25519);
        ed25519.or_else(|_| p256::ecdsa::SigningKey::from_pkcs8_pem(pem).map(Self::P256)).ok()
    }

    pub(crate) fn to_pem(&self) -> Zeroizing<String> {
        let pem = match self {
            Self::Ed25519(key) => key.to_pkcs8_pem(LineEnding::LF),
            Self::P256(key) => key.to_pkcs8_pem(LineEnding::LF),
        };
        pem.expect("a valid key can be encoded")
    }

    pub fn public(&self) -> PublicKey {
        match self {
            Self::Ed25519(key) => PublicKey::Ed25519(key.verifying_key()),
            Self::P256(key) => PublicKey::P256(*key.verifying_key()),
        }
    }

    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        match self {
            Self::Ed25519(key) => key.sign(message).to_bytes().to_vec(),
            Self::P256(key) => {
                let signature: p256::ecdsa::DerSignature = key.sign(message);
                signature.as_bytes().to_vec()
            }
        }
    }
}
