//! Controlled data: inventing its stand-in, laying it out for the sandbox, keeping what runs on it
//! in quarantine, and checking what is to be released.
//!
//! A stand-in is made from a table's `Column`s alone, and those hold no value of the data but for
//! levels that the researcher ticked. The checks only advise, and nothing else here relies on them.

mod check;
mod contents;
mod draft;
mod failure;
#[cfg(fuzzing)]
pub mod fuzz;
mod held;
mod identifiers;
mod names;
mod parquet_file;
mod profile;
mod quarantine;
mod staging;
mod stand_in;

pub use check::{Checker, MAX_CHECKED_BYTES};
pub use draft::{Prepared, inspect, remove, stand_in_files};
pub use held::held_groups;
pub use parquet_file::is_catching_panics;
pub use quarantine::{Held, Quarantine, Releasable};
pub use staging::{
    Placed, Staged, companions, copy_files, require_hidden, require_readable, require_stand_ins,
};
