//! All that a stand-in knows of a column: its structure, and the values that the researcher kept.

use serde::{Deserialize, Serialize};

use crate::columns::dates::DateFormat;
use crate::columns::notation::Notation;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Column {
    pub name: String,
    pub is_renamed: bool,
    /// Its cell in each row of headings, if there are several. One that could be data is invented.
    pub headings: Vec<String>,
    pub person: Option<Person>,
    pub kind: Kind,
    /// The file has its numbers or dates as such, and not as text.
    pub is_typed: bool,
    /// It cannot hold a number of over 16 bits.
    pub is_narrow: bool,
    pub notation: Notation,
    /// How it spells a missing value, if it has any.
    pub missing: Option<String>,
    /// Its values repeat among a few.
    pub is_category: bool,
    pub is_unique: bool,
    /// All of a participant's rows have the same value.
    pub is_personal: bool,
    /// It numbers a participant's rows, as a visit does.
    pub is_occasion: bool,
    /// The file has labels for its values.
    pub is_labelled: bool,
    /// Text among its numbers or dates, which makes a library read it all as text.
    pub has_stray_text: bool,
    /// The dates that come no later: in the same row, or in any of the person's rows in another table.
    pub follows: Vec<Place>,
    /// An earlier column that has the same day.
    pub same_day: Option<usize>,
    /// The reference file that it points to, and some of that file's codes.
    pub reference: Option<(String, Vec<String>)>,
    /// Its cells, if they have been invented in another table.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copied: Vec<Option<String>>,
    /// Cleared, unless the researcher keeps them, before anything is invented.
    pub values: Values,
}

/// A table of a dataset, and a column of it.
pub(crate) type Place = (usize, usize);

/// Whom a column of identifiers names.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Person {
    Own,
    /// The row's participant, in another numbering.
    Alias,
    /// Another participant, such as a parent.
    Other,
}

/// What the data dictionary offers of a column.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Values {
    pub label: Option<String>,
    /// In place of [`Column::headings`].
    pub headings: Vec<String>,
    pub levels: Vec<Level>,
    /// Enough participants are at or beyond each end. That of a date is in years.
    pub range: Option<(f64, f64)>,
    pub missing_percent: Option<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Level {
    pub value: String,
    pub label: Option<String>,
    /// Rounded, and 0 for under 1.
    pub percent: u8,
    /// The file says that it stands for no answer.
    pub is_missing: bool,
}

/// What a file says of a column, beside its name.
#[derive(Clone, Default)]
pub(crate) struct Declared {
    pub label: Option<String>,
    pub levels: Vec<Level>,
    pub is_narrow: bool,
    /// As [`Column::headings`], and then as they really are.
    pub headings: [Vec<String>; 2],
}

/// A mask is the shape that all values share: `9` for a digit, `A` or `a` for a letter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    #[default]
    Empty,
    NumberKey {
        places: usize,
    },
    TextKey {
        mask: Option<String>,
    },
    /// PLINK's way of naming no family and no parent.
    Zero,
    Integer,
    Decimal {
        places: usize,
        mark: char,
    },
    /// Both spellings.
    Flag(String, String),
    Date(DateFormat),
    Text {
        mask: Option<String>,
    },
}

impl Values {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The words and codes among them.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &String> {
        let levels = self.levels.iter().flat_map(|it| [&it.value].into_iter().chain(&it.label));
        levels.chain(&self.label)
    }
}

impl Kind {
    pub(crate) fn is_key(&self) -> bool {
        matches!(self, Self::NumberKey { .. } | Self::TextKey { .. })
    }

    pub(crate) fn is_number(&self) -> bool {
        matches!(self, Self::NumberKey { .. } | Self::Zero | Self::Integer | Self::Decimal { .. })
    }

    pub(crate) fn is_date(&self) -> bool {
        matches!(self, Self::Date(_))
    }
}

impl Column {
    /// Its cell in this row of headings.
    pub(crate) fn heading(&self, row: usize) -> &str {
        self.values.headings.get(row).or(self.headings.get(row)).unwrap_or(&self.name)
    }

    pub(crate) fn kind_in_words(&self) -> &'static str {
        match self.kind {
            Kind::Empty => "empty",
            Kind::Flag(..) => "yes or no",
            Kind::Date(_) => "date",
            Kind::Decimal { .. } => "decimal",
            _ if self.is_category => "category",
            Kind::NumberKey { .. } | Kind::TextKey { .. } | Kind::Zero => "key",
            Kind::Integer => "whole number",
            Kind::Text { .. } => "text",
        }
    }
}
