//! Running a model where nobody else can reach it.
//!
//! ```text
//! service ── [srun] ── monitor ── llama-server or vLLM
//! ```
//!
//! The runtime listens on a Unix socket in a folder that only its user can enter. The *monitor*, which
//! is `heartwood` again, starts it, watches it, and relays that socket over its own standard streams.
//! So the service reaches a model on a compute node exactly as it does one on this computer, and no
//! port is opened for it. When those streams close, the monitor ends everything below it.

mod allocation;
mod install;
mod last_placement;
mod launch;
mod monitor;
mod output;
mod relay;
mod serve;

pub use install::{install, install_openhands};
pub use launch::Launch;
pub use monitor::keeper_main;
pub use serve::{Cleared, RuntimeUpdate};
