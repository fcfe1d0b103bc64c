//! Talking to a model: the route, its key, and streamed chat completions.
//!
//! A failure leaves this crate as a [`ModelError`], which has no room for the provider's words:
//! they can repeat a key or a prompt.

mod error;
mod message;
mod redact;
mod request;
mod route;
mod sse;
mod stream;
mod text_calls;

pub use error::ModelError;
pub use message::{Message, Reply, ToolCall, ToolSpec};
pub use redact::{Redacting, Redactor};
pub use request::Prompt;
pub use route::Route;
pub use stream::ReplyStream;
