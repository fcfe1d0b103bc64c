//! What an action read and wrote, and in which environment, noted as it runs.

pub mod environment;
pub(crate) mod fingerprint;
mod seen;
mod watch;

pub use self::fingerprint::of_edit;
pub use self::seen::is_installation;
pub use self::watch::Watch;
