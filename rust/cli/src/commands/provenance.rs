//! `why` and `reproduce`.

use heartwood_protocol::methods::{ExplainFile, ReproduceFile};
use heartwood_protocol::{Exit, Result};

use super::Context;
use crate::terminal::render_provenance;

pub(super) fn why(context: &Context, file: String) -> Result<Exit> {
    context.require_settings()?;
    let provenance = context.client.call(ExplainFile { path: file })?;
    context.output.either(&provenance, || render_provenance::why(&provenance));
    Ok(Exit::Done)
}

pub(super) fn reproduce(context: &Context, file: String) -> Result<Exit> {
    context.require_settings()?;
    if !context.output.json {
        let provenance = context.client.call(ExplainFile { path: file.clone() })?;
        context.output.text(&render_provenance::about_to_run(&provenance));
    }
    let reproduction = context.client.call(ReproduceFile { path: file })?;
    context.output.either(&reproduction, || render_provenance::reproduction(&reproduction));
    Ok(if reproduction.matches { Exit::Done } else { Exit::CheckFailed })
}
