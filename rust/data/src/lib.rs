//! Controlled data: inventing its stand-in, laying it out for the sandbox, keeping what runs on it
//! in quarantine, and checking what is to be released.
//!
//! A stand-in is made from a data dictionary alone, and that holds no value of the data but for those
//! that the researcher kept.

mod check;
mod columns;
mod digest;
mod formats;
#[cfg(fuzzing)]
pub mod fuzz;
mod identifiers;
pub mod kept;
mod names;
mod profile;
mod quarantine;
mod sources;
mod stand_in;
mod summary;
mod threads;
mod timeless;
mod values;

pub use check::{Checker, suppression_main};
pub use formats::{export_main, is_catching_panics, pdf_pages};
pub use profile::Watcher;
pub use quarantine::{
    Ended, Held, Left, Quarantine, Releasable, Request, SecondChecks, restore_releases,
};
pub use sources::census::file as census_file;
pub use sources::held::held_groups;
pub use sources::staging::{
    Placed, Staged, companions, require_hidden, require_readable, require_stand_ins,
};
pub use sources::store::{copy_files, is_out_of_date, look, stand_in_files};
pub use stand_in::database::{describe_table, source_tables};
pub use stand_in::dictionary::{Keeping, headings};
pub use stand_in::draft::{Prepared, inspect, inspect_database, remove};
pub use stand_in::planting::plant;
pub use stand_in::result::invent_result;
pub use summary::{MAX_SUMMARY_ROWS, declared_summary, query_result, write_summary};
pub use timeless::{MAX_TIMELESS_BYTES, timeless};
pub use values::index_values;
