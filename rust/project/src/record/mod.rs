//! The chains of a project and its sessions: who may write them, and reading and verifying them.

pub(crate) mod heads;
pub mod history;
pub(crate) mod journal;
pub(crate) mod lease;
pub mod records;
pub(crate) mod releases;
pub mod sent;
pub mod verification;
