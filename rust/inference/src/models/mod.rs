//! A model's way into the project: staged, hashed, and published in one step or not at all.

mod address;
mod bundle;
mod convert;
mod download;
mod hub;
mod import;
mod library;
mod manifest;
mod store;
mod tensor;
mod transfer;

pub use bundle::inspect_bundle;
pub(crate) use convert::CONVERTED;
pub use download::Download;
pub use manifest::Manifest;
pub use store::Store;
pub(crate) use store::{Verified, absent};
