//! The tools as the model and the reviewer meet them: what is offered, and what a call proposes.
//!
//! Names and arguments are OpenHands', so that published Skills and trained habits carry over.

pub(crate) mod aside;
pub(crate) mod database;
pub(crate) mod plan;
pub(crate) mod plant;
mod proposal;
pub(crate) mod risk;
mod specs;

use heartwood_exec::action::Call;
use heartwood_models::ToolCall;

pub(crate) use self::proposal::{Proposal, propose};
pub(crate) use self::specs::{Offer, specs};

/// With this the model can raise an action's risk. Nothing lets it lower one.
const RISK_ARGUMENT: &str = "security_risk";

/// The error is for the model, and tells it how to do better.
pub(crate) fn read(call: &ToolCall) -> Result<Call, String> {
    let arguments = call.arguments.as_ref().filter(|arguments| arguments.is_object());
    let arguments = arguments
        .ok_or("the call was cut off or is not a valid JSON object; send it again in full")?;
    aside::fault(&call.name, arguments)
        .map_or_else(|| Call::from_arguments(&call.name, arguments), Err)
}
