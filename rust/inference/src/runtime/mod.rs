//! Running a model where nobody else can reach it.
//!
//! ```text
//! service ── [srun] ── keeper ── llama-server or vLLM
//! ```
//!
//! The runtime listens on a Unix socket in a folder that only its user can enter. The *keeper*, which
//! is `heartwood` again, starts it, watches it, and relays that socket over its own standard streams.
//! So the service reaches a model on a compute node exactly as it does one on this computer, and no
//! port is opened for it. When those streams close, the keeper ends everything below it.

pub(crate) mod allocation;
mod habit;
mod install;
mod keeper;
mod launch;
mod relay;
mod serve;
mod signs;
pub(crate) mod slurm;

pub use install::{install, install_openhands};
pub use keeper::keeper_main;
pub use launch::Launch;
pub use serve::{Cleared, News};
