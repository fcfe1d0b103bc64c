//! The audit chain: content-free records, each bound by hash to the one before it and to the
//! full event that it describes, and the signed checkpoints that pin them.
//!
//! The formats are the Python Heartwood's, byte for byte; `docs/reference/audit-formats.md` specifies them.
//! Nothing here knows a project or the network, and nothing here holds a private key.

mod canonical;
mod chain;
mod checkpoint;
mod exportable;
mod files;
mod key;
mod payload;
mod report;

pub use canonical::{canonical, respell};
pub use chain::{Chain, Fault, Record, has_hash};
pub use checkpoint::{CHECKPOINT_FILE, Checkpoint, RECORDS_FILE, Signature, Statement, Unsigned};
pub use exportable::{Exportable, Payload};
pub use files::{Bundle, Lines, verify_export};
pub use key::PublicKey;
pub use payload::Audited;
pub use report::Tally;
