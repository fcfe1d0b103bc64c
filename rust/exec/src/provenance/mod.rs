//! Where a file came from: traces lead back from a file to its steps, and those can be run again in a
//! copy.

mod again;
mod lineage;
mod records;
mod released;
mod reproduce;

pub use self::lineage::{code_of_run, why};
pub use self::reproduce::reproduce;
