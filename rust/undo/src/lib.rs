//! Which files each action made, changed or removed, and the way back. No git is involved.
//!
//! The project is compared with an index before and after each action, by inode, size and times.
//! Small files are kept by digest in one database, so that they can be restored; a large file is
//! never read.

mod diff;
mod later;
mod marks;
mod plan;
mod restore;
mod scan;
mod store;
mod tracker;

pub use diff::{file_diff, text_diff};
pub use later::runs_later;
pub use plan::Undo;
pub use tracker::{Changed, Exposure, Own, Scope, Tracker, Work};
