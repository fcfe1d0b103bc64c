//! Talking to a model: the route, its key, and the three APIs.
//!
//! A failure leaves this crate as a [`ModelError`], which has no room for the provider's words:
//! they can repeat a key or a prompt.

mod catalog;
mod chat;
mod error;
mod keys;
mod message;
mod messages;
mod prompt;
mod redact;
mod responses;
mod route;
mod sse;
mod stream;
mod text_calls;

pub use error::{Failure, ModelError};
pub use keys::{Keys, keyring};
pub use message::{Carried, Counted, Message, Reply, ToolCall, ToolSpec};
pub use prompt::{Prompt, Tuning};
pub use redact::{Redacting, Redactor};
pub use route::Route;
pub use stream::ReplyStream;
