//! A database as a source of controlled data: its tables, and what a statement's result will hold.
//!
//! Nothing here depends on a row, but for a [`Cost`].

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    PostgreSql,
    BigQuery,
}

impl Dialect {
    pub fn title(self) -> &'static str {
        match self {
            Self::PostgreSql => "PostgreSQL",
            Self::BigQuery => "BigQuery",
        }
    }
}

/// As a result's Parquet file has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ValueType {
    Boolean,
    Int32,
    Int64,
    Float,
    Double,
    Decimal { precision: u8, scale: u8 },
    Text,
    Bytes,
    Date,
    Time,
    Timestamp { is_utc: bool },
}

impl ValueType {
    /// For a decimal with no bounds, or with wider ones than most readers of Parquet take.
    pub const WIDE_DECIMAL: Self = Self::Decimal { precision: 38, scale: 18 };

    pub fn decimal(precision: i64, scale: i64) -> Self {
        match (1..=38).contains(&precision) && (0..=precision).contains(&scale) {
            true => Self::Decimal { precision: precision as u8, scale: scale as u8 },
            false => Self::WIDE_DECIMAL,
        }
    }
}

/// A column of a table or of a result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    /// In the engine's own words.
    pub declared: String,
    /// `None` if no result can hold it.
    pub value_type: Option<ValueType>,
    pub is_array: bool,
    #[serde(skip)]
    pub description: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceTable {
    /// Or BigQuery's dataset.
    pub schema: String,
    pub name: String,
    /// With its schema, if the source has several.
    pub title: String,
    pub fields: Vec<Field>,
    #[serde(skip)]
    pub description: Option<String>,
    /// The column that says whose row it is.
    pub participant: Option<usize>,
    /// No participant has two rows, as far as its name tells.
    pub is_one_each: bool,
    /// The researcher has said that it is public.
    pub is_reference: bool,
}

/// Where BigQuery runs a dataset's queries, and who pays.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Billing {
    pub project: String,
    pub location: String,
}

/// What a result's column is, by its statement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Nature {
    /// The statement itself spells it.
    Constant,
    /// It is from a reference table.
    Public,
    /// It names a group whose participants are counted.
    CountedGroup,
    /// The number of participants behind its row.
    People,
    Count,
    /// Of those participants' values, as a mean is.
    Estimate,
    /// It names a group of rows, which could all be one participant's.
    Group,
    /// An estimate from rows that could all be one participant's.
    Blend,
    /// An aggregate that may be one row's value, as a maximum is.
    Extreme,
    #[default]
    Row,
}

impl Nature {
    pub fn is_count(self) -> bool {
        matches!(self, Self::People | Self::Count)
    }

    /// What it is away from the number of participants behind its row.
    pub fn uncounted(self) -> Self {
        match self {
            Self::CountedGroup => Self::Group,
            Self::People => Self::Count,
            Self::Estimate => Self::Blend,
            other => other,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Derivation {
    pub nature: Nature,
    /// The table of the source and its column, of whose values it has some.
    pub origin: Option<(usize, usize)>,
    /// The values that the statement gives it, or looks for in it.
    pub literals: Vec<String>,
    /// It is made from a column that numbers participants.
    pub is_personal: bool,
}

/// What a statement's result will look like.
#[derive(Clone, Debug, Default)]
pub struct ResultShape {
    pub columns: Vec<(Field, Derivation)>,
    /// It seems to have one row for each participant.
    pub is_one_each: bool,
    /// It has no `GROUP BY` or `UNION` above its aggregates.
    pub is_one_row: bool,
}

impl ResultShape {
    /// Its rows are groups of rows, and none is a participant.
    pub fn is_summary(&self) -> bool {
        let natures = || self.columns.iter().map(|(_, it)| it.nature);
        natures().any(|it| it.is_count() || matches!(it, Nature::Estimate | Nature::Blend))
            && self.columns.iter().all(|(_, it)| it.nature != Nature::Row && !it.is_personal)
    }
}

/// What the researcher is shown before a statement runs. The model never is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct QueryPlan {
    pub source: String,
    pub dialect: Dialect,
    pub tables: Vec<String>,
    /// Of the result, each with its type.
    pub columns: Vec<String>,
    /// Null where queries are not charged for.
    pub cost: Option<Cost>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Cost {
    /// The project that pays.
    pub payer: String,
    pub estimated_bytes: u64,
    /// At the list price.
    pub estimated_cents: u64,
    /// The engine does not promise that the estimate is enough.
    pub may_be_more: bool,
    /// Past this, it fails at no charge.
    pub most_bytes: u64,
    pub most_cents: u64,
    /// Why it will not be run.
    pub refusal: Option<crate::Diagnostic>,
}
