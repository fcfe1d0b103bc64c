//! What is learned of a table's columns, whatever its format: their names, their types, and whose rows
//! they are.

pub(crate) mod batch;
pub(crate) mod cell;
pub(crate) mod column;
pub(crate) mod dates;
pub(crate) mod header;
pub(crate) mod keys;
mod levels;
pub(crate) mod notation;
pub(crate) mod owners;
mod range;
pub(crate) mod samples;
pub(crate) mod tally;
