//! What is learned of a table's columns, whatever its format: their names, their types, and whose rows
//! they are.

pub(crate) mod column;
pub(crate) mod dates;
pub(crate) mod header;
pub(crate) mod keys;
pub(crate) mod samples;
pub(crate) mod tally;
