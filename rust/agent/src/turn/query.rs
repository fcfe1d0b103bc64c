//! A query as an action. What it tells the model is the same however the engine's work goes.

use std::time::Duration;

use heartwood_exec::query::{Asker, Fault, Query, Running};
use heartwood_exec::run::{Finished, Runner};
use heartwood_exec::waiting::stopped;
use heartwood_protocol::data::{DATA_VARIABLE, Proposer};
use heartwood_protocol::methods::CheckQuery;
use heartwood_protocol::{JobName, Outcome, Result};

use crate::context::prompt::within;
use crate::ledger::Started;

/// After this it goes on as a job, and so does the conversation.
const PATIENCE: Duration = Duration::from_secs(20);
const COLUMNS_BYTES: usize = 4000;

pub(super) async fn run(
    runner: &Runner,
    started: &Started,
    call: &CheckQuery,
    stop: impl Future<Output = ()>,
) -> Result<Finished> {
    tokio::pin!(stop);
    let (action, job) = (started.action(), started.job().cloned().unwrap_or_else(JobName::random));
    let cost = action.preview().query.as_ref().and_then(|plan| plan.cost.as_ref());
    let query = Query {
        call: call.clone(),
        handover: runner.for_databases.clone(),
        asker: Asker::Agent(Proposer {
            session_id: action.work().session.clone(),
            action: action.id(),
        }),
        job,
        // One that was shown as refused stays so.
        most_bytes: cost.map(|it| if it.refusal.is_some() { 0 } else { it.most_bytes }),
    };
    let begun = tokio::select! {
        begun = query.start(&runner.shared) => begun,
        () = &mut stop => return Err(stopped()),
    };
    let failed = |why: String| {
        Ok(Finished::without_effect(Outcome::Failed, format!("Error: {why}. Nothing was run.")))
    };
    let Running { before, columns, end } = match begun {
        Ok(running) => running,
        Err(Fault::Mistake(why)) => return failed(why),
        Err(Fault::Failure(error)) => {
            return failed(format!(
                "the database could not be asked ({}); propose it again",
                error.code
            ));
        }
    };
    tokio::select! {
        _ = tokio::time::timeout(PATIENCE, end) => {}
        () = stop => {}
    }
    let (name, columns) =
        (&call.name, within(COLUMNS_BYTES, columns.len(), columns.into_iter(), ", "));
    let next = match before.declared.is_empty() {
        true => {
            "Read it in a script, with data_run. Cast a numeric or decimal column to float there."
        }
        false => {
            "It is a summary, so the researcher may release it as it is, and you will then be told. If it answers the question, say only that it awaits their review."
        }
    };
    let told = format!(
        "The query has been sent. Its result is the dataset ${DATA_VARIABLE}/{name}/{name}.parquet, with the columns {columns}. \
         Commands find a stand-in there. Its rows, their number and whether it worked are hidden from you, so do not run it again. {next}"
    );
    Ok(Finished::without_effect(Outcome::Succeeded, runner.redactor().text(&told)))
}
