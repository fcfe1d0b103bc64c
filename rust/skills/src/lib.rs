//! Skills: folders of instructions and scripts that the agent can load.
//!
//! A Skill is read whole into memory, so what is digested, shown, copied and run is the same bytes.
//! Only `verify` can make a [`Skill`], only [`Skill::approve`] an [`Approved`], and nothing else
//! can be installed. Nothing here runs any part of a Skill.

mod archive;
mod catalog;
mod definition;
mod folder;
#[cfg(fuzzing)]
pub mod fuzz;
mod library;
mod listing;
mod memory;
mod publish;
mod registry;
mod repository;
mod transport;
mod tree;
mod verify;

pub use library::{Library, Reach};
pub use publish::{Publication, Published, publish};
pub use verify::{Approved, Skill};
