//! What the model is sent: the prompt, and the conversation as it is reduced from a session's events.

mod briefing;
pub(crate) mod budget;
mod condense;
pub(crate) mod conversation;
pub(crate) mod prompt;
pub(crate) mod skills;
pub(crate) mod specialist;
pub(crate) mod stuck;
