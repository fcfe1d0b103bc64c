//! Where data lies, and how it is laid out for a sandbox or hidden from one.

pub(crate) mod census;
pub(crate) mod files;
pub(crate) mod held;
pub(crate) mod staging;
pub(crate) mod store;
