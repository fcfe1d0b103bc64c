//! Where a file came from: what each action read and wrote is noted as it runs, the notes lead back
//! from a file to its steps, and those can be run again in a copy.

mod environment;
mod fingerprint;
mod lineage;
mod records;
mod reproduce;
mod watch;

pub(crate) use self::fingerprint::of_edit;
pub use self::lineage::why;
pub use self::reproduce::reproduce;
pub(crate) use self::watch::Watch;
