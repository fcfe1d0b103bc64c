//! Getting a checkpoint signed.
//!
//! The deployment or the user says which signers exist, and a project can only name one. Whatever a
//! signer answers is verified against the key pinned for it before anything is published.

mod client;
mod key;
mod local;
mod publish;
mod registry;
mod server;

use heartwood_project::guarded::Guard;
use heartwood_protocol::Code;

pub use key::PrivateKey;
pub use local::{LocalSigner, SignerOptions};
pub use publish::checkpoint;
pub use registry::{Registry, signers, trusted_key};
pub use server::Serving;

const SIGN_PATH: &str = "/v1/checkpoints/sign";
const SIGN_REQUEST: &str = "heartwood.audit-checkpoint-sign-request.v1";
const JSON: &str = "application/json";

/// The most that a request or its answer may hold.
const MAX_BODY: usize = 64 << 10;

/// For the registry, and the keys and tokens that it names.
const GUARD: Guard = Guard { code: Code::BadRegistry, max_bytes: 256 << 10 };
