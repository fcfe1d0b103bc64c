//! The agent: a loop that asks the model, has its proposals reviewed, runs what was allowed and
//! records every step.
//!
//! Every action takes one path: `tools::propose`, a decision committed by `ledger`, and
//! `turn::action`, which accepts only the ledger's proof that the start was committed too.

mod context;
mod engine;
mod ledger;
mod session;
mod tools;
mod turn;

pub use engine::{IdleWorker, subscription};
pub use ledger::{BACKLOG, ReplyTo, Subscriber};
pub use session::{
    CommandResult, Decided, Session, SessionRequest, Submitted, UnattendedSession, WorkingCopy,
};
pub use turn::model_call;
