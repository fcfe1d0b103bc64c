//! The project service: the one process that writes a project's records and holds its key.
//!
//! The first client starts it. It ends when it is told to, when it has been idle for a while, and
//! when another host takes the project over.

mod actor;
mod connection;
mod handlers;
mod local;
mod log;
mod notify;
mod service;
mod standalone;
mod startup;
mod threads;

pub use standalone::standalone_main;
pub use startup::service_main;
