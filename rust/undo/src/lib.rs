//! Which files each action made, changed or removed, and the way back. No git is involved.
//!
//! The sandbox's supervisor keeps a journal, with a copy of each file from just before the action
//! first changed it. So nothing costs more in a large project. Only where there is no supervisor is
//! the project copied beforehand, and compared with an index. Copies are kept by digest in one database.

mod changes;
mod diff;
mod import;
mod index;
mod later;
mod marks;
mod plan;
mod restore;
mod scan;
mod store;
mod tracker;
mod tree;
mod version;

pub use changes::Changed;
pub use diff::{file_diff, text_diff};
pub use later::runs_later;
pub use plan::Undo;
pub use tracker::{Begun, Exposure, Scope, Tracker, Work};
