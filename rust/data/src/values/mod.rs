//! The values of a dataset that few participants have: identifiers, names, dates, free text and
//! precise measurements. They are kept as hashes, and looked for in outputs.

mod build;
mod index;
mod search;
mod spelling;

pub use self::build::index_values;
pub(crate) use self::build::with_real_values;
pub(crate) use self::index::Index;
pub(crate) use self::search::{Match, Search, Source, Trust};
