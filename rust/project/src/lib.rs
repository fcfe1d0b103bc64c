//! A project: one folder, its private state, its settings and its records.
//!
//! [`Project::at`] is the only way to get a [`Project`], so holding one means that the folder
//! passed the boundary rules. Nothing is written until [`Project::confirm`].

mod config;
mod controlled;
mod declarations;
mod disk;
mod record;
mod reference;
mod stand_ins;
mod terms;

pub use config::approvals::Approval;
pub use config::database::{Address, Server};
pub use config::deployment::{Deployment, SecondCheckRules};
pub use config::endpoint::Endpoint;
pub use config::engine;
pub use config::family::Effort;
pub use config::host_rule::HostRule;
pub use config::python_state::PythonState;
pub use config::routes::{Grant, Service, Supply};
pub use config::settings::{Limits, ModelSettings, Settings, no_model};
pub use config::state::{Project, Standing};
pub use config::trust::no_home;
pub use config::unattended;
pub use controlled::{Dataset, ProjectLock, QueryResult, Register, Source};
pub use declarations::shown_paths;
pub use disk::boundary::enclosing_project;
pub use disk::files;
pub use disk::guarded;
pub use disk::private;
pub use disk::private::write_private;
pub use disk::space::Space;
pub use disk::text::Text;
pub use disk::toml_file;
pub use disk::user::{Stores, User, has_session_bus, user_name};
pub use record::history;
pub use record::journal::{Journal, Store, now};
pub use record::lease::{Host, Lease};
pub use record::records;
pub use record::releases::ReleaseHistory;
pub use record::sent;
pub use record::verification;
pub use reference::Reference;
pub use terms::Terms;
