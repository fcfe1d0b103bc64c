//! The sandbox that every action runs in: one [`Policy`], enforced in one of two ways.
//!
//! ```text
//! service ── warden ── keeper ── program
//! ```
//!
//! The service re-executes `heartwood` as a *warden*, which holds the clock and the caps and stays
//! outside. The warden forks a *keeper*, which builds the sandbox around itself, starts the program
//! and answers its supervised system calls. Each ends everything if the other, or the service, dies.
//!
//! A protection that cannot be set up fails the launch: nothing here falls back to less by itself.
//! All of Heartwood's `unsafe` code is in `sys`.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("Heartwood's system call filter is written for Linux on x86-64");

mod bpf;
mod caps;
mod channel;
mod filter;
mod inside;
mod installations;
mod job;
pub mod journal;
mod launch;
mod method;
mod policy;
pub mod process;
mod scratch;
mod self_test;
mod supervisor;
mod sys;
mod system;
mod warden;

pub use installations::{r_repositories, read_r_start_up};
pub use job::{Cap, Caps, Ending, Footprint, Job, Program, Report};
pub use journal::Effect;
pub use launch::{Input, Stream, Warden, Witness};
pub use method::Method;
pub use policy::{Access, Policy};
pub use scratch::{SWEEPER_ARGUMENT, Scratch, open_up, remove, sweeper_main};
pub use self_test::{Measured, measure};
pub use system::Grants;
pub use warden::{LAUNCHER_ARGUMENT, launcher_main};
