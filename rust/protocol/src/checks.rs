//! What the checks say of an output, and what they are told of it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Code, Diagnostic, Digest};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = CheckVerdict)]
pub enum Verdict {
    Findings,
    /// Every number was understood, and passed.
    Clear,
    #[default]
    Unexamined,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Checked {
    pub verdict: Verdict,
    /// The first 200.
    pub findings: Vec<Concern>,
    /// The first 50 things that the checks could not judge.
    pub unexamined: Vec<String>,
    /// What else the checks could not look for.
    pub notes: Vec<String>,
    /// How its first 5,000 cells were read.
    pub tables: Vec<MarkedTable>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Concern {
    pub kind: ConcernKind,
    pub message: String,
    /// For a file that is one table: the row below the headings and the column, both from 1.
    pub row: Option<usize>,
    pub column: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ConcernKind {
    SmallCount,
    Derivable,
    /// Between two steps, or from an earlier release.
    Difference,
    NotRounded,
    Extreme,
    WholeGroup,
    FewDegreesOfFreedom,
    SurvivalStep,
    Identifier,
    RareValue,
    RowLevel,
    /// The format cannot be read. By itself, this makes the verdict `unexamined`.
    Unchecked,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MarkedTable {
    /// Among the file's tables, from 1.
    pub number: usize,
    /// Empty if it is all of the file.
    pub place: String,
    pub headings: Vec<String>,
    pub rows: Vec<Vec<MarkedCell>>,
    pub is_whole: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MarkedCell {
    pub text: String,
    pub role: Role,
    pub mark: Option<Mark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = CellMark)]
pub enum Mark {
    Unexamined,
    Finding,
}

/// What a cell is taken for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = CellRole)]
pub enum Role {
    Label,
    Count,
    Share,
    Estimate,
    Setting,
    Unknown,
}

/// The researcher's word on the role of a column, or of one cell in it. All count from 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Correction {
    pub table: usize,
    pub column: usize,
    pub row: Option<usize>,
    pub role: Role,
}

/// What the agent said that a run would write, before it ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DeclaredOutput {
    /// Below `$HEARTWOOD_OUTPUT`.
    pub file: String,
    pub purpose: String,
    #[serde(default)]
    pub columns: BTreeMap<String, Role>,
}

/// What a release rested on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Grounds {
    #[schema(value_type = String)]
    pub rule: Rule,
    pub verdict: Verdict,
    /// What was released is a suppressed copy of what the run wrote.
    pub is_suppressed: bool,
    /// In the researcher's words.
    pub reason: Option<String>,
    /// How many roles of cells the researcher had corrected.
    pub corrections: usize,
    pub second_check: Option<SecondCheck>,
}

/// A second checker's signature on a review.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SecondCheck {
    /// As the policy names them.
    pub checker: String,
    /// Its fingerprint.
    pub key: Digest,
    /// Of the review that they saw, which holds the outputs' digests.
    pub review: Digest,
    /// In base64.
    pub signature: String,
}

impl Role {
    /// Those that can be given to a cell.
    pub const KNOWN: [Self; 5] =
        [Self::Label, Self::Count, Self::Share, Self::Estimate, Self::Setting];

    pub fn name(self) -> &'static str {
        match self {
            Self::Label => "label",
            Self::Count => "count",
            Self::Share => "share",
            Self::Estimate => "estimate",
            Self::Setting => "setting",
            Self::Unknown => "unknown",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::KNOWN.into_iter().find(|role| role.name().eq_ignore_ascii_case(name.trim()))
    }
}

/// Which counts may be shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Spelled", into = "String")]
pub enum Rule {
    #[default]
    AllOfUs,
    Cms,
    OpenSafely,
    Acro,
    /// The least count that may be shown, besides zero.
    Threshold(u32),
}

impl Rule {
    pub const NAMED: [Self; 4] = [Self::AllOfUs, Self::Cms, Self::OpenSafely, Self::Acro];

    /// The counts that may not be shown.
    pub fn small(self) -> std::ops::RangeInclusive<u64> {
        match self {
            Self::AllOfUs => 1..=20,
            Self::Cms => 1..=10,
            Self::OpenSafely => 1..=7,
            Self::Acro => 0..=9,
            Self::Threshold(least) => 1..=u64::from(least).saturating_sub(1),
        }
    }

    /// How many have to share a level for a stand-in to have it.
    pub fn least_shared(self) -> usize {
        *self.small().end() as usize + 1
    }

    /// What every count has to be a multiple of.
    pub fn rounding(self) -> Option<u64> {
        (self == Self::OpenSafely).then_some(5)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AllOfUs => f.write_str("all-of-us"),
            Self::Cms => f.write_str("cms"),
            Self::OpenSafely => f.write_str("opensafely"),
            Self::Acro => f.write_str("acro"),
            Self::Threshold(least) => write!(f, "{least}"),
        }
    }
}

impl FromStr for Rule {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let plain = |name: &str| name.to_lowercase().replace([' ', '-', '_', ':', '='], "");
        let named = Self::NAMED.into_iter().find(|rule| plain(&rule.to_string()) == plain(text));
        let number = text.trim().trim_start_matches("threshold").trim_start_matches([':', '=']);
        let threshold = number.parse().ok().filter(|least| *least >= 2).map(Self::Threshold);
        named.or(threshold).ok_or_else(|| {
            Code::BadInput.says(
                format!("`{text:.40}` is not a rule"),
                "choose all-of-us, cms, opensafely or acro, or give the least count that may be shown, from 2",
            )
        })
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a rule's name, or the least count that may be shown")]
enum Spelled {
    Name(String),
    Least(u32),
}

impl TryFrom<Spelled> for Rule {
    type Error = String;

    fn try_from(spelled: Spelled) -> Result<Self, String> {
        let text = match spelled {
            Spelled::Name(name) => name,
            Spelled::Least(least) => least.to_string(),
        };
        text.parse().map_err(|error: Diagnostic| format!("{}; {}", error.message, error.hint))
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}
