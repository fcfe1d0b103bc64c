//! The words that Heartwood's processes share: commands in, events out, one view.
//!
//! Nothing here opens a file or a socket, so every interface can depend on it.

mod action;
mod change;
pub mod checks;
mod command;
mod confinement;
pub mod data;
pub mod database;
mod diagnostic;

pub mod audit_words;
pub mod engine;
mod event;
pub mod evidence;
mod handover;
mod id;
pub mod jobs;
mod listing;
pub mod local;
pub mod methods;
mod model;
mod next_step;
pub mod notice;
mod overview;
mod plan;
mod platform;
mod project_event;
pub mod provenance;
pub mod repair;
pub mod report;
pub mod safe;
mod screen;
pub mod sent;
pub mod skills;
mod specialist;
mod splice;
mod transcript;
mod usage;
mod view;
pub mod visibility;
pub mod wire;
mod word_list;

pub use action::{Action, ActionState, Basis, Outcome, Preview, ReviewedScript, Risk, Tool};
pub use change::{Change, ChangeKind, UndoItem, UndoPlan, UndoStep};
pub use checks::{Grounds, SecondCheck};
pub use command::{
    Actor, ApprovalPolicy, Command, CommandKind, Decider, Interface, MAX_MESSAGE_BYTES,
};
pub use confinement::{
    Denial, DenialReason, Permission, Property, ReviewMode, SandboxReport, SandboxTier, TermsChange,
};
pub use diagnostic::{Code, Diagnostic, Exit, Result};
pub use event::{Asked, Event, PromptPart, Stamped, ToldFile, Verdict};
pub use handover::{Handover, Login, Profile, pasted_key, without_login};
pub use id::{
    ActionId, ClaimId, CommandId, Digest, Hasher, JobName, RepairId, SessionId, SetId, random_hex,
};
pub use listing::{FileKind, History, Listed, Listing, SessionSummary};
pub use model::{
    Api, Forgotten, KeySource, ListedModel, ModelCall, ModelChoice, ModelSource, Offer, Purpose,
    Receipt, RouteRule, ServiceChoice, ToolCallMode,
};
pub use next_step::{NextStep, join_steps};
pub use overview::{CredentialBoundary, FolderStanding, Overview, Survey};
pub use plan::{PlanItem, PlanStatus};
pub use platform::Platform;
pub use project_event::ProjectEvent;
pub use screen::Screen;
pub use specialist::{ListedSpecialist, Specialist};
pub use splice::Splice;
pub use transcript::{Entry, EntryKind, Pending};
pub use usage::{Dollars, Prices, Usage, UsageTotal};
pub use view::{ActionSummary, StartedJob, Status, View};

pub use word_list::is_in;

/// The version of this build. A client and a service work together only when theirs are equal.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The folder, directly inside a project, that holds Heartwood's private state.
pub const STATE_DIR: &str = ".heartwood";
