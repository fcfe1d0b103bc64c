//! Our own judgement of a statement, before any engine sees it.

mod derive;
pub(crate) mod harmless;
#[cfg(test)]
mod tests;
mod vouch;

use std::collections::BTreeSet;
use std::time::Duration;

use heartwood_project::Address;
use heartwood_protocol::database::{Billing, Dialect, Field, ResultShape, SourceTable};
use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::dialect::{BigQueryDialect, PostgreSqlDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};

use self::derive::Relation;

const MAX_BYTES: usize = 256 << 10;
/// Of words and operators, each of which can make the tree deeper. A list of codes has none.
const MAX_TOKENS: usize = 10_000;
const STACK_BYTES: usize = 128 << 20;
/// The parser backtracks, and some nestings would keep it for years.
const PATIENCE: Duration = Duration::from_secs(5);

/// One `SELECT` that names only the source's tables and harmless functions.
pub struct Statement {
    text: String,
    tables: BTreeSet<usize>,
    result: Relation,
}

/// The tables that a statement may name.
#[derive(Clone, Copy)]
struct Source<'a> {
    address: &'a Address,
    tables: &'a [SourceTable],
    /// BigQuery looks for `DATASET.TABLE` in the project that pays.
    payer: Option<&'a str>,
}

impl Statement {
    /// The error is for the model.
    pub async fn judge(
        sql: &str,
        (address, billing): (&Address, Option<&Billing>),
        tables: &[SourceTable],
    ) -> Result<Self, String> {
        let (sql, address, tables) = (sql.to_owned(), address.clone(), tables.to_vec());
        let payer = billing.map(|it| it.project.clone());
        let (sender, judged) = tokio::sync::oneshot::channel();
        let judge = move || {
            drop(sender.send(Self::read(
                &sql,
                Source { address: &address, tables: &tables, payer: payer.as_deref() },
            )))
        };
        let _ = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(judge);
        let judged = tokio::time::timeout(PATIENCE, judged).await.ok().and_then(Result::ok);
        judged.unwrap_or_else(|| Err("it is too deeply nested to be judged; use WITH".to_owned()))
    }

    fn read(sql: &str, source: Source) -> Result<Self, String> {
        let mut text = sql.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        if text.len() > MAX_BYTES {
            return Err("it is over 256 KiB".to_owned());
        } else if text.contains(|c: char| c.is_control() && !"\n\t".contains(c)) {
            return Err("it has a control character".to_owned());
        }
        let dialect: &dyn sqlparser::dialect::Dialect = match source.address.dialect() {
            Dialect::PostgreSql => &PostgreSqlDialect {},
            Dialect::BigQuery => &BigQueryDialect,
        };
        let unread = |why: String| {
            format!("it cannot be read as {}: {why:.300}", source.address.dialect().title())
        };
        let tokens = Tokenizer::new(dialect, &text).tokenize_with_location();
        let tokens = tokens.map_err(|error| unread(error.to_string()))?;
        require_plain(&tokens)?;
        let mut parser = Parser::new(dialect).with_tokens_with_locations(tokens);
        let parsed = parser.parse_statement();
        let parsed =
            parsed.map_err(|error| unread(error.to_string().replace("sql parser error: ", "")))?;
        let has_ended = parser.consume_token(&Token::SemiColon);
        let query = match (&parsed, parser.peek_token()) {
            (ast::Statement::Query(query), next) if next == Token::EOF => query,
            (ast::Statement::Query(_), next) if !has_ended => {
                return Err(unread(format!("found {next}{}", next.span.start)));
            }
            _ => return Err(vouch::ONLY_SELECT.to_owned()),
        };
        let (tables, result) = (vouch::tables(query, source)?, derive::result(query, source));
        text.truncate(text.trim_end().len());
        Ok(Self { text, tables, result })
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = usize> {
        self.tables.iter().copied()
    }

    /// `fields` are the engine's. Where we counted others, nothing is known of them.
    pub(crate) fn shape(self, fields: Vec<Field>) -> ResultShape {
        let Relation { mut columns, is_one_each, is_one_row, .. } = self.result;
        if columns.len() != fields.len() {
            columns = vec![Default::default(); fields.len()];
        }
        let columns = fields.into_iter().zip(columns.into_iter().map(|(_, it)| it)).collect();
        ResultShape { columns, is_one_each, is_one_row }
    }
}

/// Refuses what an engine might take to end elsewhere than the parser does.
fn require_plain(tokens: &[TokenWithSpan]) -> Result<(), String> {
    let mut count = 0;
    for TokenWithSpan { token, .. } in tokens {
        let is_plain = match token {
            Token::Whitespace(Whitespace::MultiLineComment(text)) => !text.contains("/*"),
            Token::Whitespace(Whitespace::SingleLineComment { prefix, .. }) => prefix != "//",
            Token::Whitespace(_)
            | Token::Comma
            | Token::Number(..)
            | Token::SingleQuotedString(_)
            | Token::DoubleQuotedString(_) => continue,
            Token::SingleQuotedRawStringLiteral(text)
            | Token::DoubleQuotedRawStringLiteral(text) => !text.ends_with('\\'),
            Token::Word(word) => !word.value.contains('\\'),
            other => !other.to_string().contains(['\'', '"', '$']),
        };
        count += 1;
        if !is_plain {
            return Err(format!(
                "`{:.60}` cannot be vouched for; use plain quotes and comments",
                token.to_string()
            ));
        } else if count > MAX_TOKENS {
            return Err("it has over 10,000 words and operators".to_owned());
        }
    }
    Ok(())
}

impl Source<'_> {
    /// As the engine reads it.
    fn spelling(self, name: &Ident) -> String {
        match (self.address.dialect(), name.quote_style) {
            (Dialect::PostgreSql, None) => name.value.to_ascii_lowercase(),
            _ => name.value.clone(),
        }
    }

    /// Of an alias or a column.
    fn local(self, name: &Ident) -> String {
        match self.address.dialect() {
            Dialect::PostgreSql => self.spelling(name),
            Dialect::BigQuery => name.value.to_ascii_lowercase(),
        }
    }

    fn table(self, name: &ObjectName) -> Option<usize> {
        let parts = name.0.iter().map(|part| part.as_ident().map(|it| self.spelling(it)));
        let parts = parts.collect::<Option<Vec<_>>>()?;
        let (name, above) = parts.split_last()?;
        let (owner, schemas) = match self.address {
            Address::Postgres(server) => (&server.database, &*server.schemas),
            Address::BigQuery { project, dataset } => (project, std::slice::from_ref(dataset)),
        };
        let schemas = match above.split_last() {
            None => schemas,
            Some((schema, [])) if self.payer.is_none_or(|it| it == owner) => {
                std::slice::from_ref(schema)
            }
            Some((schema, above)) if above.join(".") == *owner => std::slice::from_ref(schema),
            Some(_) => return None,
        };
        let is_in =
            |schema| self.tables.iter().position(|it| (&it.schema, &it.name) == (schema, name));
        schemas.iter().find_map(is_in)
    }
}

/// The name of a built-in function, in lower case. BigQuery's `SAFE.` only turns errors to nulls.
fn function_name(name: &ObjectName) -> String {
    let name = name.to_string().to_lowercase();
    name.strip_prefix("safe.").map_or(name.clone(), str::to_owned)
}
