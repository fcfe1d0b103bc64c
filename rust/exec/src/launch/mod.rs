//! From a project's terms to a sandbox, and whether that is enough for the project's data.

pub mod clearance;
pub mod confinement;
pub mod held;
pub mod helper;
pub mod indexes;
pub mod obstacles;
pub mod own_environment;
pub mod skills;
pub mod tier;
