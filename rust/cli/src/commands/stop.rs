//! `stop`: end the service here, or take the project from one that is elsewhere.

use heartwood_project::{Host, Lease};
use heartwood_protocol::{Code, Exit, Result};
use serde_json::json;

use super::Context;

pub(super) fn run(context: &Context, take_over: bool) -> Result<Exit> {
    let stopped = context.client.stop()?;
    let took_over = match Lease::refuse_other_host(&context.project, &Host::this()) {
        Err(held) if take_over && held.code == Code::OtherHost => {
            context.client.take_over().map(|()| true)?
        }
        free => free.map(|()| false)?,
    };
    context.output.either(&json!({ "stopped": stopped, "took_over": took_over }), || {
        match (stopped, took_over) {
            (_, true) => {
                "Took the project over, and recorded that. The other host can no \
                 longer write to its records.\n"
            }
            (true, _) => "The project service has stopped, and holds no key any more.\n",
            _ => "The project service was not running.\n",
        }
        .to_owned()
    });
    Ok(Exit::Done)
}
