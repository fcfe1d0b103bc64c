//! Controlled data: inventing its stand-in, laying it out for the sandbox, keeping what runs on it
//! in quarantine, and checking what is to be released.
//!
//! A stand-in is made from a table's `Column`s alone, and those hold no value of the data but for
//! levels that the researcher ticked.

mod check;
mod columns;
mod digest;
mod formats;
#[cfg(fuzzing)]
pub mod fuzz;
mod identifiers;
mod names;
mod profile;
mod quarantine;
mod sources;
mod stand_in;
mod values;

pub use check::{Checker, suppression_main};
pub use formats::is_catching_panics;
pub use quarantine::{Held, Quarantine, Releasable, Request, SecondChecks};
pub use sources::census::file as census_file;
pub use sources::held::held_groups;
pub use sources::staging::{
    Placed, Staged, companions, require_hidden, require_readable, require_stand_ins,
};
pub use sources::store::{copy_files, stand_in_files};
pub use stand_in::draft::{Prepared, inspect, remove};
pub use values::index_values;
