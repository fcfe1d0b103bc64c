//! What the model is sent: the prompt, and the conversation as it is reduced from a session's events.

mod analyst;
pub(crate) mod briefing;
pub(crate) mod budget;
pub(crate) mod condense;
pub(crate) mod conversation;
mod data;
pub(crate) mod prompt;
pub(crate) mod skills;
pub(crate) mod specialist;
pub(crate) mod stuck;
