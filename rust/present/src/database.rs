//! Databases and queries.

use heartwood_protocol::database::{Cost, QueryPlan};
use heartwood_protocol::local::size;

use crate::data::first;

pub const LEGEND: &str =
    "The model sees the names and types of these tables and columns. No row was read.";

pub const DESCRIPTIONS: &str = "The database describes some of its tables and columns. That helps the model \
    to find its way, but a description can quote real values. What you keep is released to the model.";

pub const REFERENCES: &str = "These tables look public, such as a list of codes. The model can look things up \
    in those that you confirm, and so find codes by name.";

/// What declaring one allows.
pub const CHECKS: &str = "Declaring it lets Heartwood have the database check the agent's statements without \
    asking you, which reads no row and costs nothing. No query runs until you allow it.";

pub const CUT_DOWN: &str = "A reference table has to be public as it is. One that was cut down to the codes \
    in use, or that counts their uses, tells of your participants.";

pub fn offer(address: &str) -> String {
    format!(
        "This workspace has a database, {address}. Declared, it can be queried with its rows hidden from the model."
    )
}

/// What a query reads, makes and costs, in sentences.
pub fn plan(QueryPlan { source, dialect, tables, columns, cost }: &QueryPlan) -> Vec<String> {
    let tables = if tables.is_empty() { "no table".to_owned() } else { tables.join(", ") };
    let read = format!("From {source} ({}), it reads {tables}.", dialect.title());
    [read, format!("Its result has the columns {}.", first(columns))]
        .into_iter()
        .chain(cost.iter().map(price))
        .collect()
}

fn price(cost: &Cost) -> String {
    let dollars = |cents: u64| format!("${}.{:02}", cents / 100, cents % 100);
    let (bytes, price) = (size(cost.estimated_bytes), dollars(cost.estimated_cents));
    let how = if cost.may_be_more { "at least" } else { "about" };
    let estimate =
        format!("It scans {how} {bytes}, which at the list price costs {} {price}.", cost.payer);
    match cost.refusal {
        Some(_) => estimate,
        None => {
            format!("{estimate} It is stopped before it costs over {}.", dollars(cost.most_cents))
        }
    }
}
