//! PostgreSQL. A connection is one read-only transaction, in which a statement is checked and then run.

mod account;
mod connecting;
mod values;

use futures_util::StreamExt;
use heartwood_project::Server;
use heartwood_protocol::database::{Field, SourceTable, ValueType};
use heartwood_protocol::{Code, Diagnostic, Login, Result};
use tokio::sync::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_postgres::error::{DbError, ErrorPosition};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

pub(crate) use self::connecting::password_file;
use self::values::{Raw, Wire};
use crate::rows::Rows;
use crate::{Fault, Terms, failed, with_causes};

/// The classes of errors that a statement's text alone causes: its syntax, a name, a literal or a limit.
const MISTAKES: [&str; 4] = ["42", "22", "0A", "54"];

/// Partitions are left out, since their names can be values, and so are tables on other servers.
const COLUMNS: &str = "\
    SELECT n.nspname, c.relname, obj_description(c.oid, 'pg_class'), a.attname, \
        format_type(a.atttypid, a.atttypmod), col_description(c.oid, a.attnum), \
        CASE t.typtype WHEN 'd' THEN t.typbasetype WHEN 'e' THEN 25 ELSE t.oid END, \
        greatest(a.atttypmod, t.typtypmod) \
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace \
        JOIN pg_attribute a ON a.attrelid = c.oid JOIN pg_type t ON t.oid = a.atttypid \
    WHERE n.nspname = ANY($1) AND c.relkind IN ('r', 'p', 'v', 'm') AND NOT c.relispartition \
        AND a.attnum > 0 AND NOT a.attisdropped AND has_schema_privilege(n.oid, 'USAGE') \
        AND has_column_privilege(c.oid, a.attnum, 'SELECT') \
    ORDER BY 1, 2, a.attnum";

const SCHEMAS: &str = "\
    SELECT DISTINCT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace \
    WHERE c.relkind IN ('r', 'p', 'v', 'm') AND n.nspname !~ '^pg_|^information_schema$' \
        AND has_schema_privilege(n.oid, 'USAGE') ORDER BY 1 LIMIT 20";

pub(crate) struct Connection {
    client: Client,
    tls: MakeRustlsConnect,
    notices: Mutex<UnboundedReceiver<DbError>>,
    schemas: Vec<String>,
}

pub(crate) async fn connect(server: &Server, login: &Login) -> Result<Connection> {
    let (client, tls, notices) = connecting::open(server, login).await?;
    // A server from version 14 on then ends the query if this process dies.
    let _ = client.batch_execute("SET client_connection_check_interval = 2000").await;
    let path = Vec::from_iter(server.schemas.iter().map(|it| quoted(it))).join(", ");
    let begin = format!(
        "BEGIN READ ONLY; SET LOCAL search_path = pg_catalog, {path}; \
         SET LOCAL standard_conforming_strings = on; SET LOCAL statement_timeout = '60s'"
    );
    client.batch_execute(&begin).await.map_err(unavailable)?;
    Ok(Connection { client, tls, notices: notices.into(), schemas: server.schemas.clone() })
}

impl Connection {
    pub(crate) async fn tables(&self) -> Result<Vec<SourceTable>> {
        let rows = self.client.query(COLUMNS, &[&self.schemas]).await.map_err(unavailable)?;
        let read = || {
            let mut tables = Vec::<SourceTable>::new();
            for row in &rows {
                let (schema, name): (String, String) = (row.try_get(0)?, row.try_get(1)?);
                if tables.last().is_none_or(|last| (&last.schema, &last.name) != (&schema, &name)) {
                    let title = if self.schemas.len() > 1 {
                        format!("{schema}.{name}")
                    } else {
                        name.clone()
                    };
                    tables.push(SourceTable {
                        schema,
                        name,
                        title,
                        description: row.try_get(2)?,
                        ..Default::default()
                    });
                }
                let own = field(
                    row.try_get(3)?,
                    &Type::from_oid(row.try_get(6)?).unwrap_or(Type::ANY),
                    row.try_get(7)?,
                );
                let own = Field { declared: row.try_get(4)?, description: row.try_get(5)?, ..own };
                tables.last_mut().into_iter().for_each(|table| table.fields.push(own.clone()));
            }
            Ok(tables)
        };
        let tables = read().map_err(unavailable)?;
        crate::require_few(tables.len())?;
        let Some(empty) =
            self.schemas.iter().find(|it| tables.iter().all(|table| table.schema != **it))
        else {
            return Ok(tables);
        };
        let others = self.client.query(SCHEMAS, &[]).await.map_err(unavailable)?;
        let hint =
            match &*Vec::from_iter(others.iter().filter_map(|it| it.try_get::<_, &str>(0).ok()))
                .join(", ")
            {
                "" => "ask whoever keeps the database to let you read its tables".to_owned(),
                others => {
                    format!("end the address with ?schema=NAME, where NAME is one of: {others}")
                }
            };
        Err(Code::BadDataset
            .says(format!("the schema `{empty}` has no table that you may read"), hint))
    }

    /// With Parse and Describe alone. Planning would evaluate functions, and look at the data's statistics.
    pub(crate) async fn check(
        &self,
        text: &str,
        tables: &[SourceTable],
    ) -> Result<(Vec<Field>, Statement), Fault> {
        // The client's own questions about unknown types come now, and stay out of the account.
        self.client.prepare(text).await.map_err(|error| mistake(error, text))?;
        let prepared = account::vouch(self, text, tables).await?;
        let columns = prepared.columns().iter();
        Ok((columns.map(|it| field(it.name(), it.type_(), it.type_modifier())).collect(), prepared))
    }

    pub(crate) async fn run(
        &self,
        prepared: &Statement,
        terms: &Terms,
        mut rows: Rows<'_>,
    ) -> Result<()> {
        let failure = |error: Error| {
            failed(error.as_db_error().map_or(with_causes(&error), |it| it.message().to_owned()))
        };
        let milliseconds = terms.time.as_millis().min(i32::MAX as u128);
        self.client
            .batch_execute(&format!("SET LOCAL statement_timeout = {milliseconds}"))
            .await
            .map_err(failure)?;
        let wires = Vec::from_iter(
            prepared.columns().iter().filter_map(|it| Wire::of(it.type_(), it.type_modifier())),
        );
        let stream = self.client.query_raw(prepared, [0; 0]).await.map_err(failure)?;
        tokio::pin!(stream);
        while let Some(row) = stream.next().await {
            let row = row.map_err(failure)?;
            for (at, (wire, column)) in wires.iter().zip(&mut rows.columns).enumerate() {
                let Raw(bytes) = row.try_get(at).map_err(failure)?;
                wire.push(bytes, column).ok_or_else(|| crate::rows::unstorable(rows.fields[at]))?;
            }
            rows.end_row()?;
        }
        rows.flush()
    }

    pub(crate) async fn cancel(&self) -> Result<()> {
        self.client.cancel_token().cancel_query(self.tls.clone()).await.map_err(unavailable)
    }
}

fn field(name: &str, of: &Type, modifier: i32) -> Field {
    let wire = Wire::of(of, modifier);
    let value_type: Option<ValueType> = wire.map(Wire::value_type);
    let is_array = wire.is_some_and(|it| it.is_array);
    let declared =
        format!("{}{}", of.name().trim_start_matches('_'), if is_array { "[]" } else { "" });
    Field { name: name.to_owned(), declared, value_type, is_array, description: None }
}

pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn mistake(error: Error, text: &str) -> Fault {
    let is_mistake =
        |it: &&DbError| MISTAKES.iter().any(|class| it.code().code().starts_with(class));
    let Some(found) = error.as_db_error().filter(is_mistake) else {
        return unavailable(error).into();
    };
    let line = match found.position() {
        Some(ErrorPosition::Original(at)) => {
            format!(
                ", at line {}",
                1 + text.chars().take(*at as usize).filter(|c| *c == '\n').count()
            )
        }
        _ => String::new(),
    };
    let hint =
        found.hint().map(|hint| format!(". {}", hint.trim_end_matches('.'))).unwrap_or_default();
    Fault::Mistake(format!("PostgreSQL says: {:.500}{line}{hint:.500}", found.message()))
}

fn unavailable(error: Error) -> Diagnostic {
    let why = error.as_db_error().map_or(with_causes(&error), |it| it.message().to_owned());
    Code::DatabaseUnavailable.says(
        format!("the database cannot be used: {why:.500}"),
        "check its address, that it is running, and that this computer can reach it",
    )
}
