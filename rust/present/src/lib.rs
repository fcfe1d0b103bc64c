//! Every sentence, label and table that two interfaces show, written once.
//!
//! All of it is plain text, and may quote a model or a file: each interface makes it safe for its own
//! screen. Words that are part of a reply, such as an error's message, are made where the reply is.

pub mod audit;
pub mod changes;
pub mod checks;
pub mod data;
pub mod database;
pub mod diff;
pub mod hint;
pub mod jobs;
mod labels;
pub mod local;
pub mod provenance;
pub mod release;
pub mod repair;
pub mod skills;
pub mod text;
pub mod transcript;
pub mod usage;

pub use labels::{Label, Tone};
