//! A project: one folder, its private state, its settings and its records.
//!
//! [`Project::at`] is the only way to get a [`Project`], so holding one means that the folder
//! passed the boundary rules. Nothing is written until [`Project::confirm`].

mod approvals;
mod boundary;
mod controlled;
mod declarations;
mod deployment;
mod endpoint;
pub mod engine;
pub mod files;
pub mod guarded;
mod heads;
pub mod history;
mod host_rule;
mod journal;
mod lease;
pub mod private;
mod python_state;
pub mod records;
mod routes;
mod saved_keys;
pub mod sent;
mod settings;
mod state;
mod terms;
mod text;
pub mod toml_file;
mod trust;
pub mod unattended;
mod user;
pub mod verification;

pub use approvals::Approval;
pub use boundary::enclosing_project;
pub use controlled::{Dataset, Register, Turnstile};
pub use declarations::shown_paths;
pub use deployment::Deployment;
pub use endpoint::Endpoint;
pub use host_rule::HostRule;
pub use journal::{Journal, Store, now};
pub use lease::{Host, Lease};
pub use private::write_private;
pub use python_state::PythonState;
pub use routes::{Grant, Service, Supply};
pub use settings::{Limits, ModelSettings, Settings, no_model};
pub use state::{Project, Standing};
pub use terms::Terms;
pub use text::Text;
pub use trust::no_home;
pub use user::{Stores, User, has_session_bus, user_name};
