//! The one launcher that starts every action.
//!
//! The service never runs an action's program itself. It re-executes `heartwood` as a launcher,
//! which starts the program, adopts whatever that leaves behind, and ends it all at the timeout,
//! on request, or when the service dies.
//!
//! **The launcher confines nothing.** A program has the researcher's own permissions, and one that
//! means to can kill its launcher and stay behind.

mod launch;
mod launcher;
pub mod process;

pub use launch::{Ending, Job, Launcher};
pub use launcher::{LAUNCHER_ARGUMENT, launcher_main};
