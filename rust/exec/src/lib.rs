//! What runs: actions, jobs and runs on the real data, each in the sandbox that the project's terms
//! give it, and the trace of what they read and wrote.
//!
//! Nothing here asks a model, or decides what may run.

pub mod action;
mod egress;
mod jobs;
pub mod launch;
mod project_log;
pub mod provenance;
pub mod query;
pub mod real;
pub mod run;
mod state;
pub mod trace;
pub mod waiting;
mod workplace;

pub use action::file_tool_main;
pub use jobs::{End, Jobs, job_main};
pub use project_log::ProjectLog;
pub use state::{Caller, LocalModel, Running, Served, ServiceState, Slot, busy};
