//! A project as it is set up: its state folder, its settings, the policy, and what the user confirmed.

pub(crate) mod approvals;
pub(crate) mod database;
pub(crate) mod deployment;
pub(crate) mod endpoint;
pub mod engine;
pub(crate) mod family;
pub(crate) mod host_rule;
pub(crate) mod past;
pub(crate) mod python_state;
pub(crate) mod routes;
pub(crate) mod saved_keys;
pub(crate) mod settings;
pub(crate) mod state;
pub(crate) mod trust;
pub mod unattended;
