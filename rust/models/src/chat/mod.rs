//! OpenAI's chat completions, as most other services speak them too.

mod request;
mod stream;

pub(crate) use request::encode;
pub(crate) use stream::{take_event, worth_carrying};
