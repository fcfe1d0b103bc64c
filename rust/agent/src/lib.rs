//! The agent: a loop that asks the model, has its proposals reviewed, runs what was allowed and
//! records every step.
//!
//! Every action takes one path: `tools::propose`, a decision committed by `ledger`, and
//! `runner`, which accepts only the ledger's proof that the start was committed too.

mod asking;
mod audience;
mod batch;
mod browser;
mod budget;
mod chronicle;
mod condense;
pub mod confinement;
mod conversation;
pub mod data;
mod egress;
mod engine;
mod equipment;
mod held;
mod helper;
mod jobs;
mod ledger;
mod local;
mod notebook_run;
mod prompt;
pub mod provenance;
mod real_run;
mod review;
mod risk;
mod runner;
mod session;
mod shared;
mod skills;
mod specialist;
mod stuck;
pub mod tier;
mod tools;
mod turn;
mod undo;
pub mod waiting;
mod workcopy;
mod workshop;

pub use asking::model_call;
pub use audience::{BACKLOG, ReplyTo, Subscriber};
pub use chronicle::Chronicle;
pub use engine::{Bench, subscription};
pub use jobs::{Jobs, job_main};
pub use local::{LocalModel, Served};
pub use real_run::{RealRun, Unfinished};
pub use session::{Caller, Order, Session, Submitted};
pub use shared::Shared;
pub use tools::file_tool_main;
pub use workcopy::is_installation;
pub use workshop::{Checkup, Workcopy, Workshop};
