//! `data query`: the researcher's own statement.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_present as present;
use heartwood_protocol::database::Dialect;
use heartwood_protocol::methods::{CheckQuery, RunQuery};
use heartwood_protocol::wire::Update;
use heartwood_protocol::{Code, Exit, Result};
use serde_json::json;

use super::data::can_ask;
use super::{Context, confined};
use crate::args::Query;
use crate::terminal::{self, render_data, safe};

pub(super) fn run(context: &Context, Query { name, source, sql, job, yes }: Query) -> Result<Exit> {
    let plan = context.client.call(CheckQuery {
        source: source.clone(),
        sql: sql.clone(),
        name: name.clone(),
    })?;
    plan.cost.as_ref().and_then(|cost| cost.refusal.clone()).map_or(Ok(()), Err)?;
    context.output.text(&String::from_iter(
        present::database::plan(&plan).iter().map(|it| safe::line(it) + "\n"),
    ));
    // The command is the decision, but whoever is there is first shown a price.
    if plan.dialect == Dialect::BigQuery
        && !yes
        && can_ask(context)
        && !terminal::confirm("Run it?")
    {
        return Err(Code::NeedsConsent.says("nothing was run", "to run it, answer y"));
    }
    let request =
        RunQuery { source, sql, name, job, most_bytes: plan.cost.as_ref().map(|it| it.most_bytes) };
    let run = context.client.follow(request, |update| {
        if let (Update::Printed { base64, .. }, false) = (update, context.output.json) {
            confined::pass_on(io::stderr(), &BASE64_STANDARD.decode(base64).unwrap_or_default());
        }
    })?;
    let mut value = json!(run);
    value["plan"] = json!(plan);
    context.output.either(&value, || render_data::queried(&run));
    Ok(if job || run.status == Some(0) && run.left_out == 0 { Exit::Done } else { Exit::Failed })
}
