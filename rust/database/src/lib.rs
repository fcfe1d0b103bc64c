//! PostgreSQL and BigQuery as sources of controlled data.
//!
//! Only a [`Checked`] statement can run, and making one takes both our parser's word and the engine's
//! own. Neither reads a row. Nothing here decides whether a statement may run, or who sees its result.

mod bigquery;
mod decimal;
mod lookup;
mod parquet;
mod postgres;
mod rows;
mod statement;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use heartwood_project::Address;
use heartwood_protocol::database::{Billing, Field, ResultShape, SourceTable};
use heartwood_protocol::{Code, Diagnostic, Login, Result};

pub use self::lookup::Lookup;
pub use self::parquet::{ParquetFile, empty_parquet};
pub use self::rows::Sink;
pub use self::statement::Statement;

const MAX_TABLES: usize = 2000;

pub struct Database(Engine);

enum Engine {
    Postgres(postgres::Connection),
    BigQuery(bigquery::Client),
}

/// Why a statement cannot be checked.
#[derive(Debug)]
pub enum Fault {
    /// It follows from the statement and the tables' columns alone, so a model may be told.
    Mistake(String),
    /// It may depend on the data.
    Failure(Diagnostic),
}

/// One read-only `SELECT` on the source's tables, as the parser and the engine agree.
pub struct Checked {
    pub shape: ResultShape,
    /// By their titles.
    pub tables: Vec<String>,
    /// Where the engine charges by the byte.
    pub estimate: Option<Estimate>,
    prepared: Prepared,
}

enum Prepared {
    Postgres(tokio_postgres::Statement),
    BigQuery(String),
}

#[derive(Clone, Copy)]
pub struct Estimate {
    pub bytes: u64,
    pub may_be_more: bool,
}

/// The terms on which a statement runs.
pub struct Terms {
    /// BigQuery runs no two jobs with one id.
    pub job: String,
    pub most_bytes: u64,
    pub time: Duration,
}

impl Database {
    /// `billing` is as an earlier [`Self::billing`] gave it.
    pub async fn connect(
        address: &Address,
        billing: Option<&Billing>,
        login: &Login,
    ) -> Result<Self> {
        Ok(Self(match address {
            Address::Postgres(server) => Engine::Postgres(postgres::connect(server, login).await?),
            Address::BigQuery { project, dataset } => {
                Engine::BigQuery(bigquery::connect([project, dataset], billing, login).await?)
            }
        }))
    }

    /// The file that may have its credentials.
    pub fn credentials_file(address: &Address, login: &Login) -> Option<PathBuf> {
        match address {
            Address::Postgres(_) => postgres::password_file(login),
            Address::BigQuery { .. } => bigquery::credentials_file(login),
        }
    }

    pub fn billing(&self) -> Option<Billing> {
        if let Engine::BigQuery(client) = &self.0 { Some(client.billing.clone()) } else { None }
    }

    /// Names, types and descriptions, by name.
    pub async fn tables(&self) -> Result<Vec<SourceTable>> {
        match &self.0 {
            Engine::Postgres(connection) => connection.tables().await,
            Engine::BigQuery(client) => client.tables().await,
        }
    }

    pub async fn check(
        &self,
        statement: Statement,
        tables: &[SourceTable],
    ) -> Result<Checked, Fault> {
        let (fields, estimate, prepared) = match &self.0 {
            Engine::Postgres(connection) => {
                let (fields, prepared) = connection.check(statement.text(), tables).await?;
                (fields, None, Prepared::Postgres(prepared))
            }
            Engine::BigQuery(client) => {
                let (fields, estimate) = client.check(statement.text(), tables).await?;
                (fields, Some(estimate), Prepared::BigQuery(statement.text().to_owned()))
            }
        };
        require_storable(&fields).map_err(Fault::Mistake)?;
        let tables = statement.tables().map(|at| tables[at].title.clone()).collect();
        Ok(Checked { shape: statement.shape(fields), tables, estimate, prepared })
    }

    /// Dropping the future leaves the engine at work, until [`Self::cancel`]. Any error may quote a row.
    pub async fn run(&self, checked: &Checked, terms: &Terms, sink: &mut dyn Sink) -> Result<()> {
        let fields = Vec::from_iter(checked.shape.columns.iter().map(|(field, _)| field));
        let rows = rows::Rows::new(&fields, sink);
        match (&self.0, &checked.prepared) {
            (Engine::Postgres(it), Prepared::Postgres(prepared)) => {
                it.run(prepared, terms, rows).await
            }
            (Engine::BigQuery(it), Prepared::BigQuery(text)) => it.run(text, terms, rows).await,
            _ => Err(failed("it was checked by another engine")),
        }
    }

    pub async fn cancel(&self, job: &str) -> Result<()> {
        match &self.0 {
            Engine::Postgres(connection) => connection.cancel().await,
            Engine::BigQuery(client) => client.cancel(job).await,
        }
    }

    /// In bytes. `None` unless the engine charges, and says that the job is over.
    pub async fn billed(&self, job: &str) -> Option<u64> {
        if let Engine::BigQuery(client) = &self.0 { client.billed(job).await } else { None }
    }
}

fn require_storable(fields: &[Field]) -> Result<(), String> {
    let mut names = HashSet::new();
    for Field { name, declared, value_type, .. } in fields {
        if value_type.is_none() {
            return Err(format!(
                "the result cannot hold `{name}`, of the type {declared}; cast it, or select its parts"
            ));
        } else if !names.insert(name.to_lowercase()) {
            return Err(format!("the result has two columns `{name}`; name each with AS"));
        }
    }
    if fields.is_empty() { Err("the result has no column".to_owned()) } else { Ok(()) }
}

fn require_few(tables: usize) -> Result<()> {
    (tables <= MAX_TABLES).then_some(()).ok_or_else(|| {
        Code::BadDataset.says(
            "it has over 2,000 tables",
            "declare a schema that has the part that this project needs",
        )
    })
}

fn failed(why: impl std::fmt::Display) -> Diagnostic {
    Code::QueryFailed.says(
        format!("{:.1000}", why.to_string()),
        "mend the statement, or tell the agent what went wrong, in words that quote no value",
    )
}

/// An error with its causes, the last of which says most.
fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    Vec::from_iter(causes.map(ToString::to_string)).join(": ")
}

impl From<Diagnostic> for Fault {
    fn from(failure: Diagnostic) -> Self {
        Self::Failure(failure)
    }
}

impl From<Fault> for Diagnostic {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Mistake(why) => Code::BadQuery.says(why, "change the statement, and try again"),
            Fault::Failure(failure) => failure,
        }
    }
}
