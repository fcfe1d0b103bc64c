//! Looking text up in a reference table. The statement is ours, and is judged like any other.

use heartwood_protocol::Result;
use heartwood_protocol::database::{Dialect, Field, SourceTable, ValueType};

use crate::rows::{Column, Sink};

const ROWS: usize = 25;
const COLUMNS: usize = 12;
const WORDS: usize = 8;
const CELL_CHARS: usize = 120;

pub struct Lookup {
    pub sql: String,
    /// The headings, and then the rows.
    lines: Vec<String>,
}

impl Lookup {
    /// The error is for the model.
    pub fn new(
        dialect: Dialect,
        table: &SourceTable,
        column: &str,
        text: &str,
    ) -> Result<Self, String> {
        let title = &table.title;
        if !table.is_reference {
            return Err(format!(
                "{title} is no reference table, so its rows are hidden. The researcher can mark a public one with `--reference`"
            ));
        }
        let is_plain =
            |it: &&Field| it.value_type.is_some_and(|it| it != ValueType::Bytes) && !it.is_array;
        let fields = || table.fields.iter().filter(is_plain);
        let named = |name: &str| fields().find(|it| it.name.eq_ignore_ascii_case(name.trim()));
        let field =
            named(column).ok_or(format!("{title} has no column `{column:.100}` to search"))?;
        let (quoted, text_type) = match dialect {
            Dialect::PostgreSql => (crate::postgres::quoted as fn(&str) -> String, "text"),
            Dialect::BigQuery => ((|it| format!("`{it}`")) as fn(&str) -> String, "STRING"),
        };
        let own = |it: &Field| format!("t.{}", quoted(&it.name));
        let as_text = |it: &Field| format!("CAST({} AS {text_type})", own(it));
        // No quote or backslash is left, so a word needs no escaping in either dialect.
        let lower = text.to_lowercase();
        let words = lower.split(|c: char| !c.is_alphanumeric() && !".-/+%_".contains(c));
        let words = Vec::from_iter(words.filter(|it| !it.is_empty()));
        let condition = match (field.value_type, text.trim().parse::<i64>()) {
            _ if !(1..=WORDS).contains(&words.len()) || text.len() > 200 => {
                return Err("`text` must have one to eight words".to_owned());
            }
            (Some(ValueType::Int32 | ValueType::Int64), Ok(number)) => {
                format!("{} = {number}", own(field))
            }
            (Some(ValueType::Int32 | ValueType::Int64), _) => {
                return Err(format!("`{}` has whole numbers, so `text` must be one", field.name));
            }
            _ => {
                let has = |word| format!("STRPOS(LOWER({}), '{word}') > 0", as_text(field));
                Vec::from_iter(words.iter().map(has)).join(" AND ")
            }
        };
        // OMOP's standard concepts are those that the tables use.
        let standard = named("standard_concept")
            .map(|it| format!("CASE WHEN {} = 'S' THEN 0 ELSE 1 END, ", as_text(it)));
        let others = fields().filter(|it| *it != field).take(COLUMNS - 1);
        let shown = Vec::from_iter([field].into_iter().chain(others));
        let select = shown.iter().zip(0..).map(|(it, at)| format!("{} AS c{at}", as_text(it)));
        let order = (0..shown.len().min(2)).map(|at| format!(", c{at}"));
        let sql = format!(
            "SELECT {} FROM {}{} AS t WHERE {condition} ORDER BY {}LENGTH({}){} LIMIT {}",
            Vec::from_iter(select).join(", "),
            if dialect == Dialect::PostgreSql {
                quoted(&table.schema) + "."
            } else {
                String::new()
            },
            quoted(&table.name),
            standard.unwrap_or_default(),
            as_text(field),
            String::from_iter(order),
            ROWS + 1,
        );
        Ok(Self { sql, lines: vec![Vec::from_iter(shown.iter().map(|it| &*it.name)).join(" | ")] })
    }

    pub fn found(&self) -> String {
        match self.lines.len() - 1 {
            0 => "No row has that.".to_owned(),
            1..=ROWS => self.lines.join("\n"),
            _ => self.lines[..=ROWS].join("\n") + "\n[There are more. Give more words.]",
        }
    }
}

impl Sink for Lookup {
    fn take(&mut self, rows: usize, columns: Vec<Column>) -> Result<()> {
        let mut columns = Vec::from_iter(columns.iter().map(Column::texts));
        for _ in 0..rows {
            let cells = columns.iter_mut().filter_map(Iterator::next);
            let cells = cells.map(|it| format!("{it:.CELL_CHARS$}").replace(char::is_control, " "));
            self.lines.push(Vec::from_iter(cells).join(" | "));
        }
        Ok(())
    }
}
