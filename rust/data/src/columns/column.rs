//! All that a stand-in knows of a column. It has no place for a count, a range or a distribution.

use serde::{Deserialize, Serialize};

use crate::columns::dates::DateFormat;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Column {
    pub name: String,
    pub is_renamed: bool,
    /// It says whose row it is.
    pub is_person: bool,
    pub kind: Kind,
    /// How it spells a missing value, if it has any.
    pub missing: Option<String>,
    /// Its values repeat among a few.
    pub is_category: bool,
    pub is_unique: bool,
    /// Text among its numbers or dates, which makes a library read it all as text.
    pub has_stray_text: bool,
    /// The only real values. Those that were not ticked are dropped before anything is invented.
    pub levels: Vec<String>,
}

/// A mask is the shape that all values share: `9` for a digit, `A` or `a` for a letter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Empty,
    NumberKey {
        places: usize,
    },
    TextKey {
        mask: Option<String>,
    },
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

impl Column {
    pub(crate) fn new(name: String, kind: Kind) -> Self {
        let (is_category, is_unique, has_stray_text) = (false, false, false);
        Self {
            name,
            is_renamed: false,
            is_person: false,
            kind,
            missing: None,
            is_category,
            is_unique,
            has_stray_text,
            levels: Vec::new(),
        }
    }

    pub(crate) fn kind_in_words(&self) -> &'static str {
        match self.kind {
            Kind::Empty => "empty",
            Kind::Flag(..) => "yes or no",
            Kind::Date(_) => "date",
            Kind::Decimal { .. } => "decimal",
            _ if self.is_category => "category",
            Kind::NumberKey { .. } | Kind::TextKey { .. } => "key",
            Kind::Integer => "whole number",
            Kind::Text { .. } => "text",
        }
    }
}
