//! The server's own account of a statement: the tree that its parser made, with every name resolved.
//!
//! Only that tells a column from `t.f`, which calls `f(t)`, or a built-in `lower` from a schema's own.

use heartwood_protocol::database::SourceTable;
use heartwood_protocol::{Code, is_in};
use tokio_postgres::Statement;

use super::{Connection, mistake, unavailable};
use crate::Fault;
use crate::statement::harmless;

/// Whatever has a lower id came with the server.
const FIRST_OWN_ID: u32 = 16_384;

const SHOW_TREES: &str = "SET LOCAL client_min_messages = log; SET LOCAL debug_pretty_print = off; \
    SET LOCAL debug_print_parse = on";
const HIDE_TREES: &str = "SET LOCAL debug_print_parse = off";

/// For each: its kind, its schema, its name, and whether it is built in and a cast or an operator.
const NAMES: &str = "\
    SELECT 'table', n.nspname, c.relname, false FROM pg_class c \
        JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = ANY($1) \
    UNION ALL SELECT CASE WHEN p.oid < $5 THEN 'function' ELSE 'own function' END, '', p.proname, \
        p.oid < $5 AND EXISTS (SELECT FROM pg_cast WHERE castfunc = p.oid) \
        FROM pg_proc p WHERE p.oid = ANY($2) \
    UNION ALL SELECT 'own operator', '', o.oprname, o.oid < $5 FROM pg_operator o WHERE o.oid = ANY($3) \
    UNION ALL SELECT 'type', '', t.typname, false FROM pg_type t \
        WHERE t.oid = ANY($4) AND t.oid < $5 AND t.typname ~ '^_?reg'";

#[derive(Debug, Default, PartialEq)]
struct Account {
    tables: Vec<u32>,
    functions: Vec<u32>,
    operators: Vec<u32>,
    types: Vec<u32>,
    selects: usize,
    does_more: bool,
}

impl Account {
    /// A name in the tree has its spaces escaped, so it can only add to the account.
    fn read(&mut self, tree: &str) {
        let mut words =
            tree.split_ascii_whitespace().map(|it| it.trim_end_matches([')', '}'])).peekable();
        while let Some(key) = words.next() {
            let list = match (key, words.peek().copied()) {
                (":commandType", Some(kind)) => {
                    self.selects += 1;
                    self.does_more |= kind != "1";
                    continue;
                }
                (":hasForUpdate" | ":hasModifyingCTE", Some(flag)) => {
                    self.does_more |= flag != "false";
                    continue;
                }
                (":relid", _) => &mut self.tables,
                _ if is_in(":funcid :aggfnoid :winfnoid", key) => &mut self.functions,
                (":opno" | ":opnos", _) => &mut self.operators,
                _ if is_in(":consttype :resulttype :funcresulttype", key) => &mut self.types,
                _ => continue,
            };
            words.next_if_eq(&"(o");
            while let Some(id) = words.next_if(|it| it.parse::<u32>().is_ok()) {
                list.extend(id.parse::<u32>());
            }
        }
    }
}

/// Prepares it, and refuses it unless all that the server found in it is the source's or harmless.
pub(super) async fn vouch(
    connection: &Connection,
    text: &str,
    tables: &[SourceTable],
) -> Result<Statement, Fault> {
    let (client, mut notices) = (&connection.client, connection.notices.lock().await);
    client.batch_execute(SHOW_TREES).await.map_err(unavailable)?;
    while notices.try_recv().is_ok() {}
    let prepared = client.prepare(text).await.map_err(|error| mistake(error, text))?;
    let mut account = Account::default();
    while let Ok(notice) = notices.try_recv() {
        account.read(notice.detail().unwrap_or_default());
    }
    client.batch_execute(HIDE_TREES).await.map_err(unavailable)?;
    if account.selects == 0 {
        return Err(Fault::Failure(Code::DatabaseUnavailable.says(
            "the server does not say how it reads a statement, so none can be vouched for",
            "connect to PostgreSQL itself, with nothing in between that drops its notices",
        )));
    } else if account.does_more || !prepared.params().is_empty() {
        return Err(Fault::Mistake("the server takes it for more than a plain SELECT".to_owned()));
    }
    let Account { tables: named, functions, operators, types, .. } = &account;
    let found = client.query(NAMES, &[named, functions, operators, types, &FIRST_OWN_ID]).await;
    for row in found.map_err(unavailable)? {
        let text = |at| row.try_get::<_, &str>(at).map_err(unavailable);
        let (kind, schema, name) = (text(0)?, text(1)?, text(2)?);
        let is_known = match kind {
            "table" => tables.iter().any(|it| (&*it.schema, &*it.name) == (schema, name)),
            "function" if harmless::is_function(name) => true,
            _ => row.try_get(3).map_err(unavailable)?,
        };
        if !is_known {
            return Err(Fault::Mistake(format!(
                "it would use the server's {kind} `{name}`, which is not known to be harmless; cast to a plain type, or do without"
            )));
        }
    }
    Ok(prepared)
}
