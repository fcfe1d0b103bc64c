//! The tools for databases. Each call is put to the engine before its reply is taken, so that a
//! mistake goes straight back to the model and a review shows what the engine said.

use heartwood_exec::action::Call;
use heartwood_exec::query::{self, Fault};
use heartwood_exec::run::Runner;
use heartwood_models::{ToolCall, ToolSpec};
use heartwood_protocol::database::QueryPlan;
use heartwood_protocol::{Asked, Event, Result, Tool};
use serde_json::json;

pub(crate) const LOOKUP: &str = "lookup";
/// Of one reply.
const MOST_CALLS: usize = 20;

/// What has been learned of a call.
pub(crate) enum Heard {
    LookedUp(Event),
    /// The error is for the model.
    Checked(Result<QueryPlan, String>),
}

pub(super) fn lookup_spec() -> ToolSpec {
    let text = json!({ "type": "string" });
    ToolSpec {
        name: LOOKUP,
        description: "Explore a database. With text: find tables and columns. With table: list its columns. \
            With table, column and text: find rows of a reference table, such as codes by name.",
        parameters: json!({
            "type": "object",
            "properties": { "source": text, "table": text, "column": text, "text": text },
            "required": ["source"],
        }),
    }
}

pub(crate) fn is_for_engine(call: &ToolCall) -> bool {
    [LOOKUP, Tool::Query.name()].contains(&&*call.name)
}

/// One for each call. The error is the researcher's alone, since it may depend on the data.
pub(crate) async fn ask(runner: &Runner, calls: &[ToolCall]) -> Result<Vec<Option<Heard>>> {
    let (mut heard, redactor) = (Vec::new(), runner.redactor());
    for mut call in calls.iter().cloned() {
        call.arguments.iter_mut().for_each(|arguments| redactor.json(arguments));
        let refusal = match () {
            () if runner.copy.is_some() => Some("this tool cannot be used in a repair"),
            () => (heard.iter().flatten().count() >= MOST_CALLS)
                .then_some("a reply may ask a database 20 things"),
        };
        let refusal = refusal.map_or(Ok(()), |why| Err(Fault::Mistake(why.to_owned())));
        heard.push(if call.name == LOOKUP {
            let arguments = call.arguments.filter(|it| it.is_object()).unwrap_or(json!({}));
            let found = async {
                query::look_up(&runner.shared, refusal.map(|()| &runner.for_databases)?, &arguments)
                    .await
            };
            let output = redactor
                .text(&mistake(found.await)?.unwrap_or_else(|why| format!("Error: {why}.")));
            let call = Asked { id: redactor.text(&call.id), as_text: call.as_text };
            Some(Heard::LookedUp(Event::LookedUp { call, arguments, output }))
        } else if let Ok(Call::Query(wanted)) = super::read(&call) {
            let checked = async {
                query::check(&runner.shared, refusal.map(|()| &runner.for_databases)?, &wanted)
                    .await
            };
            Some(Heard::Checked(mistake(checked.await)?))
        } else {
            None
        });
    }
    Ok(heard)
}

fn mistake<T>(result: Result<T, Fault>) -> Result<Result<T, String>> {
    match result {
        Ok(done) => Ok(Ok(done)),
        Err(Fault::Mistake(why)) => Ok(Err(why.trim_end_matches('.').to_owned())),
        Err(Fault::Failure(error)) => Err(error),
    }
}
