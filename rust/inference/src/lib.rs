//! Local models: fetching and verifying their files, and running them beside the data.
//!
//! Everything here blocks, and long work reports to a [`Meter`], through which it is also stopped.

mod choice;
mod meter;
mod models;
mod runtime;
mod site;

pub use meter::Meter;
pub use models::{Download, Manifest, Store, inspect_bundle};
pub use runtime::{Cleared, Launch, RuntimeUpdate, install, install_openhands, keeper_main};
pub use site::Site;
