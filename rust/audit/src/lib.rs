//! The audit chain: content-free records, each bound by hash to the one before it and to the
//! full event that it describes.
//!
//! The format is the Python Heartwood's, byte for byte; `docs/audit.md` specifies it.

mod canonical;
mod chain;
mod payload;

pub use canonical::canonical;
pub use chain::{Chain, Fault, Record};
pub use payload::Audited;
