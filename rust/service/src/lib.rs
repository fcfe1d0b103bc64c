//! The project service: the one process that writes a project's records and holds its key.
//!
//! The first client starts it. It ends when it is told to, when it has been idle for a while, and
//! when another host takes the project over.

mod connection;
mod data;
mod declaring;
mod errand;
mod evidence;
mod inquiry;
mod jobs;
mod local;
mod log;
mod models;
mod notify;
mod repair;
mod service;
mod skills;
mod startup;

pub use errand::errand_main;
pub use startup::service_main;
