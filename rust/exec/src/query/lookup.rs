//! The `lookup` tool: a source's tables and columns, and the rows of those tables that are public.

use heartwood_database::Lookup;
use heartwood_protocol::database::{Field, SourceTable};
use heartwood_protocol::{Code, Handover};
use serde_json::Value;

use super::{Declared, Fault};
use crate::ServiceState;

const ANSWER_BYTES: usize = 8000;

/// What it returns is for the model.
pub async fn look_up(
    shared: &ServiceState,
    handover: &Handover,
    arguments: &Value,
) -> Result<String, Fault> {
    let [source, table, column, text] =
        ["source", "table", "column", "text"].map(|name| match &arguments[name] {
            Value::Null => String::new(),
            Value::String(text) => text.trim().to_owned(),
            other => other.to_string(),
        });
    let source = Declared::find(shared, &source)?;
    if table.is_empty() {
        return Ok(bounded(search(&source.tables, &text)));
    }
    let is_it = |it: &&SourceTable| {
        [&it.title, &it.name, &format!("{}.{}", it.schema, it.name)]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(&table))
    };
    let table = source.tables.iter().find(is_it).ok_or_else(|| {
        Fault::Mistake(format!(
            "there is no table `{table:.100}`; to search for one, give only `text`"
        ))
    })?;
    if column.is_empty() && (text.is_empty() || !table.is_reference) {
        let mut table = table.clone();
        table.fields.retain(|field| has_words(&about(field), &text));
        return Ok(bounded(heartwood_data::describe_table(&table)));
    }
    let mut lookup =
        Lookup::new(source.address.dialect(), table, &column, &text).map_err(Fault::Mistake)?;
    let ready = source.check(shared, handover, &lookup.sql, true).await?;
    match ready.run(shared, (None, true), &mut lookup, std::future::pending()).await {
        Ok(()) => Ok(bounded(lookup.found())),
        Err(error) if error.code == Code::QueryTooCostly => Err(Fault::Mistake(
            "it would cost more than lookups may; join the table in a query".to_owned(),
        )),
        Err(error) if error.code == Code::QueryFailed => {
            Err(Fault::Mistake("it failed, or took too long; join the table in a query".to_owned()))
        }
        Err(error) => Err(error.into()),
    }
}

fn about(field: &Field) -> String {
    format!("{} {}", field.name, field.description.as_deref().unwrap_or_default())
}

fn has_words(text: &str, words: &str) -> bool {
    let text = text.to_lowercase();
    words.to_lowercase().split_whitespace().all(|word| text.contains(word))
}

/// The tables that have the words in their names, and then those that have them in their columns.
fn search(tables: &[SourceTable], words: &str) -> String {
    let (named, others): (Vec<_>, Vec<_>) =
        tables.iter().partition(|it| has_words(&it.title, words));
    let with_columns = others.iter().filter_map(|table| {
        let fields = table
            .fields
            .iter()
            .filter(|it| has_words(&format!("{} {}", table.title, about(it)), words));
        let names = Vec::from_iter(fields.take(10).map(|it| &*it.name));
        (!names.is_empty()).then(|| format!("{}: {}", table.title, names.join(", ")))
    });
    let lines = Vec::from_iter(named.iter().map(|it| it.title.clone()).chain(with_columns));
    if lines.is_empty() {
        "No table or column has those words.".to_owned()
    } else {
        lines.join("\n")
    }
}

fn bounded(mut text: String) -> String {
    if text.len() > ANSWER_BYTES {
        let end = text.floor_char_boundary(ANSWER_BYTES);
        text.truncate(text[..end].rfind('\n').unwrap_or(end));
        text += "\n[There are more. Narrow it with `text`.]";
    }
    text
}
